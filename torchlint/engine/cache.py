"""Outcomes kept between runs. A hit imports neither the analysis nor a rule.

An entry holds for one job, one content of its file, one state of everything that the check looked
at, and one version of torchlint and of the team's rules. The entries of a source directory share a
cache file, which is replaced whole, so runs at the same time can lose entries but never mix them.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from torchlint.engine.files import digest, read_file, replace_file
from torchlint.engine.jobs import Fingerprint, Job, Outcome
from torchlint.engine.registry import INTERNAL_ERROR, rule_directories, team_rules
from torchlint.model.report.coverage import Gap, LoopCoverage
from torchlint.model.report.diagnostics import Diagnostic, FixSummary, RelatedLocation, TextChange
from torchlint.project.dependencies import Dependencies
from torchlint.project.disk import Disk
from torchlint.version import VERSION

_JOBS_PER_FILE = 4
"""A hook, a CI script and a user at the prompt may each select other rules."""

_Shard = dict[str, dict[str, Any]]
"""By file name, then by job."""

_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n"  # tells backup tools that this is a cache


class Cache:
    """Any failure to read or write is a miss."""

    def __init__(self, directory: str) -> None:
        self._directory = directory

    def look_up(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        found, disk = {}, _DiskNow()
        for directory, group in _by_directory(jobs).items():
            shard = self._read(directory)
            for job in group:
                with suppress(OSError, LookupError, TypeError, AttributeError):
                    entry = shard[os.path.basename(job.path)][_key(job)]
                    if entry["digest"] == digest(read_file(job.path, entry["size"])):
                        outcome = _decode(entry)
                        if _settles(job, outcome) and disk.agrees_with(outcome.dependencies):
                            found[job] = outcome
        return found

    def store(self, outcomes: Mapping[Job, Outcome]) -> None:
        jobs = [job for job, outcome in outcomes.items() if _is_lasting(job, outcome)]
        with suppress(OSError):
            if jobs and not os.path.isdir(self._directory):
                os.makedirs(self._directory)
                for name, content in ((".gitignore", b"*\n"), ("CACHEDIR.TAG", _TAG)):
                    replace_file(os.path.join(self._directory, name), content, durable=False)
        for directory, group in _by_directory(jobs).items():
            with suppress(OSError, TypeError, AttributeError):
                present = set(os.listdir(directory))
                shard = {name: entries for name, entries in self._read(directory).items() if name in present}
                for job in group:
                    name, key = os.path.basename(job.path), _key(job)
                    others = [item for item in shard.get(name, {}).items() if item[0] != key]
                    entry = _encode(outcomes[job], os.path.getsize(job.path))
                    shard[name] = dict([(key, entry), *others][:_JOBS_PER_FILE])
                body = json.dumps(shard, separators=(",", ":")).encode()
                if not os.path.islink(file := self._file(directory)):
                    replace_file(file, _seal(body) + b"\n" + body, durable=False)

    def _file(self, directory: str) -> str:
        return os.path.join(self._directory, digest(os.fsencode(directory)))

    def _read(self, directory: str) -> _Shard:
        with suppress(OSError, ValueError, RecursionError):
            seal, _, body = read_file(self._file(directory)).partition(b"\n")
            if seal == _seal(body):
                return dict(json.loads(body))
        return {}


class _DiskNow:
    """Files share most of their dependencies, so each one is looked at once."""

    def __init__(self) -> None:
        self._disk = Disk()
        self._files: set[tuple[str, str]] = set()
        self._entries: dict[str, dict[str, str]] = {}

    def agrees_with(self, dependencies: Dependencies) -> bool:
        files = dependencies["files"].items() - self._files
        entries = {
            folder: kinds
            for folder, kinds in dependencies["entries"].items()
            if not kinds.items() <= self._entries.setdefault(folder, {}).items()
        }
        if not self._disk.is_current({**dependencies, "files": dict(files), "entries": entries}):
            return False
        self._files |= files
        for folder, kinds in entries.items():
            self._entries[folder] |= kinds
        return True


def _by_directory(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(os.path.dirname(job.path), []).append(job)
    return groups


def _key(job: Job) -> str:
    """Fixing and checking share entries. The working directory decides how other files are spelt."""
    as_check = replace(job, action="check", unsafe_fixes=False)
    return digest(ascii((os.getcwd(), os.path.realpath(job.path), as_check, team_rules().stamp)).encode())


def _settles(job: Job, outcome: Outcome) -> bool:
    """Whether a check's outcome shows that the job has nothing to change."""
    if job.action == "fix":
        return not any(found.fix and (found.fix.safe or job.unsafe_fixes) for found in outcome.diagnostics)
    return job.action == "check" or not outcome.diagnostics


def _is_lasting(job: Job, outcome: Outcome) -> bool:
    """Fixing drops the fixes that it could not apply, so only its clean outcomes are a check's too."""
    if not outcome.digest or outcome.rewrite or job.with_trace:
        return False
    if job.action != "check":
        return not outcome.diagnostics
    return all(found.code != INTERNAL_ERROR for found in outcome.diagnostics)


def _seal(body: bytes) -> bytes:
    """Shows both damage and a change of torchlint."""
    return digest(_own_code() + body).encode()


@cache
def _own_code() -> bytes:
    files = []
    for top in (os.path.dirname(os.path.dirname(__file__)), *rule_directories()):
        for directory, subdirectories, names in os.walk(top):
            subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
            for name in names:
                with suppress(OSError):
                    status = os.stat(path := os.path.join(directory, name))
                    files.append((path, status.st_size, status.st_mtime_ns))
    return digest(ascii((VERSION, sys.version, sorted(set(files)))).encode()).encode()


def _encode(outcome: Outcome, size: int) -> dict[str, Any]:
    return {
        "digest": outcome.digest,
        "size": size,
        "dependencies": outcome.dependencies,
        "diagnostics": [asdict(found) for found in outcome.diagnostics],
        "loops": [asdict(loop) for loop in outcome.loops],
        "fingerprints": outcome.fingerprints,
        "header": outcome.header,
    }


def _decode(entry: Mapping[str, Any]) -> Outcome:
    return Outcome(
        diagnostics=[_diagnostic(**fields) for fields in entry["diagnostics"]],
        fingerprints=[Fingerprint(*fields) for fields in entry["fingerprints"]],
        loops=[_loop(**fields) for fields in entry["loops"]],
        digest=entry["digest"],
        dependencies=entry["dependencies"],
        header=entry["header"],
    )


def _loop(gaps: list[Any], **fields: Any) -> LoopCoverage:
    return LoopCoverage(gaps=tuple(Gap(**gap | {"rules": tuple(gap["rules"])}) for gap in gaps), **fields)


def _diagnostic(related: list[Any], fix: dict[str, Any] | None, **fields: Any) -> Diagnostic:
    changes = tuple(TextChange(**change) for change in fix["changes"]) if fix else ()
    return Diagnostic(
        related=tuple(RelatedLocation(**place) for place in related),
        fix=FixSummary(fix["safe"], fix["message"], changes) if fix else None,
        **fields,
    )
