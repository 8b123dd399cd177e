"""A block of a kind that was built before. Its constructor waits until something asks what it holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from torchlint.interp import budgets
from torchlint.interp.machine import Frame
from torchlint.knowledge.wrappers import MODULE_MEMBERS
from torchlint.model.core.events import Event, Run
from torchlint.model.core.facts import Fact
from torchlint.model.core.values import Call, Class, Const, External, Function, Value, contents
from torchlint.model.torch.devices import UNKNOWN_PLACE
from torchlint.model.torch.modules import ModeSet, ModuleMoved
from torchlint.model.torch.roles import Module
from torchlint.model.torch.tensors import GradFlagSet
from torchlint.semantics.state import TorchState

_LOOKING_INSIDE = frozenset({"children", "named_children", "add_module", "register_buffer", "get_submodule"})


@dataclass
class _Built:
    """What the constructors of one class have cost, and one result for each kind of arguments."""

    run: Run
    """The one that first built it."""
    cost: int = 0
    late_cost: int = 0
    """Of those that were put off, and needed after all."""
    examples: dict[Hashable, Module] = field(default_factory=dict)


def reuse_after(s: TorchState, module: Module) -> int:
    if s.m.is_exact:
        return budgets.FILE_STEPS  # blocks that differ only in their sizes are not alike here
    if s.m.trains:
        return budgets.REUSE_AFTER
    cls = module.value.cls
    return budgets.REUSE_AFTER_IN_LIBRARY if cls is not None and cls.scope.unit is s.m.unit else -1


def kind_of_arguments(call: Call | None) -> Hashable:
    """Equal for calls that differ only in sizes, and in what we do not know."""
    return call and (*map(_kind, call.args), *((key, _kind(value)) for key, value in call.keywords.items()))


def _kind(value: Value) -> Hashable:
    if isinstance(value, Const):
        return bool(value.value) if type(value.value) in (int, float) else (value.value,)
    if isinstance(value, (Class, External, Function)):
        return value.node or value
    if type(value.role) is Module:
        return value.role.value.cls or value.role.layer
    return type(value.role or value).__name__


def construct(s: TorchState, module: Module, cls: Class, call: Call, initialise: Callable[[], None]) -> None:
    m = s.m
    built: _Built = s.memo.setdefault(("built", cls), _Built(m.run))
    kind = kind_of_arguments(call)
    is_block = type(getattr(m.frame.receiver, "role", None)) is Module
    example = built.examples.get(kind) or (
        next(iter(built.examples.values()), None) if m.in_factory else None
    )
    constructor = cls.lookup("__init__")
    is_again = (
        cls.scope.unit is not m.unit and built.run is not m.run and built.cost > budgets.UNLIKE_REPLAY_AFTER
    )
    may_wait = (
        (is_block or m.in_factory or is_again) and module.layers is None and not _is_given_modules(call)
    )
    if example and built.cost > reuse_after(s, module) and may_wait and type(constructor) is Function:
        m.sight.skipped.append(constructor)
        _put_off(s, module, example, built, initialise)
        return
    spent, first = m.spent, len(m.events)
    initialise()
    built.cost += m.spent - spent
    # What a constructor freezes, switches or moves must not wait.
    if m.path and kind not in built.examples and not any(map(_changes_a_module, m.events[first:])):
        built.examples[kind] = module


def _changes_a_module(event: Event) -> bool:
    return type(event) in (ModeSet, ModuleMoved) or (type(event) is GradFlagSet and event.module is not None)


def _is_given_modules(call: Call) -> bool:
    return any(type(item.role) is Module for value in call.values() for _, item in contents(value))


def _put_off(
    s: TorchState, module: Module, example: Module, built: _Built, initialise: Callable[[], None]
) -> None:
    m, frame, was_opaque = s.m, s.m.frame, module.opaque
    module.opaque, module.copy_of = True, example

    def finish(name: str) -> None:
        if name in MODULE_MEMBERS and name not in _LOOKING_INSIDE:
            return
        if not m.trains and built.late_cost > budgets.STEPS_ELSEWHERE:
            return  # it stays like its example, whose class is checked by itself
        spent = m.spent
        module.value.finish, module.opaque, module.copy_of = None, was_opaque, None
        outer, s.forward = s.forward, module.built_in
        is_own = m.trains or frame.source is m.source
        steps = budgets.REPEATED_STEPS if is_own else budgets.STEPS_ELSEWHERE
        # The example's events stand for these, which would be out of their order.
        with m.at_import(Frame(frame.source, frame.scope, frame.site, m.frame), steps):
            m.frame.receiver = module.value
            initialise()
        s.forward = outer
        built.late_cost += m.spent - spent
        _catch_up(s, module)

    module.value.finish = finish


def _catch_up(s: TorchState, module: Module) -> None:
    """The new parts get what was done to the whole. After this run, nothing is known of them."""
    for part in module.subtree()[1:]:
        for link in part.parents:
            link.since = -1
        part.place, part.training = Fact(UNKNOWN_PLACE), Fact(None)
        s.m.change(part, "place", module.place.copy())
        s.m.change(part, "training", module.training.copy())
    for part in module.subtree():
        s.m.change(part, "trainable", module.trainable)
        s.m.change(part, "frozen", module.frozen)
        for tensor in part.tensors.values():
            if tensor.is_parameter:
                s.m.change(tensor, "needs_grad", tensor.needs_grad & module.trainable)
                s.m.change(tensor, "lacks_grad", tensor.lacks_grad | module.frozen)
