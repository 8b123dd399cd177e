"""Dtypes by torch's names. `FLOATING` is any of the floats, and an empty name is any dtype at all."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

BOOL, LONG, FLOAT, DOUBLE, FLOATING = "bool", "int64", "float32", "float64", "floating"
HALVES = ("float16", "bfloat16")
INTEGERS = ("uint8", "int8", "int16", "int32", LONG)
FLOATS = (*HALVES, FLOAT, DOUBLE, FLOATING)
CASTS = {
    "bool": BOOL, "byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": LONG,
    "half": "float16", "bfloat16": "bfloat16", "float": FLOAT, "double": DOUBLE,
}  # fmt: skip
"""The methods that convert. `torch.long` and `torch.LongTensor` go by the same words."""
_KNOWN = {BOOL, *INTEGERS, *FLOATS}


def named(word: str) -> str:
    """For the last part of `torch.float32`, `torch.half` or `torch.cuda.FloatTensor`."""
    word = word.removesuffix("Tensor").lower()
    return word if word in _KNOWN else CASTS.get(word, "")


def kind(dtype: str) -> int:
    """0 for bool, 1 for an integer, 2 for a float."""
    return 2 if dtype in FLOATS else int(dtype != BOOL)


def is_whole(dtype: str) -> bool:
    return dtype == BOOL or dtype in INTEGERS


def floated(dtype: str) -> str:
    return FLOAT if is_whole(dtype) else dtype


def differ(one: str, other: str) -> bool:
    if not one or not other or one == other:
        return False
    return FLOATING not in (one, other) or kind(one) != kind(other)


def either(one: str, other: str) -> str:
    return one if one == other else FLOATING if one in FLOATS and other in FLOATS else ""


def wider(one: str, other: str) -> str:
    if one == other or not one or not other:
        return one and other
    if kind(one) != kind(other):
        return max(one, other, key=kind)
    if one in INTEGERS:
        return "int16" if {one, other} == {"uint8", "int8"} else max(one, other, key=INTEGERS.index)
    return DOUBLE if DOUBLE in (one, other) else FLOATING if FLOATING in (one, other) else FLOAT


def promoted(*ranks: Iterable[str]) -> str:
    """Tensors with axes, then those without, then numbers. A later rank counts only if its kind is higher."""
    result = None
    for dtypes in filter(None, map(list, ranks)):
        own = reduce(wider, dtypes)
        if not own:
            return ""
        result = own if result is None or kind(own) > kind(result) else result
    return result or ""
