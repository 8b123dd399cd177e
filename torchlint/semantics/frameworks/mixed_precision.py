"""The autocast and the gradient scaler that a framework runs on the script's behalf."""

from __future__ import annotations

from torchlint.interp import attributes, conditions
from torchlint.model.core.guards import FALSE, Guard
from torchlint.model.core.values import NONE, Call, Const, Object, Value, constant, roles
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.precision import ScalingImplied
from torchlint.semantics.state import TorchState

_FLOAT16 = (16, "16", "16-mixed")
_MIXED = (*_FLOAT16, "bf16", "bf16-mixed")
"""Lightning's names, which are Fabric's too."""


def _is_one_of(s: TorchState, value: Value | None, names: tuple[object, ...]) -> Guard:
    """Where it is spelled out as one of them."""
    found = FALSE
    for guard, option in s.m.options(value or NONE):
        found |= guard if constant(option) in names else FALSE
    return found


def _is_on_a_plain_gpu(built: Call) -> bool:
    """On the CPU nothing is scaled, and DeepSpeed, FSDP and plugins see to precision themselves."""
    strategy = built.get(None, "strategy")
    is_plain = strategy is None or "ddp" in str(constant(strategy) or getattr(strategy, "label", "")).lower()
    return is_plain and constant(built.get(None, "accelerator")) != "cpu" and "plugins" not in built.keywords


def _has_precision(s: TorchState, built: Call | None, names: tuple[object, ...]) -> Guard:
    if built is None or not _is_on_a_plain_gpu(built):
        return FALSE
    return _is_one_of(s, built.get(None, "precision"), names)


def lightning_autocasts(s: TorchState, built: Call | None) -> Guard:
    return _has_precision(s, built, _MIXED)


def lightning_scales(s: TorchState, built: Call | None) -> Guard:
    return _has_precision(s, built, _FLOAT16)


def accelerator_scales(s: TorchState, accelerator: Object, call: Call) -> Guard:
    """A launcher's config may ask for it too, which the script learns from the attribute."""
    built = accelerator.call
    if built is None or any("plugin" in name or name == "cpu" for name in built.keywords):
        return FALSE
    given = built.get(2, "mixed_precision") or NONE
    asked = attributes.read(s.m, accelerator, "mixed_precision", call.node)
    if isinstance(constant(given), str):
        return _is_one_of(s, given, ("fp16",))
    return conditions.compare(s.m, "Eq", given, Const("fp16"), call.node) | conditions.compare(
        s.m, "Eq", asked, Const("fp16"), call.node
    )


def trainer_scales(s: TorchState, built: Call) -> Guard:
    """That of transformers, by its `TrainingArguments`."""
    arguments = built.get(1, "args")
    if not isinstance(arguments, Object):
        return FALSE
    made = arguments.call
    if made is None or not made.name.endswith("TrainingArguments"):
        return conditions.truth(s.m, attributes.read(s.m, arguments, "fp16", built.node), built.node)
    if any(name in made.keywords for name in ("deepspeed", "fsdp", "use_cpu", "no_cuda")):
        return FALSE
    return conditions.truth(s.m, made.get(None, "fp16") or NONE, made.node)


def note_scaling(s: TorchState, given: Value, where: Guard, asked_at: Call | None) -> None:
    if where is FALSE or asked_at is None:
        return
    for guard, optimizer in roles(given, Optimizer):
        s.m.emit(ScalingImplied(optimizer, where & guard), asked_at.site)
