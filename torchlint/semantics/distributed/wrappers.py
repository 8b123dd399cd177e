"""Modules that wrap another: `DataParallel`, `DistributedDataParallel` and `torch.compile`."""

from __future__ import annotations

from collections.abc import Hashable

from torchlint.interp import attributes, calls, conditions, names
from torchlint.knowledge import guesses
from torchlint.knowledge.operations import OperationSpec
from torchlint.knowledge.wrappers import ATTRIBUTES, COMPILED, DATA_PARALLEL, HOLDS_AS
from torchlint.model.core.grades import GUESSED
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.values import (
    Call,
    Choice,
    Const,
    Mapping,
    Object,
    Role,
    Sequence,
    Value,
    constant,
    contents,
)
from torchlint.model.torch.devices import CPU, GPU
from torchlint.model.torch.modules import ModuleMoved
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.wrappers import Replicated, Wrapped
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_calls, module_tree
from torchlint.semantics.registry import function, method, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, devices, locations

_SCATTERED_ITEMS = 4


class _Forward(Role):
    """A wrapper's `forward` method."""

    def __init__(self, wrapper: Module) -> None:
        self.wrapper = wrapper


def wrap(s: TorchState, call: Call, inner_value: Value, layer: str, attribute: str = "module") -> Value:
    """One wrapper for each alternative of `inner_value`."""

    def one(value: Value) -> Value:
        wrapper = module_tree.build(s, call, layer)
        inner = wrapper.inner = module_tree.as_module(s, value)
        if inner is None:
            wrapper.opaque = True
        else:
            wrapper.place, wrapper.training = inner.place.copy(), inner.training.copy()
            wrapper.trainable, wrapper.frozen = inner.trainable, inner.frozen
            module_tree.register(s, wrapper, attribute, value)
        wrapper.value.hint = getattr(value, "hint", "")
        attributes.put(s.m, wrapper.value, attribute, value, call.node)
        if inner is not None:
            s.m.emit(Wrapped(wrapper, inner, call), call.site)
        if inner is not None and layer in ATTRIBUTES:
            forward = _Forward(wrapper).attach(Object(call.node)).value
            attributes.put(s.m, wrapper.value, "forward", forward, call.node)
            if layer == DATA_PARALLEL:
                _move_to_only_gpu(s, wrapper, call)
        return wrapper.value

    return s.m.fork(inner_value, one)


def unwrap(s: TorchState, call: Call, value: Value, stays_compiled: Guard) -> Value:
    """As Accelerate does it: all parallel wrappers come off, also from within an outermost compiled one."""
    module = value.role
    if not isinstance(module, Module) or module.layer not in HOLDS_AS:
        return value
    held = attributes.stored(s.m, module.value, HOLDS_AS[module.layer], call.node)
    if held is None:
        return Object(call.node)
    bare = s.m.fork(held, lambda one: one if is_compiled(one) else unwrap(s, call, one, TRUE))
    if module.layer != COMPILED:
        return bare

    def compiled() -> Value:
        return value if bare is held else wrap(s, call, bare, COMPILED, HOLDS_AS[COMPILED])

    return s.m.branch([(stays_compiled, compiled), (~stays_compiled, lambda: bare)])


def is_compiled(value: Value) -> bool:
    return isinstance(value.role, Module) and value.role.layer == COMPILED


def _listed_devices(call: Call) -> int | None:
    ids = call.get(1, "device_ids")
    listed = ids.plain() if isinstance(ids, Sequence) else None
    return None if listed is None else len(listed)


def _one_gpu(s: TorchState, call: Call) -> Guard:
    """Where a `DataParallel` has exactly one device."""
    listed = _listed_devices(call)
    if listed is not None:
        return devices.has_gpu(s) if listed == 1 else FALSE
    count = calls.call_with(s.m, names.external(s.m, "torch.cuda.device_count"), [], call.node)
    return devices.has_gpu(s) & ~conditions.compare(s.m, "Gt", count, Const(1), call.node)


def _move_to_only_gpu(s: TorchState, wrapper: Module, call: Call) -> None:
    m, start = s.m, s.m.path
    m.path = start & wrapper.place.when(start, CPU) & _one_gpu(s, call)
    if m.path and wrapper.inner is not None:
        m.emit(ModuleMoved(wrapper.inner, ((TRUE, CPU),), ((TRUE, GPU),), None), call.site)
        module_tree.place(s, wrapper, ((TRUE, GPU),))
    m.path = start


def _moves_inputs(wrapper: Module) -> bool:
    """`DistributedDataParallel` leaves them alone without `device_ids`."""
    built = wrapper.built
    if wrapper.layer == DATA_PARALLEL or built is None or built.open_keywords:
        return True
    return constant(built.get(1, "device_ids") or Const(None), ...) is not None


def _scattered(s: TorchState, wrapper: Module, value: Value, call: Call) -> Value:
    if isinstance(value, Choice):
        return s.m.fork(value, lambda option: _scattered(s, wrapper, option, call))
    if isinstance(value, Sequence) and (items := value.plain()) and len(items) <= _SCATTERED_ITEMS:
        parts = [
            _scattered(s, wrapper, item, call) if isinstance(item.role, Tensor) else item for item in items
        ]
        return s.m.sequence(call.node, value.kind, parts) if parts != items else value
    source = value.role
    if not isinstance(source, Tensor) or all(place.may_be_gpu for _, place in source.places):
        return value
    moved = autograd.apply(s, OperationSpec("to"), [("self", value)], call.site, promote=False)
    if isinstance(moved.role, Tensor):
        part = moved.role
        part.dtype, part.certain = source.dtype, source.certain
        part.is_data, part.places = source.is_data, wrapper.place.options(s.m.path)
    return moved


@method(_Forward, "__call__")
def _forward(s: TorchState, forward: _Forward, call: Call) -> Value:
    wrapper = forward.wrapper
    assert wrapper.inner is not None
    if s.forward is None or s.forward.module is not wrapper:
        return module_calls.called(s, wrapper, call, lambda: _forward(s, forward, call))
    called, inner = s.forward, call.with_args(call.args)
    if _moves_inputs(wrapper):
        inner.args = [_scattered(s, wrapper, value, call) for value in call.args]
        inner.keywords = {name: _scattered(s, wrapper, value, call) for name, value in call.keywords.items()}
    if wrapper.layer != DATA_PARALLEL or wrapper.built is None or _listed_devices(wrapper.built) == 1:
        return calls.invoke(s.m, wrapper.inner.value, inner)
    pairs = list(zip(call.values(), inner.values(), strict=True))
    inputs = [part for pair in pairs for value in dict.fromkeys(pair) for _, part in contents(value)]
    event = s.m.emit(Replicated(called, inputs), call.site)
    before = [_keys(passed) for _, passed in pairs]
    result = calls.invoke(s.m, wrapper.inner.value, inner)
    for (given, passed), old in zip(pairs, before, strict=True):
        added = [key for key in _keys(passed) if key not in old]
        if added and isinstance(given, Object):
            event.filled.append((given, added if old and isinstance(given, Mapping) else None))
    return result


def _keys(value: Value) -> list[Hashable]:
    if isinstance(value, Sequence):
        return list(range(len(value.items)))
    return list(value.entries) if isinstance(value, Mapping) else []


@function("torch.nn.DataParallel", "torch.nn.parallel.DistributedDataParallel")
def _parallel(s: TorchState, call: Call) -> Value | None:
    inner = call.get(0, "module")
    return inner and wrap(s, call, inner, call.name.rpartition(".")[2])


@unseen
def _of_another_library(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """As mmcv's are. It runs the model and shares its mode; where it puts the inputs we do not know."""
    inner = call.get(0, "module")
    if not s.m.takes_settings or receiver is not None or not guesses.PARALLEL_CLASS.fits(call.name):
        return None
    if inner is None or type(inner) is Choice or (model := module_tree.as_module(s, inner)) is None:
        return None
    s.m.sight.rests_on_settings = True
    wrapper = module_tree.build(s, call, "", result)
    wrapper.opaque, wrapper.grade, wrapper.inner, wrapper.training = (
        True,
        GUESSED,
        model,
        model.training.copy(),
    )
    module_tree.register(s, wrapper, "module", inner)
    attributes.put(s.m, result, "module", inner, call.node)
    module_tree.place(s, wrapper, locations.SOMEWHERE)
    return False


@function("torch.compile")
def _compile(s: TorchState, call: Call) -> Value | None:
    def one(value: Value) -> Value:
        moved = isinstance(getattr(value, "latent", None), Module)
        named = unsettled.is_unsettled(value) and unsettled.named_like_model(getattr(value, "hint", ""))
        if isinstance(value.role, Module) or moved or named:
            return wrap(s, call, value, COMPILED, HOLDS_AS[COMPILED])
        return value

    model = call.get(0, "model")
    return model and s.m.fork(model, one)


@function("torch.jit.script")
def _script(s: TorchState, call: Call) -> Value | None:
    """The result shares its parameters with the original, and has its attributes."""
    return call.get(0, "obj")
