"""The one way into the flow analysis."""

from torchlint.interp import entries
from torchlint.interp.machine import Machine
from torchlint.knowledge.versions import AllowedTorch, TorchVersion
from torchlint.model.core.trace import Trace
from torchlint.project.imports import ImportResolver
from torchlint.semantics import handlers
from torchlint.semantics.dispatch import Dispatcher
from torchlint.semantics.training import writers
from torchlint.syntax.source import Source

handlers.register_all()


def analyze(
    source: Source,
    imports: ImportResolver,
    target: TorchVersion,
    pinned: AllowedTorch,
    script_arguments: tuple[str, ...] | None = (),
) -> Trace:
    """With None for the arguments, the walk goes by no setting at all."""
    m = Machine(source, imports)
    m.takes_settings, m.script_arguments = script_arguments is not None, script_arguments or ()
    m.library = Dispatcher(m, target)
    entries.run_file(m)
    writers.run_writers(m)
    for node, values in m.seen_hypothetically.items():
        m.seen.setdefault(node, values)
    return Trace(source, target, pinned, m.events, m.runs, m.seen, m.dead, m.space, m.sight)
