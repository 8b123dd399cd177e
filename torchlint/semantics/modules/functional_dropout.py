"""`F.dropout`, which unlike a layer does not know the mode of its module."""

from __future__ import annotations

from torchlint.interp import conditions
from torchlint.interp.machine import Frame
from torchlint.knowledge.layers import FUNCTIONAL_DROPOUTS
from torchlint.model.core.guards import FALSE
from torchlint.model.core.values import Call, Value, alternatives, constant
from torchlint.model.torch.modules import DropoutApplied
from torchlint.model.torch.roles import Module
from torchlint.semantics.registry import function, observer
from torchlint.semantics.state import TorchState


@function(*(f"torch.nn.functional.{name}" for name in FUNCTIONAL_DROPOUTS))
def _dropout(s: TorchState, call: Call) -> Value | None:
    m = s.m
    flag = call.get(2, "training")
    training = None if flag is None else conditions.truth(m, flag, call.node)
    module = _calling_module(m.frame)
    in_eval_mode = module.training.when(m.path, False) if module else FALSE
    m.emit(DropoutApplied(call, call.get(1, "p"), training, module, in_eval_mode), call.site)
    return None


@observer("torch.nn.functional.scaled_dot_product_attention")
def _attention(s: TorchState, call: Call) -> None:
    """Its rate is the only switch. One that is zero on some path is taken to follow the mode."""
    rate, module = call.get(4, "dropout_p"), _calling_module(s.m.frame)
    if rate is not None and all(constant(each, True) for _, each in alternatives(rate)):
        in_eval_mode = module.training.when(s.m.path, False) if module else FALSE
        s.m.emit(DropoutApplied(call, rate, None, module, in_eval_mode), call.site)


def _calling_module(frame: Frame | None) -> Module | None:
    while frame is not None and frame.function is not None:
        if frame.function.owner_class is not None and frame.function.binding != "staticmethod":
            role = frame.receiver.role if frame.receiver else None
            return role if isinstance(role, Module) else None
        frame = frame.caller
    return None
