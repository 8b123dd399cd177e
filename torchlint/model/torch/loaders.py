"""Data loaders."""

from dataclasses import dataclass

from torchlint.model.core.events import Event
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Call, Role
from torchlint.model.torch.devices import AS_LOADED, Place


class Loader(Role):
    places: Options[Place] = ((TRUE, AS_LOADED),)
    """Where its batches are."""

    def __init__(self, built: Call | None) -> None:
        self.built = built

    @property
    def is_present(self) -> bool:
        return self.built is not None


@dataclass(eq=False, repr=False)
class LoaderBuilt(Event):
    loader: Loader
    call: Call
