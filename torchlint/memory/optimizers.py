"""What each of torch's optimizers keeps, and what its `step` holds on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torchlint.memory.paper import Built, Paper
from torchlint.memory.tensors import STATE, Fake, Storage


class _Needs(NamedTuple):
    """In copies of a parameter."""

    state: int
    one_by_one: Sequence[tuple[int, int]]
    """At each high point: of the parameter whose turn it is, and of the one before, which variables hold."""
    together: int
    """Of all of them, with `foreach`."""
    decay_at: int | None
    """The position of `weight_decay`, where that makes a copy of the gradient."""
    more_state: Mapping[str, int] = {}
    """The options that add a state, with their positions."""


KINDS = {
    "SGD": _Needs(0, [(0, 0)], 0, 4, {"momentum": 2}),
    "Adam": _Needs(2, [(2, 1)], 1, 4, {"amsgrad": 5}),
    "AdamW": _Needs(2, [(2, 1)], 1, None, {"amsgrad": 5}),
    "RMSprop": _Needs(1, [(1, 1)], 1, 4, {"momentum": 5, "centered": 6}),
    "Adagrad": _Needs(1, [(1, 1)], 2, 3),
    "Adadelta": _Needs(2, [(1, 2), (2, 1)], 2, 4),
    "Adamax": _Needs(2, [(1, 0)], 1, 4),
    "NAdam": _Needs(2, [(2, 1)], 1, 4),
    "RAdam": _Needs(2, [(2, 1)], 1, 4),
}


def states_of(built: Built) -> int:
    needs = KINDS[built.name]
    return needs.state + sum(bool(built.get(at, key)) for key, at in needs.more_state.items())


def takes_all_at_once(built: Built, on_gpu: bool) -> bool:
    chosen: Any = built.keywords.get("foreach")
    return not built.keywords.get("fused") and bool(on_gpu if chosen is None else chosen)


def step(p: Paper, built: Built, groups: Sequence[Sequence[Fake]], state: dict[Fake, Storage]) -> None:
    needs = KINDS[built.name]
    decays = needs.decay_at is not None and built.get(needs.decay_at, "weight_decay", 0) != 0
    for group in groups:
        sizes = {each: each.grad.storage.size for each in group if each.grad is not None}
        for parameter, size in sizes.items():
            if parameter not in state:
                state[parameter] = p.scratch(states_of(built) * size, STATE)
        if takes_all_at_once(built, p.on_gpu):
            copies = max(needs.together, decays) if built.name == "Adam" else needs.together + decays
            p.scratch(copies * sum(sizes.values()))
        elif not built.keywords.get("fused"):
            copies = decays + bool(built.name == "SGD" and built.get(5, "nesterov"))
            for before, size in zip((0, *sizes.values()), sizes.values(), strict=False):
                p.scratch(max((copies + own) * size + old * before for own, old in needs.one_by_one))
