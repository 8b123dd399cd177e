"""Edits after which a module registers what it holds."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.api import (
    SEEN,
    BaseInitialised,
    Class,
    Fix,
    Mapping,
    MemberSet,
    Module,
    Site,
    Tensor,
    Value,
    calls,
    edits,
    mentions,
    presumed_role,
    raising,
)

from .unregistered import Holding

if TYPE_CHECKING:
    from torchlint.api import Trace

_TAKEN_KEYS = frozenset(
    {"", "train", "eval", "forward", "type", "to", "keys", "values", "items", "update", "pop", "clear"}
    | {"apply", "float", "double", "half", "cpu", "cuda", "children", "modules", "parameters", "training"}
)


def use_container(trace: Trace, holding: Holding, family: str) -> Fix | None:
    """Turn the container into a `ModuleList` or `ParameterDict` and so on, by `family`."""
    statement, container = holding.site.statement, holding.plain.container
    if (
        holding.site.source is not trace.source
        or holding.plain.nested
        or not isinstance(statement, ast.Assign)
        or statement.targets != [holding.site.node]
        or not all(_belongs(item, family) for _, item in holding.items)
    ):
        return None
    if isinstance(container, Mapping):
        if container.default is not None or not _has_plain_keys(holding):
            return None
    elif container.kind not in ("list", "tuple"):
        return None
    name, value = family + ("Dict" if isinstance(container, Mapping) else "List"), statement.value
    if _is_empty(value):
        edit = edits.Replace(value, f"${{torch.nn.{name}}}()")
    elif isinstance(value, ast.Tuple) or (container.node is not value and not holding.plain.items):
        return None
    else:
        edit = edits.Replace(value, f"${{torch.nn.{name}}}($items)", {"items": value})
    # The new members start to train, and old checkpoints lack their keys.
    return Fix(f"Use `nn.{name}`", [edit])


def _is_empty(container: ast.expr) -> bool:
    match container:
        case ast.List([]) | ast.Dict([]) | ast.Call(ast.Name("list" | "dict"), [], []):
            return True
    return False


def _belongs(item: Value, family: str) -> bool:
    if family == "Parameter":
        return isinstance(item.role, Tensor) and item.role.is_parameter
    return isinstance(presumed_role(item), Module)


def _has_plain_keys(holding: Holding) -> bool:
    """`ModuleDict` takes only strings that have no dot and are not among its own attributes."""
    keys = holding.plain.keys
    return bool(keys) and all(
        (isinstance(key, str) and "." not in key and key not in _TAKEN_KEYS)
        or getattr(key, "builtin", "") == "str"
        for key in keys
    )


def wrap_last(tensor: Tensor, parameter: Tensor) -> Fix | None:
    """`Parameter(x).cuda()` becomes `Parameter(x.cuda())`."""
    assert tensor.site is not None and parameter.site is not None
    source, whole, made = tensor.site.source, tensor.site.node, parameter.site.node
    if (
        not isinstance(made, ast.Call)
        or not isinstance(whole, ast.expr)
        or whole not in source.ancestors(made)
    ):
        return None
    data = calls.argument(made, "data", 0)
    before, found, after = map(edits.verbatim, source.code(whole).partition(source.code(made)))
    if data is None or not found or "\n" in before + after:
        return None
    changes = [
        edits.Replace(whole, "$parameter", {"parameter": made}),
        edits.Replace(data, f"{before}$data{after}", {"data": data}),
    ]
    return Fix("Call `nn.Parameter` last", changes)


def build_in_constructor(trace: Trace, site: Site, name: str) -> Fix | None:
    """Move the call at `site`, which builds a layer of the class `name`, to the end of `__init__`."""
    source, node = trace.source, site.node
    if site.source is not source:
        return None
    method = site.function
    cls = source.parent(method) if method else None
    if not isinstance(cls, ast.ClassDef) or not isinstance(node, ast.Call) or method is None:
        return None
    constructor = next((item for item in cls.body if getattr(item, "name", "") == "__init__"), None)
    if not isinstance(constructor, ast.FunctionDef) or source.parent(site.statement) is not method:
        return None
    if any(
        isinstance(outer, (ast.ListComp, ast.GeneratorExp, ast.Lambda)) for outer in source.ancestors(node)
    ):
        return None
    if any(isinstance(inner, ast.Return) for inner in ast.walk(constructor)):
        return None
    if not _is_known_in(trace, node, constructor, cls):
        return None
    statement, attribute = site.statement, name.lower()
    if isinstance(statement, ast.Assign) and statement.value is node:
        target = statement.targets[0]
        if isinstance(target, ast.Attribute) and source.code(cls).count(f"{source.code(target)} =") == 1:
            return Fix(
                "Build it in `__init__`",
                [edits.Move(statement, constructor.body[-1], after=True)],
            )
        attribute = getattr(target, "id", attribute)
    twins = [
        call
        for call in ast.walk(cls)
        if isinstance(call, ast.Call) and ast.dump(call.func) == ast.dump(node.func)
    ]
    taken = mentions(source, cls).attributes | mentions(source, cls).definitions
    if attribute in taken or (attribute == name.lower() and len(twins) > 1):
        attribute = f"{attribute}_{twins.index(node)}"
    if attribute in taken:
        return None
    changes: list[edits.Edit] = [
        edits.Insert(
            constructor.body[-1], f"self.{attribute} = {edits.verbatim(source.code(node))}", after=True
        ),
        edits.Replace(node, f"self.{attribute}"),
    ]
    return Fix("Build it in `__init__`", changes)


def _is_known_in(trace: Trace, call: ast.Call, constructor: ast.FunctionDef, cls: ast.ClassDef) -> bool:
    """Whether the call means the same at the end of the constructor."""
    source = trace.source
    if call.lineno != call.end_lineno or [first.arg for first in constructor.args.args[:1]] != ["self"]:
        return False
    stores = [
        node for node in ast.walk(cls) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    ]
    for node in (node for node in ast.walk(call) if isinstance(node, ast.Name)):
        parent = source.parent(node)
        if node.id == "self" and isinstance(parent, ast.Attribute):
            homes = {constructor in source.ancestors(store) for store in stores if store.attr == parent.attr}
            if homes != {True}:
                return False
        elif any(
            cls in source.ancestors(binder)
            for at in (node, constructor.body[-1])
            for binder in source.binders(node.id, at)
        ):
            return False
    return True


def base_calls(function: ast.FunctionDef) -> list[ast.Call]:
    return [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.Call) and calls.last_name(node.func) == "__init__"
    ]


def call_base_first(
    trace: Trace, member: MemberSet, frames: list[Site], base: BaseInitialised | None, cls: Class
) -> Fix | None:
    source = trace.source
    frame = next(
        (frame for frame in frames if getattr(frame.function, "name", "") == "__init__"),
        None,
    )
    constructor = frame.function if frame and frame.source is source else None
    if frame is None or constructor is None:
        return None
    body = constructor.body
    first = next(
        statement
        for statement in body
        if statement is frame.node or statement in source.ancestors(frame.node)
    )
    owner, made = source.parent(constructor), base_calls(constructor)
    early = [
        each
        for each in trace.all(MemberSet)
        if each.site.node is member.site.node
        and not any(done.module is each.module for done in trace.before(each, BaseInitialised))
    ]
    proof = raising.already_raises(trace, [first], early) if member.value.grade is SEEN else None
    if not made:
        bases = [source.qualified_name(parent) or "" for parent in getattr(owner, "bases", [])]
        direct = len(bases) == 1 and bases[0].endswith(("nn.Module", "LightningModule"))
        if (
            base is not None
            or not direct
            or any(calls.last_name(node) == "super" for node in ast.walk(constructor))
        ):
            return None
        top = body[1] if ast.get_docstring(constructor) is not None else body[0]
        return Fix("Call `super().__init__()`", [edits.Insert(top, "${super}().__init__()")], proof)
    statement = source.statement(made[0])
    if base is None or len(made) > 1 or statement not in body or body.index(statement) <= body.index(first):
        return None
    passed = [
        node for skipped in body[body.index(first) : body.index(statement)] for node in ast.walk(skipped)
    ]
    names = {calls.last_name(node) for node in passed if isinstance(getattr(node, "ctx", None), ast.Store)}
    if any(isinstance(node, ast.Return) for node in passed):
        return None
    arguments = {
        calls.last_name(node) for given in (*made[0].args, *made[0].keywords) for node in ast.walk(given)
    }
    touched = {
        calls.last_name(node.value) for node in passed if isinstance(node, (ast.Attribute, ast.Subscript))
    }
    if (arguments - {"", "self"}) & (names | touched):
        return None
    parents = [parent for parent in cls.mro if parent.definition is not owner]
    inherited = {getattr(node, "attr", "") for parent in parents for node in ast.walk(parent.definition)}
    if not inherited.isdisjoint(names - {""}):
        return None
    return Fix("Move `super().__init__()` up", [edits.Move(statement, first)], proof)
