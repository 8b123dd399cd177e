"""Learning-rate schedulers. They hold an optimizer, but never step it or clear its gradients."""

from __future__ import annotations

from collections.abc import Callable

from torchlint.interp import escapes
from torchlint.knowledge import guesses
from torchlint.model.core.grades import GUESSED, SEEN
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import NONE, Call, Class, Function, Object, Value, roles, roles_among
from torchlint.model.torch.optimizers import Optimizer, Scheduler, SchedulerBuilt, SchedulerStepped
from torchlint.semantics import unsettled
from torchlint.semantics.registry import constructor, function, interceptor, method, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.training import optimizers

_PACKAGE = "torch.optim.lr_scheduler"


def _build(s: TorchState, call: Call, value: Object, kind: str) -> Scheduler:
    given = call.get(0, "optimizer")
    if kind and given is not None:
        optimizers.as_optimizer(s, given)
    scheduler = Scheduler([found for argument in call.values() for found in roles(argument, Optimizer)])
    scheduler.kind, scheduler.built, scheduler.grade = kind, call, SEEN if kind else GUESSED
    value.call = call
    s.m.emit(SchedulerBuilt(scheduler, call), call.site)
    return scheduler.attach(value)


@function(f"{_PACKAGE}.*", "torch.optim.swa_utils.SWALR")
def _scheduler(s: TorchState, call: Call) -> Value:
    return _build(s, call, Object(call.node), call.name.rpartition(".")[2]).value


@constructor
def _construct(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    base = next((base for base in cls.unseen_bases if base.startswith(f"{_PACKAGE}.")), None)
    if base is not None:
        _build(s, call, instance, "" if cls.lookup("step") else base.rpartition(".")[2])
    elif guesses.SCHEDULER_CLASS.fits(*cls.unseen_bases) and roles_among(call, Optimizer):
        _build(s, call, instance, "")
    return instance.role is not None


@interceptor
def _own_method(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    if function.owner_class is None or not call.args or not isinstance(call.args[0].role, Scheduler):
        return None
    if function.name == "step":
        return _step(s, call.args[0].role, call.with_args(call.args[1:]))
    return Object(call.node)


@unseen
def _from_another_library(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    if not roles_among(call, Optimizer):
        return None
    callee = call.callee
    name = getattr(callee, "hint", "") or call.name.rpartition(".")[2]
    if isinstance(callee, Object) and callee.operator == "getattr":
        name = getattr(callee.operands[0], "hint", "")
    elif isinstance(callee, Object) and callee.owner is not None and callee.owner.operator == "vars":
        name = getattr(callee.owner.operands[0], "hint", "")
    if guesses.SETS_LEARNING_RATE.fits(name):
        return False
    if not guesses.SCHEDULER_CLASS.fits(name):
        return None
    is_lambda = call.name.startswith(("transformers.", "diffusers.")) and name.startswith("get_")
    _build(s, call, result, "LambdaLR" if is_lambda else "")
    return False


@method(Object, "step")
def _recognise(s: TorchState, value: Object, call: Call) -> Value | None:
    if not unsettled.is_unsettled(value):
        return None
    if guesses.SCHEDULER.fits(*value.clues):
        return _step(s, Scheduler().attach(value), call)
    # What is built from an optimizer that the script steps by itself does not step it again.
    given = roles_among(value.call, Optimizer) if value.call is not None and value.cls is None else []
    if given and all(("stepped", optimizer) in s.memo for optimizer in given):
        return _step(s, Scheduler([(TRUE, optimizer) for optimizer in given]).attach(value), call)
    return None


@method(Scheduler, "step")
def _step(s: TorchState, scheduler: Scheduler, call: Call) -> Value:
    s.m.emit(SchedulerStepped(scheduler, call), call.site)
    return NONE


@method(Scheduler, "zero_grad", "step_and_update_lr")
def _wraps_after_all(s: TorchState, scheduler: Scheduler, call: Call) -> None:
    for _, optimizer in scheduler.optimizers:
        escapes.escape(s.m, optimizer.value, call)
