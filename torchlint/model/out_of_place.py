"""Rewriting an in-place write so that it leaves its tensor alone."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchlint.knowledge.operations import operation
from torchlint.model import edits
from torchlint.model.events import Stored
from torchlint.model.findings import Fix
from torchlint.model.guards import FALSE, TRUE
from torchlint.model.overlap import may_overlap
from torchlint.model.sites import Site
from torchlint.model.tensors import Backward, Operation, Tensor, Write
from torchlint.model.trace import Trace
from torchlint.model.values import contents
from torchlint.syntax import calls

_OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%",
    ast.FloorDiv: "//", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
}  # fmt: skip
_ALWAYS_PAIRED = frozenset({"add", "sub", "mul", "div", "pow"})


def place_to_change(trace: Trace, write: Write) -> Site:
    """The write itself, or the `inplace=True` of the layer that does it."""
    built = write.layer.built if write.layer else None
    in_this_file = built is not None and (
        built.site.source is trace.source or write.site.source is not trace.source
    )
    return built.site if built is not None and in_this_file else write.site


def subject(write: Write) -> Tensor:
    """The tensor that the statement names: `t` in `t[0].add_(1)`."""
    tensor, statement = write.tensor, write.site.statement
    while (
        (view := tensor.origin) is not None
        and tensor.storage is not tensor
        and view.site.caller is write.site.caller
        and view.site.statement is statement
    ):
        tensor = view.operands[0].tensor
    return tensor


def may_be_training(trace: Trace, write: Write) -> bool:
    """False for what only a module in evaluation mode does, which mostly runs without gradients."""
    passes = trace.after(write, Backward)
    return not passes or any(trace.possible(write, backward) for backward in passes)


def out_of_place(trace: Trace, write: Write) -> Fix | None:
    """The same computation on a new tensor, which takes over the name."""
    if write.layer is not None:
        return _switch_layer_off(trace, write)
    if write.site.source is not trace.source or not _can_rebind(write):
        return None
    node, statement = write.site.node, write.site.statement
    target = _target(write)
    if target is None:
        return None
    holder = _holder(trace, write, target)
    discards = not isinstance(node, ast.Call) or _is_statement(trace, node)
    if holder is not target and (discards or _is_read_later(trace, write, None)):
        if not _is_assignable(trace, holder) or isinstance(statement, (ast.If, ast.While)):
            return None
        clone = edits.Insert(statement, "$t = $t.clone()", {"t": holder})
        return Fix("Write to a clone", [clone], safe=not _is_read_later(trace, write, holder))
    if discards and not _is_assignable(trace, target):
        return None
    changes = list(_pure_form(write, target))
    if discards and isinstance(statement, ast.Expr):
        changes.append(edits.Replace(statement, _rebinding(target), {"value": statement.value}))
    safe = not _is_read_later(trace, write, target if discards else None)
    return Fix("Use the out-of-place form", changes, safe=safe) if changes else None


def clone_reads(trace: Trace, write: Write, savers: Sequence[Operation]) -> Fix | None:
    """For `t[i] = op(t[j])`, where the statement itself saves what it overwrites."""
    node = write.site.node
    if write.site.source is not trace.source:
        return None
    statement = write.site.statement
    if not all(any(site.statement is statement for site in op.site.stack()) for op in savers):
        return None
    given: list[ast.expr] = []
    if isinstance(node, ast.Call) and write.form == "method":
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
    elif write.form in ("item", "augmented") and isinstance(statement, (ast.Assign, ast.AugAssign)):
        given = [statement.value]
    reads = [read for part in given for read in _reads(trace, part, write.tensor.storage)]
    clones = [edits.Replace(read, "$t.clone()", {"t": read}) for read in reads]
    return Fix("Clone what is read", clones, safe=True) if clones else None


def _reads(trace: Trace, node: ast.AST, storage: Tensor) -> Iterator[ast.expr]:
    """The outermost expressions that give this memory, other than to ask for its size."""
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "size", "dtype", "device", "dim"):
        return
    if isinstance(node, ast.expr) and any(
        isinstance(value.role, Tensor) and value.role.storage is storage for value in trace.values(node)
    ):
        yield node
        return
    for child in ast.iter_child_nodes(node):
        yield from _reads(trace, child, storage)


def _can_rebind(write: Write) -> bool:
    """A new tensor made without gradients would drop out of the graph, and a parameter out of its module."""
    named = subject(write)
    if named.is_parameter and not write.on_leaf:
        return False
    return write.grad_enabled is TRUE or named.needs_grad is FALSE


def _target(write: Write) -> ast.expr | None:
    node = write.site.node
    if isinstance(node, ast.AugAssign):
        return node.target
    if isinstance(node, ast.Subscript):
        return node
    if not isinstance(node, ast.Call):
        return None
    if write.form == "out":
        return calls.argument(node, "out")
    if write.form == "method" and _is_method(write) and isinstance(node.func, ast.Attribute):
        return node.func.value
    return calls.argument(node, "input", 0)


def _is_method(write: Write) -> bool:
    call = write.operation.call if write.operation else None
    return call is not None and "." not in call.name


def _holder(trace: Trace, write: Write, target: ast.expr) -> ast.expr:
    """The part of the target that is left when the subscripts and views of a tensor are taken off."""
    named, node = subject(write), target
    if write.form == "item" and isinstance(node, ast.Subscript):
        node = node.value
    while all(value.role is not named for value in trace.values(node)):
        inner = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
        if not isinstance(inner, ast.expr):
            return target
        node = inner
    return node


def _is_assignable(trace: Trace, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript) and any(
        getattr(container, "kind", "") == "tuple" for container in trace.values(node.value)
    ):
        return False
    if not isinstance(node, ast.Name) and any(
        isinstance(value.role, Tensor) and value.role.is_parameter for value in trace.values(node)
    ):
        return False
    return isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and not any(
        isinstance(part, (ast.Call, ast.NamedExpr)) for part in ast.walk(node)
    )


def _is_statement(trace: Trace, call: ast.Call) -> bool:
    """Whether the result is dropped, perhaps after more in-place methods."""
    node: ast.AST = call
    while isinstance(parent := trace.source.parent(node), ast.Attribute) and parent.attr.endswith("_"):
        node = trace.source.parent(parent) or parent
    return isinstance(parent, ast.Expr)


def _rebinding(target: ast.expr) -> str:
    return edits.verbatim(ast.unparse(target)) + " = $value"


def _pure_form(write: Write, target: ast.expr) -> Iterator[edits.Edit]:
    node = write.site.node
    if isinstance(node, ast.AugAssign):
        if symbol := _OPERATORS.get(type(node.op)):
            yield edits.Replace(node, f"$t = $t {symbol} $value", {"t": target, "value": node.value})
    elif not isinstance(node, ast.Call):
        return
    elif (write.form == "out" and (keyword := calls.keyword(node, "out"))) or (
        write.form == "inplace" and (keyword := calls.keyword(node, "inplace"))
    ):
        yield edits.RemoveArgument(node, keyword)
    elif write.form == "inplace" and not node.keywords:
        yield edits.RemoveArgument(node, node.args[-1])
    elif isinstance(node.func, ast.Attribute) and write.form == "method" and _has_pure_form(node.func.attr):
        yield edits.Replace(node.func, f"$t.{node.func.attr[:-1]}", {"t": node.func.value})
    else:
        yield edits.Replace(target, "$t.clone()", {"t": target})


def _has_pure_form(name: str) -> bool:
    return name[:-1] in _ALWAYS_PAIRED or operation(name[:-1]) is not None


def _switch_layer_off(trace: Trace, write: Write) -> Fix | None:
    built = write.layer.built if write.layer else None
    if built is None or built.site.source is not trace.source or not isinstance(built.node, ast.Call):
        return None
    node = built.node
    flag = calls.argument(node, "inplace") or (node.args[-1] if node.args else None)
    if flag is None or calls.is_unpacked(node):
        return None
    uses = [w for w in trace.all(Write) if w.layer and w.layer.built and w.layer.built.node is node]
    if any(isinstance(use.site.source.parent(use.site.node), ast.Expr) for use in uses):
        return None
    safe = not any(_is_read_later(trace, use, None) for use in {use.site.node: use for use in uses}.values())
    return Fix("Set `inplace=False`", [edits.Replace(flag, "False")], safe=safe)


def _is_read_later(trace: Trace, write: Write, rebound: ast.expr | None) -> bool:
    """Whether something other than `rebound`, which gets the new tensor, may rely on seeing the write."""
    written = write.tensor
    if written.storage.value.is_parameter and not _returns(write):
        return True
    spelled = ast.unparse(rebound) if rebound else ""
    own_holder = isinstance(rebound, (ast.Attribute, ast.Subscript))
    holders = {
        stored.holder
        for stored in trace.shared(_Uses).stores.get(written.storage, ())
        if stored.precedes(write) and _shares(stored.value.role, written)
    }
    if len(holders) > own_holder and not written.storage.is_parameter:
        return True
    for depth, site in enumerate(write.site.stack()):
        if site.source is not trace.source:
            return True
        for read in _later_reads(trace, site, written):
            if depth or not _is_within(read, spelled):
                return True
    return False


def _returns(write: Write) -> bool:
    function = write.run.function
    return function is not None and any(
        isinstance(node, ast.Return) and node.value for node in ast.walk(function.definition)
    )


def _shares(role: object, written: Tensor) -> bool:
    return isinstance(role, Tensor) and may_overlap(role, written)


def _is_within(read: ast.Name, spelled: str) -> bool:
    return spelled == read.id or spelled.startswith((f"{read.id}[", f"{read.id}."))


class _Uses:
    """Where the checked file reads and keeps each storage, and where it binds each name."""

    def __init__(self, trace: Trace) -> None:
        self.reads: dict[Tensor, list[tuple[ast.Name, Tensor]]] = defaultdict(list)
        self.bindings: dict[str, list[ast.Name]] = defaultdict(list)
        self.stores: dict[Tensor, list[Stored]] = defaultdict(list)
        for name in sorted(trace.source.nodes(ast.Name), key=_start):
            if isinstance(name.ctx, ast.Store):
                if not isinstance(trace.source.parent(name), ast.AugAssign):
                    self.bindings[name.id].append(name)
                continue
            for item in {item for value in trace.values(name) for _, item in contents(value)}:
                if isinstance(item.role, Tensor):
                    self.reads[item.role.storage].append((name, item.role))
        for stored in trace.all(Stored):
            if stored.holder is not None and isinstance(stored.value.role, Tensor):
                self.stores[stored.value.role.storage].append(stored)


def _start(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _later_reads(trace: Trace, site: Site, written: Tensor) -> Iterator[ast.Name]:
    """Names after the site, in its function, that were bound before it and give this memory."""
    source, uses = trace.source, trace.shared(_Uses)
    if isinstance(site.node, (ast.FunctionDef, ast.ClassDef)):
        return
    statement = site.statement
    scope = source.body_around(site.node)
    end = source.span(site.node if isinstance(site.node, ast.Call) else statement)[2:]
    for name, tensor in uses.reads.get(written.storage, ()):
        if source.span(name)[:2] < end or scope not in source.ancestors(name):
            continue
        bindings = uses.bindings[name.id]
        first = bisect_left(bindings, _start(statement), key=_start)
        is_rebound = (
            first < len(bindings)
            and _start(bindings[first]) < _start(name)
            and source.statement(bindings[first]) is not source.statement(name)
        )
        if not is_rebound and may_overlap(tensor, written):
            yield name
