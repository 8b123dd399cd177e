"""The values of short tensors that are computed from numbers alone, as widths and drop rates are."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.forms import Form

Numbers = tuple[float, ...]

_LONGEST = 512
_ON_EACH: dict[str, Callable[..., float]] = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv,
    "divide": operator.truediv, "Pow": math.pow, "pow": math.pow, "log": math.log, "round": round,
    "ceil": math.ceil, "floor": math.floor, "int": int, "long": int, "float": float,
}  # fmt: skip


def computed(name: str, args: list[Any], result: Form) -> Numbers | None:
    """Each argument is a number, or the numbers of a list or a tensor."""
    length = result.shape[0] if result.shape else None
    if not isinstance(length, int) or len(result.dims) != 1 or length > _LONGEST or None in args:
        return None
    try:
        found = _values(name.rpartition(".")[2], args, length)
        if found is None or len(found) != length or result.dtype not in (dtypes.FLOAT, *dtypes.INTEGERS):
            return None
        # Rounding may hang on the last bit, so the floats must be torch's own.
        return tuple(int(each) if result.dtype != dtypes.FLOAT else _single(each) for each in found)
    except (ArithmeticError, TypeError, ValueError):
        return None


def _single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _values(name: str, args: list[Any], length: int) -> list[float] | None:
    match name, args:
        case "arange", _:
            start, _, step = (0, *args, 1)[-3:] if len(args) == 1 else (*args, 1)[:3]
            return [start + at * step for at in range(length)]
        case "linspace", [start, end, *_]:
            return [start + (end - start) * at / max(length - 1, 1) for at in range(length)]
        case "tensor", [tuple() as listed]:
            return list(listed)
        case "diff", [tuple() as listed]:
            return [after - before for before, after in pairwise(listed)]
    columns = (each if type(each) is tuple else (each,) * length for each in args)
    return [_ON_EACH[name](*row) for row in zip(*columns, strict=True)] if name in _ON_EACH else None
