"""Tensors that start a graph: factories, `Variable` and `Parameter`."""

from __future__ import annotations

from torchlint.interp import conditions
from torchlint.knowledge.operations import OperationSpec
from torchlint.knowledge.tensor_api import FACTORIES, RESULT_DTYPES
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import (
    NO,
    NONE,
    YES,
    Call,
    Choice,
    External,
    Function,
    Object,
    Sequence,
    Value,
    constant,
    roles,
)
from torchlint.model.torch.devices import CPU, GPU, Place
from torchlint.model.torch.placement import MadeOnCpu
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.tensors import GradFlagSet, VolatileFlag
from torchlint.semantics.registry import function
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, default_device, devices, locations, placement

_ARRAY_PACKAGES = ("numpy.", "pandas.", "scipy.", "sklearn.", "cv2.")
_DTYPES = {"bool": "bool", "uint8": "byte", "long": "int", "int": "int", "short": "int"}


def dtype_named(value: Value | None) -> str:
    if value is not None and isinstance(value.role, Tensor):
        return value.role.dtype
    spelled = value.name if isinstance(value, External) else constant(value)
    if not isinstance(spelled, str) or not spelled.startswith("torch."):
        return ""
    name = spelled.rpartition(".")[2]
    floating = "float" in name or name in ("half", "double")
    return (
        RESULT_DTYPES.get(name)
        or _DTYPES.get(name)
        or ("int" if name.startswith("int") else "float" if floating else "")
    )


def _fresh(s: TorchState, name: str, call: Call, default: Options[Place], inputs: list[Value]) -> Tensor:
    """A leaf. Its `origin` says what it was copied from, and passes no gradient."""
    spec = OperationSpec(name, differentiable=False)
    tensor = autograd.apply(s, spec, [("other", value) for value in inputs], call.site, call).role
    assert isinstance(tensor, Tensor)
    device = call.get(None, "device")
    if device is not None and constant(device, ...) is not None:
        tensor.places = locations.deliberate(devices.named(s, device))
    else:
        tensor.places = locations.SOMEWHERE if call.open_keywords else default
    tensor.is_leaf, tensor.permuted = True, False
    tensor.dtype = (
        dtype_named(call.get(None, "dtype")) if "dtype" in call.keywords else RESULT_DTYPES.get(name, "")
    )
    tensor.needs_grad = conditions.truth(s.m, call.get(None, "requires_grad") or NO, call.node)
    tensor.lacks_grad = FALSE if call.open_keywords else ~tensor.needs_grad
    return tensor


def made(s: TorchState, name: str, call: Call, place: Place = CPU) -> Value:
    converts = name in ("tensor", "as_tensor") or name.endswith("Tensor")
    data = call.get(0, "data") or NONE
    given = roles(data, Tensor)
    if name == "as_tensor" and given:
        return autograd.opaque(s, call, [data], keeps_grad=True).value
    default: Options[Place] = ((TRUE, place),)
    if place is CPU and name != "from_numpy":
        default = ((TRUE, default_device.current(s)),)
    if converts and given and place is CPU:
        default = locations.of_tensor(s, given[0][1]) if given[0][0] is TRUE else locations.SOMEWHERE
    elif name in ("tensor", "as_tensor") and not (
        _is_host_data(data, copied=name == "tensor")
        or (name == "tensor" and _is_a_setting_of_a_layer(s, data))
    ):
        default = locations.SOMEWHERE  # it keeps the device of a tensor
    tensor = _fresh(s, name, call, default, [data] if converts else [])
    unplaced = constant(call.get(None, "device") or NONE, ...) is None and not (converts and given)
    if unplaced and "out" not in call.keywords and tensor.places[0][1] is CPU:
        s.m.emit(MadeOnCpu(tensor, name, call, placement.in_forward(s)), call.site)
    return tensor.value


def _is_a_setting_of_a_layer(s: TorchState, data: Value) -> bool:
    """What a module's constructor is given, or reads from another object, and has never used as a tensor."""
    frame = s.m.frame
    is_building = getattr(frame.function, "name", "") == "__init__" and frame.receiver is not None
    return is_building and type(frame.receiver and frame.receiver.role) is Module and data.role is None


def _is_host_data(data: Value, copied: bool = False) -> bool:
    """Whether it is no tensor. Torch warns against copying one, so an unseen result counts if `copied`."""
    if isinstance(data, Choice):
        return all(_is_host_data(option, copied) for _, option in data.options)
    if not isinstance(data, Object) or isinstance(data, Sequence) or data.builtin:
        return True
    if data.operator in ("numpy", "tolist"):
        return True
    if data.owner is not None and (isinstance(data.key, tuple) or data.key in ("values", "T")):
        return not isinstance(data.owner, Sequence) and _is_host_data(data.owner, copied)
    if data.role is not None or data.call is None:
        return data.operator in ("Add", "Sub", "Mult", "Div") and all(map(_is_host_data, data.operands))
    return data.call.name.startswith(_ARRAY_PACKAGES) or (
        copied and not isinstance(data.call.callee, Function)
    )


def made_like(s: TorchState, name: str, model: Value, call: Call) -> Value:
    like = autograd.as_tensor(s, model)
    tensor = _fresh(s, name, call, locations.of_tensor(s, like) if like else locations.SOMEWHERE, [])
    if like is not None and name.endswith("_like"):
        tensor.permuted = like.permuted
    if "device" not in call.keywords:
        tensor.placed_like = like
    return tensor.value


@function("torch.normal")
def _normal(s: TorchState, call: Call) -> Value | None:
    """With a size it is a factory; otherwise it follows its tensors."""
    size = call.get(2, "size")
    return made(s, "randn", call.with_args([size])) if size is not None else None


@function("torch.nn.Transformer.generate_square_subsequent_mask")
def _causal_mask(s: TorchState, call: Call) -> Value | None:
    if len(call.args) != 1:
        return None
    return made(s, "zeros", call.with_args([call.args[0], call.args[0]]))


@function("torch.cuda.*")
def _made_on_gpu(s: TorchState, call: Call) -> Value | None:
    name = call.name.rpartition(".")[2]
    return made(s, name, call, GPU) if name in FACTORIES else None


def _detached(s: TorchState, name: str, data: Value, call: Call) -> Tensor:
    spec = OperationSpec(name, differentiable=False)
    tensor = autograd.apply(s, spec, [("self", data)], call.site, call).role
    assert isinstance(tensor, Tensor)
    tensor.is_leaf = True
    if isinstance(data.role, Tensor):
        tensor.dtype = data.role.dtype
    return tensor


@function("torch.autograd.Variable")
def _variable(s: TorchState, call: Call) -> Value:
    tensor = _detached(s, "Variable", call.get(0, "data") or NONE, call)
    tensor.needs_grad = conditions.truth(s.m, call.get(1, "requires_grad") or NO, call.node)
    tensor.lacks_grad = FALSE if call.open_keywords else ~tensor.needs_grad
    flag = call.get(None, "volatile")
    if flag is not None:
        on = conditions.truth(s.m, flag, call.node)
        s.m.emit(VolatileFlag("keyword", tensor, on, s.grad_enabled), call.site)
    return tensor.value


@function("torch.nn.Parameter")
def _parameter(s: TorchState, call: Call) -> Value:
    tensor = _detached(s, "Parameter", call.get(0, "data") or NONE, call)
    on = conditions.truth(s.m, call.get(1, "requires_grad") or YES, call.node)
    tensor.is_parameter, tensor.needs_grad, tensor.lacks_grad = True, on, ~on
    if on is not TRUE:
        s.m.emit(GradFlagSet(tensor, None, on), call.site)
    return tensor.value
