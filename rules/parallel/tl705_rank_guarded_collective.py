import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    DISTRIBUTED,
    AtomKind,
    Backward,
    Collective,
    Event,
    Finding,
    Module,
    ModuleCalled,
    ModuleMoved,
    Object,
    Related,
    Site,
    StateTaken,
    Trace,
    UnseenCall,
    Wrapped,
    finding_at,
    guesses,
    layers,
    rule,
)

from .ranks import Ranks, is_under_a_test_of_processes


class _Meeting(NamedTuple):
    event: Event
    kind: str
    subject: str


@rule("TL705", "rank-guarded-collective", "error")
def check(trace: Trace) -> Iterator[Finding]:
    meetings = list(_meetings(trace))
    if not meetings:
        return
    ranks = trace.shared(Ranks)
    sides = {meeting: _side(trace, meeting.event) for meeting in meetings}
    unanswered = _unanswered(trace, sides)
    unseen = {
        _side(trace, call) for call in trace.all(UnseenCall) if guesses.MAY_COMMUNICATE.fits(call.call.name)
    }
    reported: set[ast.AST] = set()
    for (event, _, subject), side in sides.items():
        jump = _lone_jump(trace, event) if side is None and getattr(event, "everyone", True) else None
        if jump is not None and jump not in reported and not event.run.hypothetical:
            reported.add(jump)
            message = (
                f"only rank 0 leaves here, and the others then wait for it in {subject}; share the decision"
            )
            yield from finding_at(
                trace, Site(trace.source, jump), message, [Related(event.site, "they wait here")]
            )
        if side is None or event not in unanswered or 1 - side in unseen or event.run.hypothetical:
            continue
        tests = [atom.origin for atom in ranks.tests_in(event.guard) if atom.origin is not None]
        if any(isinstance(outer, ast.Assert) for test in tests for outer in trace.source.ancestors(test)):
            continue
        if isinstance(event, Collective) and not event.everyone:
            continue
        if isinstance(event, ModuleCalled) and _takes_the_next_step_s_turn(event, sides):
            continue
        site, branch = _guarded_frame(trace, event)
        # Another file's own test of the rank is that file's to report.
        if site.source is not trace.source and not any(map(trace.source.parent, tests)):
            continue
        if (branch or site.node) in reported:
            continue
        reported.add(branch or site.node)
        related = [Related(event.site, "the ranks meet here")]
        if branch is not None:
            related.append(Related(site.at(branch), "the rank is tested here"))
        else:
            related += [
                Related(Site(trace.source, t), "the rank is tested here")
                for t in tests[-1:]
                if trace.source.parent(t)
            ]
        who = "only rank 0 gets here" if side == 0 else "rank 0 never gets here"
        message = (
            f"{subject} needs every rank, but {who}, so the job hangs or fails; let all ranks make the call"
        )
        yield from finding_at(trace, site, message, related)


def _takes_the_next_step_s_turn(call: ModuleCalled, sides: dict[_Meeting, int | None]) -> bool:
    """A pass without gradients broadcasts in place of the next one, which the other ranks are about to make.

    That holds between two batches, unless the ranks meet in some other way first.
    """
    shared = [meeting for meeting, side in sides.items() if side is None and meeting.event.run is call.run]
    steps = {each.event.iteration.loop for each in shared if each.kind == "forward" and each.event.iteration}
    loop = next((each.loop for each in call.iterations if each.loop in steps), None)
    lacks_caller = call.run.kind == "method" and not steps
    if (loop is None and not lacks_caller) or call.guard.meets(call.grad_enabled):
        return False
    later = (each for each in shared if call.index < each.event.index < (loop or call.run).end)
    return next((each.kind for each in later), "forward") == "forward"


def _unanswered(trace: Trace, sides: dict[_Meeting, int | None]) -> set[Event]:
    """The one-sided calls for which the other ranks make no matching call in another branch."""
    groups: dict[tuple[str, int], list[Event]] = {}
    for meeting, side in sides.items():
        if side is not None:
            groups.setdefault((meeting.kind, side), []).append(meeting.event)
    found: set[Event] = set()
    for (kind, side), own in groups.items():
        # A rank that is 0 unless a launcher sets it seems to let every process into its branch.
        unsure = (each.event for each, other in sides.items() if other is None and each.kind == kind)
        opposite = [each for each in unsure if _is_other_branch(trace, each, own)]
        answers = [*groups.get((kind, 1 - side), ()), *opposite]
        found.update(_surplus(trace, _once(own), _once(answers), side) if answers else own)
    return found


def _is_other_branch(trace: Trace, event: Event, others: list[Event]) -> bool:
    tests = set(trace.shared(Ranks).tests_in(event.guard))
    return any(tests & each.guard.atoms and not trace.possible(event, each) for each in others)


def _once(events: list[Event]) -> list[Event]:
    """Without the later passes of loops."""
    first: dict[tuple[ast.AST, ...], Event] = {}
    for event in events:
        first.setdefault(tuple(frame.node for frame in event.site.stack()), event)
    return list(first.values())


def _surplus(trace: Trace, own: list[Event], answers: list[Event], side: int) -> list[Event]:
    """What is left when each answer has taken the nearest call. One in a loop may answer any number."""
    if len(own) <= len(answers) or any(event.run is not own[0].run for event in (*own, *answers)):
        return []
    if any(answer.iteration is not None for answer in answers):
        return []
    if not trace.proves(*(trace.shared(Ranks).split(event.guard)[side] for event in own)):
        return []
    for answer in answers:
        own.remove(min(own, key=lambda event: abs(event.index - answer.index)))
    return own


def _meetings(trace: Trace) -> Iterator[_Meeting]:
    for collective in trace.all(Collective, hypothetical=True):
        yield _Meeting(collective, collective.name, f"`{collective.call.name.rpartition('.')[2]}`")
    wraps = [wrap for wrap in trace.all(Wrapped) if wrap.wrapper.layer == DISTRIBUTED]
    wrappers = {wrap.wrapper for wrap in wraps if "process_group" not in wrap.call.keywords}
    for wrap in wraps:
        if wrap.wrapper in wrappers:
            yield _Meeting(wrap, "wrap", f"building `{DISTRIBUTED}`")
    for call in trace.all(ModuleCalled) if wrappers else ():
        if call.module in wrappers and _broadcasts_buffers(call.module):
            yield _Meeting(call, "forward", "the wrapper's forward pass (it broadcasts buffers)")
    forwards = [call for call in trace.all(ModuleCalled) if call.module in wrappers]
    for backward in trace.all(Backward) if forwards else ():
        last = next((call for call in reversed(forwards) if call.precedes(backward)), None)
        if last is None or backward.assumed or not backward.accumulates:
            continue
        if any(last.index < operation.index < last.end for operation in backward.reached):
            yield _Meeting(backward, "backward", "a backward pass through the wrapper")
    sharded = {move.module for move in trace.all(ModuleMoved) if _shards(move.site)}
    for taken in trace.all(StateTaken) if sharded else ():
        if (taken.owner.role or taken.owner.latent) in sharded:
            yield _Meeting(taken, "state", "gathering a sharded state dict")


def _shards(site: Site) -> bool:
    callee = site.source.qualified_name(site.node.func) if isinstance(site.node, ast.Call) else None
    return callee is not None and callee.endswith(".FullyShardedDataParallel")


def _broadcasts_buffers(wrapper: Module) -> bool:
    built = wrapper.built
    if built is None or built.open_keywords or any("buffers" in name for name in built.keywords):
        return False
    return any(module.layer in layers.BATCH_NORMS for module in wrapper.subtree())


def _side(trace: Trace, event: Event) -> int | None:
    """0 if only rank 0 reaches it, 1 if only the others do."""
    ranks = trace.shared(Ranks)
    if not ranks.tests_in(event.guard):
        return None
    first, others = ranks.split(event.guard)
    if bool(first) != bool(others):
        return 0 if first else 1
    # `if not args.distributed or rank == 0`
    branch = _guarded_frame(trace, event)[1]
    either = branch is not None and any(isinstance(node, ast.Or) for node in ast.walk(branch.test))
    return 0 if either and first is not others and others.implies(first) else None


def _lone_jump(trace: Trace, event: Event) -> ast.stmt | None:
    """A `break`, `continue` or `return` by which rank 0 alone may miss the event, as in early stopping."""
    ranks = trace.shared(Ranks)
    if not ranks.tests_in(event.guard):
        return None
    first, others = ranks.split(event.guard)
    if not first or first is others or not first.implies(others):
        return None
    own = first.atoms - others.atoms
    # What rank 0 alone may raise in ties all its later tests to the event, also those that all ranks make.
    may_raise = any(atom.kind is AtomKind.UNLIKELY for atom in own)
    for atom in sorted(own, key=lambda atom: -atom.order):
        if atom.origin is not None and trace.source.parent(atom.origin) is not None:
            branch = trace.source.statement(atom.origin)
            if (
                isinstance(branch, ast.If)
                and isinstance(branch.body[-1], (ast.Break, ast.Continue, ast.Return))
                and (not may_raise or is_under_a_test_of_processes(Site(trace.source, branch.body[-1])))
                and _passes_over(Site(trace.source, branch.body[-1]), event)
            ):
                return branch.body[-1]
    return None


def _passes_over(jump: Site, event: Event) -> bool:
    """A `break` skips only what is in its loop, or in that loop's `else`."""
    loops = iter(jump.source.loops_around(jump.node))
    left = jump.body if isinstance(jump.node, ast.Return) else next(loops, None)
    frames = (frame for frame in event.site.stack() if frame.body is jump.body)
    return any(outer is left for frame in frames for outer in frame.source.ancestors(frame.node))


def _guarded_frame(trace: Trace, event: Event) -> tuple[Site, ast.If | None]:
    """The outermost call that stands under a test of the rank."""
    tests = set(trace.shared(Ranks).tests_in(event.guard))
    origins = {atom.origin for atom in tests}

    def asks_rank(node: ast.AST) -> bool:
        flags = [value.truth for value in trace.values(node) if isinstance(value, Object) and value.truth]
        known = {atom.subject for atom in tests}.intersection(trace.values(node))
        return node in origins or bool(known) or any(not tests.isdisjoint(flag.atoms) for flag in flags)

    for frame in reversed(list(event.site.stack())):
        for outer in frame.source.ancestors(frame.node):
            if isinstance(outer, ast.If) and any(map(asks_rank, ast.walk(outer.test))):
                return frame, outer
    return event.site, None
