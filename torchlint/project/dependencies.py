"""The record of what a result rests on, by which a cache tells whether it still holds."""

from __future__ import annotations

from typing import TypedDict


class Dependencies(TypedDict):
    """What the disk answered. Plain data, fit for JSON."""

    entries: dict[str, dict[str, str]]
    files: dict[str, str]
    imported: dict[str, bool]
    """Whether a file has an importer."""
    defaults: dict[str, list[str]]
    """The files around it that may set torch's default device."""


def no_dependencies() -> Dependencies:
    return {"entries": {}, "files": {}, "imported": {}, "defaults": {}}


def add_dependencies(whole: Dependencies, part: Dependencies) -> None:
    for folder, entries in part["entries"].items():
        whole["entries"].setdefault(folder, {}).update(entries)
    whole["files"].update(part["files"])
    whole["imported"].update(part["imported"])
    whole["defaults"].update(part["defaults"])
