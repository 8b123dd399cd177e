"""Samplers, ranks and collective calls."""

from __future__ import annotations

from dataclasses import dataclass

from torchlint.model.core.events import Event
from torchlint.model.core.guards import Guard
from torchlint.model.core.values import Call, Object, Role
from torchlint.model.torch.loaders import Loader

JOINED = "process group"
"""The subject of the condition that the process group exists."""


class Sampler(Role):
    """A `DistributedSampler`, or one of the project's own that shuffles by epoch as it does."""

    is_present = is_truthy = True


@dataclass(eq=False, repr=False)
class SamplerBuilt(Event):
    sampler: Sampler
    call: Call
    shuffles: Guard


@dataclass(eq=False, repr=False)
class EpochSet(Event):
    """`set_epoch` was called. `sampler` is None for a receiver that we do not know."""

    sampler: Sampler | None
    call: Call | None


@dataclass(eq=False, repr=False)
class LoaderRestarted(Event):
    """`iter(loader)`."""

    role: Loader


@dataclass(eq=False, repr=False)
class LoaderHandedOver(Event):
    """A loader or a sampler reached code that we cannot see."""

    role: Loader | Sampler


@dataclass(eq=False, repr=False)
class RankGiven(Event):
    """A value was shown to be the rank of this process."""

    value: Object


@dataclass(eq=False, repr=False)
class Collective(Event):
    """A call that all the processes of a group must make."""

    name: str
    call: Call
    everyone: bool
    """False if it names a group, which may hold only some of the processes."""


@dataclass(eq=False, repr=False)
class JobSpread(Event):
    """A framework was told to run the script once for each device."""
