import ast
from collections.abc import Iterator

from torchlint.api import (
    AtomKind,
    Escaped,
    Event,
    Finding,
    Fix,
    Object,
    Optimizer,
    Related,
    Scheduler,
    SchedulerStepped,
    Stepped,
    Trace,
    UnseenCall,
    edits,
    finding_at,
    rule,
)

from . import step_anchors
from .step_intervals import skips_first_pass

_OPTIMIZER_FIRST_SINCE = (1, 1, 0)
_MESSAGE = (
    "the scheduler steps before the optimizer's first step, which skips the first learning rate of the "
    "schedule; step it after the optimizer"
)


@rule("TL405", "scheduler-before-optimizer", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    if trace.target < _OPTIMIZER_FIRST_SINCE:
        return
    judged = set()
    for advance in trace.all(SchedulerStepped):
        scheduler = advance.scheduler
        # With an explicit epoch nothing is skipped, and other libraries' schedulers may want to go first.
        follows_torch = scheduler.kind or (scheduler.built is None and scheduler.value.is_parameter)
        if (scheduler, advance.site.node) in judged or advance.call.values() or not follows_torch:
            continue
        judged.add((scheduler, advance.site.node))
        step = _first_step(trace, advance)
        if (
            step
            and _share_a_loop(trace, advance, step)
            and trace.proves(advance, step)
            and _is_first(trace, advance)
        ):
            related = [Related(step.site, "the optimizer's first step")]
            yield from finding_at(trace, advance.site, _MESSAGE, related, _fix(advance, step))


def _first_step(trace: Trace, advance: SchedulerStepped) -> Event | None:
    """The optimizer's next step, or else unseen training code that is handed the optimizer."""
    scheduler = advance.scheduler
    steps = (step for step in trace.after(advance, Stepped) if _may_drive(scheduler, step.optimizer))
    trainers = (
        escape
        for escape in trace.after(advance, Escaped)
        if isinstance(escape.role, Optimizer)
        and escape.call
        and "train" in escape.call.name.lower()
        and scheduler.optimizers
        and _may_drive(scheduler, escape.role)
    )
    return next(steps, None) or next(trainers, None)


def _may_drive(scheduler: Scheduler, optimizer: Optimizer) -> bool:
    return not scheduler.optimizers or any(optimizer is own for _, own in scheduler.optimizers)


def _share_a_loop(trace: Trace, advance: SchedulerStepped, step: Event) -> bool:
    """A loop of scheduler steps alone winds the schedule forward on purpose, as after a resume."""
    if any(
        (atom.kind is not AtomKind.FREE and _counts(atom.subject)) or _skips_first_epoch(atom.origin)
        for atom in advance.guard.atoms - step.guard.atoms
    ):
        return False  # it waits for some later pass
    training = step.iterations
    if any(skips_first_pass(earlier, advance) for earlier in trace.before(advance, Stepped)):
        return advance.iteration is not None and advance.iteration.loop in [outer.loop for outer in training]
    scheduler = advance.scheduler
    for iteration in advance.iterations:
        if iteration.loop.summarised:
            return iteration in training
    if scheduler.built is None:
        return step.iteration is not None and step.run is advance.run
    return step.run is advance.run


def _skips_first_epoch(test: ast.AST | None) -> bool:
    match test:
        case ast.Compare(ast.Name(counter), [ast.Gt() | ast.NotEq()], [ast.Constant()]):
            return counter.endswith(("epoch", "iter", "step"))
    return False


def _counts(subject: object) -> bool:
    return isinstance(subject, Object) and (subject.builtin == "number" or subject.operator == "Mod")


def _is_first(trace: Trace, advance: SchedulerStepped) -> bool:
    scheduler = advance.scheduler
    earlier = [
        *(
            step
            for step in trace.before(advance, Stepped)
            if step.optimizer.built is None or _may_drive(scheduler, step.optimizer)
        ),
        *(
            escape
            for escape in trace.before(advance, Escaped)
            if isinstance(escape.role, Optimizer)
            and escape.call
            and _may_drive(scheduler, escape.role)
            and (escape.iteration is not None or "train" in escape.call.name.lower())
        ),
        *(call for call in trace.before(advance, UnseenCall) if call.call.name == "step"),
    ]
    return not any(trace.possible(e, advance) and not skips_first_pass(e, advance) for e in earlier)


def _fix(advance: SchedulerStepped, step: Event) -> Fix | None:
    statement = step_anchors.own_statement(advance.site)
    anchor = step_anchors.sibling(advance.site, step.site)
    if (
        statement is None
        or anchor is None
        or isinstance(anchor, ast.Return)
        or anchor.lineno < statement.lineno
    ):
        return None
    return Fix("Step the scheduler after the optimizer", [edits.Move(statement, anchor, after=True)])
