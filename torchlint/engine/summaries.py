"""The summaries of one program's models."""

from __future__ import annotations

from functools import partial

from torchlint.engine.jobs import Job
from torchlint.engine.reports import place_of
from torchlint.model.core.sites import Site
from torchlint.model.report.summaries import ModelSummary
from torchlint.project.imports import ImportResolver
from torchlint.semantics.summary.walk import record
from torchlint.shapes import dtypes
from torchlint.shapes.forms import Form
from torchlint.summary.models import Request, summarise
from torchlint.syntax.document import Document
from torchlint.syntax.source import Source


def summaries_of(
    job: Job, document: Document, source: Source, imports: ImportResolver, only_too_large: bool = False
) -> list[tuple[Site, ModelSummary]]:
    request = Request(
        partial(record, source, imports, job.target, job.script_arguments),
        partial(place_of, job=job, document=document),
        tuple(Form(shape, dtypes.named(dtype)) for shape, dtype in job.input_shapes),
        job.world_size,
        job.gpu_bytes,
    )
    return summarise(request, only_too_large)
