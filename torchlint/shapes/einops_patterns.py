"""`rearrange`, `reduce` and `repeat` of einops."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from torchlint.shapes.forms import Dims, Form, UnknownError, refuse, size, tensor
from torchlint.shapes.sizes import Size, differ, product, quotient, symbol
from torchlint.shapes.table import describes

_REST = "..."


@lru_cache(maxsize=512)
def _groups(side: str) -> list[list[str]]:
    """The names for each axis. A bare `...` stays a group of its own, with no other name beside it."""
    found = re.findall(r"\(([^()]*)\)|([^\s()]+)", side)
    return [[single] if single else [*inner.split(), "1"] for inner, single in found]


@describes("rearrange repeat", "einops.", keeps_dtype=True)
def rearrange(x: object, pattern: Any, /, **lengths: Any) -> Form:
    if type(pattern) is not str or pattern.count("->") != 1:
        raise UnknownError
    x = tensor(x)
    left, right = map(_groups, pattern.split("->"))
    known = {name: (size(given),) for name, given in lengths.items()}
    named: dict[str, Dims] = {**known, **_read(x, left, {name: each for name, (each,) in known.items()})}
    shape: list[Size] = []
    for group in right:
        if _REST in group and _REST not in named:
            raise UnknownError
        parts = [
            each for name in group for each in named.get(name, (int(name) if name.isdigit() else symbol(),))
        ]
        shape += parts if group == [_REST] else [product(parts)]
    return x.part(shape)


def _read(x: Form, groups: list[list[str]], given: dict[str, Size]) -> dict[str, Dims]:
    if x.shape is None:
        return {}
    found: dict[str, Dims] = {}
    shape, spare = list(x.shape), len(x.shape) - len(groups) + 1
    if [_REST] in groups and spare >= 0:
        at = groups.index([_REST])
        found[_REST], shape[at : at + spare] = tuple(shape[at : at + spare]), []
    groups = [group for group in groups if group != [_REST]]
    if len(groups) != len(shape):
        refuse(f"names {len(groups)} axes but gets {x}", x)
    for group, length in zip(groups, shape, strict=True):
        fixed = product(int(name) if name.isdigit() else given.get(name, 1) for name in group)
        open_names = [name for name in group if not name.isdigit() and name not in given]
        rest = quotient(length, fixed)
        is_odd = rest is None and isinstance(length, int) and isinstance(fixed, int)
        if is_odd or (not open_names and differ(length, fixed)):
            refuse(f"cannot split an axis of {length} by {fixed}, in {x}", x)
        if len(open_names) == 1 and rest is not None:
            found[open_names[0]] = (rest,)
    return found


@describes("reduce", "einops.")
def reduce(x: object, pattern: Any, reduction: Any, **lengths: Any) -> Form:
    result = rearrange(x, pattern, **lengths)
    return result if reduction in ("mean", "max", "min") else result.typed("")


def elementary_axes(
    x: Form, pattern: str, lengths: dict[str, Any]
) -> tuple[dict[str, int], list[str], list[str]]:
    """The size of each named axis, and their order on each side. A number is an axis of its own."""
    left, right = map(_groups, pattern.split("->"))
    given = {name: size(each) for name, each in lengths.items() if name != "reduction"}
    named = {name: (each,) for name, each in given.items()} | _read(x, left, given)
    sizes: dict[str, int] = {}

    def spelled(groups: list[list[str]], side: str) -> list[str]:
        found = []
        for at, name in enumerate(name for group in groups for name in group if name != "1"):
            for part, length in enumerate((int(name),) if name.isdigit() else named.get(name, (symbol(),))):
                if not isinstance(length, int):
                    raise UnknownError
                found.append(f"{side}{at}" if name.isdigit() else f"{name} {part}")
                sizes[found[-1]] = length
        return found

    return sizes, spelled(left, "<"), spelled(right, ">")
