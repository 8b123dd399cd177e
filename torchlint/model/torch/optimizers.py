"""Optimizers and the steps of training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchlint.model.core.events import Event
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import Call, Role, Value
from torchlint.model.torch.roles import Module, Tensor


class Held(NamedTuple):
    """A tensor that an optimizer was given, or with `tensor.stands_for` a module's parameters."""

    guard: Guard
    tensor: Tensor
    filtered: bool
    """Only those that require gradients."""
    partial: bool
    """Only those that pass some other test."""

    @property
    def module(self) -> Module | None:
        return self.tensor.stands_for or self.tensor.module


class Optimizer(Role):
    confirmed = True
    """False while it is only the result of an unseen call that was given parameters."""
    kind = ""
    """Its class in `torch.optim`, if it is one."""
    built: OptimizerBuilt | None = None
    """None if its past is unknown."""
    acts: Guard = TRUE
    """Elsewhere a framework makes its `step` and `zero_grad` do nothing."""
    may_clear_itself = False
    """Its `step` is not torch's and shows signs of clearing gradients, or it has a hook."""

    def __init__(self) -> None:
        self.held: list[Held] = []
        self.complete = False
        """Whether `held` is all that it holds."""

    @property
    def name(self) -> str:
        return self.value.label or "optimizer"

    @property
    def is_present(self) -> bool:
        return self.built is not None

    is_truthy = is_present


@dataclass(eq=False, repr=False)
class OptimizerBuilt(Event):
    optimizer: Optimizer
    call: Call
    held: list[Held]
    argument: Value | None
    """What it was given as `params`."""

    @property
    def modules(self) -> list[Module]:
        return list(dict.fromkeys(held.module for held in self.held if held.module is not None))


@dataclass(eq=False, repr=False)
class GroupAdded(Event):
    optimizer: Optimizer
    held: list[Held]


@dataclass(eq=False, repr=False)
class Stepped(Event):
    optimizer: Optimizer
    call: Call
    scaler: Scaler | None = None
    """For `scaler.step(optimizer)`."""


@dataclass(eq=False, repr=False)
class GradientsCleared(Event):
    """`zero_grad` of an optimizer or a module, or a tensor's `grad` zeroed or set to None."""

    owner: Role


@dataclass(eq=False, repr=False)
class OptimizerStateTouched(Event):
    """The script reached into `optimizer.state`, as it does to move that state by hand."""

    optimizer: Optimizer


@dataclass(eq=False, repr=False)
class GroupsEdited(Event):
    """The script reached for the parameters in `optimizer.param_groups`, and may have changed them."""

    optimizer: Optimizer


class Scheduler(Role):
    """A learning-rate scheduler."""

    kind = ""
    """Its class in `torch.optim.lr_scheduler`, or the one that its class derives from."""
    built: Call | None = None

    def __init__(self, optimizers: Options[Optimizer] = ()) -> None:
        self.optimizers = optimizers

    @property
    def is_present(self) -> bool:
        return self.built is not None

    is_truthy = is_present


@dataclass(eq=False, repr=False)
class SchedulerBuilt(Event):
    scheduler: Scheduler
    call: Call


@dataclass(eq=False, repr=False)
class SchedulerStepped(Event):
    scheduler: Scheduler
    call: Call


class Scaler(Role):
    """A `GradScaler`."""

    built: Call | None = None
    """None if its past is unknown."""
    enabled: Guard = TRUE

    @property
    def is_present(self) -> bool:
        return self.built is not None

    is_truthy = is_present


@dataclass(eq=False, repr=False)
class LossScaled(Event):
    scaler: Scaler
    call: Call
    results: list[Tensor]


@dataclass(eq=False, repr=False)
class Unscaled(Event):
    scaler: Scaler
    optimizer: Optimizer


@dataclass(eq=False, repr=False)
class ScalerUpdated(Event):
    scaler: Scaler


@dataclass(eq=False, repr=False)
class ScaleRead(Event):
    """`get_scale()`, with which a script can unscale by hand."""

    scaler: Scaler


@dataclass(eq=False, repr=False)
class Clipped(Event):
    """`clip_grad_norm_`, `clip_grad_value_` or `p.grad.clamp_`."""

    held: list[Held]
    call: Call


def gradient_owner(tensor: Tensor) -> Tensor | None:
    """The `p` of `p.grad`, `p.grad.data` or `p.grad.detach()`."""
    value = without_alias(tensor).value
    owner = value.owner.role if value.key == "grad" and value.owner else None
    return owner if isinstance(owner, Tensor) else None


def without_alias(tensor: Tensor) -> Tensor:
    origin = tensor.origin
    is_alias = origin is not None and origin.name in ("data", "detach")
    return origin.operands[0].tensor if origin and is_alias and origin.operands else tensor


@dataclass(eq=False, repr=False)
class GradientRead(Event):
    """The script looked at a tensor's `grad`."""

    tensor: Tensor


@dataclass(eq=False, repr=False)
class GradientRetained(Event):
    """`retain_grad()`, after which an optimizer accepts a tensor that is no leaf."""

    tensor: Tensor


@dataclass(eq=False, repr=False)
class HistoryDropped(Event):
    """`detach_()`."""

    tensor: Tensor


class ParameterStream(Role):
    """A generator that was made from `parameters()`: by `filter`, `chain` or a generator expression."""
