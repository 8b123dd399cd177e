"""What a call that was not followed may have done, going by its name."""

from __future__ import annotations

from torchlint.knowledge import guesses
from torchlint.model.core.events import UnseenCall
from torchlint.model.torch.optimizers import Scheduler
from torchlint.model.torch.roles import Module


def may_touch_gradients(event: UnseenCall) -> bool:
    call, receiver = event.call, event.receiver
    name, holder = call.name.rpartition(".")[2], getattr(receiver, "hint", "")
    if name == "step" and call.args:
        return False  # an environment's; an optimizer among the arguments escapes by itself
    # An inherited method can reach the optimizer through `self`.
    inherited = holder == "self" and getattr(call.site.statement, "value", None) is call.node
    inherited = inherited and not isinstance(getattr(receiver, "role", None), Module)
    if isinstance(getattr(receiver, "role", None), Scheduler) and "zero" not in name:
        return False
    if not inherited and not guesses.MAY_TOUCH_GRADIENTS.fits(name or getattr(call.callee, "hint", "")):
        return False
    clues = receiver.clues if receiver else ()
    return not guesses.LOGGING.fits(name) and not guesses.STEPS_SOMETHING_ELSE.fits(*clues)
