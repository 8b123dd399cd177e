"""Tensors, their storages, and the count of the bytes that are alive.

A storage is freed with the last reference to it, as torch's is, so nothing here may form a cycle.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from math import prod
from typing import NamedTuple, final

from torchlint.shapes.forms import Form

Sizes = tuple[int, ...]

WEIGHTS, GRADIENTS, STATE = "weights", "gradients", "optimizer state"
SAVED, DATA, TEMPORARY = "saved activations", "data", "temporaries"
PARTS = (WEIGHTS, GRADIENTS, STATE, SAVED, DATA, TEMPORARY)
_WIDTHS = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "float16": 2, "bfloat16": 2, "int64": 8, "float64": 8,
}  # fmt: skip


def width(dtype: str) -> int:
    return _WIDTHS.get(dtype, 4)


class Heap:
    def __init__(self) -> None:
        self.live = dict.fromkeys(PARTS, 0)
        self.at_peak = dict(self.live)
        self.total = self.peak = 0
        self.phase = self.peak_phase = "forward pass"

    def add(self, part: str, size: int) -> None:
        self.live[part] += size
        self.total += size
        if self.total > self.peak:
            self.peak, self.at_peak, self.peak_phase = self.total, dict(self.live), self.phase


@final
class Storage:
    """One on the host, while the script computes on a GPU, counts for nothing."""

    __slots__ = ("heap", "is_host", "part", "size")

    def __init__(self, heap: Heap, size: int, part: str, is_host: bool = False) -> None:
        self.heap, self.size, self.part, self.is_host = heap, size, part, is_host
        heap.add(part, self._counted)

    @property
    def _counted(self) -> int:
        return 0 if self.is_host else self.size

    def become(self, part: str, size: int | None = None) -> None:
        """On the device, as that part."""
        self.heap.add(self.part, -self._counted)
        self.part, self.size, self.is_host = part, self.size if size is None else size, False
        self.heap.add(part, self.size)

    def __del__(self) -> None:
        self.heap.add(self.part, -self._counted)


class Strided(NamedTuple):
    shape: Sizes
    strides: Sizes
    dtype: str

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.numel * width(self.dtype)

    @property
    def order(self) -> list[int]:
        """The axes, from the outermost in memory."""
        if 0 in self.strides:
            return list(range(len(self.shape)))
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def is_contiguous(self) -> bool:
        plain = dense(self.shape, self.dtype).strides
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, plain, strict=True))


def dense(shape: Iterable[int], dtype: str, order: Sequence[int] | None = None) -> Strided:
    shape = tuple(shape)
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return Strided(shape, tuple(strides), dtype)


def viewed(old: Strided, shape: Sizes) -> Strided | None:
    """None where `reshape` has to copy: an axis of the new shape would span a gap in memory."""
    runs: list[tuple[int, int]] = []
    for size, stride in reversed([each for each in zip(old.shape, old.strides, strict=True) if each[0] != 1]):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        else:
            runs.append((size, stride))
    if not old.numel:
        return dense(shape, old.dtype)
    strides, left, step = [], 1, 1
    for size in reversed(shape):
        if left == 1 and size != 1 and runs:
            left, step = runs.pop(0)
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return Strided(shape, tuple(reversed(strides)), old.dtype)


@final
class Fake:
    """A tensor without values."""

    __slots__ = ("grad", "layout", "needs_grad", "node", "slot", "storage")

    def __init__(self, layout: Strided, storage: Storage) -> None:
        self.layout, self.storage = layout, storage
        self.needs_grad = False
        self.node: Node | None = None
        self.slot = 0
        self.grad: Fake | None = None

    @property
    def shape(self) -> Sizes:
        return self.layout.shape

    @property
    def dtype(self) -> str:
        return self.layout.dtype

    @property
    def form(self) -> Form:
        return Form(self.shape, self.dtype)


Gradients = list[Fake | None]
Derivative = Callable[[Gradients], Gradients]
"""From the gradients of a node's results to those of its inputs. It may hold layouts, but no tensor."""


@final
class Node(NamedTuple):
    number: int
    inputs: list[tuple[Node | Fake, int, Strided] | None]
    """Where each gradient goes: to a result of another node, or to a leaf."""
    results: int
    derive: Derivative
    saved: list[object]
    loops: frozenset[Hashable]
    """The loops of unknown length in which it was made."""
