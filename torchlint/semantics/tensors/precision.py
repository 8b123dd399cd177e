"""Autocast blocks, and casts of a module."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import conditions
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import YES, Call, External, Value, constant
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
    device = call.name.split(".")[1] if is_old else constant(call.get(0, "device_type"))
    if device not in ("cuda", None):
        return None
    flag = call.get(0 if is_old else 2, "enabled") or YES
    event = s.m.emit(
        Autocasting(conditions.truth(s.m, flag, node), device == "cuda" and not call.open_keywords), node
    )
    return lambda: setattr(event, "end", len(s.m.events))


@observer_of("method", Module, "half", "float", "double", "bfloat16", "to", "type")
def _cast(s: TorchState, module: Module, call: Call) -> None:
    given = [option for value in call.values() for option in s.m.options(value)]
    named = [(guard, dtypes.named(each.hint)) for guard, each in given if type(each) is External]
    if call.name in dtypes.CASTS:
        named = [(TRUE, dtypes.CASTS[call.name])]
    if any(dtype for _, dtype in named) or "dtype" in call.keywords:
        to_half = next((guard for guard, dtype in named if dtype == "float16"), FALSE)
        s.m.emit(ModuleCast(module, to_half, module.trainable), call.site)
