"""What each call has cost so far. A budget belongs to a call, so its place in a file does not matter."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from torchlint.interp import budgets, inspection
from torchlint.model.core.values import Call, Const, Function, Object, Value, contents

if TYPE_CHECKING:
    from torchlint.interp.machine import Frame, Machine


class Tally:
    """The runs of one function from one place."""

    __slots__ = ("cost", "is_plain", "least", "limit", "runs")

    def __init__(self, least: int, limit: int) -> None:
        self.runs = self.cost = 0
        self.least, self.limit = least, limit
        self.is_plain = True
        """No run touched anything of torch's, or gave more than numbers and strings."""

    def add(self, cost: int, had_events: bool, result: Value) -> None:
        self.runs += 1
        self.cost += cost
        self.is_plain = self.is_plain and not had_events and all(map(_is_plain, contents(result)))

    def is_spent(self, call: Call) -> bool:
        if self.runs < self.least:
            return False
        if self.is_plain and self.cost > budgets.REPEATED_PLAIN_STEPS:
            return all(_is_plain(item) for value in call.values() for item in contents(value)) or (
                self.cost > self.limit
            )
        return self.cost > self.limit


def _is_plain(item: tuple[object, Value]) -> bool:
    value = item[1]
    return isinstance(value, Const) or (
        type(value) is Object and value.role is None and value.latent is None and value.cls is None
    )


def tally(m: Machine, function: Function, call: Call) -> Tally:
    cls = getattr(call.args[0], "cls", None) if call.args else None
    key: Hashable = call.node, function.definition, cls, m.run
    least, limit = budgets.REPEATS, budgets.REPEATED_STEPS
    if not m.trains and function.scope.unit is not m.unit:
        limit = budgets.STEPS_ELSEWHERE
    if not m.trains and cls is None and all(value.role is None for value in call.values()):
        if m.in_factory:
            is_registered = m.run.function is not None and inspection.is_registered_model(
                m.run.function.definition
            )
            key = (None if is_registered else call.node, function.definition)
            least, limit = 1, budgets.FACTORY_STEPS
        elif function.scope.unit is not m.unit and all(_is_plain((None, each)) for each in call.values()):
            key = function.definition
    if m.is_exact and m.trains:
        least = budgets.SUMMARY_STEPS
    found = m.tallies.get(key)
    if found is None:
        found = m.tallies[key] = Tally(least, limit)
    return found


def recurses(m: Machine, function: Function, call: Call) -> bool:
    """One level is followed, which covers helpers such as `detach_all(state)`.

    The wrappers that one decorator makes are different functions, and a block may hold others of its class.
    """
    receiver = call.args[0] if call.args and function.name == "forward" else None
    active = 0
    frame: Frame | None = m.frame
    while frame is not None:
        if frame.function is function and (receiver is None or frame.receiver is receiver):
            active += 1
        frame = frame.caller
    return active >= m.room.recursion
