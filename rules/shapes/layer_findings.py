"""Findings that belong where a layer is built."""

from collections.abc import Iterator

from torchlint.api import Finding, Fix, Related, Shaped, Step, Trace, finding_at

from ..shared.default_run import with_caveat


def at_construction(
    trace: Trace, step: Step, given: Shaped, message: str, fix: Fix | None
) -> Iterator[Finding]:
    places = [Related(step.site, f"it gets {given.form} here")]
    if given.data_at:
        places.append(Related(given.data_at, "the data comes from here"))
    site = step.built.site if step.built else step.site
    return finding_at(trace, site, with_caveat(trace, message), places, fix)
