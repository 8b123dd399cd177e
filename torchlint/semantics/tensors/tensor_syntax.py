"""Operators, subscripts and attributes of tensors."""

from __future__ import annotations

import ast

from torchlint.interp import attributes, conditions, operators
from torchlint.knowledge import guesses
from torchlint.knowledge.operations import OperationSpec, operation
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import FALSE, TRUE, AtomKind
from torchlint.model.core.values import Call, Choice, Const, Object, Sequence, Value, constant, contents
from torchlint.model.torch.checkpoints import Checkpoint
from torchlint.model.torch.devices import on_cpu, on_gpu
from torchlint.model.torch.roles import Tensor
from torchlint.model.torch.tensors import Shape, VolatileFlag
from torchlint.model.views.forms import form_of
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state
from torchlint.semantics.registry import getter, method, protocol, setter
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, devices, locations, tensor_calls

_COMPARISONS = frozenset({"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE"})
_IN_PLACE = {"Add": "add_", "Sub": "sub_", "Mult": "mul_", "Div": "div_", "Pow": "pow_"}
_ONLY_ARITHMETIC = frozenset({"Sub", "Mult", "Div", "Pow", "MatMult", "USub"})
_LOGICAL = frozenset({"BitAnd", "BitOr", "BitXor", "Invert"})


def _holds_tensor(value: Value, certain: bool = False) -> bool:
    if type(value) is Choice:
        return any(_holds_tensor(option, certain) for _, option in value.options)
    return type(value.role) is Tensor and (value.role.certain or not certain)


def _settle_if_ordered(operand: Value) -> None:
    """What a module gave is a tensor, not a container, if it is compared by size."""
    tensor = operand.role
    origin = tensor.origin if type(tensor) is Tensor else None
    if type(tensor) is Tensor and origin is not None and origin.module is not None and not origin.guessed:
        tensor.certain |= origin.name != "part"


def operate(s: TorchState, operator: str, operands: list[Value], node: ast.AST) -> Value | None:
    if operator in ("sum", "min", "max"):
        if not any(isinstance(item.role, Tensor) for operand in operands for _, item in contents(operand)):
            return None
        slots = [("other", operand) for operand in operands]
        return autograd.apply(s, OperationSpec(operator), slots, s.m.site(node), promote=False)
    comparing = operator in _COMPARISONS
    left, right = operands[0], operands[-1]
    if comparing and None in (constant(left, ...), constant(right, ...)):
        return None  # `x != None` is one of Python's booleans
    for operand in operands:
        if operand.role is None:
            autograd.join_blurred(s, operand)
        elif comparing and operator not in ("Eq", "NotEq"):
            _settle_if_ordered(operand)
    if not (_holds_tensor(left, comparing) or _holds_tensor(right, comparing)):
        return None
    if "str" in (operators.builtin_kind(left), operators.builtin_kind(right)) or type(left) is Sequence:
        return None
    slots = [("self", left), ("other", right)][: len(operands)]
    spec = operation("compare" if comparing else operator)
    if len(operands) == 2 and not comparing:
        if _holds_tensor(left):
            spec = tensor_calls.binary_spec(operator, right)
            if (
                operator == "Pow"
                and tensor_calls.may_be_number(left)
                and not tensor_calls.may_be_number(right)
            ):
                spec = OperationSpec(operator, single_use=True)
        elif operator != "MatMult":
            spec, slots = (
                operation(operator, "reflected") or operation(operator, "number") or OperationSpec(operator),
                [("self", right), ("other", left)],
            )
    spec = spec or OperationSpec(operator, differentiable=operator not in _LOGICAL and operator != "FloorDiv")
    if operator in _ONLY_ARITHMETIC:
        for operand in operands:
            if type(operand.role) is Tensor and operand.role.needs_grad:
                operand.role.certain = True
    value = autograd.apply(s, spec, slots, s.m.site(node), promote=False)
    result = value.role
    if type(result) is Tensor and value is not left:
        parts = [operand.role for operand in operands if not tensor_calls.is_number(operand)]
        if operator in _LOGICAL and all(type(part) is Tensor and part.dtype == "bool" for part in parts):
            result.dtype = "bool"
    return value


def operate_in_place(
    s: TorchState, operator: str, target: Object, other: Value, node: ast.AST
) -> Value | None:
    tensor = target.role
    if type(tensor) is not Tensor or operator == "MatMult":
        return None
    if not tensor.certain and (not tensor.needs_grad or type(other) is Sequence):
        return None  # it may be a number or a tuple, for which this makes a new value
    name = _IN_PLACE.get(operator, operator)
    spec = tensor_calls.binary_spec(name, other)
    site = s.m.site(node)
    autograd.write(s, target, spec or OperationSpec(name), [("other", other)], site, "augmented")
    read = tensor.origin
    is_item = read is not None and read.name == "getitem" and read.site.node is getattr(node, "target", None)
    if read is not None and is_item and tensor.storage is tensor:
        # `t[mask] += y` changes a copy, and then stores that in `t`.
        holder = read.operands[0].tensor.value
        autograd.write(s, holder, OperationSpec("setitem"), [("other", target)], site, "item")
    return target


def _index_kind(index: Value) -> str:
    """`view`, `copy`, or `unsure`."""
    parts = index.plain() if type(index) is Sequence and index.kind == "tuple" else [index]
    kinds = set()
    for part in parts if parts is not None else [Object()]:
        if type(part) is Sequence or (
            type(part.role) is Tensor and part.role.certain and form_of(part.role).rank != 0
        ):
            kinds.add("copy")
        elif not (
            isinstance(part, Const)
            or operators.builtin_kind(part) == "number"
            or getattr(part, "operator", "") == "slice"
        ):
            kinds.add("unsure")
    return "copy" if "copy" in kinds else "unsure" if kinds else "view"


def _has_step(index: Value) -> bool:
    return (
        isinstance(index, Object)
        and index.operator == "slice"
        and constant(index.operands[2], ...) is not None
    )


def _settle_if_indexed(tensor: Tensor, index: Value) -> None:
    """Only arrays take several indices, and an array needs no gradients."""
    if type(index) is Sequence and index.kind == "tuple" and (tensor.needs_grad or tensor.is_data):
        tensor.certain |= not any(operators.builtin_kind(part) == "str" for _, part in index.items)


def _part_of(s: TorchState, tensor: Tensor, key: object, node: ast.AST) -> Value:
    """An item or attribute of what may be a container of tensors."""
    part = attributes.part(tensor.value, key, node)
    taken = part.role.origin if type(part.role) is Tensor else None
    if taken is not None and taken.name == "part" and s.grad_enabled and not taken.grad_enabled:
        del (tensor.value.parts or {})[key]  # having been looked at under `no_grad`, it still has its graph
        part = attributes.part(tensor.value, key, node)
    if part.role is None and part.latent is None:
        call = Call(s.m.site(node), [], {})
        call.name = "part"
        inner = autograd.opaque(s, call, [tensor.value], part, keeps_grad=True)
        inner.lacks_grad, inner.is_data = tensor.lacks_grad, tensor.is_data
        assert inner.origin is not None
        if tensor.value.is_parameter and isinstance(key[0] if isinstance(key, tuple) else key, str):
            # A module's input is taken to need gradients, but a dict or a record may as well be a batch.
            inner.needs_grad = inner.origin.records = FALSE
            inner.places = locations.SOMEWHERE  # its entries need not be tensors, nor on one device
        elif isinstance(key, tuple) and tensor in s.memo.get("batches of tensors", ()):
            inner.grade = SEEN
        if tensor.is_refilled and not tensor.is_data:
            inner.places = locations.SOMEWHERE  # `outputs[key] = value.cpu()` may have replaced it
        inner.origin.module = tensor.origin.module if tensor.origin else None
    return part


@protocol(Tensor, "item")
def _item(s: TorchState, tensor: Tensor, index: Value, node: ast.AST) -> Value:
    _settle_if_indexed(tensor, index)
    if not tensor.certain or isinstance(constant(index), str):
        return _part_of(s, tensor, (constant(index, index),), node)
    kind = _index_kind(index)
    spec = (
        OperationSpec("getitem")
        if kind == "unsure"
        else operation("getitem", "-" if kind == "view" else "copy")
    )
    assert spec is not None
    value = autograd.apply(s, spec, [("self", tensor.value), ("index", index)], s.m.site(node))
    if type(value.role) is Tensor:
        value.role.permuted |= type(index) is Sequence or _has_step(index)
        value.role.dtype = tensor.dtype
    return value


@protocol(Tensor, "set_item")
def _set_item(s: TorchState, tensor: Tensor, index: Value, value: Value, node: ast.AST) -> bool | None:
    _settle_if_indexed(tensor, index)
    if not tensor.certain and any(_may_be_any_key(each) for _, each in s.m.options(index)):
        s.m.change(tensor, "is_refilled", True)
    if not tensor.certain or isinstance(constant(index), str):
        return None
    slots = [("other", value), ("index", index)]
    spec = operation("setitem", "copy") if _index_kind(index) == "copy" else None
    autograd.write(s, tensor.value, spec or OperationSpec("setitem"), slots, s.m.site(node), "item")
    return True


def _may_be_any_key(index: Value) -> bool:
    return type(index) is Object and index.builtin in ("", "str") and index.operator != "slice"


@protocol(Tensor, "element")
def _element(s: TorchState, tensor: Tensor, node: ast.AST) -> Value:
    if not tensor.certain:
        return _part_of(s, tensor, (Object(),), node)
    return autograd.apply(
        s, operation("unbind") or OperationSpec("unbind"), [("self", tensor.value)], s.m.site(node)
    )


@protocol(Tensor, "unpack")
def _unpack(s: TorchState, tensor: Tensor, count: int, node: ast.AST) -> list[Value] | None:
    return [_element(s, tensor, node) for _ in range(count)] if tensor.certain else None


@protocol(Shape, "item")
def _dimension(s: TorchState, shape: Shape, index: Value, node: ast.AST) -> Value:
    if getattr(index, "operator", "") == "slice":
        return Shape(shape.tensor).attach(Object(node)).value
    return operators.derived("size", [shape.tensor.value, index], node, "number")


@getter(Tensor, "shape")
def _shape(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    return Shape(tensor).attach(Object(node)).value


@getter(Tensor, "data", "T", "mT")
def _alias(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    if name == "data":
        # Writes through `.data` have their own version counter, so autograd does not notice them.
        spec = OperationSpec("data", differentiable=False)
    else:
        spec = OperationSpec(name, returns="view")
    value = autograd.apply(s, spec, [("self", tensor.value)], s.m.site(node), promote=tensor.certain)
    if type(value.role) is Tensor:
        value.role.dtype = tensor.dtype
    return value


@setter(Tensor, "data")
def _set_data(s: TorchState, tensor: Tensor, name: str, value: Value, node: ast.AST) -> bool:
    if isinstance(value.role, Checkpoint):
        autograd.as_tensor(s, value)
    s.m.change(tensor, "places", value.role.places if type(value.role) is Tensor else Tensor.places)
    return True


@getter(Tensor, "device")
def _device(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value | None:
    if tensor.value.latent is not None and not tensor.certain:
        return None
    places = locations.of_tensor(s, tensor)
    if (
        locations.is_unknown(places)
        and (entry := locations.entry_module(s)) is not None
        and not tensor.is_parameter
    ):
        # A `forward` that asks where a tensor is expects it to be with the module.
        places = locations.of_module(s, entry)
        s.m.change(tensor, "places", places)
    return devices.device_value(places, node)


@getter(Object, "device")
def _device_of_input(s: TorchState, holder: Object, name: str, node: ast.AST) -> Value | None:
    is_input = holder.is_parameter and holder.cls is None and locations.entry_module(s) is not None
    is_input = is_input and not guesses.DEVICE_HOLDER.fits(*holder.clues)
    tensor = autograd.as_tensor(s, holder, certain=False) if is_input else None
    return tensor and _device(s, tensor, name, node)


@getter(Tensor, "is_cuda")
def _is_cuda(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    places = locations.of_tensor(s, tensor)
    unsure = conditions.test(s.m, tensor.value, name, node)
    known = all(place.kind in ("cpu", "gpu") for _, place in places)
    return conditions.as_value(s.m, on_gpu(places) if known else ~on_cpu(places) & unsure, node)


@getter(Tensor, "requires_grad")
def _requires_grad(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    if tensor.stands_for is None:
        holds = tensor.needs_grad | (~tensor.lacks_grad & conditions.test(s.m, tensor.value, name, node))
    else:
        holds = tensor.flag_test = tensor.flag_test or s.m.space.fresh(AtomKind.OPAQUE, node)
    return conditions.as_value(s.m, holds, node)


@setter(Tensor, "requires_grad")
def _set_requires_grad(s: TorchState, tensor: Tensor, name: str, value: Value, node: ast.AST) -> bool:
    module_state.set_trainable_tensor(s, tensor, conditions.truth(s.m, value, node), s.m.site(node))
    return True


@setter(Object, "requires_grad")
def _set_requires_grad_of_unknown(
    s: TorchState, holder: Object, name: str, value: Value, node: ast.AST
) -> bool | None:
    if holder.latent is not None or (holder.owner is not None and holder.key not in ("weight", "bias")):
        return None  # it may as well be a module, on which this does nothing
    tensor = (
        module_state.as_parameter(s, holder) if holder.owner else autograd.as_tensor(s, holder, certain=False)
    )
    return _set_requires_grad(s, tensor, name, value, node) if tensor else None


@method(Tensor, "requires_grad_")
def _requires_grad_method(s: TorchState, tensor: Tensor, call: Call) -> Value:
    flag = call.get(0, "requires_grad", "mode")
    module_state.set_trainable_tensor(
        s, tensor, conditions.truth(s.m, flag, call.node) if flag else TRUE, call.site
    )
    return tensor.value


@getter(Tensor, "volatile")
def _read_volatile(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    s.m.emit(VolatileFlag("read", tensor, FALSE, s.grad_enabled), node)
    return attributes.part(tensor.value, name, node)


@setter(Tensor, "volatile")
def _write_volatile(s: TorchState, tensor: Tensor, name: str, value: Value, node: ast.AST) -> bool:
    s.m.emit(VolatileFlag("write", tensor, conditions.truth(s.m, value, node), s.grad_enabled), node)
    return True


@getter(Object, "volatile")
def _read_volatile_of_unknown(s: TorchState, holder: Object, name: str, node: ast.AST) -> Value | None:
    return _read_volatile(s, _maybe_tensor(holder), name, node) if unsettled.is_unsettled(holder) else None


@setter(Object, "volatile")
def _write_volatile_of_unknown(
    s: TorchState, holder: Object, name: str, value: Value, node: ast.AST
) -> bool | None:
    return (
        _write_volatile(s, _maybe_tensor(holder), name, value, node)
        if unsettled.is_unsettled(holder)
        else None
    )


def _maybe_tensor(holder: Object) -> Tensor:
    tensor = Tensor().attach(holder)
    tensor.certain = False
    return tensor


@getter(Tensor, "*")
def _other_attribute(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value | None:
    if name == "ndim":
        return operators.derived(name, [tensor.value], node, "number")
    if (
        tensor.certain
        or name in ("dtype", "size")
        or (tensor.origin is None and not tensor.is_data and not tensor.needs_grad)
    ):
        return None
    if tensor.value.latent is not None:
        return attributes.part(tensor.value.latent.value, name, node)
    return _part_of(s, tensor, name, node)
