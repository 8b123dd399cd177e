"""Running the walk for a summary."""

from __future__ import annotations

import ast

from torchlint.interp import budgets, entries
from torchlint.interp.machine import EventT, Machine
from torchlint.knowledge.versions import TorchVersion
from torchlint.model.core.sites import Site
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
    entries.run_script(m, budgets.SUMMARY_STEPS)
    m.book.models = m.book.models or m.book.bare_models
    if m.exhausted:
        m.book.doubts_of_memory.append(Reason(m.site(source.tree), "the script is too long to follow"))
    return m.book
