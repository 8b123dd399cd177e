"""Training that goes on in the mode which an evaluation left behind."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    AtomKind,
    Backward,
    Finding,
    ModeSet,
    Module,
    ModuleCalled,
    Related,
    Site,
    Stepped,
    Trace,
    finding_at,
    roles,
    rule,
)

from ..shared import layer_kinds, module_use
from . import leftover_modes, mode_repairs


@rule("TL505", "stuck-in-eval", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _never_woken(trace)
    if all(not ~change.training for change in trace.all(ModeSet)):
        return
    uses = trace.shared(module_use.Uses)
    stuck: dict[ast.AST, tuple[ModeSet, ModuleCalled]] = {}
    on_purpose: dict[Module, list[ModeSet]] = {}
    trained = {(_route(call), call.module): found for call, found in uses.differentiated.items()}
    for call, outermost in _calls_of_models(trace):
        backwards = uses.differentiated.get(outermost, [])
        earlier = trained.get((_route(call), call.module))
        if not backwards and earlier and call.guard.implies(call.grad_enabled):
            # A model that returns its loss only in training mode gives the backward pass nothing.
            following = uses.next_backward(call)
            backwards = [following] if following and following.iteration is call.iteration else []
            if not backwards and module_use.is_only_in_training_mode(earlier[0].site):
                backwards = earlier  # in eval mode nothing is learnt at all
        backwards = backwards or _unexplained_backward(trace, call)
        updating = (event for event in backwards if leftover_modes.updates(trace, call, event))
        backward = next(updating, None) if backwards and leftover_modes.mode_matters(trace, call) else None
        backward = backward or leftover_modes.backward_after_augmenting(trace, call)
        if backward is None:
            continue
        change = leftover_modes.left_by(trace, call, backward) or leftover_modes.left_for_next_pass(
            trace, call
        )
        if change is None:
            continue
        cause = _not_meant_for(trace, change, call)
        if cause is None and change.index < call.index:
            if not _is_how_it_comes(change, call):
                on_purpose.setdefault(change.module.unwrapped(), []).append(change)
            other = (
                leftover_modes.left_by(trace, call, backward, change) if _is_optional(change, call) else None
            )
            cause = other and _not_meant_for(trace, other, call)
        if cause is not None:
            stuck.setdefault(cause.site.node, (cause, call))
    for change, call in stuck.values():
        chosen = on_purpose.get(change.module.unwrapped(), ())
        is_avoidable = all(_is_optional(each, call) for each in chosen)
        if not is_avoidable or (chosen and not trace.proves(change, call, unless=chosen)):
            trace.undecided.append(call)  # the first `eval()` may as well count on a `train()` that is gone
            continue
        site = module_use.caller_outside(call)
        message = (
            f"this trains in the eval mode that `{change.site.code}` left behind, where dropout is off and "
            "batch norm keeps its statistics; call `train()` after evaluating"
        )
        related = [Related(change.site, "eval mode is set here")]
        related += [Related(frame, "this call leaves it in eval mode") for frame in _way_to(change, site)[1:]]
        fix = mode_repairs.train_again(change, call, site) if call.outer is None else None
        yield from finding_at(trace, site, message, related, fix)


def _calls_of_models(trace: Trace) -> Iterator[tuple[ModuleCalled, ModuleCalled]]:
    """Each with the outermost call. A harness that only adds the loss leaves the mode to the models in it."""
    uses = trace.shared(module_use.Uses)
    switched = {each.module for each in trace.all(ModeSet)}
    for call in uses.calls:
        yield call, call
        harness = call.module.unwrapped()
        if call not in uses.differentiated or not harness.built or not switched.isdisjoint(harness.lineage()):
            continue
        given = {each for value in harness.built.values() for _, each in roles(value, Module)} & switched
        for inner in uses.within(call) if given else ():
            if isinstance(inner, ModuleCalled) and inner.module in given:
                yield inner, call


def _not_meant_for(trace: Trace, change: ModeSet, call: ModuleCalled) -> ModeSet | None:
    changes = (change, *leftover_modes.repeated_by(trace, change))
    return next((each for each in changes if leftover_modes.served_another_purpose(trace, each, call)), None)


def _way_to(change: ModeSet, site: Site) -> list[Site]:
    """Its frames, innermost first, but for those that it shares with the site."""
    shared = {frame.node for frame in site.stack()}
    return [frame for frame in change.site.stack() if frame.node not in shared]


def _is_how_it_comes(change: ModeSet, call: ModuleCalled) -> bool:
    """A factory in another file gives it to every script in eval mode, which is no choice of this one."""
    built, factory = change.module.built, change.site.caller
    if built is None or factory is None or factory not in built.site.stack():
        return False
    return all(frame.source is not change.site.source for frame in call.site.stack())


def _is_optional(change: ModeSet, call: ModuleCalled) -> bool:
    """Training in eval mode may be the choice of one option, such as for a linear probe, and not of all."""
    around = (frame.source.parent(frame.statement) for frame in _way_to(change, call.site))
    is_tested = any(isinstance(each, ast.If) for each in around)
    return is_tested and any(atom.kind is AtomKind.FREE for atom in change.guard.atoms)


def _unexplained_backward(trace: Trace, call: ModuleCalled) -> list[Backward]:
    """That of the same pass, if we lost its whole way back, or the way to a model that the step is for."""
    uses = trace.shared(module_use.Uses)
    following = uses.next_backward(call)
    if following is None or call.iteration is None or following.iteration is not call.iteration:
        return []
    reached = (other.module for other, each in uses.differentiated.items() if following in each)
    is_explained = any(layer_kinds.has_weights(each) or each.opaque for each in reached)
    is_meant = not is_explained or _is_stepped_after(trace, following, call.module.unwrapped())
    return [following] if call.guard.implies(call.grad_enabled) and is_meant else []


def _is_stepped_after(trace: Trace, backward: Backward, module: Module) -> bool:
    held = (each for step in trace.after(backward, Stepped)[:1] for each in step.optimizer.held)
    return any(each.module is not None and each.module.unwrapped() is module for each in held)


def _route(call: ModuleCalled) -> tuple[ast.AST, ...]:
    return tuple(frame.node for frame in call.site.stack())


def _never_woken(trace: Trace) -> Iterator[Finding]:
    """`from_pretrained` gives a model in eval mode. Whoever sets its mode at all has chosen it."""
    asleep = {
        call.module: call for call in reversed(trace.all(ModuleCalled)) if call.module.family == "dropout"
    }
    uses = trace.shared(module_use.Uses)
    for module in asleep:
        if any(change.module.overlaps(module) for change in trace.all(ModeSet, hypothetical=True)):
            continue
        for call, backwards in uses.differentiated.items():
            own = [
                each for each in uses.within(call) if isinstance(each, ModuleCalled) and each.module is module
            ]
            trained = next(
                (each for each in own if each.guard.implies(each.in_eval_mode & each.grad_enabled)), None
            )
            if trained is None or module.built is None or leftover_modes.is_frozen(trace, module):
                continue
            if any(leftover_modes.updates(trace, trained, backward) for backward in backwards):
                site = module_use.caller_outside(call)
                message = (
                    "this trains in the eval mode that `from_pretrained` left the model in, where dropout is "
                    "off; call `train()` first"
                )
                related = [Related(module.built.site, "it starts in eval mode")]
                yield from finding_at(trace, site, message, related, mode_repairs.train_first(call, site))
                break
