"""State dicts, and what `torch.load` gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchlint.model.core.events import Event
from torchlint.model.core.guards import Guard
from torchlint.model.core.values import Call, Object, Role, Value


class Checkpoint(Role):
    """What `torch.load` returned, or the part of it at `keys`. None is a key that we do not know."""

    def __init__(self, load: Loaded, keys: tuple[object, ...] = ()) -> None:
        self.load = load
        self.keys = keys


class StateDict(Role):
    """What `state_dict()` returned. Its value is a `Mapping`, and shares memory with `owner`."""

    taken: StateTaken
    is_copy = False
    """A deep copy, which has the same keys and shares nothing."""

    def __init__(self, owner: Object) -> None:
        self.owner = owner


class Part(NamedTuple):
    """A value at `keys` in nested dicts and lists. None is a key that we do not know."""

    guard: Guard
    keys: tuple[object, ...]
    value: Value
    shares: StateDict | None
    """The state dict that it is, or whose tensors it holds uncopied."""
    keyed_as: StateDict | Checkpoint | None
    """The state whose keys it has, as `{k: v.cpu() for k, v in state.items()}` does."""


@dataclass(eq=False, repr=False)
class Loaded(Event):
    call: Call
    mapped: bool
    """It has a `map_location`, or arguments that we cannot see and that may hold one."""
    result: Object


@dataclass(eq=False, repr=False)
class Saved(Event):
    call: Call
    value: Value
    file: Value | None
    parts: list[Part]


@dataclass(eq=False, repr=False)
class CheckpointUsed(Event):
    checkpoint: Checkpoint
    use: str
    """`indexed`, `state` (it fed `load_state_dict` or `copy_`), `assigned` (the same, keeping the
    tensors), `module`, `moved`, `tensor` or `escaped`."""
    receiver: Object | None = None
    """What took the state, when it was not known then to be a module or an optimizer."""


@dataclass(eq=False, repr=False)
class StateTaken(Event):
    """`owner.state_dict()`. The owner's role, which later use may settle, says what it is."""

    owner: Object
    result: StateDict
    managed: bool = False
    """A framework prepared the owner, and may have wrapped it."""


@dataclass(eq=False, repr=False)
class StateLoaded(Event):
    """`owner.load_state_dict(state)`."""

    owner: Object
    state: Value | None
    call: Call
    result: Object
    """The report of missing keys, or the owner itself where one call builds and fills it."""
    parts: list[Part]
    managed: bool = False


@dataclass(eq=False, repr=False)
class StateEdited(Event):
    """A state dict, or a part of a checkpoint, reached code that may rename its keys."""

    value: Object
