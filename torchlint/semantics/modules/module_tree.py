"""Which values are modules, and which module holds which."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from torchlint.interp import attributes, calls, containers, names, python
from torchlint.knowledge.layers import WITH_WEIGHTS
from torchlint.model.core.facts import Options
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import (
    NONE,
    Call,
    Const,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.checkpoints import Checkpoint, CheckpointUsed
from torchlint.model.torch.devices import CPU, UNKNOWN_PLACE, Place
from torchlint.model.torch.modules import MemberSet, ModuleBuilt
from torchlint.model.torch.roles import Link, Module, Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.registry import getter, method, setter
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import default_device, devices


def latent_module(s: TorchState, value: Object) -> Module:
    """The module that an unknown value is, if it turns out to be one."""
    if isinstance(value.role, Module):
        return value.role
    if isinstance(value.latent, Module):
        return value.latent
    call = value.call
    loaded = isinstance(value.role, Checkpoint)
    # A module from an unseen constructor counts as not yet moved, unless it was given a device or a module.
    fresh = call is not None and not loaded and not devices.mentions_device(call) and not _wraps(call)
    module = Module(CPU if fresh else UNKNOWN_PLACE, None)
    module.value, module.confirmed, module.opaque = value, False, True
    module.built = call if fresh else None
    if call is not None and call.name in ("torch.jit.load", "torch.jit.trace"):
        module.trainable = FALSE  # it is frozen if its original was, as those for FID are
    value.latent = module
    if loaded:
        s.memo["checkpoint", module] = value.role
    owner = value.owner
    if owner is not None and (isinstance(owner.role, Module) or unsettled.is_unsettled(owner)):
        adopt(latent_module(s, owner), value.key, module)
    return module


def _wraps(call: Call) -> bool:
    return any(
        isinstance(item.role or getattr(item, "latent", None), (Module, Checkpoint))
        for value in call.values()
        for _, item in contents(value)
    )


def adopt(parent: Module, key: Hashable, child: Module) -> None:
    """A submodule that was there all along, and that we see only now."""
    child.place, child.training = parent.place.copy(), parent.training.copy()
    child.trainable, child.frozen = parent.trainable, parent.frozen
    _link(Link(parent, key, child, TRUE, -1))


def note_twin(s: TorchState, result: Object, original: Object) -> None:
    """If `original` is a module, `result` is the same object."""
    result.attributes = original.attributes
    s.memo["twin", result] = original


def as_module(s: TorchState, value: Value) -> Module | None:
    """The value's module role, given now if use allows it."""
    if isinstance(value.role, Module):
        return value.role
    if not isinstance(value, Object) or not unsettled.is_unsettled(value):
        return None
    module = latent_module(s, value)
    checkpoint = s.memo.pop(("checkpoint", module), None)
    if checkpoint is not None:
        s.m.emit(CheckpointUsed(checkpoint, "module"), checkpoint.load.site)
    module.confirmed = True
    twin: Object | None = value
    while twin is not None:
        twin.role = module
        twin = s.memo.get(("twin", twin))
    if module.value.parts is None:
        module.value.parts = {}
    value.parts = module.value.parts
    return module


def build(s: TorchState, call: Call, layer: str, value: Object | None = None) -> Module:
    device = call.get(None, "device") if layer else None
    module = Module(default_device.current(s), True).attach(value or Object(call.node))
    module.layer, module.built, module.built_in, module.grade = layer, call, s.forward, SEEN
    module.training.born = s.m.path
    if device is not None and constant(device, ...) is not None:
        place(s, module, devices.places_of(s, device))
    s.m.emit(ModuleBuilt(module), call.site)
    return module


def _link(link: Link) -> None:
    link.parent.children.append(link)
    link.child.parents.append(link)


def register(s: TorchState, parent: Module, key: Hashable, value: Value) -> None:
    """Make `value` a submodule or a parameter of `parent`, if it is one."""
    m = s.m
    for guard, option in m.options(value):
        role = option.role
        if isinstance(role, Tensor) and role.is_parameter:
            role.module = role.module or parent
            if role.module is not parent and parent not in role.borrowers:
                m.change(role, "borrowers", (*role.borrowers, parent))
            parent.tensors[str(key)] = role
        elif isinstance(role, Module) or (isinstance(option, Object) and _may_be_module(option)):
            assert isinstance(option, Object)
            child = latent_module(s, option)
            if child is not parent and not any(
                link.parent is parent and link.until is None for link in child.parents
            ):
                _link(Link(parent, key, child, m.path & guard, len(m.events)))


def _may_be_module(value: Object) -> bool:
    known = (
        value.call is not None or value.is_parameter or value.owner is not None or value.latent is not None
    )
    return known and unsettled.is_unsettled(value) and (value.role is None or value.latent is not None)


@setter(Module, "*")
def _set_member(s: TorchState, module: Module, name: str, value: Value, node: ast.AST) -> bool | None:
    m = s.m
    table = module.value.attributes
    previous = m.read(table[name]) if table and name in table else (module.value.parts or {}).get(name)
    m.emit(MemberSet(module, name, value, previous), node)
    module.exposed |= name in ("weight", "bias")
    if previous is not None and previous is not value:
        for link in module.children:
            if link.key == name and link.until is None and link.guard.implies(m.path):
                link.until = len(m.events)
    if not isinstance(value, Const):
        register(s, module, name, value)
    if isinstance(module.layers, Mapping) and type(value.role) is Module:
        containers.store(m, module.layers, Const(name), value)
    return None


@setter(Object, "*")
def _set_member_of_unknown(
    s: TorchState, holder: Object, name: str, value: Value, node: ast.AST
) -> bool | None:
    """`model.fc = nn.Linear(...)` on something that later use may show to be a module."""
    if isinstance(value.role, Module) and unsettled.is_unsettled(holder) and holder.call is not None:
        return _set_member(s, latent_module(s, holder), name, value, node)
    return None


@setter(Tensor, "*")
def _set_member_of_moved(
    s: TorchState, tensor: Tensor, name: str, value: Value, node: ast.AST
) -> bool | None:
    module = as_module(s, tensor.value) if isinstance(value.role, Module) else None
    return _set_member(s, module, name, value, node) if module else None


@method(Module, "add_module", "register_module", "register_parameter", "register_buffer")
def _add_member(s: TorchState, module: Module, call: Call) -> Value:
    name, value = call.get(0, "name") or NONE, call.get(1, "module", "param", "tensor") or NONE
    key = constant(name, name)
    if as_buffer := call.name == "register_buffer":
        value = _as_buffer(s, value, call)
    s.m.emit(MemberSet(module, key if isinstance(key, str) else "", value, None, as_buffer), call.site)
    if as_buffer:
        for _, tensor in roles(value, Tensor):
            tensor.module = module
            module.tensors[str(key)] = tensor
    register(s, module, key, value)
    attributes.put(s.m, module.value, key, value, call.node)
    if isinstance(module.layers, Sequence) and call.name.endswith("module"):
        containers.add(s.m, module.layers, value)
    elif isinstance(module.layers, Mapping) and call.name.endswith("module"):
        containers.store(s.m, module.layers, name, value)
    return NONE


def _as_buffer(s: TorchState, given: Value, call: Call) -> Value:
    """A move puts a copy in the buffer's place, so the tensor that a caller holds stays where it is."""
    tensor, function = given.role, call.site.function
    made = tensor.site if type(tensor) is Tensor and tensor.needs_grad is FALSE else None
    if made is not None and (function is None or made.function is not function):
        return calls.call_with(s.m, names.external(s.m, "torch.detach"), [given], call.node)
    if type(given) is not Object or tensor is not None or not unsettled.is_unsettled(given):
        return given
    if given.call is not None and given.call.site.function is function:
        Tensor().attach(given).certain = False
    return given


@method(Module, "__setattr__")
def _set_by_name(s: TorchState, module: Module, call: Call) -> Value | None:
    return python.call(s.m, "builtins.setattr", call.with_args([module.value, *call.args]))


@getter(Module, "weight", "bias")
def _weights(s: TorchState, module: Module, name: str, node: ast.AST) -> Value | None:
    module.exposed = True
    if module.layer in WITH_WEIGHTS or (module.opaque and module.value.cls is None):
        return parameter(s, module, name).value
    return None


def place(s: TorchState, module: Module, places: Options[Place]) -> None:
    m, start = s.m, s.m.path
    for guard, where in places:
        m.path = start & guard
        for part in module.subtree() if m.path else ():
            m.write(part.place, where, UNKNOWN_PLACE)
    m.path = start


def parameter(s: TorchState, module: Module, name: str) -> Tensor:
    """A layer's `weight` or `bias`. The weight stands for all its parameters in the graph."""
    if name not in module.tensors:
        tensor = module.tensors[name] = _new_parameter(module)
        tensor.module, tensor.value.hint = module, name
    return module.tensors[name]


def _new_parameter(module: Module, value: Object | None = None) -> Tensor:
    tensor = Tensor().attach(value or Object(module.value.node))
    tensor.is_leaf = tensor.is_parameter = True
    tensor.needs_grad, tensor.lacks_grad = module.trainable, module.frozen
    tensor.dtype, tensor.grade = "float", module.grade
    return tensor
