"""A column is broadcast against a flat tensor on the way to the loss."""

import ast
from collections.abc import Iterator

from torchlint.api import Broadcasted, Finding, Related, Trace, finding_at, rule

from ..shared.attempts import expects_error
from ..shared.default_run import with_caveat
from .mismatches import calling


@rule("TL653", "loss-broadcast", "error")
def check(first: Trace) -> Iterator[Finding]:
    trace = first.shapes()
    reported: set[ast.AST] = set()
    for event in trace.all(Broadcasted):
        if event.reaches is None or event.site.node in reported or expects_error(event.site):
            continue
        reported.add(event.site.node)
        column, other = event.column.form, event.other.form
        is_flat = len(other.shape) == 1
        harm = "every sample is compared with every other" if is_flat else "one value is fitted to several"
        message = (
            f"{event.step.subject} broadcasts {column} against {other} to {column.shaped(event.result)}, so "
            f"{harm} and the loss is wrong without an error"
        )
        places = [
            Related(known.sized_at, f"the shape {known.form} is set here")
            for known in (event.column, event.other)
            if known.sized_at
        ]
        places.append(Related(event.reaches, "it is trained on here"))
        fix = calling(trace, event.step, event.given, "squeeze(-1)") if is_flat else None
        yield from finding_at(trace, event.site, with_caveat(trace, message), places, fix)
