"""Composing a Hydra config from its defaults lists, as `hydra/_internal/defaults_list.py` does."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from torchlint.project.config_files import UNKNOWN, parse_yaml
from torchlint.project.interpolation import interpolated, merged, nested

_MOST_FILES = 200
"""For one composition, since lists may include each other over and over."""


class RawConfig(NamedTuple):
    """A config as it is written. `package` is from its `# @package` header."""

    data: Any
    package: str | None = None


class Composition(NamedTuple):
    data: Any
    groups: dict[str, str | None]
    """What was chosen in each group."""


Reader = Callable[[str], RawConfig | None]
"""From a name such as `model/vit`."""


def overrides_in(words: tuple[str, ...]) -> dict[str, str]:
    """`a.b=1`, `+a=1` and `model=vit`."""
    pairs = (word.lstrip("+").partition("=") for word in words if not word.startswith(("-", "~")))
    return {key: value for key, equals, value in pairs if equals}


def parse_value(text: str) -> Any:
    with suppress(ValueError):
        return float(text) if "e" in text and text[:1].isdigit() else parse_yaml(text)
    return text


def compose(read: Reader, name: str, choices: Mapping[str, str], values: Mapping[str, str]) -> Composition:
    """`choices` are for groups, and `values` for dotted keys."""
    composer = _Composer(read, choices)
    # An `override` entry acts on lists that come before it, so the first round only collects them.
    composer.run(name)
    data = composer.run(name)
    for key, text in values.items():
        data = merged(data, nested(key.split("."), parse_value(text)))
    return Composition(interpolated(data), composer.groups)


class _Composer:
    def __init__(self, read: Reader, choices: Mapping[str, str]) -> None:
        self._read = read
        self._given = choices
        self._overridden: dict[str, Any] = {}
        self._left = 0
        self.groups: dict[str, str | None] = {}

    def run(self, name: str) -> Any:
        self._left, self.groups = _MOST_FILES, {}
        parts = list(self._parts(name, "", None))
        for group, option in self._given.items():
            if group not in self.groups:  # as in `+experiment=small`
                parts += self._parts(f"{group}/{option}", group.replace("/", "."), None)
        data: Any = {}
        for package, part in parts:
            data = merged(data, nested([key for key in package.split(".") if key], part))
        return data

    def _parts(self, name: str, usual: str, asked: str | None) -> Iterator[tuple[str, Any]]:
        """Each config that it includes and then itself, unless `_self_` says where, with their packages."""
        self._left -= 1
        name = name.removesuffix(".yaml").removesuffix(".yml")
        stored = self._read(name) if self._left > 0 else None
        if stored is None or not isinstance(stored.data, dict):
            yield from [(asked or usual, UNKNOWN)] if asked or usual else []
            return
        group, package = os.path.dirname(name), asked if asked is not None else usual
        if asked is None and stored.package is not None:
            package = _absolute(stored.package.replace("_group_", group.replace("/", ".")), "")
        own = {key: value for key, value in stored.data.items() if key != "defaults"}
        listed = stored.data.get("defaults")
        entries = listed if isinstance(listed, list) else []
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            if entry == "_self_":
                yield package, own
            elif isinstance(entry, str):
                path, at, target = entry.partition("@")
                yield from self._included(group, package, *posixpath.split(path), target if at else None)
            elif isinstance(entry, dict) and entry:
                yield from self._chosen(group, package, *next(iter(entry.items())))

    def _chosen(self, group: str, package: str, key: object, option: Any) -> Iterator[tuple[str, Any]]:
        *keywords, spelled = str(key).split() or [""]
        path, at, target = spelled.partition("@")
        whole = posixpath.join(group, path).lstrip("/")
        if whole.partition("/")[0] == "hydra":
            return
        if "override" in keywords:
            self._overridden[whole] = option
            return
        option = self._given.get(whole, self._overridden.get(whole, option))
        self.groups[whole] = option if isinstance(option, str) else None
        for each in option if isinstance(option, list) else [option]:
            is_named = isinstance(each, str) and each not in ("???", "null")
            if is_named and ("optional" not in keywords or self._read(f"{whole}/{each}")):
                yield from self._included(group, package, path, each, target if at else None)

    def _included(
        self, group: str, package: str, path: str, option: str, target: str | None
    ) -> Iterator[tuple[str, Any]]:
        name = posixpath.normpath(posixpath.join(group, path, option)).lstrip("/")
        usual = f"{package}.{path.strip('/').replace('/', '.')}".strip(".")
        return self._parts(name, usual, None if target is None else _absolute(target, package))


def _absolute(package: str, parent: str) -> str:
    whole = parent if package == "_here_" else f"{parent}.{package}"
    return whole.rpartition("_global_")[2].strip(".")
