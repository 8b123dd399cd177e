"""When the cycle collector runs. Left to itself, it takes longer than the analysis.

A trace is all garbage once its file is done, and a parsed tree has no cycles and may be kept for long.
So the aim is to look at each trace once, and at a tree never.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = (1_000_000, 10, 10)
_WORTH_A_SWEEP = 30_000
_SPARED_OBJECTS = 600_000
"""About 80 MB. A short run ends before it has that much garbage, and so collects nothing."""
_GROWTH_BLOCKS = 1_600_000

_may_freeze = False
_spared = 0
_blocks_in_use = _GROWTH_BLOCKS


def claim_process() -> None:
    """Say that the process exists to lint. Only then may we hide its objects from the collector."""
    global _may_freeze
    _may_freeze = True


@contextmanager
def lazy_gc() -> Iterator[None]:
    previous = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*previous)


def sweep() -> None:
    """Call between files."""
    global _spared, _blocks_in_use
    young = gc.get_count()[0]
    if _may_freeze and _spared < _SPARED_OBJECTS:
        _spared += young
    elif _may_freeze or young > _WORTH_A_SWEEP:
        gc.collect(0)
    else:
        return
    if sys.getallocatedblocks() > _blocks_in_use + _GROWTH_BLOCKS:
        if _may_freeze:
            gc.unfreeze()
        gc.collect()
        _blocks_in_use = sys.getallocatedblocks()
    keep_out_of_sweeps()


def keep_out_of_sweeps() -> None:
    """What exists now is looked at again only when memory has grown."""
    if _may_freeze:
        gc.freeze()
