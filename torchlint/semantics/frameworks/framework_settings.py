"""The arguments of an `Accelerator` or a `Fabric` that change what its methods do."""

from __future__ import annotations

from torchlint.interp import attributes
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import NONE, Call, Const, Object, Value, constant
from torchlint.model.torch.devices import CPU, Device
from torchlint.project.launchers import always_uses_deepspeed
from torchlint.semantics.frameworks.framework_objects import Helper
from torchlint.semantics.state import TorchState


def apply(s: TorchState, helper: Helper, call: Call) -> None:
    if helper.kind == "accelerator":
        on_cpu = constant(call.get(4, "cpu")) is True
        # `**` marks a key that only some paths put into the dict.
        plugin = call.get(6, "deepspeed_plugin", "deepspeed_plugins", "**deepspeed_plugin") or NONE
        engines = [guard for guard, option in s.m.options(plugin) if not isinstance(option, Const)]
        if not engines and s.m.takes_settings and always_uses_deepspeed(s.m.imports):
            engines, s.m.sight.rests_on_settings = [TRUE], True
    elif helper.kind == "fabric":
        on_cpu = constant(call.get(None, "accelerator")) == "cpu"
        strategy = call.get(None, "strategy") or NONE
        engines = [guard for guard, option in s.m.options(strategy) if _is_deepspeed(option)]
    else:
        return
    if on_cpu:
        Device(((TRUE, CPU),)).attach(attributes.part(helper.value, "device", call.node))
    for guard in engines:
        helper.on_deepspeed |= guard
        s.memo["on deepspeed"] = True


def _is_deepspeed(strategy: Value) -> bool:
    if isinstance(strategy, Object) and strategy.call is not None:
        return strategy.call.name.endswith(".DeepSpeedStrategy")
    return str(constant(strategy)).startswith("deepspeed")
