"""What the rules of this package say of ranks alone, for those who know no sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torchlint.shapes import table
from torchlint.shapes.forms import Form, Many, MismatchError, Opaque
from torchlint.shapes.sizes import symbol

_HIGHEST_TRIED = 4
_NO_SIZES = ("dtype", "device")


class AtLeast(int):
    """A tensor with this many axes, or more."""


def of_rank(rank: int | None) -> Form:
    return Form(None if rank is None else tuple(symbol() for _ in range(rank)))


def result(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Form:
    """Nothing is known of what is not one tensor, or of a call that raises."""
    try:
        made = table.apply(name, args, keywords)
    except MismatchError:
        return Form()
    return made if type(made) is Form else Form()


def least_rank(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> int:
    """That of the result for the smallest arguments that torch takes. An unknown rank is an `AtLeast`."""
    if name == "getitem" and len(args) == 2:  # an index of one number takes an axis and gives none
        parts = args[1] if type(args[1]) is tuple else (args[1],)
        args = [args[0], tuple(Opaque() if type(each) in (Form, AtLeast) else each for each in parts)]
    for floor in range(_HIGHEST_TRIED + 1):
        named = {key: _smallest(each, floor) for key, each in keywords.items() if key not in _NO_SIZES}
        try:
            made = table.apply(name, [_smallest(each, floor) for each in args], named)
        except MismatchError:
            continue
        first = made[0] if type(made) in (tuple, Many) and made else made
        return len(first.shape or ()) if type(first) is Form else 0
    return 0


def _smallest(given: Any, floor: int) -> Any:
    if type(given) is AtLeast:
        return of_rank(max(given, floor))
    if type(given) is Opaque:
        return given.size
    if type(given) in (tuple, Many):
        return tuple(_smallest(each, floor) for each in given)
    return given
