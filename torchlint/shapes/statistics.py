"""Counting, searching and summing up values."""

from __future__ import annotations

from typing import Any

from torchlint.shapes.dtypes import LONG, floated
from torchlint.shapes.forms import Form, UnknownError, axis, flag, number, replaced, size, tensor
from torchlint.shapes.pointwise import broadcast, result_dtype
from torchlint.shapes.reductions import reduced
from torchlint.shapes.sizes import symbol
from torchlint.shapes.table import describes


@describes("unique_consecutive")
def _runs(x: Any, return_inverse: Any = False, return_counts: Any = False, dim: Any = None) -> Any:
    x, count = tensor(x), symbol()
    if dim is None:
        values, inverse = x.shaped((count,)), x.typed(LONG)
    else:
        at = axis(x, dim)
        values, inverse = x.shaped(replaced(x.dims, at, count)), Form(x.dims[at : at + 1], LONG)
    more = (inverse,) * flag(return_inverse) + (Form((count,), LONG),) * flag(return_counts)
    return (values, *more) if more else values


@describes("unique")
def _unique(x: Any, sorted: Any = True, *others: Any, **options: Any) -> Any:
    return _runs(x, *others, **options)


@describes("bucketize", "torch.")
def _bucketize(x: Any, boundaries: Any, *, out_int32: Any = False, **options: Any) -> Form:
    return tensor(x).typed("int32" if flag(out_int32) else LONG)


@describes("searchsorted", "torch.")
def _searchsorted(sequence: Any, values: Any, **options: Any) -> Form:
    return _bucketize(Form(()) if isinstance(values, (int, float)) else values, sequence, **options)


@describes("histc")
def _histogram(x: Any, bins: Any = 100, *others: Any, **options: Any) -> Form:
    return tensor(x).part((size(bins),))


@describes("quantile nanquantile")
def _quantile(x: Any, q: Any, dim: Any = None, keepdim: Any = False, **options: Any) -> Form:
    each = reduced(tensor(x), dim, keepdim, tensor(x).dtype)
    return each if isinstance(q, (int, float)) else each.part((*tensor(q).dims, *each.dims))


@describes("mode")
def _mode(x: Any, dim: Any = -1, keepdim: Any = False) -> tuple[Form, ...]:
    return tuple(reduced(tensor(x), dim, keepdim, dtype) for dtype in (tensor(x).dtype, LONG))


@describes("kthvalue")
def _kth(x: Any, k: Any, dim: Any = -1, keepdim: Any = False) -> tuple[Form, ...]:
    return _mode(x, dim, keepdim)


@describes("diff")
def _differences(x: Any, n: Any = 1, dim: Any = -1, prepend: Any = None, append: Any = None) -> Form:
    x = tensor(x)
    parts, at = [x, *(tensor(each) for each in (prepend, append) if each is not None)], axis(x, dim)
    if not x.dims or not number(n) or any(len(each.dims) != len(x.dims) for each in parts):
        raise UnknownError
    length = sum(each.dims[at] for each in parts) - n
    return Form(
        replaced(x.dims, at, max(length, 0) if isinstance(length, int) else length), result_dtype(*parts)
    )


@describes("dist", "torch.")
def _distance(x: Any, other: Any, p: Any = 2) -> Form:
    return broadcast(result_dtype(x, other), x, other).part(())


@describes("cov corrcoef", "torch.")
def _covariance(x: Any, **options: Any) -> Form:
    rows = number(tensor(x).dims[0]) if len(tensor(x).dims) == 2 else 1
    weights = options.get("aweights")
    is_plain = weights is None or tensor(weights).dtype == tensor(x).dtype
    return Form(() if rows == 1 else (rows, rows), floated(tensor(x).dtype) if is_plain else "")


@describes("gaussian_nll_loss")
def _gaussian(x: Any, target: Any, var: Any, *, reduction: Any = "mean", **options: Any) -> Form:
    if type(reduction) is not str:
        raise UnknownError
    each = broadcast(floated(result_dtype(x, target, var)), x, target)
    is_plain = all(given.dtype == each.dtype for given in (x, target, var) if type(given) is Form)
    return Form(each.shape if reduction == "none" else (), each.dtype if is_plain else "")
