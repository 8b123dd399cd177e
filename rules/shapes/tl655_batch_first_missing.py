"""The batch axis reaches a recurrent or an attention layer as its sequence axis."""

import ast
from collections.abc import Iterator

from torchlint.api import BatchAsSequence, Finding, Fix, Trace, edits, rule

from .layer_findings import at_construction


@rule("TL655", "batch-first-missing", "error")
def check(first: Trace) -> Iterator[Finding]:
    trace = first.shapes()
    by_layer = {
        event.step.built.node: event for event in trace.all(BatchAsSequence)[::-1] if event.step.built
    }
    for node, event in by_layer.items():
        message = (
            f"this layer takes the first axis for time, and gets {event.input.form} with the batch "
            "there, so the samples of a batch mix and their steps do not; pass `batch_first=True`"
        )
        fix = None
        if isinstance(node, ast.Call) and len(node.args) < 5:  # more may reach its position
            fix = Fix("Pass `batch_first=True`", [edits.SetKeyword(node, "batch_first", "True")])
        yield from at_construction(trace, event.step, event.input, message, fix)
