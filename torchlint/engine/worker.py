"""Doing one job, whatever goes wrong with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlint.engine.check import Checker, unreadable
from torchlint.engine.files import digest, read_file
from torchlint.engine.jobs import Job, Outcome, crash
from torchlint.engine.programs import over_programs
from torchlint.engine.runtime import with_deep_stack
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.syntax.limits import MAX_FILE_BYTES


def work_on_files(checker: Checker, jobs: Sequence[Job]) -> list[Outcome]:
    return with_deep_stack(lambda: [work_on_file(checker, job) for job in jobs])


def work_on_file(checker: Checker, job: Job) -> Outcome:
    checker.collector.tidy()
    try:
        data = read_file(job.path, MAX_FILE_BYTES)
    except OSError as error:
        return unreadable(job, error.strerror or str(error))
    return work_on_bytes(checker, job, data)


def work_on_bytes(
    checker: Checker, job: Job, data: bytes, only: Callable[[Diagnostic], bool] | None = None
) -> Outcome:
    def work(job: Job, data: bytes) -> Outcome:
        if job.action == "summary":
            return checker.summarise(job, data)
        if job.action == "check":
            checked = checker.check(job, data)
            return checked if isinstance(checked, Outcome) else checked.outcome()

        from torchlint.engine import rewrite

        return (
            rewrite.fix(checker, job, data, only)
            if job.action == "fix"
            else rewrite.add_noqa(checker, job, data)
        )

    try:
        outcome = with_deep_stack(lambda: over_programs(job, data, work))
    except Exception as error:
        return Outcome([crash(job, "the engine", error)])
    outcome.digest = digest(data)
    return outcome
