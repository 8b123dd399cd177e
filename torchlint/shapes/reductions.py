"""Operations along an axis."""

from __future__ import annotations

from functools import partial
from typing import Any

from torchlint.shapes import dtypes, pointwise
from torchlint.shapes.dtypes import BOOL, LONG
from torchlint.shapes.forms import (
    Form,
    Opaque,
    UnknownError,
    axes,
    axis,
    dtype_named,
    flag,
    need_floats,
    need_rank,
    refuse,
    replaced,
    size,
    tensor,
)
from torchlint.shapes.table import describes


def reduced(x: Form, dim: Any, keepdim: Any, dtype: str) -> Form:
    keeps = flag(keepdim)
    if dim is None or dim == ():
        return Form((1,) * len(x.dims) if keeps else (), dtype, is_array=x.is_array)
    if x.shape is None:
        return Form(None, dtype, is_array=x.is_array)
    gone = axes(x, dim)
    shape = (1 if at in gone else each for at, each in enumerate(x.shape) if keeps or at not in gone)
    return Form(tuple(shape), dtype, is_array=x.is_array)


def _summed(x: Form, dtype: Any) -> str:
    return dtype_named(dtype, LONG if dtypes.is_whole(x.dtype) else x.dtype)


@describes("sum nansum prod")
def _sum(x: object, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Form:
    return reduced(tensor(x), dim, keepdim, _summed(tensor(x), dtype))


@describes("mean nanmean")
def _mean(x: object, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Form:
    x = tensor(x)
    if dtype is None and not x.is_array:
        need_floats(x)
    return reduced(
        x, dim, keepdim, dtype_named(dtype, dtypes.DOUBLE if dtypes.is_whole(x.dtype) else x.dtype)
    )


@describes("std var")
def _spread(
    x: object, dim: Any = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = 1
) -> Form:
    return _mean(x, None if type(dim) is bool else dim, keepdim)


@describes("std_mean var_mean")
def _spread_and_mean(
    x: object, dim: Any = None, unbiased: Any = True, keepdim: Any = False, **others: Any
) -> Any:
    return (_spread(x, dim, unbiased, keepdim),) * 2


@describes("norm")
@describes("norm vector_norm", "torch.linalg.")
def _norm(
    x: object, p: Any = 2, dim: Any = None, keepdim: Any = False, *, dtype: Any = None, ord: Any = 2
) -> Form:
    return _mean(x, dim, keepdim, dtype=dtype)


@describes("logsumexp")
def _logsumexp(x: object, dim: Any, keepdim: Any = False) -> Form:
    return reduced(tensor(x), dim, keepdim, dtypes.floated(tensor(x).dtype))


@describes("amax amin")
def _extreme(x: object, dim: Any = None, keepdim: Any = False) -> Form:
    return reduced(tensor(x), dim, keepdim, tensor(x).dtype)


@describes("argmax argmin count_nonzero")
def _counted(x: object, dim: Any = None, keepdim: Any = False) -> Form:
    if dim == ():
        raise UnknownError
    return reduced(tensor(x), dim, keepdim, LONG)


@describes("any all")
def _truth(x: object, dim: Any = None, keepdim: Any = False) -> Form:
    x = tensor(x)
    if dim == ():
        raise UnknownError
    return reduced(x, dim, keepdim, x.dtype if x.dtype in ("", "uint8") else BOOL)


@describes("max min median")
def _with_indices(x: object, dim: Any = None, keepdim: Any = False, *, other: Any = None) -> Any:
    if other is not None or type(dim) is Form:
        return pointwise.arithmetic(x, dim if other is None else other)
    if type(dim) is Opaque:
        raise UnknownError
    values = _extreme(x, dim, keepdim)
    return values if dim is None or values.is_array else (values, values.typed(LONG))


def _along(x: object, dim: Any) -> Form:
    x = tensor(x)
    if x.shape is not None and type(dim) is int:
        axis(x, dim)
    return x


@describes("cumsum cumprod")
def _running(x: object, dim: Any, *, dtype: Any = None) -> Form:
    return _along(x, dim).typed(_summed(tensor(x), dtype))


@describes("softmax log_softmax softmin")
def softmax(x: object, dim: Any = None, dtype: Any = None, _stacklevel: Any = 3) -> Form:
    if dtype is None:
        need_floats(tensor(x))
    return _along(x, dim).typed(dtype_named(dtype, tensor(x).dtype))


@describes("gumbel_softmax")
def _gumbel(x: object, tau: Any = 1, hard: Any = False, eps: Any = 0, dim: Any = -1) -> Form:
    return softmax(x, dim)


@describes("normalize")
def _normalize(x: object, p: Any = 2, dim: Any = 1, eps: Any = 0) -> Form:
    return softmax(x, dim)


def _sorted(
    has_values: bool, x: object, dim: Any = -1, descending: Any = False, *, stable: Any = False
) -> Any:
    x = _along(x, dim)
    if x.is_array:
        raise UnknownError
    return (x, x.typed(LONG)) if has_values else x.typed(LONG)


describes("sort")(partial(_sorted, True))
describes("argsort")(partial(_sorted, False))


@describes("topk")
def _topk(x: object, k: Any, dim: Any = -1, largest: Any = True, sorted: Any = True) -> Any:
    x, count = tensor(x), size(k)
    at = axis(x, dim)
    if not x.dims:
        return x, x.typed(LONG)
    if isinstance(held := x.dims[at], int) and isinstance(count, int) and count > held:
        refuse(f"picks {count} from an axis of {held}, in {x}", x)
    values = x.part(replaced(x.dims, at, count))
    return values, values.typed(LONG)


@describes("multinomial")
def _multinomial(x: object, num_samples: Any, replacement: Any = False, *, generator: Any = None) -> Form:
    need_rank(tensor(x), 1, 2)
    need_floats(tensor(x))
    return tensor(x).widened(size(num_samples), LONG)
