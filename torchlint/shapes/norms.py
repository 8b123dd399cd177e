"""Normalisation, which keeps the shape and is particular about it."""

from __future__ import annotations

from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.forms import (
    Form,
    need_dtype,
    need_floats,
    need_rank,
    need_size,
    refuse,
    show,
    sizes,
    tensor,
)
from torchlint.shapes.sizes import differ
from torchlint.shapes.table import describes


def _normalised(x: Form, weight: Any) -> Form:
    """Weights in float32 also serve the half floats."""
    need_floats(x)
    if type(weight) is Form and x.dtype not in dtypes.HALVES:
        need_dtype(x, weight.dtype)
    return x.typed(x.dtype)


def by_channel(x: Any, weight: Any, at: int = 1, argument: str = "num_features") -> Form:
    x = tensor(x)
    if type(weight) is Form and weight.shape and x.shape:
        need_size(x, x.shape[at], weight.shape[0], "channels", argument)
    return _normalised(x, weight)


@describes("instance_norm", "torch.nn.functional.")
def _instance_norm(x: Any, *others: Any, **options: Any) -> Form:
    """Its statistics may have any dtype."""
    return _batch_norm(x, *map(_untyped, others), **{key: _untyped(each) for key, each in options.items()})


def _untyped(given: Any) -> Any:
    return given.typed("") if type(given) is Form else given


@describes("rms_norm")
def _rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Form:
    return layer_norm(x, normalized_shape, _untyped(weight))


@describes("batch_norm", "torch.nn.functional.")
def _batch_norm(
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    *others: Any,
    **options: Any,
) -> Form:
    if tensor(x).shape == (0,):
        return tensor(x)
    need_rank(tensor(x), *range(2, 9))
    return by_channel(x, weight if running_mean is None else running_mean)


@describes("group_norm")
def group_norm(x: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 0) -> Form:
    x = tensor(x)
    need_rank(x, *range(2, 9))
    result = by_channel(x, weight, 1, "num_channels")
    channels = x.shape[1] if x.shape else None
    if isinstance(channels, int) and isinstance(num_groups, int) and num_groups and channels % num_groups:
        refuse(f"has {num_groups} groups, which do not divide the {channels} channels of {x}", x)
    return result


@describes("layer_norm")
def layer_norm(x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 0) -> Form:
    x, wanted = tensor(x), sizes((normalized_shape,))
    if len(wanted) == 1 and x.shape != ():
        need_size(x, x.width, wanted[0], "features", "normalized_shape")
    elif x.shape is not None and (
        len(x.shape) < len(wanted) or any(map(differ, x.shape[::-1], wanted[::-1]))
    ):
        refuse(f"takes a shape that ends in {show(wanted)} but gets {x}", x)
    result = _normalised(x, weight)
    return result.widened(wanted[-1], x.dtype) if x.shape is None and wanted else result
