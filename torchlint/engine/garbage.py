"""Collecting dead traces between analyses. One that Python collects while it is in use lingers."""

from __future__ import annotations

import gc
import sys

_OBJECTS_WORTH_COLLECTING = 10_000
_BLOCKS_WORTH_SEARCHING = 700_000
"""Some 60 MB. A full collection also goes through every cached tree, so it waits for this much growth."""
_BLOCKS_LEFT_ALONE = 1_200_000
"""Some 100 MB. A small project's run ends below this, and collecting would be a tenth of its time."""


class Collector:
    def __init__(self) -> None:
        self._blocks = sys.getallocatedblocks()

    def tidy(self) -> None:
        if sys.getallocatedblocks() < _BLOCKS_LEFT_ALONE:
            return
        if gc.get_count()[0] > _OBJECTS_WORTH_COLLECTING:
            gc.collect(0)
        blocks = sys.getallocatedblocks()
        if blocks > self._blocks + _BLOCKS_WORTH_SEARCHING:
            gc.collect()
            self._blocks = sys.getallocatedblocks()
