"""Roles from use. Models mostly come from unseen code, and show what they are by what is done to them."""

from __future__ import annotations

from torchlint.knowledge import guesses
from torchlint.knowledge.operations import operation
from torchlint.knowledge.tensor_api import FACTORIES, ONLY_ON_TENSORS
from torchlint.knowledge.wrappers import PREPARED
from torchlint.model.core.values import (
    Call,
    Choice,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    is_tested_for,
    roles,
)
from torchlint.model.torch.checkpoints import Checkpoint
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import annotator
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.semantics.training import optimizers
from torchlint.semantics.unsettled import is_unsettled, named_like_model

_ONLY_ON_MODULES = frozenset(
    [
        "parameters",
        "named_parameters",
        "modules",
        "named_modules",
        "children",
        "named_children",
        "buffers",
        "named_buffers",
        "add_module",
        "register_buffer",
        "register_parameter",
        "register_forward_hook",
    ]
)
_SHOWING_WEIGHTS = frozenset({"parameters", "named_parameters", "load_state_dict", "eval", "train"})
_WITHOUT_ARGUMENTS = frozenset(
    {"log", "exp", "abs", "neg", "sqrt", "sigmoid", "tanh", "relu", "sign", "detach", "dim", "numel", "long"}
)
_ALSO_ON_MODULES = frozenset({"to", "cuda", "cpu", "float", "half", "double", "type"})
_NEEDING_A_SHAPE = frozenset({"view", "reshape", "expand", "repeat", "permute", "transpose"})
_TAKING_AN_AXIS = frozenset({"softmax", "log_softmax", "argmax", "argmin", "unsqueeze", "mean", "sum"})


def lists_parameters(call: Call) -> bool:
    lists = (value for value in call.values() if isinstance(value, (Sequence, Choice)))
    return any(getattr(item.role, "stands_for", None) for value in lists for _, item in contents(value))


def from_method(s: TorchState, value: Object, name: str, call: Call) -> None:
    if not is_unsettled(value):
        if type(value.role) is Module and name in _SHOWING_WEIGHTS:
            value.role.may_lack_weights = False
        return
    latent = value.latent
    if isinstance(latent, Optimizer) and name in ("step", "zero_grad", "load_state_dict", "state_dict"):
        optimizers.as_optimizer(s, value)
    elif name in _ONLY_ON_MODULES or (name == "eval" and not call.args):
        module_tree.as_module(s, value)
    elif name == "train":
        takes_flag = not call.keywords and len(call.args) < 2
        if takes_flag and (
            latent or (isinstance(call.args[0], Const) if call.args else named_like_model(*value.clues))
        ):
            module_tree.as_module(s, value)
    elif name in ("zero_grad", "step", "load_state_dict", "state_dict"):
        is_named = guesses.OPTIMIZER.fits(*value.clues) and not guesses.SCHEDULER.fits(value.hint)
        if not is_named and (
            (isinstance(latent, Module) and name != "step")
            or (name == "zero_grad" and named_like_model(*value.clues))
        ):
            module_tree.as_module(s, value)
        elif name == "zero_grad" or is_named:
            optimizers.as_optimizer(s, value)
        elif name == "state_dict" and isinstance(value.role, Checkpoint):
            module_tree.as_module(s, value)
    elif name == "add_param_group":
        optimizers.as_optimizer(s, value)
    elif name == "requires_grad_" and _freezes_module(value, call):
        module_tree.as_module(s, value)
    elif isinstance(value, External) or name in _ALSO_ON_MODULES or _refuses(name, call):
        return
    elif name == "backward" and call.args and named_like_model(value.hint):
        return  # Lightning's modules have it too, and take the loss
    elif name == "requires_grad_":
        autograd.as_tensor(s, value, certain=False)  # modules have it too
    elif name in ONLY_ON_TENSORS:
        autograd.as_tensor(s, value)
    elif not isinstance(value.role, Tensor) and _is_tensor_operation(name, call):
        autograd.as_tensor(s, value, certain=False)


def _is_tensor_operation(name: str, call: Call) -> bool:
    """`line.split()` and `meter.add("loss", x)` only share a name with one."""
    if name in ("split", "sort") or operation(name) is None:
        return False
    return not call.args or not isinstance(constant(call.args[0]), str)


def _refuses(name: str, call: Call) -> bool:
    """Whether a tensor's method could not take this, as in `logger.log(x)` and `graph.view()`."""
    if name in _TAKING_AN_AXIS:
        return bool(roles(call.get(0), Tensor))
    if name in _NEEDING_A_SHAPE:
        return not call.values()
    return name in _WITHOUT_ARGUMENTS and bool(call.args)


def _freezes_module(value: Object, call: Call) -> bool:
    if isinstance(value.role, Tensor):
        return False
    part_of_something = isinstance(value.key, str) and value.key not in ("weight", "bias")
    switches_off = constant(call.get(0, "requires_grad"), True) is False
    is_switched = value.call is not None and value.call.name in ("train", "eval")
    is_model = bool(value.latent) or is_switched or named_like_model(*value.clues)
    return is_model or (part_of_something and switches_off)


def from_attribute(s: TorchState, value: Object, name: str) -> None:
    if name == "param_groups" or (name == "state" and isinstance(value.latent, Optimizer)):
        optimizers.as_optimizer(s, value)
    elif name in ("grad", "grad_fn", "is_cuda") and value.role is None:
        autograd.as_tensor(s, value, certain=False)


@annotator
def _from_annotation(
    s: TorchState, function: Function, position: int, parameter: Object, annotation: str
) -> None:
    kinds = {
        part.strip(" '\"").rpartition(".")[2]
        for part in annotation.removeprefix("Optional[").rstrip("]").split("|")
    }
    kinds.discard("None")
    if "[" in annotation.removeprefix("Optional[") or len(kinds) != 1:
        return
    kind = kinds.pop()
    if kind == "Tensor" or (kind.endswith("Tensor") and kind in FACTORIES):
        autograd.as_tensor(s, parameter)
    elif kind == "Module":
        module_tree.as_module(s, parameter)
    elif kind == "Optimizer":
        optimizers.as_optimizer(s, parameter)
    elif kind == "ndarray":
        parameter.builtin = "array"
    elif kind == "DataLoader":
        Loader(None).attach(parameter)
    elif kind in ("int", "float") and "None" not in annotation and "Optional" not in annotation:
        parameter.builtin = "number"


def is_instance(value: Value, class_name: str) -> bool | None:
    role = value.role
    if isinstance(role, Tensor) and role.certain:
        # Use on one side of an earlier test made it certain, which does not settle that test.
        if is_tested_for(role.value, class_name):
            return None
        if class_name in ("torch.Tensor", "torch.autograd.Variable"):
            return True
        if class_name == "torch.nn.Parameter":
            return role.is_parameter if role.site is not None else None
        return None if class_name.startswith("torch.") and class_name.endswith("Tensor") else False
    if isinstance(role, Module):
        if class_name == "torch.nn.Module":
            return True
        name = class_name.rpartition(".")[2]
        if role.layer == name:
            return True
        settled = role.built is not None and role.layer != PREPARED and (bool(role.layer) or not role.opaque)
        may_derive = name.startswith("_") and bool(role.layer)  # as from `_BatchNorm`
        return False if class_name.startswith("builtins.") or (settled and not may_derive) else None
    if isinstance(value, (Const, Sequence, Mapping)) and class_name.startswith(("torch.", "numpy.")):
        return False
    return None
