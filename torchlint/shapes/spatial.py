"""Convolution, pooling, padding and resizing."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from torchlint.shapes.dtypes import LONG
from torchlint.shapes.forms import (
    Dims,
    Form,
    Opaque,
    UnknownError,
    flag,
    need_dtype,
    need_floats,
    need_rank,
    need_size,
    number,
    refuse,
    show,
    size,
    sizes,
    spread,
    tensor,
)
from torchlint.shapes.products import with_rank
from torchlint.shapes.sizes import Size, differ, product, quotient, symbol
from torchlint.shapes.table import describes

_RANKS_OF_MODE = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}


def pictures(x: object, count: int) -> Form:
    """With `count` axes in space. One of unknown rank is taken to be a batch."""
    need_rank(tensor(x), count + 1, count + 2)
    return with_rank(tensor(x), count + 2)


def _slid(x: Form, kernel: Dims, stride: Any, padding: Any, dilation: Any, rounds_up: bool = False) -> Dims:
    count = len(kernel)
    found = []
    steps = (spread(each, count) for each in (stride, padding, dilation))
    for length, width, step, pad, gap in zip(x.dims[-count:], kernel, *steps, strict=True):
        if step == 0:
            raise UnknownError
        room = length + 2 * pad - gap * (width - 1) - 1
        places = (room + (step - 1 if rounds_up else 0)) // step + 1
        if rounds_up and step != 1:
            overhang = (places - 1) * step - length - pad  # the last window must start inside
            places = places - (overhang >= 0) if isinstance(overhang, int) else symbol()
        if isinstance(places, int) and places < 1:
            refuse(f"has a window of {show(kernel)}, which does not fit into {x}", x)
        found.append(places)
    return tuple(found)


def convolution(
    count: int,
    x: object,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Form:
    given, x = tensor(x), pictures(x, count)
    need_rank(tensor(weight), count + 2)
    made, taken, *kernel = with_rank(tensor(weight), count + 2).dims
    need_size(given, x.dims[-count - 1], taken * size(groups), "channels", "in_channels")
    need_dtype(given, tensor(weight).dtype)
    if padding == "same":
        space = x.dims[-count:]
    else:
        space = _slid(x, tuple(kernel), stride, 0 if padding == "valid" else padding, dilation)
    return Form((*x.dims[: -count - 1], made, *space), tensor(weight).dtype)


def transposed_convolution(
    count: int, x: object, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0,
    output_padding: Any = 0, groups: Any = 1, dilation: Any = 1,
) -> Form:  # fmt: skip
    given, x = tensor(x), pictures(x, count)
    need_rank(tensor(weight), count + 2)
    taken, made, *kernel = with_rank(tensor(weight), count + 2).dims
    need_size(given, x.dims[-count - 1], taken, "channels", "in_channels")
    need_dtype(given, tensor(weight).dtype)
    steps = (spread(each, count) for each in (stride, padding, dilation, output_padding))
    space = [
        (length - 1) * step - 2 * pad + gap * (width - 1) + extra + 1
        for length, width, step, pad, gap, extra in zip(x.dims[-count:], kernel, *steps, strict=True)
    ]
    if any(isinstance(each, int) and each < 0 for each in space):
        refuse(f"pads away all that it makes of {x}", given)
    return Form((*x.dims[: -count - 1], made * size(groups), *space), tensor(weight).dtype)


def max_pool(
    count: int, x: object, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
    ceil_mode: Any = False, return_indices: Any = False,
) -> Any:  # fmt: skip
    x, kernel = pictures(x, count), spread(kernel_size, count)
    space = _slid(x, kernel, kernel if stride in (None, ()) else stride, padding, dilation, flag(ceil_mode))
    result = x.part((*x.dims[:-count], *space))
    return (result, result.typed(LONG)) if flag(return_indices) else result


def average_pool(
    count: int, x: object, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: Any = False,
    count_include_pad: Any = True, divisor_override: Any = None,
) -> Any:  # fmt: skip
    return max_pool(count, x, kernel_size, stride, padding, 1, ceil_mode)


def _listed(given: Any) -> tuple[Any, ...]:
    return given if type(given) is tuple else (given,)


def adaptive_pool(count: int, x: object, output_size: Any, return_indices: Any = False) -> Any:
    x = tensor(x)
    is_mean = all(each == 1 or not isinstance(each, int) for each in _listed(output_size))
    if x.shape is not None and is_mean and (len(x.shape) > count + 2 or len(x.shape) == count > 1):
        raise UnknownError  # pooling to a size of 1 is a plain mean, which takes any rank
    if x.shape is not None and count == 2 and len(x.shape) > 4:
        raise UnknownError
    x = pictures(x, count)
    need_floats(x)
    if type(output_size) is tuple and len(output_size) == count:
        output_size = tuple(
            held if new is None else new for held, new in zip(x.dims[-count:], output_size, strict=True)
        )
    result = x.part((*x.dims[:-count], *spread(output_size, count)))
    return (result, result.typed(LONG)) if flag(return_indices) else result


for _count in (1, 2, 3):
    describes(f"conv{_count}d")(partial(convolution, _count))
    describes(f"conv_transpose{_count}d")(partial(transposed_convolution, _count))
    describes(f"max_pool{_count}d")(partial(max_pool, _count))
    describes(f"avg_pool{_count}d")(partial(average_pool, _count))
    describes(f"adaptive_avg_pool{_count}d adaptive_max_pool{_count}d")(partial(adaptive_pool, _count))


@describes("pad", "torch.nn.functional.", keeps_dtype=True)
def pad(x: object, pad: Any, mode: Any = "constant", value: Any = None) -> Form:
    x, widths = tensor(x), sizes((pad,))
    shape = list(x.dims)
    if len(widths) % 2 or len(widths) > 2 * len(shape):
        refuse(f"has {len(widths)} widths for a tensor of shape {x}", x)
    if mode in ("reflect", "replicate", "circular") and widths:
        need_rank(x, len(widths) // 2 + 1, len(widths) // 2 + 2)
    for at, width in enumerate(widths if mode == "reflect" else ()):
        side = shape[-1 - at // 2]
        if isinstance(width, int) and isinstance(side, int) and width >= side:
            refuse(f"reflects {width} values at a side of {x} that has only {side}", x)
    for at in range(len(widths) // 2):
        shape[-1 - at] += widths[2 * at] + widths[2 * at + 1]
    return x.part(shape)


def _scaled(length: Size, factor: Any) -> Size:
    if isinstance(factor, (int, float)) and isinstance(length, int):
        return math.floor(length * factor)
    return length * int(factor) if isinstance(factor, (int, float)) and factor == int(factor) else symbol()


@describes("interpolate upsample", keeps_dtype=True)
def interpolate(
    x: object, size: Any = None, scale_factor: Any = None, mode: Any = "nearest", *others: Any, **options: Any
) -> Form:
    x, given, mode = tensor(x), scale_factor if size is None else size, str(mode)
    need_rank(x, *([_RANKS_OF_MODE[mode]] if mode in _RANKS_OF_MODE else (3, 4, 5)))
    if x.shape is None and (mode in _RANKS_OF_MODE or type(given) is tuple):
        x = with_rank(x, _RANKS_OF_MODE.get(mode) or len(given) + 2)
    space = x.dims[2:]
    if type(given) is tuple and len(given) != len(space):
        refuse(f"has {len(given)} sizes for the {len(space)} axes in space of {x}", x)
    if type(size) is Opaque and scale_factor is not None:
        size = Opaque()
    if size is not None:
        return x.part((*x.dims[:2], *spread(size, len(space))))
    factors = given if type(given) is tuple else (given,) * len(space)
    return x.part((*x.dims[:2], *map(_scaled, space, factors)))


def _divided(x: Form, length: Size, by: Size, what: str) -> Size:
    if quotient(length, by) is None and isinstance(length, int) and isinstance(by, int):
        refuse(f"takes a multiple of {by} {what} but gets {length}, in {x}", x)
    return length // by


@describes("pixel_shuffle", keeps_dtype=True)
def pixel_shuffle(x: object, upscale_factor: Any) -> Form:
    x, factor = tensor(x), size(upscale_factor)
    need_rank(x, *range(3, 9))
    *outer, channels, rows, columns = x.dims
    return x.shaped(
        (*outer, _divided(x, channels, factor * factor, "channels"), rows * factor, columns * factor)
    )


@describes("pixel_unshuffle", keeps_dtype=True)
def pixel_unshuffle(x: object, downscale_factor: Any) -> Form:
    x, factor = tensor(x), size(downscale_factor)
    need_rank(x, *range(3, 9))
    *outer, channels, rows, columns = x.dims
    space = _divided(x, rows, factor, "rows"), _divided(x, columns, factor, "columns")
    return x.shaped((*outer, channels * factor * factor, *space))


@describes("glu", keeps_dtype=True)
def glu(x: object, dim: Any = -1) -> Form:
    x = tensor(x)
    if not -len(x.dims) <= number(dim) < len(x.dims):
        raise UnknownError
    shape = list(x.dims)
    shape[dim] = _divided(x, shape[dim], 2, "features")
    return x.part(shape)


@describes("unfold", "torch.nn.functional.", keeps_dtype=True)
def patches(x: object, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Form:
    x, kernel = pictures(x, 2), spread(kernel_size, 2)
    count = product(_slid(x, kernel, stride, padding, dilation))
    return x.part((*x.dims[:-3], x.dims[-3] * product(kernel), count))


@describes("grid_sample", keeps_dtype=True)
def _grid_sample(x: object, grid: Any, *others: Any, **options: Any) -> Form:
    x, grid = tensor(x), tensor(grid)
    need_rank(x, 4, 5)
    need_rank(grid, len(x.dims))
    if differ(x.dims[0], grid.dims[0]) or differ(grid.dims[-1], len(x.dims) - 2):
        refuse(f"cannot sample {x} at a grid of shape {grid}", grid)
    need_dtype(grid, x.dtype, "a grid")
    return x.part((*x.dims[:2], *grid.dims[1:-1]))
