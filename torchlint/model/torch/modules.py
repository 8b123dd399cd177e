"""`nn.Module`s and what happens to them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from torchlint.model.core.events import Event
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import Guard
from torchlint.model.core.values import Call, Mapping, Role, Sequence, Value
from torchlint.model.torch.devices import Place
from torchlint.model.torch.roles import Module


class Parameters(Role):
    """The generator that `parameters()` or `named_parameters()` returns."""

    def __init__(self, module: Module) -> None:
        self.module, self.grade = module, module.grade


@dataclass(eq=False, repr=False)
class ModuleBuilt(Event):
    """For a class of the project, this comes before its constructor runs."""

    module: Module


@dataclass(eq=False, repr=False)
class BaseInitialised(Event):
    """`nn.Module.__init__` ran, or a constructor that we cannot see and that may call it."""

    module: Module


class PlainContainer(NamedTuple):
    """A list, tuple or dict that is a module's attribute, and what is in it at any depth."""

    name: str
    container: Sequence | Mapping
    items: Options[Value]
    nested: bool
    keys: list[Hashable]


@dataclass(eq=False, repr=False)
class ModuleConstructed(Event):
    """The constructor of a class of the project, which began at `start`, has ended."""

    module: Module
    start: ModuleBuilt
    containers: list[PlainContainer]


@dataclass(eq=False, repr=False)
class ContainerSet(Event):
    """A plain container became an attribute of a module whose constructor had ended."""

    module: Module
    plain: PlainContainer


@dataclass(eq=False, repr=False)
class DropoutApplied(Event):
    """`F.dropout` or its kin, or attention with a `dropout_p`. `training` is None if it does not say."""

    call: Call
    rate: Value | None
    training: Guard | None
    module: Module | None
    """The module whose method made the call, itself or through plain functions."""
    in_eval_mode: Guard


@dataclass(eq=False, repr=False)
class ModuleMoved(Event):
    module: Module
    before: Options[Place]
    after: Options[Place]
    call: Call | None = None
    """None when a framework or a wrapper did it."""


@dataclass(eq=False, repr=False)
class ModeSet(Event):
    module: Module
    training: Guard


@dataclass(eq=False, repr=False)
class MemberSet(Event):
    """An attribute of a module was assigned or registered."""

    module: Module
    name: str
    value: Value
    previous: Value | None
    as_buffer: bool = False


@dataclass(eq=False, repr=False)
class ParametersSwapped(Event):
    """A library gave the module new parameters to train, in place of those that it had."""

    module: Module
    call: Call
