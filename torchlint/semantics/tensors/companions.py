"""Where an argument of `forward` is, going by the tensors that it has been computed with."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.knowledge.mixing import FOLLOWING_THE_FIRST, STRICT
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import Object, Sequence
from torchlint.model.torch.devices import Place, away_from_cpu
from torchlint.model.torch.roles import ModuleCalled, Operation, Tensor
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import locations

_ORDERING = ("sort", "argsort", "topk")
_STAYING = (FOLLOWING_THE_FIRST - {"to", "type_as"}) | {*_ORDERING, "unsqueeze", "squeeze", "flatten", "long"}


def shown_by_earlier_use(
    s: TorchState, forward: ModuleCalled, operation: Operation
) -> tuple[Guard, Options[Place]] | None:
    """One of its operands comes from an argument that torch has accepted beside a tensor that moved."""
    arguments = set(_arguments_in(operation))
    for earlier in s.m.events[forward.index : operation.index] if arguments else ():
        if type(earlier) is not Operation or earlier.name not in STRICT:
            continue
        if not arguments.isdisjoint(_arguments_in(earlier)) and s.m.path.implies(earlier.guard):
            for operand in earlier.operands:
                if away_from_cpu(places := locations.of_tensor(s, operand.tensor)) is TRUE:
                    return operand.guard, places
    return None


def _arguments_in(operation: Operation) -> Iterator[Object]:
    given = (each.tensor.value for each in operation.operands if each.guard is TRUE)
    index = operation.call.keywords.get("index") if operation.call else None
    for value in (*given, *operation.unknown, *([index] if isinstance(index, Object) else ())):
        while (source := _on_the_same_device(value)) is not None:
            value = source
        if value.is_parameter:
            yield value


def _on_the_same_device(value: Object) -> Object | None:
    """What it is a view, a slice or an ordering of. The entries of a dict may each be elsewhere."""
    made = value.role.origin if type(value.role) is Tensor else None
    if made is not None and made.name in _STAYING and made.operands:
        return made.operands[0].tensor.value
    if _is_an_ordering(value) and isinstance(value.taken_from, Object):
        return value.taken_from
    is_sliced = isinstance(value.key, tuple) and isinstance(value.key[0], Sequence)
    return value.owner if is_sliced or (value.owner and _is_an_ordering(value.owner)) else None


def _is_an_ordering(value: Object) -> bool:
    return value.call is not None and value.call.name in _ORDERING
