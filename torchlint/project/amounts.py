"""Sizes as users write them: a GPU's memory, and the shape of an input."""

from __future__ import annotations

import re

_BYTES = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([KMGT])i?B?", re.IGNORECASE)
_SHAPE = re.compile(r"[(\[]?((?:[1-9][0-9]{0,8}[,x] ?){0,7}[1-9][0-9]{0,8}),?[)\]]?(?::(\w+))?")
_UNITS = "KMGT"


def parse_bytes(text: str) -> int | None:
    """A card that is sold with 24GB has 24 GiB, so both spellings mean that."""
    match = _BYTES.fullmatch(text.strip())
    return int(float(match[1]) * 1024 ** (_UNITS.index(match[2].upper()) + 1)) if match else None


def parse_shape(text: str) -> tuple[tuple[int, ...], str] | None:
    """With the dtype after a colon, if there is one."""
    match = _SHAPE.fullmatch(text.strip())
    return (tuple(map(int, re.findall("[0-9]+", match[1]))), match[2] or "") if match else None
