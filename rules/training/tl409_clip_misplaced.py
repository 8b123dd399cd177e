import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Clipped,
    Event,
    Finding,
    Fix,
    GradientRead,
    GradientsCleared,
    Related,
    Stepped,
    Tensor,
    Trace,
    Unscaled,
    constant,
    edits,
    finding_at,
    mentions,
    rule,
)

from . import step_anchors
from .step_intervals import interval_tests
from .updates import Updates, is_unseen, shared_pass

_ONLY_MEASURES = 1e6
Verdict = tuple[str, Stepped, Event]


@rule("TL409", "clip-misplaced", "error")
def check(trace: Trace) -> Iterator[Finding]:
    updates = trace.shared(Updates)
    judged: set[tuple[ast.AST, ast.AST]] = set()
    for clip in trace.all(Clipped):
        place = clip.site.node, clip.site.in_project.node
        if place in judged or _only_measures(clip):
            continue
        judged.add(place)
        verdict = _out_of_order(updates, clip) or _partial(updates, clip)
        if verdict is not None and trace.proves(verdict[2], clip):
            damage, step, other = verdict
            related = [Related(step.site, "the step")]
            if other is not step:
                related.append(Related(other.site, "the backward pass"))
            message = f"gradients are clipped {damage}; clip just before `{step.site.code}`"
            yield from finding_at(trace, clip.site, message, related, _fix(trace, clip, step))


def _only_measures(clip: Clipped) -> bool:
    limit = clip.call.get(1, "max_norm", "clip_value")
    number = constant(limit)
    if isinstance(number, (int, float)):
        return number >= _ONLY_MEASURES
    words = {word.lower() for word in mentions(clip.site.source, clip.site.node).words}
    return "inf" in words and "norm_type" not in words


def _matters(updates: Updates, clip: Clipped, event: Event) -> bool:
    """Whether it may make, apply or drop the gradients that are clipped."""
    if isinstance(event, Stepped):
        return updates.concerns(clip, event) is not False
    if isinstance(event, GradientsCleared):
        return isinstance(event.owner, Tensor) or (
            event.index < clip.index and updates.meet(event.owner, clip) is True
        )
    return is_unseen(event) or (isinstance(event, Backward) and updates.meet(event, clip) is not False)


def _out_of_order(updates: Updates, clip: Clipped) -> Verdict | None:
    before = updates.nearest(updates.earlier(clip), clip, lambda event: _matters(updates, clip, event))
    after = updates.nearest(updates.later(clip), clip, lambda event: _matters(updates, clip, event))
    cleared = [e for e in before if isinstance(e, GradientsCleared) and not isinstance(e.owner, Tensor)]
    steps = [event for event in before if isinstance(event, Stepped) and updates.concerns(clip, event)]
    if len(steps) + len(cleared) < len(before) or not all(isinstance(event, Backward) for event in after):
        return None
    if cleared:
        last = next((e for e in updates.earlier(clip) if isinstance(e, (Stepped, Backward))), None)
        steps += [last] if isinstance(last, Stepped) and updates.concerns(clip, last) else []
    own_pass = updates.training_pass(clip)
    # After a whole loop of steps, a call whose result is kept may be there for the norm.
    after_loop = own_pass is not None and isinstance(clip.site.statement, ast.Expr)
    steps = [
        step for step in steps if step.iteration is own_pass or (after_loop and own_pass in step.iterations)
    ]
    if after and shared_pass(clip, after[0]) is own_pass:
        step = _next_step(updates, clip)
        if step is not None and not any(isinstance(event, Clipped) for event in updates.between(clip, step)):
            return "before `backward` has computed them, which does nothing for this step", step, after[0]
    if steps and not any(
        isinstance(e, Clipped) and e.site.node is not clip.site.node for e in updates.alongside(clip)
    ):
        return "after the step has already used them", steps[0], steps[0]
    return None


def _next_step(updates: Updates, clip: Clipped) -> Stepped | None:
    return next(
        (e for e in updates.later(clip) if isinstance(e, Stepped) and updates.concerns(clip, e)), None
    )


def _partial(updates: Updates, clip: Clipped) -> Verdict | None:
    step = _next_step(updates, clip)
    backward = next((event for event in updates.earlier(clip) if isinstance(event, Backward)), None)
    if step is None or backward is None or not updates.concerns(backward, step):
        return None
    between = updates.between(backward, step)
    reads = [event for event in between if isinstance(event, GradientRead)]
    if any(isinstance(event, (GradientsCleared, Stepped)) or is_unseen(event) for event in between) or any(
        read.site.statement is not clip.site.statement for read in reads
    ):
        return None
    if any(isinstance(event, Unscaled) and event.index < clip.index for event in between) and interval_tests(
        step, clip
    ):
        return None  # TL410 reports that `unscale_`, with which the clipping has to move
    if interval_tests(step, beyond=clip) and not interval_tests(clip, beyond=backward):
        # Where every pass clears them, TL404 reports the cause.
        in_pass = updates.during(clip.iteration, clip.run) if clip.iteration else []
        grows = not any(isinstance(e, GradientsCleared) and updates.trace.always(e, clip) for e in in_pass)
    else:
        grows = updates.is_sole(step) and any(
            isinstance(event, Backward)
            and event.index > clip.index
            and updates.trace.always(event, clip)
            and (event.site.node is backward.site.node or _adds_to(updates, event, clip))
            for event in between
        )
    return ("while they are still partial sums, which distorts the total", step, backward) if grows else None


def _adds_to(updates: Updates, backward: Backward, clip: Clipped) -> bool:
    return updates.meet(backward, clip) is True


def _fix(trace: Trace, clip: Clipped, step: Stepped) -> Fix | None:
    statement = step_anchors.own_statement(clip.site)
    anchor = step_anchors.statement_beside(clip.site, step.site)
    if (
        statement is None
        or step.scaler is not None
        or trace.shared(Updates).training_pass(clip) is not clip.iteration
    ):
        return None
    after = False
    if anchor is None:
        # The step is the caller's, so the place for it is right after this function's backward pass.
        backwards = [event for event in trace.between(clip, step, Backward) if not event.assumed]
        anchor, after = step_anchors.sibling(clip.site, backwards[-1].site) if backwards else None, True
    elif anchor is not step.site.statement:
        return None
    if anchor is None or isinstance(anchor, ast.Return) or isinstance(statement, ast.Assign):
        return None
    moved: ast.stmt = statement
    parent = trace.source.parent(statement)
    if isinstance(parent, ast.If) and parent not in trace.source.ancestors(anchor):
        if len(parent.body) > 1 or parent.orelse:
            return None
        moved = parent
    if (
        not after
        and step_anchors.sibling(clip.site.at(moved), step.site) is None
        and clip.iteration is step.iteration
    ):
        return None
    return Fix("Clip just before the step", [edits.Move(moved, anchor, after)])
