"""Autocast, and casts of a module's weights."""

from __future__ import annotations

from dataclasses import dataclass

from torchlint.model.core.events import Event
from torchlint.model.core.guards import Guard
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module


@dataclass(eq=False, repr=False)
class Autocasting(Event):
    """An autocast block that may be for CUDA. Its events end at the index `end`."""

    enabled: Guard
    on_cuda: Guard
    """Where it surely is."""
    end: int = 0


@dataclass(eq=False, repr=False)
class ModuleCast(Event):
    module: Module
    to_half: Guard
    """Where the new dtype is float16."""
    trainable: Guard


@dataclass(eq=False, repr=False)
class ScalingImplied(Event):
    """A framework steps the optimizer through a `GradScaler` of its own."""

    optimizer: Optimizer
    enabled: Guard
