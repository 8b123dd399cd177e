"""Judging one Markdown case, by its markers and by its fixed blocks."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from pathlib import Path

from torchlint.engine.registry import find_rule
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.testing.checkout import CaseFolder, require
from torchlint.testing.markdown_cases import Block, Case, target_of


def code_of(rule: str) -> str:
    info = find_rule(rule)
    if info is None:
        raise AssertionError(f"there is no rule {rule}")
    return info.code


def check_out(case: Case, root: Path, rules: Sequence[str]) -> CaseFolder:
    more = case.options["also"].split(",") if "also" in case.options else []
    codes = [code_of(rule) for rule in (*rules, *more)]
    return CaseFolder(
        root,
        {block.name: block.text for block in case.blocks},
        codes,
        target_of(case.main.code),
        case.options.get("gpu-memory"),
    )


def assert_findings(case: Case, root: Path, rules: Sequence[str]) -> None:
    """`root` is an empty folder."""
    checkout = check_out(case, root, rules)
    found = checkout.findings()
    everything = [each for group in found.values() for each in group]
    for block in case.blocks:
        _assert_markers(case, block, found[block.name])
        related = {
            (place.line, each.code)
            for each in everything
            for place in each.related
            if checkout.name(place.path) == block.name
        }
        marked = {(marker.line, code_of(marker.rule)) for marker in block.markers if marker.kind == "related"}
        require(marked <= related, f"{case.where}: a `# related` line is no related location")
    checkout.assert_flake8_agrees(found)
    _assert_fixes(case, checkout, everything)


def _assert_markers(case: Case, block: Block, findings: Sequence[Diagnostic]) -> None:
    def in_page(line: int) -> int:
        return block.line + line - len(block.imports)

    markers = [marker for marker in block.markers if marker.kind == "expect"]
    report = "".join(f"\n{case.path}:{in_page(each.line)}: {each.code} {each.message}" for each in findings)
    reported = sorted((in_page(each.line), each.code) for each in findings)
    expected = sorted((in_page(marker.line), code_of(marker.rule)) for marker in markers)
    missed = "".join(
        f"\n{case.path}:{line}: no {code}" for line, code in expected if (line, code) not in reported
    )
    require(reported == expected, f"{case.where}: findings differ from the markers{report}{missed}")
    for marker in markers:
        messages = [each.message for each in findings if each.line == marker.line]
        require(any(marker.fragment in message for message in messages), f"no `{marker.fragment}` in{report}")


def _assert_fixes(case: Case, checkout: CaseFolder, findings: Sequence[Diagnostic]) -> None:
    offered = [each.fix for each in findings if each.fix]
    if "nofix" in case.options:
        require(findings and not offered, f"{case.where}: `nofix` needs a finding, and none with a fix")
    results = {
        unsafe: checkout.fixed(unsafe=unsafe) if offered else checkout.files for unsafe in (False, True)
    }
    for block in case.blocks:
        for unsafe, expected in block.fixed.items():
            got = block.without_imports(results[unsafe][block.name])
            difference = "".join(difflib.ndiff(expected.splitlines(True), got.splitlines(True)))
            hint = "" if unsafe or results[True] == results[False] else "; mark an unsafe fix `fixed unsafe`"
            require(got == expected, f"{case.where}: the fixed code differs{hint}\n{difference}")
        if list(block.fixed) == [True]:
            require(results[False][block.name] == block.text, f"{case.where}: the fix is safe, not unsafe")
    require(
        not offered or results[True] != checkout.files, f"{case.where}: a fix is offered, and changes nothing"
    )
