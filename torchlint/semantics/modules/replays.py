"""A block that ran before in the same circumstances is not walked again. What its callers see is replayed.

That is which inputs each result hangs on, and which inputs and results autograd saved. A bug within the block
was seen when it was walked.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.interp import attributes, budgets, containers, forgetting
from torchlint.knowledge.operations import OperationSpec
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.sites import Site
from torchlint.model.core.values import (
    Call,
    Const,
    Function,
    Mapping,
    Sequence,
    Value,
    alternatives,
    constant,
    contents,
)
from torchlint.model.torch.modules import MemberSet, ModeSet, ModuleMoved
from torchlint.model.torch.roles import Module, Operand, Operation, Tensor
from torchlint.model.torch.tensors import Write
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
    is_tensor: bool
    """Else it is something that may hold tensors."""


_Result = _Output | Const | list["_Result"] | dict[str, "_Result"]


class _Replay(NamedTuple):
    result: _Result
    savers: dict[int, Operation]
    """What saved the argument at each position."""
    kept: dict[str, _Result]
    """What it left on the module, such as its loss."""


@dataclass
class _Walked:
    cost: int = 0
    counts: Counter[Hashable] = field(default_factory=Counter)
    replays: dict[Hashable, _Replay] = field(default_factory=dict)


class _UnlikeError(Exception):
    """The block does something that a replay would leave out."""


def run_forward(
    s: TorchState,
    module: Module,
    forward: Function,
    call: Call,
    walk: Callable[[], Value],
    unseen: Callable[[], Value],
) -> Value:
    """What cannot be replayed is walked for longer, and then stands as an `unseen` module's result."""
    m, event = s.m, s.forward
    assert event is not None
    walked: _Walked = s.memo.setdefault(("walked", module.value.cls), _Walked())
    is_due = walked.cost > reuse_after(s, module)
    circumstances = _circumstances(s, module, call, walked.cost > budgets.REPEATED_STEPS) if is_due else None
    # A whole model runs twice, since its second pass may meet what the first one left.
    is_whole = event.outer is None or event.outer.module.inner is not None
    if is_due and walked.counts[circumstances] > (is_whole and walked.cost < budgets.REPEATED_STEPS):
        replay = walked.replays.get(circumstances)
        if replay is not None or walked.cost > budgets.UNLIKE_REPLAY_AFTER:
            m.sight.skipped.append(forward)
            event.is_replayed = True
            if replay is not None:
                return _play(s, module, call, replay)
            forgetting.forget_writes(m, forward, call.with_args([module.value, *call.args]))
            return unseen()
    spent, first = m.spent, len(m.events)
    result = walk()
    walked.cost += m.spent - spent
    if not m.run.hypothetical and walked.cost > reuse_after(s, module) and m.path:
        circumstances = circumstances or _circumstances(s, module, call, walked.cost > budgets.REPEATED_STEPS)
        walked.counts[circumstances] += 1
        if walked.counts[circumstances] == 1:
            with suppress(_UnlikeError):
                walked.replays[circumstances] = _record(s, module, call, result, first)
    return result


def _circumstances(s: TorchState, module: Module, call: Call, is_costly: bool) -> Hashable:
    path = s.m.path
    if is_costly:
        return s.grad_enabled is FALSE, module.frozen is FALSE, kind_of_arguments(call)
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


def _record(s: TorchState, module: Module, call: Call, result: Value, first: int) -> _Replay:
    given = {
        item.role: position
        for position, value in enumerate(call.values())
        for _, item in contents(value)
        if type(item.role) is Tensor
    }
    storages = {tensor.storage for tensor in given}
    savers: dict[int, Operation] = {}
    kept: dict[str, Value] = {}
    for event in s.m.events[first:]:
        if type(event) is MemberSet and event.module is module and module.value.attributes:
            if entry := module.value.attributes.get(event.name):
                kept[event.name] = s.m.read(entry) or event.value
        elif type(event) is Operation:
            for guard, tensor in event.saved:
                if tensor in given and s.m.path.implies(guard & event.guard):
                    savers.setdefault(given[tensor], event)
        elif (type(event) is Write and event.tensor.storage in storages) or (
            type(event) in (MemberSet, ModeSet, ModuleMoved) and not event.run.hypothetical
        ):
            raise _UnlikeError
    if any(
        type(item.role) is not Tensor and constant(item, ...) is not None
        for value in kept.values()
        for _, item in contents(value)
    ):
        raise _UnlikeError
    described = {name: _describe(s, value, given, first) for name, value in kept.items()}
    return _Replay(_describe(s, result, given, first), savers, described)


def _describe(s: TorchState, result: Value, given: dict[Tensor, int], first: int) -> _Result:
    if type(result) is Const:
        return result
    if type(result) is Sequence and result.kind == "tuple" and (items := result.plain()) is not None:
        return [_describe(s, item, given, first) for item in items]
    if type(result) is Mapping and not result.is_open and all(type(key) is str for key in result.entries):
        entries = ((str(key), s.m.read(entry)) for key, entry in result.entries.items())
        return {key: _describe(s, value, given, first) for key, value in entries if value is not None}
    roots, unknown = autograd.operands_of(s, [("self", result)])
    is_tensor = all(type(option.role) is Tensor for _, option in alternatives(result))
    if not roots or any(value.cls is not None for value in unknown):
        raise _UnlikeError
    inside = _behind(roots, first)
    used = [operand.tensor for operand in (*roots, *(each for step in inside for each in step.operands))]
    if s.grad_enabled is not FALSE and all(root.lacks_grad is TRUE for root in roots):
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
        sorted({given[tensor] for tensor in used if tensor in given}),
        any(tensor.is_parameter for tensor in used),
        any(step.single_use for step in inside),
        makers[0] if is_tensor and is_saved else None,
        is_tensor and all(root.tensor.certain for root in roots),
    )


def _behind(roots: list[Operand], first: int) -> list[Operation]:
    """The operations of this call that a gradient may pass on its way from the roots."""
    found = dict.fromkeys(step for root in roots for step in root.history)
    pending = list(found)
    for step in pending:
        for operand in step.operands if step.index >= first and step.differentiable else ():
            pending += [each for each in operand.history if each not in found]
            found.update(dict.fromkeys(operand.history))
    return [step for step in found if step.index >= first and step.differentiable]


def _play(s: TorchState, module: Module, call: Call, replay: _Replay) -> Value:
    inputs = list(call.values())
    for position, saver in replay.savers.items():
        inputs[position] = _save_again(s, saver, "self", inputs[position], call)

    def make(result: _Result) -> Value:
        if isinstance(result, Const):
            return result
        if isinstance(result, list):
            return s.m.sequence(call.node, "tuple", [make(item) for item in result])
        if isinstance(result, dict):
            mapping = containers.new_mapping(s.m, call.node)
            mapping.entries = {key: (TRUE, make(item), None) for key, item in result.items()}
            return mapping
        used = [inputs[position] for position in result.inputs]
        used += [module_state.any_parameter(s, module).value] if result.has_weights else []
        made = autograd.opaque(s, call, used, module=module, keeps_grad=True)
        assert made.origin is not None
        made.certain, made.origin.single_use = result.is_tensor, result.single_use
        return _save_again(s, result.saver, "result", made.value, call) if result.saver else made.value

    for name, result in replay.kept.items():
        attributes.put(s.m, module.value, name, make(result), call.node)
    return make(replay.result)


def _save_again(s: TorchState, saver: Operation, slot: str, value: Value, call: Call) -> Value:
    spec = OperationSpec(saver.name, saves=((slot, ()),), single_use=True)
    return autograd.apply(s, spec, [("self", value)], Site(saver.site.source, saver.site.node, call.site))
