"""An operation, a layer or a loss raises for the dtypes that it gets."""

from collections.abc import Iterator

from torchlint.api import Finding, Trace, rule

from . import mismatches


@rule("TL652", "dtype-mismatch", "error")
def check(trace: Trace) -> Iterator[Finding]:
    return mismatches.report(trace, "dtype", "it raises")
