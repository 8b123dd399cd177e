"""`GradScaler`, whether we saw it built or only see it used."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import conditions, escapes
from torchlint.knowledge import guesses
from torchlint.knowledge.operations import OperationSpec
from torchlint.model.core.events import Escaped
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import AtomKind
from torchlint.model.core.values import (
    NONE,
    YES,
    Call,
    Function,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.optimizers import (
    LossScaled,
    Optimizer,
    Scaler,
    ScaleRead,
    ScalerUpdated,
    Stepped,
    Unscaled,
)
from torchlint.model.torch.roles import Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.registry import function, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.semantics.training import optimizers
from torchlint.syntax.mentions import mentions


@function(
    "torch.amp.GradScaler", "torch.GradScaler", "torch.distributed.fsdp.sharded_grad_scaler.ShardedGradScaler"
)
def _build(s: TorchState, call: Call) -> Value:
    scaler = Scaler().attach(Object(call.node))
    scaler.built = scaler.value.call = call
    scaler.grade = SEEN
    enabled = call.get(None, "enabled") or (Object() if call.open_keywords else YES)
    scaler.enabled = conditions.truth(s.m, enabled, call.node)
    return scaler.value


def _shows_scaler(value: Object, call: Call) -> bool:
    first = call.get(0, "optimizer", "outputs")
    if call.name == "unscale_":
        return first is not None
    if call.name == "step" and roles(first, Optimizer):
        return not guesses.SCHEDULER.fits(*value.clues)
    if guesses.SCALER.fits(*value.clues):
        return first is None if call.name == "update" else first is not None
    parent = call.site.source.parent(call.node)
    return call.name == "scale" and isinstance(parent, ast.Attribute) and parent.attr == "backward"


@method(Object, "scale", "step", "unscale_", "update")
@method(Tensor, "scale", "step", "unscale_", "update")
def _recognise(s: TorchState, subject: Object | Tensor, call: Call) -> Value | None:
    value = subject.value if isinstance(subject, Tensor) else subject
    if not unsettled.is_unsettled(value) or not _shows_scaler(value, call):
        return None
    scaler = Scaler().attach(value)
    scaler.enabled = conditions.test(s.m, value, "enabled", call.node, AtomKind.FREE)
    return s.m.library.call_method(value, call.name, call)


@method(Scaler, "scale")
def _scale(s: TorchState, scaler: Scaler, call: Call) -> Value:
    def scaled(loss: Value) -> Value:
        return autograd.apply(s, OperationSpec("scale"), [("self", loss)], call.site, call)

    given = call.get(0, "outputs") or Object(call.node)
    several = given.plain() if isinstance(given, Sequence) else None
    result = scaled(given) if several is None else s.m.sequence(call.node, "list", [*map(scaled, several)])
    tensors = [item.role for _, item in contents(result) if isinstance(item.role, Tensor)]
    s.m.emit(LossScaled(scaler, call, tensors), call.site)
    return result


def _wrapped_by(wrapper: Value) -> Optimizer | None:
    """The one optimizer of a class whose `step` sets the rate and passes the call on, as Noam's does."""
    cls = wrapper.cls if isinstance(wrapper, Object) and wrapper.role is None else None
    step = cls.lookup("step") if cls else None
    if not isinstance(wrapper, Object) or not isinstance(step, Function) or not step.scope.unit.source:
        return None
    held = [each for entry in (wrapper.attributes or {}).values() for _, each in roles(entry[1], Optimizer)]
    methods = mentions(step.scope.unit.source, step.definition).methods
    return held[0] if len(held) == 1 and "step" in methods and "zero_grad" not in methods else None


def _for_optimizer(s: TorchState, scaler: Scaler, call: Call, action: Callable[[Optimizer], object]) -> Value:
    def act(value: Value) -> None:
        optimizer = _wrapped_by(value) or optimizers.as_optimizer(s, value)
        if optimizer is not None:
            action(optimizer)
        elif constant(value, ...) is not None or value is given:  # one that may be None is set by then
            escapes.escape(s.m, value, call)
            s.m.emit(Escaped(scaler, call), call.site)  # it acted, though on what we cannot say

    given = call.get(0, "optimizer") or NONE
    s.m.each(given, act)
    return NONE


@method(Scaler, "step")
def _step(s: TorchState, scaler: Scaler, call: Call) -> Value:
    s.memo.update(
        {("stepped", optimizer): True for _, optimizer in roles(call.get(0, "optimizer"), Optimizer)}
    )
    s.m.updates += 1
    return _for_optimizer(
        s, scaler, call, lambda optimizer: s.m.emit(Stepped(optimizer, call, scaler), call.site)
    )


@method(Scaler, "unscale_")
def _unscale(s: TorchState, scaler: Scaler, call: Call) -> Value:
    return _for_optimizer(s, scaler, call, lambda optimizer: s.m.emit(Unscaled(scaler, optimizer), call.site))


@method(Scaler, "update")
def _update(s: TorchState, scaler: Scaler, call: Call) -> Value:
    s.m.emit(ScalerUpdated(scaler), call.site)
    return NONE


@method(Scaler, "is_enabled")
def _is_enabled(s: TorchState, scaler: Scaler, call: Call) -> Value:
    return conditions.as_value(s.m, scaler.enabled, call.node)


@method(Scaler, "get_scale", "_get_scale_async")
def _get_scale(s: TorchState, scaler: Scaler, call: Call) -> Value:
    s.m.emit(ScaleRead(scaler), call.site)
    return Object(call.node)
