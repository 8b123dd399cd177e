"""Labels or ids pass the number of classes or of an embedding's rows."""

from collections.abc import Iterator

from torchlint.api import Finding, Trace, rule

from . import mismatches


@rule("TL654", "class-count-mismatch", "error")
def check(trace: Trace) -> Iterator[Finding]:
    return mismatches.report(trace, "range", "it raises, on a GPU as a device-side assert")
