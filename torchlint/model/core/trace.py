"""The finished record of one file's analysis, and the questions that rules ask of it."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar, cast

from torchlint.knowledge.versions import AllowedTorch, TorchVersion
from torchlint.model.core.events import Event, Run
from torchlint.model.core.evidence import is_undecided, proves
from torchlint.model.core.guards import TRUE, Guard, Space
from torchlint.model.core.sight import Sight
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Const, Role, Value, alternatives
from torchlint.model.report.summaries import ModelSummary
from torchlint.shapes.forms import Form
from torchlint.syntax.source import Source

EventT = TypeVar("EventT", bound=Event)
T = TypeVar("T")
Evidence = Event | Guard
"""An event, or a condition that an event handed out."""

_index = attrgetter("index")


class Trace:
    walk_for_shapes: Callable[[Trace, bool], Trace]
    release_walk: Callable[[], None]
    forms: Mapping[ast.AST, Form] = {}
    """In the trace of `shapes(everywhere=True)`: what holds for all the tensors that an expression gave."""
    took_defaults = False
    has_shapes = True
    """Without, `shapes()` gives an empty trace, unless it was asked before."""

    def __init__(
        self,
        source: Source,
        target: TorchVersion,
        pinned: AllowedTorch,
        events: Sequence[Event],
        runs: Sequence[Run],
        seen: Mapping[ast.AST, list[Value]],
        dead: set[ast.AST],
        space: Space,
        sight: Sight,
    ) -> None:
        self.source = source
        self.target = target
        self.pinned = pinned
        self.events = events
        """Every event, at its `index`."""
        self.runs = runs
        self.sight = sight
        self.undecided: list[Event] = []
        """Where `proves` or a rule lacked knowledge, since the engine last emptied this."""
        self.too_large: Callable[[], list[tuple[Site, ModelSummary]]] = list
        """The models of a script whose training step is more than the `gpu-memory` setting gives."""
        self._seen = seen
        self._dead = dead
        self._space = space
        self._shared: dict[Hashable, Any] = {}
        self._shapes: dict[bool, Trace] = {}
        self._real: dict[type, list[Any]] = defaultdict(list)
        self._hypothetical: dict[type, list[Any]] = defaultdict(list)
        self._by_run: dict[tuple[type, Run], list[Event]] = defaultdict(list)
        # A run's events come in long stretches, each of which is sorted by kind once.
        for run, stretch in groupby(events, key=attrgetter("run")):
            by_kind: dict[type, list[Event]] = defaultdict(list)
            for event in stretch:
                by_kind[type(event)].append(event)
            for kind, found in by_kind.items():
                self._by_run[kind, run] += found
                (self._hypothetical if run.hypothetical else self._real)[kind] += found

    def all(self, kind: type[EventT], *, hypothetical: bool = False) -> list[EventT]:
        """Events of exactly this class, in order. `hypothetical` adds branches that constants turn off."""
        found = self._real.get(kind) or []
        if hypothetical and kind in self._hypothetical:
            reached = {event.site.node for event in found}
            others = [event for event in self._hypothetical[kind] if event.site.node not in reached]
            return sorted(found + others, key=_index)
        return found

    def before(self, event: Event, kind: type[EventT]) -> list[EventT]:
        """Earlier events on this one's timeline, in order."""
        return self._span(event.run, kind, -1, event.index)

    def between(self, first: Event, last: Event, kind: type[EventT]) -> list[EventT]:
        return self._span(last.run, kind, first.index, last.index)

    def during(self, indexes: range, kind: type[EventT]) -> list[EventT]:
        """Events at these indexes, on whatever timeline, hypothetical ones too."""
        found: list[EventT] = []
        for events in (self._real.get(kind, []), self._hypothetical.get(kind, [])):
            start = bisect_left(events, indexes.start, key=_index)
            found += events[start : bisect_left(events, indexes.stop, start, key=_index)]
        return sorted(found, key=_index)

    def after(self, event: Event, kind: type[EventT]) -> list[EventT]:
        """Later events on every timeline that goes on from this one: after a constructor, each method."""
        run = event.run
        events = self._by_run.get((kind, run), []) if run.hypothetical else self._real.get(kind, [])
        start = bisect_right(events, event.index, key=_index)
        return cast("list[EventT]", events[start : bisect_left(events, run.end, start, key=_index)])

    def proves(self, *evidence: Evidence, unless: Iterable[Evidence] = ()) -> bool:
        """Whether all the evidence, given in order, can happen on one path with none of the cures."""
        guards, cures = [_guard(item) for item in evidence], [_guard(item) for item in unless]
        if proves(guards, cures):
            return True
        last = next((item for item in reversed(evidence) if isinstance(item, Event)), None)
        if last is not None and is_undecided(guards, cures):
            self.undecided.append(last)
        return False

    def possible(self, *evidence: Evidence) -> bool:
        """Whether these can happen together at all. For reasons to stay silent or to distrust a fix."""
        guards = [_guard(item) for item in evidence]
        *others, last = guards
        together = TRUE
        for guard in others:
            if not guard.meets(last):  # unlike `&`, this cannot grow too large and lose the answer
                return False
            together &= guard
        return together.meets(last)

    def always(self, consequence: Evidence, given: Evidence) -> bool:
        return _guard(given).implies(_guard(consequence))

    def values(self, node: ast.AST) -> list[Value]:
        """All that an expression of the checked file evaluated to. Empty if it was never reached."""
        if type(node) is ast.Constant:  # literals are too many to record
            return [Const(node.value)]
        if node not in self._seen:
            return []
        return [option for value in self._seen[node] for _, option in alternatives(value)]

    def values_anywhere(self, node: ast.AST) -> list[Value]:
        """The same for an expression of any file."""
        elsewhere = self.sight.values_elsewhere.get(node, ())
        return self.values(node) or [option for value in elsewhere for _, option in alternatives(value)]

    def is_dead(self, node: ast.AST) -> bool:
        """Whether only other torch versions than the target reach this node of the checked file."""
        dead = self._dead
        return bool(dead) and (node in dead or any(outer in dead for outer in self.source.ancestors(node)))

    def can_run(self, since: TorchVersion) -> bool:
        """Whether every torch that may run this file has an API. If not, a fix that writes it is unsafe."""
        return self.pinned.oldest >= since

    def shared(self, compute: Callable[[Trace], T]) -> T:
        """A view of the trace that several rules need, computed once."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return cast(T, self._shared[compute])

    def shapes(self, everywhere: bool = False) -> Trace:
        """The trace of the default run, with shapes. Unless `everywhere`, only where sizes can clash."""
        if everywhere not in self._shapes:
            self._shapes[everywhere] = self.walk_for_shapes(self, everywhere)
        return self._shapes[everywhere]

    def close(self) -> None:
        """No question may be asked after this. Findings stay valid.

        It cuts the cycles, since the collector takes several times as long to free the same objects.
        """
        for trace in self._shapes.values():
            trace.close()
        self._space.release()
        for event in self.events:
            fields = vars(event)
            for each in fields.values():
                if isinstance(each, Role):
                    vars(each).clear()
            fields.clear()
        self.release_walk()
        for holder in (*self.runs, self.sight, self):
            vars(holder).clear()

    def describe(self) -> list[str]:
        """One line for each event and escape, for debugging."""
        lines, run = [], None
        for event in self.events:
            if event.run is not run:
                run = event.run
                lines.append(f"-- {run.kind} {run.function.name if run.function else ''}".rstrip())
            facts = " ".join(
                f"{name}={value.value if isinstance(value, Role) else value!r}"
                for name, value in vars(event).items()
                if name not in Event.__annotations__ and isinstance(value, (Role, Value, str, bool, Guard))
            )
            lines.append(f"{event.site!r} {type(event).__name__} {facts} [{event.guard!r}]")
        return lines

    def _span(self, run: Run, kind: type[EventT], low: int, high: int) -> list[EventT]:
        found: list[Event] = []
        for ancestor in run.lineage:
            events = self._by_run.get((kind, ancestor))
            if events:
                found += events[bisect_right(events, low, key=_index) : bisect_left(events, high, key=_index)]
        return cast("list[EventT]", found)


def _guard(evidence: Evidence) -> Guard:
    return evidence if isinstance(evidence, Guard) else evidence.guard
