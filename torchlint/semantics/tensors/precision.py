"""Autocast blocks, and casts of a module."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from operator import or_

from torchlint.interp import conditions
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import YES, Call, Const, External, Object, Value, constant
from torchlint.model.torch.precision import Autocasting, ModuleCast
from torchlint.model.torch.roles import Module
from torchlint.semantics.registry import context, observer_of
from torchlint.semantics.state import TorchState
from torchlint.shapes import dtypes


@context
def _autocast(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    call = getattr(manager, "call", None)
    if call is None or not call.name.startswith("torch.") or not call.name.endswith(".autocast"):
        return None
    is_old = ".amp." in call.name and not call.name.startswith("torch.amp.")
    device = Const(call.name.split(".")[1]) if is_old else call.get(0, "device_type") or Object()
    kinds = [(guard, constant(each)) for guard, each in s.m.options(device)]
    if all(kind not in ("cuda", None) for _, kind in kinds):
        return None
    # The type of whatever device the script runs on is CUDA wherever there is a GPU.
    on_cuda = reduce(or_, (guard for guard, kind in kinds if kind in ("cuda", None)))
    enabled = conditions.truth(s.m, call.get(0 if is_old else 2, "enabled") or YES, node)
    event = s.m.emit(Autocasting(enabled, FALSE if call.open_keywords else on_cuda), node)
    return lambda: setattr(event, "end", len(s.m.events))


@observer_of("method", Module, "half", "float", "double", "bfloat16", "to", "type")
def note_cast(s: TorchState, module: Module, call: Call) -> None:
    if call.name in dtypes.CASTS:
        to_half = TRUE if dtypes.CASTS[call.name] == "float16" else FALSE
        s.m.emit(ModuleCast(module, to_half, module.trainable), call.site)
    else:
        note_dtype(s, module, call, call.values())


def note_dtype(s: TorchState, module: Module, call: Call, arguments: list[Value]) -> None:
    """A call gives the module a dtype, if one is among these arguments."""
    given = [option for value in arguments for option in s.m.options(value)]
    named = [(guard, dtypes.named(each.hint)) for guard, each in given if type(each) is External]
    if any(dtype for _, dtype in named) or "dtype" in call.keywords:
        to_half = next((guard for guard, dtype in named if dtype == "float16"), FALSE)
        s.m.emit(ModuleCast(module, to_half, module.trainable), call.site)
