"""A model with dropout or batch norm that is evaluated in training mode."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    TRUE,
    Finding,
    ModeSet,
    Module,
    ModuleCalled,
    Related,
    Site,
    Trace,
    UnseenCall,
    finding_at,
    guesses,
    mentions,
    rule,
)

from ..shared import layer_kinds, module_use
from . import (
    active_layers,
    evaluations,
    leftover_modes,
    looped_data,
    mode_repairs,
    train_mode_uses,
    unseen_layers,
    woken_parts,
)

_DAMAGE = {
    "dropout": "its dropout makes the results random",
    "batch norm": "its batch norm uses, and learns from, the statistics of each batch",
    "unseen": "any dropout or batch norm in it spoils the results",
}


class _Evaluation(NamedTuple):
    call: ModuleCalled
    site: Site
    effect: str
    related: list[Related]
    context: list[Related]


@rule("TL506", "evaluation-in-train-mode", "error")
def check(trace: Trace) -> Iterator[Finding]:
    found: dict[tuple[Module | None, ast.AST], _Evaluation] = {}
    for each in (*_in_train_mode(trace), *_in_its_callers_mode(trace)):
        model, block = each.call.module.lineage()[-1], evaluations.whole_block(each.site)
        # Which of several unseen models has such a layer is not known, so they share one finding.
        key = (None, each.site.function or block) if each.effect == "unseen" else (model, block)
        first = found.setdefault(key, each)
        if all(each.site.node is not at.node for at in (first.site, *(it.site for it in first.context))):
            first.context.append(Related(each.site, "it is evaluated here too"))
    for call, site, effect, related, context in found.values():
        message = f"the model is evaluated in training mode, so {_DAMAGE[effect]}; call `eval()` first"
        fix = mode_repairs.eval_first(trace, call, site, evaluations.whole_block(site))
        yield from finding_at(trace, site, message, related, fix, context=context)
    yield from _switched_back_by_a_holder(trace, {each.site.node for each in found.values()})


def _switched_back_by_a_holder(trace: Trace, reported: set[ast.AST]) -> Iterator[Finding]:
    for call, rest, waking in woken_parts.woken_parts(trace):
        effect, layer = active_layers.active_layer(trace, call, call.guard)
        if layer is None or not reported.isdisjoint((call.site.node, rest.site.node)):
            continue
        reported.add(rest.site.node)
        message = (
            f"`{waking.site.code}` also undoes `{rest.site.code}`, so that part is evaluated in training "
            f"mode and {_DAMAGE[effect]}; call `eval()` on it after each `train()`"
        )
        related = [Related(rest.site, "it is put in eval mode here"), Related(call.site, "it runs here")]
        yield from finding_at(
            trace, waking.site, message, related, context=[Related(layer, f"the {effect} is here")]
        )


def _in_train_mode(trace: Trace) -> Iterator[_Evaluation]:
    uses = trace.shared(module_use.Uses)
    for call in uses.calls:
        if call.guard.implies(call.in_eval_mode) or call.module.built_in is not None:
            continue
        model = call.module.lineage()[-1]
        if not (call.in_train_mode or evaluations.is_in_its_first_mode(trace, call, model)):
            continue
        evaluating = evaluations.only_looked_at(trace, call)
        if not evaluating or evaluations.may_have_been_switched(trace, call):
            continue
        in_train_mode = uses.unwrapped(call).in_train_mode
        if call.in_train_mode and evaluating & ~in_train_mode:
            # An `eval()` that only some runs meet is a choice, unless training came after it.
            is_chosen = evaluating.meets(uses.unwrapped(call).in_eval_mode)
            is_chosen = is_chosen and not evaluations.is_left_by_another_evaluation(trace, call)
            if is_chosen and not evaluations.follows_training(trace, call):
                continue
            if not trace.proves(in_train_mode, evaluating):
                continue
            evaluating &= in_train_mode
        effect, layer = active_layers.active_layer(trace, call, evaluating)
        if layer is None:
            effect, layer = "unseen", unseen_layers.telling_switch(trace, call)
        site = module_use.caller_outside(call)
        if layer is None:
            continue
        if not (evaluations.is_read(call, site) or evaluations.reports_otherwise(trace, call)):
            continue
        reason = evaluations.worth_evaluating(trace, call, model)
        if reason is None or train_mode_uses.checks_its_statistics(call):
            continue
        if train_mode_uses.samples_on_purpose(trace, call):
            continue
        if train_mode_uses.is_part_of_training(trace, call):
            if any(looped_data.is_held_out(each.loop.iterable) for each in call.iterations):
                trace.undecided.append(call)  # only we say so, and the data speaks against it
            continue
        note = "the script sets its mode here" if effect == "unseen" else f"the {effect} is here"
        yield _Evaluation(call, site, effect, reason, [Related(layer, note)])


def _in_its_callers_mode(trace: Trace) -> Iterator[_Evaluation]:
    """A function that ends by going back to training mode expects to find that mode, and never leaves it."""
    for change in trace.all(ModeSet):
        is_saved = leftover_modes.gives_back_the_mode(change)
        if change.run.is_program or not (is_saved or _ends_its_entry_point(trace, change)):
            continue
        earlier = (each for each in trace.before(change, ModeSet) if is_saved or each.run is change.run)
        given = (value for each in trace.before(change, UnseenCall) for value in each.call.values())
        if any(each.module.overlaps(change.module) for each in earlier) or change.module.value in given:
            continue
        for call in trace.before(change, ModuleCalled):
            is_own = call.module is change.module and call.site.caller is change.site.caller
            if not is_own or call.guard.meets(call.grad_enabled) or not evaluations.is_read(call, call.site):
                continue
            if not is_saved and (call.run is not change.run or call.guard.meets(call.in_eval_mode)):
                continue
            effect, layer = active_layers.active_layer(trace, call, call.guard)
            if layer is not None or not layer_kinds.is_fully_seen(call.module):
                reason = [Related(change.site, "its mode is given back here, though nothing changed it")]
                yield _Evaluation(call, call.site, effect or "unseen", reason, [])


def _ends_its_entry_point(trace: Trace, change: ModeSet) -> bool:
    """A `train()` in a function that nothing calls, which neither trains nor runs the model after it."""
    site = change.site
    if change.training is not TRUE or site.caller is not None or site.function is None:
        return False
    callees = mentions(site.source, site.function).callees - {"train"}
    if guesses.TRAINING_CALL.fits(*callees) or guesses.SWITCHES_MODE.fits(*callees - {"eval"}):
        return False
    return not any(each.module.overlaps(change.module) for each in trace.after(change, ModuleCalled))
