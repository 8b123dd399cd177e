"""A graph that a backward pass needs after an earlier pass, or a step of an optimizer, has spoiled it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from torchlint.api import (
    FALSE,
    TRUE,
    AtomKind,
    Backward,
    Event,
    GradientsCleared,
    Guard,
    Loop,
    Module,
    Operation,
    Stepped,
    Stored,
    Tensor,
    Trace,
    contents,
)

from .gradient_flow import GradientFlow, behind, same_element

_PASSES_TRIED = 8
_OPERATIONS_TRIED = 12


class Reuse(NamedTuple):
    first: Backward
    second: Backward
    shared: Operation


class Access(NamedTuple):
    """The tensor through which a pass gets to the shared part, and what reads it, if not the pass itself."""

    tensor: Tensor
    reader: Operation | None


class StaleWeights(NamedTuple):
    step: Stepped
    user: Operation
    backward: Backward


def _real(passes: list[Backward]) -> Iterator[Backward]:
    return (backward for backward in passes if not backward.assumed)


def passes_by_loop(event: Event) -> dict[Loop, int]:
    return {iteration.loop: iteration.number for iteration in event.iterations}


def reuses(trace: Trace) -> Iterator[Reuse]:
    flow = trace.shared(GradientFlow)
    for second in _real(trace.all(Backward)):
        for first in islice(_real(trace.before(second, Backward)[::-1]), _PASSES_TRIED):
            shared = _used_up(trace, flow, first, second) if first.retains_graph is not TRUE else None
            if shared is not None and not _may_be_renewed(trace, shared, first, second):
                yield Reuse(first, second, shared)
                break


def _used_up(trace: Trace, flow: GradientFlow, first: Backward, second: Backward) -> Operation | None:
    if not trace.possible(first, second) or not same_element(first.guard, second.guard):
        return None
    exceptions = frozenset(atom for atom in second.guard.atoms if atom.kind is AtomKind.UNLIKELY)
    if first.guard.without(exceptions) and not second.guard.without(exceptions):
        return None  # a retry, after something failed
    earlier, later = flow.surely_runs(first), flow.surely_runs(second)
    candidates = (
        operation
        for operation in later
        if operation in earlier
        and (operation.single_use or operation.saved)
        and not _stands_for_many(operation, first, second)
    )
    for operation in islice(candidates, _OPERATIONS_TRIED):
        keeps = TRUE if operation.single_use else _saves_any(operation)
        both = earlier[operation] & later[operation] & keeps & ~first.retains_graph
        if trace.proves(first, second, unless=[~both]) and trace.proves(
            first, second, unless=[~(both & flow.has_graph(operation, first))]
        ):
            return operation
    return None


def _may_be_renewed(trace: Trace, shared: Operation, first: Backward, second: Backward) -> bool:
    """A `forward` that we followed once left a tensor on its module, and then ran again past a budget."""
    skipped = [
        operation.module
        for operation in trace.between(first, second, Operation)
        if operation.opaque and operation.module is not None and operation.module.value.cls is not None
    ]
    return bool(skipped) and any(
        store.holder is not None
        and isinstance(holder := store.holder.role, Module)
        and any(isinstance(item.role, Tensor) for _, item in contents(store.value))
        and any(module.holds(holder) for module in skipped)
        for store in trace.between(shared, first, Stored)
    )


def _saves_any(operation: Operation) -> Guard:
    saves = FALSE
    for guard, _ in operation.saved:
        saves |= guard
    return saves


def _stands_for_many(operation: Operation, first: Backward, second: Backward) -> bool:
    """One pass of a comprehension stands for all, and a loop of backward passes may take each in turn."""
    if first.site.node is not second.site.node:
        return False
    around = passes_by_loop(second)
    return any(loop.once and loop not in around for loop in passes_by_loop(operation))


def link(trace: Trace, backward: Backward, other: Backward, shared: Operation) -> Access | None:
    """Where the part that only `backward` has goes over into the past that it has in common with `other`."""
    flow = trace.shared(GradientFlow)
    common, start = flow.surely_runs(other), min(backward.index, other.index)
    is_later = backward.index > other.index
    readers = [op for op in flow.surely_runs(backward) if op not in common and op.differentiable]
    if is_later and any(op.index > start for op in readers):
        readers = [op for op in readers if op.index > start]
    options: list[Operation | None] = [*reversed(readers), None]
    for reader in options:
        for operand in reader.operands if reader else backward.roots:
            is_old = operand.history and all(op not in readers for op in operand.history)
            if is_old and shared in behind([operand]):
                return Access(operand.tensor, reader)
    return None


def stores_of(trace: Trace, tensor: Tensor, before: Event) -> list[Stored]:
    """Where the script kept a tensor, alone or in a tuple."""
    if tensor.origin is None and not tensor.base.writes:
        return []
    stores = trace.between(tensor.origin, before, Stored) if tensor.origin else trace.before(before, Stored)
    return [store for store in stores if any(item.role is tensor for _, item in contents(store.value))]


def stale_weights(trace: Trace) -> Iterator[StaleWeights]:
    flow = trace.shared(GradientFlow)
    for step in trace.all(Stepped):
        for backward in islice(_real(trace.after(step, Backward)), _PASSES_TRIED):
            user = _first_user(trace, flow, step, backward)
            if user is not None:
                yield StaleWeights(step, user, backward)


def _first_user(trace: Trace, flow: GradientFlow, step: Stepped, backward: Backward) -> Operation | None:
    runs = flow.surely_runs(backward)
    # The first pass of a loop may start from a state without a graph. What a later one saves counts for it.
    repeats = {(op.name, op.module): op for op in runs if op.index > step.index and op.module is not None}
    candidates = (
        (operation, weight, needed & holds)
        for operation in runs
        if operation.index < step.index
        for needed, weight in _weights_saved(operation) or _saved_by_repeat(operation, repeats)
        if (holds := _holds(step, weight))
    )
    for operation, weight, needed in islice(candidates, _OPERATIONS_TRIED):
        # A graph that is freed as well is reported as that.
        stale = runs[operation] & needed & ~flow.freed(operation, backward)
        if (
            trace.proves(step, backward, unless=[~stale])
            and trace.proves(step, backward, unless=[~(stale & _has_gradient(trace, flow, weight, step))])
            and flow.is_trainable(weight, step)
            and not _is_another_result(trace, operation, step)
        ):
            return operation
    return None


def _is_another_result(trace: Trace, result: Operation, step: Stepped) -> bool:
    """Each result of a replayed model may have weights of its own, which have no gradients yet."""
    if not result.opaque:
        return False
    reached = {each for backward in _real(trace.between(result, step, Backward)) for each in backward.reached}
    return result not in reached and any(each.opaque and each.call is result.call for each in reached)


def _saved_by_repeat(
    operation: Operation, repeats: dict[tuple[str, Module], Operation]
) -> list[tuple[Guard, Tensor]]:
    repeat = repeats.get((operation.name, operation.module)) if operation.module else None
    if repeat is None or not any(loop.summarised for loop in passes_by_loop(operation)):
        return []
    return _weights_saved(repeat) if operation in behind(repeat.operands) else []


def _weights_saved(operation: Operation) -> list[tuple[Guard, Tensor]]:
    if operation.opaque and operation.single_use:
        return [(operation.records, o.tensor) for o in operation.operands if o.tensor.stands_for is not None]
    return [(guard, tensor.storage) for guard, tensor in operation.saved if _may_be_weight(tensor.storage)]


def _may_be_weight(tensor: Tensor) -> bool:
    return tensor.is_parameter or (tensor.is_leaf and tensor.lacks_grad is not TRUE)


def _holds(step: Stepped, weight: Tensor) -> Guard:
    module = weight.stands_for or weight.module
    holds = FALSE
    for held in step.optimizer.held:
        whole = held.tensor.stands_for
        if held.tensor is weight or (
            whole is not None and module is not None and not held.partial and whole.holds(module, step.index)
        ):
            holds |= held.guard
    return holds


def _has_gradient(trace: Trace, flow: GradientFlow, weight: Tensor, step: Stepped) -> Guard:
    """A step leaves alone what has no gradient."""
    module = weight.stands_for or weight.module
    found = FALSE
    for earlier in islice(_real(trace.before(step, Backward)[::-1]), _PASSES_TRIED):
        given = FALSE
        for operation, guard in flow.likely_runs(earlier).items() if earlier.accumulates else ():
            for operand in operation.operands if operation.differentiable else ():
                if operand.tensor is weight or (module is not None and operand.tensor.stands_for is module):
                    given |= guard & operand.needs_grad
        for cleared in trace.between(earlier, step, GradientsCleared):
            owner = cleared.owner
            if owner in (step.optimizer, weight) or (
                isinstance(owner, Module) and module is not None and owner.overlaps(module)
            ):
                given &= ~cleared.guard
        found |= given & earlier.guard
    return found
