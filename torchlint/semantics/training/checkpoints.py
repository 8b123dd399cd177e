"""Saving, loading, and following what was loaded to where it is used."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.interp import attributes, containers
from torchlint.knowledge import guesses
from torchlint.knowledge.wrappers import PREPARED
from torchlint.model.core.facts import visible
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import (
    NO,
    NONE,
    Call,
    Mapping,
    Object,
    Role,
    Sequence,
    Value,
    constant,
    contents,
)
from torchlint.model.torch.checkpoints import (
    Checkpoint,
    CheckpointUsed,
    Loaded,
    Part,
    Saved,
    StateDict,
    StateEdited,
    StateLoaded,
    StateTaken,
)
from torchlint.model.torch.devices import CPU
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import function, getter, method, protocol
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, locations


@function("torch.load")
def _load(s: TorchState, call: Call) -> Value:
    mapped = call.get(1, "map_location") is not None or call.open_args or call.open_keywords
    value = Object(call.node)
    value.call = call
    return Checkpoint(s.m.emit(Loaded(call, mapped, value), call.site)).attach(value).value


@function("torch.save")
def _save(s: TorchState, call: Call) -> Value:
    value = call.get(0, "obj") or NONE
    s.m.emit(Saved(call, value, call.get(1, "f"), list(_parts(s, value))), call.site)
    return NONE


def _parts(s: TorchState, value: Value, guard: Guard = TRUE, keys: tuple[object, ...] = ()) -> Iterator[Part]:
    """What a value holds now. Containers forget their contents when the entry point ends."""
    for condition, option in s.m.options(value):
        both = guard & condition
        inner: list[tuple[Guard, object, Value]] = []
        if isinstance(option, Mapping):
            inner = [
                (present, None if isinstance(key, Value) else key, item)
                for key, entry in option.entries.items()
                for present, item in visible(entry, s.m.path)
            ]
        elif isinstance(option, Sequence):
            inner = [(present, None, item) for present, item in option.items]
        shared = [
            _state_behind(s, item) for _, key, item in inner if key is None and isinstance(option, Mapping)
        ]
        state = option.role if isinstance(option.role, StateDict) else next(filter(None, shared), None)
        yield Part(both, keys, option, None if state and state.is_copy else state, _keys_of(s, option))
        for present, key, item in inner if state is None and len(keys) < 2 else ():
            if both & present:
                yield from _parts(s, item, both & present, (*keys, key))


def _any_key(s: TorchState, holder: StateDict | Checkpoint, node: ast.AST) -> Object:
    key = Object(node)
    key.builtin = "str"
    s.memo["key of", key] = holder
    return key


def _keys_of(s: TorchState, value: Value) -> StateDict | Checkpoint | None:
    if isinstance(value.role, (StateDict, Checkpoint)):
        return value.role
    # Iterating over a state dict gives its own key, and one that stands for keys that we have not seen.
    if not isinstance(value, Mapping) or len(value.entries) > 2:
        return None
    holders = [s.memo["key of", key] for key in value.entries if ("key of", key) in s.memo]
    unchanged = all(
        isinstance(key, Object) and not (key.operator or key.owner or key.call) for key in value.entries
    )
    return holders[0] if len(holders) == 1 and unchanged else None


def _state_behind(s: TorchState, value: Value) -> StateDict | None:
    tensor = value.role.storage if isinstance(value.role, Tensor) else None
    if tensor is None:
        return None
    origin = tensor.origin
    if origin is not None and origin.call is not None and origin.call.name == "cpu" and origin.operands:
        # `cpu()` copies only what is elsewhere.
        state = _state_behind(s, origin.operands[0].tensor.value)
        module = state.owner.role if state else None
        on_cpu = isinstance(module, Module) and module.place.when(s.m.path, CPU) is TRUE
        return state if on_cpu and isinstance(module, Module) and not module.opaque else None
    holder = tensor.value.owner
    return holder.role if holder is not None and isinstance(holder.role, StateDict) else None


@function("torch.nn.modules.utils.consume_prefix_in_state_dict_if_present")
def _consume_prefix(s: TorchState, call: Call) -> Value:
    for _, state in s.m.options(call.get(0, "state_dict") or NONE):
        if isinstance(state, Object):
            s.m.emit(StateEdited(state), call.site)
    return NONE


@function("copy.copy")
def _shallow_copy(s: TorchState, call: Call) -> Value | None:
    original = call.get(0) or NONE
    if isinstance(original.role, StateDict):
        return containers.call_method(s.m, original, "copy", call)
    # Such a copy of a module shares its layers and its parameters.
    return original if isinstance(original.role, Module) else None


@function("copy.deepcopy")
def _deep_copy(s: TorchState, call: Call) -> Value | None:
    original = (call.get(0) or NONE).role
    if not isinstance(original, StateDict) or len(getattr(original.value, "entries", ())) > 1:
        return None
    mapping = containers.new_mapping(s.m, call.node)
    mapping.is_open, mapping.call = True, call
    twin = StateDict(original.owner).attach(mapping)
    twin.taken, twin.is_copy = original.taken, True
    return mapping


@protocol(StateDict, "escaped")
def _state_escaped(s: TorchState, state: StateDict, call: Call | None) -> None:
    if call is not None:
        s.m.emit(StateEdited(state.value), call.site)


def _part(s: TorchState, checkpoint: Checkpoint, key: object, node: ast.AST) -> Object:
    """`key` is an attribute's name, or an item's key in a 1-tuple."""
    part = attributes.part(checkpoint.value, key, node)
    if part.role is None and part.latent is None:
        label = key[0] if isinstance(key, tuple) else key
        inner = Checkpoint(checkpoint.load, (*checkpoint.keys, None if isinstance(label, Value) else label))
        s.m.emit(CheckpointUsed(inner.attach(part), "indexed"), node)
    return part


@protocol(Checkpoint, "item")
def _item(s: TorchState, checkpoint: Checkpoint, index: Value, node: ast.AST) -> Value:
    return _part(s, checkpoint, (constant(index, index),), node)


@protocol(Checkpoint, "element")
def _element(s: TorchState, checkpoint: Checkpoint, node: ast.AST) -> Value:
    return _part(s, checkpoint, (Object(),), node)


@getter(Checkpoint, "*")
def _attribute(s: TorchState, checkpoint: Checkpoint, name: str, node: ast.AST) -> Value | None:
    if name in ("shape", "dtype", "ndim"):
        return None
    return checkpoint.value if name == "data" else _part(s, checkpoint, name, node)


@method(Checkpoint, "get", "pop")
def _get(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value | None:
    if call.name == "pop":
        containers.note_removal(s.m, checkpoint.value, call.node)
    return _item(s, checkpoint, call.args[0], call.node) if call.args else None


@method(Checkpoint, "keys", "values", "items", "iteritems")
def _view(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value:
    key = _any_key(s, checkpoint, call.node)
    value = _item(s, checkpoint, key, call.node)
    item = {"keys": key, "values": value}.get(call.name) or s.m.sequence(call.node, "tuple", [key, value])
    return s.m.sequence(call.node, "list", [item], exact=False)


@method(Checkpoint, "copy", "update", "setdefault", "size")
def _as_dict(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value:
    if call.name in ("update", "setdefault"):
        s.m.emit(StateEdited(checkpoint.value), call.site)
    return checkpoint.value if call.name == "copy" else Object(call.node)


@method(Checkpoint, "*")
def _other_method(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value | None:
    if call.name != "load_state_dict":
        _escaped(s, checkpoint, call)
    return None


@protocol(Checkpoint, "escaped")
def _escaped(s: TorchState, checkpoint: Checkpoint, call: Call | None) -> None:
    # Between entry points nothing of ours uses it; rules see from `Stored` whether it outlives its function.
    if call is not None or s.m.run.kind != "hypothetical":
        s.m.emit(CheckpointUsed(checkpoint, "escaped"), call.site if call else checkpoint.load.site)


def _is_managed(value: Object) -> bool:
    """Whether a framework prepared it, which gives it a `module` though it is no wrapper that we know."""
    is_plain = getattr(value.role, "inner", None) is None or getattr(value.role, "layer", "") == PREPARED
    return "module" in (value.attributes or ()) and is_plain


def _value_of(owner: Role | Object) -> Object:
    return owner.value if isinstance(owner, Role) else owner


@method(Module, "state_dict")
@method(Optimizer, "state_dict")
@method(Object, "state_dict")
def _state_dict(s: TorchState, owner: Role | Object, call: Call) -> Value:
    mapping = containers.new_mapping(s.m, call.node)
    mapping.is_open, mapping.call = True, call
    state = StateDict(_value_of(owner)).attach(mapping)
    value = state.owner
    if unsettled.is_unsettled(value) and unsettled.named_like_model(*value.clues):
        module_tree.latent_module(s, value)
    if isinstance(owner, Module) or (value.role is None and not guesses.WITHOUT_WEIGHTS.fits(*value.clues)):
        weights = autograd.new_tensor(call.site)
        weights.lacks_grad, weights.value.owner = TRUE, mapping
        if isinstance(owner, Module) and not _is_managed(value):
            weights.places = locations.of_module(s, owner)
        mapping.entries[_any_key(s, state, call.node)] = (TRUE, weights.value, None)
    state.taken = s.m.emit(StateTaken(state.owner, state, _is_managed(value)), call.site)
    return mapping


@method(Module, "load_state_dict")
@method(Optimizer, "load_state_dict")
@method(Object, "load_state_dict")
@method(Tensor, "load_state_dict")
def load_state_dict(s: TorchState, owner: Role | Object, call: Call) -> Value:
    state, result = call.get(0, "state_dict"), Object(call.node)
    result.call = call
    value = _value_of(owner)
    copies = constant(call.get(2, "assign") or NO, True) is False and not call.open_keywords
    # Anything else with this method, a scheduler or a moving average, may keep the tensors as they are.
    known = isinstance(owner, (Module, Optimizer)) or (
        value.role is None and unsettled.named_like_model(*value.clues)
    )
    for _, part in contents(state or NONE):
        if isinstance(part.role, Checkpoint):
            s.m.emit(
                CheckpointUsed(part.role, "state" if copies else "assigned", None if known else value),
                call.site,
            )
    s.m.emit(
        StateLoaded(value, state, call, result, list(_parts(s, state or NONE)), _is_managed(value)), call.site
    )
    return result


def fill_from_saved_weights(s: TorchState, module: Module, call: Call) -> None:
    """As `from_pretrained` does, whose result is the model itself."""
    value = module.value
    s.m.emit(StateLoaded(value, Object(call.node), call, value, [], _is_managed(value)), call.site)
