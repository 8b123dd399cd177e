"""The default format: each finding with its code, the other lines that matter, and the remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import wrap
from typing import NamedTuple

from torchlint.frontends.formats.safe_text import display_width, position, printable
from torchlint.frontends.formats.sources import Sources
from torchlint.model.report.diagnostics import Diagnostic

CONTEXT_LINES = 1
MAX_SPAN_LINES = 4
MAX_LINE_CHARACTERS = 160
TAB = "    "

_FOLDED = ("deprecated-api",)
"""The rules whose equal findings in a file are one entry."""
_TEXT_WIDTH = 100
_LEVEL_STYLES = {"error": "1;31", "warning": "1;33", "advice": "1;32"}
_BOLD, _GUTTER, _HELP = "1", "1;34", "1;36"


class _Mark(NamedTuple):
    """An underlined part of one line; columns count from 0."""

    line: int
    start: int
    end: int | None
    """`None` runs to the end of the line."""
    label: str
    primary: bool


def render_full(diagnostics: Sequence[Diagnostic], sources: Sources, color: bool) -> str:
    entries: dict[object, list[Diagnostic]] = {}
    for at, found in enumerate(diagnostics):
        entries.setdefault((found.path, found.message) if found.rule in _FOLDED else at, []).append(found)
    return "".join("\n".join(_Report(same, sources, color).lines()) + "\n\n" for same in entries.values())


class _Report:
    def __init__(self, same: list[Diagnostic], sources: Sources, color: bool) -> None:
        diagnostic = self._diagnostic = same[0]
        self._repeats = same[1:]
        self._sources = sources
        self._color = color
        self._style = _LEVEL_STYLES[diagnostic.level]
        last_line = max([diagnostic.end_line, *(related.line for related in diagnostic.related)])
        self._margin = len(str(last_line + CONTEXT_LINES))

    def lines(self) -> Iterator[str]:
        found = self._diagnostic
        title = self._paint(f"{found.level}[{found.code}]", self._style)
        yield f"{title}: {self._paint(printable(found.message), _BOLD)}"
        for (path, cell), marks in self._marks_by_place().items():
            yield from self._excerpt(path, cell, marks)
        if self._repeats:
            places = (
                f"{f'cell {each.cell}:' if each.cell else ''}{each.line}:{each.column}"
                for each in self._repeats
            )
            yield from wrap(f"and {len(self._repeats)} more in this file: {', '.join(places)}", _TEXT_WIDTH)
        yield f"{self._paint('help', _HELP)}: {self._remedy()}"

    def _remedy(self) -> str:
        found = self._diagnostic
        kinds = [each.fix and each.fix.safe for each in (found, *self._repeats)]
        if len(set(kinds)) > 1:
            return (
                f"`--fix` fixes {kinds.count(True)} of them, and `--unsafe-fixes` {kinds.count(False)} more"
            )
        if found.fix is None:
            return f"see `torchlint --explain {found.rule}`"
        how = "fixed by `--fix`" if found.fix.safe else "fixed by `--fix --unsafe-fixes`; review the result"
        return f"{printable(found.fix.message)} ({how})"

    def _marks_by_place(self) -> dict[tuple[str, int | None], list[_Mark]]:
        found = self._diagnostic
        places = {(found.path, found.cell): list(self._primary_marks())}
        for related in found.related:
            mark = _Mark(related.line, related.column - 1, None, related.message, primary=False)
            places.setdefault((related.path, related.cell), []).append(mark)
        return places

    def _primary_marks(self) -> Iterator[_Mark]:
        found = self._diagnostic
        last = max(found.line, found.end_line)
        numbers = range(found.line, last + 1)
        for number in numbers if len(numbers) <= MAX_SPAN_LINES else (found.line, last):
            text = self._sources.line(found.path, found.cell, number) or ""
            start = found.column - 1 if number == found.line else len(text) - len(text.lstrip())
            if number == found.line or text.strip():
                yield _Mark(number, start, found.end_column - 1 if number == last else None, "", primary=True)

    def _excerpt(self, path: str, cell: int | None, marks: list[_Mark]) -> Iterator[str]:
        arrow = " " * self._margin + self._paint("-->", _GUTTER)
        lines = self._sources.cells(path).get(cell, [])
        if not all(1 <= mark.line <= len(lines) for mark in marks):
            for mark in marks:
                if mark is marks[0] or not mark.primary:
                    where = position(path, mark.line, mark.start + 1, cell)
                    yield f"{arrow} {where} {printable(mark.label)}".rstrip()
            return
        yield f"{arrow} {position(path, marks[0].line, marks[0].start + 1, cell)}"
        yield self._gutter()
        previous = None
        for number in _shown_lines(marks, lines):
            if previous is not None and number > previous + 1:
                yield self._paint("...", _GUTTER)
            previous = number
            yield from self._line(number, lines[number - 1], [mark for mark in marks if mark.line == number])
        yield self._gutter()

    def _line(self, number: int, text: str, marks: list[_Mark]) -> Iterator[str]:
        text, dropped = _window(text, marks[0].start if marks else 0)
        yield f"{self._gutter(number)} {_shown(text)}".rstrip()
        for mark in marks:
            start = max(mark.start - dropped, 0)
            end = _end_of_code(text, start) if mark.end is None else max(mark.end - dropped, 0)
            indent = display_width(_shown(text[:start]))
            underline = ("^" if mark.primary else "-") * max(display_width(_shown(text[start:end])), 1)
            labelled = f"{underline} {printable(mark.label)}".rstrip()
            style = self._style if mark.primary else _GUTTER
            yield f"{self._gutter()} {' ' * indent}{self._paint(labelled, style)}"

    def _gutter(self, number: int | None = None) -> str:
        return self._paint(f"{number or '':>{self._margin}} |", _GUTTER)

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._color else text


def _shown_lines(marks: list[_Mark], lines: list[str]) -> list[int]:
    shown = {mark.line for mark in marks}
    for mark in marks:
        if mark.primary:
            around = range(max(mark.line - CONTEXT_LINES, 1), min(mark.line + CONTEXT_LINES, len(lines)) + 1)
            shown.update(number for number in around if lines[number - 1].strip())
    # A gap of one line would take as much room as the line.
    return sorted(shown | {number + 1 for number in shown if number + 2 in shown})


def _window(text: str, focus: int) -> tuple[str, int]:
    """Cut a long line down to the part around `focus`. Also gives how far its columns moved left."""
    if len(text) <= MAX_LINE_CHARACTERS:
        return text, 0
    start = focus - MAX_LINE_CHARACTERS // 4 if focus > MAX_LINE_CHARACTERS // 2 else 0
    end = start + MAX_LINE_CHARACTERS
    before, after = "..." if start else "", "..." if end < len(text) else ""
    return before + text[start:end] + after, start - len(before)


def _end_of_code(text: str, start: int) -> int:
    """Where to stop underlining when only the start is known: at a comment or an enclosing bracket."""
    depth, quote, end = 0, "", len(text)
    for index in range(start, len(text)):
        char = text[index]
        if quote:
            quote = "" if char == quote and text[index - 1] != "\\" else quote
        elif char in "'\"":
            quote = char
        elif char in "([{":
            depth += 1
        elif char in ")]}" and depth:
            depth -= 1
        elif char in ")]}#;":
            end = index
            break
    return len(text[:end].rstrip())


def _shown(text: str) -> str:
    return printable(text.replace("\t", TAB))
