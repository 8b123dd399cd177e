"""A run over many files: planning the jobs, the cache, the processes, and writing the results."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from torchlint.engine import coverage
from torchlint.engine.baseline import Baseline, read_baseline
from torchlint.engine.configuration import Configuration
from torchlint.engine.discovery import Target
from torchlint.engine.files import replace_file
from torchlint.engine.jobs import Action, Job, Outcome, job_for, position
from torchlint.model.report.coverage import LoopCoverage
from torchlint.model.report.diagnostics import Diagnostic

if TYPE_CHECKING:
    from torchlint.engine.cache import Cache
    from torchlint.model.report.summaries import ModelSummary

_MAX_PASSES = 10
_FILES_PER_PROCESS = 4
"""Left to choose, a run starts no process for fewer."""
_FILES_PER_THREAD = 8
"""A thread costs as much as a small file, but progress shows and results are kept only between threads."""


@dataclass
class LintRun:
    """What to do, and once `over` has returned, what came of it."""

    configuration: Configuration
    action: Action = "check"
    write: bool = False
    processes: int | None = 1
    """None for all cores."""
    cache: Cache | None = None
    with_changes: bool = False
    with_trace: bool = False
    for_baseline: bool = False
    """Disregard baselines, and give the fingerprints for a new one."""
    progress: Callable[[int, int], None] | None = None

    outcomes: dict[Job, Outcome] = field(default_factory=dict)
    resolved: list[Diagnostic] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    unwritten: dict[str, str] = field(default_factory=dict)
    """Why each of these files could not be changed."""
    _baselines: dict[str, Baseline] = field(default_factory=dict)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return sorted((found for each in self.outcomes.values() for found in each.diagnostics), key=position)

    @property
    def loops(self) -> list[LoopCoverage]:
        return coverage.merged(loop for each in self.outcomes.values() for loop in each.loops)

    @property
    def summaries(self) -> list[ModelSummary]:
        return [model for each in self.outcomes.values() for model in each.summaries]

    def job(self, path: str) -> Job:
        settings = self.configuration.settings_for(path)
        job = job_for(path, settings)
        if settings.baseline and not self.for_baseline:
            file = os.path.join(settings.root, settings.baseline)
            if file not in self._baselines:
                self._baselines[file] = read_baseline(file)
            job = replace(job, baseline=self._baselines[file].get(os.path.realpath(path), ()))
        return replace(
            job,
            action=self.action,
            with_changes=self.with_changes,
            with_fingerprints=self.for_baseline,
            with_trace=self.with_trace,
        )

    def over(self, targets: Sequence[Target]) -> LintRun:
        jobs = [
            self.job(path)
            if may_write or self.action == "summary"
            else replace(self.job(path), action="check")
            for path, may_write in targets
        ]
        self.outcomes = dict.fromkeys(jobs, Outcome())
        # Nothing is written until a pass ends, so no result depends on which worker was faster.
        # A fix can change the findings of the file's importers, and those get another pass.
        for _ in range(_MAX_PASSES):
            outcomes = self._pass(jobs)
            self.outcomes |= outcomes
            changed = {os.path.realpath(job.path) for job in jobs if self._commit(job, outcomes[job])}
            if not changed:
                break
            jobs = [job for job, outcome in self.outcomes.items() if self._is_stale(job, outcome, changed)]
        if unwritten := [job for job in self.outcomes if job.shown in self.unwritten]:
            for job, outcome in self._pass([replace(job, action="check") for job in unwritten]).items():
                self.outcomes[replace(job, action=self.action)] = outcome
        return self

    def over_bytes(self, path: str, data: bytes, only: Callable[[Diagnostic], bool] | None = None) -> Outcome:
        """A program that is not on disk, as if it were at `path`."""
        from torchlint.engine.check import Checker
        from torchlint.engine.worker import work_on_bytes

        job = self.job(path)
        self.outcomes[job] = outcome = work_on_bytes(Checker(), job, data, only)
        self.resolved += outcome.resolved
        return outcome

    def check_again(self, jobs: Sequence[Job]) -> list[Outcome]:
        """What these jobs give, which leaves the run's own results as they are."""
        outcomes = self._pass(jobs)
        return [outcomes[job] for job in jobs]

    def _is_stale(self, job: Job, outcome: Outcome, changed: set[str]) -> bool:
        return job.shown not in self.unwritten and not changed.isdisjoint(outcome.dependencies["files"])

    def _commit(self, job: Job, outcome: Outcome) -> bool:
        """Whether the file on disk changed."""
        if outcome.rewrite is None:
            return False
        if self.write:
            before, after = outcome.rewrite
            try:
                replace_file(job.path, after, expected=before)
            except OSError as error:
                self.unwritten[job.shown] = error.strerror or str(error)
                return False
            if job.shown not in self.written:
                self.written.append(job.shown)
        self.resolved += outcome.resolved
        return self.write

    def _pass(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        outcomes = self.cache.look_up(jobs) if self.cache else {}
        fresh: dict[Job, Outcome] = {}
        try:
            for job, outcome in self._work([job for job in jobs if job not in outcomes]):
                fresh[job] = outcome
                if self.progress:
                    self.progress(len(outcomes) + len(fresh), len(jobs))
        finally:
            if self.cache:
                self.cache.store(fresh)
        return outcomes | fresh

    def _work(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        if not jobs:
            return
        from torchlint.engine.check import Checker
        from torchlint.engine.worker import work_on_files

        left = dict.fromkeys(jobs)
        count = min(self.processes or min(_cores(), len(jobs) // _FILES_PER_PROCESS), len(jobs))
        if count > 1:
            from torchlint.engine.pool import work_in_parallel

            for job, outcome in work_in_parallel(jobs, count):
                del left[job]
                yield job, outcome
        checker = Checker()
        waiting = list(left)
        for start in range(0, len(waiting), _FILES_PER_THREAD):
            batch = waiting[start : start + _FILES_PER_THREAD]
            yield from zip(batch, work_on_files(checker, batch), strict=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
