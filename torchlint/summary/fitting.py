"""Whether a step fits a GPU, the largest batch that does, and what the usual remedies save."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from torchlint.memory import optimizers, tape
from torchlint.memory.paper import Built
from torchlint.memory.replay import Changes
from torchlint.model.report.summaries import Fit, Remedy
from torchlint.summary.estimates import Estimate

CONTEXT_BYTES = 135 * 2**20
ALLOCATOR_SHARE = 0.105
"""Both as torch-preflight measured them on a T4 with torch 2.11: `docs/summary.md`."""
_MOST_TRIES = 10
_WORTH_SAYING = 0.99

AtBatch = Callable[[int], Estimate | None]


def fit_of(found: Estimate, gpu_bytes: int, batch: int | None, at_batch: AtBatch) -> Fit:
    peak, room, at_batch = (
        found.peak.total,
        (gpu_bytes - CONTEXT_BYTES) / (1 + ALLOCATOR_SHARE),
        cache(at_batch),
    )
    verdict = "fits" if peak <= room else "tight" if peak <= gpu_bytes else "too large"
    largest = batch and _largest(batch, peak, room, at_batch)
    tried = (
        (name, total)
        for name, total in _remedies(found, batch, at_batch)
        if total and total < peak * _WORTH_SAYING
    )
    remedies = tuple(
        Remedy(name, total, peak - total) for name, total in sorted(tried, key=lambda each: each[1])
    )
    return Fit(gpu_bytes, CONTEXT_BYTES, round(peak * ALLOCATOR_SHARE), verdict, largest, remedies)


def _largest(batch: int, peak: int, room: float, at_batch: AtBatch) -> int | None:
    """Each try is a walk, so it aims along the line through the last two. The answer was itself tried."""
    fits, fails = (batch, None) if peak <= room else (0, batch)
    size = max(int(batch * room / peak), 1) if room > 0 else 1
    for _ in range(_MOST_TRIES):
        if fails == fits + 1:
            return fits
        size = max(size, fits + 1) if fails is None else min(max(size, fits + 1), fails - 1)
        if (found := at_batch(size)) is None:
            return None
        total = found.peak.total
        fits, fails = (size, fails) if total <= room else (fits, size)
        slope = (total - peak) / (size - batch)
        aim = int(size + (room - total) / slope) if slope > 0 else 2 * size
        is_within = fails is None or fits <= aim <= fails or (not fits and aim < 1)
        batch, peak, size = size, total, aim if is_within or fails is None else (fits + fails) // 2
    return fits if fails == fits + 1 else None


def _remedies(found: Estimate, batch: int | None, at_batch: AtBatch) -> Iterator[tuple[str, int | None]]:
    steps = [each.built for each in found.entries if isinstance(each, tape.Update)]
    if batch and batch > 1 and (half := at_batch(batch // 2)) is not None:
        name = f"batches of {batch // 2}" + ", with gradient accumulation" * bool(steps)
        yield name, half.changed(Changes(accumulates=bool(steps)))
    yield "autocast to bfloat16", found.changed(Changes(autocast="bfloat16"))
    if not steps:
        return
    yield "activation checkpointing of the repeated blocks", found.changed(Changes(checkpoints_blocks=True))
    if all(each.name in ("Adam", "AdamW", "SGD") for each in steps):
        yield "fused=True in the optimizer", found.changed(Changes(fuses_optimizer=True))
    if any(optimizers.states_of(each) > 1 for each in steps):
        yield "SGD with momentum", found.changed(Changes(optimizer=Built("SGD", (), {"momentum": 0.9})))
