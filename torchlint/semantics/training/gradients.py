"""What scripts do to gradients between `backward` and `step`: clip them, clear them, and look at them."""

from __future__ import annotations

import ast

from torchlint.interp import attributes
from torchlint.knowledge import guesses
from torchlint.model.core.values import NONE, Call, Object, Value, contents
from torchlint.model.torch.optimizers import (
    Clipped,
    GradientRead,
    GradientRetained,
    GradientsCleared,
    HistoryDropped,
    gradient_owner,
)
from torchlint.model.torch.roles import Tensor
from torchlint.semantics.registry import function, getter, method, observer, observer_of, setter
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.semantics.training import optimizers
from torchlint.syntax.mentions import mentions, same_code

_CLIPPERS = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "clip_grads_with_norm_")


@function(*(f"torch.nn.utils.{name}" for name in _CLIPPERS))
def _clip(s: TorchState, call: Call) -> Value:
    parameters = call.get(0, "parameters") or Object(call.node)
    optimizers.consume(s, parameters, call)
    s.m.emit(Clipped(optimizers.held_in(s, parameters)[0], call), call.site)
    norm = Object(call.node)
    norm.call = call
    return norm


@observer_of("method", Tensor, "clamp_", "clip_")
def _clip_by_hand(s: TorchState, tensor: Tensor, call: Call) -> None:
    owner = gradient_owner(tensor)
    if owner is not None and owner.is_parameter:
        s.m.emit(Clipped(optimizers.held_in(s, owner.value)[0], call), call.site)


@observer_of("method", Tensor, "mul_")
def _clip_norm_by_hand(s: TorchState, tensor: Tensor, call: Call) -> None:
    """`p.grad.mul_(limit / (p.grad.norm() + eps))`."""
    factor = getattr(call.get(0), "role", None)
    quotient = factor.origin if isinstance(factor, Tensor) else None
    if quotient is not None and quotient.name == "Div" and _is_from_a_gradient_norm(factor):
        _clip_by_hand(s, tensor, call)


def _is_from_a_gradient_norm(tensor: Tensor | None, depth: int = 3) -> bool:
    made = tensor.origin if tensor is not None and depth else None
    parts = [operand.tensor for operand in made.operands] if made else []
    if made is not None and made.name == "norm":
        return any(map(gradient_owner, parts))
    return any(_is_from_a_gradient_norm(part, depth - 1) for part in parts)


@observer("torch.autograd.grad")
def _walks_inputs(s: TorchState, call: Call) -> None:
    optimizers.consume(s, call.get(1, "inputs") or NONE, call)


@function("torch.nn.utils.get_total_norm", "torch.nn.utils.parameters_to_vector")
def _walks_parameters(s: TorchState, call: Call) -> None:
    optimizers.consume(s, call.get(0, "tensors", "parameters") or NONE, call)


@method(Tensor, "retain_grad")
def _retain_grad(s: TorchState, tensor: Tensor, call: Call) -> Value:
    s.m.emit(GradientRetained(tensor), call.site)
    return NONE


@getter(Tensor, "grad")
def _grad(s: TorchState, tensor: Tensor, name: str, node: ast.AST) -> Value:
    s.m.emit(GradientRead(tensor), node)
    part = attributes.part(tensor.value, name, node)
    grad = autograd.as_tensor(s, part)
    if grad is not None:
        grad.places = tensor.places
    return part


@method(Tensor, "zero_", "fill_")
def _zero(s: TorchState, tensor: Tensor, call: Call) -> Value | None:
    value = tensor.value
    if tensor.origin is not None and tensor.origin.name in ("data", "detach") and tensor.origin.operands:
        value = tensor.origin.operands[0].tensor.value
    if value.key == "grad" and value.owner is not None and value.owner.role is not None:
        s.m.emit(GradientsCleared(value.owner.role), call.site)
    return None


@setter(Tensor, "grad", "_grad")
def _set_gradient(s: TorchState, tensor: Tensor, name: str, value: Value, node: ast.AST) -> bool:
    if not _is_from_itself(s, node):
        s.m.emit(GradientsCleared(tensor), node)
    return True


@setter(Object, "grad", "_grad")
def _set_gradient_of_unknown(
    s: TorchState, holder: Object, name: str, value: Value, node: ast.AST
) -> bool | None:
    """As for the elements of `group["params"]`."""
    tensor = autograd.as_tensor(s, holder, certain=False) if holder.cls is None else None
    return _set_gradient(s, tensor, name, value, node) if tensor else None


@observer_of("set", Tensor, "data")
@observer_of("set", Object, "data")
def _replace_gradient(s: TorchState, holder: Tensor | Object, name: str, value: Value, node: ast.AST) -> None:
    """`p.grad.data = ...`."""
    gradient = holder.value if isinstance(holder, Tensor) else holder
    if gradient.key != "grad" or not gradient.owner or _is_from_itself(s, node):
        return
    if owner := autograd.as_tensor(s, gradient.owner):
        s.m.emit(GradientsCleared(owner), node)


def _is_from_itself(s: TorchState, target: ast.AST) -> bool:
    """`p.grad.data = all_reduce(p.grad.data)` keeps what has piled up, and `zeros_like(p.grad)` does not."""
    source = s.m.frame.source
    statement = source.parent(target)
    if not isinstance(statement, ast.Assign):
        return False
    if not isinstance(statement.value, ast.Call):
        return isinstance(statement.value, ast.BinOp) and _keeps(statement.value, target)
    named = mentions(source, statement.value)
    return "grad" in named.attributes and guesses.MAY_COMMUNICATE.fits(*named.words)


def _keeps(sum_: ast.expr, gradient: ast.AST) -> bool:
    """As `p.grad * factor + noise` does. A literal factor may be zero, or a decay in place of clearing."""
    match sum_:
        case ast.BinOp(left, ast.Add(), right):
            return _keeps(left, gradient) or _keeps(right, gradient)
        case ast.BinOp(left, ast.Mult() | ast.Div(), factor):
            return not isinstance(factor, ast.Constant) and _keeps(left, gradient)
    return same_code(sum_, gradient)


@observer("torch._foreach_zero_")
def _zero_many(s: TorchState, call: Call) -> None:
    for _, item in contents(call.get(0) or NONE):
        if tensor := autograd.as_tensor(s, item):
            s.m.emit(GradientsCleared(gradient_owner(tensor) or tensor), call.site)


@observer_of("method", Tensor, "detach_")
def _detach_in_place(s: TorchState, tensor: Tensor, call: Call) -> None:
    s.m.emit(HistoryDropped(tensor), call.site)
