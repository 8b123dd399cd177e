"""The one way into the flow analysis."""

import ast
from functools import partial

from torchlint.interp import budgets, entries
from torchlint.interp.machine import Machine
from torchlint.knowledge.versions import AllowedTorch, TorchVersion
from torchlint.model.core.events import Run
from torchlint.model.core.trace import Trace
from torchlint.model.torch.modules import ModuleBuilt
from torchlint.model.torch.roles import ModuleCalled, Operation
from torchlint.project.imports import ImportResolver
from torchlint.semantics import handlers
from torchlint.semantics.dispatch import Dispatcher
from torchlint.semantics.shapes.dispatch import ShapeDispatcher
from torchlint.semantics.training import writers
from torchlint.syntax.source import Source

handlers.register_all()
_CHANNELS_OF_A_PICTURE = 3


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
    m.journal.clear()  # nothing is left to undo, and it holds every value that was ever replaced
    for node, values in m.seen_hypothetically.items():
        m.seen.setdefault(node, values)
    trace = _trace_of(m, target, pinned)
    trace.walk_for_shapes = partial(_walk_for_shapes, imports, m.script_arguments, m.is_library, m.space.work)
    return trace


def _trace_of(m: Machine, target: TorchVersion, pinned: AllowedTorch) -> Trace:
    trace = Trace(m.source, target, pinned, m.events, m.runs, m.seen, m.dead, m.space, m.sight)
    trace.release_walk = m.release
    return trace


def _walk_for_shapes(
    imports: ImportResolver,
    script_arguments: tuple[str, ...],
    is_library: bool,
    work_so_far: int,
    first: Trace,
    everywhere: bool,
) -> Trace:
    m = Machine(first.source, imports)
    m.is_exact, m.room, m.script_arguments = True, budgets.room_for_shapes(), script_arguments
    m.space.held = work_so_far
    m.library = library = ShapeDispatcher(m, first.target, keeps_forms=everywhere)
    wanted = None if everywhere else _with_sizes(first, is_library)
    if first.has_shapes and (wanted is None or wanted):
        entries.run_file(m, wanted)
        writers.run_writers(m)
    trace = _trace_of(m, first.target, first.pinned)
    trace.forms, trace.took_defaults = library.forms or {}, m.took_defaults
    return trace


def _with_sizes(first: Trace, is_library: bool) -> set[ast.AST]:
    """The entry points in which sizes can clash. In a file of models, those that spell out a layer's."""
    runs = {event.run for kind in (ModuleCalled, Operation) for event in first.all(kind)}
    runs = {run for run in runs if run.kind == "module" or not (is_library or _is_of_an_optimizer(run))}
    for event in first.all(ModuleBuilt):
        built = event.module.built
        is_own = event.site.source is first.source and built is not None and bool(event.module.layer)
        if not is_library or (is_own and built and _has_sizes(built.node)):
            runs.add(event.run)
    found: set[ast.AST] = set()
    for run in (each.lineage[0] for each in runs):
        holder = run.instance.cls if run.instance else run.function
        found.add(holder.definition if holder else first.source.tree)
    return found


def _is_of_an_optimizer(run: Run) -> bool:
    """It works on parameters of any size."""
    cls = run.instance.cls if run.instance else None
    return cls is not None and any(base.startswith("torch.optim.") for base in cls.unseen_bases)


def _has_sizes(node: ast.AST) -> bool:
    match node:
        case ast.Call(args=[first, second, *_]):
            given = [first, second]
        case ast.Call(keywords=keywords):
            given = [each.value for each in keywords if (each.arg or "").endswith(("features", "channels"))]
        case _:
            given = []
    literals = (each.value for each in given if isinstance(each, ast.Constant))
    return any(type(each) is int and each > _CHANNELS_OF_A_PICTURE for each in literals)
