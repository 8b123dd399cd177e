"""Ways in which a program changes a tensor or a layer after the expression that made it.

Aliases are not traced: one such change anywhere in the files in play counts for every object.
"""

from __future__ import annotations

import ast

from torchlint.fixing.proofs.bindings import sole_value, stored_under
from torchlint.fixing.proofs.torch_names import files_in_play, is_mentioned, torch_name
from torchlint.knowledge.legacy_ops import LOSS_FUNCTIONS, RESHAPING_IN_PLACE
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Role
from torchlint.model.torch.roles import Module, Tensor
from torchlint.syntax.calls import last_name, literal
from torchlint.syntax.source import Source

_HOOKS = (
    "register_forward_hook",
    "register_forward_pre_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
)
_GIVE_ANOTHER_OBJECT = ("data", "detach", "clone", "item", "shape", "size", "sum", "mean")
_REPLACERS = ("_modules", "add_module", "register_module", "set_submodule")


def reshapes_in_place(trace: Trace) -> bool:
    """Or gives a tensor another dtype."""
    files = trace.shared(files_in_play)
    for method in (node for source in files for node in source.named(RESHAPING_IN_PLACE)):
        match method:
            case ast.Attribute(ast.Attribute(owner, "data")) if _has_role(trace, owner, Tensor):
                continue  # a tensor's `.data` is a new tensor on each read
        return True
    by_name = trace.source.calls_to(["getattr", "setattr"])
    return (
        stores_to(trace, "data")
        or any(_has_role(trace, call.args[0], Tensor) for call in by_name if call.args)
        or is_mentioned(trace, ["methodcaller"])
        or any(map(_names_an_output, files))
    )


def may_reach_a_caller(trace: Trace, read: ast.Name) -> bool:
    """Before this read, the variable or an alias may have gone to a callback or out through `yield`."""
    source = trace.source
    value = sole_value(source, read)
    if value is None:
        return True
    statement = source.statement(value)
    loops = source.loops_around(read)
    inner_loops = [loop for loop in loops if loop not in set(source.ancestors(statement))]
    last = max(node.end_lineno or 0 for node in (read, *inner_loops))
    function = source.body_around(read)
    uses = [
        use for use in source.named({read.id, *_made_from(trace, value)}) if function in source.ancestors(use)
    ]
    if any(source.body_around(use) is not function for use in uses):
        return True
    between = [use for use in uses if (statement.end_lineno or 0) <= use.lineno <= last and use is not read]
    return any(_is_handed_on(trace, use) for use in between if source.statement(use) is not statement)


def _made_from(trace: Trace, value: ast.expr) -> set[str]:
    """The variables whose tensor the value may be, since a conversion may give its input back."""
    match value:
        case ast.Name(name):
            earlier = sole_value(trace.source, value)
            return {name, *(_made_from(trace, earlier) if earlier else ())}
        case ast.Call(ast.Attribute(receiver, name)) if not torch_name(trace, value.func):
            inputs = [] if name in _GIVE_ANOTHER_OBJECT else [receiver, *value.args[:1]]
        case ast.Call(_, [first, *_]) if last_name(value.func) not in LOSS_FUNCTIONS:
            inputs = [first]
        case ast.IfExp(_, body, orelse):
            inputs = [body, orelse]
        case _:
            inputs = []
    return {name for each in inputs if _has_role(trace, each, Tensor) for name in _made_from(trace, each)}


def _is_handed_on(trace: Trace, node: ast.AST) -> bool:
    """Itself, or the result of one of its methods, which may be itself."""
    match parent := trace.source.parent(node):
        case ast.Attribute(_, name):
            return name not in _GIVE_ANOTHER_OBJECT and _is_handed_on(trace, parent)
        case ast.Call(function) if function is node or torch_name(trace, function).startswith("torch."):
            return _is_handed_on(trace, parent)
        case ast.Call(function):
            return torch_name(trace, function) not in ("builtins.print", "builtins.float", "builtins.len")
    return not isinstance(
        parent, (ast.Expr, ast.Return, ast.BinOp, ast.Compare, ast.Subscript, ast.FormattedValue)
    )


def has_hooks(trace: Trace) -> bool:
    return is_mentioned(trace, _HOOKS)


def changes_layers(trace: Trace) -> bool:
    rebuilt = [node.value for node in trace.source.named(["__init__"]) if isinstance(node, ast.Attribute)]
    return (
        is_mentioned(trace, [*_HOOKS, *_REPLACERS])
        or stores_to(trace, "forward", "reduction", "__class__")
        or trace.shared(sets_by_name)
        or any(_has_role(trace, owner, Module) for owner in rebuilt if not isinstance(owner, ast.Call))
    )


def sets_by_name(trace: Trace) -> bool:
    """The file may set an attribute of a module, or of an instance of its own, without spelling it."""
    source = trace.source
    owners = [call.args[0] for call in source.calls_to(["setattr", "vars"]) if call.args]
    owners += [
        node.value for node in source.named(["__dict__", "__setattr__"]) if isinstance(node, ast.Attribute)
    ]
    values = [value for owner in owners for value in trace.values(owner)]
    return any(isinstance(value.role, Module) or getattr(value, "cls", None) for value in values)


def stores_to(trace: Trace, *attributes: str) -> bool:
    return any(stored_under(source, name) for source in trace.shared(files_in_play) for name in attributes)


def _has_role(trace: Trace, node: ast.AST, role: type[Role]) -> bool:
    return any(isinstance(value.role, role) for value in trace.values(node))


def _names_an_output(source: Source) -> bool:
    """What is passed as `out` is resized to fit."""
    keys = [key for display in source.nodes(ast.Dict) for key in display.keys]
    return any(given.arg == "out" for given in source.nodes(ast.keyword)) or "out" in map(literal, keys)
