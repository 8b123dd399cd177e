"""Rewriting an in-place write so that it leaves its tensor alone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from torchlint.api import (
    FALSE,
    TRUE,
    Backward,
    Fix,
    Operand,
    Operation,
    Site,
    Tensor,
    Trace,
    Write,
    calls,
    coverage,
    edits,
    operation,
    raising,
    sole_owner,
    tensor_api,
    variables,
)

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


def out_of_place(trace: Trace, write: Write, failures: Iterable[raising.Failure]) -> Fix | None:
    """The same computation on a new tensor, which takes over the name. The write causes `failures`."""
    if write.layer is not None:
        return _switch_layer_off(trace, write)
    source, node, statement = trace.source, write.site.node, write.site.statement
    target = _target(write) if write.site.source is source and _can_rebind(write) else None
    if target is None:
        return None
    writes = [each for each in trace.all(Write) if each.site.node is node]
    holder = _holder(trace, write, target)
    discards = not isinstance(node, ast.Call) or _is_statement(trace, node)
    writes_a_part = holder is not target and (discards or sole_owner.is_seen_by_others(trace, write, None))
    rebound = holder if writes_a_part else target if discards else None
    proof = sole_owner.is_sole_owner(trace, writes, rebound) if all(map(_can_rebind, writes)) else None
    if rebound is not None and not (
        _is_assignable(trace, rebound) and (proof or _keeps_the_write(trace, write, rebound))
    ):
        return None
    clone = Fix("Write to a clone", [edits.Insert(statement, "$t = $t.clone()", {"t": holder})], proof)
    if writes_a_part:
        return None if isinstance(statement, (ast.If, ast.While)) else clone
    if proof and not _keeps_form(trace, writes, failures):
        # In place, a tensor keeps its dtype and strides whatever the other operand has. So does a clone.
        if not discards:
            return Fix("Write to a clone", [edits.Replace(target, "$t.clone()", {"t": target})], proof)
        if sum(each.tensor.storage is write.tensor.storage for each in _operands_in(trace, write)) == 1:
            return clone
        proof = None
    changes = list(_pure_form(write, target))
    if discards and isinstance(statement, ast.Expr):
        rebinding = edits.verbatim(trace.source.printed(target)) + " = $value"
        changes.append(edits.Replace(statement, rebinding, {"value": statement.value}))
    return Fix("Use the out-of-place form", changes, proof) if changes else None


def _keeps_the_write(trace: Trace, write: Write, rebound: ast.expr) -> bool:
    """False if the new tensor would be thrown away, or its name would become another variable."""
    source = trace.source
    if not isinstance(rebound, ast.Name):
        return True
    binders, home = source.binders(rebound.id, rebound), source.body_around(rebound)
    if not any(source.body_around(binder) is home for binder in binders):
        return False
    if write.on_split and sole_owner.is_seen_by_others(trace, write, rebound):
        return False  # the point of writing to a part is that the whole changes
    statement = write.site.statement
    return any(
        statement not in source.ancestors(read)
        for read in variables.reads_after(source, rebound.id, statement)
    )


def _keeps_form(trace: Trace, writes: list[Write], failures: Iterable[raising.Failure]) -> bool:
    """The result has the same dtype and strides, or else no working run depends on them."""
    operations = [write.operation for write in writes]
    if all(
        each
        and not each.unknown
        and each.name.removesuffix("_") not in tensor_api.RELAYING
        and all(one.slot == "self" for one in each.operands)
        for each in operations
    ):
        return True
    return trace.shared(coverage.Coverage).is_program and bool(
        raising.already_raises(trace, [writes[0].site.node], failures, each_time=False)
    )


def _operands_in(trace: Trace, write: Write) -> Iterator[Operand]:
    """Of the operations that this run of the write's statement makes."""
    nodes, caller = set(ast.walk(write.site.statement)), write.site.caller
    for each in trace.during(range(write.run.start, write.run.end), Operation):
        if not each.run.hypothetical and any(
            frame.caller is caller and frame.node in nodes for frame in each.site.stack()
        ):
            yield from each.operands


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
    return Fix("Clone what is read", clones, sole_owner.is_read_only(trace, write, reads)) if clones else None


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
    if any(use.site.is_statement for use in uses):
        return None
    proof = sole_owner.is_sole_owner(trace, uses, None) if sole_owner.has_all_calls(trace, node) else None
    return Fix("Set `inplace=False`", [edits.Replace(flag, "False")], proof)
