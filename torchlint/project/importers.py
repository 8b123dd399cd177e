"""What the files around a given one do to it. Only the safety of a fix may depend on who imports it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from torchlint.syntax.source import Source

_ROOT_MARKS = (".git", "pyproject.toml", "setup.py")
_LEVELS_UP = 4
_FILES_SEARCHED = 2_000
_PASSED_OVER = ("venv", "env", "node_modules", "__pycache__")
_FILLERS = {"py", "s"}
"""The words of `"%s.py"`, which name no module."""
LOADERS = ("import_module", "__import__", "spec_from_file_location", "run_path", "run_module")
"""They import what a string names."""
DEFAULT_SETTERS = ("set_default_device", "set_default_tensor_type")


class Files(Protocol):
    def entries(self, folder: str, /) -> Mapping[str, str]: ...

    def imported_words(self, path: str, /) -> frozenset[bytes]: ...

    def source(self, path: str, /) -> tuple[str, Source | None]: ...


def has_importer(disk: Files, path: str) -> bool:
    module = os.path.dirname(path) if os.path.basename(path) == "__init__.py" else path.removesuffix(".py")
    package, name = os.path.split(module)
    if not path.endswith(".py") or not name.isidentifier():
        return False
    for file in islice(_files_around(disk, package), _FILES_SEARCHED):
        if file != path and _may_import(disk, file, package, name):
            return True
    return False


def naming_a_default_device(disk: Files, path: str) -> list[str]:
    """The other files around it that spell one of `DEFAULT_SETTERS`."""
    around = islice(_files_around(disk, os.path.dirname(path)), _FILES_SEARCHED)
    setters = {each.encode() for each in DEFAULT_SETTERS}
    return [file for file in around if file != path and not setters.isdisjoint(disk.imported_words(file))]


def _may_import(disk: Files, file: str, package: str, name: str) -> bool:
    words, folder = disk.imported_words(file), os.path.dirname(file)
    is_named = name.encode() in words
    is_on_disk = f"{name}.py" in disk.entries(package) or name in disk.entries(package)
    has_loader = is_on_disk and any(each.encode() in words for each in LOADERS)
    if not is_named and not has_loader:
        return False
    has_its_own = folder != package and f"{name}.py" in disk.entries(folder)
    if is_named and not has_its_own and file.endswith(".ipynb"):
        return True  # also by `%run`
    source, outer = disk.source(file)[1], os.path.basename(package)
    if source is None:
        return not has_its_own
    if any(_may_mean(each.split("."), outer, name, has_its_own) for each in _imported_names(source.tree)):
        return True
    return any(_may_load(call, outer, name) for call in source.calls_to(LOADERS))


def _may_load(call: ast.Call, package: str, name: str) -> bool:
    """A computed name may be any in the package that it spells out, or else any at all."""
    given = [*call.args, *(each.value for each in call.keywords)]
    target = given[-1:] if "spec_from" in ast.unparse(call.func) else given[:1]
    texts = (getattr(node, "value", None) for each in target for node in ast.walk(each))
    words = {word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)}
    is_computed = not all(isinstance(each, ast.Constant) for each in target)
    is_within = (
        package in words or any(name.startswith(each) for each in words - _FILLERS) or words <= _FILLERS
    )
    return name in words or (is_computed and is_within)


def _imported_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            module = getattr(node, "module", None)
            yield from (f"{module}.{alias.name}" if module else alias.name for alias in node.names)


def _may_mean(parts: list[str], package: str, name: str, has_its_own: bool) -> bool:
    return (parts[0] == name and not has_its_own) or f".{package}.{name}." in f".{'.'.join(parts)}."


def _files_around(disk: Files, folder: str) -> Iterator[str]:
    """The nearest first, up to the project's root, or else to the top of the package."""
    above = [folder]
    while len(above) <= _LEVELS_UP and not any(mark in disk.entries(above[-1]) for mark in _ROOT_MARKS):
        above.append(os.path.dirname(above[-1]))
    if not any(mark in disk.entries(above[-1]) for mark in _ROOT_MARKS):
        above = [folder, *(outer for inner, outer in pairwise(above) if "__init__.py" in disk.entries(inner))]
    pending = [(each, 0) for each in dict.fromkeys(above)]
    for current, depth in pending:
        for name, kind in sorted(disk.entries(current).items()):
            path = os.path.join(current, name)
            if kind == "f" and name.endswith((".py", ".ipynb")):
                yield path
            elif (
                kind == "d"
                and depth < 2
                and path not in above
                and name.isidentifier()
                and name not in _PASSED_OVER
            ):
                pending.append((path, depth + 1))
