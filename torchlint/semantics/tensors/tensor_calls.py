"""Methods of tensors, and the functions of `torch` and `torch.nn.functional`."""

from __future__ import annotations

import ast
from functools import lru_cache

from torchlint.interp import conditions, operators
from torchlint.knowledge.operations import INPLACE_POSITIONS, OperationSpec, operation
from torchlint.knowledge.tensor_api import (
    FACTORIES,
    GIVING_A_PAIR,
    GIVING_A_PAIR_WITH_DIM,
    GIVING_NO_TENSOR,
    GIVING_PYTHON_VALUES,
    JOINING,
    LIKE_FACTORIES,
    NOT_WRITING,
    RESULT_DTYPES,
)
from torchlint.model.core.guards import FALSE, AtomKind
from torchlint.model.core.values import NO, YES, Call, Choice, Object, Sequence, Value, constant, roles
from torchlint.model.torch.checkpoints import Checkpoint, CheckpointUsed
from torchlint.model.torch.roles import Tensor
from torchlint.model.torch.tensors import Shape
from torchlint.model.views.forms import form_of
from torchlint.semantics.registry import MEMBERS, function, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, tensor_sources

_OPERATORS = {"add": "Add", "sub": "Sub", "mul": "Mult", "div": "Div", "pow": "Pow", "matmul": "MatMult"}
_KEYWORD_SLOTS = {
    "input": "self", "other": "other", "mat2": "other", "exponent": "other", "grid": "other",
    "src": "other", "index": "index", "mask": "mask",
}  # fmt: skip
_UNROLLED_VIEWS = 8


def is_number(value: Value | None) -> bool:
    return value is not None and operators.builtin_kind(value) in ("number", "bool")


def may_be_number(value: Value) -> bool:
    """Whether nothing shows it to be a tensor. The rows for numbers save less, so they are the safe guess."""
    if type(value) is Choice:
        return all(may_be_number(option) for _, option in value.options)
    tensor = value.role
    return type(tensor) is not Tensor or (not tensor.certain and tensor.needs_grad is FALSE)


def binary_spec(name: str, other: Value | None) -> OperationSpec | None:
    by_number = _number_spec(name) if other is not None else None
    return by_number if by_number and other is not None and may_be_number(other) else operation(name)


@lru_cache(maxsize=1024)
def _number_spec(name: str) -> OperationSpec | None:
    spec = operation(name, "number")
    return spec and spec._replace(operands=("self", "other"))


def spec_of(name: str, args: list[Value], call: Call, as_function: bool = False) -> OperationSpec | None:
    """The table's row for a call whose first argument is `self`."""
    name = _OPERATORS.get(name, name)
    second = args[1] if len(args) > 1 else call.get(None, "other", "exponent")
    if name in GIVING_A_PAIR_WITH_DIM and (second is not None or _names_dim(call)):
        binary = second is not None and bool(roles(second, Tensor)) and name != "median"
        return operation(f"{name}imum") if binary else operation(name, "dim")
    if as_function and name in ("Div", "Pow") and is_number(args[0]):
        return OperationSpec(name, ("_", "self"), single_use=True)
    return (operation(name, "function") if as_function else None) or binary_spec(name, second)


def _names_dim(call: Call) -> bool:
    return "dim" in call.keywords or "axis" in call.keywords


def run(
    s: TorchState, name: str, args: list[Value], call: Call, promote: bool, as_function: bool = False
) -> Value:
    """Any operation by name, as a method or as a function."""
    site = call.site
    spec = spec_of(name, args, call, as_function)
    if name in NOT_WRITING:
        return args[0]
    if name.endswith("_") and not name.endswith("__"):
        if name.startswith("_"):
            return Object(call.node)  # `_foreach_add_` and its kin take lists
        spec = spec or OperationSpec(name, ("self", *["other"] * (len(args) - 1)))
        if name == "copy_" and len(args) > 1 and isinstance(args[1].role, Checkpoint):
            s.m.emit(CheckpointUsed(args[1].role, "state"), site)
            args = args[:1]
        return autograd.write(s, args[0], spec, _slots(spec, args, call)[1:], site, "method", call)
    if spec is None and name not in RESULT_DTYPES:
        result = autograd.opaque(s, call, [*args, *call.keywords.values()], keeps_grad=True)
        assert result.origin is not None
        result.origin.guessed = not (call.name.startswith("torch.nn.functional.") and name.endswith("_loss"))
        if result.origin.guessed:
            result.needs_grad = FALSE
        return result.value
    if spec is None:
        spec = OperationSpec(name, ("self", "other"), differentiable=RESULT_DTYPES[name] == "float")
    if name.startswith("dropout") and 0 in (constant(call.get(1, "p")), constant(call.get(2, "training"))):
        return args[0]
    if as_function and name in INPLACE_POSITIONS:
        flag = conditions.truth(s.m, call.get(INPLACE_POSITIONS[name], "inplace") or NO, call.node)
        if flag is not FALSE and name.startswith("dropout"):
            flag &= conditions.truth(s.m, call.get(2, "training") or YES, call.node)
        if flag is not FALSE:
            changing, plain = operation(name, "inplace") or OperationSpec(name), spec
            return s.m.branch([
                (flag, lambda: autograd.write(s, args[0], changing, [], site, "inplace", call)),
                (~flag, lambda: autograd.apply(s, plain, [("self", args[0])], site, call)),
            ])  # fmt: skip
    out = call.keywords.get("out")
    if out is not None and constant(out, ...) is not None:
        slots = [("other", value) for value in args]
        return autograd.write(s, out, OperationSpec(name), slots, site, "out", call)
    if name == "where" and not as_function and len(args) > 1:
        args = [args[1], args[0], *args[2:]]
    is_list = as_function and name in JOINING  # so its argument is not shown to be a tensor
    if is_list and type(args[0]) is Sequence and s.forward is not None:
        for _, item in args[0].items:
            if type(item) is Object and item.is_parameter and item.role is None:
                autograd.as_tensor(s, item, certain=False)
    value = autograd.apply(s, spec, _slots(spec, args, call), site, call, promote=promote and not is_list)
    if is_list and type(value.role) is Tensor:
        value.role.certain = True
    return _shaped(s, name, spec, args, call, value)


def _shaped(
    s: TorchState, name: str, spec: OperationSpec, args: list[Value], call: Call, value: Value
) -> Value:
    """The result as the call gives it: alone, beside its indices, or as one of several views."""
    site, source = call.site, [("self", args[0])]
    has_dim = len(args) > 1 or _names_dim(call)
    if name in GIVING_A_PAIR or (spec.name in GIVING_A_PAIR_WITH_DIM and has_dim):
        # An array has `max` too, which gives no pair.
        is_torchs = name in GIVING_A_PAIR or "dim" in call.keywords or _is_taken_apart(call)
        finding = OperationSpec("argmax", differentiable=False)
        indices = autograd.apply(s, finding, source, site, call, promote=is_torchs)
        pair = s.m.sequence(call.node, "tuple", [value, indices])
        pair.attributes = {"values": (s.m.path, value, None), "indices": (s.m.path, indices, None)}
        return pair
    if spec.returns == "views" or name == "tensor_split":
        given = args[1] if len(args) > 1 else call.get(None, "chunks")
        count = constant(given) if name == "chunk" else None
        if type(given) is Sequence and name.startswith("split") and given.plain():
            count = len(given.items)
        count = count or _unpacked_count(call)
        if isinstance(count, int) and 0 < count <= _UNROLLED_VIEWS:
            others = [autograd.apply(s, spec, source, site, call) for _ in range(count - 1)]
            return s.m.sequence(call.node, "tuple", [value, *others])
        return s.m.sequence(call.node, "tuple", [value], exact=False)
    return value


def _is_taken_apart(call: Call) -> bool:
    is_field = getattr(call.site.source.parent(call.node), "attr", "") in ("values", "indices")
    return is_field or ("axis" not in call.keywords and _unpacked_count(call) is not None)


def _unpacked_count(call: Call) -> int | None:
    """`q, k, v = x.unbind()` says how many there are."""
    match call.site.source.parent(call.node):
        case ast.Assign([ast.Tuple(names)]) if not any(isinstance(name, ast.Starred) for name in names):
            return len(names)
        case ast.Subscript(slice=ast.Constant(int(position))):
            return position + 1
    return None


def _slots(spec: OperationSpec, args: list[Value], call: Call) -> list[tuple[str, Value]]:
    slots = autograd.positional_slots(spec, args)
    if (call.keywords or len(args) > len(spec.operands)) and (
        spec.returns == "new" or spec.name.endswith("_")
    ):
        slots += [("extra", value) for value in args[len(spec.operands) :] if value.role is not None]
        unfilled = spec.operands[len(args) :]
        for key, value in call.keywords.items():
            if value.role is not None and key != "out" and value is not args[0]:
                is_second = key in ("target", "weight") and len(args) == 1 and len(unfilled) == 1
                if key == "weight" and "target" in call.keywords:
                    is_second = False
                slot = unfilled[0] if is_second else _KEYWORD_SLOTS.get(key, "")
                slots.append((slot if slot in unfilled else "extra", value))
    return sorted(slots, key=lambda slot: slot[0] != "self") if len(slots) > 1 else slots


@method(Tensor, "*")
def _method(s: TorchState, tensor: Tensor, call: Call) -> Value | None:
    name = call.name
    if name in GIVING_PYTHON_VALUES:
        result = Object(call.node)
        result.operator, result.operands, result.call = name, (tensor.value,), call
        result.builtin = "number" if name in ("item", "dim", "numel", "nelement", "ndimension") else ""
        if name == "dim" and form_of(tensor).rank != 0:
            # `if not x.dim()` is how torch 0.3 tested for an empty tensor, and today it does not hold.
            result.truth = ~s.m.space.fresh(AtomKind.UNLIKELY, call.node)
        return result
    if name in LIKE_FACTORIES:
        return tensor_sources.made_like(s, name, tensor.value, call)
    if not tensor.certain and spec_of(name, [tensor.value], call) is None and not name.endswith("_"):
        return None
    # No array has gradients, and no container has a tensor's methods.
    is_tensor = tensor.certain or (bool(tensor.needs_grad) and name not in ("sort", "split"))
    return run(s, name, [tensor.value, *call.args], call, promote=is_tensor)


@method(Tensor, "size")
def _size(s: TorchState, tensor: Tensor, call: Call) -> Value:
    if call.args or call.keywords:
        return operators.derived("size", [tensor.value, *call.values()], call.node, "number")
    return Shape(tensor).attach(Object(call.node)).value


def on_choice(s: TorchState, receiver: Value, name: str, call: Call) -> Value | None:
    """One result for all the alternatives, where the operation makes a new tensor anyway."""
    assert isinstance(receiver, Choice)
    if not all(isinstance(option.role, Tensor) for _, option in receiver.options):
        return None
    if name == "backward" and not call.args:
        return autograd.backward_from(s, receiver, call)
    if ("method", Tensor, name) in MEMBERS:
        return None
    spec = spec_of(name, [receiver, *call.args], call)
    if spec is None or spec.returns != "new":
        return None
    return run(s, name, [receiver, *call.args], call, promote=False)


@function("torch.*", "torch.nn.functional.*", "torch.linalg.*", "torch.special.*", "torch.fft.*")
def _function(s: TorchState, call: Call) -> Value | None:
    name = call.name.rpartition(".")[2]
    if name in FACTORIES:
        return tensor_sources.made(s, name, call)
    if name in GIVING_NO_TENSOR or name[0].isupper() or name in ("autocast", "load", "save", "compile"):
        return None
    args = call.args or [value for key in ("input", "tensors") if (value := call.keywords.get(key))]
    if not args:
        return None
    if name in LIKE_FACTORIES:
        return tensor_sources.made_like(s, name, args[0], call)
    return run(s, name, args, call, promote=True, as_function=True)


@function("torch.is_tensor")
def _is_tensor(s: TorchState, call: Call) -> Value | None:
    if not call.args:
        return None
    if (known := s.m.library.is_instance(call.args[0], "torch.Tensor")) is not None:
        return operators.folded(known, [])
    holds = FALSE
    for guard, option in s.m.options(call.args[0]):
        if (known := s.m.library.is_instance(option, "torch.Tensor")) is not None:
            holds |= guard if known else FALSE
        elif isinstance(option, Object) and (option.role is None or type(option.role) is Tensor):
            holds |= guard & conditions.test(s.m, option, "is_tensor", call.node)
        else:
            return None
    return conditions.as_value(s.m, holds, call.node)


@function("torch.nn.init.*")
def _initialise(s: TorchState, call: Call) -> Value:
    if "calculate" in call.name:
        return Object(call.node)  # a gain, or fans
    return call.get(0, "tensor") or Object(call.node)
