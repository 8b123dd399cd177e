"""What a script does to tensors, in order, as plain data."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, final

from torchlint.memory.paper import Built
from torchlint.shapes.forms import Form


@final
@dataclass(eq=False)
class Ref:
    """A tensor. One that no entry makes, as a batch or a weight, is made from its `form` when needed."""

    form: Form
    origin: object
    """What to blame if its size is not known."""
    is_computed: bool = False
    """Code that is not on the tape may have computed it from weights."""


@final
@dataclass(frozen=True)
class DTypeOf:
    ref: Ref


class Mode(NamedTuple):
    grad_enabled: bool
    autocast: str
    loops: frozenset[Hashable]
    """The loops of unknown length that are running."""
    fuses_attention: bool = True


class Compute(NamedTuple):
    """An operation by its name, or the call of a layer."""

    what: str | Built
    args: Sequence[Any]
    keywords: Mapping[str, Any]
    results: Any
    mode: Mode
    origin: object
    weights: Mapping[str, Ref] = {}
    training: bool = True


class Hold(NamedTuple):
    """A model's parameters and buffers are on the device from here on."""

    weights: Mapping[Ref, str]
    """With the dtype of each."""


class Free(NamedTuple):
    """The script has let go of these weights, and so of what its optimizers kept for them."""

    weights: Sequence[Ref]


class Need(NamedTuple):
    """What a model returned. There is no estimate unless its size is known."""

    refs: Sequence[Ref]


class SetTrainable(NamedTuple):
    ref: Ref
    flag: bool


class Derive(NamedTuple):
    """A backward pass."""

    roots: Sequence[Ref]
    keeps_graph: bool
    mode: Mode
    origin: object


class Update(NamedTuple):
    """An optimizer's step."""

    optimizer: Hashable
    built: Built
    groups: Sequence[Sequence[Ref]]


class Clear(NamedTuple):
    parameters: Sequence[Ref]


class Drop(NamedTuple):
    """The script has no way to reach these any more."""

    refs: Sequence[Ref]


class Stretch(NamedTuple):
    """A call under activation checkpointing, or one of several equal blocks that could be."""

    entries: Sequence[Entry]
    is_checkpoint: bool


class Distribute(NamedTuple):
    """Without `units` each process has all the weights. Else they are shared out, and gathered by unit."""

    parameters: Sequence[Ref]
    processes: int
    units: Sequence[Sequence[Ref]] = ()


Entry = Compute | Hold | Free | Need | SetTrainable | Derive | Update | Clear | Drop | Stretch | Distribute
