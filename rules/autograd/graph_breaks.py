"""Where a loss lost its connection to the weights."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    FALSE,
    TRUE,
    Backward,
    Const,
    Escaped,
    External,
    GradFlagSet,
    GradientRead,
    GradientsCleared,
    GroupAdded,
    Guard,
    HistoryDropped,
    Module,
    Object,
    Operand,
    Operation,
    OptimizerBuilt,
    Site,
    Stepped,
    Stored,
    Tensor,
    Trace,
    Value,
    contents,
    guesses,
)

_DEPTH = 60
"""Operations between a loss and its break. Whatever lies further back is taken to be connected."""
_VALUES_SEARCHED = 48
_BREAKS_KEPT = 8
_COPYING = re.compile(r"tensor|as_tensor|from_numpy|new_tensor|\w*Tensor")
_TAKING_CLASSES = ("cross_entropy", "nll_loss")


class GraphBreak(NamedTuple):
    site: Site
    how: str
    """The operation's name, or `no_grad`."""
    operation: Operation | None = None
    rebuilt: Site | None = None
    """Where Python numbers or an array became a tensor again."""
    forced: Site | None = None
    """Where the result was told to need gradients, which hides the error."""


class Reach(NamedTuple):
    """`live` is where a gradient may arrive at something that the script wants a gradient for."""

    live: Guard
    breaks: tuple[GraphBreak, ...] = ()

    def joined(self, other: Reach, guard: Guard = TRUE) -> Reach:
        if self is _CONSTANT and guard is TRUE and len(other.breaks) <= _BREAKS_KEPT:
            return other
        return Reach(self.live | (guard & other.live), (*self.breaks, *other.breaks)[:_BREAKS_KEPT])


_LIVE, _CONSTANT = Reach(TRUE), Reach(FALSE)


class GraphBreaks:
    """Everything that we cannot see counts as connected, but for a loop's batches and a loss's labels."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._known: dict[Operation, Reach] = {}
        self._flags = {flag.tensor: flag.site for flag in trace.all(GradFlagSet) if flag.on}
        self._dropped = {event.tensor: event.site for event in trace.all(HistoryDropped)}
        self._wanted: set[object] = {read.tensor for read in trace.all(GradientRead)}
        self._wanted.update(escape.role for escape in trace.all(Escaped) if escape.call)
        self._wanted.update(tensor for each in trace.all(Backward) for tensor in each.inputs or ())
        self._wanted.update(held.tensor for built in trace.all(OptimizerBuilt) for held in built.held)
        self._wanted.update(held.tensor for added in trace.all(GroupAdded) for held in added.held)

    def of(self, operands: list[Operand], depth: int = 0) -> Reach:
        reach = _CONSTANT
        for operand in operands:
            if operand.slot not in ("index", "mask"):
                reach = reach.joined(self._operand(operand, depth), operand.guard)
                if reach.live is TRUE:
                    return _LIVE
        for operand in operands if not reach.breaks else ():
            if operand.slot in ("index", "mask"):
                reach = reach.joined(self._operand(operand, depth), FALSE)
        return reach

    def behind(self, value: Value, depth: int = 0) -> tuple[GraphBreak, ...]:
        """The breaks by which a number, a list or an array came from a connected tensor."""
        pending: list[tuple[Value, Object | None]] = [(value, None)]
        for current, user in pending:
            if len(pending) > _VALUES_SEARCHED:
                break
            for _, item in contents(current):
                if isinstance(item.role, Tensor) and item.role.origin and item.role.origin.name != "numpy":
                    origin = item.role.origin
                    reach = self._operation(origin, depth + 1)
                    if reach.breaks:
                        return reach.breaks
                    if reach.live and _is_computed(origin):
                        site = user.call.site if user and user.call else origin.site
                        return (GraphBreak(site, user.operator or "numpy" if user else "copy"),)
                if isinstance(item, Object):
                    pending += [(source, item) for source in _sources(item)]
        return ()

    def _operand(self, operand: Operand, depth: int) -> Reach:
        tensor = operand.tensor
        if tensor.is_parameter or tensor.stands_for is not None:
            return _LIVE
        if not operand.history:
            if tensor in self._dropped and tensor not in self._flags and _is_computed(tensor.origin):
                return Reach(FALSE, (GraphBreak(self._dropped[tensor], "detach_"),))
            return _CONSTANT if tensor.is_data and not operand.needs_grad else self._unknown(tensor.value)
        reach = _CONSTANT
        for operation in operand.history:
            reach = reach.joined(self._operation(operation, depth + 1))
        starts_graph = (tensor.is_leaf or tensor in self._flags) and operand.lacks_grad is not TRUE
        if not starts_graph or reach.live is TRUE:
            return reach
        if not reach.breaks or tensor in self._wanted or all(map(_restarts_leaf, reach.breaks)):
            return _LIVE
        forced = self._flags.get(tensor, tensor.site)
        return Reach(reach.live, tuple(graph_break._replace(forced=forced) for graph_break in reach.breaks))

    def _unknown(self, value: Value) -> Reach:
        if not isinstance(value, Object) or value.builtin:
            return _CONSTANT if isinstance(value, (Const, Object)) else _LIVE
        holder = value
        while holder.owner is not None and isinstance(holder.key, tuple):
            holder = holder.owner
        if holder.operator == "element" and guesses.LABELS.fits(value.hint):
            return _CONSTANT
        return _LIVE

    def _operation(self, operation: Operation, depth: int) -> Reach:
        if depth > _DEPTH:
            return _LIVE
        if operation not in self._known:
            self._known[operation] = _LIVE
            self._known[operation] = self._follow(operation, depth)
        return self._known[operation]

    def _follow(self, operation: Operation, depth: int) -> Reach:
        name, call = operation.name, operation.call
        if _unpacks(operation):
            return _LIVE
        if not operation.differentiable and _COPYING.fullmatch(name) and call and call.args:
            breaks = self.behind(call.args[0], depth)
            made = GraphBreak(operation.site, name, operation)
            return Reach(
                FALSE,
                tuple(
                    made if graph_break.how == "copy" else graph_break._replace(rebuilt=operation.site)
                    for graph_break in breaks
                ),
            )
        inputs = self._inputs(operation, depth)
        statement = operation.site.statement if name == "setitem" else None
        if isinstance(statement, ast.Assign) and not inputs.live:
            numbers = (value for value in self._trace.values(statement.value) if value.role is None)
            inputs = inputs.joined(
                Reach(FALSE, tuple(graph_break for n in numbers for graph_break in self.behind(n, depth)))
            )
        if operation.differentiable and operation.grad_enabled is TRUE:
            return inputs
        breaks = inputs.breaks
        if inputs.live and _has_weights_behind(operation):
            breaks = (
                GraphBreak(operation.site, "no_grad" if operation.differentiable else name, operation),
                *breaks,
            )
        return Reach(inputs.live & operation.grad_enabled if operation.differentiable else FALSE, breaks)

    def _inputs(self, operation: Operation, depth: int) -> Reach:
        module = operation.module
        is_loss = "loss" in operation.name.lower() or operation.name in _TAKING_CLASSES
        if operation.opaque and operation.name != "part":
            is_loss = bool(module and not module.confirmed and guesses.PLAIN_LOSS.fits(module.name))
            if not is_loss:
                return _LIVE
        labels = _labels(operation) if is_loss else set()
        reach = self.of([each for each in operation.operands if each.tensor.value not in labels], depth)
        given = operation.call.values() if operation.opaque and operation.call else operation.unknown
        for value in given if reach.live is not TRUE else ():
            for _, item in contents(value):
                if item.role is None and item not in labels:
                    reach = reach.joined(self._unknown(item))
        return reach


def _unpacks(operation: Operation) -> bool:
    """`.data` of a `PackedSequence`, as such or from a recurrent layer, is a field that keeps its graph."""
    if operation.name != "data":
        return False
    for _ in range(2):
        origin = operation.operands[0].tensor.origin if operation.operands else None
        if origin is None:
            return False
        if origin.name.endswith(("pack_padded_sequence", "pack_sequence")):
            return True
        operation = origin
    return False


def _restarts_leaf(graph_break: GraphBreak) -> bool:
    """`w = w.detach().requires_grad_()` replaces a leaf, which TL406 judges."""
    leaves = [operand.tensor for operand in graph_break.operation.operands] if graph_break.operation else []
    site = graph_break.site
    targets = [site.source.printed(target) for target in getattr(site.statement, "targets", ())]
    return bool(leaves) and all(leaf.is_leaf and leaf.value.label in targets for leaf in leaves)


def _sources(value: Object) -> list[Value]:
    """What a value that is no tensor was computed from, leaving out mere sizes."""
    if value.operator in ("size", "len", "dim", "numel", "ndim", "element"):
        return []
    if isinstance(value.role, Tensor) and value.role.origin:
        return [*(operand.tensor.value for operand in value.role.origin.operands), *value.role.origin.unknown]
    if value.operands:
        return list(value.operands)
    if value.call is not None and isinstance(value.call.callee, External):
        return value.call.values()
    return [value.owner] if value.owner is not None and isinstance(value.key, tuple) else []


def _labels(loss: Operation) -> set[Value]:
    """The second argument of a loss, where its kind or its name says that it is data."""
    target = loss.call.get(1, "target") if loss.call else None
    return {
        item
        for _, item in (contents(target) if target else ())
        if loss.name in _TAKING_CLASSES
        or (
            guesses.LABELS.fits(getattr(item, "hint", ""))
            and not _is_computed(getattr(item.role, "origin", None))
        )
    }


def _is_computed(operation: Operation | None) -> bool:
    """Whether it surely comes from a model or from something that needs gradients."""
    for _ in range(_DEPTH):
        if operation is None:
            return False
        if operation.records or operation.module is not None:
            return True
        operation = next((each.history[-1] for each in operation.operands if each.history), None)
    return False


def _has_weights_behind(operation: Operation) -> bool:
    return operation.module is not None or any(
        operand.needs_grad or any(map(_is_computed, operand.history)) for operand in operation.operands
    )


def starved_optimizers(trace: Trace) -> Iterator[tuple[Backward, Stepped, GraphBreak]]:
    """Steps on modules that no backward pass reaches, where the last one was cut off from them."""
    backwards = [each for each in trace.all(Backward) if not each.assumed]
    steps = {step.optimizer: step for step in reversed(trace.all(Stepped))}
    for optimizer, step in steps.items():
        modules = [held.module for held in optimizer.held if held.module and held.module.built]
        if not optimizer.complete or not modules or len(modules) < len(optimizer.held):
            continue
        last = next((each for each in reversed(trace.before(step, Backward)) if not each.assumed), None)
        if last is None or any(_uses(each, modules) for each in last.reached):
            continue
        graph_break = _break_from(last, modules)
        if graph_break is None or any(
            _uses(each, modules) for backward in backwards for each in backward.reached
        ):
            continue
        if not _gets_gradients_otherwise(trace, modules):
            yield last, step, graph_break


def _uses(operation: Operation, modules: list[Module]) -> bool:
    owners = [
        operation.module,
        *(each.tensor.module or each.tensor.stands_for for each in operation.operands),
    ]
    return any(owner and module.overlaps(owner) for owner in owners for module in modules)


def _break_from(backward: Backward, modules: list[Module]) -> GraphBreak | None:
    """The last operation that stops the gradient on a way from the modules to the loss."""
    pending: list[tuple[Operation, GraphBreak | None]] = [
        (op, None) for root in backward.roots for op in root.history
    ]
    seen = {operation for operation, _ in pending}
    for operation, graph_break in pending:
        if _unpacks(operation):
            return None
        if graph_break is None and not (operation.differentiable and operation.grad_enabled):
            graph_break = GraphBreak(
                operation.site, "no_grad" if operation.differentiable else operation.name, operation
            )
        if _uses(operation, modules):
            return graph_break
        values = (operand for operand in operation.operands if operand.slot not in ("index", "mask"))
        earlier = [op for operand in values for op in operand.history if op not in seen]
        seen.update(earlier)
        pending += [(each, graph_break) for each in earlier]
    return None


def _gets_gradients_otherwise(trace: Trace, modules: list[Module]) -> bool:
    """By hand, or through a backward pass or a graph that we cannot see."""
    roles = [escape.role for escape in trace.all(Escaped) if escape.call]
    roles += [
        read.tensor for read in trace.all(GradientRead) if not isinstance(read.site.statement, ast.Assert)
    ]
    roles += [
        each.holder.role
        for each in trace.all(Stored)
        if each.key == "_grad" and each.holder and each.holder.role
    ]
    roles += [each.owner for each in trace.all(GradientsCleared) if isinstance(each.owner, Tensor)]
    owners = [role.module or role.stands_for if isinstance(role, Tensor) else role for role in roles]
    if any(isinstance(owner, Module) and owner.overlaps(module) for owner in owners for module in modules):
        return True
    if any(not root.history for each in trace.all(Backward) if not each.assumed for root in each.roots):
        return True
    connected: set[Operation] = set()
    for operation in trace.all(Operation):
        if operation.differentiable and operation.grad_enabled:
            follows = any(earlier in connected for each in operation.operands for earlier in each.history)
            if follows and operation.guessed and not operation.name.startswith(("torch", "numpy")):
                return True
            if follows or _uses(operation, modules):
                connected.add(operation)
    return False
