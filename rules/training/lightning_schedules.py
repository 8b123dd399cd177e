"""What Lightning does with the schedulers that `configure_optimizers` gives it."""

import ast
from collections.abc import Iterator

from torchlint.api import SchedulerBuilt, SchedulerStepped, Trace, calls, guesses, mentions

_STEPPING_BY_HAND = ("lr_schedulers", "lr_scheduler_configs", "lr_scheduler_step")


def is_configured(built: SchedulerBuilt) -> bool:
    """Home-made trainers borrow the name, for a method that keeps what it builds and returns nothing."""
    function = built.site.function
    if function is None or function.name != "configure_optimizers":
        return False
    return any(each.value for each in built.site.source.nodes_beside(ast.Return, function))


def entries_holding(trace: Trace, built: SchedulerBuilt) -> Iterator[tuple[object, dict[object, ast.expr]]]:
    """Each dict in `configure_optimizers` that holds it, with its key there."""
    function, source = built.site.function, built.site.source
    for node in source.nodes_beside(ast.Dict, function) if function and is_configured(built) else ():
        if all(isinstance(key, ast.Constant) for key in node.keys):
            entries: dict[object, ast.expr] = dict(
                zip(map(calls.literal, node.keys), node.values, strict=True)
            )
            for key, value in entries.items():
                if built.scheduler.value in trace.values_anywhere(value):
                    yield key, entries


def has_ignored_key(trace: Trace, built: SchedulerBuilt) -> bool:
    """Beside `optimizer`, only `lr_scheduler` is read."""
    held = list(entries_holding(trace, built))
    is_ignored = [key != "lr_scheduler" and "optimizer" in entries for key, entries in held]
    return bool(held) and all(is_ignored) and not _may_step_by_hand(trace, built)


def is_left_to_manual_steps(trace: Trace, built: SchedulerBuilt) -> bool:
    """Under manual optimization Lightning steps no scheduler."""
    source = built.site.source
    cls = next((each for each in source.ancestors(built.site.node) if isinstance(each, ast.ClassDef)), None)
    if cls is None or not {"training_step", "configure_optimizers"} <= mentions(source, cls).definitions:
        return False
    is_plain = all((source.qualified_name(each) or "").endswith(".LightningModule") for each in cls.bases)
    switches = (source.statement(each) for each in source.named(["automatic_optimization"]))
    is_manual = any(
        isinstance(each, ast.Assign) and calls.literal(each.value) is False and cls in source.ancestors(each)
        for each in switches
    )
    return bool(cls.bases) and is_plain and is_manual and not _may_step_by_hand(trace, built)


def is_stepped_each_epoch(trace: Trace, built: SchedulerBuilt) -> bool:
    """That is the default, and a step by hand in an epoch's hook is no more often."""
    words = mentions(built.site.source).words
    if not is_configured(built) or not words.isdisjoint(
        ("automatic_optimization", "interval", "lr_scheduler_step")
    ):
        return False
    hooks = (getattr(each.site.function, "name", "") for each in _steps(trace, built))
    return all(map(guesses.PER_EPOCH_HOOK.fits, hooks)) and not has_ignored_key(trace, built)


def _steps(trace: Trace, built: SchedulerBuilt) -> list[SchedulerStepped]:
    """Of this scheduler, or of one that we did not see built. A diffusion sampler's takes more."""
    steps = (each for each in trace.all(SchedulerStepped, hypothetical=True) if len(each.call.values()) < 2)
    return [
        each for each in steps if getattr(each.scheduler.built, "node", built.call.node) is built.call.node
    ]


def _may_step_by_hand(trace: Trace, built: SchedulerBuilt) -> bool:
    named = mentions(built.site.source)
    return (
        bool(_steps(trace, built))
        or not named.words.isdisjoint(_STEPPING_BY_HAND)
        or guesses.SETS_LEARNING_RATE.fits(*named.callees)
    )
