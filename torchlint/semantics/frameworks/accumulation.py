"""`accelerator.accumulate`, within which a prepared optimizer acts only in the last pass of a group."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import conditions
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import Call, Const, Object, Role, Value, constant, presumed_role, roles
from torchlint.model.torch.optimizers import Optimizer
from torchlint.semantics.frameworks.behaviours import effect, result_of
from torchlint.semantics.frameworks.framework_objects import Helper
from torchlint.semantics.registry import context
from torchlint.semantics.state import TorchState


class _Group(Role):
    def __init__(self, helper: Helper, size: Value) -> None:
        self.helper = helper
        self.size = size


@effect
def _accumulates(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    built, result = receiver.call if receiver else None, result_of(call)
    size = built.get(3, "gradient_accumulation_steps") if built else None
    if receiver is not None and isinstance(receiver.role, Helper) and constant(size or Const(1)) != 1:
        assert size is not None
        _Group(receiver.role, size).attach(result)
    return result


@context
def _accumulating(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    """Its count of passes stands as a script's own `count % size == 0` would."""
    for _, group in roles(manager, _Group):
        count, remainder = Object(node), Object(node)
        count.operator, remainder.operator, remainder.operands = "count", "Mod", (count, group.size)
        syncs = conditions.compare(s.m, "Eq", remainder, Const(0), node)
        s.m.change(group.helper, "syncs", syncs)
        _act_when(s, group.helper, syncs)
        return lambda helper=group.helper: _act_when(s, helper, TRUE)  # type: ignore[misc]
    return None


def _act_when(s: TorchState, helper: Helper, guard: Guard) -> None:
    for _, value in helper.kept:
        if isinstance(optimizer := presumed_role(value), Optimizer):
            s.m.change(optimizer, "acts", guard)
