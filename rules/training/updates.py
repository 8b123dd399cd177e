"""The order in which gradients are made, clipped, applied and cleared. See `trace.shared(Updates)`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import attrgetter

from torchlint.api import (
    Backward,
    Bound,
    Clipped,
    Escaped,
    Event,
    Function,
    GradientRead,
    GradientsCleared,
    Iteration,
    LossScaled,
    Object,
    Optimizer,
    Role,
    Run,
    Scaler,
    ScaleRead,
    ScalerUpdated,
    Site,
    Stepped,
    Trace,
    Unscaled,
    UnseenCall,
    Value,
    Weights,
    Write,
    contents,
    guesses,
    may_touch_gradients,
    may_use_optimizer,
    weights_of,
    without_alias,
)

Subject = Role | Clipped | Backward

_ALWAYS_KEPT = (
    Stepped,
    GradientsCleared,
    Clipped,
    GradientRead,
    LossScaled,
    Unscaled,
    ScalerUpdated,
    ScaleRead,
)
_MOST_SOURCES = 16
_index = attrgetter("index")


class Updates:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.backwards = [event for event in trace.all(Backward) if event.accumulates and not event.assumed]
        self._weights: dict[Subject, Weights] = {}
        self._meetings: dict[tuple[Subject, Subject], bool | None] = {}
        self._timelines: dict[Run, list[Event]] = {}
        self._by_run: dict[Run, list[Event]] = {}
        events: list[Event] = [
            *self.backwards,
            *(event for kind in _ALWAYS_KEPT for event in trace.all(kind)),
        ]
        if events:
            events += [call for call in trace.all(UnseenCall) if may_touch_gradients(call)]
            events += [escape for escape in trace.all(Escaped) if may_use_optimizer(escape)]
            events += [write for write in trace.all(Write) if without_alias(write.tensor).value.key == "grad"]
        if clips := {clip.site.node for clip in trace.all(Clipped)}:
            # Clipping by hand is one event, though it also reads and writes.
            events = [e for e in events if not (isinstance(e, Write) and e.site.node in clips)]
        for event in sorted(events, key=_index):
            self._by_run.setdefault(event.run, []).append(event)

    def weights(self, subject: Subject) -> Weights:
        if subject not in self._weights:
            self._weights[subject] = weights_of(subject)
        return self._weights[subject]

    def meet(self, one: Subject, other: Subject) -> bool | None:
        """Whether two things concern some of the same parameters. None if we cannot tell."""
        if one is other:
            return True
        if (one, other) not in self._meetings:
            self._meetings[one, other] = self.weights(one).meets(self.weights(other))
        return self._meetings[one, other]

    def concerns(self, subject: Subject, step: Stepped) -> bool | None:
        """As `meet`. Where one optimizer does all the training, what is unsure is taken to be its own."""
        answer = self.meet(subject, step.optimizer)
        if answer is None and not isinstance(subject, Optimizer) and self.is_sole(step):
            return True
        return answer

    def is_sole(self, step: Stepped) -> bool:
        """Whether no other optimizer steps along with this one."""
        return all(
            other.optimizer is step.optimizer
            or _is_its_successor(other, step)
            or not self.trace.possible(other, step)
            for other in self.alongside(step)
            if isinstance(other, Stepped)
        )

    def timeline(self, run: Run) -> list[Event]:
        """Backward passes, steps, clearing, clipping, scaling, and unseen code that may do any of these."""
        if run not in self._timelines:
            self._timelines[run] = [event for past in run.lineage for event in self._by_run.get(past, ())]
        return self._timelines[run]

    def span(self, run: Run, start: int, end: int) -> list[Event]:
        events = self.timeline(run)
        return events[bisect_left(events, start, key=_index) : bisect_left(events, end, key=_index)]

    def alongside(self, event: Event) -> list[Event]:
        """All events of the outermost loop around this one, or else of its run."""
        if event.iteration is None:
            return self.timeline(event.run)
        loop = event.iterations[-1].loop
        return self.span(event.run, loop.start, loop.end)

    def during(self, iteration: Iteration, run: Run) -> list[Event]:
        return [e for e in self.span(run, iteration.start, iteration.loop.end) if iteration in e.iterations]

    def training_pass(self, event: Event) -> Iteration | None:
        """The innermost pass around an event, leaving out loops that only walk over parameters."""
        for iteration in event.iterations:
            events = self.span(event.run, iteration.loop.start, iteration.loop.end)
            if any(isinstance(other, (Backward, Stepped)) for other in events):
                return iteration
        return None

    def between(self, first: Event, last: Event) -> list[Event]:
        """Those that can lie on a path through both."""
        found = self.span(last.run, first.index + 1, last.index)
        return [event for event in found if self.trace.possible(first, last, event)]

    def earlier(self, event: Event) -> Iterator[Event]:
        """Those that can lie on a path with this one, the nearest first."""
        events = self.timeline(event.run)
        for position in reversed(range(bisect_left(events, event.index, key=_index))):
            if self.trace.possible(events[position], event):
                yield events[position]

    def later(self, event: Event) -> Iterator[Event]:
        events = self.timeline(event.run)
        for position in range(bisect_left(events, event.index + 1, key=_index), len(events)):
            if self.trace.possible(events[position], event):
                yield events[position]

    def nearest(self, events: Iterator[Event], event: Event, wanted: Callable[[Event], bool]) -> list[Event]:
        """The wanted ones among `earlier` or `later` events that come first on some path through `event`."""
        found, remaining = [], event.guard
        for other in events:
            if remaining & other.guard and wanted(other):
                found.append(other)
                remaining &= ~other.guard
                if not remaining:
                    break
        return found

    def sources(self, step: Stepped) -> list[Backward]:
        """The backward passes that may feed a step, since the last step that followed one. In order."""
        found: list[Backward] = []
        finished: set[Site | None] = set()  # the calls that stepped an optimizer, and have returned
        still_running = (None, *step.site.stack())
        for event in self.earlier(step):
            if isinstance(event, Stepped) and event.site.caller not in still_running:
                finished.add(event.site.caller)
            if isinstance(event, Backward) and (meets := self.meet(event, step.optimizer)) is not False:
                if meets is None and event.site.caller in finished:
                    continue  # a whole update of its own, as a client's is before the server's step
                found.append(event)
                if len(found) == _MOST_SOURCES:
                    break
            elif isinstance(event, Stepped) and (found or event.optimizer is step.optimizer):
                same_call = event.site.node is step.site.node
                if same_call or self.trace.always(event, step):
                    break
        return found[::-1]


def is_unseen(event: Event) -> bool:
    """Whether it is code that may do anything to gradients."""
    return isinstance(event, (UnseenCall, Escaped, Write))


def may_use_scaler(event: Event, scaler: Scaler | None) -> bool:
    """Unseen code may, if it is named for that or is given a way to the scaler."""
    if not isinstance(event, (UnseenCall, Escaped)):
        return False
    call = event.call
    if call is None or scaler is None or getattr(event, "role", None) is scaler:
        return True
    if guesses.SCALER.fits(call.name):
        return True
    if guesses.MODEL_OR_LOSS.fits(call.name):
        return False
    receiver = event.receiver if isinstance(event, UnseenCall) else None
    return any(_leads_to(each, scaler) for each in (*call.values(), call.callee, receiver) if each)


def _leads_to(value: Value, scaler: Scaler) -> bool:
    """It is the scaler, what that was read from or given to, or the project's own, which may hold it."""
    for _, item in contents(value):
        if item is scaler.value or item is scaler.value.owner or isinstance(item, (Function, Bound)):
            return True
        if isinstance(item, Object) and item.role is None:
            made = item.call.values() if item.call else ()
            if item.cls is not None or item.is_lost or scaler.value in made:
                return True
            if guesses.SCALER.fits(*item.clues):
                return True
    return False


def shared_pass(first: Event, second: Event) -> Iteration | None:
    """The innermost pass of a loop in which both happened."""
    passes = second.iterations
    return next((iteration for iteration in first.iterations if iteration in passes), None)


def _is_its_successor(one: Stepped, other: Stepped) -> bool:
    """Each pass of an outer loop builds its own optimizer, as for one image at a time."""
    first, second = one.optimizer.built, other.optimizer.built
    if first is None or second is None or one.site.node is not other.site.node:
        return False
    return first.site.node is second.site.node and first.iteration in one.iterations
