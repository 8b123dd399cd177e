"""Findings that happen inside a call into another file. The caller reports those that the file cannot see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from torchlint.engine.garbage import Collector
from torchlint.engine.jobs import Job
from torchlint.engine.registry import all_rules
from torchlint.model.report.findings import Finding
from torchlint.project.dependencies import Dependencies, add_dependencies
from torchlint.project.imports import Project
from torchlint.syntax.source import Source

_FILES_REMEMBERED = 256
_Place = tuple[str, int, int]


class _Places(NamedTuple):
    anchor: _Place
    named: set[_Place]

    def is_same_bug(self, other: _Places) -> bool:
        """A rule may anchor one bug differently from inside and from outside. Two may name one layer."""
        return self.anchor in other.named or other.anchor in self.named


class _Known(NamedTuple):
    places: dict[str, list[_Places]]
    """By code, for the rules that were asked so far."""
    dependencies: Dependencies


def _places(finding: Finding) -> _Places:
    sites = (finding.origin or finding.site, *(related.site for related in finding.related))
    places = [(site.source.path, site.line, getattr(site.node, "col_offset", 0)) for site in sites]
    return _Places(places[0], set(places))


def _further_in(finding: Finding) -> list[Source]:
    stack = finding.origin.stack() if finding.origin else ()
    sources = dict.fromkeys(site.source for site in stack if not site.source.is_program)
    return [source for source in sources if source is not finding.site.source]


class ImportedFindings:
    """Checks an imported file by itself, and only when a finding leads into it."""

    def __init__(self, project: Project, collector: Collector) -> None:
        self._project, self._collector = project, collector
        self._known: dict[tuple[object, ...], _Known] = {}

    def new_here(
        self, findings: Mapping[str, list[Finding]], job: Job, used: Dependencies
    ) -> dict[str, list[Finding]]:
        """Without those that a file further in reports. What that rests on is added to `used`."""
        asked: dict[Source, list[tuple[str, Finding]]] = defaultdict(list)
        for code, found in findings.items():
            for finding in found:
                for source in _further_in(finding):
                    asked[source].append((code, finding))
        reported: set[int] = set()
        for source, questions in asked.items():
            if still_open := [each for each in questions if id(each[1]) not in reported]:
                known = self._found_in(source, job, {code for code, _ in still_open})
                add_dependencies(used, known.dependencies)
                for code, finding in still_open:
                    if any(map(_places(finding).is_same_bug, known.places[code])):
                        reported.add(id(finding))
        return {
            code: [each for each in found if id(each) not in reported] for code, found in findings.items()
        }

    def _found_in(self, source: Source, job: Job, codes: set[str]) -> _Known:
        key = (source.path, hash(source.text), job.target, job.pinned, job.source_roots, job.script_arguments)
        known = self._known.pop(key, None)
        if known is None or not self._project.is_current(known.dependencies):
            known = self._check(source, job, codes)
        elif not codes <= known.places.keys():
            known = self._check(source, job, codes | known.places.keys())
        self._known[key] = known
        if len(self._known) > _FILES_REMEMBERED:
            del self._known[next(iter(self._known))]
        return known

    def _check(self, source: Source, job: Job, codes: set[str]) -> _Known:
        from torchlint.semantics.analysis import analyze

        self._collector.tidy()
        imports = self._project.imports_for(source, job.source_roots)
        places: dict[str, list[_Places]] = {code: [] for code in sorted(codes)}
        if imports.may_concern_torch():
            trace = analyze(source, imports, job.target, job.pinned, job.script_arguments)
            for code, found in places.items():
                with suppress(Exception, SystemExit):  # that file's own check reports the crash
                    found += map(_places, all_rules()[code].load().check(trace))
            trace.close()
        return _Known(places, imports.dependencies)
