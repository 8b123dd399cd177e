"""The one way in: every old API in a file, as findings."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from torchlint.api import Finding, Fix, Site, Trace, legacy, same_call, versions

from .appearances import Appearances
from .arguments import old_arguments
from .imports import old_imports
from .mask_idioms import old_mask_idioms
from .matches import Match
from .other_versions import is_for_other_versions, serves_several_versions
from .pickled_modules import pickled_module_loads, pickled_option_loads
from .references import old_references
from .scalar_idioms import old_scalar_idioms
from .shape_idioms import old_shape_idioms
from .training_idioms import old_training_idioms
from .vision import old_pretrained_flags


def legacy_findings(trace: Trace, status: legacy.Status) -> Iterator[Finding]:
    """The uses of APIs that have this status in the target version."""
    for match in trace.shared(_matches):
        if match.row.status(trace.target) == status and not is_for_other_versions(trace, match.node):
            yield Finding(Site(trace.source, match.node), _message(match, status), fix=_fix(trace, match))


def _matches(trace: Trace) -> list[Match]:
    source = trace.source
    kinds = Appearances(source, trace)
    return list(
        chain(
            old_imports(trace),
            old_references(trace, kinds),
            old_arguments(trace, kinds),
            old_scalar_idioms(trace, kinds),
            old_mask_idioms(trace, kinds),
            old_shape_idioms(trace, kinds),
            old_training_idioms(trace, kinds),
            pickled_module_loads(source, kinds),
            pickled_option_loads(trace),
            old_pretrained_flags(trace, kinds),
        )
    )


def _message(match: Match, status: legacy.Status) -> str:
    row = match.row
    version = row.removed if status == "removed" else row.deprecated
    if status == "superseded" or version is None:
        return f"{match.subject} is superseded; {row.advice}"
    release = f"torch {versions.format_version(version)}"
    if "torchvision" in row.probe:
        release = f"the torchvision of {release}"
    verdict = "no longer works" if status == "removed" else "is deprecated"
    return f"{match.subject} {verdict} as of {release}; {row.advice}"


def _fix(trace: Trace, match: Match) -> Fix | None:
    row, rewrite = match.row, match.rewrite
    if not rewrite.edits or trace.target < row.since:
        return None
    message = rewrite.message or row.advice[0].upper() + row.advice[1:].partition(", wh")[0]
    likeness = min(row.likeness or legacy.Likeness.GUESS, rewrite.likeness)
    if row.since != versions.ANY_TORCH and serves_several_versions(trace.source, match.node):
        likeness = legacy.Likeness.GUESS
    proof = same_call.same_call(
        trace, match.node, rewrite.edits, since=row.since, likeness=likeness, raises_from=row.raises
    )
    return Fix(message, rewrite.edits, proof=proof)
