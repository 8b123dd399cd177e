"""Checking one program: the analysis, the rules, then what `noqa` and the baseline leave."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from torchlint.engine.baseline import known_indexes
from torchlint.engine.coverage import loops_of
from torchlint.engine.garbage import Collector
from torchlint.engine.imported import ImportedFindings
from torchlint.engine.jobs import Fingerprint, Job, Outcome, crash, file_diagnostic, position
from torchlint.engine.noqa import Directive, Suppressions, is_our_code, waived_in_file
from torchlint.engine.registry import ENGINE_LEVELS, UNREADABLE, UNUSED_SUPPRESSION, all_rules
from torchlint.engine.reports import Report, fingerprint, merge, place_of, to_diagnostic, without_repeats
from torchlint.engine.trial import Changed, Trial
from torchlint.model.report.coverage import LoopCoverage
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.model.report.edits import ReplaceText
from torchlint.model.report.findings import Finding, Fix, Proof
from torchlint.project.config import LEVELS
from torchlint.project.dependencies import Dependencies, no_dependencies
from torchlint.project.imports import Project
from torchlint.project.pinned_torch import script_header
from torchlint.syntax.boundness import doubtful_reads
from torchlint.syntax.document import Document
from torchlint.syntax.errors import UnreadableError
from torchlint.syntax.reading import read_document
from torchlint.syntax.source import Source

if TYPE_CHECKING:
    from torchlint.fixing.proofs.second_look import Survey
    from torchlint.model.core.events import Event
    from torchlint.model.core.trace import Trace


@dataclass
class Checked:
    """`reports` are those that the user sees."""

    job: Job
    document: Document
    source: Source
    reports: list[Report] = field(default_factory=list)
    crashes: list[Diagnostic] = field(default_factory=list)
    unread_parts: list[Outcome] = field(default_factory=list)
    loops: list[LoopCoverage] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    dependencies: Dependencies = field(default_factory=no_dependencies)
    rests_on_settings: bool = False
    survey: Survey | None = None
    """Of the program as it is, if some fix has a proof."""

    def diagnostic(self, report: Report) -> Diagnostic:
        return to_diagnostic(report, self.job, self.document, self.source)

    def outcome(self) -> Outcome:
        diagnostics = [*self.crashes, *(found for part in self.unread_parts for found in part.diagnostics)]
        for report in self.reports:
            try:
                diagnostics.append(self.diagnostic(report))
            except Exception as error:
                diagnostics.append(crash(self.job, f"the fix of {report.code}", error))
                diagnostics.append(self.diagnostic(replace(report, fix=None)))
        outcome = Outcome(sorted(diagnostics, key=position), trace=self.trace, dependencies=self.dependencies)
        outcome.header, outcome.loops = self.job.header, self.loops
        if self.job.with_fingerprints:
            outcome.fingerprints = [fingerprint(report, self.source) for report in self.reports]
            outcome.fingerprints += [known for part in self.unread_parts for known in part.fingerprints]
        return outcome


class Checker:
    """Checks files one after another, and shares the parses of what they import."""

    def __init__(self) -> None:
        self._project = Project()
        self.collector = Collector()
        self._imported = ImportedFindings(self._project, self.collector)

    def check(
        self, job: Job, data: bytes, *, tree: ast.Module | None = None, apply_noqa: bool = True
    ) -> Checked | Outcome:
        """An `Outcome` if there is no program to speak of. `tree` is the parse of `data`, if at hand.

        Without `apply_noqa` it is for flake8, which shows no fixes.
        """
        document = None
        try:
            document = read_document(job.path, data, job.script)
            if apply_noqa and (waived := waived_in_file(document.texts_in_force())):
                job = replace(job, codes=tuple(code for code in job.codes if not code.startswith(waived)))
                if not job.codes:
                    return Outcome()
            # The project knows a parse by its file, which a written script shares with its notebook.
            source = document.parse() if job.script else self._project.parse(document, tree)
        except UnreadableError as error:
            return _unparsed(job, document, error)

        job = replace(job, header=script_header(document.text))
        checked = Checked(job, document, source)
        checked.unread_parts = [_unparsed(job, document, error) for error in document.cell_errors()]
        suppressions = Suppressions(source)
        directives = list(suppressions.naming_our_codes()) if UNUSED_SUPPRESSION in job.codes else []
        # Whether a `noqa` hides something does not depend on the selection, so its rules run too.
        named = tuple(code for directive in directives for code in directive.codes)
        selected = set(job.codes)
        codes = [code for code in all_rules() if code in selected or code.startswith(named)]
        reports = self._run_rules(
            checked, [code for code in codes if code not in ENGINE_LEVELS], with_fixes=apply_noqa
        )
        if source.unparsed_lines:  # that code may be what a fix would break, or what a `noqa` is there for
            reports = [replace(each, fix=each.fix and replace(each.fix, proof=None)) for each in reports]
        elif not checked.crashes:
            reports += list(_unused(directives, reports, suppressions))

        floor = LEVELS.index(job.min_level)
        reports = [each for each in reports if each.code in job.codes and LEVELS.index(each.level) >= floor]
        reports.sort(key=lambda report: (report.span.line, report.span.column, report.code))
        hidden = [each for each in reports if suppressions.hides(each.code, each.span.line)]
        reports = [each for each in reports if not suppressions.hides(each.code, each.span.line)]
        if job.baseline:
            known = known_indexes([fingerprint(report, source) for report in reports], job.baseline)
            reports = [report for index, report in enumerate(reports) if index not in known]
        if apply_noqa:
            trial = Trial(
                document, source, partial(self._is_as_meant, checked), partial(_note_crash, checked)
            )
            checked.reports = trial.judged(reports)
        else:
            checked.reports = [replace(each, fix=None) for each in reports + hidden]
        return checked

    def summarise(self, job: Job, data: bytes) -> Outcome:
        from torchlint.engine.summaries import summaries_of

        document = None
        try:
            document = read_document(job.path, data, job.script)
            source = document.parse() if job.script else self._project.parse(document, None)
        except UnreadableError as error:
            return _unparsed(replace(job, codes=(UNREADABLE,), baseline=()), document, error)
        imports = self._project.imports_for(source, job.source_roots)
        found = summaries_of(job, document, source, imports) if imports.may_concern_torch() else []
        return Outcome(summaries=[summary for _, summary in found])

    def _is_as_meant(self, checked: Checked, changed: Changed) -> bool:
        """Walks the fixed source."""
        if checked.survey is None:
            return all(each.fix and each.fix.proof is Proof.COMMENTS_ONLY for each in changed.applied)

        from torchlint.fixing.proofs.second_look import is_as_meant
        from torchlint.semantics.analysis import analyze

        job, old, new = checked.job, checked.source, changed.source
        added = set(map(str.strip, new.lines)) - set(map(str.strip, old.lines))
        doubtful = doubtful_reads(new, {name for line in added for name in re.findall(r"\w+", line)})
        if doubtful - doubtful_reads(old, doubtful.keys()):
            return False
        try:
            self.collector.tidy()
            imports = self._project.imports_for(new, job.source_roots)
            trace = analyze(new, imports, job.target, job.pinned, None if checked.rests_on_settings else ())
            after = _survey(trace, {})
        except Exception as error:
            checked.crashes.append(crash(job, "the analysis of the fixed source", error))
            return False
        trace.close()
        return is_as_meant(checked.survey, after)

    def _run_rules(self, checked: Checked, codes: Collection[str], with_fixes: bool) -> list[Report]:
        job, source = checked.job, checked.source
        if not codes and not job.with_trace:
            return []
        try:
            imports = self._project.imports_for(source, job.source_roots)
            checked.dependencies = imports.dependencies
            if not imports.may_concern_torch():
                codes = [code for code in codes if all_rules()[code].is_teams]
            if not codes and not (job.with_trace and imports.may_concern_torch()):
                checked.trace = ["not analysed: nothing in it concerns torch"]
                return []

            from torchlint.semantics.analysis import analyze

            trace = analyze(source, imports, job.target, job.pinned, job.script_arguments)
            if job.gpu_bytes:
                from torchlint.engine.summaries import summaries_of

                trace.too_large = cache(partial(summaries_of, job, checked.document, source, imports, True))
            if job.with_trace:
                checked.trace = trace.describe()
        except Exception as error:
            checked.crashes.append(crash(job, "the analysis", error))
            return []
        findings: dict[str, list[Finding]] = {}
        silences: dict[str, list[Event]] = {}
        for code in codes:
            try:
                findings[code], trace.undecided = [], []
                findings[code] = list(all_rules()[code].load().check(trace))
                if not findings[code]:
                    silences[code] = trace.undecided
            except (Exception, SystemExit) as error:
                checked.crashes.append(crash(job, f"rule {code}", error))
        for statement, cause in trace.sight.unvisited.items():
            cell, line = checked.document.locate(source.span(statement).line)
            checked.unread_parts.append(unreadable(job, cause, line, cell=cell, part="statement"))
        checked.rests_on_settings = trace.sight.rests_on_settings
        try:
            if with_fixes:
                place = partial(place_of, job=job, document=checked.document)
                checked.loops = loops_of(trace, silences, place)
        except Exception as error:
            checked.crashes.append(crash(job, "the coverage", error))
        fixes = (each.fix for found in findings.values() for each in found)
        if not (with_fixes and any(fix and fix.safe for fix in fixes)):
            trace.close()  # before those of imported files are made
            return self._reports(checked, findings)
        reports = self._reports(checked, findings)
        if any(each.fix and each.fix.safe for each in reports):
            try:
                if checked.rests_on_settings:
                    trace.close()
                    trace, findings = analyze(source, imports, job.target, job.pinned, None), {}
                    reports = _safe_without_settings(reports, trace, findings)
                checked.survey = _survey(trace, findings)
            except Exception as error:
                checked.crashes.append(crash(job, "the check of the fixes", error))
        trace.close()
        return reports

    def _reports(self, checked: Checked, findings: dict[str, list[Finding]]) -> list[Report]:
        try:
            findings = self._imported.new_here(findings, checked.job, checked.dependencies)
        except Exception as error:
            checked.crashes.append(crash(checked.job, "the analysis of an imported file", error))
        reports = []
        for code, found in findings.items():
            try:
                reports += merge(all_rules()[code].load(), found, checked.source) if found else []
            except Exception as error:
                checked.crashes.append(crash(checked.job, f"rule {code}", error))
        return without_repeats(reports)


def _safe_without_settings(
    reports: list[Report], trace: Trace, findings: dict[str, list[Finding]]
) -> list[Report]:
    """A user may run with another config, so a proof must hold in a walk that goes by none."""
    proven = []
    for code in {each.code for each in reports if each.fix and each.fix.safe}:
        rule = all_rules()[code].load()
        findings[code] = list(rule.check(trace))
        proven += [each for each in merge(rule, findings[code], trace.source) if each.fix and each.fix.safe]
    fixes = {(each.code, each.span): each.fix for each in proven}
    return [
        replace(each, fix=fixes.get((each.code, each.span)) or replace(each.fix, proof=None))
        if each.fix and each.fix.safe
        else each
        for each in reports
    ]


def _survey(trace: Trace, known: dict[str, list[Finding]]) -> Survey:
    """Over all rules about bugs, so that a fix is as safe under one selection as under another."""
    from torchlint.fixing.proofs.second_look import survey

    counts = Counter[str]()
    trace.has_shapes = False  # they hold for one setting only, and would double the cost
    for code, info in all_rules().items():
        if code not in ENGINE_LEVELS and not info.is_advice:
            with suppress(Exception, SystemExit):  # switching a rule off must be a way round its crash
                found = known[code] if code in known else info.load().check(trace)
                counts[code] = len({finding.site.node for finding in found})
    return survey(trace, counts)


def _note_crash(checked: Checked, report: Report, error: Exception) -> None:
    checked.crashes.append(crash(checked.job, f"the fix of {report.code} at line {report.span.line}", error))


def unreadable(
    job: Job, cause: str, line: int = 1, column: int = 1, cell: int | None = None, part: str = ""
) -> Outcome:
    """Its fingerprint tells a new baseline that something was not checked, even where TL090 is off."""
    known = Fingerprint(UNREADABLE, "", "")
    if UNREADABLE not in job.codes or known in job.baseline:
        return Outcome(fingerprints=[known])
    found = file_diagnostic(
        job, UNREADABLE, f"cannot check this {part or ('cell' if cell else 'file')}: {cause}"
    )
    found = replace(found, line=line, column=column, end_line=line, end_column=column, cell=cell)
    return Outcome([found], [known])


def _unparsed(job: Job, document: Document | None, error: UnreadableError) -> Outcome:
    cell, line = document.locate(error.line) if document else (None, error.line)
    return unreadable(job, error.cause, line, error.column + 1, cell)


def _unused(directives: list[Directive], reports: list[Report], comments: Suppressions) -> Iterator[Report]:
    for directive in directives:
        hidden = [report.code for report in reports if report.span.line in directive.lines]
        unused = [
            code
            for code in dict.fromkeys(directive.codes)
            if is_our_code(code) and not any(found.startswith(code) for found in hidden)
        ]
        if unused:
            listed = ", ".join(unused)
            fix = Fix(
                f"Remove {listed}", [ReplaceText(*comments.removing(directive, unused))], Proof.COMMENTS_ONLY
            )
            yield Report(
                UNUSED_SUPPRESSION, "advice", directive.span, f"`noqa` for {listed} hides nothing", fix=fix
            )
