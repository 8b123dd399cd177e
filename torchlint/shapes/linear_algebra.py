"""Decompositions, solvers and other functions of matrices."""

from __future__ import annotations

from typing import Any

from torchlint.shapes.forms import Dims, Form, UnknownError, axes, axis, flag, number, replaced, tensor
from torchlint.shapes.pointwise import broadcast_dims
from torchlint.shapes.reductions import reduced
from torchlint.shapes.sizes import Size, symbol
from torchlint.shapes.table import describes

_LINALG = "torch.linalg."


def _matrices(x: object) -> tuple[Form, Dims, Size, Size, Size]:
    """Also the batch, the rows, the columns, and the lesser of these."""
    x = tensor(x)
    if len(x.dims) < 2:
        raise UnknownError
    rows, columns = x.dims[-2:]
    is_known = isinstance(rows, int) and isinstance(columns, int)
    least = min(number(rows), number(columns)) if is_known else rows if rows == columns else symbol()
    return x, x.dims[:-2], rows, columns, least


@describes("svd", _LINALG)
def _svd(given: Any, full_matrices: Any = True, **options: Any) -> tuple[Form, ...]:
    x, batch, rows, columns, least = _matrices(given)
    left, right = (rows, columns) if flag(full_matrices) else (least, least)
    return x.part((*batch, rows, left)), x.part((*batch, least)), x.part((*batch, right, columns))


@describes("svd", "torch.")
def _old_svd(given: Any, some: Any = True, compute_uv: Any = True) -> tuple[Form, ...]:
    left, values, right = _svd(given, not (flag(some) and flag(compute_uv)))
    return left, values, right.part((*right.dims[:-2], *right.dims[:-3:-1]))


@describes("qr", _LINALG)
def _qr(given: Any, mode: Any = "reduced") -> tuple[Form, ...]:
    x, batch, rows, columns, least = _matrices(given)
    if mode not in ("reduced", "complete"):
        raise UnknownError
    inner = rows if mode == "complete" else least
    return x.part((*batch, rows, inner)), x.part((*batch, inner, columns))


@describes("qr", "torch.")
def _old_qr(given: Any, some: Any = True) -> tuple[Form, ...]:
    return _qr(given, "reduced" if flag(some) else "complete")


@describes("pinv", _LINALG)
@describes("pinverse")
def _pseudo_inverse(given: Any, *others: Any, **options: Any) -> Form:
    x, batch, rows, columns, _ = _matrices(given)
    return x.part((*batch, columns, rows))


@describes("inv cholesky", _LINALG)
@describes("inverse")
def _square(given: Any, **options: Any) -> Form:
    return _matrices(given)[0].typed(given.dtype)


@describes("det", _LINALG)
@describes("det logdet")
def _determinant(given: Any) -> Form:
    x, batch, *_ = _matrices(given)
    return x.part(batch)


@describes("eigvalsh", _LINALG)
def _eigenvalues(given: Any, *others: Any, **options: Any) -> Form:
    x, batch, rows, *_ = _matrices(given)
    return x.part((*batch, rows))


@describes("eigh", _LINALG)
def _eigenvectors(given: Any, *others: Any, **options: Any) -> tuple[Form, ...]:
    return _eigenvalues(given), _square(given)


@describes("solve", _LINALG)
def _solve(given: Any, wanted: Any) -> Form:
    x, batch, _, columns, _ = _matrices(given)
    held = tensor(wanted).dims
    if not held:
        raise UnknownError
    if len(held) == 1 or held == x.dims[:-1]:
        return x.part((*batch, columns))
    if len(held) == len(x.dims) - 1 and not all(isinstance(each, int) for each in (*held, *x.dims)):
        raise UnknownError  # it may be a batch of vectors
    return x.part((*broadcast_dims(batch, held[:-2]), columns, held[-1]))


@describes("lstsq", _LINALG)
def _least_squares(given: Any, wanted: Any, *others: Any, **options: Any) -> tuple[Form, ...]:
    if 1 < len(tensor(wanted).dims) < len(tensor(given).dims):
        raise UnknownError
    return _solve(given, wanted), Form(), Form(), Form()


@describes("matrix_norm", _LINALG)
def _matrix_norm(x: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: Any = False) -> Form:
    return reduced(tensor(x), dim, keepdim, tensor(x).dtype)


@describes("cross", _LINALG)
@describes("cross")
def _cross(x: Any, other: Any, dim: Any = None) -> Form:
    return tensor(x).part(broadcast_dims(tensor(x).dims, tensor(other).dims, other))


@describes("tensordot", "torch.")
def _tensordot(x: object, other: object, dims: Any = 2) -> Form:
    x, other = tensor(x), tensor(other)
    if type(dims) is tuple:
        if len(dims) != 2:
            raise UnknownError
        left, right = (axes(each, listed) for each, listed in zip((x, other), dims, strict=False))
    elif number(dims) > min(len(x.dims), len(other.dims)):
        raise UnknownError
    else:
        left, right = list(range(len(x.dims) - number(dims), len(x.dims))), list(range(dims))
    kept = (
        (size for at, size in enumerate(each.dims) if at not in gone)
        for each, gone in ((x, left), (other, right))
    )
    return x.part(size for group in kept for size in group)


@describes("diag_embed")
def _diag_embed(x: object, offset: Any = 0, dim1: Any = -2, dim2: Any = -1) -> Form:
    x = tensor(x)
    if not x.dims:
        raise UnknownError
    shape, side = x.dims[:-1], x.dims[-1] + abs(number(offset))
    for at in sorted(axis(x, each, extra=1) for each in (dim1, dim2)):
        shape = (*shape[:at], side, *shape[at:])
    return x.part(shape)


@describes("rot90")
def _rot90(x: object, k: Any = 1, dims: Any = (0, 1)) -> Form:
    x = tensor(x)
    if type(dims) is not tuple or len(dims) != 2:
        raise UnknownError
    one, other = axes(x, dims)
    return (
        x.shaped(replaced(replaced(x.dims, one, x.dims[other]), other, x.dims[one])) if number(k) % 2 else x
    )
