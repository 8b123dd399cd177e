"""What `--summary` says of a model, as plain data. Whatever is not known is None."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class LayerSummary:
    name: str
    """Its dotted name within the model."""
    kind: str
    output: tuple[int | None, ...] | None
    """The shape of the first tensor that its first call gives."""
    parameters: int | None
    """With those of its own layers. A tied weight counts where it first comes."""
    trainable: int | None
    tied_to: tuple[str, ...] = ()
    """The earlier names of the weights or layers that it shares."""
    layers: tuple[LayerSummary, ...] = ()


@dataclass(frozen=True)
class Unknown:
    path: str
    line: int
    reason: str
    cell: int | None = None


@dataclass(frozen=True)
class Remedy:
    name: str
    peak_bytes: int
    saved_bytes: int


@dataclass(frozen=True)
class Fit:
    gpu_bytes: int
    context_bytes: int
    allocator_bytes: int
    verdict: str
    """`fits`, `tight` if only the allowances are too much, or `too large`."""
    largest_batch: int | None
    """That fits with the allowances. It is 0 if none does."""
    remedies: tuple[Remedy, ...]


@dataclass(frozen=True)
class ModelSummary:
    path: str
    line: int
    """Where the model is built."""
    model: str
    parameters: int | None
    trainable: int | None
    layers: tuple[LayerSummary, ...]
    peak_bytes: int | None
    """Of the whole script, so each of its models has the same."""
    parts: Mapping[str, int] | None
    """What holds those bytes."""
    phase: str | None
    device: str
    trains: bool
    batch: int | None
    fit: Fit | None
    unknown: tuple[Unknown, ...]
    notes: tuple[str, ...]
    cell: int | None = None


def amount(size: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 2**power:
            return f"{size / 2**power:.{2 if unit == 'GiB' else 1}f} {unit}"
    return f"{size} B"
