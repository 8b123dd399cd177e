"""The peak of one recorded run."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from torchlint.memory import tape
from torchlint.memory.replay import Changes, NoEstimateError, Peak, replay
from torchlint.model.core.values import Loop
from torchlint.semantics.summary import members, reasons
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording
from torchlint.semantics.summary.worlds import worlds

_MOST_WORLDS = 24
_AS_GOOD_AS_EQUAL = 0.02
"""An undecided test that moves the peak by less does not make it unknown."""


class Estimate(NamedTuple):
    peak: Peak
    entries: list[tape.Entry]
    on_gpu: bool

    def changed(self, changes: Changes) -> int | None:
        try:
            return replay(self.entries, self.on_gpu, changes).total
        except NoEstimateError:
            return None


def estimate(book: Recording) -> Estimate | Reason:
    for model, use in book.models.items():
        book.m.path = use.path
        tensors, gap = members.state_of(book, model)
        unsized = (
            members.why_unsized(book, each, holder)
            for each, (_, holder) in tensors.items()
            if each.is_parameter
        )
        if cause := gap or next(filter(None, unsized), None):
            return cause
    if doubts := [*book.doubts_of_memory, *filter(None, map(book.doubts_of_flags.get, book.models))]:
        return doubts[0]
    found: list[Estimate] = []
    every = worlds(book)
    for entries, doubt in islice(every, _MOST_WORLDS):
        try:
            peak = replay(entries, book.uses_gpu, Changes())
        except NoEstimateError as error:
            return doubt or _reason(error.origin)
        if doubt is not None and abs(peak.total - found[0].peak.total) > _AS_GOOD_AS_EQUAL * peak.total:
            return doubt
        found.append(Estimate(peak, entries, book.uses_gpu))
    if next(every, None) is not None:
        return Reason(next(iter(book.models.values())).site, "too many tests on the way are not decided")
    if book.lost_an_output:
        use = next(iter(book.models.values()))
        return Reason(use.site, "the size of what the model gives is not known")
    return max(found, key=lambda each: each.peak.total)


def _reason(origin: object) -> Reason:
    if isinstance(origin, Loop):
        return reasons.of_sizes(origin.site, "this loop", filter(None, [origin.iterable]))
    found = origin() if callable(origin) else origin
    assert isinstance(found, Reason)
    return found


def batch_of(book: Recording) -> int | None:
    """An axis of the input whose size the script calls its batch size, or else the first."""
    inputs = next(iter(book.models.values())).inputs
    sizes = next(filter(None, map(members.sizes_of, inputs)), None)
    return next((each for each in sizes[:2] if each in book.batch_sizes), sizes[0]) if sizes else None
