"""Every rank writes a checkpoint to the same path."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    DISTRIBUTED,
    Atom,
    AtomKind,
    Backward,
    Const,
    Counter,
    Event,
    External,
    Finding,
    JobSpread,
    Object,
    Related,
    Saved,
    Trace,
    Value,
    Wrapped,
    calls,
    constant,
    finding_at,
    guesses,
    mentions,
    rule,
)

from ..shared.ingredients import ingredients
from .ranks import Ranks, is_under_a_test_of_processes

_JOINING = ("init_process_group",)


@rule("TL707", "all-ranks-save", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    wraps: list[Event] = [each for each in trace.all(Wrapped) if each.wrapper.layer == DISTRIBUTED]
    wraps += trace.all(JobSpread)
    groups = (call for source in {each.site.source for each in wraps} for call in source.calls_to(_JOINING))
    if any(calls.literal(calls.argument(call, "world_size")) == 1 for call in groups):
        return
    for save in trace.all(Saved) if wraps else ():
        wrap = next(
            (each for each in wraps if each.precedes(save) and _reaches_other_ranks(trace, each, save)), None
        )
        # A decorator that we cannot see may keep a function to rank 0.
        is_decorated = any(
            each.function and each.function.decorator_list for each in save.site.stack() if each.caller
        )
        is_plain = (
            save.site.source.qualified_name(getattr(save.site.node, "func", save.site.node)) == "torch.save"
        )
        if (
            wrap is not None
            and is_plain
            and not is_decorated
            and not is_under_a_test_of_processes(save.site)
            and save.file is not None
            and _is_shared(save.file)
        ):
            message = (
                "every rank writes this file at once, which can leave it corrupt; save on rank 0 alone, or "
                "put the rank in the name"
            )
            yield from finding_at(trace, save.site, message, [Related(wrap.site, "the job is distributed")])


def _reaches_other_ranks(trace: Trace, wrap: Event, save: Saved) -> bool:
    ranks = trace.shared(Ranks)
    elsewhere = ranks.split(save.guard & wrap.guard)[1]
    if not elsewhere:
        return False
    # All ranks train, so what lay on the way to a backward pass keeps none from the save.
    trained = [each for each in trace.between(wrap, save, Backward) if not each.assumed][-1:]
    passed = wrap.guard.atoms.union(*(each.guard.atoms for each in trained))
    tests = [each for each in elsewhere.atoms - passed if _may_skip(each, save)]
    # Beside a test of the rank, any other may be the one that says whether there are ranks.
    asks_rank = not passed.issuperset(ranks.tests_in(save.guard))
    return not tests if asks_rank else all(map(_is_alike_on_all_ranks, tests))


def _may_skip(test: Atom, save: Saved) -> bool:
    """An `if` further up that at most raises or exits keeps no running rank from the save."""
    source = test.source
    statement = source.statement(test.origin) if source and test.origin else None
    if source is None or not isinstance(statement, ast.If) or test.kind is AtomKind.LOST:
        return True
    if any(statement in frame.source.ancestors(frame.node) for frame in save.site.stack()):
        return True
    leaving = (ast.Return, ast.Continue, ast.Break)
    is_setting = test.kind is AtomKind.FREE and not guesses.ABOUT_PROCESSES.fits(*test.clues)
    ends = isinstance(statement.body[-1], ast.Raise) or "exit" in mentions(source, statement.body[-1]).callees
    return any(isinstance(each, leaving) for each in ast.walk(statement)) or not (is_setting or ends)


def _is_alike_on_all_ranks(test: Atom) -> bool:
    """It counts steps or compares scores. Whether a logger exists, say, may depend on the rank."""
    if test.kind is AtomKind.UNLIKELY:
        return True
    subject = test.subject if isinstance(test.subject, Object) else None
    counts = any(isinstance(each, Counter) for each in ingredients(subject))
    compares = isinstance(test.origin, ast.Compare) and isinstance(
        test.origin.ops[0], (ast.Lt, ast.Gt, ast.LtE, ast.GtE)
    )
    names = (name for each in ingredients(subject) for name in each.clues)
    return (
        (counts or compares)
        and test.kind is not AtomKind.LOST
        and not guesses.ABOUT_PROCESSES.fits(*test.clues, *names)
    )


def _is_shared(file: Value) -> bool:
    """Made of constants, counts and settings alone."""
    return all(
        isinstance(part, (Const, Counter, External))
        or (
            isinstance(part, Object)
            and bool(part.operands or part.operator == "count" or (part.is_option and part.owner))
            and not guesses.ABOUT_PROCESSES.fits(*part.clues)
        )
        for part in ingredients(file)
    ) and not any(guesses.ABOUT_RANKS.fits(str(constant(part, ""))) for part in ingredients(file))
