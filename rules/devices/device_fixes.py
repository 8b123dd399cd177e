"""Edits that bring a tensor to the device of what it meets."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchlint.api import (
    Call,
    DevicesMet,
    Module,
    ModuleMoved,
    Proof,
    Site,
    Tensor,
    Trace,
    edits,
    layers,
    presumed_role,
    raising,
)

from ..shared.naming import is_reference
from ..shared.unmoved_tensors import UnmovedTensor, outermost


def move_where_it_meets(trace: Trace, unmoved: UnmovedTensor, at_entry: bool) -> list[edits.Replace] | None:
    """Add `.to(...)` for every meeting. `at_entry` does so in the arguments of the outermost module."""
    changes: dict[ast.AST, edits.Replace] = {}
    for meeting in unmoved.meetings:
        found = _into_module(trace, unmoved, meeting) if at_entry and meeting.forward else None
        found = found or _beside_operand(trace, meeting)
        if found is None:
            return None
        changes[found.node] = found
    return list(changes.values())


def moved_in_time(
    trace: Trace, unmoved_tensors: Iterable[UnmovedTensor], changed: Iterable[ast.AST]
) -> Proof | None:
    """The proof for bringing these tensors, at the changed nodes, to the device of what they meet."""
    unmoved_tensors = list(unmoved_tensors)
    places = {meeting.site.node for unmoved in unmoved_tensors for meeting in unmoved.meetings}
    meetings = [met for met in trace.all(DevicesMet) if met.site.node in places]
    targets = [met.moved.places for met in meetings if met.moved is not None]
    modules = {met.operation.module or (met.forward and met.forward.module) for met in meetings}
    targets += [
        move.after
        for move in trace.all(ModuleMoved)
        if any(each and each.overlaps(move.module) for each in modules)
    ]
    return raising.devices_clash(trace, changed, meetings, targets) if targets else None


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.AugAssign):
        return [node.target, node.value]
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.Subscript):
        return [node.value, node.slice]
    if not isinstance(node, ast.Call):
        return []
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    listed = [
        item for part in given for item in (part.elts if isinstance(part, (ast.List, ast.Tuple)) else [part])
    ]
    return [node.func.value, *listed] if isinstance(node.func, ast.Attribute) else listed


def _giving(trace: Trace, site: Site, tensors: set[Tensor]) -> list[ast.expr]:
    """The operands at a site that are one of these tensors, and never anything but a tensor."""
    found = []
    for node in _operands(site.node) if site.source is trace.source else ():
        held = [value.role for value in trace.values(node)]
        if any(role in tensors for role in held) and all(isinstance(role, Tensor) for role in held):
            found.append(node)
    return found


def _beside_operand(trace: Trace, meeting: DevicesMet) -> edits.Replace | None:
    written = meeting.operation.in_place and meeting.operation.result is meeting.left
    nodes = [] if written else _giving(trace, meeting.site, {meeting.left})
    if len(nodes) != 1:
        return None
    if meeting.moved is None:
        return _to_module(trace, nodes[0], meeting.operation.call, meeting.operation.module)
    other = next(filter(is_reference, _giving(trace, meeting.site, {meeting.moved})), None)
    if other is not None:
        return edits.Replace(nodes[0], "$x.to($other.device)", {"x": nodes[0], "other": other})
    return _to_variable(trace, nodes[0], meeting, None)


def _into_module(trace: Trace, unmoved: UnmovedTensor, meeting: DevicesMet) -> edits.Replace | None:
    assert meeting.forward is not None
    call = outermost(meeting.forward)
    containers = {
        operand.tensor
        for tensor in unmoved.chain
        if tensor.origin is not None and tensor.origin.name == "part" and not tensor.certain
        for operand in tensor.origin.operands
    }
    nodes = _giving(trace, call.site, unmoved.chain - containers)
    if len(nodes) != 1:
        return None
    to_variable = _to_variable(trace, nodes[0], meeting, call.module)
    return to_variable or _to_module(trace, nodes[0], call.call, call.module)


def _spelling_of(trace: Trace, call: Call, module: Module) -> ast.expr | None:
    """`net`, also in `net.forward(x)`. None where the method goes by another name."""
    callee: ast.expr | None = getattr(call.node, "func", None)
    if not isinstance(callee, ast.Attribute):
        return callee
    if module in map(presumed_role, trace.values(callee.value)):
        return callee.value
    return callee if call.name == "__call__" else None


def _to_variable(
    trace: Trace, node: ast.expr, meeting: DevicesMet, module: Module | None
) -> edits.Replace | None:
    """Use the variable that every module was moved to, if it means the same here."""
    source = trace.source
    names: dict[str, ast.Name] = {}
    for move in trace.before(meeting, ModuleMoved):
        if module is not None and not move.module.overlaps(module):
            continue
        call = move.site.node
        if move.site.source is not source or not isinstance(call, ast.Call) or not call.args:
            return None
        name = call.args[0]
        if not isinstance(name, ast.Name) or move.call is None or move.call.name != "to":
            return None
        binders = source.binders(name.id, name)
        if not binders or binders != source.binders(name.id, node) or binders[-1].lineno > name.lineno:  # type: ignore[attr-defined]
            return None
        names[name.id] = name
    return edits.Replace(node, f"$x.to({next(iter(names))})", {"x": node}) if len(names) == 1 else None


def _to_module(
    trace: Trace, node: ast.expr, call: Call | None, module: Module | None
) -> edits.Replace | None:
    callee = _spelling_of(trace, call, module) if call and module else None
    if module is None or callee is None or not is_reference(callee):
        return None
    called = [presumed_role(value) for value in trace.values(callee)]
    if called and module not in called:
        return None
    parts = {"x": node, "module": callee}
    if module.layer.startswith(("Linear", "Conv", "Embedding")):
        # Unlike `parameters()`, this also works in a replica of `DataParallel`.
        return edits.Replace(node, "$x.to($module.weight.device)", parts)
    if module.opaque or any(part.layer in layers.WITH_WEIGHTS for part in module.subtree()):
        return edits.Replace(node, "$x.to(${next}($module.parameters()).device)", parts)
    return None
