"""A block that ran before in the same circumstances is not walked again. What its callers see is replayed.

That is which inputs each result hangs on, and which inputs and results autograd saved. A bug within the block
was seen when it was walked.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.knowledge.operations import OperationSpec
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, Const, Function, Sequence, Value, alternatives, contents
from torchlint.model.torch.modules import MemberSet, ModeSet, ModuleMoved
from torchlint.model.torch.roles import Module, Operation, Tensor
from torchlint.model.torch.tensors import Backward, Write
from torchlint.semantics.modules import module_state
from torchlint.semantics.modules.repeated_blocks import kind_of_arguments, reuse_after
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd


class _Output(NamedTuple):
    inputs: list[int]
    """The positions of the arguments that its gradient goes to."""
    has_weights: bool
    single_use: bool
    saver: Operation | None
    """What made it, if that saved it."""


_Result = _Output | Const | list["_Result"]


class _Replay(NamedTuple):
    result: _Result
    savers: dict[int, Operation]
    """What saved the argument at each position."""


@dataclass
class _Walked:
    cost: int = 0
    replays: dict[Hashable, _Replay | None] = field(default_factory=dict)


class _UnlikeError(Exception):
    """The block does something that a replay would leave out."""


def run_block(
    s: TorchState, module: Module, forward: Function, call: Call, walk: Callable[[], Value]
) -> Value:
    m = s.m
    walked: _Walked = s.memo.setdefault(("walked", module.value.cls), _Walked())
    is_due = walked.cost > reuse_after(s, module) and not m.run.hypothetical
    circumstances = _circumstances(s, module, call) if is_due else None
    if (replay := walked.replays.get(circumstances)) is not None:
        m.sight.skipped.append(forward)
        return _play(s, module, call, replay)
    spent, first, start = m.spent, len(m.events), m.path
    result = walk()
    walked.cost += m.spent - spent
    if is_due and circumstances not in walked.replays and m.path is start:
        try:
            walked.replays[circumstances] = _record(s, call, result, first)
        except _UnlikeError:
            walked.replays[circumstances] = None
    return result


def _circumstances(s: TorchState, module: Module, call: Call) -> Hashable:
    path = s.m.path
    inputs = [
        item.role for value in call.values() for _, item in contents(value) if type(item.role) is Tensor
    ]
    return (
        kind_of_arguments(module.built),
        kind_of_arguments(call),
        s.grad_enabled is FALSE,
        module.frozen is FALSE,
        frozenset(mode for _, mode in module.training.options(path)),
        frozenset(place for _, place in module.place.options(path)),
        frozenset(place.kind for tensor in inputs for _, place in tensor.places),
        any(tensor.needs_grad for tensor in inputs),
    )


def _record(s: TorchState, call: Call, result: Value, first: int) -> _Replay:
    given = {
        item.role: position
        for position, value in enumerate(call.values())
        for _, item in contents(value)
        if type(item.role) is Tensor
    }
    storages = {tensor.storage for tensor in given}
    savers: dict[int, Operation] = {}
    for event in s.m.events[first:]:
        if type(event) is Operation:
            for guard, tensor in event.saved:
                if tensor in given and s.m.path.implies(guard & event.guard):
                    savers.setdefault(given[tensor], event)
        elif (type(event) is Write and event.tensor.storage in storages) or (
            type(event) in (MemberSet, ModeSet, ModuleMoved) and not event.run.hypothetical
        ):
            raise _UnlikeError
    return _Replay(_describe(s, result, given, first), savers)


def _describe(s: TorchState, result: Value, given: dict[Tensor, int], first: int) -> _Result:
    if type(result) is Const:
        return result
    if type(result) is Sequence and result.kind == "tuple" and (items := result.plain()) is not None:
        return [_describe(s, item, given, first) for item in items]
    roots, unknown = autograd.operands_of(s, [("self", result)])
    if unknown or any(type(option.role) is not Tensor for _, option in alternatives(result)):
        raise _UnlikeError
    reached = Backward(roots).walk(lambda operation: operation.index >= first)
    inside = [
        step for step, guard in reached.items() if guard and step.index >= first and step.differentiable
    ]
    used = [operand.tensor for operand in (*roots, *(each for step in inside for each in step.operands))]
    if s.grad_enabled is not FALSE and any(root.lacks_grad is TRUE for root in roots):
        raise _UnlikeError
    makers = [root.history[-1] if root.history else None for root in roots]
    is_saved = all(
        maker is not None
        and any(
            tensor is root.tensor and s.m.path.implies(guard | ~root.guard) for guard, tensor in maker.saved
        )
        for root, maker in zip(roots, makers, strict=True)
    )
    return _Output(
        sorted({given[tensor] for tensor in used if tensor in given} if reached else set(given.values())),
        any(tensor.is_parameter for tensor in used) or not reached,
        any(step.single_use for step in inside),
        makers[0] if makers and is_saved else None,
    )


def _play(s: TorchState, module: Module, call: Call, replay: _Replay) -> Value:
    inputs = list(call.values())
    for position, saver in replay.savers.items():
        inputs[position] = _save_again(s, saver, "self", inputs[position], call)

    def make(result: _Result) -> Value:
        if isinstance(result, Const):
            return result
        if isinstance(result, list):
            return s.m.sequence(call.node, "tuple", [make(item) for item in result])
        used = [inputs[position] for position in result.inputs]
        used += [module_state.any_parameter(s, module).value] if result.has_weights else []
        made = autograd.opaque(s, call, used, module=module, keeps_grad=True)
        assert made.origin is not None
        made.certain, made.origin.single_use = True, result.single_use
        return _save_again(s, result.saver, "result", made.value, call) if result.saver else made.value

    assert s.forward is not None
    s.forward.is_replayed = True
    return make(replay.result)


def _save_again(s: TorchState, saver: Operation, slot: str, value: Value, call: Call) -> Value:
    spec = OperationSpec(saver.name, saves=((slot, ()),), single_use=True)
    return autograd.apply(s, spec, [("self", value)], Site(saver.site.source, saver.site.node, call.site))
