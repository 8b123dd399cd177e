"""OmegaConf's merging and its `${...}`."""

from __future__ import annotations

import re
from typing import Any

from torchlint.project.config_files import MAX_DEPTH, UNKNOWN

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_LONGEST = 1_000
_Keys = tuple[Any, ...]


def merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return base if over == "???" and base is not None else over
    return {**base, **{key: merged(base.get(key), value) for key, value in over.items()}}


def nested(keys: list[str], value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value


def interpolated(root: Any) -> Any:
    """What only a resolver such as `oc.env` knows, what is missing and what refers to itself is unknown."""
    done: dict[_Keys, Any] = {}

    def resolve(keys: _Keys, node: Any) -> Any:
        if keys not in done:
            done[keys] = UNKNOWN
            if len(keys) > MAX_DEPTH or node == "???":
                return UNKNOWN
            if isinstance(node, dict):
                node = {key: resolve((*keys, key), item) for key, item in node.items()}
            elif isinstance(node, list):
                node = [resolve((*keys, key), item) for key, item in enumerate(node)]
            elif isinstance(node, str):
                node = expand(keys, node)
            done[keys] = node
        return done[keys]

    def expand(keys: _Keys, text: str) -> Any:
        for _ in range(MAX_DEPTH):
            if not (match := _REFERENCE.search(text)):
                return text
            value = look_up(keys, match[1].strip())
            if match[0] == text:
                return value
            if not isinstance(value, (str, int, float)) or len(text) > _LONGEST:
                break
            text = f"{text[: match.start()]}{value}{text[match.end() :]}"
        return UNKNOWN

    def look_up(here: _Keys, path: str) -> Any:
        dots = len(path) - len(path.lstrip("."))
        keys, node = (), root
        for key in (*(here[:-dots] if dots else ()), *re.findall(r"[^.\[\]]+", path)):
            if isinstance(node, str):
                node = resolve(keys, node)
            if isinstance(node, list) and str(key).isdecimal() and int(key) < len(node):
                key = int(key)
            elif not isinstance(node, dict) or key not in node:
                return UNKNOWN
            keys, node = (*keys, key), node[key]  # type: ignore[assignment]
        return resolve(keys, node)

    return resolve((), root)
