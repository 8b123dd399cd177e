"""Torch's error messages, and the rules that find their causes. The data is in `errors.toml`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import tomli


@dataclass(frozen=True)
class KnownError:
    """The fields are described at the top of `errors.toml`."""

    wordings: tuple[re.Pattern[str], ...]
    meaning: str
    next_step: str
    rules: tuple[str, ...]
    raised_in: re.Pattern[str] | None
    wrapped_by: re.Pattern[str] | None
    at_cause: bool
    passes_on: bool
    certain: bool
    torch: str | None


@cache
def known_errors() -> tuple[KnownError, ...]:
    table = tomli.loads(files("torchlint.knowledge").joinpath("errors.toml").read_text(encoding="utf-8"))

    def wordings(listed: str | list[str]) -> list[str]:
        return list(table["wordings"][listed]) if isinstance(listed, str) else listed

    return tuple(
        KnownError(
            wordings=tuple(re.compile(wording, re.IGNORECASE) for wording in wordings(row["wordings"])),
            meaning=" ".join(row["meaning"].split()),
            next_step=" ".join(row["next"].split()),
            rules=tuple(row["rules"]),
            raised_in=re.compile(row["raised-in"]) if "raised-in" in row else None,
            wrapped_by=re.compile(row["wrapped-by"]) if "wrapped-by" in row else None,
            at_cause=row.get("at-cause", False),
            passes_on=row.get("passes-on", False),
            certain=row.get("certain", True),
            torch=row.get("torch"),
        )
        for row in table["error"]
    )
