"""What becomes of the results of each outermost call of a module: training, or only a look."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from torchlint.api import (
    Backward,
    Event,
    Iteration,
    Loop,
    Mapping,
    ModeSet,
    Module,
    ModuleCalled,
    Object,
    Operation,
    Sequence,
    Site,
    Stepped,
    Stored,
    Tensor,
    Trace,
    UnseenCall,
    Value,
    Write,
    alternatives,
    calls,
    contents,
    gone_through,
    layers,
    mentions,
)


class Uses:
    """Get it with `trace.shared(Uses)`."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.calls = [call for call in trace.all(ModuleCalled) if call.outer is None]
        self._starts = [call.index for call in self.calls]
        self.backwards = [event for event in trace.all(Backward) if not event.assumed]

    def call_around(self, event: Event) -> ModuleCalled | None:
        position = bisect_right(self._starts, event.index) - 1
        return self.calls[position] if position >= 0 and event.index < self.calls[position].end else None

    def within(self, call: ModuleCalled) -> list[Event]:
        return list(self.trace.events[call.index : call.end])

    def unwrapped(self, call: ModuleCalled) -> ModuleCalled:
        """The call that a wrapper such as `DataParallel` passes on."""
        module = call.module.unwrapped()
        if module is call.module:
            return call
        inner = (event for event in self.within(call) if isinstance(event, ModuleCalled))
        return next((event for event in inner if event.module is module), call)

    @cached_property
    def differentiated(self) -> dict[ModuleCalled, list[Backward]]:
        """The backward passes that go through each call."""
        found: dict[ModuleCalled, list[Backward]] = defaultdict(list)
        for backward in self.backwards:
            for call in {
                self.call_around(operation) for operation, guard in backward.reached.items() if guard
            }:
                if call is not None:
                    found[call].append(backward)
        return dict(found)

    @cached_property
    def feeding_a_loss(self) -> set[ModuleCalled]:
        """Calls whose values reach a backward pass, with or without their gradients, as a target does."""
        roots = (operand.tensor for backward in self.backwards for operand in backward.roots)
        return {
            call
            for call in self._calls_behind(roots, with_graph=False)
            if any(call.index < each.index and self.trace.possible(call, each) for each in self.backwards)
        }

    @cached_property
    def graph_kept(self) -> set[ModuleCalled]:
        """Calls whose graph goes to a caller that we cannot see, or to an attribute."""
        values = [run.result for run in self.trace.runs if run.result is not None and not run.hypothetical]
        # A call that the walk skipped may have made it forget what a dict of results holds.
        returned = {each for value in values for _, each in alternatives(value) if type(each) is Mapping}
        values += [event.value for event in self.trace.all(Stored) if event.holder in returned]
        values += [
            event.value
            for event in self.trace.all(Stored)
            if event.holder is not None
            and not isinstance(event.holder, (Sequence, Mapping))
            and event.holder.role is None
            and (event.run.kind != "module" or event.holder.cls is None)
            and isinstance(event.key, str)
        ]
        return self._calls_behind(_tensors(values), with_graph=True)

    @cached_property
    def graph_handed_over(self) -> set[ModuleCalled]:
        """Calls whose graph goes into code that we cannot see."""
        return self.calls_given_to(self.trace.all(UnseenCall))

    def calls_given_to(self, unseen: Iterable[UnseenCall]) -> set[ModuleCalled]:
        values = [value for event in unseen for value in (*event.call.values(), event.receiver) if value]
        return self._calls_behind(_tensors(values), with_graph=True)

    def _calls_behind(self, tensors: Iterable[Tensor], with_graph: bool) -> set[ModuleCalled]:
        seen: set[Operation] = set()
        pending = [step for tensor in tensors for step in (tensor.origin, *tensor.base.writes) if step]
        while pending:
            operation = pending.pop()
            if operation in seen or (
                with_graph and not (operation.differentiable and operation.grad_enabled)
            ):
                continue
            seen.add(operation)
            for operand in operation.operands:
                pending += operand.history
                if not with_graph:
                    writes = self._writes.get(operand.tensor.base, ())
                    pending += [each for each in writes if each.index < operation.index]
        return {call for call in map(self.call_around, seen) if call is not None}

    @cached_property
    def _writes(self) -> dict[Tensor, list[Operation]]:
        """Also those without gradients, which are no part of a tensor's history."""
        found: dict[Tensor, list[Operation]] = defaultdict(list)
        for write in self.trace.all(Write):
            if write.operation is not None and write.form == "item":
                found[write.tensor.base].append(write.operation)
        return dict(found)

    def next_backward(self, call: ModuleCalled) -> Backward | None:
        """The first real backward pass after a call, whether or not it goes through that call."""
        return next((event for event in self.trace.after(call, Backward) if not event.assumed), None)

    def is_apart_from_training(self, call: ModuleCalled) -> bool:
        """No backward pass goes through it, nor could one have done so by a way that we lost."""
        if call in self.differentiated:
            return False
        following = self.next_backward(call)
        steps = self.trace.after(call, Stepped)
        if steps and (following is None or steps[0].index < following.index):
            return False
        if self._goes_on_to_an_unseen_backward(call):
            return False
        if following is None:
            return True
        before_step = self.trace.between(following, steps[0], Backward) if steps else []
        return all(self._is_explained(each, call) for each in (following, *before_step) if not each.assumed)

    def _goes_on_to_an_unseen_backward(self, call: ModuleCalled) -> bool:
        """Its function hands a loss to something like `backward_and_update`, which the walk did not enter."""
        site = caller_outside(call)
        callees = mentions(site.source, site.function).callees if site.function else ()
        return any("backward" in name and not name.endswith("backward") for name in callees)

    def _is_explained(self, backward: Backward, call: ModuleCalled) -> bool:
        """Whether it is seen to go through some call that came after this one, on the same path."""
        first, last = bisect_right(self._starts, call.index), bisect_right(self._starts, backward.index)
        # A loss or a softmax is on the way back whichever of its inputs has the graph.
        models = (each for each in self.calls[first:last] if not _only_scores(each.module))
        reached = (other for other in models if backward in self.differentiated.get(other, ()))
        return any(self.trace.possible(call, other) for other in reached)

    def mode_changes(self, call: ModuleCalled) -> list[ModeSet]:
        """Those before a call that reach its module, newest first."""
        return [event for event in reversed(self.trace.before(call, ModeSet)) if reaches(event, call.module)]

    def trains_in(self, loop: Loop) -> bool:
        span = range(loop.start, loop.end)
        backwards = self.trace.during(span, Backward)
        return bool(self.trace.during(span, Stepped)) or any(not event.assumed for event in backwards)


def reaches(change: ModeSet, module: Module) -> bool:
    return change.module.holds(module.unwrapped(), change.index) or change.module.holds(module.unwrapped())


def _tensors(values: Iterable[Value]) -> Iterator[Tensor]:
    pending, seen = list(values), set()
    while pending:
        for _, item in contents(pending.pop()):
            if isinstance(item.role, Tensor):
                yield item.role
            elif isinstance(item, Object) and item.operator == "any" and item not in seen:
                seen.add(item)
                pending += item.operands


def repeating(event: Event) -> list[Iteration]:
    """The passes around an event, innermost first, without loops over a model's own layers."""
    return [iteration for iteration in event.iterations if not _holds_modules(iteration.loop.iterable)]


def _holds_modules(iterable: Value | None) -> bool:
    return any(isinstance(item.role, Module) for each in gone_through(iterable) for _, item in contents(each))


def _only_scores(module: Module) -> bool:
    return is_layer_without_weights(module) or module.is_named_as_a_loss


def is_layer_without_weights(module: Module) -> bool:
    return bool(module.layer) and not module.children and module.layer not in layers.WITH_WEIGHTS


def is_only_in_training_mode(site: Site) -> bool:
    """Under `if model.training`, and not in its `else`."""
    return any(
        isinstance(outer, ast.If) and calls.last_name(outer.test) == "training" and inner in outer.body
        for inner, outer in pairwise([site.node, *site.source.ancestors(site.node)])
    )


def caller_outside(call: ModuleCalled) -> Site:
    """Where the script enters the model's code, which for `model.encode(x)` is not the call itself."""
    classes = {
        base.definition
        for module in call.module.lineage()
        if module.value.cls
        for base in module.value.cls.mro
    }
    site = call.site
    while site.caller is not None and not classes.isdisjoint(site.source.ancestors(site.node)):
        if _trains(site) or site.caller.source.is_program:
            break  # a model with a `fit` of its own, or with a framework's hooks, is its own script
        site = site.caller
    return site


def _trains(site: Site) -> bool:
    return site.function is not None and {"backward", "step"} <= mentions(site.source, site.function).methods


def spelled_module(call: ModuleCalled, site: Site, at: ast.stmt) -> ast.expr | None:
    """The name by which `site` calls the model, if it already means that just before the statement `at`."""
    if not isinstance(site.node, ast.Call):
        return None
    spelled = site.node.func
    if site is not call.site or getattr(spelled, "attr", "") in ("forward", call.call.name):
        if not isinstance(spelled, ast.Attribute):
            return None
        spelled = spelled.value
    root = spelled
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return None
    rebound = any(at in site.source.ancestors(binder) for binder in site.source.binders(root.id, root))
    return None if rebound else spelled
