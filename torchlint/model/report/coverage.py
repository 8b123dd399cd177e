"""How much of each training or evaluation loop was followed, as users see it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Gap:
    """Where knowledge was lost."""

    path: str
    line: int
    reason: str
    rules: tuple[str, ...]
    """The codes that could not be decided."""
    cell: int | None = None


@dataclass(frozen=True)
class LoopCoverage:
    path: str
    line: int
    kind: str
    """`training` or `evaluation`."""
    gaps: tuple[Gap, ...]
    cell: int | None = None
    lacks_caller: bool = False
    """It was reached from a function that nothing called, so another file's check may know it better."""
