"""Joining tensors, and cutting them up."""

from __future__ import annotations

from functools import reduce
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.forms import (
    Dims,
    Form,
    Many,
    UnknownError,
    axis,
    number,
    refuse,
    replaced,
    size,
    sizes,
    tensor,
)
from torchlint.shapes.sizes import Size, better, differ, quotient, symbol
from torchlint.shapes.table import describes
from torchlint.shapes.views import unsqueeze

_MOST_PIECES = 256


def _parts(given: Any) -> list[Form]:
    if type(given) is Many:
        return [tensor(given.item)]
    if type(given) is not tuple or not given:
        raise UnknownError
    return [tensor(each) for each in given]


def _dtype(parts: list[Form]) -> str:
    held = [part.dtype for part in parts]
    return "" if parts[0].is_array and len(set(held)) > 1 else reduce(dtypes.wider, held)


def _common(parts: list[Form], free: int | None) -> Dims:
    shape = parts[0].dims
    for part in parts[1:]:
        pairs = list(zip(shape, part.dims, strict=False))
        if len(part.dims) != len(shape) or any(differ(*pair) for at, pair in enumerate(pairs) if at != free):
            where = "" if free is None else f" along axis {free}"
            refuse(f"cannot join {parts[0]} and {part}{where}", part)
        shape = tuple(better(*pair) for pair in pairs)
    return shape


@describes("cat concat concatenate")
@describes("concatenate", "numpy.")
def cat(tensors: Any, dim: Any = 0) -> Form:
    every = _parts(tensors)
    dtype, is_array = _dtype(every), every[0].is_array
    # One of shape (0,) joins anything, and so may one of a single unknown size.
    parts = [part for part in every if part.shape != (0,)] or every[:1]
    ranked = [part for part in parts if part.shape is not None]
    if any(len(part.dims) == 1 and not isinstance(part.dims[0], int) for part in ranked) and len(parts) > 1:
        raise UnknownError
    if not ranked:
        widths = [part.last for part in parts if part.last is not None]
        is_sum = dim == -1 and len(widths) == len(parts) and type(tensors) is tuple
        return Form(None, dtype, None, sum(widths[1:], widths[0]) if is_sum else None, None, is_array)
    if not ranked[0].shape:
        refuse("cannot join tensors that have no axes", ranked[0])
    if ranked[0].shape == (0,):
        return Form((0,), dtype)
    at = axis(ranked[0], dim)
    is_last = at == len(ranked[0].dims) - 1
    lengths = [
        part.shape[at] if part.shape and len(part.shape) > at else is_last and part.last for part in parts
    ]
    total: Size = symbol() if type(tensors) is Many else 0
    for length in lengths:
        total += symbol() if length is None or length is False else length
    return Form(replaced(_common(ranked, at), at, total), dtype, is_array=is_array)


@describes("stack")
@describes("stack", "numpy.")
def stack(tensors: Any, dim: Any = 0) -> Form:
    parts = _parts(tensors)
    ranked = [part for part in parts if part.shape is not None]
    if not ranked:
        return Form(None, _dtype(parts), is_array=parts[0].is_array)
    shape, at = _common(ranked, None), axis(ranked[0], dim, extra=1)
    count = symbol() if type(tensors) is Many else len(parts)
    return Form((*shape[:at], count, *shape[at:]), _dtype(parts), is_array=parts[0].is_array)


def _at_least(rank: int, tensors: Any) -> Any:
    parts = _parts(tensors)
    for _ in range(rank):
        parts = [unsqueeze(part, 0) if len(part.dims) < rank else part for part in parts]
    return Many(parts[0]) if type(tensors) is Many else tuple(parts)


@describes("hstack")
@describes("hstack", "numpy.")
def _hstack(tensors: Any) -> Form:
    parts = _at_least(1, tensors)
    return cat(parts, int(len(parts[0].dims) > 1))


@describes("vstack")
@describes("vstack", "numpy.")
def _vstack(tensors: Any) -> Form:
    return cat(_at_least(2, tensors))


def _cut(x: object, dim: Any) -> tuple[Form, int, Size]:
    x = tensor(x)
    if not x.dims:
        refuse("cannot cut a tensor that has no axes", x)
    at = axis(x, dim)
    return x, at, x.dims[at]


@describes("split split_with_sizes")
def _split(x: object, split_size_or_sections: Any = None, dim: Any = 0, *, split_size: Any = None) -> Any:
    x, at, whole = _cut(x, dim)
    given = split_size if split_size_or_sections is None else split_size_or_sections
    if type(given) is tuple:
        lengths = sizes((given,))
        if differ(total := sum(lengths), whole):
            refuse(f"has pieces that add up to {total}, for an axis of {whole} in {x}", x)
    elif isinstance(whole, int) and isinstance(given, int) and 0 < whole <= given * _MOST_PIECES:
        lengths = tuple(min(given, whole - start) for start in range(0, whole, given))
    elif isinstance(count := quotient(whole, size(given)), int) and 0 < count <= _MOST_PIECES:
        lengths = (size(given),) * count
    else:
        return Many(x.part(replaced(x.dims, at, symbol())))
    return tuple(x.part(replaced(x.dims, at, length)) for length in lengths)


@describes("chunk")
def _chunk(x: object, chunks: Any, dim: Any = 0) -> Any:
    x, count = tensor(x), number(chunks)
    if not 0 < count <= _MOST_PIECES:
        raise UnknownError
    if x.shape is None and dim == -1 and x.last is not None and (even := quotient(x.last, count)) is not None:
        return (x.widened(even, x.dtype),) * count
    x, at, whole = _cut(x, dim)
    if isinstance(whole, int):
        return _split(x, -(-whole // count), dim)
    return tuple(x.part(replaced(x.dims, at, whole // count)) for _ in range(count))


@describes("unbind")
def unbind(x: object, dim: Any = 0) -> Any:
    x, at, whole = _cut(x, dim)
    row = x.part(replaced(x.dims, at))
    return (row,) * whole if isinstance(whole, int) and whole <= _MOST_PIECES else Many(row)


@describes("narrow", keeps_dtype=True)
def _narrow(x: object, dim: Any, start: Any, length: Any) -> Form:
    x, at, whole = _cut(x, dim)
    if isinstance(room := whole - size(start) - size(length), int) and room < 0:
        refuse(f"takes {length} from {start} on, of an axis of {whole} in {x}", x)
    return x.part(replaced(x.dims, at, size(length)))


@describes("meshgrid")
def _meshgrid(*given: Any, indexing: Any = "ij") -> Any:
    parts = _parts(given[0] if len(given) == 1 and type(given[0]) is tuple else given)
    if indexing not in ("ij", "xy", None):
        raise UnknownError
    shape = [part.dims[0] if part.dims else 1 for part in parts]
    if indexing == "xy":
        shape[:2] = reversed(shape[:2])
    return tuple(part.shaped(shape) for part in parts)
