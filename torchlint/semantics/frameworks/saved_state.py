"""A framework saves or loads state. It calls the same two methods as a script would, and so do we.

The detail of each effect is that method: `state_dict` or `load_state_dict`.
"""

from __future__ import annotations

from torchlint.interp import calls, containers
from torchlint.model.core.facts import Options
from torchlint.model.core.values import (
    NO,
    NONE,
    Call,
    Const,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    presumed_role,
    roles,
)
from torchlint.model.torch.distributed import Collective
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks import framework_objects
from torchlint.semantics.frameworks.behaviours import effect, result_of
from torchlint.semantics.state import TorchState

_LOAD = "load_state_dict"


def carry(s: TorchState, values: Options[Value], method: str, call: Call) -> None:
    def one(value: Value) -> None:
        has_own = isinstance(value, Object) and value.cls is not None and value.cls.lookup(method)
        if has_own or isinstance(presumed_role(value), (Module, Optimizer)):
            state: list[Value] = [Object(call.node)] if method == _LOAD else []
            calls.call_method(s.m, value, method, call.with_args(state, {}))

    framework_objects.each_under(s, values, one)


@effect
def _carries_kept(s: TorchState, call: Call, receiver: Object | None, method: str) -> Value:
    carry(s, framework_objects.kept_by(receiver), method, call)
    return result_of(call)


@effect
def _carries_given(s: TorchState, call: Call, receiver: Object | None, method: str) -> Value:
    state = call.get(1, "state", "obj") or NONE
    carry(s, contents(state), method, call)
    if method == _LOAD:
        s.m.each(state, lambda one: _overwrite_plain_entries(s, one, call))
    return result_of(call)


@effect
def _carries_given_together(s: TorchState, call: Call, receiver: Object | None, method: str) -> Value | None:
    s.m.emit(Collective("barrier", call, everyone=True), call.site)
    return _carries_given(s, call, receiver, method)


def _overwrite_plain_entries(s: TorchState, state: Value, call: Call) -> None:
    """A counter in the dict, such as the step, now has the checkpoint's value."""
    if not isinstance(state, Mapping):
        return
    for key, entry in list(state.entries.items()):
        old = s.m.read(entry) or NONE
        if all(isinstance(option, (Const, Sequence)) for _, option in s.m.options(old)):
            containers.store(s.m, state, key if isinstance(key, Value) else Const(key), Object(call.node))


@effect
def _meets_for_state(s: TorchState, call: Call, receiver: Object | None, method: str) -> None:
    """Beyond that it is an unseen call."""
    if constant(call.get(None, "no_dist") or NO) is False and not call.open_keywords:
        everyone = not framework_objects.is_given(call.get(None, "process_group"))
        s.m.emit(Collective(method, call, everyone), call.site)


@effect
def _gathers_state(s: TorchState, call: Call, receiver: Object | None, detail: str) -> None:
    options = getattr(call.get(None, "options"), "call", None)
    is_sharded = any(("managed", module) in s.memo for _, module in roles(call.get(0, "model"), Module))
    if is_sharded and options is not None and constant(options.get(0, "full_state_dict")) is True:
        s.m.emit(Collective("state", call, everyone=True), call.site)
