"""What a call that we cannot follow gives back."""

from __future__ import annotations

from torchlint.interp import escapes
from torchlint.knowledge import guesses
from torchlint.knowledge.harmless import HARMLESS_METHODS, OTHER_FRAMEWORKS, is_harmless, runs_functions
from torchlint.model.core.events import Escaped
from torchlint.model.core.values import Bound, Call, External, Function, Object, Value, contents
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.modules import module_calls, module_state
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.semantics.training import optimizers

_CARRYING_TENSORS = ("torch", "einops", "functools", "operator")


def shape_result(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool:
    """True if the arguments escape."""
    external = isinstance(call.callee, External)
    if external and runs_functions(call.name):
        for argument in call.values():
            if any(isinstance(option, (Function, Bound)) for _, option in s.m.options(argument)):
                escapes.escape(s.m, argument, call)
    from_array = getattr(receiver or call.callee, "builtin", "") == "array" and call.name not in (
        "item",
        "tolist",
    )
    package = call.name.partition(".")[0] if external else ""
    if from_array or package in OTHER_FRAMEWORKS or (package == "numpy" and call.name != "numpy.load"):
        # Arrays share many method names with tensors, and must not be taken for them.
        result.builtin = "array"
        return False
    harmless = is_harmless(call.name) if external else False
    if harmless and not call.name.startswith(_CARRYING_TENSORS):
        return False
    if call.name.rpartition(".")[2] in HARMLESS_METHODS and not isinstance(receiver, Function):
        return False
    if _keeps_an_average(call, receiver):
        return False
    if not harmless and optimizers.maybe_built(s, call, result):
        return False

    inputs = list(call.values())
    module = None
    if isinstance(receiver, Object) and not isinstance(receiver, Function):
        role = receiver.role or receiver.latent
        if isinstance(role, (Module, Optimizer)):
            s.m.emit(Escaped(role, call, own_method=True), call.site)
        if isinstance(role, Module):
            module_state.note_unseen_method(s, role, call)
            module = role if role.confirmed else None
        if isinstance(receiver.role, Tensor):
            inputs.append(receiver)
    tensors = [
        value for argument in inputs for _, value in contents(argument) if isinstance(value.role, Tensor)
    ]
    if tensors:
        autograd.opaque(s, call, inputs, result, module=module)
        if not harmless:
            module_calls.note_possible_call(call, receiver)
    return not harmless


def _keeps_an_average(call: Call, receiver: Value | None) -> bool:
    """`ModelEma(model)` and `ema.update(model)` only read the weights."""
    given = [item for value in call.values() for _, item in contents(value) if item.role is not None]
    if not given or not all(isinstance(item.role, (Module, Tensor)) for item in given):
        return False
    if receiver is None:
        return guesses.AVERAGER_CLASS.fits(call.name)
    made = getattr(getattr(receiver, "call", None), "name", "")
    is_average = guesses.AVERAGER_CLASS.fits(made) or guesses.EMA.fits(*receiver.clues)
    return is_average and call.name in ("update", "step", "update_parameters", "store", "restore", "copy_to")
