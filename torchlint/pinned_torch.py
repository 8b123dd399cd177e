"""The torch version that a project's requirements hold it to. Nothing here is executed."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from torchlint.config import decode_text
from torchlint.knowledge.versions import CURRENT_TORCH, TorchVersion, releases

_ROOT_MARKERS = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")
_SIZE_LIMIT = 1_000_000
_NAME = r"(?:[\w-]+::)?(?:py)?torch(?:-cpu|-gpu)?(?![\w.-])"
_REQUIREMENT = re.compile(rf"{_NAME}\s*(?:\[[^\]]*\])?\s*\(?([^;#@]*)", re.IGNORECASE)
_LIST_OF_REQUIREMENTS = re.compile(
    r"(.*(requirements?|constraints).*\.(txt|in))|(env|conda).*\.ya?ml", re.IGNORECASE
)
_WHEEL = re.compile(r"(?:^|/)torch-(\d+\.\d+\.\d+)\S*\.whl")
_CLAUSE = re.compile(r"(===|[=!<>~]=|[<>=^~])?\s*v?(\d{1,4}(?:\.\d{1,4}){0,2})(\.?\*)?[^\s,]*")


class Pin(NamedTuple):
    version: TorchVersion
    """The newest torch that the requirements allow."""
    path: str


def pinned_torch(directory: str) -> Pin | None:
    """The cap on torch in the nearest folder whose requirements name it, up to the project's root."""
    return _search(os.path.abspath(directory))


def forget_pins() -> None:
    """Read the requirements afresh, for processes that outlive an edit of them."""
    _search.cache_clear()


@cache
def _search(directory: str) -> Pin | None:
    names = _listing(directory)
    files = [name for name in names if _reader(name)]
    if "requirements" in names:
        folder = _listing(os.path.join(directory, "requirements"))
        files += [os.path.join("requirements", name) for name in folder if name.endswith((".txt", ".in"))]
    found = {path: list(_constraints(path)) for path in (os.path.join(directory, name) for name in files)}
    if any(found.values()):
        # Several caps are variants (CPU and GPU, oldest and newest), and a bare `torch` defers to them.
        pins = [Pin(cap, path) for path, specs in found.items() for spec in specs if (cap := _cap(spec))]
        return max(pins, key=lambda pin: pin.version, default=None)
    parent = os.path.dirname(directory)
    at_root = any(marker in names for marker in _ROOT_MARKERS)
    # Without a marker, stop below the home and temporary folders, whose files belong to no project.
    outside = parent in (directory, os.path.expanduser("~")) or os.path.dirname(parent) == parent
    if at_root or outside or _is_shared(parent):
        return None
    return _search(parent)


def _is_shared(directory: str) -> bool:
    try:
        return bool(os.stat(directory).st_mode & 0o1000)  # the sticky bit
    except OSError:
        return True


def _listing(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def _reader(name: str) -> Callable[[str], Iterable[str]] | None:
    if _LIST_OF_REQUIREMENTS.fullmatch(name):
        return _from_lines
    return {
        "pyproject.toml": _from_toml,
        "Pipfile": _from_toml,
        "setup.py": _from_setup_script,
        "setup.cfg": _from_setup_config,
    }.get(name)


def _constraints(path: str) -> Iterable[str]:
    """The version constraint of each requirement on torch. An unreadable file has none."""
    try:
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            text = decode_text(file.read(_SIZE_LIMIT))
        reader = _reader(os.path.basename(path)) or _from_lines
        return list(reader(text)) if "torch" in text.lower() else []
    except (OSError, ValueError, SyntaxError, RecursionError):
        return []


def _from_lines(text: str) -> Iterator[str]:
    """Requirement files, and the lists of a conda environment."""
    for line in (line for line in text.splitlines() if "torch" in line.lower()):
        entry = re.split(r"#|\s--", line)[0].strip().removeprefix("- ").strip(" '\"\\")
        if wheel := _WHEEL.search(entry):
            yield f"=={wheel[1]}"
        elif (match := _REQUIREMENT.match(entry)) and re.match(r"$|[=<>~!\d]", match[1]):
            # Conda puts a build string after the version: `pytorch=1.4.0=py3.7_0`, `pytorch 1.4.0 0`.
            yield re.sub(r"(?<=[\d*])(=|\s+)\w\S*\s*$", "", match[1].strip(" )"))


def _from_setup_config(text: str) -> Iterator[str]:
    return _from_lines(re.sub(r"(?m)^install_requires\s*=", "", text))


def _from_setup_script(text: str) -> Iterator[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
    for node in ast.walk(tree):
        for item in node.elts if isinstance(node, (ast.List, ast.Tuple)) else ():
            if isinstance(item, ast.Constant) and isinstance(item.value, str):
                # A bare word may be a keyword or a package name, and caps nothing anyway.
                yield from filter(None, _from_lines(item.value))


def _from_toml(text: str) -> Iterator[str]:
    import tomli

    document = tomli.loads(text)
    listed = [
        _lookup(document, "project", "dependencies"),
        *_values(_lookup(document, "project", "optional-dependencies")),
        *_values(_lookup(document, "dependency-groups")),
    ]
    for requirements in listed:
        for requirement in requirements if isinstance(requirements, list) else ():
            yield from _from_lines(str(requirement))
    tables = [
        _lookup(document, "tool", "poetry", "dependencies"),
        *(_lookup(group, "dependencies") for group in _values(_lookup(document, "tool", "poetry", "group"))),
        _lookup(document, "packages"),
    ]
    for table in tables:
        entry = _lookup(table, "torch")
        for option in entry if isinstance(entry, list) else [entry]:
            constraint = option if isinstance(option, str) else _lookup(option, "version")
            if isinstance(constraint, str):
                yield constraint


def _lookup(table: object, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _values(table: object) -> list[object]:
    return list(table.values()) if isinstance(table, dict) else []


@cache
def _cap(constraint: str) -> TorchVersion | None:
    """The newest release that pip, poetry or conda would take, or None if there is no upper bound."""
    options = [_CLAUSE.findall(option) for option in re.split(r"\|+", constraint)]
    named = [_padded(_numbers(number)) for clauses in options for _, number, _ in clauses]
    unreleased = (CURRENT_TORCH[0], 9999, 0)
    allowed = [
        version
        for version in (*releases(), *named, unreleased)
        if any(all(_allows(version, *clause) for clause in clauses) for clauses in options)
    ]
    return max(allowed) if allowed and unreleased not in allowed else None


def _allows(version: TorchVersion, operator: str, number: str, wildcard: str) -> bool:
    prefix = _numbers(number)
    bound = _padded(prefix)
    if operator in ("~=", "~", "^"):
        fixed = {"~=": len(prefix) - 1, "~": min(len(prefix), 2), "^": 1 if prefix[0] else 2}[operator]
        return version >= bound and version[:fixed] == bound[:fixed]
    equal = version[: len(prefix)] == prefix if wildcard or operator == "=" else version == bound
    return {
        "!=": not equal,
        "<": version < bound,
        "<=": version <= bound,
        ">": version > bound,
        ">=": version >= bound,
    }.get(operator, equal)


def _numbers(number: str) -> tuple[int, ...]:
    return tuple(map(int, number.split(".")))


def _padded(numbers: tuple[int, ...]) -> TorchVersion:
    major, minor, patch = (*numbers, 0, 0)[:3]
    return major, minor, patch
