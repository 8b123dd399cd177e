"""One job over all the programs in its file: a notebook holds one more for each script that it writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchlint.engine.jobs import Fingerprint, Job, Outcome, position
from torchlint.project.dependencies import add_dependencies
from torchlint.syntax.errors import UnreadableError
from torchlint.syntax.reading import is_notebook, read_document


def over_programs(job: Job, data: bytes, work: Callable[[Job, bytes], Outcome]) -> Outcome:
    """Each program starts from the bytes that the one before it left."""
    whole = work(_narrowed(job, ""), data)
    for script in _scripts(job.path, data):
        part = work(_narrowed(job, script), whole.rewrite[1] if whole.rewrite else data)
        whole.diagnostics = sorted([*whole.diagnostics, *part.diagnostics], key=position)
        whole.resolved = sorted([*whole.resolved, *part.resolved], key=position)
        whole.fingerprints += [each._replace(scope=f"{script}:{each.scope}") for each in part.fingerprints]
        whole.loops += part.loops
        whole.summaries += part.summaries
        whole.trace += [f"{script}: {line}" for line in part.trace]
        add_dependencies(whole.dependencies, part.dependencies)
        if part.rewrite:
            whole.rewrite = data, part.rewrite[1]
    return whole


def _scripts(path: str, data: bytes) -> list[str]:
    try:
        return list(read_document(path, data).scripts) if is_notebook(path) else []
    except UnreadableError:  # the first program has reported it
        return []


def _narrowed(job: Job, script: str) -> Job:
    """Each entry of the baseline covers one finding, so it must belong to one program."""
    parts = ((each, *each.scope.rpartition(":")) for each in job.baseline)
    own = (Fingerprint(each.code, scope, each.text) for each, name, _, scope in parts if name == script)
    return replace(job, script=script, baseline=tuple(own))
