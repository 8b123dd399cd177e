"""Class scores are normalised over the batch axis."""

import ast
from collections.abc import Iterator

from torchlint.api import BatchNormalised, Finding, Fix, Trace, edits, rule

from .layer_findings import at_construction


@rule("TL656", "softmax-over-batch", "error")
def check(first: Trace) -> Iterator[Finding]:
    trace = first.shapes()
    events = trace.all(BatchNormalised)[::-1]
    for node, event in {(each.step.built or each.step.site).node: each for each in events}.items():
        message = (
            f"the softmax runs over the samples of {event.input.form}, so a sample's probabilities depend on "
            "its batch and do not add up to 1; use `dim=-1`"
        )
        given = [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []
        zeros = [each for each in given if isinstance(each, ast.Constant) and each.value == 0]
        fix = Fix("Use `dim=-1`", [edits.Replace(zeros[0], "-1")]) if len(zeros) == 1 else None
        yield from at_construction(trace, event.step, event.input, message, fix)
