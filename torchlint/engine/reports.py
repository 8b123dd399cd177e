"""A rule's findings, merged by place, and turned into what users see."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable
from dataclasses import dataclass

from torchlint.engine.jobs import Fingerprint, Job
from torchlint.engine.patterns import is_within
from torchlint.engine.registry import all_rules
from torchlint.model.core.sites import Site
from torchlint.model.report.diagnostics import Diagnostic, FixSummary, Level, RelatedLocation, TextChange
from torchlint.model.report.findings import Finding, Fix, Related
from torchlint.model.report.rules import Rule
from torchlint.project.config import LEVELS
from torchlint.syntax.document import Document
from torchlint.syntax.errors import UneditableError
from torchlint.syntax.source import Source, Span

_MAX_RELATED = 6
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Report:
    """`span` is in the program's own lines, which in a notebook run on through the cells."""

    code: str
    level: Level
    span: Span
    message: str
    node: ast.AST | None = None
    related: tuple[Related, ...] = ()
    fix: Fix | None = None


def merge(rule: Rule, findings: Iterable[Finding], source: Source) -> list[Report]:
    """A place that several calls or loop passes reach is still one finding."""
    by_start: dict[tuple[int, int], list[tuple[Span, ast.AST, Finding]]] = {}
    for finding in findings:
        if site := finding.site.within(source):
            span = source.span(site.node)
            by_start.setdefault((span.line, span.column), []).append((span, site.node, finding))
    reports = []
    for placed in by_start.values():
        span, node, first = placed[0]
        copies = [finding for _, _, finding in placed]
        level = max((copy.level or rule.level for copy in copies), key=LEVELS.index)
        reports.append(Report(rule.code, level, span, first.message, node, _related(copies), _fix(copies)))
    return reports


def without_repeats(reports: list[Report]) -> list[Report]:
    places = {(each.code, each.span) for each in reports}
    return [each for each in reports if (all_rules()[each.code].load().yields_to, each.span) not in places]


def _related(copies: list[Finding]) -> tuple[Related, ...]:
    places: dict[tuple[str, Span], Related] = {}
    for copy in copies:
        for related in copy.related:
            source, node = related.site.in_project.source, related.site.in_project.node
            places.setdefault((source.path, source.span(node)), related)
    return tuple(places.values())[:_MAX_RELATED]


def _fix(copies: list[Finding]) -> Fix | None:
    """A fix changes the place for all of its callers, so they must all want the same one."""
    fixes = [copy.fix for copy in copies if copy.fix is not None and copy.fix.edits]
    if len(fixes) < len(copies) or any(list(fix.edits) != list(fixes[0].edits) for fix in fixes):
        return None
    return min(fixes, key=lambda fix: fix.safe)


def fingerprint(report: Report, source: Source) -> Fingerprint:
    if report.node is None:
        return Fingerprint(report.code, "", source.lines[report.span.line - 1].strip())
    scopes = [node.name for node in source.ancestors(report.node) if isinstance(node, _SCOPES)]
    code = source.printed(report.node)
    # Of a compound statement only the header counts, so that its body can change.
    lines = (line for line in code.split("\n") if line and not line.startswith("@"))
    return Fingerprint(report.code, ".".join(reversed(scopes)), next(lines, ""))


def to_diagnostic(report: Report, job: Job, document: Document, source: Source) -> Diagnostic:
    cell, line = document.locate(report.span.line)
    return Diagnostic(
        path=job.shown,
        line=line,
        column=report.span.column + 1,
        end_line=line + report.span.end_line - report.span.line,
        end_column=report.span.end_column + 1,
        code=report.code,
        rule=all_rules()[report.code].name,
        level=report.level,
        message=report.message,
        related=tuple(_location(related, job, document) for related in report.related),
        fix=_summary(report.fix, job, document, source) if report.fix else None,
        cell=cell,
    )


def _location(related: Related, job: Job, document: Document) -> RelatedLocation:
    site = related.site.in_project
    path, line, cell = place_of(site, job, document)
    return RelatedLocation(path, line, site.source.span(site.node).column + 1, related.message, cell)


def place_of(site: Site, job: Job, document: Document) -> tuple[str, int, int | None]:
    """The path, the line and the cell."""
    site = site.in_project
    source, line = site.source, site.source.span(site.node).line
    if source.path == job.path:
        cell, line = document.locate(line)
        return job.shown, line, cell
    # Other files are spelt as the checked one is: relative to the working directory, or absolute.
    is_near = is_within(source.path, os.getcwd()) or job.shown.startswith(os.pardir)
    return (
        os.path.relpath(source.path) if is_near and not os.path.isabs(job.shown) else source.path,
        line,
        None,
    )


def _summary(fix: Fix, job: Job, document: Document, source: Source) -> FixSummary | None:
    if not job.with_changes:
        return FixSummary(fix.safe, fix.message)

    from torchlint.fixing.plan import plan_fixes

    replacements = plan_fixes(source, [fix]).replacements
    try:
        document.apply(replacements)
    except UneditableError:
        return None
    changes = []
    for span, text in replacements:
        cell, line = document.locate(span.line)
        end_line = line + span.end_line - span.line
        changes.append(TextChange(line, span.column + 1, end_line, span.end_column + 1, text, cell))
    return FixSummary(fix.safe, fix.message, tuple(changes)) if changes else None
