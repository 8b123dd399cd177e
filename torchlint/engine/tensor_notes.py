"""The shape, dtype and device of each tensor in a program, for an editor to show."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.engine.jobs import Job
from torchlint.model.core.trace import Trace
from torchlint.model.torch.roles import Tensor
from torchlint.project.imports import Project
from torchlint.semantics.analysis import analyze
from torchlint.shapes.dtypes import FLOATING
from torchlint.shapes.forms import Form
from torchlint.syntax.document import Document
from torchlint.syntax.errors import UnreadableError
from torchlint.syntax.reading import read_document


class TensorNote(NamedTuple):
    """Lines and columns count from 1, as a finding's do."""

    cell: int | None
    start: tuple[int, int]
    end: tuple[int, int]
    text: str
    is_assigned: bool
    """It is the name that an assignment binds."""


def tensor_notes(job: Job, data: bytes) -> list[TensorNote]:
    try:
        document = read_document(job.path, data, job.script)
        source = document.parse()
    except UnreadableError:
        return []
    imports = Project().imports_for(source, job.source_roots)
    if not imports.may_concern_torch():
        return []
    trace = analyze(source, imports, job.target, job.pinned, job.script_arguments)
    notes = list(_notes(trace, document))
    trace.close()
    return notes


def _notes(trace: Trace, document: Document) -> Iterator[TensorNote]:
    for node, form in trace.shapes(everywhere=True).forms.items():
        if not (text := _text(form, _device(trace, node))):
            continue
        user = trace.source.parent(node)
        bound = user.targets if isinstance(user, ast.Assign) and user.value is node else []
        for each in (node, *(target for target in bound if isinstance(target, (ast.Name, ast.Attribute)))):
            span = trace.source.span(each)
            cell, line = document.locate(span.line)
            end = line + span.end_line - span.line, span.end_column + 1
            yield TensorNote(cell, (line, span.column + 1), end, text, each is not node)


def _device(trace: Trace, node: ast.AST) -> str:
    roles = [value.role for value in trace.values(node)]
    if not all(type(role) is Tensor and role.certain for role in roles):
        return ""
    places = {place for role in roles if type(role) is Tensor for _, place in role.places}
    names = {getattr(place.source, "label", "") if place.kind == "chosen" else place.kind for place in places}
    return "" if names & {"", "unknown"} else " or ".join(sorted(names))


def _text(form: Form, device: str) -> str:
    has_sizes = form.shape is not None or form.first is not None or form.last is not None
    parts = [str(form) * has_sizes, form.dtype * (form.dtype != FLOATING), device and f"on {device}"]
    return " ".join(filter(None, parts))
