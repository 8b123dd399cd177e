import ast
from collections.abc import Iterator

from torchlint.api import (
    Event,
    Finding,
    Fix,
    OptimizerBuilt,
    Related,
    Stepped,
    Trace,
    calls,
    edits,
    finding_at,
    rule,
    same_code,
)

from . import replacements, step_anchors


@rule("TL406", "params-replaced-after-optimizer", "error")
def check(trace: Trace) -> Iterator[Finding]:
    reported: set[ast.AST] = set()
    for build in trace.all(OptimizerBuilt):
        for change, what, use in replacements.missed_by(trace, build):
            if change.site.statement not in reported:
                reported.add(change.site.statement)
                name = build.optimizer.name
                message = (
                    f"`{name}` was built before {what} and does not hold the new parameters, "
                    "so they never train; build it afterwards"
                )
                related = [Related(build.site, "the optimizer takes the parameters here")]
                context = [Related(use.site, "it is used here")] if use is not change else []
                yield from finding_at(
                    trace, change.site, message, related, _fix(trace, build, change), context=context
                )


def _fix(trace: Trace, build: OptimizerBuilt, change: Event) -> Fix | None:
    """Build the optimizer later, if nothing needs it in between."""
    statement = step_anchors.own_statement(build.site)
    anchor = step_anchors.sibling(build.site, change.site)
    if not isinstance(statement, ast.Assign) or anchor is None or build.site.source is not trace.source:
        return None
    if anchor.lineno < statement.lineno:
        return None
    block = trace.source.block(statement)
    passed = block[block.index(statement) + 1 : block.index(anchor) + 1]
    is_used = any(same_code(node, statement.targets[0]) for other in passed for node in ast.walk(other))
    direct = any(
        isinstance(node, ast.Call) and calls.last_name(node.func).endswith("parameters")
        for node in ast.walk(statement)
    )
    if (
        not direct
        or is_used
        or change.iteration is not build.iteration
        or trace.between(build, change, Stepped)
    ):
        return None
    return Fix("Build the optimizer afterwards", [edits.Move(statement, anchor, after=True)])
