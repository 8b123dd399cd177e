"""An optimizer with state is built anew for each batch or epoch."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    GradFlagSet,
    Loop,
    OptimizerBuilt,
    Related,
    Sequence,
    Stepped,
    Trace,
    alternatives,
    finding_at,
    guesses,
    rule,
)

from ..shared.ingredients import loaders_of
from ..shared.whole_runs import has_state
from .weight_reuse import header_names, outlives, trained_modules


@rule("TL416", "optimizer-rebuilt-in-loop", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    stepped = {each.optimizer for each in trace.all(Stepped)}
    first: dict[tuple[ast.AST, Loop], OptimizerBuilt] = {}
    for built in trace.all(OptimizerBuilt):
        iteration = next((each for each in built.iterations if each.loop.summarised), None)
        if iteration is None or built.optimizer not in stepped or not has_state(built.optimizer):
            continue
        loop, modules = iteration.loop, trained_modules(built.optimizer)
        earlier = first.setdefault((built.site.node, loop), built)
        if iteration in earlier.iterations or trained_modules(earlier.optimizer) != modules:
            continue
        unit = "batch" if loaders_of(loop) else "epoch" if _counts_epochs(loop) else ""
        is_changed = bool(trace.during(range(loop.start, loop.end), GradFlagSet))
        if (
            unit
            and trace.always(built, given=iteration.guard)
            and not is_changed
            and all(each.unwrapped().built for each in modules)
            and outlives(trace, modules, loop)
        ):
            message = (
                f"a new `{built.optimizer.kind}` is built for each {unit}, for the same weights, so its "
                "moments are thrown away each time; build it once, before the loop"
            )
            yield from finding_at(trace, built.site, message, [Related(loop.site, "the loop")])


def _counts_epochs(loop: Loop) -> bool:
    """A list such as `epochs = [60, 40, 20]` holds the lengths of stages."""
    is_listed = loop.iterable is not None and any(
        isinstance(each, Sequence) and each.exact for _, each in alternatives(loop.iterable)
    )
    return not is_listed and guesses.EPOCHS.fits(*header_names(loop))
