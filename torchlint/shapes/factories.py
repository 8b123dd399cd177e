"""Tensors that are made from sizes or from data."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.dtypes import BOOL, FLOAT, LONG
from torchlint.shapes.forms import (
    Dims,
    Form,
    Many,
    Opaque,
    UnknownError,
    dtype_named,
    joined,
    sizes,
    tensor,
)
from torchlint.shapes.forms import size as size_of
from torchlint.shapes.sizes import Size, Symbolic, product, symbol
from torchlint.shapes.table import describes

_DRAWS_FOR_EACH_VALUE = 0.5
"""With fewer, a random draw is not taken to reach the ends of its range."""


def shape_from(given: tuple[Any, ...]) -> Dims | None:
    try:
        return sizes(given)
    except UnknownError:
        return None


def of_data(data: Any, empty: str = FLOAT, floats: str = FLOAT) -> Form:
    """What nested lists of numbers make."""
    if type(data) is Form:
        return data._replace(is_array=False)
    if isinstance(data, (int, float, Symbolic)):
        dtype = BOOL if type(data) is bool else floats if type(data) is float else LONG
        return Form((), dtype, bounds=(data, data) if type(data) is int else None)
    if type(data) is Opaque:
        return Form(() if data.is_number else None)
    if data == ():
        return Form((0,), empty)
    if type(data) not in (tuple, Many):
        raise UnknownError
    rows = [of_data(each, empty, floats) for each in data]
    row, dtype = reduce(joined, rows), reduce(dtypes.wider, [each.dtype for each in rows])
    if row.shape is None or (
        floats == FLOAT and any(type(each) is Form and not each.is_array for each in data)
    ):
        return Form(None, dtype)  # torch reads a tensor in a list as one number
    ends = [end for each in rows for end in each.bounds or ()]
    bounds = (min(ends), max(ends)) if len(ends) == 2 * len(rows) and type(data) is tuple else None
    return Form((symbol() if type(data) is Many else len(rows), *row.shape), dtype, bounds=bounds)


@describes("tensor as_tensor from_numpy", "torch.")
def _tensor(data: Any, dtype: Any = None, **options: Any) -> Form:
    made = of_data(data)
    return made._replace(dtype=dtype_named(dtype, made.dtype))


def _legacy(dtype: str, *given: Any, size: Any = None, device: Any = None) -> Form:
    if size is not None:
        return Form(shape_from((size,)), dtype)
    if len(given) == 1 and type(given[0]) is Opaque:
        return Form(None, dtype)
    if len(given) == 1 and not isinstance(given[0], (int, Symbolic)):
        made = of_data(given[0])
        # `torch.Tensor(x.size())` takes sizes and `torch.Tensor([1, 2])` data, and both come here as tuples.
        may_be_sizes = type(given[0]) is tuple and all(isinstance(each, (int, Symbolic)) for each in given[0])
        is_alias = type(given[0]) is Form and not given[0].is_array
        return Form(None, dtype) if may_be_sizes else made._replace(dtype=made.dtype if is_alias else dtype)
    return Form(shape_from(given or (0,)), dtype)


for _word, _dtype in {"": FLOAT, **dtypes.CASTS}.items():
    for _package in ("torch.", "torch.cuda."):
        describes(f"{_word.capitalize()}Tensor", _package)(partial(_legacy, _dtype))


@describes("zeros ones empty rand randn", "torch.")
def _sized(*given: Any, size: Any = None, dtype: Any = None, **options: Any) -> Form:
    return Form(shape_from(given or (size,)), dtype_named(dtype, FLOAT))


@describes("full", "torch.")
def _full(size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Form:
    # An integer gave floats before 1.7, and old scripts rely on that.
    return Form(shape_from((size,)), dtype_named(dtype, of_data(fill_value).dtype))


def drawn(shape: Dims | None, low: Any, high: Any) -> tuple[int, int] | None:
    if shape is None or not isinstance(low, int) or not isinstance(high, int):
        return None
    count = product(shape)
    return (
        (low, high - 1)
        if not isinstance(count, int) or count >= _DRAWS_FOR_EACH_VALUE * (high - low)
        else None
    )


@describes("randint", "torch.")
def _randint(
    *given: Any, low: Any = 0, high: Any = None, size: Any = None, dtype: Any = None, **options: Any
) -> Form:
    listed = [*given, *(each for each in (high, size) if each is not None)]
    if len(listed) not in (2, 3):
        raise UnknownError
    low, high, size = [low, *listed][-3:]
    shape = shape_from((size,))
    return Form(shape, dtype_named(dtype, LONG), bounds=drawn(shape, low, high))


@describes("randperm", "torch.")
def _randperm(n: Any, *, dtype: Any = None, **options: Any) -> Form:
    return Form((size_of(n),), dtype_named(dtype, LONG), bounds=(0, n - 1) if type(n) is int and n else None)


@describes("normal", "torch.")
def _normal(mean: Any, std: Any, size: Any, **options: Any) -> Form:
    if type(size) is not tuple or Form in (type(mean), type(std)):
        raise UnknownError
    return _sized(size, **options)


@describes("eye", "torch.")
def eye(n: Any, m: Any = None, *, dtype: Any = None, **options: Any) -> Form:
    return Form((size_of(n), size_of(n if m is None else m)), dtype_named(dtype, FLOAT))


@describes("generate_square_subsequent_mask", "torch.nn.Transformer.")
def _causal_mask(sz: Any, device: Any = None, dtype: Any = None) -> Form:
    return eye(sz, dtype=dtype)


@describes("arange", "torch.")
def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> Form:
    start, end = (0, start) if end is None else (start, end)
    given = start, end, step
    own = dtypes.promoted(of_data(each).dtype for each in given)
    count: Size = symbol()
    if all(isinstance(each, (int, float)) and math.isfinite(each) for each in given) and step:
        count = max(math.ceil((end - start) / step), 0)
    elif step == 1 and all(isinstance(each, (int, Symbolic)) for each in given):
        count = end - start if start != 0 else end
    is_counted = own == LONG and step == 1 and type(start) is type(end) is int and start < end
    if own == FLOAT and dtypes.is_whole(dtype_named(dtype, own)):
        count = symbol()  # the ends are cut to whole numbers first
    return Form((count,), dtype_named(dtype, own), bounds=(start, end - 1) if is_counted else None)


@describes("linspace logspace", "torch.")
def _linspace(start: Any, end: Any, steps: Any, base: Any = 10, *, dtype: Any = None, **options: Any) -> Form:
    return Form((size_of(steps),), dtype_named(dtype, FLOAT))


@describes("zeros_like ones_like empty_like full_like rand_like randn_like randint_like")
def _like(x: Any, *others: Any, dtype: Any = None, **options: Any) -> Form:
    return tensor(x).typed(dtype_named(dtype, tensor(x).dtype))


@describes("new_zeros new_ones new_empty")
def _new(x: Any, *given: Any, size: Any = None, dtype: Any = None, **options: Any) -> Form:
    return Form(shape_from(given or (size,)), dtype_named(dtype, tensor(x).dtype))


@describes("new_full")
def _new_full(x: Any, size: Any, fill_value: Any, **options: Any) -> Form:
    return _new(x, size, **options)


@describes("new_tensor")
def _new_tensor(x: Any, data: Any, *, dtype: Any = None, **options: Any) -> Form:
    return of_data(data)._replace(dtype=dtype_named(dtype, tensor(x).dtype))
