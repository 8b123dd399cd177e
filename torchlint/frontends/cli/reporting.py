"""What the command prints besides findings: diffs, statistics, the summary and notes."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from torchlint.engine.jobs import Job
from torchlint.engine.registry import all_rules
from torchlint.engine.run import LintRun
from torchlint.frontends.cli.version_notes import version_notes
from torchlint.frontends.formats import coverage
from torchlint.frontends.formats.safe_text import printable
from torchlint.model.report.diagnostics import Diagnostic


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def rule_list(as_json: bool) -> str:
    rules = all_rules().values()
    if as_json:
        rows = [{"code": info.code, "rule": info.name, "level": info.level} for info in rules]
        return json.dumps(rows, indent=2) + "\n"
    return "".join(f"{info.code}  {info.level:<7}  {info.name}\n" for info in rules)


def statistics(diagnostics: Sequence[Diagnostic], as_json: bool) -> str:
    totals = Counter((found.code, found.rule) for found in diagnostics)
    fixable = Counter(found.code for found in diagnostics if found.fix)
    rows = [(code, name, total, fixable[code]) for (code, name), total in totals.items()]
    rows.sort(key=lambda row: (-row[2], row[0]))
    if as_json:
        keys = ("code", "rule", "count", "fixable")
        return json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=2) + "\n"
    width = len(str(max(totals.values(), default=0)))
    return "".join(
        f"{total:>{width}}  {code}  {name}{f' ({fixes} fixable)' if fixes else ''}\n"
        for code, name, total, fixes in rows
    )


def summary(run: LintRun, is_diff: bool) -> Iterator[str]:
    left = run.diagnostics
    files = count(len({found.path for found in run.resolved}), "file")
    if run.action != "check" and (run.resolved or is_diff):
        verbs = ("Fixed", "Would fix") if run.action == "fix" else ("Suppressed", "Would suppress")
        yield f"{verbs[is_diff]} {count(len(run.resolved), 'finding')} in {files}."
    if not run.outcomes:
        yield "No Python files or notebooks to check."
    elif not left and not (is_diff and run.resolved):
        yield f"No findings{' left' if run.resolved else ''} in {count(len(run.outcomes), 'file')}."
    elif left:
        yield f"{count(len(left), 'finding')}{' left' if run.resolved else ''}."
        yield _by_level(left)
    safe = sum(found.fix is not None and found.fix.safe for found in left)
    unsafe = sum(found.fix is not None for found in left) - safe
    if safe:
        yield f"{safe} can be fixed with --fix."
    if unsafe:
        yield f"{unsafe} can be fixed with --fix --unsafe-fixes, which may change results."
    if any(loop.gaps for loop in run.loops):
        yield f"{coverage.tally(run.loops)}; see --coverage."


def _by_level(diagnostics: Sequence[Diagnostic]) -> str:
    totals = Counter(found.level for found in diagnostics)
    parts = [
        count(totals["error"], "error"),
        count(totals["warning"], "warning"),
        f"{totals['advice']} advice",
    ]
    is_buried = 0 < totals["error"] < len(diagnostics)
    return (
        ", ".join(parts[: 2 + bool(totals["advice"])])
        + "; --min-level error shows the errors alone" * is_buried
        + "."
    )


def notes(run: LintRun) -> Iterator[str]:
    """About settings that may not do what the user expects."""
    for root in sorted({root for job in run.outcomes for root in job.source_roots}):
        if not os.path.isdir(root):
            yield f"note: the source root {root} is not a directory, so no import is found in it."
    yield from version_notes(run)


def diff(job: Job, before: bytes, after: bytes, for_terminal: bool) -> bytes:
    """A script's diff is of its bytes, so that `patch -p0` takes it. A notebook's is of its cells."""
    import difflib

    from torchlint.syntax.reading import read_document

    name = printable(job.shown)
    if for_terminal or job.path.endswith(".ipynb"):
        cells: dict[int | None, tuple[list[bytes], list[bytes]]] = {}
        for side, data in enumerate((before, after)):
            for cell, text in read_document(job.path, data).cells().items():
                for line in text.removesuffix("\n").split("\n"):
                    shown = "\t".join(map(printable, line.split("\t")))
                    cells.setdefault(cell, ([], []))[side].append(f"{shown}\n".encode())
        parts = {name if cell is None else f"{name}:cell {cell}": sides for cell, sides in cells.items()}
    else:
        # `patch` reads a name up to a tab if there is one, and else up to a space.
        parts = {name + "\t" * (" " in name): (_lines(before), _lines(after))}
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for label, (old, new) in parts.items()
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, label.encode(), label.encode())
    )


def _lines(data: bytes) -> list[bytes]:
    *lines, last = data.split(b"\n")
    return [line + b"\n" for line in lines] + ([last] if last else [])
