"""Moving and converting tensors, and values that may be either a tensor or a module."""

from __future__ import annotations

import ast

from torchlint.interp import forgetting
from torchlint.knowledge.operations import OperationSpec
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Call, External, Object, Value, constant
from torchlint.model.torch.checkpoints import Checkpoint, CheckpointUsed
from torchlint.model.torch.devices import GPU, UNKNOWN_PLACE, Place
from torchlint.model.torch.placement import Repacked, TensorMoved
from torchlint.model.torch.roles import Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state, module_tree
from torchlint.semantics.registry import method, protocol
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, devices, locations, precision, tensor_sources
from torchlint.syntax.calls import last_name

_MOVES = ("to", "cuda", "cpu")
_CASTS = ("type", "type_as", "half", "double", "float", "bfloat16")


@method(Tensor, *_MOVES, "type", "type_as")
def _move(s: TorchState, tensor: Tensor, call: Call) -> Value:
    if (
        not tensor.certain
        and not tensor.is_data
        and (tensor.value.latent or tensor.origin is None or tensor.origin.module is None)
    ):
        return _move_unsettled(s, tensor.value, call)
    if not tensor.certain and call.name in _MOVES:
        _take_fields_along(s, tensor.value)
    return _converted(s, tensor.value, call)


def _take_fields_along(s: TorchState, batch: Object) -> None:
    """A batch that is an object, as a graph's is, also moves the tensors that the script has put on it."""
    for name, entry in list((batch.attributes or {}).items()):
        if isinstance(name, str) and isinstance(entry[1].role, Tensor) and not entry[1].role.is_parameter:
            s.m.put(batch.attributes or {}, name, forgetting.lost_value(name))


def _converted(s: TorchState, value: Object, call: Call) -> Object:
    """It may be the very same tensor, but nothing may rest on that."""
    if call.name == "type" and not call.values():
        return Object(call.node)
    source = value.role
    dtype = tensor_sources.dtype_named(call.get(None, "dtype") or (call.args[-1] if call.args else None))
    spec = OperationSpec("to", differentiable=dtype in ("", "float"))
    result = autograd.apply(s, spec, [("self", value)], call.site, call, promote=False)
    tensor = result.role
    assert isinstance(tensor, Tensor) and isinstance(result, Object)
    tensor.dtype = dtype or (tensor.dtype if _keeps_dtype(call) else "")
    if isinstance(source, Tensor):
        tensor.is_data, tensor.certain = source.is_data, source.certain
    kind = call.get(0)
    if call.name in _MOVES:
        destination = devices.destination(s, call)
        destination = destination and locations.deliberate(destination)
    elif call.name == "type_as":
        like = kind.role if kind is not None else None
        destination = locations.of_tensor(s, like) if isinstance(like, Tensor) else locations.SOMEWHERE
    else:
        kinds = [each for _, each in s.m.options(kind)] if call.name == "type" and kind is not None else []
        destination = _of_tensor_types(kinds)
    if destination is not None:
        tensor.places = destination
        if isinstance(source, Tensor):
            s.m.emit(TensorMoved(source, tensor, call), call.site)
    return result


def _keeps_dtype(call: Call) -> bool:
    given = call.values()
    if call.name not in _MOVES or len(given) > 1 or "dtype" in call.keywords:
        return False
    return not any(
        isinstance(value.role, Tensor) or getattr(value, "key", "") == "dtype" or devices.is_dtype(value)
        for value in given
    )


def _of_tensor_types(kinds: list[Value]) -> Options[Place] | None:
    """`x.type(torch.cuda.FloatTensor)` moves, and `x.type(torch.float)` does not."""
    if all(map(_is_a_dtype, kinds)):
        return None
    return ((TRUE, GPU if all(".cuda." in _spelled(each) for each in kinds) else UNKNOWN_PLACE),)


def _is_a_dtype(kind: Value) -> bool:
    spelled = _spelled(kind)
    return "Tensor" not in spelled and (spelled.startswith("torch.") or getattr(kind, "key", None) == "dtype")


def _spelled(kind: Value) -> str:
    return kind.name if isinstance(kind, External) else str(constant(kind, ""))


@protocol(Tensor, "set_item")
def _repack(s: TorchState, tensor: Tensor, index: Value, value: Value, node: ast.AST) -> None:
    if tensor.is_data and (not tensor.certain or tensor.origin is None):
        s.m.emit(Repacked(tensor), node)


@method(Tensor, "update")
def _repack_by_method(s: TorchState, tensor: Tensor, call: Call) -> None:
    _repack(s, tensor, tensor.value, tensor.value, call.node)


@method(Object, *_MOVES, *_CASTS)
def _move_unsettled(s: TorchState, value: Object, call: Call) -> Value:
    """Record both meanings: a module moves itself, and a tensor gives a copy. Later use tells which."""
    if not unsettled.is_unsettled(value):
        return Object(call.node)
    user = call.site.source.parent(call.node)
    if isinstance(user, ast.Call) and last_name(user.func) == "Parameter" and autograd.as_tensor(s, value):
        return _converted(s, value, call)
    module = module_tree.latent_module(s, value)
    if call.name in _MOVES:
        module_state.move(s, module, call)
        _take_fields_along(s, value)
    if value.call is not None and s.forward is None:
        precision.note_cast(s, module, call)
    result = _converted(s, value, call)
    if isinstance(result.role, Tensor):
        result.role.certain = False
    if value.parts is None:
        value.parts = {}
    if value.attributes is None:
        value.attributes = {}
    result.latent, result.hint, result.variable = module, value.hint, value.variable
    module_tree.note_twin(s, result, value)
    return result


@method(Checkpoint, *_MOVES, *_CASTS)
def _move_loaded(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value:
    s.m.emit(CheckpointUsed(checkpoint, "moved"), call.site)
    value = checkpoint.value
    module = module_tree.latent_module(s, value)
    if call.name in _MOVES:
        module_state.move(s, module, call)
    moved = Checkpoint(checkpoint.load, checkpoint.keys).attach(Object(call.node)).value
    moved.latent = module
    return moved
