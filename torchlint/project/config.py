"""Settings, and reading them from `[tool.torchlint]`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torchlint.project.amounts import parse_bytes, parse_shape
from torchlint.project.text_files import read_text_file

LEVELS = ("advice", "warning", "error")
OUTPUT_FORMATS = ("full", "concise", "json", "sarif", "github", "gitlab")

_DTYPES = (
    "",
    "bool",
    "uint8",
    "int32",
    "int64",
    "long",
    "float16",
    "bfloat16",
    "float32",
    "float",
    "float64",
)
_TORCH_VERSION = re.compile(r"current|project|[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})?")


class ConfigError(ValueError):
    """A wrong setting, rule name, config file or baseline. The message says which."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field but `root` is the config key of the same name. Paths and patterns start from `root`."""

    select: Sequence[str] = ("TL",)
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    per_file_ignores: Mapping[str, Sequence[str]] = field(default_factory=dict)
    min_level: str = "advice"
    torch_version: str = "current"
    source_roots: Sequence[str] = ()
    exclude: Sequence[str] | None = None
    extend_exclude: Sequence[str] = ()
    force_exclude: bool = False
    respect_gitignore: bool = True
    unsafe_fixes: bool = False
    baseline: str | None = None
    with_args: str = ""
    gpu_memory: str | None = None
    input_shape: Sequence[str] = ()
    world_size: int | None = None
    root: str = "."

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "root" and value is not None:
                object.__setattr__(self, name, validate(name.replace("_", "-"), value))
        object.__setattr__(self, "root", os.path.abspath(self.root))


def validate(key: str, value: object) -> Any:
    """The value of a config key in its normal form."""
    if key not in _KEYS:
        raise ConfigError(f"unknown key `{key}`{suggestion(key, _KEYS)}")
    try:
        return _KEYS[key](value)
    except TypeError as expected:
        raise ConfigError(f"`{key}` must be {expected}, not {value!r}") from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt word."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean `{by_lower[close[0]]}`?" if close else ""


def read_table(path: str, *, named: bool = False) -> dict[str, Any] | None:
    """The validated keys of a file, by field name, or None if it has no `[tool.torchlint]`.

    A file that the user `named` may also hold the keys at its top level, unless it is a pyproject.toml.
    """
    try:
        text = read_text_file(path)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    # Another tool's broken file is none of our business, and this spares most runs the parser.
    if not named and "torchlint" not in text:
        return None

    import tomli

    try:
        document = tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: invalid TOML: {error}") from None
    tools = document.get("tool")
    table = tools.get("torchlint") if isinstance(tools, dict) else None
    if table is None and named and os.path.basename(path) != "pyproject.toml":
        table = document
    if table is None:
        return None
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: `tool.torchlint` must be a table")
    try:
        return {key.replace("-", "_"): validate(key, value) for key, value in table.items()}
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _strings(value: object) -> tuple[str, ...]:
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) and "\0" not in item for item in value):
        return tuple(value)
    raise TypeError("a list of strings")


def _selectors_by_pattern(value: object) -> dict[str, tuple[str, ...]]:
    try:
        if isinstance(value, Mapping):
            return {pattern: _strings(selectors) for pattern, selectors in value.items()}
    except TypeError:
        pass
    raise TypeError('a table such as {"tests/*" = ["TL202"]}')


def _boolean(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise TypeError("true or false")


def _path(value: object) -> str:
    if isinstance(value, str) and value and "\0" not in value:
        return value
    raise TypeError("a path")


def _command_line(value: object) -> str:
    with suppress(ValueError):
        if isinstance(value, str):
            shlex.split(value)
            return value
    raise TypeError("a string: a command line whose quotes are closed")


def _memory(value: object) -> str:
    if isinstance(value, str) and parse_bytes(value):
        return value
    raise TypeError('a string: a size with its unit, such as "24GB"')


def _shapes(value: object) -> tuple[str, ...]:
    listed = tuple(value) if isinstance(value, (list, tuple)) else (value,)
    parsed = [parse_shape(each) if isinstance(each, str) else None for each in listed]
    if all(each and each[1] in _DTYPES for each in parsed):
        return tuple(map(str, listed))
    raise TypeError('a string: sizes such as "8,3,224,224", or with a dtype "8,512:int64"')


def _count(value: object) -> int:
    if type(value) is int and value > 0:
        return value
    raise TypeError("a whole number above 0")


def _torch_version(value: object) -> str:
    if isinstance(value, str) and _TORCH_VERSION.fullmatch(value):
        return value
    # TOML reads an unquoted 1.10 as 1.1, so a number cannot be trusted.
    raise TypeError('a string: "X.Y", "X.Y.Z", "current" or "project"')


def _one_of(choices: Sequence[str]) -> Callable[[object], object]:
    def check(value: object) -> object:
        if value in choices:
            return value
        raise TypeError(f"one of {', '.join(choices)}")

    return check


RUN_KEYS: dict[str, Callable[[object], object]] = {
    "cache-dir": _path,
    "exit-non-zero-on-fix": _boolean,
    "exit-zero": _boolean,
    "fix": _boolean,
    "jobs": _count,
    "no-cache": _boolean,
    "output-format": _one_of(OUTPUT_FORMATS),
    "statistics": _boolean,
}
"""Keys that speak of a whole run of the command, not of a file."""

_KEYS: dict[str, Callable[[object], object]] = {
    "baseline": _path,
    "exclude": _strings,
    "extend-exclude": _strings,
    "extend-select": _strings,
    "force-exclude": _boolean,
    "gpu-memory": _memory,
    "ignore": _strings,
    "input-shape": _shapes,
    "min-level": _one_of(LEVELS),
    "per-file-ignores": _selectors_by_pattern,
    "respect-gitignore": _boolean,
    "select": _strings,
    "source-roots": _strings,
    "torch-version": _torch_version,
    "unsafe-fixes": _boolean,
    "with-args": _command_line,
    "world-size": _count,
    **RUN_KEYS,
}
