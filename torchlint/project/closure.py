"""All the project's modules that importing a file runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.project.imports import ImportResolver, ProjectModule
from torchlint.project.outlines import Outline
from torchlint.syntax.source import Source

MOST_MODULES = 400
MOST_CHARACTERS = 2_000_000
"""Each is parsed once, which a run over one file must wait for."""


def imported_modules(imports: ImportResolver, checked: Source) -> list[tuple[ProjectModule, Outline]]:
    """The nearest first. A package that imports by name is taken to import all that is in it."""
    found: list[tuple[ProjectModule, Outline]] = []
    seen: set[ProjectModule] = set()
    pending = list(_imported_by(imports, checked))
    room = MOST_CHARACTERS
    for module in pending:
        if module is None or module in seen or len(found) >= MOST_MODULES or room < 0:
            continue
        seen.add(module)
        outline = imports.outline(module)
        if outline is None:
            continue
        found.append((module, outline))
        room -= outline.characters
        pending += _imported_by(imports, outline.importer)
        if module.directory is not None and outline.imports_by_name:
            pending += submodules(imports, module).values()
    return found


def submodules(imports: ImportResolver, package: ProjectModule) -> dict[str, ProjectModule]:
    listed = imports.listing(package.directory, r"^[^_.].*(/|\.py)$") if package.directory else {}
    names = sorted(name.removesuffix(".py") for name in listed)
    children = ((name, imports.child(package, name)) for name in names)
    return {name: child for name, child in children if child is not None and child.file is not None}


def modules_in_folders(imports: ImportResolver, package: ProjectModule) -> Iterator[str]:
    """As `vit.small`, for each folder in the package that does no more than group files."""
    for name in sorted(imports.listing(package.directory, r"^[^_.].*/$") if package.directory else ()):
        folder = imports.child(package, name)
        outline = imports.outline(folder) if folder else None
        if folder is not None and not (outline and outline.characters):
            yield from (f"{name}.{child}" for child in submodules(imports, folder))


def _imported_by(imports: ImportResolver, source: Source) -> Iterator[ProjectModule | None]:
    for alias in source.nodes(ast.alias):
        statement = source.parent(alias)
        parts, level = alias.name.split("."), 0
        if isinstance(statement, ast.ImportFrom):
            parts, level = [*filter(None, (statement.module or "").split(".")), *parts], statement.level
        module = imports.relative(level, source) if level else imports.absolute(parts.pop(0), source)
        yield module
        for part in parts:
            module = module and imports.child(module, part)
            yield module
