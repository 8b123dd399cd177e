"""Schedules that a script keeps by itself, so that no checkpoint holds them unless it sees to that."""

import ast

from torchlint.api import (
    Event,
    Loop,
    Object,
    SchedulerBuilt,
    Site,
    Stepped,
    Stored,
    Trace,
    calls,
    contents,
    guesses,
    mentions,
)

BY_POSITION = (
    "StepLR", "MultiStepLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "OneCycleLR", "CyclicLR",
    "LinearLR", "PolynomialLR", "LambdaLR", "SequentialLR",
)  # fmt: skip
"""Schedules for which the rate of an epoch does not follow from that of the one before."""

_RESUMING = ("ckpt_path", "resume_from_checkpoint")
_OWN_RESUME = {"last_epoch", "on_load_checkpoint", "on_save_checkpoint", "set_extra_state"}


def count_from_zero(trace: Trace, step: Event, loop: Loop) -> Stored | None:
    """The counter of a wrapper that sets the rate at each step, as Noam's does, if only steps change it."""
    if not isinstance(step, Stepped) or step.site.caller is None:
        return None
    stores = trace.all(Stored, hypothetical=True)
    for count in trace.during(range(loop.start, step.index), Stored):
        holder = count.holder
        if holder is None or not _adds_one(count) or step.site.caller not in count.site.stack():
            continue
        if not _sets_the_rate(trace, holder, step.site.caller) or not _starts_at_zero(holder, str(count.key)):
            continue
        own = (each for each in stores if each.holder is holder and each.key == count.key)
        is_placed = any(each.index < loop.start or each.site.node is not count.site.node for each in own)
        methods = (each.function.name for each in trace.sight.entered if each.call.args[:1] == [holder])
        if not (is_placed or guesses.MAY_RESTORE.fits(*methods) or holder in trace.sight.out_of_sight):
            return count
    return None


def _adds_one(store: Stored) -> bool:
    match store.site.statement:
        case ast.AugAssign(ast.Attribute(), ast.Add(), ast.Constant(1)):
            return True
    return False


def _sets_the_rate(trace: Trace, holder: Object, update: Site) -> bool:
    for function, call, *_ in trace.sight.entered:
        source = function.scope.unit.source
        if source is not None and call.args[:1] == [holder] and update in call.site.stack():
            items = source.nodes_beside(ast.Subscript, function.definition)
            if any(isinstance(each.ctx, ast.Store) and calls.literal(each.slice) == "lr" for each in items):
                return True
    return False


def _starts_at_zero(holder: Object, name: str) -> bool:
    """The class gives it no other value."""
    values = [
        statement.value
        for cls in (holder.cls.mro if holder.cls else ())
        for statement in ast.walk(cls.definition)
        if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "attr", "") == name
    ]
    return any(calls.literal(each) == 0 for each in values)


def lightning_resume(trace: Trace) -> Site | None:
    """Where Lightning's trainer is given a checkpoint to go on from."""
    for call in trace.source.calls_to(["Trainer", "fit"]):
        for keyword in call.keywords:
            is_none = isinstance(keyword.value, ast.Constant) and keyword.value.value is None
            if keyword.arg in _RESUMING and not is_none:
                return Site(trace.source, keyword.value)
    return None


def is_kept_from_lightning(trace: Trace, built: SchedulerBuilt) -> bool:
    """`configure_optimizers` does not return it, and the module steps it by hand."""
    function, source, scheduler = built.site.function, built.site.source, built.scheduler
    if function is None or function.name != "configure_optimizers" or not _is_by_position(built):
        return False
    returns = (each.value for each in source.nodes_beside(ast.Return, function) if each.value)
    returned = [value for node in returns for value in trace.values_anywhere(node)]
    parts = [part for value in returned for _, part in contents(value)]
    if not parts or any(part is scheduler.value for part in parts):
        return False
    # The hook that steps it may be one of an old release, which the walk does not call.
    steps = [
        call
        for call in source.calls_to(["step"])
        if calls.last_name(getattr(call.func, "value", call)) == scheduler.value.hint
    ]
    is_placed = any(call.args or call.keywords for call in steps) or mentions(source).words & _OWN_RESUME
    is_plain = all(each.role is not None or not isinstance(each, Object) for each in parts)
    return bool(steps) and is_plain and not is_placed


def _is_by_position(built: SchedulerBuilt) -> bool:
    """Where a config names any of torch's, each counts."""
    callee = built.call.callee
    is_any = isinstance(callee, Object) and callee.operator == "getattr" and not built.scheduler.kind
    return is_any or built.scheduler.kind in BY_POSITION
