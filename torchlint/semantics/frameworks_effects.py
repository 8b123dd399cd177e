"""The effects that `knowledge/frameworks.tsv` names. Each gets the call, its receiver and a detail."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, names
from torchlint.knowledge.operations import OperationSpec
from torchlint.model.distributed import Collective
from torchlint.model.guards import FALSE, TRUE
from torchlint.model.modules import Module
from torchlint.model.optimizers import (
    Clipped,
    GradientsCleared,
    Held,
    Optimizer,
    OptimizerStateTouched,
    Stepped,
)
from torchlint.model.tensors import Tensor
from torchlint.model.values import NONE, Call, Const, Object, Value, contents, roles
from torchlint.semantics import (
    autograd,
    default_device,
    devices,
    frameworks_objects,
    module_state,
    module_tree,
    optimizers,
)
from torchlint.semantics.frameworks_objects import BuildsElsewhere, Driver, Helper
from torchlint.semantics.registry import context

if TYPE_CHECKING:
    from torchlint.semantics.library import Torch

Effect = Callable[["Torch", Call, Object | None, str], Value | None]
EFFECTS: dict[str, Effect] = {}


def _effect(handler: Effect) -> Effect:
    EFFECTS[handler.__name__.strip("_").replace("_", "-")] = handler
    return handler


def _result(call: Call) -> Object:
    result = Object(call.node)
    result.call = call
    return result


@_effect
def _builds(s: Torch, call: Call, receiver: Object | None, kind: str) -> Value:
    frameworks_objects.hand_over(s, call.values(), call)
    return Helper(kind).attach(_result(call)).value


@_effect
def _drives(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    frameworks_objects.hand_over(s, call.values(), call)
    return Driver(call.values()).attach(_result(call)).value


@_effect
def _builds_elsewhere(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    return BuildsElsewhere().attach(_result(call)).value


@context
def _building_elsewhere(s: Torch, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    return default_device.forget(s) if roles(manager, BuildsElsewhere) else None


@_effect
def _leaves_alone(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    return _result(call)


@_effect
def _returns_first(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    return call.get(0, "model", "dataloader")


@_effect
def _acts_as(s: Torch, call: Call, receiver: Object | None, dotted: str) -> Value:
    return calls.invoke(s.m, names.external(s.m, dotted), call.with_args(call.args))


@_effect
def _collective(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    name = call.name.rpartition(".")[2]
    everyone = not {"group", "process_set"} & call.keywords.keys()
    s.m.emit(Collective("barrier" if name == "wait_for_everyone" else name, call, everyone), call.site)
    result = _result(call)
    given = call.get(0)
    if given is not None and any(isinstance(item.role, Tensor) for _, item in contents(given)):
        autograd.opaque(s, call, [given], result)
    return result


@_effect
def _prepares(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    assert receiver is not None
    m = s.m
    given = [*call.args, *filter(None, map(call.keywords.get, ("model", "module", "scheduler")))]
    if not given or call.open_args:
        return None
    places = frameworks_objects.device_of(s, receiver, call)
    ready = [m.fork(value, lambda one: frameworks_objects.prepare(s, one, places, call)) for value in given]
    return ready[0] if len(ready) == 1 else m.sequence(call.node, "tuple", ready)


@_effect
def _moves(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    given = call.get(0, "obj")
    if receiver is None or given is None or not isinstance(given.role, (Module, Tensor)):
        return None
    device = attributes.part(receiver, "device", call.node)
    return calls.call_method(s.m, given, "to", call.with_args([device], {}))


@_effect
def _backward(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    loss = call.get(0, "loss", "tensor")
    if loss is None:
        return None
    # Beyond the loss, each framework has positional arguments of its own.
    retain = Object() if len(call.args) > 1 else call.get(None, "retain_graph")
    autograd.backward(s, loss, call, retain, call.get(None, "create_graph"))
    return NONE


@_effect
def _scales_loss(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    loss = call.get(0, "loss")
    return loss and autograd.apply(s, OperationSpec("scale_loss"), [("self", loss)], call.site, call)


def _all_weights(s: Torch, module: Module) -> list[Held]:
    return [Held(TRUE, module_state.any_parameter(s, module), False, False)]


@_effect
def _clips(s: Torch, call: Call, receiver: Object | None, optimizer_position: str) -> Value:
    if optimizer_position:
        found = roles(call.get(int(optimizer_position), "optimizer"), Optimizer)
        held = [each for _, optimizer in found for each in optimizer.held]
    else:
        held = [each for _, module in roles(receiver, Module) for each in _all_weights(s, module)]
    s.m.emit(Clipped(held, call), call.site)
    return _result(call)


@_effect
def _lists_parameters(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    found = roles(call.get(0, "optimizer"), Optimizer)
    listed: list[Value] = [held.tensor.value for _, optimizer in found for held in optimizer.held]
    return s.m.sequence(call.node, "list", listed, exact=False) if listed else _result(call)


@_effect
def _freezes(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    on = TRUE if call.name == "unfreeze" else FALSE
    for _, module in roles(receiver, Module):
        module_state.set_trainable(s, module, on, call.site)
        module_state.set_mode(s, module, on, call.site)
    return receiver


@_effect
def _switches_mode(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    for _, module in roles(call.get(0, "model"), Module):
        module_state.forget_mode(s, module)
    return _result(call)


@_effect
def _steps(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    optimizer = optimizers.as_optimizer(s, call.get(0, "optimizer") or NONE)
    if optimizer is None or "optimizer_args" in call.keywords:
        return None
    return optimizers.step(s, optimizer, call.with_args([], {}))


@_effect
def _wraps_optimizer(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    """A new optimizer for the same parameters, which leaves the old one's state behind."""
    given = call.get(0, "optimizer")
    for _, optimizer in roles(given, Optimizer):
        s.m.emit(OptimizerStateTouched(optimizer), call.site)
    return given


@_effect
def _casts(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    models, given = call.get(0, "models"), call.get(1, "optimizers") or NONE
    if models is None:
        return None
    return s.m.fork(
        given,
        lambda one: models if isinstance(one, Const) else s.m.sequence(call.node, "tuple", [models, one]),
    )


def _manage(s: Torch, call: Call, value: Value, kind: str) -> Value:
    module = module_tree.as_module(s, value)
    if module is None or not isinstance(value, Object):
        frameworks_objects.hand_over(s, [value], call)
        return Object(call.node)
    s.memo["managed", module] = kind
    # A sharded module moves its inputs itself, so where it is says nothing about where they must be.
    places = devices.SOMEWHERE if kind == "sharded" else frameworks_objects.device_of(s, value, call)
    return frameworks_objects.prepare(s, value, places, call)


@_effect
def _shards(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    given = call.get(0, "module")
    return given and s.m.fork(given, lambda one: _manage(s, call, one, "sharded"))


@_effect
def _stays_managed(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    return receiver


@_effect
def _starts_engine(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value | None:
    model = call.get(1, "model")
    if model is None:
        return None
    engine = s.m.fork(model, lambda one: _manage(s, call, one, "engine"))
    # The engine steps these, clears their gradients and moves their state.
    driven = [call.get(2, "optimizer") or NONE, call.get(5, "lr_scheduler") or NONE]
    for _, optimizer in roles(driven[0], Optimizer):
        s.m.emit(OptimizerStateTouched(optimizer), call.site)
    frameworks_objects.hand_over(s, driven, call)
    return s.m.sequence(call.node, "tuple", [engine, *(Object(call.node) for _ in range(3))])


@_effect
def _steps_engine(s: Torch, call: Call, receiver: Object | None, detail: str) -> Value:
    for _, module in roles(receiver, Module):
        if ("engine", module) not in s.memo:
            optimizer = s.memo["engine", module] = Optimizer().attach(Object(call.node))
            optimizer.held, optimizer.value.hint = _all_weights(s, module), module.name
        s.m.emit(Stepped(s.memo["engine", module], call), call.site)
        s.m.emit(GradientsCleared(s.memo["engine", module]), call.site)
    return NONE
