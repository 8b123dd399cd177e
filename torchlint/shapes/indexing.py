"""Subscripts, and the functions that pick by index."""

from __future__ import annotations

from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.dtypes import BOOL, LONG
from torchlint.shapes.factories import of_data
from torchlint.shapes.forms import (
    DTYPE,
    RANGE,
    Dims,
    Form,
    MismatchError,
    Opaque,
    UnknownError,
    axis,
    need_dtype,
    need_indices,
    need_shape,
    refuse,
    replaced,
    size,
    tensor,
)
from torchlint.shapes.pointwise import broadcast_dims
from torchlint.shapes.sizes import Size, Symbolic, symbol
from torchlint.shapes.table import describes

_MASKS = (BOOL, "uint8")


class Listed(tuple[Any, ...]):
    """A list in a subscript, where it differs from a tuple."""


def _sliced(length: Size, cut: slice) -> Size:
    start, stop, step = cut.start, cut.stop, cut.step
    if start in (None, 0) and stop is None and step in (None, 1):
        return length
    if not all(each is None or isinstance(each, int) for each in (start, stop, step)) or step == 0:
        return symbol()
    if isinstance(length, int):
        return len(range(*cut.indices(length)))
    return length - start if stop is None and step is None and start > 0 else symbol()


def _as_index(part: Any) -> Any:
    """A list is a tensor, and a tensor without axes a number."""
    if isinstance(part, tuple) and type(part) is not Form:
        part = of_data(tuple(part), LONG)
    if type(part) is Form:
        if part.dtype in dtypes.FLOATS:
            raise MismatchError(DTYPE, f"takes indices of integers but gets {part.dtype}", part, ("long", ""))
        if not part.dtype or (part.dtype in _MASKS and not part.dims):
            raise UnknownError
        return part if part.dims else symbol()
    if type(part) is Opaque and part.is_number:
        return part.size
    if part is None or part is ... or (isinstance(part, (int, Symbolic, slice)) and type(part) is not bool):
        return part
    raise UnknownError


def _axes_taken(part: Any) -> int:
    if type(part) is Form and part.dtype in _MASKS:
        return len(part.dims)
    return int(part is not None and part is not ...)


@describes("getitem", keeps_dtype=True)
def getitem(x: object, index: Any) -> Form:
    x = tensor(x)
    if type(index) is Listed and not all(isinstance(each, (int, Symbolic)) for each in index):
        raise UnknownError  # some releases read it as a tuple
    if x.shape is None:
        return _of_unknown_rank(x, index)
    parts = [_as_index(part) for part in (index if type(index) is tuple else (index,))]
    spare = len(x.shape) - sum(map(_axes_taken, parts))
    if spare < 0:
        refuse(f"has {len(x.shape) - spare} indices for a tensor of shape {x}", x)
    if parts.count(...) > 1 or (x.is_array and any(type(part) is Form for part in parts[1:])):
        raise UnknownError
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * spare
    return x.part(_picked(x, parts))


def _picked(x: Form, parts: list[Any]) -> Dims:
    kept: list[Size] = []
    picks: Dims = ()
    places, at = set(), 0
    for part in parts:
        if part is None:
            kept.append(1)
        elif type(part) is slice:
            kept.append(_sliced(x.dims[at], part))
        elif type(part) is Form:
            if part.dtype in _MASKS:
                need_shape(part, x.dims[at : at + len(part.dims)], "a mask")
            picks = broadcast_dims(picks, (symbol(),) if part.dtype in _MASKS else part.dims, part)
            places.add(len(kept))
        else:
            _check_position(x, at, part)
        at += _axes_taken(part)
    # Tensors that stand side by side keep their place. Those that stand apart go first.
    place = places.pop() if len(places) == 1 else 0
    return (*kept[:place], *picks, *kept[place:])


def _check_position(x: Form, at: int, position: Any) -> None:
    if (
        isinstance(length := x.dims[at], int)
        and isinstance(position, int)
        and not -length <= position < length
    ):
        refuse(f"takes item {position} from an axis of {length}, in {x}", x)


def _of_unknown_rank(x: Form, index: Any) -> Form:
    """`x[:, 1:]` still starts with the batch."""
    parts = index if type(index) is tuple else (index,)
    is_plain = all(part is None or isinstance(part, (int, slice)) for part in parts)
    first = x.first if is_plain and parts[:1] == (slice(None),) else None
    return Form(None, x.dtype, first, is_array=x.is_array)


@describes("setitem")
def _setitem(x: object, index: Any, value: Any) -> None:
    if type(value) is not Form or value.shape is None:
        return
    room, given = getitem(x, index).dims, value.shape
    while len(given) > len(room) and not (isinstance(given[0], int) and given[0] != 1):
        given = given[1:]
    pairs = zip(reversed(given), reversed(room), strict=False)
    if len(given) > len(room) or any(type(a) is type(b) is int and a not in (1, b) for a, b in pairs):
        refuse(f"writes a tensor of shape {value} into a part of shape {Form(room)}", value)


@describes("select", keeps_dtype=True)
def _select(x: object, dim: Any, index: Any) -> Form:
    x = tensor(x)
    return getitem(x, (*[slice(None)] * axis(x, dim), size(index)))


@describes("index_select", keeps_dtype=True)
def _index_select(x: object, dim: Any, index: Any) -> Form:
    x, index = tensor(x), tensor(index)
    need_indices(index)
    if index.shape is not None and len(index.shape) > 1:
        refuse(f"takes indices with one axis but gets {index}", index)
    count = symbol() if index.shape is None else index.shape[0] if index.shape else 1
    return x.part(replaced(x.dims, axis(x, dim), count) if x.dims else ())


def _check_index(x: Form, dim: Any, index: Form) -> None:
    if index.shape is not None and 0 in index.shape:
        return
    need_indices(index)
    if x.shape is None or index.shape is None:
        return
    at = axis(x, dim)
    pairs = (pair for place, pair in enumerate(zip(index.shape, x.shape, strict=False)) if place != at)
    if max(len(x.shape), 1) != max(len(index.shape), 1) or any(
        isinstance(a, int) and isinstance(b, int) and a > b for a, b in pairs
    ):
        refuse(f"cannot take indices of shape {index} along axis {at} of {x}", index)


@describes("gather")
def _gather(x: object, dim: Any, index: Any, *, sparse_grad: Any = False) -> Form:
    _check_index(tensor(x), dim, tensor(index))
    return tensor(index).typed(tensor(x).dtype)


@describes("scatter scatter_add")
def _scatter(x: object, dim: Any, index: Any, src: Any = None, **options: Any) -> Form:
    x = tensor(x)
    _check_index(x, dim, tensor(index))
    if type(src) is Form:
        need_dtype(src, x.dtype, "a source")
    return x.typed(x.dtype)


@describes("masked_select")
def _masked_select(x: object, mask: Any) -> Form:
    return tensor(x).part((symbol(),))


@describes("nonzero")
def _nonzero(x: object, *, as_tuple: Any = False) -> Any:
    x = tensor(x)
    if as_tuple or x.is_array:
        return (Form((symbol(),), LONG, is_array=x.is_array),) * max(len(x.dims), 1)
    return Form((symbol(), len(x.dims)), LONG)


def check_range(labels: Form, count: Size, what: str, argument: str, ignored: Any = None) -> None:
    if labels.bounds is None or not isinstance(count, int):
        return
    least, most = labels.bounds
    if type(ignored) is Opaque:
        return
    least, most = least + (least == ignored), most - (most == ignored)
    if least < 0 or most >= count:
        text = f"has {count} {what} but gets values from {labels.bounds[0]} to {labels.bounds[1]}"
        raise MismatchError(RANGE, text, labels, (argument, most + 1) if least == 0 else None)


@describes("one_hot")
def _one_hot(x: object, num_classes: Any = -1) -> Form:
    x, count = tensor(x), symbol() if num_classes == -1 else size(num_classes)
    need_dtype(x, LONG, "labels")
    check_range(x, count, "classes", "")
    return Form(None, LONG, x.first, count) if x.shape is None else Form((*x.shape, count), LONG)


@describes("embedding", "torch.nn.functional.")
def embedding(x: object, weight: Any, *others: Any, **options: Any) -> Form:
    x, weight = tensor(x), tensor(weight)
    need_indices(x, "ids")
    rows, width = need_shape(weight, (symbol(), symbol()), "weights")
    check_range(x, rows, "rows", "num_embeddings")
    return (
        Form(None, weight.dtype, x.first, width) if x.shape is None else Form((*x.shape, width), weight.dtype)
    )


@describes("index_add index_copy index_fill scatter_reduce")
def _with_some_changed(x: object, *others: Any, **options: Any) -> Form:
    return tensor(x).typed(tensor(x).dtype)
