"""What was given each piece of memory, so that a proof need not go through the whole trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from torchlint.fixing.proofs.memory import memory_roots
from torchlint.model.core.events import Stored, UnseenCall
from torchlint.model.core.sight import Entered
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Value, contents
from torchlint.model.torch.placement import ArrayTaken
from torchlint.model.torch.roles import Tensor

Holder = Stored | Entered | ArrayTaken | UnseenCall


class Holders:
    """Use through `trace.shared`."""

    def __init__(self, trace: Trace) -> None:
        self._by_memory: dict[Tensor, list[tuple[Holder, Value]]] = defaultdict(list)
        for stored in trace.all(Stored):
            self._add(stored, (item for _, item in stored.held))
        for taken in trace.all(ArrayTaken):
            self._add(taken, [taken.tensor.value])
        for entered in trace.sight.entered:
            self._add(entered, entered.call.values())
        for unseen in trace.all(UnseenCall):
            self._add(unseen, unseen.call.values())

    def _add(self, holder: Holder, values: Iterable[Value]) -> None:
        for value in values:
            for _, item in contents(value):
                for memory in _memory_of(item.role) if isinstance(item.role, Tensor) else ():
                    self._by_memory[memory].append((holder, item))

    def near(self, tensor: Tensor) -> list[tuple[Holder, Value]]:
        """At least all that were given something which shares its memory, each with that thing."""
        return [held for memory in _memory_of(tensor) for held in self._by_memory.get(memory, ())]


def _memory_of(tensor: Tensor) -> set[Tensor]:
    return {tensor.storage, *memory_roots(tensor)}
