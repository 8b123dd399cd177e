"""The same values in another shape."""

from __future__ import annotations

from typing import Any

from torchlint.shapes.forms import (
    Dims,
    DType,
    Form,
    Opaque,
    UnknownError,
    axes,
    axis,
    need_rank,
    number,
    refuse,
    replaced,
    show,
    sizes,
    tensor,
)
from torchlint.shapes.forms import size as size_of
from torchlint.shapes.sizes import Size, Symbolic, differ, is_batch, product, quotient, symbol
from torchlint.shapes.table import describes


@describes("size shape")
def _size(x: object, dim: Any = None) -> Any:
    x = tensor(x)
    if dim is None:
        return x.dims
    if x.shape is None and (end := {0: x.first, -1: x.last}.get(number(dim))) is not None:
        return end
    if not x.dims:
        refuse("names an axis of a tensor that has none", x)
    return x.dims[axis(x, dim)]


@describes("len")
def _length(x: object) -> Any:
    return _size(x, 0)


@describes("dim ndim ndimension")
def _rank(x: object) -> int:
    return len(tensor(x).dims)


@describes("numel nelement")
def _count(x: object) -> Size:
    return product(tensor(x).dims)


def filled_in(x: Form, held: Dims, wanted: Dims) -> Dims:
    """`wanted` with its -1 worked out, if it has room for just the elements of `held`."""
    if wanted.count(-1) > 1:
        refuse(f"has more than one -1 in {show(wanted)}")
    total, given = product(held), product(each for each in wanted if each != -1)
    if -1 not in wanted:
        if differ(total, given):
            refuse(f"cannot arrange {x}, which has {total} elements, as {show(wanted)}", x)
        return wanted
    if given == 0:
        raise UnknownError
    rest = quotient(total, given)
    if rest is None and isinstance(total, int) and isinstance(given, int):
        refuse(f"cannot arrange {x} as {show(wanted)}: {given} does not divide its {total} elements", x)
    if rest is not None and held and rest == held[0] and wanted[0] == -1:
        rest = held[0]  # it is still the batch
    return replaced(wanted, wanted.index(-1), symbol() if rest is None else rest)


@describes("view reshape", keeps_dtype=True)
def _reshape(x: object, *given: Any, shape: Any = None, size: Any = None) -> Form:
    x = tensor(x)
    if len(given) == 1 and type(given[0]) in (DType, Opaque):  # it may read the bytes as another dtype
        return Form()
    wanted = sizes(given or (size if shape is None else shape,))
    if x.shape is None:
        return x.shaped(symbol() if each == -1 else each for each in wanted)
    return x.shaped(filled_in(x, x.shape, wanted))


@describes("view_as reshape_as", keeps_dtype=True)
def _reshape_as(x: object, other: Any) -> Form:
    return _reshape(x, tensor(other).dims)


@describes("flatten ravel", keeps_dtype=True)
def flatten(x: object, start_dim: Any = 0, end_dim: Any = -1) -> Form:
    x = tensor(x)
    if x.shape is None and end_dim == -1 and start_dim in (0, 1):
        return x.shaped([x.first or symbol()] * start_dim + [symbol()])
    start, end = axis(x, start_dim), axis(x, end_dim) + 1
    if start >= end:
        refuse(f"starts at a later axis of {x} than it ends", x)
    return x.shaped((*x.dims[:start], product(x.dims[start:end]), *x.dims[end:]))


@describes("unflatten", keeps_dtype=True)
def unflatten(x: object, dim: Any, sizes_: Any) -> Form:
    x = tensor(x)
    at = axis(x, dim)
    return x.shaped(replaced(x.dims, at, *filled_in(x, x.dims[at : at + 1], sizes((sizes_,)))))


@describes("squeeze", keeps_dtype=True)
def _squeeze(x: object, dim: Any = None) -> Form:
    x = tensor(x)
    named = range(len(x.dims)) if dim is None else axes(x, dim)
    # A batch of one would go too, which is a bug of its own.
    if any(
        isinstance(each, Symbolic) and not is_batch(each) for at, each in enumerate(x.dims) if at in named
    ):
        raise UnknownError
    return x.shaped(each for at, each in enumerate(x.dims) if each != 1 or at not in named)


@describes("unsqueeze", keeps_dtype=True)
@describes("expand_dims", "numpy.", keeps_dtype=True)
def unsqueeze(x: object, dim: Any) -> Form:
    x = tensor(x)
    if x.shape is None and number(dim) != 0:
        return Form(None, x.dtype, x.first if dim >= -1 else None, 1 if dim == -1 else None)
    at = axis(x, dim, extra=1)
    return x.shaped((*x.dims[:at], 1, *x.dims[at:]))


@describes("permute", keeps_dtype=True)
def permute(x: object, *given: Any, dims: Any = None) -> Form:
    x, order = tensor(x), sizes(given or (dims,))
    if x.shape is None:
        known = {0: x.first, -1: x.last, len(order) - 1: x.last}
        return x.shaped(known.get(number(at)) or symbol() for at in order)
    if len(order) != len(x.shape):
        refuse(f"orders {len(order)} axes but gets {x}", x)
    return x.shaped(x.shape[at] for at in axes(x, order))


@describes("transpose swapaxes swapdims", keeps_dtype=True)
def _transpose(x: object, dim0: Any, dim1: Any) -> Form:
    x = tensor(x)
    one, other = axis(x, dim0), axis(x, dim1)
    return x.shaped(x.dims[{one: other, other: one}.get(at, at)] for at in range(len(x.dims)))


@describes("T", keeps_dtype=True)
def reverse(x: object) -> Form:
    return tensor(x).shaped(reversed(tensor(x).dims))


@describes("t", keeps_dtype=True)
def _t(x: object) -> Form:
    need_rank(tensor(x), 0, 1, 2)
    return reverse(x)


@describes("mT", keeps_dtype=True)
def _matrix_transpose(x: object) -> Form:
    return _transpose(x, -2, -1) if tensor(x).dims else tensor(x)


@describes("movedim moveaxis", keeps_dtype=True)
def _movedim(x: object, source: Any, destination: Any) -> Form:
    x = tensor(x)
    moved, places = axes(x, source), axes(x, destination)
    if len(moved) != len(places) or not x.dims:
        raise UnknownError
    order = [at for at in range(len(x.dims)) if at not in moved]
    for place, at in sorted(zip(places, moved, strict=True)):
        order.insert(place, at)
    return x.shaped(x.dims[at] for at in order)


@describes("expand broadcast_to", keeps_dtype=True)
def expand(x: object, *given: Any, size: Any = None) -> Form:
    x, wanted = tensor(x), sizes(given or (size,))
    if x.shape is None:
        return x.shaped(symbol() if each == -1 else each for each in wanted)
    added = len(wanted) - len(x.shape)
    pairs = list(zip(x.shape, wanted[max(added, 0) :], strict=False))
    clash = any(isinstance(a, int) and isinstance(b, int) and a != 1 and b not in (-1, a) for a, b in pairs)
    if added < 0 or clash or -1 in wanted[:added]:
        refuse(f"cannot expand {x} to {show(wanted)}", x)
    return x.shaped((*wanted[:added], *(held if new == -1 else new for held, new in pairs)))


@describes("expand_as", keeps_dtype=True)
def _expand_as(x: object, other: Any) -> Form:
    return expand(x, tensor(other).dims)


@describes("tile", keeps_dtype=True)
def _tile(x: object, *given: Any, dims: Any = None) -> Form:
    x, times = tensor(x), sizes(given or (dims,))
    extra = len(times) - len(x.dims)
    return x.shaped(map(product, zip((1,) * extra + x.dims, (1,) * -extra + times, strict=True)))


@describes("repeat", keeps_dtype=True)
def _repeat(x: object, *given: Any) -> Form:
    x, times = tensor(x), sizes(given)
    if x.shape is None and len(given) == 2 and given[1] in (0, 1, -1):
        raise UnknownError  # it may be an array, for which that is an axis
    if x.shape is None:
        return x.shaped(symbol() for _ in times)
    if len(times) < len(x.shape):
        refuse(f"has {len(times)} counts but gets {x}", x)
    return _tile(x, times)


@describes("repeat_interleave", keeps_dtype=True)
def _repeat_interleave(x: object, repeats: Any, dim: Any = None, *, output_size: Any = None) -> Form:
    x = flatten(x) if dim is None else tensor(x)
    at = axis(x, dim or 0)
    if not x.dims:
        raise UnknownError
    return x.shaped(
        replaced(x.dims, at, x.dims[at] * repeats if isinstance(repeats, (int, Symbolic)) else symbol())
    )


@describes("unfold", keeps_dtype=True)
def _windows(x: object, dimension: Any, size: Any, step: Any) -> Form:
    x, width = tensor(x), size_of(size)
    at = axis(x, dimension)
    if not x.dims or step == 0:
        raise UnknownError
    if isinstance(room := x.dims[at] - width, int) and room < 0:
        refuse(f"takes windows of {width} from an axis of {x.dims[at]}, in {x}", x)
    return x.part((*replaced(x.dims, at, room // size_of(step) + 1), width))


@describes("diag", keeps_dtype=True)
def _diag(x: object, diagonal: Any = 0) -> Form:
    x = tensor(x)
    need_rank(x, 1, 2)
    return x.part((x.dims[0] + abs(number(diagonal)),) * 2) if len(x.dims) == 1 else _diagonal(x, diagonal)


@describes("diagonal", keeps_dtype=True)
def _diagonal(x: object, offset: Any = 0, dim1: Any = 0, dim2: Any = 1) -> Form:
    x, shift = tensor(x), number(offset)
    pair = axes(x, (dim1, dim2))
    rows, columns = x.dims[pair[0]] + min(shift, 0), x.dims[pair[1]] - max(shift, 0)
    is_known = isinstance(rows, int) and isinstance(columns, int)
    length = max(min(number(rows), number(columns)), 0) if is_known else rows if rows == columns else symbol()
    return x.part((*(each for at, each in enumerate(x.dims) if at not in pair), length))
