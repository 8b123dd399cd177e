"""Some members of a list, drawn by chance, as the clients of a round in federated learning are."""

from __future__ import annotations

from torchlint.interp import containers
from torchlint.model.core.values import NONE, Call, Object, Sequence, Value, contents
from torchlint.semantics.registry import function
from torchlint.semantics.state import TorchState


def _population(s: TorchState, call: Call) -> Sequence | None:
    """Only a list of the project's own objects, or of models, is worth following."""
    given = call.get(0, "population", "seq", "a")
    if not s.m.takes_settings or type(given) is not Sequence or not given.items:
        return None
    if not all(isinstance(each, Object) and (each.cls or each.role) for _, each in contents(given)):
        return None
    s.m.sight.rests_on_settings = True
    return given


@function("random.sample", "random.choices")
def _some(s: TorchState, call: Call) -> Value | None:
    if (population := _population(s, call)) is None:
        return None
    drawn = s.m.sequence(call.node, "list", [], exact=False)
    members = population.items
    drawn.items = containers.in_any_order(s.m, members) if len(members) > 1 else list(members)
    return drawn


@function("random.choice")
def _one(s: TorchState, call: Call) -> Value | None:
    """Only where a loop filled the list, so that one member stands for all."""
    population = _population(s, call)
    return population.items[0][1] if population and len(population.items) == 1 else None


@function("numpy.random.choice")
def _one_or_some(s: TorchState, call: Call) -> Value | None:
    return _one(s, call) if call.get(1, "size") in (None, NONE) else _some(s, call)
