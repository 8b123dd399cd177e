"""Import names, resolved to the project's own files.

An answer depends on the checked file, the source roots and what is on disk: never on the working
directory or on which other files are checked. Every question put to the disk is recorded.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from torchlint.project.dependencies import Dependencies, no_dependencies
from torchlint.project.disk import FILE, FOLDER, LISTING, Config, Disk
from torchlint.project.importers import has_importer, naming_a_default_device
from torchlint.project.outlines import Outline
from torchlint.project.sys_path import Addition, additions
from torchlint.syntax.document import Document
from torchlint.syntax.source import Source
from torchlint.syntax.vocabulary import is_for_another_framework, speaks_of_torch

__all__ = ["Dependencies", "ImportResolver", "Project", "ProjectModule"]

_REPOSITORY_MARKERS = (".git", ".hg")
_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg")
_LEVELS_WITHOUT_MARKER = 3
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages(?=[/\\]|$)")

# Torch imports most of the standard library, so a project can get away with shadowing only a few names.
_NEVER_LOCAL = (sys.stdlib_module_names | {"torch", "__main__"}) - {
    *("chunk", "cmd", "code", "profile", "sched", "statistics", "test", "trace", "wave")
}
# A file or bare folder of one of these names is a wrapper, a clone or a log folder, and not the library.
_LIBRARIES = frozenset(
    {"accelerate", "apex", "cv2", "deepspeed", "diffusers", "fairscale", "horovod", "ignite", "lightning"}
    | {"matplotlib", "mlflow", "numpy", "onnx", "pandas", "peft", "pytorch_lightning", "scipy", "sklearn"}
    | {"tensorboard", "tensorflow", "timm", "torchaudio", "torchtext", "torchvision", "tqdm", "transformers"}
    | {"wandb", "yaml"}
)


_LAUNCHERS = "^(scripts?|docs)/"


class ProjectModule(NamedTuple):
    """A module has a file, a namespace package a directory, and a regular package both."""

    file: str | None
    directory: str | None


class Project:
    """One for each process. It may live long: each call sees the disk as it is then."""

    def __init__(self) -> None:
        self._disk = Disk()

    def parse(self, document: Document, tree: ast.Module | None = None) -> Source:
        """As `document.parse()`, but a file that is both checked and imported is parsed once.

        `tree` is the parse of a script's text, if the caller has one.
        """
        return self._disk.parse(document, tree)

    def imports_for(self, source: Source, source_roots: Sequence[str] = ()) -> ImportResolver:
        """`source_roots` are absolute."""
        self._disk.refresh()
        return ImportResolver(self._disk, source, source_roots)

    def is_current(self, dependencies: Dependencies) -> bool:
        """Whether the disk still gives the answers that `ImportResolver.dependencies` recorded."""
        return self._disk.is_current(dependencies)


class ImportResolver:
    """The project as one checked file sees it. `importer` is the file that holds the import."""

    def __init__(self, disk: Disk, checked: Source, source_roots: Sequence[str]) -> None:
        self.dependencies = no_dependencies()
        self._disk = disk
        self._checked = checked
        is_nameless = checked.path in ("", "-", "stdin") or checked.path.startswith("<")
        self._checked_file = None if is_nameless else os.path.realpath(checked.path)
        self._source_roots = [os.path.realpath(root) for root in source_roots]
        self._sources: dict[str, Source | None] = {}
        self._search_paths: dict[Source, list[str]] = {}
        self._folders_above: dict[str, list[str]] = {}
        self._portions: dict[ProjectModule, list[str]] = {}

    def absolute(self, name: str, importer: Source) -> ProjectModule | None:
        """A dotted name, or None if it is not the project's."""
        if name.partition(".")[0] in _NEVER_LOCAL:
            return None
        return self._resolve(name, self._search_path(importer), self.file_of(importer))

    def has_importer(self) -> bool:
        """For the checked file. No finding may depend on it."""
        file, known = self._checked_file, self.dependencies["imported"]
        if file is not None and file not in known:
            known[file] = has_importer(self._disk, file)
        return file is not None and known[file]

    def setting_defaults(self) -> list[Source]:
        """The files around the checked one that may set torch's default device."""
        file, known = self._checked_file, self.dependencies["defaults"]
        if file is not None and file not in known:
            known[file] = naming_a_default_device(self._disk, file)
        sources = (self.source(ProjectModule(each, None)) for each in known.get(file or "", ()))
        return [source for source in sources if source is not None]

    def relative(self, level: int, importer: Source) -> ProjectModule | None:
        """The package that `level` leading dots name."""
        folder = self.file_of(importer)
        if folder is None:
            return None
        for _ in range(level):
            folder = os.path.dirname(folder)
        if _INSTALLED.fullmatch(folder):
            return None
        return ProjectModule(
            os.path.join(folder, "__init__.py") if self._is_package(folder) else None, folder
        )

    def child(self, package: ProjectModule, name: str) -> ProjectModule | None:
        if package.directory is None:
            return None
        folders = self._portions.get(package, [package.directory])
        return self._first([module for folder in folders if (module := self._module_in(folder, name))])

    def source(self, module: ProjectModule) -> Source | None:
        """None if it has no file or does not parse. The checked file gives its own `Source`."""
        file = module.file
        if file is None:
            return None
        if file == self._checked_file:
            return self._checked
        if file not in self._sources:
            self.dependencies["files"][sys.intern(file)], self._sources[file] = self._disk.source(file)
        return self._sources[file]

    def outline(self, module: ProjectModule) -> Outline | None:
        """None also for the checked file."""
        if module.file is None or module.file == self._checked_file:
            return None
        digest, outline = self._disk.outline(module.file)
        self.dependencies["files"].setdefault(sys.intern(module.file), digest)
        return outline

    def listing(self, folder: str, pattern: str) -> Mapping[str, str]:
        """As `Disk.matching`. Ask for little, or each new log or checkpoint outdates the cache."""
        self._kind(folder, LISTING + pattern)
        return self._disk.matching(folder, pattern)

    def is_file(self, path: str) -> bool:
        return self._kind(*os.path.split(path)) == FILE

    def config(self, path: str) -> Config:
        found = self._disk.config(path)
        self.dependencies["files"][path] = found.digest
        return found

    def flags_in_use(self) -> set[str]:
        """Those in the shell scripts and the Markdown files around the checked file."""
        found: set[str] = set()
        for outer in self.working_folders():
            inner = (os.path.join(outer, name) for name in self.listing(outer, _LAUNCHERS))
            for folder in (outer, *inner):
                for path in (os.path.join(folder, name) for name in self.listing(folder, r"\.(sh|md)$")):
                    self.dependencies["files"][path] = self._disk.content(path).digest
                    found |= self._disk.flags(path)
        return found

    def working_folders(self) -> list[str]:
        """Where the checked file may be run from: its own folder, and those above it in the project."""
        return self._up_to_root(os.path.dirname(self._checked_file)) if self._checked_file else []

    def may_concern_torch(self) -> bool:
        """Not if it is written for another framework, or has no word of torch's and no project import."""
        checked = self._checked
        if is_for_another_framework(checked):
            return False
        return (
            speaks_of_torch(checked)
            or any(statement.level for statement in checked.nodes(ast.ImportFrom))
            or any(self.absolute(name.partition(".")[0], checked) for name in _imported_names(checked))
        )

    def _resolve(self, name: str, search_path: list[str], importer_file: str | None) -> ProjectModule | None:
        top, *rest = name.split(".")
        found = []
        for folder in search_path:
            module = self._module_in(folder, top)
            if module is None or (rest and module.directory is None):  # `utils/utils.py` is no `utils.io`
                continue
            if rest and module.file is not None and self.child(module, rest[0]) is None:
                continue  # `depth/models/depth` is no `depth.models`
            if self._is_plausible(module, top, folder, importer_file):
                found.append(module)
                if module.file is not None:
                    break
        module = self._first(found) or (self._root_as(top) if rest else None)
        for part in rest:
            module = module and self.child(module, part)
        return module

    def _root_as(self, name: str) -> ProjectModule | None:
        """A repository that imports itself by its own name, and is run from the folder above it."""
        if self._checked_file is None or name in _LIBRARIES:
            return None
        root = self._up_to_root(os.path.dirname(self._checked_file))[-1]
        is_named = name in re.split(r"\W", os.path.basename(root))  # an archive unpacks to `name-main`
        is_repository = any(self._kind(root, marker) for marker in _REPOSITORY_MARKERS)
        return ProjectModule(None, root) if is_named and is_repository else None

    def _is_plausible(self, module: ProjectModule, name: str, folder: str, importer_file: str | None) -> bool:
        if module.directory is None and module.file == importer_file:
            return False
        if name in _LIBRARIES and (
            module.file is None or module.directory is None or self._is_package(folder)
        ):
            return False
        if _INSTALLED.fullmatch(folder):  # an installed package that is being checked sees only itself
            return (self._checked_file or "").startswith(os.path.join(folder, name, ""))
        return True

    def _first(self, found: list[ProjectModule]) -> ProjectModule | None:
        """As in Python, bare folders give way to a file further on, and else form one package."""
        for module in found:
            if module.file is not None:
                return module
        if len(found) > 1:
            self._portions[found[0]] = [module.directory for module in found if module.directory]
        return found[0] if found else None

    def _module_in(self, folder: str, name: str) -> ProjectModule | None:
        directory = os.path.join(folder, name) if self._kind(folder, name) == FOLDER else None
        if directory is not None and self._is_package(directory):
            return ProjectModule(os.path.join(directory, "__init__.py"), directory)
        if self._kind(folder, f"{name}.py") == FILE:
            return ProjectModule(os.path.join(folder, f"{name}.py"), None)
        if directory is None or self._kind(directory, "pyvenv.cfg"):
            return None
        return ProjectModule(None, directory)

    def _search_path(self, importer: Source) -> list[str]:
        """An imported file runs under the checked file's path, and falls back on its own."""
        if importer not in self._search_paths:
            path = [] if importer is self._checked else self._search_path(self._checked)
            path = self._extended([*path, *self._usual_path(importer)], importer)
            for name in _imported_names(importer):
                module = self._resolve(name, path, self.file_of(importer))
                if module is not None and (helper := self._path_helper(module)):
                    path = self._extended(path, helper)
            self._search_paths[importer] = path
        return self._search_paths[importer]

    def _path_helper(self, module: ProjectModule) -> Source | None:
        """The module's source if importing it may extend the path, as `_init_paths` does."""
        if module.file is None or module.file == self._checked_file:
            return None
        content = self._disk.content(module.file)
        self.dependencies["files"].setdefault(sys.intern(module.file), content.digest)
        return self.source(module) if content.mentions_sys_path else None

    def _usual_path(self, source: Source) -> list[str]:
        file = self.file_of(source)
        if file is None:
            return self._source_roots
        own = os.path.dirname(file)
        above = self._up_to_root(own)
        # Inside a package, `import utils` means the top-level one, unless the file runs as a script.
        first = next((folder for folder in above if not self._is_package(folder)), above[-1])
        is_script = source is self._checked and (bool(source.cell_starts) or _has_main_guard(source))
        if first != own and is_script and not any(node.level for node in source.nodes(ast.ImportFrom)):
            first = own
        path = [own, *self._source_roots] if first == own else [*self._source_roots, first]
        for folder in above:
            path.append(folder)
            if self._kind(folder, "src") == FOLDER:
                path.append(os.path.join(folder, "src"))
        if self._is_package(above[-1]):  # a repository that is itself a package
            path.append(os.path.dirname(above[-1]))
        return path

    def _extended(self, path: list[str], source: Source) -> list[str]:
        for folder, first in self._additions(source):
            installed = _INSTALLED.match(folder)
            if not installed or (self._checked_file or "").startswith(os.path.join(folder, "")):
                path = [folder, *path] if first else [*path, folder]
        return list(dict.fromkeys(path))

    def _additions(self, source: Source) -> Iterator[Addition]:
        """A script is run from its own folder or from the project's root."""
        file = self.file_of(source)
        if file is None:
            return
        own = os.path.dirname(self._checked_file or file)
        root = self._up_to_root(own)[-1]
        likely = additions(source, file, own)
        yield from likely
        if likely and root != own:
            for folder, _ in additions(source, file, root):
                if os.path.join(folder, "").startswith(os.path.join(root, "")):
                    yield Addition(folder, first=False)

    def _up_to_root(self, start: str) -> list[str]:
        """The folder and those above it, ending with the project's root."""
        if start not in self._folders_above:
            folders = [start]
            while not any(self._kind(folders[-1], marker) for marker in _REPOSITORY_MARKERS):
                parent = os.path.dirname(folders[-1])
                if parent == folders[-1] or parent in _shared_folders() or _INSTALLED.fullmatch(parent):
                    folders = folders[: self._levels_without_repository(folders)]
                    break
                folders.append(parent)
            self._folders_above[start] = folders
        return self._folders_above[start]

    def _levels_without_repository(self, folders: list[str]) -> int:
        for level, folder in enumerate(folders, 1):
            if any(self._kind(folder, marker) for marker in _PROJECT_MARKERS) and not self._is_package(
                folder
            ):
                return level
        packages = [level for level, folder in enumerate(folders, 1) if self._is_package(folder)]
        return max(packages, default=1) + _LEVELS_WITHOUT_MARKER

    def file_of(self, source: Source) -> str | None:
        return self._checked_file if source is self._checked else source.path

    def _is_package(self, folder: str) -> bool:
        return self._kind(folder, "__init__.py") == FILE

    def _kind(self, folder: str, name: str) -> str:
        # A run keeps the record of every file, and most name the same paths.
        asked = self.dependencies["entries"].setdefault(sys.intern(folder), {})
        kind = asked.get(name)
        if kind is None:
            kind = asked[sys.intern(name)] = self._disk.kind(folder, name)
        return kind


def _has_main_guard(source: Source) -> bool:
    tests = (statement.test for statement in source.tree.body if isinstance(statement, ast.If))
    return any(
        isinstance(node, ast.Constant) and node.value == "__main__"
        for test in tests
        for node in ast.walk(test)
    )


def _imported_names(source: Source) -> Iterator[str]:
    """The modules of absolute imports that could be the project's, in source order."""
    for alias in source.nodes(ast.alias):
        statement = source.parent(alias)
        name = alias.name
        if isinstance(statement, ast.ImportFrom):
            if statement.level or alias is not statement.names[0]:
                continue
            name = statement.module or ""
        if name.partition(".")[0] not in _NEVER_LOCAL:
            yield name


@cache
def _shared_folders() -> frozenset[str]:
    """Folders that hold many projects and belong to none."""
    folders = (os.path.expanduser("~"), os.environ.get("TMPDIR", "/tmp"), "/tmp", "/home", os.sep)
    return frozenset(map(os.path.realpath, folders))
