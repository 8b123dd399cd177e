"""Running the walk for a summary."""

from __future__ import annotations

import ast
from contextlib import suppress

from torchlint.interp import budgets, calls, entries
from torchlint.interp.machine import EventT, Machine
from torchlint.knowledge.versions import TorchVersion
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Object
from torchlint.model.torch.modules import ModuleBuilt
from torchlint.project.imports import ImportResolver
from torchlint.semantics import handlers
from torchlint.semantics.summary import steps
from torchlint.semantics.summary.dispatch import SummaryDispatcher
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording, Scenario
from torchlint.syntax.source import Source

handlers.register_all()


class _Recorder(Machine):
    book: Recording

    def emit(self, event: EventT, where: ast.AST | Site) -> EventT:
        super().emit(event, where)
        if not self.run.hypothetical:
            steps.note_event(self.book, event)
        return event


def record(
    source: Source,
    imports: ImportResolver,
    target: TorchVersion,
    arguments: tuple[str, ...],
    scenario: Scenario,
) -> Recording:
    m = _Recorder(source, imports)
    m.is_exact, m.room, m.script_arguments = True, budgets.FOR_SUMMARIES, arguments
    m.library = library = SummaryDispatcher(m, target, scenario)
    m.book = library.book
    with suppress(steps.HopelessError):
        entries.run_script(m, budgets.SUMMARY_STEPS)
    if scenario.inputs and not m.book.models:
        _call_what_was_built(m)
    m.book.models = m.book.models or m.book.bare_models
    if m.exhausted:
        m.book.doubts_of_memory.append(Reason(m.site(source.tree), "the script is too long to follow"))
    return m.book


def _call_what_was_built(m: _Recorder) -> None:
    """With the shape of an input given, a script need not call its model."""
    alive = m.book.look_around()
    for event in [each for each in m.events if type(each) is ModuleBuilt]:
        module = event.module
        is_own = module.value.cls is not None or module.layers is not None
        if is_own and module.value in alive and not module.parents:
            calls.call_with(m, module.value, [Object() for _ in m.book.scenario.inputs], event.site.node)
