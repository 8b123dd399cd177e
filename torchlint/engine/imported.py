"""Findings that happen inside a call into another file. The caller reports those that the file cannot see."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from torchlint.engine.jobs import Job
from torchlint.engine.registry import all_rules
from torchlint.model.report.findings import Finding
from torchlint.project.dependencies import Dependencies, add_dependencies
from torchlint.project.imports import Project
from torchlint.syntax.source import Source

_FILES_REMEMBERED = 16
_Place = tuple[str, int, int]


class _Places(NamedTuple):
    anchor: _Place
    named: set[_Place]

    def is_same_bug(self, other: _Places) -> bool:
        """A rule may anchor one bug differently from inside and from outside. Two may name one layer."""
        return self.anchor in other.named or other.anchor in self.named


def _places(finding: Finding) -> _Places:
    sites = (finding.origin or finding.site, *(related.site for related in finding.related))
    places = [(site.source.path, site.line, getattr(site.node, "col_offset", 0)) for site in sites]
    return _Places(places[0], set(places))


class ImportedFindings:
    """Checks an imported file by itself, and only when a finding leads into it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[tuple[object, ...], tuple[list[_Places], Dependencies]] = {}

    def new_here(
        self, code: str, findings: Iterable[Finding], job: Job, used: Dependencies
    ) -> Iterator[Finding]:
        """Without those that a file further in reports. What that rests on is added to `used`."""
        for finding in findings:
            stack = finding.origin.stack() if finding.origin else ()
            sources = (site.source for site in stack if not site.source.is_program)
            inner = dict.fromkeys(source for source in sources if source is not finding.site.source)
            known = (each for source in inner for each in self._found_in(source, job, code, used))
            if not any(map(_places(finding).is_same_bug, known)):
                yield finding

    def _found_in(self, source: Source, job: Job, code: str, used: Dependencies) -> list[_Places]:
        key = (source, job.target, job.pinned, job.source_roots, job.script_arguments, code)
        known = self._known.pop(key, None)
        if known is None or not self._project.is_current(known[1]):
            known = self._check(source, job, code)
        self._known[key] = places, dependencies = known
        if len(self._known) > _FILES_REMEMBERED:
            del self._known[next(iter(self._known))]
        add_dependencies(used, dependencies)
        return places

    def _check(self, source: Source, job: Job, code: str) -> tuple[list[_Places], Dependencies]:
        from torchlint.semantics.analysis import analyze

        imports = self._project.imports_for(source, job.source_roots)
        places: list[_Places] = []
        if imports.may_concern_torch():
            trace = analyze(source, imports, job.target, job.pinned, job.script_arguments)
            with suppress(Exception, SystemExit):  # that file's own check reports the crash
                places += map(_places, all_rules()[code].load().check(trace))
            trace.close()
        return places, imports.dependencies
