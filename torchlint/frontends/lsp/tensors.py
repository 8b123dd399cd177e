"""Hovers and inlay hints, which show what is known of a tensor."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from lsprotocol import types

from torchlint.engine.jobs import Job, job_for
from torchlint.engine.runtime import with_deep_stack
from torchlint.engine.tensor_notes import TensorNote, tensor_notes
from torchlint.frontends.formats.safe_text import valid_unicode
from torchlint.frontends.lsp.program import Program
from torchlint.frontends.python_api import as_bytes


@lru_cache(maxsize=1)
def _notes_of(job: Job, text: str) -> list[TensorNote]:
    """An editor asks at every rest of the mouse."""
    return with_deep_stack(lambda: tensor_notes(job, as_bytes(text)))


forget = _notes_of.cache_clear


def _placed(program: Program, uri: str) -> Iterator[tuple[types.Range, TensorNote]]:
    for note in _notes_of(job_for(program.path, program.settings), program.stored()):
        part = program.parts.get(note.cell)
        if part is not None and part.uri == uri:
            yield part.text.span(*note.start, *note.end), note


def hover(program: Program, uri: str, at: types.Position) -> types.Hover | None:
    """For the innermost tensor around the position."""
    around = [(span, note) for span, note in _placed(program, uri) if span.start <= at < span.end]
    if not around:
        return None
    start = max(span.start for span, _ in around)
    span, note = min((each for each in around if each[0].start == start), key=lambda each: each[0].end)
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, valid_unicode(note.text)), span)


def hints(program: Program, uri: str, shown: types.Range) -> list[types.InlayHint]:
    return [
        types.InlayHint(span.end, valid_unicode(f": {note.text}"), types.InlayHintKind.Type)
        for span, note in sorted(_placed(program, uri), key=lambda each: each[0].end)
        if note.is_assigned and shown.start <= span.end <= shown.end
    ]
