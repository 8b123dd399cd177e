"""Collecting dead traces between analyses. One that Python collects while it is in use lingers."""

from __future__ import annotations

import gc

_OBJECTS_WORTH_COLLECTING = 50_000
_LINGERING_WORTH_COLLECTING = 2
"""Collections in mid-analysis. A full one also goes through every cached tree, so it waits for these."""


class Collector:
    def __init__(self) -> None:
        self._accounted = _collections()

    def tidy(self) -> None:
        if _collections() - self._accounted >= _LINGERING_WORTH_COLLECTING:
            gc.collect()
            self._accounted = _collections()
        elif gc.get_count()[0] > _OBJECTS_WORTH_COLLECTING:
            gc.collect(0)
            self._accounted += 1


def _collections() -> int:
    return sum(int(generation["collections"]) for generation in gc.get_stats())
