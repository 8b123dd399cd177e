"""The coverage of one check as plain data, and that of a whole run."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from torchlint.model.report.coverage import Gap, LoopCoverage

if TYPE_CHECKING:
    from collections.abc import Callable

    from torchlint.coverage.doubts import Silences
    from torchlint.model.core.sites import Site
    from torchlint.model.core.trace import Trace

_CALLED = "called"
"""The kind of an entry which only says that a loop calls this function of another file."""


def loops_of(
    trace: Trace, silences: Silences, place: Callable[[Site], tuple[str, int, int | None]]
) -> list[LoopCoverage]:
    """`place` gives a site's path, line and cell as the output spells them."""
    from torchlint.coverage.doubts import doubts_in
    from torchlint.coverage.gaps import causes_in
    from torchlint.coverage.loops import find_loops, updates_elsewhere

    loops = []
    # One gap may stand in hundreds of loops, and the loops of every file are kept until the run ends.
    shared: dict[Gap, Gap] = {}
    for found in find_loops(trace):
        causes = causes_in(trace, found)
        causes += doubts_in(trace, found, silences, {code for each in causes for code in each.rules})
        gaps = (
            Gap(*at[:2], cause.reason, cause.rules, at[2]) for cause in causes if (at := place(cause.site))
        )
        gaps = (shared.setdefault(gap, gap) for gap in gaps)
        path, line, cell = place(found.site)
        lacks_caller = any(cause.kind in ("caller", "update") for cause in causes)
        loops.append(LoopCoverage(path, line, found.kind, tuple(gaps), cell, lacks_caller))
    loops += [LoopCoverage(*place(site)[:2], _CALLED, ()) for site in updates_elsewhere(trace)]
    return _one_each(loops)


def merged(views: Iterable[LoopCoverage]) -> list[LoopCoverage]:
    return [loop for loop in _one_each(views) if loop.kind != _CALLED]


def _one_each(views: Iterable[LoopCoverage]) -> list[LoopCoverage]:
    """One entry for each loop. What a real caller shows replaces what was supposed without one."""
    by_loop: dict[tuple[str, int, int], list[LoopCoverage]] = {}
    for view in views:
        by_loop.setdefault((os.path.abspath(view.path), view.cell or 0, view.line), []).append(view)
    loops = []
    for _, same in sorted(by_loop.items()):
        best = [view for view in same if not view.lacks_caller] or same
        gaps: dict[tuple[str, int, int, str], Gap] = {}
        for gap in (each for view in best for each in view.gaps):
            key = (os.path.abspath(gap.path), gap.cell or 0, gap.line, gap.reason)
            known = gaps.setdefault(key, gap)
            if known.rules != gap.rules:
                gaps[key] = replace(gap, rules=tuple(sorted({*gap.rules, *known.rules})))
        loops.append(
            replace(max(best, key=lambda view: view.kind), gaps=tuple(gaps[key] for key in sorted(gaps)))
        )
    return loops
