"""The effects that `knowledge/frameworks.tsv` names. Each gets the call, its receiver and a detail.

Those of checkpoints and of profilers are in `saved_state` and `profilers`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from torchlint.interp import attributes, calls, conditions, names
from torchlint.knowledge.operations import OperationSpec
from torchlint.knowledge.wrappers import COMPILED, HOLDS_AS, PREPARED
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import (
    NONE,
    YES,
    Call,
    Choice,
    Const,
    Object,
    Value,
    constant,
    contents,
    presumed_role,
    roles,
)
from torchlint.model.torch.distributed import Collective, JobSpread
from torchlint.model.torch.modules import ParametersSwapped
from torchlint.model.torch.optimizers import (
    Clipped,
    GradientsCleared,
    Held,
    Optimizer,
    OptimizerStateTouched,
    Stepped,
)
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.distributed import wrappers
from torchlint.semantics.frameworks import framework_objects, framework_settings, mixed_precision
from torchlint.semantics.frameworks.framework_objects import BuildsElsewhere, Driver, Helper
from torchlint.semantics.modules import module_state, module_tree
from torchlint.semantics.registry import context
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, default_device, locations
from torchlint.semantics.training import optimizers
from torchlint.shapes.forms import Form
from torchlint.syntax.calls import argument

Effect = Callable[[TorchState, Call, Object | None, str], Value | None]
EFFECTS: dict[str, Effect] = {}
_INFERRING = "monai.inferers.Inferer.__call__"


def effect(handler: Effect) -> Effect:
    EFFECTS[handler.__name__.strip("_").replace("_", "-")] = handler
    return handler


def result_of(call: Call) -> Object:
    result = Object(call.node)
    result.call = call
    return result


@effect
def _builds(s: TorchState, call: Call, receiver: Object | None, kind: str) -> Value:
    framework_objects.hand_over(s, call.values(), call)
    helper = Helper(kind).attach(result_of(call))
    framework_settings.apply(s, helper, call)
    return helper.value


@effect
def _keeps(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    framework_objects.keep(s, receiver, call.values())
    return NONE


@effect
def _drives(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    framework_objects.hand_over(s, call.values(), call)
    return Driver(call.values()).attach(result_of(call)).value


@effect
def _builds_elsewhere(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    return BuildsElsewhere().attach(result_of(call)).value


@context
def _building_elsewhere(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    return default_device.forget(s) if roles(manager, BuildsElsewhere) else None


@effect
def _leaves_alone(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    return result_of(call)


@effect
def _returns_first(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    return call.get(0, "model", "module", "dataloader")


@effect
def _unwraps(s: TorchState, call: Call, receiver: Object | None, switch_position: str) -> Value | None:
    model = call.get(0, "model")
    if model is None:
        return None
    switch = call.get(int(switch_position) if switch_position else None, "keep_torch_compile")
    stays_compiled = conditions.truth(s.m, switch or YES, call.node)
    return s.m.fork(model, lambda one: wrappers.unwrap(s, call, one, stays_compiled))


@effect
def _acts_as(s: TorchState, call: Call, receiver: Object | None, dotted: str) -> Value:
    return calls.invoke(s.m, names.external(s.m, dotted), call.with_args(call.args))


@effect
def _builds_inferer(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    is_plain = len(call.args) < 4 and "sw_device" not in call.keywords and not call.open_keywords
    return names.external(s.m, _INFERRING) if is_plain else None


@effect
def _calls_predictor(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    """On windows of the input, which stay where it is unless a device is named."""
    position, keyword = (1, "network") if call.name == _INFERRING else (3, "predictor")
    inputs, predictor = call.get(0, "inputs"), call.get(position, keyword)
    if inputs is None or predictor is None or len(call.args) > position + 1 or "sw_device" in call.keywords:
        return None
    windows = autograd.opaque(s, call, [inputs]).value
    spelled = argument(call.node, keyword, position) if isinstance(call.node, ast.Call) else None
    predicted = calls.call_with(s.m, predictor, [windows], spelled or call.node)
    return autograd.opaque(s, call, [predicted], keeps_grad=True).value


@effect
def _loads_weights(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    model = call.get(0, "model")
    if model is None or not roles(model, Module):
        return None
    calls.call_method(s.m, model, "load_state_dict", call.with_args([Object(call.node)], {}))
    return result_of(call)


@effect
def _collective(s: TorchState, call: Call, receiver: Object | None, group_position: str) -> Value:
    name = call.name.rpartition(".")[2]
    group = call.get(int(group_position) if group_position else None, "group", "process_set")
    everyone = not framework_objects.is_given(group)
    s.m.emit(Collective("barrier" if name == "wait_for_everyone" else name, call, everyone), call.site)
    result = result_of(call)
    given = call.get(0)
    if given is not None and any(isinstance(item.role, Tensor) for _, item in contents(given)):
        autograd.opaque(s, call, [given], result)
    return result


@effect
def _prepares(s: TorchState, call: Call, receiver: Object | None, count: str) -> Value | None:
    """Those that take `one` object have the switch for placing it next."""
    assert receiver is not None and isinstance(receiver.role, Helper)
    m, helper = s.m, receiver.role
    named = (call.keywords.get(name) for name in ("model", "module", "optimizer", "scheduler"))
    given = [*call.args[: 1 if count else None], *filter(framework_objects.is_given, named)]
    if not given or call.open_args:
        return None
    places = framework_objects.device_of(s, receiver, call, 1 if count else None)
    framework_objects.keep(s, receiver, given)

    def prepare(value: Value) -> Value:
        if helper.kind == "fabric" and wrappers.is_compiled(value):
            # Fabric's wrapper compiles anew, and gives the keys of the model within.
            return m.fork(attributes.read(m, value, HOLDS_AS[COMPILED], call.node), prepare)
        ready = framework_objects.prepare(s, value, places, call)
        if helper.kind == "accelerator" and isinstance(ready.role, Module) and ready.role.inner is None:
            ready = wrappers.wrap(s, call, ready, PREPARED)
        taken_over = partial(framework_objects.prepare_for_deepspeed, s, helper, ready, call)
        return m.branch([(helper.on_deepspeed, taken_over), (~helper.on_deepspeed, lambda: ready)])

    if helper.kind == "accelerator":
        scales = mixed_precision.accelerator_scales(s, receiver, call)
    else:
        scales = mixed_precision.lightning_scales(s, receiver.call)
        _note_strategy(s, receiver.call)
    for value in given:
        mixed_precision.note_scaling(s, value, scales & ~helper.on_deepspeed, receiver.call)
    prepared = [m.fork(value, prepare) for value in given]
    return prepared[0] if len(prepared) == 1 else m.sequence(call.node, "tuple", prepared)


def _note_strategy(s: TorchState, built: Call | None) -> None:
    """Fabric's `ddp`, as a name or a class, unless it gets one device."""
    strategy = built.get(None, "strategy") if built else None
    name = constant(strategy) or getattr(getattr(strategy, "call", None), "name", "")
    if built is not None and "ddp" in str(name).lower() and constant(built.get(None, "devices")) != 1:
        s.m.emit(JobSpread(), built.site)


@effect
def _moves(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    given = call.get(0, "obj")
    if receiver is None or given is None or not isinstance(given.role, (Module, Tensor)):
        return None
    device = attributes.part(receiver, "device", call.node)
    return calls.call_method(s.m, given, "to", call.with_args([device], {}))


@effect
def _backward(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    loss = call.get(0, "loss", "tensor")
    if loss is None:
        return None
    # Beyond the loss, each framework has positional arguments of its own.
    retain = Object() if len(call.args) > 1 else call.get(None, "retain_graph")
    autograd.backward(s, loss, call, retain, call.get(None, "create_graph"))
    return NONE


@effect
def _backward_and_step(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    def step(value: Value) -> None:
        if isinstance(optimizer := presumed_role(value), Optimizer):
            s.m.emit(Stepped(optimizer, call), call.site)
            s.m.emit(GradientsCleared(optimizer), call.site)

    if _backward(s, call, receiver, detail) is None:
        return None
    framework_objects.each_under(s, framework_objects.kept_by(receiver), step)
    return NONE


@effect
def _scales_loss(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    loss = call.get(0, "loss")
    return loss and autograd.apply(s, OperationSpec("scale_loss"), [("self", loss)], call.site, call)


@effect
def _extends_mask(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    """It gets more dimensions, and stays on its device."""
    mask = call.get(0, "attention_mask", "encoder_attention_mask")
    result = mask and autograd.apply(s, OperationSpec(call.name), [("self", mask)], call.site, call)
    for _, extended in roles(result, Tensor):
        extended.form, extended.least_rank = Form(), 1
    return result


def _all_weights(s: TorchState, module: Module) -> list[Held]:
    return [Held(TRUE, module_state.any_parameter(s, module), False, False)]


@effect
def _clips(s: TorchState, call: Call, receiver: Object | None, optimizer_position: str) -> Value:
    if optimizer_position:
        found = roles(call.get(int(optimizer_position), "optimizer"), Optimizer)
        held = [each for _, optimizer in found for each in optimizer.held]
    else:
        held = [each for _, module in roles(receiver, Module) for each in _all_weights(s, module)]
    s.m.emit(Clipped(held, call), call.site)
    return result_of(call)


@effect
def _lists_parameters(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    found = roles(call.get(0, "optimizer"), Optimizer)
    listed: list[Value] = [held.tensor.value for _, optimizer in found for held in optimizer.held]
    return s.m.sequence(call.node, "list", listed, exact=False) if listed else result_of(call)


@effect
def _freezes(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    on = TRUE if call.name == "unfreeze" else FALSE
    for _, module in roles(receiver, Module):
        module_state.set_trainable(s, module, on, call.site)
        module_state.set_mode(s, module, on, call.site)
    return receiver


@effect
def _steps(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    optimizer = optimizers.as_optimizer(s, call.get(0, "optimizer") or NONE)
    if optimizer is None or "optimizer_args" in call.keywords:
        return None
    return optimizers.step(s, optimizer, call.with_args([], {}))


@effect
def _wraps_optimizer(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    """A new optimizer for the same parameters, which leaves the old one's state behind."""
    given = call.get(0, "optimizer")
    for _, optimizer in roles(given, Optimizer):
        s.m.emit(OptimizerStateTouched(optimizer), call.site)
    return given


@effect
def _casts(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    models, given = call.get(0, "models"), call.get(1, "optimizers") or NONE
    if models is None:
        return None
    given = attributes.without_none(s.m, given) if isinstance(given, Choice) else given
    for _, value in contents(given):
        if isinstance(value.role, Optimizer):
            s.m.emit(OptimizerStateTouched(value.role), call.site)  # it may get master weights
    return s.m.fork(
        given,
        lambda one: models if isinstance(one, Const) else s.m.sequence(call.node, "tuple", [models, one]),
    )


def _manage(s: TorchState, call: Call, value: Value, kind: str) -> Value:
    module = module_tree.as_module(s, value)
    if module is None or not isinstance(value, Object):
        framework_objects.hand_over(s, [value], call)
        return Object(call.node)
    s.memo["managed", module] = kind
    # A sharded module moves its inputs itself, so where it is says nothing about where they must be.
    places = locations.SOMEWHERE if kind == "sharded" else framework_objects.device_of(s, value, call)
    return framework_objects.prepare(s, value, places, call)


@effect
def _shards(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    given = call.get(0, "module")
    if (
        call.get(None, "use_orig_params") is None
        and not call.open_keywords
        and "parallelize" not in call.name
    ):
        for guard, module in roles(given, Module):
            s.m.emit(ParametersSwapped(module, call), call.site).guard &= guard
    return given and s.m.fork(given, lambda one: _manage(s, call, one, "sharded"))


@effect
def _stays_managed(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    return receiver


@effect
def _starts_engine(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value | None:
    model = call.get(1, "model")
    if model is None:
        return None
    engine = s.m.fork(model, lambda one: _manage(s, call, one, "engine"))
    # The engine steps these, clears their gradients and moves their state.
    driven = [call.get(2, "optimizer") or NONE, call.get(5, "lr_scheduler") or NONE]
    for _, optimizer in roles(driven[0], Optimizer):
        s.m.emit(OptimizerStateTouched(optimizer), call.site)
    framework_objects.hand_over(s, driven, call)
    return s.m.sequence(call.node, "tuple", [engine, *(Object(call.node) for _ in range(3))])


@effect
def _steps_engine(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    for _, module in roles(receiver, Module):
        if ("engine", module) not in s.memo:
            optimizer = s.memo["engine", module] = Optimizer().attach(Object(call.node))
            optimizer.held, optimizer.value.hint = _all_weights(s, module), module.name
        s.m.emit(Stepped(s.memo["engine", module], call), call.site)
        s.m.emit(GradientsCleared(s.memo["engine", module]), call.site)
    return NONE
