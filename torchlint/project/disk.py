"""Folders and parsed files, remembered for as long as they stay the same on disk.

The parser is imported only when it is needed, since a run from a warm cache needs none.
"""

from __future__ import annotations

import copy
import os
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from torchlint.project import importers
from torchlint.project.dependencies import Dependencies
from torchlint.project.text_files import decode_text
from torchlint.syntax.errors import UnreadableError
from torchlint.syntax.limits import MAX_PROGRAM_CHARACTERS
from torchlint.syntax.vocabulary import MENTIONS_SYS_PATH

if TYPE_CHECKING:
    import ast

    from torchlint.project.outlines import Outline
    from torchlint.syntax.document import Document
    from torchlint.syntax.source import Source

FILE, FOLDER, ABSENT = "f", "d", ""
LISTING = "/"
"""Before a pattern, in place of a name among the entries that were asked for: the digest of its matches."""

_KEPT_CHARACTERS = 1_000_000
"""Their trees take some 80 MB, on top of whatever the heaviest file needs."""
_KEPT_PATHS = 50_000
# Some file systems count in whole seconds, so a younger time stamp can hide a second change.
_SETTLED_NS = 2_000_000_000

T = TypeVar("T")


_IMPORT = re.compile(rb"(?:\b|(?<=\\n))(?:from|import|(?<=%)run)[ \t][^(\n]*(?:\([^)]*)?")
"""Also in a notebook's JSON."""


_FLAG = re.compile(rb"(?<!\S)--?[A-Za-z][\w-]*")


class Content(NamedTuple):
    digest: str
    mentions_sys_path: bool


class Config(NamedTuple):
    digest: str
    data: Any = None
    error: str = ""
    package: str | None = None
    """From Hydra's `# @package` header."""


class _Watched(Generic[T]):
    """What `read` gave for each path. A path is looked at again once after each `refresh`."""

    def __init__(self, read: Callable[[str], T]) -> None:
        self._read = read
        self._stamped: dict[str, tuple[object, T]] = {}
        self._fresh: dict[str, T] = {}

    def refresh(self) -> None:
        self._fresh.clear()
        if len(self._stamped) > _KEPT_PATHS:
            self._stamped.clear()

    def get(self, path: str) -> T:
        if path not in self._fresh:
            stamp = _stamp(path)
            known = self._stamped.get(path)
            if known is None or stamp is None or known[0] != stamp:
                known = self._stamped[path] = stamp, self._read(path)
            self._fresh[path] = known[1]
        return self._fresh[path]


class Disk:
    """Paths are absolute. Nothing raises: what cannot be read is absent."""

    def __init__(self) -> None:
        self._folders = _Watched(_list_folder)
        self._contents = _Watched(lambda path: _content(_read(path)))
        self._words = _Watched(lambda path: imported_words(_read(path)))
        self._flags = _Watched(lambda path: frozenset(map(bytes.decode, _FLAG.findall(_read(path) or b""))))
        self._configs = _Watched(_config)
        self._outlines = _Watched(self._outline)
        self._sources: OrderedDict[str, tuple[str, Source | None]] = OrderedDict()
        self._characters = 0

    def refresh(self) -> None:
        self._folders.refresh()
        self._contents.refresh()
        self._words.refresh()
        self._flags.refresh()
        self._configs.refresh()
        self._outlines.refresh()

    def is_current(self, dependencies: Dependencies) -> bool:
        self.refresh()
        for folder, expected in dependencies["entries"].items():
            if any(self.kind(folder, name) != kind for name, kind in expected.items()):
                return False
        if any(importers.has_importer(self, path) != was for path, was in dependencies["imported"].items()):
            return False
        defaults = dependencies["defaults"].items()
        if any(importers.naming_a_default_device(self, path) != were for path, were in defaults):
            return False
        return all(self.content(path).digest == digest for path, digest in dependencies["files"].items())

    def entries(self, folder: str) -> Mapping[str, str]:
        """Each name in the folder, as `FILE` or `FOLDER`."""
        return self._folders.get(folder)

    def kind(self, folder: str, name: str) -> str:
        if name.startswith(LISTING):
            return _content(ascii(self.matching(folder, name.removeprefix(LISTING))).encode()).digest
        return self.entries(folder).get(name, ABSENT)

    def matching(self, folder: str, pattern: str) -> dict[str, str]:
        """The entries in which the pattern is found, in any case. It sees a folder's name end in `/`."""
        search = re.compile(pattern, re.IGNORECASE).search
        entries = sorted(self.entries(folder).items())
        return {name: kind for name, kind in entries if search(f"{name}/" if kind == FOLDER else name)}

    def config(self, path: str) -> Config:
        return self._configs.get(path)

    def content(self, path: str) -> Content:
        return self._contents.get(path)

    def flags(self, path: str) -> frozenset[str]:
        """The words in a file that look like options of a command."""
        return self._flags.get(path)

    def imported_words(self, path: str) -> frozenset[bytes]:
        return self._words.get(path)

    def outline(self, path: str) -> tuple[str, Outline | None]:
        """As `source`."""
        return self._outlines.get(path)

    def _outline(self, path: str) -> tuple[str, Outline | None]:
        from torchlint.project.outlines import outline_of

        digest, source = self.source(path)
        return digest, outline_of(source) if source else None

    def source(self, path: str) -> tuple[str, Source | None]:
        """The digest of the bytes that were parsed, and their program if it parses."""
        from torchlint.syntax.reading import read_document

        known = self._sources.get(path)
        if known is not None and known[0] == self.content(path).digest:
            self._sources.move_to_end(path)
            return known
        data = _read(path)
        try:
            source = None if data is None else read_document(path, data).parse()
        except UnreadableError:
            source = None
        return self._keep(path, _content(data).digest, source)

    def parse(self, document: Document, tree: ast.Module | None) -> Source:
        """Parse a checked file, so that it is parsed only once if it is also imported."""
        path = os.path.realpath(document.path)
        digest = _content(document.data).digest
        known_digest, source = self._sources.get(path, ("", None))
        if source is None or known_digest != digest:
            source = document.parse(tree)
        self._keep(path, digest, _under(path, source))
        return _under(document.path, source)

    def _keep(self, path: str, digest: str, source: Source | None) -> tuple[str, Source | None]:
        self._characters += _cost(source)
        if path in self._sources:
            self._characters -= _cost(self._sources.pop(path)[1])
        self._sources[path] = digest, source
        while self._characters > _KEPT_CHARACTERS:
            self._characters -= _cost(self._sources.popitem(last=False)[1][1])
        return digest, source


def _cost(source: Source | None) -> int:
    return 100 + (len(source.text) if source else 0)


def _under(path: str, source: Source) -> Source:
    renamed = copy.copy(source)
    renamed.path = path
    return renamed


def _stamp(path: str) -> object:
    """None if the stamp cannot be relied on."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _list_folder(folder: str) -> dict[str, str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: kind for entry in entries if (kind := _kind(entry))}
    except (OSError, ValueError):
        return {}


def _kind(entry: os.DirEntry[str]) -> str:
    try:
        return FOLDER if entry.is_dir() else FILE if entry.is_file() else ABSENT
    except OSError:  # a loop of links
        return ABSENT


def _read(path: str) -> bytes | None:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > 4 * MAX_PROGRAM_CHARACTERS:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _content(data: bytes | None) -> Content:
    if data is None:
        return Content("", False)
    plain = data.replace(b"\0", b"")  # as good as decoded, if it is UTF-16
    mentions = any(word.encode() in plain for word in MENTIONS_SYS_PATH)
    return Content(blake2b(data, digest_size=12).hexdigest(), mentions)


def _config(path: str) -> Config:
    from torchlint.project.config_files import MAX_BYTES, UnreadableConfigError, parse_config

    data = _read(path)
    digest = _content(data).digest
    if data is None:
        return Config(digest, error=f"it cannot be opened, or has over {MAX_BYTES:,} bytes")
    try:
        parsed = parse_config(path, data)
    except UnreadableConfigError as error:
        return Config(digest, error=str(error))
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)", decode_text(data)[:2000])
    return Config(digest, parsed, package=header[1] if header else None)


def imported_words(data: bytes | None) -> frozenset[bytes]:
    """At least the names in the file's imports, and the calls that `importers` looks for."""
    data = data or b""
    loaders = (
        word for word in map(str.encode, (*importers.LOADERS, *importers.DEFAULT_SETTERS)) if word in data
    )
    return frozenset((*re.findall(rb"\w+", b" ".join(_IMPORT.findall(data))), *loaders))
