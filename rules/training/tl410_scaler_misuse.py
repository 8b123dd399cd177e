import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from torchlint.api import (
    AtomKind,
    Backward,
    Clipped,
    Escaped,
    Event,
    Finding,
    Fix,
    GradientsCleared,
    LossScaled,
    Related,
    Scaler,
    ScaleRead,
    ScalerUpdated,
    Stepped,
    Trace,
    Unscaled,
    Write,
    calls,
    finding_at,
    guesses,
    mentions,
    rule,
)

from . import lone_updates, scaler_repairs, scaling
from .step_intervals import interval_tests
from .updates import Updates, is_unseen, may_use_scaler, shared_pass

_STILL_SCALED = "these gradients are still multiplied by the loss scale"


class Misuse(NamedTuple):
    event: Event
    message: str
    related: list[Related]
    fix: Fix | None = None


@rule("TL410", "scaler-misuse", "error")
def check(trace: Trace) -> Iterator[Finding]:
    if not trace.all(LossScaled) and not any(step.scaler for step in trace.all(Stepped)):
        return
    updates = trace.shared(Updates)
    # One slip upsets the calls around it too, so a loop gets its first finding only. A clip upsets none.
    explained: set[ast.AST | None] = set()
    clipped: set[ast.AST | None] = set()
    about_scale = (_scaled_twice, _stepped_twice, _left_scaled, _not_scaled, _unchecked)
    for judge in (*about_scale, _early_update, _split_update, _missing_update, _no_update, _early_unscale):
        for event, message, related, fix in judge(updates):
            place = event.iteration.loop.site.node if event.iteration else event.site.body
            if place not in explained and not (isinstance(event, Clipped) and place in clipped):
                (clipped if isinstance(event, Clipped) else explained).add(place)
                yield from finding_at(trace, event.site, message, related, fix)


def _scaled_twice(updates: Updates) -> Iterator[Misuse]:
    scaled = updates.trace.shared(scaling.scaled_tensors)
    for tensor, event in scaled.items():
        for operand in tensor.origin.operands if tensor.origin else ():
            first = scaled.get(operand.tensor)
            if (
                first
                and scaling.is_active(first.scaler, event)
                and updates.trace.always(operand.guard, event)
            ):
                message = "the loss is scaled twice but its gradients are unscaled once; scale it once"
                yield Misuse(event, message, [Related(first.site, "it is already scaled here")])


def _stepped_twice(updates: Updates) -> Iterator[Misuse]:
    for second in updates.trace.all(Stepped):
        for first in updates.earlier(second):
            if isinstance(first, (Backward, GradientsCleared)) or is_unseen(first):
                break
            if not isinstance(first, Stepped) or first.optimizer is not second.optimizer:
                continue
            plain, scaled = (second, first) if first.scaler else (first, second)
            if scaled.scaler and not plain.scaler and scaling.coincide(updates.trace, first, second):
                message = f"`{scaled.site.code}` steps the optimizer too, so it steps twice; remove this step"
                related = [Related(scaled.site, "the scaler's step")]
                yield Misuse(plain, message, related, scaler_repairs.remove(plain, scaled))


def _left_scaled(updates: Updates) -> Iterator[Misuse]:
    for step in updates.trace.all(Stepped):
        if not step.scaler and (cause := _scaling_behind(updates, step)):
            related = [Related(cause.site, "the loss is scaled here")]
            fix = scaler_repairs.step_through(updates, step, cause)
            yield Misuse(step, f"{_STILL_SCALED}; step through the scaler", related, fix)
    for clip in updates.trace.all(Clipped):
        if cause := _scaling_behind(updates, clip):
            related = [Related(cause.site, "the loss is scaled here")]
            fix = scaler_repairs.unscale_first(updates, clip)
            yield Misuse(clip, f"{_STILL_SCALED}; call `unscale_` before clipping", related, fix)


def _unchecked(updates: Updates) -> Iterator[Misuse]:
    """After `unscale_` a plain step is right only where the script looks for infinite gradients itself."""
    for step in updates.trace.all(Stepped):
        for event in updates.earlier(step) if not step.scaler else ():
            if isinstance(event, Unscaled) and event.optimizer is step.optimizer:
                tests = (
                    atom for atom in step.guard.atoms - event.guard.atoms if atom.kind is not AtomKind.FREE
                )
                is_checked = any(tests) or _looks_for_overflow(event, step)
                others = (
                    each
                    for each in _steps_around(updates, event)
                    if updates.meet(each.optimizer, step.optimizer) or not each.optimizer.built
                )
                is_checked = is_checked or any(
                    updates.trace.possible(event, other) and other.iteration is step.iteration
                    for other in others
                )
                if not is_checked and scaling.is_active(event.scaler, step):
                    message = "this step is taken even when the gradients overflowed; step through the scaler"
                    yield Misuse(step, message, [Related(event.site, "they are unscaled here")])
                break
            if isinstance(event, Backward) or is_unseen(event):
                break


def _looks_for_overflow(unscale: Unscaled, step: Stepped) -> bool:
    """A test of the loss, further up or down, says nothing of the gradients."""
    source, function = step.site.source, step.site.function
    if unscale.site.function is not function or unscale.site.source is not source:
        return guesses.FINITENESS.fits(*mentions(source, function).words)
    names = (node for kind in (ast.Name, ast.Attribute) for node in source.nodes(kind))
    between = (node for node in names if unscale.site.line <= node.lineno <= step.site.line)
    return guesses.FINITENESS.fits(*map(calls.last_name, between))


def _scaling_behind(updates: Updates, user: Clipped | Stepped) -> LossScaled | None:
    """The scaling that the gradients still carry when `user` takes them."""
    trace, subject = updates.trace, user.optimizer if isinstance(user, Stepped) else user

    def may_unscale(event: Event) -> bool:
        if isinstance(event, Unscaled) and isinstance(user, Stepped) and scaling.is_optional(event, user):
            return False
        if isinstance(event, Write):
            return scaling.may_rescale(event)
        if isinstance(event, (Unscaled, Stepped)) and event.scaler:
            return updates.meet(subject, event.optimizer) is not False
        return isinstance(event, ScaleRead) or is_unseen(event)

    for backward in updates.nearest(updates.earlier(user), user, lambda event: isinstance(event, Backward)):
        if not isinstance(backward, Backward) or updates.meet(backward, subject) is False:
            continue
        for cause in scaling.scalings(trace, backward):
            if isinstance(user, Stepped) and cause.scaler.value.owner is user.optimizer.value:
                continue  # a wrapper that has the scaler steps through it
            together = scaling.coincide(trace, cause, user) and scaling.coincide(trace, backward, user)
            active = trace.possible(cause, backward, user, cause.scaler.enabled)
            if together and active and not any(map(may_unscale, updates.between(cause, user))):
                return cause
    return None


def _not_scaled(updates: Updates) -> Iterator[Misuse]:
    trace = updates.trace
    for step in trace.all(Stepped):
        before = (each for each in updates.alongside(step) if each.run is step.run and each.precedes(step))
        before = (each for each in before if not lone_updates.is_a_helper_of_the_base(each))
        if not scaling.is_active(step.scaler, step) or any(
            may_use_scaler(each, step.scaler) and trace.possible(each, step) for each in before
        ):
            continue
        for backward in updates.sources(step):
            # A loss that the caller made may have been scaled there.
            made_here = backward.roots and not any(root.tensor.value.is_parameter for root in backward.roots)
            made_here = made_here or lone_updates.is_private(updates, step)
            if backward.site.source.is_program:
                continue  # a framework's own pass scales as its settings say
            if not made_here or scaling.scalings(trace, backward) or not updates.concerns(backward, step):
                continue
            # Once the scaler has divided the gradients, nothing that is done to them is a cure.
            still_whole = takewhile(lambda each: type(each) is not Unscaled, updates.between(backward, step))
            if any(map(_may_mend_the_scale, still_whole)):
                continue
            if shared_pass(step, backward) is step.iteration and scaling.coincide(trace, backward, step):
                message = (
                    f"this loss is not scaled, but `{step.site.code}` divides its gradients by the scale, or "
                    "fails if nothing was scaled; call `backward` on the result of the scaler's `scale`"
                )
                related = [Related(step.site, "the scaler's step")]
                yield Misuse(backward, message, related, scaler_repairs.scale_loss(trace, backward, step))


def _may_mend_the_scale(event: Event) -> bool:
    if isinstance(event, Write):
        return scaling.may_rescale(event)
    return isinstance(event, (GradientsCleared, ScaleRead))


def _steps_around(updates: Updates, event: ScalerUpdated | Stepped | Unscaled) -> list[Stepped]:
    return [e for e in updates.alongside(event) if isinstance(e, Stepped) and e.scaler is event.scaler]


def _early_update(updates: Updates) -> Iterator[Misuse]:
    for update in updates.trace.all(ScalerUpdated):
        checks: list[Event] = []
        for event in updates.earlier(update) if scaling.is_active(update.scaler, update) else ():
            if may_use_scaler(event, update.scaler):
                break
            if isinstance(event, (Stepped, Unscaled)) and event.scaler is update.scaler:
                checks.append(event)
            elif isinstance(event, (LossScaled, ScalerUpdated)) and event.scaler is update.scaler:
                # One call that steps any of several optimizers also steps those that we lost among them.
                is_forked = len({each.site.node for each in checks}) < len(checks)
                is_idle = not is_forked and scaling.can_skip(update, event, checks)
                if is_idle and scaling.coincide(updates.trace, event, update):
                    yield _idle_update(updates, update, event)
                break


def _idle_update(updates: Updates, update: ScalerUpdated, previous: Event) -> Misuse:
    steps = _steps_around(updates, update)
    doubled = isinstance(previous, ScalerUpdated)
    return Misuse(
        update,
        "`update()` fails when the scaler has not stepped since the last one; call it once, after its `step`",
        [Related(step.site, "the scaler's step") for step in steps[:1]],
        scaler_repairs.remove(update, previous) if doubled else scaler_repairs.move_update(update, steps),
    )


def _split_update(updates: Updates) -> Iterator[Misuse]:
    for update in updates.trace.all(ScalerUpdated):
        following = (
            e for e in updates.later(update) if isinstance(e, (Stepped, Backward, Unscaled)) or is_unseen(e)
        )
        step = next(following, None)
        if (
            not isinstance(step, Stepped)
            or step.scaler is not update.scaler
            or step.iteration is not update.iteration
        ):
            continue
        unscaled = any(
            isinstance(e, Unscaled) and e.optimizer is step.optimizer for e in updates.alongside(step)
        )
        if not unscaled and updates.trace.always(update, given=step) and scaling.is_active(step.scaler, step):
            message = "`update()` may change the scale that the next step needs; update once, after all steps"
            yield Misuse(update, message, [Related(step.site, "this step needs the old scale")])


def _missing_update(updates: Updates) -> Iterator[Misuse]:
    trace = updates.trace
    uses: list[Stepped | Unscaled] = [*trace.all(Unscaled), *trace.all(Stepped)]
    for first in uses:
        cures: list[Event] = []
        for event in updates.later(first) if scaling.is_active(first.scaler, first) else ():
            if isinstance(event, ScalerUpdated) and _are_two(event.scaler, first.scaler):
                continue
            is_updated = isinstance(event, ScalerUpdated) and trace.always(event, first)
            # What only some steps hand the optimizer to, such as an evaluation, does not update for all.
            is_rare = isinstance(event, Escaped) and not trace.always(event, first)
            if is_updated or (may_use_scaler(event, first.scaler) and not is_rare):
                break
            if isinstance(event, ScalerUpdated):
                cures.append(event)
            elif isinstance(event, (Stepped, Unscaled)) and _clashes(first, event):
                if event.site.node is first.site.node:  # a loop over optimizers is no training loop
                    follows = any(isinstance(e, Backward) for e in updates.between(first, event))
                    follows = follows and not _is_picked_by_the_pass(first)
                else:
                    follows = scaling.coincide(trace, first, event)
                # A path that raises before the `update()` has no next call either.
                follows = follows and trace.possible(first, event, *(~cure.guard for cure in cures))
                if follows and (
                    _always_repeats(trace, first, event) or scaling.can_skip(first, first, cures)
                ):
                    yield _repeated(updates, first, event, cures)
                break


def _no_update(updates: Updates) -> Iterator[Misuse]:
    """In a method that makes one update, whose next call is not in view."""
    for step in updates.trace.all(Stepped):
        if scaling.is_active(step.scaler, step) and lone_updates.class_never_updates(updates, step):
            message = (
                "the next `step` fails, since no `update()` comes first; call it after the scaler's `step`"
            )
            yield Misuse(step, message, [])


def _always_repeats(trace: Trace, first: Event, second: Event) -> bool:
    """Where nothing updates at all, it does not matter in which passes the call is made."""
    return first.site.node is second.site.node and not trace.all(ScalerUpdated, hypothetical=True)


def _are_two(one: Scaler | None, other: Scaler | None) -> bool:
    return one is not other and all(each is not None and each.built for each in (one, other))


def _is_picked_by_the_pass(use: Stepped | Unscaled) -> bool:
    """As `optimizers[start + i]` is. One unknown item stands for all of such a list."""
    target = getattr(use.iteration.loop.site.node, "target", None) if use.iteration else None
    counters = {each.id for each in ast.walk(target or ast.Pass()) if isinstance(each, ast.Name)}
    items = (each for each in ast.walk(use.site.node) if isinstance(each, ast.Subscript))
    return any(getattr(each, "id", "") in counters for item in items for each in ast.walk(item.slice))


def _clashes(first: Stepped | Unscaled, second: Stepped | Unscaled) -> bool:
    in_order = isinstance(first, Unscaled) and isinstance(second, Stepped)
    return second.scaler is first.scaler and second.optimizer is first.optimizer and not in_order


def _repeated(
    updates: Updates, first: Stepped | Unscaled, second: Stepped | Unscaled, cures: list[Event]
) -> Misuse:
    name = "unscale_" if isinstance(second, Unscaled) else "step"
    between, steps = updates.between(first, second), _steps_around(updates, first)
    related = [Related(event.site, "the scaler is used here") for event in (first, second)]
    related += [Related(event.site, "the step") for event in between if isinstance(event, Stepped)]
    if first.iteration is second.iteration and not any(isinstance(event, Backward) for event in between):
        if type(first) is not type(second):
            return Misuse(second, "`unscale_` fails after the scaler's `step`; call it before", related)
        message = f"`{name}` fails the second time for one optimizer; call it once"
        return Misuse(second, message, related, scaler_repairs.remove(second, first))
    if name == "unscale_" and any(interval_tests(cure, beyond=first) for cure in cures):
        message = "`unscale_` fails on the second batch of a group; call it once, just before the step"
        return Misuse(first, message, related)
    if cures:
        message = f"when this `update()` is skipped, the next `{name}` fails; update on every path"
        return Misuse(cures[0], message, related, scaler_repairs.always_update(first, cures[0]))
    message = f"the next `{name}` fails, since no `update()` comes first; call it after the scaler's `step`"
    return Misuse(
        steps[0] if steps else first, message, related, scaler_repairs.add_update(updates, steps, second)
    )


def _early_unscale(updates: Updates) -> Iterator[Misuse]:
    trace = updates.trace
    for unscale in trace.all(Unscaled):
        late = None
        for event in updates.later(unscale):
            if (
                isinstance(event, Backward)
                and scaling.scalings(trace, event)
                and trace.always(event, unscale)
            ):
                late = event
            elif isinstance(event, (Stepped, ScalerUpdated, GradientsCleared)) or is_unseen(event):
                own = (
                    isinstance(event, Stepped)
                    and event.optimizer is unscale.optimizer
                    and updates.is_sole(event)
                )
                if late and own:
                    message = (
                        "`unscale_` misses the gradients of a later `backward`; call it after the last one"
                    )
                    yield Misuse(unscale, message, [Related(late.site, "these gradients come too late")])
                break
