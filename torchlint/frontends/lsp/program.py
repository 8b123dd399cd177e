"""A script or notebook as it stands in the editor: its findings and fixes, in the protocol's terms."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types

from torchlint.frontends.formats.safe_text import valid_unicode
from torchlint.frontends.formats.sources import Sources
from torchlint.frontends.lsp.text import Text
from torchlint.frontends.python_api import check_source, fix_source
from torchlint.model.report.diagnostics import Diagnostic, FixSummary, RelatedLocation
from torchlint.project.config import Settings

FIX_ALL = "source.fixAll.torchlint"

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "advice": types.DiagnosticSeverity.Information,
}


@dataclass(frozen=True)
class Buffer:
    """A script's text, or one code cell's."""

    uri: str
    text: Text


@dataclass(frozen=True)
class Program:
    path: str
    parts: Mapping[int | None, Buffer]
    """By cell number. A script is the one part `None`."""
    settings: Settings
    encoding: str

    def diagnostics(self) -> dict[str, list[types.Diagnostic]]:
        by_uri: dict[str, list[types.Diagnostic]] = {part.uri: [] for part in self.parts.values()}
        for found in self._check(with_changes=False):
            by_uri[self._part(found).uri].append(self._diagnostic(found))
        return by_uri

    def quick_fixes(self, uri: str, selection: types.Range) -> Iterator[types.CodeAction]:
        for found in self._check(with_changes=True):
            if not found.fix or not found.fix.changes or self._part(found).uri != uri:
                continue
            if found.line - 1 <= selection.end.line and selection.start.line <= found.end_line - 1:
                caution = "" if found.fix.safe else " (unsafe: review the result)"
                yield types.CodeAction(
                    title=valid_unicode(f"{found.code}: {found.fix.message}{caution}"),
                    kind=types.CodeActionKind.QuickFix,
                    diagnostics=[self._diagnostic(found)],
                    is_preferred=found.fix.safe,
                    edit=self._edit(found.fix),
                )

    def fix_all(self) -> types.CodeAction | None:
        fixed = fix_source(self.stored(), path=self.path, settings=self.settings).text
        cells = [] if None in self.parts else json.loads(fixed)["cells"]
        changes = {
            part.uri: edits
            for cell, part in self.parts.items()
            if (edits := part.text.edits_to(fixed if cell is None else "".join(cells[cell - 1]["source"])))
        }
        if not changes:
            return None
        return types.CodeAction("torchlint: fix all", kind=FIX_ALL, edit=types.WorkspaceEdit(changes=changes))

    def _check(self, with_changes: bool) -> list[Diagnostic]:
        return check_source(self.stored(), path=self.path, settings=self.settings, with_changes=with_changes)

    def stored(self) -> str:
        """What the file would hold if it were saved now."""
        if None in self.parts:
            return self.parts[None].text.content
        cells = [
            {"cell_type": "code", "metadata": {}, "source": self.parts[number].text.content}
            if number in self.parts
            else {"cell_type": "markdown", "metadata": {}, "source": ""}
            for number in range(1, max(filter(None, self.parts), default=0) + 1)
        ]
        return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})

    def _part(self, place: Diagnostic | RelatedLocation) -> Buffer:
        return self.parts.get(place.cell) or next(iter(self.parts.values()))

    def _diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(self._location(place, found), valid_unicode(place.message))
            for place in found.related
        ]
        return types.Diagnostic(
            range=self._part(found).text.span(found.line, found.column, found.end_line, found.end_column),
            message=valid_unicode(found.message),
            severity=_SEVERITIES[found.level],
            code=found.code,
            source="torchlint",
            related_information=related or None,
        )

    def _location(self, place: RelatedLocation, found: Diagnostic) -> types.Location:
        if place.path == found.path:
            part = self._part(place)
        else:  # other files were analysed as they are on disk
            lines = Sources().cells(place.path).get(None, [])
            part = Buffer(Path(os.path.abspath(place.path)).as_uri(), Text("\n".join(lines), self.encoding))
        start = part.text.position(place.line, place.column)
        return types.Location(part.uri, types.Range(start, start))

    def _edit(self, fix: FixSummary) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = defaultdict(list)
        for change in fix.changes:
            part = self.parts[change.cell]
            span = part.text.span(change.line, change.column, change.end_line, change.end_column)
            changes[part.uri].append(types.TextEdit(span, part.text.with_line_ends(change.text)))
        return types.WorkspaceEdit(changes=dict(changes))
