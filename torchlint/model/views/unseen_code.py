"""What a call that was not followed may have done, going by its name."""

from __future__ import annotations

import ast

from torchlint.knowledge import guesses
from torchlint.model.core.events import Escaped, UnseenCall
from torchlint.model.core.values import External, Object, Value
from torchlint.model.torch.optimizers import Optimizer, Scaler, Scheduler
from torchlint.model.torch.roles import Module
from torchlint.syntax.calls import last_name


def may_touch_gradients(event: UnseenCall) -> bool:
    call, receiver = event.call, event.receiver
    if call.inner_names is not None:
        return guesses.USES_GRADIENTS.fits(*call.inner_names)
    name, holder = call.name.rpartition(".")[2], getattr(receiver, "hint", "")
    if name == "step" and call.args:
        return False  # an environment's; an optimizer among the arguments escapes by itself
    if getattr(receiver, "builtin", "") == "number":
        return False  # a sum of no losses, on which the call raises
    if name[:1].isupper() and not any(value.role for value in call.values()):
        return False  # it only builds something, such as `SpatialGradient()`
    is_kernel = type(call.callee) is External and not guesses.ZEROES.fits(name)
    if is_kernel and any(getattr(at.function, "name", "") == "forward" for at in call.site.stack()):
        return False  # such as `attention_step1_cuda`
    if _is_an_unknown_owner(receiver):
        return True
    # An inherited method can reach the optimizer through `self`.
    inherited = holder == "self" and getattr(call.site.statement, "value", None) is call.node
    inherited = inherited and name != "__init__" and not guesses.MODEL_OR_LOSS.fits(name)
    inherited = inherited and _may_hold_optimizer(receiver)
    if isinstance(getattr(receiver, "role", None), Scheduler) and "zero" not in name:
        return False
    if not inherited and not guesses.MAY_TOUCH_GRADIENTS.fits(name or getattr(call.callee, "hint", "")):
        return False
    spelled = getattr(getattr(call.node, "func", None), "value", None)
    while isinstance(spelled, ast.Subscript):
        spelled = spelled.value
    clues = [*(receiver.clues if receiver else ()), *([last_name(spelled)] if spelled else ())]
    return not guesses.LOGGING.fits(name) and not guesses.STEPS_SOMETHING_ELSE.fits(*clues)


def _is_an_unknown_owner(receiver: Value | None) -> bool:
    """The script reads an optimizer from it, as in `detector.optimizer.step()`."""
    if type(receiver) is not Object or receiver.cls is not None or receiver.role is not None:
        return False
    return any(isinstance(part.role, Optimizer) for part in (receiver.parts or {}).values())


def _may_hold_optimizer(receiver: Value | None) -> bool:
    """Of an instance that the script built, we know the attributes that it set or read."""
    if not isinstance(receiver, Object) or isinstance(receiver.role, Module):
        return False
    named = [*(receiver.attributes or ()), *(receiver.parts or ())]
    return receiver.is_parameter or guesses.TRAINING_PART.fits(*map(str, named))


def may_use_optimizer(event: Escaped) -> bool:
    """`opt.get("val")` is no use of an optimizer while only its name says that `opt` is one."""
    role = event.role
    if event.call is None or not isinstance(role, (Optimizer, Scaler)):
        return False
    if event.call.inner_names is not None:
        return guesses.USES_GRADIENTS.fits(*event.call.inner_names)
    return isinstance(role, Scaler) or role.confirmed or not event.own_method
