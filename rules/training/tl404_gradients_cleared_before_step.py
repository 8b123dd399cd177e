import ast
import re
from collections.abc import Collection, Iterator
from itertools import pairwise, takewhile

from torchlint.api import (
    Backward,
    Counter,
    Escaped,
    Event,
    Finding,
    Fix,
    GradientRead,
    GradientsCleared,
    Object,
    Optimizer,
    Related,
    ScalerUpdated,
    Scheduler,
    Source,
    Stepped,
    Tensor,
    Trace,
    calls,
    edits,
    finding_at,
    mentions,
    rule,
    same_code,
)

from . import step_anchors
from .step_intervals import interval_tests, is_under_interval_test, takes_the_rest, terms
from .updates import Updates, is_unseen, shared_pass

Verdict = tuple[GradientsCleared, Backward, str]
_ADVICE = "clear them after the step"
_HOOKS = re.compile(r"backward_hook|^(en|dis)able_hooks$")


@rule("TL404", "gradients-cleared-before-step", "error")
def check(trace: Trace) -> Iterator[Finding]:
    updates = trace.shared(Updates)
    reported: set[ast.AST] = set()
    for step in trace.all(Stepped):
        for judge in (_nothing_left, _group_broken, _sum_broken):
            for clear, backward, damage in judge(updates, step):
                if (
                    clear.site.node not in reported
                    and trace.proves(backward, clear)
                    and trace.proves(backward, step)
                ):
                    reported.add(clear.site.node)
                    related = [
                        Related(backward.site, "the gradients are computed here"),
                        Related(step.site, "the step that should use them"),
                    ]
                    fix = _fix(updates, clear, step)
                    yield from finding_at(trace, clear.site, f"`{clear.site.code}` {damage}", related, fix)
    yield from _never_stepped(updates)


def _clears(updates: Updates, event: Event, step: Stepped) -> bool:
    """Whether it surely clears all or most of what the step would apply."""
    if not isinstance(event, GradientsCleared):
        return False
    owner = event.owner
    assigned = getattr(event.site.statement, "value", None)
    empties = isinstance(event.site.node, ast.Call) or calls.literal(assigned) is None
    if isinstance(owner, Tensor) and (owner.stands_for is None or not empties or _selects(event, owner)):
        return False  # gradients are set by hand
    held = updates.weights(step.optimizer)
    if owner is step.optimizer:
        return True
    if held.complete:
        return all(map(updates.weights(owner).has, held.members())) and not updates.weights(owner).partial
    return (
        not isinstance(owner, (Optimizer, Tensor)) and updates.is_sole(step) and _only_model(updates, event)
    )


def _selects(clear: GradientsCleared, parameter: Tensor) -> bool:
    """Whether a test other than that of `p.grad` picks the parameters that are cleared."""
    tests = (atom for atom in clear.guard.atoms if atom.order > parameter.listed_at)
    return any(getattr(atom.subject, "key", None) != "grad" for atom in tests)


def _only_model(updates: Updates, clear: GradientsCleared) -> bool:
    backward = next((event for event in updates.earlier(clear) if isinstance(event, Backward)), None)
    trained = updates.weights(backward).modules if backward else set()
    trained = {module for module in trained if "crit" not in module.name and "loss" not in module.name}
    return bool(trained) and all(map(updates.weights(clear.owner).has, trained))


def _may_use(event: Event) -> bool:
    return isinstance(event, (Stepped, GradientRead, ScalerUpdated)) or is_unseen(event)


def _nothing_left(updates: Updates, step: Stepped) -> Iterator[Verdict]:
    """backward, zero_grad, step."""
    clear, has_own_backward = None, False
    for event in updates.earlier(step):
        if isinstance(event, Backward):
            meets = updates.meet(event, step.optimizer)
            if meets is False:
                has_own_backward |= clear is None
                continue
            if has_own_backward and meets is None:
                return  # the step was written for the one that misses it
            # An empty step outside the training loop is a known way to start a scheduler.
            if clear and (step.iteration is not None or event.iteration is None):
                yield clear, event, f"drops the gradients before `{step.site.code}` uses them; {_ADVICE}"
            return
        elif isinstance(event, GradientsCleared):
            if _clears(updates, event, step) and updates.trace.always(event, given=step):
                clear = clear or event
            elif isinstance(event.owner, Tensor):
                return
        elif is_unseen(event) or (isinstance(event, Stepped) and event.optimizer is step.optimizer):
            return
        elif isinstance(event, Stepped) and clear and step.optimizer.value.cls is not None:
            return  # another optimizer has used them, and a proximal step needs none
        elif isinstance(event, GradientRead) and clear is None:
            return  # they may be copied in from another model


def _group_broken(updates: Updates, step: Stepped) -> Iterator[Verdict]:
    """The step comes once in several passes, and the clearing does not wait for it."""
    trace = updates.trace
    sources = updates.sources(step) if interval_tests(step) else []
    backward = sources[-1] if sources else None
    if not backward or any(not interval_tests(step, beyond=other) for other in sources):
        return
    if takes_the_rest(step):
        return
    by_framework = any(isinstance(atom.origin, ast.Call) for atom in interval_tests(step))
    if not by_framework and step.site.statement in _statements_after(backward):
        return  # the periodic test only chose the optimizer
    iteration = shared_pass(step, backward)
    # With no loop in sight, the function is one pass of its caller's loop.
    in_pass = (
        updates.during(iteration, step.run)
        if iteration
        else updates.span(step.run, step.run.start, step.run.end)
    )
    uses = (event for event in in_pass if event.index > backward.index and _may_use(event))
    if not updates.concerns(backward, step) or any(not interval_tests(use, beyond=backward) for use in uses):
        return
    if iteration is None and (step.iteration or backward.iteration):
        return
    for event in in_pass:
        if (
            isinstance(event, GradientsCleared)
            and _clears(updates, event, step)
            and _is_within_group(trace, event, backward, step)
            and not _follows_a_step(updates, event, step.optimizer)
        ):
            damage = "runs in the middle of an accumulation group, so only the group's last batch counts"
            yield event, backward, f"{damage}; {_ADVICE}, under its condition"
    if iteration and iteration.outer and _counts_across(step, backward, iteration.outer.loop.site.node):
        for event in updates.during(iteration.outer, step.run):
            outside = event.iteration is iteration.outer and trace.always(event, backward)
            if isinstance(event, GradientsCleared) and outside and _clears(updates, event, step):
                damage = "drops an unfinished group, as gradients accumulate from one epoch into the next"
                yield event, backward, f"{damage}; clear them only after the step"


def _statements_after(event: Event) -> list[ast.stmt]:
    """The plain statements that follow at once, and so run whenever this one does."""
    statement = event.site.statement
    block = getattr(event.site.source.parent(statement), "body", [])
    rest = block[block.index(statement) + 1 :] if statement in block else []
    return list(takewhile(lambda line: isinstance(line, (ast.Expr, ast.Assign)), rest))


def _is_within_group(trace: Trace, clear: GradientsCleared, backward: Backward, step: Stepped) -> bool:
    before_last_batch = clear.index < backward.index and trace.always(clear, given=step)
    if before_last_batch and _may_open_group(clear, step):
        return False
    after_other_batches = clear.index > backward.index and trace.always(clear, backward.guard & ~step.guard)
    return before_last_batch or (after_other_batches and trace.possible(backward, ~step.guard))


def _follows_a_step(updates: Updates, clear: GradientsCleared, optimizer: Optimizer) -> bool:
    """Whether it ends a group of its own, as where a second step takes the batches that are left over."""
    for event in updates.earlier(clear):
        if isinstance(event, Backward):
            break
        if isinstance(event, Stepped) and event.optimizer is optimizer and updates.trace.always(event, clear):
            return True
    return False


def _may_open_group(clear: GradientsCleared, step: Stepped) -> bool:
    """Under a test of its own, like `seen == 0`, that surely holds in a first pass. The next pass tells."""
    statement, iteration = clear.site.statement, clear.iteration
    parent = clear.site.source.parent(statement)
    earlier = takewhile(lambda line: line is not statement, clear.site.source.block(statement))
    if clear.site.function is not step.site.function and any(
        _leaves_by_a_count(clear.site.source, line) for line in earlier
    ):
        return True
    is_first = iteration is not None and iteration.number == 0 and iteration.loop.passes > 1
    is_tested = isinstance(parent, ast.If) and parent not in step.site.source.ancestors(step.site.node)
    return is_first and is_tested


def _leaves_by_a_count(source: Source, statement: ast.stmt) -> bool:
    """A guard clause on an attribute that changes from call to call, however its test is spelled."""
    if not isinstance(statement, ast.If) or not isinstance(statement.body[-1], ast.Return):
        return False
    tested = source.named(mentions(source, statement.test).attributes)
    writers = (source.enclosing_function(node) for node in tested if isinstance(node.ctx, ast.Store))
    return any(getattr(function, "name", "") != "__init__" for function in writers)


def _counts_across(step: Stepped, backward: Backward, outer: ast.AST) -> bool:
    """Whether nothing but a count that goes on through the outer loop decides when to step."""
    deciding = step.guard.atoms - backward.guard.atoms
    subject = next(iter(deciding)).subject
    if len(deciding) != 1 or not isinstance(subject, Object) or subject.operator != "Mod":
        return False
    found = list(terms(subject))
    if any(isinstance(term, Counter) and term.node is outer for term in found):
        return True
    counts = [term.node for term in found if isinstance(term, Object) and term.operator == "count"]
    names = [node.target for node in counts if isinstance(node, ast.AugAssign)]
    return bool(names) and not _may_restart(names, step, outer)


def _may_restart(names: Collection[ast.expr], step: Stepped, outer: ast.AST) -> bool:
    """Whether the outer loop, or a function on the way from it to the step, sets the count anew."""
    for frame in step.site.stack():
        in_loop = outer in frame.source.ancestors(frame.node)
        if frame is not step.site:
            arguments = getattr(frame.node, "args", [])
            if any(isinstance(calls.literal(argument), int) for argument in arguments):
                return True
            names = [*names, *arguments]
        for node in ast.walk(outer if in_loop else frame.function or outer):
            if isinstance(node, ast.Assign) and node.value is not frame.node:
                targets = (part for target in node.targets for part in ast.walk(target))
                named = (part for part in targets if isinstance(part, (ast.Name, ast.Attribute)))
                if any(same_code(part, name) for part in named for name in names):
                    return True
        if in_loop:
            return False
    return True


def _sum_broken(updates: Updates, step: Stepped) -> Iterator[Verdict]:
    """backward, zero_grad, backward, step."""
    sources = [event for event in updates.sources(step) if _is_for_this_step(event, step)]
    if len(sources) < 2 or (step.call.values() and not step.scaler) or not updates.is_sole(step):
        return
    for first, second in pairwise(sources):
        between = updates.between(first, second)
        repeated = first.site.node is second.site.node and (
            step_anchors.sibling(step.site, first.site) or is_under_interval_test(step.site)
        )
        two_losses = step.iteration is not None and first.iteration is second.iteration
        if (
            _reaches_an_input(updates, first, step)
            or any(map(_may_use, between))
            or not (repeated or two_losses)
        ):
            continue
        if not (updates.trace.always(step, given=first) and updates.trace.always(second, given=first)):
            continue
        for event in between:
            if (
                isinstance(event, GradientsCleared)
                and _clears(updates, event, step)
                and updates.trace.always(event, second)
                and not _may_feed_hooks(updates.trace, first)
            ):
                yield event, first, f"drops the gradients of a backward pass that no step has used; {_ADVICE}"


def _may_feed_hooks(trace: Trace, backward: Backward) -> bool:
    """Whether the pass may be run for what hooks take during it, such as the norms of ghost clipping."""
    sources = {trace.source, backward.site.source}
    return any(_HOOKS.search(name) for source in sources for name in source.identifiers)


def _reaches_an_input(updates: Updates, backward: Backward, step: Stepped) -> bool:
    """Whether the pass may be run for an input's gradient, as in an adversarial attack."""
    held = updates.weights(step.optimizer)
    return any(not leaf.is_parameter and not held.has(leaf) for leaf in updates.weights(backward).tensors)


def _is_for_this_step(backward: Backward, step: Stepped) -> bool:
    if step_anchors.statement_beside(step.site, backward.site) is None:
        return False
    if step.iteration is None or step.iteration in backward.iterations:
        return True
    loop = step.iteration.loop
    return not loop.summarised and backward.iteration is not None and backward.iteration.loop is loop


def _may_run(trace: Trace, step: Stepped) -> bool:
    """A constant that switches a branch off may be changed. That a scheduler exists may not."""
    branch = step.run.branch and trace.source.parent(step.run.branch)
    tested = branch.test if isinstance(branch, ast.If) else None
    values = trace.values(getattr(tested, "left", getattr(tested, "operand", tested))) if tested else []
    return not values or not all(isinstance(value.role, Scheduler) for value in values)


def _never_stepped(updates: Updates) -> Iterator[Finding]:
    trace = updates.trace
    used = {step.optimizer for step in trace.all(Stepped, hypothetical=True) if _may_run(trace, step)}
    used |= {e.role for e in trace.all(Escaped) if e.call and isinstance(e.role, Optimizer)}
    for clear in trace.all(GradientsCleared):
        optimizer = clear.owner
        if not isinstance(optimizer, Optimizer) or optimizer in used or clear.iteration is None:
            continue
        used.add(optimizer)
        events = updates.alongside(clear)
        backward = next(
            (e for e in events if isinstance(e, Backward) and e.iteration is clear.iteration), None
        )
        if backward is None or not optimizer.kind or any(map(_may_use, updates.timeline(clear.run))):
            continue
        if _may_feed_hooks(trace, backward):
            continue
        if updates.meet(backward, optimizer) is not False:
            message = f"`{clear.site.code}` drops gradients that nothing uses; call `{optimizer.name}.step()`"
            related = [Related(backward.site, "the gradients are computed here")]
            uncalled = step_anchors.uncalled(clear.iteration, "step")
            related += [Related(site, "this is not a call") for site in uncalled]
            yield from finding_at(trace, clear.site, message, related, step_anchors.add_parentheses(uncalled))


def _fix(updates: Updates, clear: GradientsCleared, step: Stepped) -> Fix | None:
    statement = step_anchors.own_statement(clear.site)
    if statement is None or isinstance(clear.owner, Tensor):
        return None
    following = next((e for e in updates.later(step) if isinstance(e, (Backward, GradientsCleared))), None)
    if (
        isinstance(following, GradientsCleared)
        and following.site.node is not clear.site.node
        and _clears(updates, following, step)
        and updates.trace.always(following, given=step)
        and following.iteration is step.iteration
    ):
        return Fix("Remove the early `zero_grad`", [edits.Delete(statement)])
    anchor = step_anchors.statement_beside(clear.site, step.site)
    if not isinstance(anchor, (ast.Expr, ast.Assign)) or not updates.is_sole(step):
        return None
    return Fix("Clear the gradients after the step", [edits.Move(statement, anchor, after=True)])
