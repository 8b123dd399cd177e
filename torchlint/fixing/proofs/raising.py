"""Already raises: no working run goes through the code that the fix changes."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import reduce
from operator import or_

from torchlint.fixing.proofs.code import Code
from torchlint.fixing.proofs.coverage import Coverage
from torchlint.fixing.proofs.handlers import may_survive
from torchlint.fixing.proofs.rewiring import may_be_set_from_outside, rewires_objects
from torchlint.fixing.proofs.unwalked import runs_unwalked_code
from torchlint.model.core.events import Event, UnseenCall
from torchlint.model.core.facts import Options
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Loop, Object, constant
from torchlint.model.report.findings import Proof
from torchlint.model.torch.devices import Place, on_gpu
from torchlint.model.torch.placement import DevicesMet
from torchlint.model.views.forms import least_rank
from torchlint.syntax import calls

Failure = tuple[Event, Guard]
"""An event at which torch raises, and the condition under which it does."""

_ENDING = ("exit", "_exit", "quit", "error", "abort", "kill", "execv", "execve", "execvp", "execl", "execlp")


def already_raises(
    trace: Trace,
    changed: Iterable[ast.AST],
    failures: Iterable[Event | Failure],
    *,
    given: Guard = TRUE,
    each_time: bool = True,
) -> Proof | None:
    """Every run of each changed node is followed by a failure, before the node runs again.

    Without `each_time`, any failure of the same run will do. Outside `given`, the fix has no effect.
    """
    pairs = [(each, TRUE) if isinstance(each, Event) else each for each in failures]
    sure = [(event, event.guard & when) for event, when in pairs if _is_sure(trace, event)]
    nodes = list(changed)
    if not sure or trace.shared(_may_avert_errors):
        return None
    coverage = trace.shared(Coverage)
    # Nobody imports a file that raises when it is imported.
    raises_on_import = any(
        event.run.kind == "module" and not coverage.is_under_main_guard(event) for event, _ in sure
    )
    for node in nodes:
        if not (coverage.runs_only_as_seen(node) if raises_on_import else coverage.covers(node)):
            return None
        visits = [
            each for each in trace.sight.visits[trace.source.statement(node)] if not each.run.hypothetical
        ]
        stops = [*(visit.start for visit in visits[1:]), len(trace.events)]
        for visit, stop in zip(visits, stops, strict=True):
            raised = FALSE
            for event, guard in sure:
                is_in_time = event.run is visit.run and (not each_time or visit.start <= event.index < stop)
                if is_in_time and _is_come_to(trace, visit.start, event):
                    raised |= guard
            if not (visit.guard & given).implies(raised):
                return None
    # An importer may catch the error.
    return Proof.ALREADY_RAISES if nodes and not trace.sight.has_importer() else None


def devices_clash(
    trace: Trace,
    changed: Iterable[ast.AST],
    meetings: Iterable[DevicesMet],
    targets: Iterable[Options[Place]],
) -> Proof | None:
    """For a fix that moves a tensor off the CPU, and so does nothing unless one of the `targets` is a GPU."""
    target_on_gpu = reduce(or_, map(on_gpu, targets), FALSE)
    failures = [
        (met, met.left_when & met.moved_when)
        for met in meetings
        if not met.supposed and least_rank(met.left) >= met.takes_scalars
    ]
    return already_raises(trace, changed, failures, given=target_on_gpu) if trace.can_run((0, 4, 0)) else None


def surely_lacks(trace: Trace, read: ast.AST) -> bool:
    """For an attribute that the walk finds missing: nothing else in the file can have set it."""
    return not (isinstance(read, ast.Attribute) and may_be_set_from_outside(trace, read.attr))


def surely_follows(trace: Trace, first: Event, later: Event) -> bool:
    """Where both guards hold. For a failure that is only a use of what an earlier event gave."""
    return not may_survive(trace, later.site) and _is_come_to(trace, first.index, later)


def _may_avert_errors(trace: Trace) -> bool:
    """By means that the walk does not follow. A hook, for one, may mend an input, an output or a key."""
    code = trace.shared(Code)
    return code.has_hooks or code.is_reflective or trace.shared(runs_unwalked_code) or rewires_objects(trace)


def _is_come_to(trace: Trace, start: int, failure: Event) -> bool:
    loops = (each.loop for each in failure.iterations if each.loop.start >= start)
    return not any(map(_may_be_empty, loops)) and not _may_end_between(trace, start, failure)


def _may_be_empty(loop: Loop) -> bool:
    """The walk enters every loop."""
    node, over = loop.site.node, loop.iterable
    if isinstance(node, ast.GeneratorExp):
        return True
    if isinstance(node, ast.While):
        return calls.literal(node.test) is not True
    if isinstance(over, Object) and over.operator == "range":
        bounds = [constant(each) for each in over.operands]
        return not (all(isinstance(each, int) for each in bounds) and bounds[2] and range(*bounds))
    return loop.summarised


def _is_sure(trace: Trace, event: Event) -> bool:
    return event.grade is SEEN and not event.run.hypothetical and not may_survive(trace, event.site)


def _may_end_between(trace: Trace, start: int, failure: Event) -> bool:
    """By unseen code, or by a call such as `sys.exit`, which the walk may have taken to return."""
    source = trace.source
    if trace.during(range(start, failure.index), UnseenCall):
        return True
    visits = (
        visit
        for call in source.calls_to(_ENDING)
        for visit in trace.sight.visits.get(source.statement(call), ())
    )
    return any(start < visit.start <= failure.index and bool(visit.guard & failure.guard) for visit in visits)
