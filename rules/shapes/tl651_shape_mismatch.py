"""An operation, a layer or a loss raises for the ranks or sizes that it gets."""

from collections.abc import Iterator

from torchlint.api import Finding, Trace, rule

from . import mismatches


@rule("TL651", "shape-mismatch", "error", yields_to="TL801")
def check(trace: Trace) -> Iterator[Finding]:
    return mismatches.report(trace, "shape", "it raises")
