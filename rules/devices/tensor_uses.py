"""What the rest of a program shows about a value that may be a tensor, a module or a container."""

from __future__ import annotations

from torchlint.api import (
    BatchDrawn,
    Module,
    ModuleCalled,
    Object,
    Operation,
    Tensor,
    Trace,
    UnseenCall,
    Value,
)

_ON_TENSORS = frozenset({"shape", "dtype", "device", "ndim", "data", "grad", "is_cuda"})


class TensorUses:
    """Use through `trace.shared`."""

    def __init__(self, trace: Trace) -> None:
        calls = trace.all(ModuleCalled)
        self._called = {call.module for call in calls}
        self._inputs = {value for call in calls for value in call.call.args}
        self._spread = {call.call.keywords.get("**") for call in calls}
        self._computed_with = {
            operand.tensor
            for operation in trace.all(Operation)
            if not operation.opaque and operation.name != "to" and operation.result.certain
            if not _is_discarded(operation)
            for operand in operation.operands
        }
        self._measured = {
            event.receiver for event in trace.all(UnseenCall) if event.call.name == "size" and event.call.args
        }
        self._sliced_for_input = {
            value.owner
            for value in self._inputs
            if isinstance(value, Object) and isinstance(value.key, tuple) and _is_slice(value.key[0])
        }
        self._collated = {
            drawn.tensor.value
            for drawn in trace.all(BatchDrawn)
            if drawn.loader.built is not None and "collate_fn" not in drawn.loader.built.keywords
        }

    def is_computed_with(self, tensor: Tensor) -> bool:
        return tensor.certain or tensor in self._computed_with

    def is_tensor(self, value: Value) -> bool:
        """Whether it is surely no module, nor a batch object whose `to` works in place."""
        role = value.role
        if not isinstance(value, Object) or not (role is None or isinstance(role, Tensor)):
            return False
        latent = value.latent
        if isinstance(latent, Module) and (latent.confirmed or latent in self._called):
            return False
        if isinstance(role, Tensor) and role.certain:
            return True
        if value in self._spread or any(map(_names_a_field, value.parts or ())):
            return False
        if role in self._computed_with:
            return True
        was_converted = latent is not None
        if was_converted and (
            value in self._measured or value in self._sliced_for_input or "shape" in (value.parts or ())
        ):
            return True
        whole = value.owner
        if whole is None or not isinstance(value.key, tuple):
            return False
        return (
            whole in self._collated
            or (whole.operator == "element" and value in self._inputs)
            or (isinstance(whole.role, Tensor) and whole.role.is_data and value in self._inputs)
        )


def _is_discarded(operation: Operation) -> bool:
    """`meter.add(loss)` as a statement shows nothing about `meter`."""
    return not operation.in_place and operation.site.is_statement


def _is_slice(index: object) -> bool:
    return isinstance(index, Object) and index.operator == "slice"


def _names_a_field(key: object) -> bool:
    if isinstance(key, tuple):
        return len(key) == 1 and isinstance(key[0], str)
    return isinstance(key, str) and key not in _ON_TENSORS
