"""The YAML, JSON and TOML files that a script loads, as plain data. Nothing in them is run."""

from __future__ import annotations

import json
from functools import cache
from typing import Any

from torchlint.project.text_files import decode_text

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
"""With each alias counted as all that it stands for."""
MAX_DEPTH = 100

UNKNOWN = ...
"""In place of a value that only a tag or a resolver would give."""


class UnreadableConfigError(Exception):
    """The message is the cause."""


def parse_config(path: str, data: bytes) -> Any:
    if len(data) > MAX_BYTES:
        raise UnreadableConfigError(f"it has {len(data):,} bytes, and the limit is {MAX_BYTES:,}")
    try:
        text = decode_text(data)
        if path.endswith(".toml"):
            import tomli

            return tomli.loads(text)
        return json.loads(text) if path.endswith(".json") else parse_yaml(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableConfigError(" ".join(str(error).split())[:200]) from None


def parse_yaml(text: str) -> Any:
    """Raises `ValueError`."""
    import yaml

    try:
        _check_size(text)
        return yaml.load(text, _loader())
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{error.problem} at line {mark.line + 1}" if mark else error) from None  # type: ignore[attr-defined]


@cache
def _loader() -> Any:
    import yaml

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_constructor(None, lambda *_: UNKNOWN)
    return loader


def _check_size(text: str) -> None:
    """From the parser's events, before anything is built."""
    import yaml

    total, sizes = 0, dict[object, int]()
    opened: list[tuple[object, int]] = []
    for event in yaml.parse(text, _loader()):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise ValueError("it holds itself")
            total += sizes.get(event.anchor, 0)
        total += 1
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise ValueError(f"it is past the limits of {MAX_VALUES:,} values and {MAX_DEPTH} levels")
