"""A part that the script put in eval mode for good, and that `train()` on its holder switched back."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import TRUE, ModeSet, Module, ModuleCalled, Trace

from ..shared import module_use


class Woken(NamedTuple):
    call: ModuleCalled
    rest: ModeSet
    """The `eval()` of the part."""
    waking: ModeSet


def woken_parts(trace: Trace) -> Iterator[Woken]:
    """Those that then run without gradients, as a teacher or a frozen trunk does."""
    rests: dict[Module, ModeSet] = {}
    for change in trace.all(ModeSet):
        if not change.training and change.iteration is None and change.module.parents:
            rests.setdefault(change.module, change)
    calls: dict[Module, list[ModuleCalled]] = {}
    for call in trace.all(ModuleCalled) if rests else ():
        if call.module in rests:
            calls.setdefault(call.module, []).append(call)
    for part, own in calls.items():
        if not any(each.guard.meets(each.grad_enabled) for each in own):
            yield from _first_waking(trace, rests[part], own)


def _first_waking(trace: Trace, rest: ModeSet, calls: list[ModuleCalled]) -> Iterator[Woken]:
    uses = trace.shared(module_use.Uses)
    for call in calls:
        if not rest.precedes(call) or not call.guard.implies(call.in_train_mode):
            continue
        changes = [each for each in uses.mode_changes(call) if each.index > rest.index]
        if not changes or any(each.module is rest.module and each.training for each in changes):
            return
        waking = changes[0]
        if waking.training is TRUE and _trains_meanwhile(uses, call) and trace.proves(rest, waking, call):
            yield Woken(call, rest, waking)
        return


def _trains_meanwhile(uses: module_use.Uses, call: ModuleCalled) -> bool:
    """Outside training, the whole model is what lacks its `eval()`."""
    return any(uses.trains_in(each.loop) for each in module_use.repeating(call)[:1])
