"""Whether what the walk saw of some code holds for every way in which that code can run."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import cached_property

from torchlint.fixing.proofs import variables
from torchlint.knowledge.wrappers import DATA_PARALLEL
from torchlint.model.core.events import Escaped, Event
from torchlint.model.core.grades import SEEN
from torchlint.model.core.sight import Entered
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import External, Function, Value
from torchlint.model.torch.checkpoints import StateLoaded
from torchlint.model.torch.optimizers import Stepped
from torchlint.model.torch.roles import Module, ModuleCalled
from torchlint.model.torch.tensors import Backward
from torchlint.syntax import calls
from torchlint.syntax.scopes import FUNCTIONS

_PLAIN_DECORATORS = ("torch.no_grad", "torch.enable_grad", "builtins.", "functools.wraps")


def is_covered(trace: Trace, node: ast.AST) -> bool:
    """The walk reached the node, and either with every caller or with arguments that stand for any."""
    return trace.shared(Coverage).covers(node)


def seen_values(trace: Trace, node: ast.AST) -> list[Value] | None:
    """All that an expression can evaluate to, or None if some of it is guessed or out of sight."""
    values = _with_late_values(trace, node, set())
    is_seen = values and all(value.grade is SEEN for value in values)
    if not is_seen or isinstance(node, ast.Constant):
        return values if is_seen else None
    return values if is_covered(trace, node) and not _is_in_unsettled_loop(trace, node) else None


def _is_in_unsettled_loop(trace: Trace, node: ast.AST) -> bool:
    """Or after one, where it may meet what only a later pass leaves."""
    visits = trace.sight.visits.get(trace.source.statement(node), ())
    return any(
        visit.run is run and visit.start >= loop.start
        for run, loop in trace.sight.unsettled
        for visit in visits
    )


def _with_late_values(trace: Trace, node: ast.AST, known: set[ast.AST]) -> list[Value]:
    """The walk runs a loop twice and a `try` to its end, so a variable may hold more than it saw."""
    source, values = trace.source, trace.values(node)
    if isinstance(node, (ast.IfExp, ast.BoolOp)) and values:
        arms = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
        return values + [value for arm in arms for value in _with_late_values(trace, arm, known)]
    if not isinstance(node, ast.Name) or node in known or not values:
        return values
    known.add(node)
    for binder in source.binders(node.id, node):
        is_interrupted = any(
            isinstance(outer, (ast.For, ast.While, ast.Try)) for outer in source.ancestors(binder)
        )
        if is_interrupted and node in set(variables.reads_after(source, node.id, binder)):
            given = variables.assigned_value(source, binder)
            if source.statement(binder) not in trace.sight.visits:
                return []
            values = values + (_with_late_values(trace, given, known) if given else [])
    return values


def is_out_of_sight(trace: Trace, value: Value) -> bool:
    """Whether unseen code may hold it, or a module that holds it."""
    role = value.role
    holders = [module.value for module in role.lineage()] if isinstance(role, Module) else [value]
    return not trace.sight.out_of_sight.isdisjoint(holders)


def may_be_hooked(trace: Trace, module: Module) -> bool:
    """Whether unseen code was given it, or the walk lost it. `DataParallel` is known to add no hook."""
    return any(
        not each.call.name.endswith(f".{DATA_PARALLEL}")
        if each.call
        else each.role.value in trace.sight.out_of_sight
        for each in trace.all(Escaped, hypothetical=True)
        if isinstance(each.role, Module) and each.role.overlaps(module)
    )


class Coverage:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._source = trace.source
        self._verdicts: dict[tuple[ast.AST, bool], bool] = {}
        self._skipped = {function.definition for function in trace.sight.skipped}
        self.entries: dict[ast.AST, list[Entered]] = defaultdict(list)
        for entered in trace.sight.entered:
            self.entries[entered.function.definition].append(entered)

    def covers(self, node: ast.AST) -> bool:
        return self.is_reached(node) and self._holds(self._source.body_around(node), exactly=False)

    def has_all_callers(self, node: ast.AST) -> bool:
        """Stronger than `covers`: the walk also saw where the results of the node's function go."""
        return self.is_reached(node) and self._holds(self._source.body_around(node), exactly=True)

    def runs_only_as_seen(self, node: ast.AST) -> bool:
        """Weaker than `covers`: within this file, nothing but the calls that the walk followed leads here."""
        own = [outer for outer in self._source.ancestors(node) if isinstance(outer, FUNCTIONS)]
        callers = (each.call.site.stack() for function in own for each in self.entries.get(function, ()))
        functions = {*own, *(frame.body for stack in callers for frame in stack)}
        entries = (entered for function in functions for entered in self.entries.get(function, ()))
        return (
            self.is_reached(node)
            and self._skipped.isdisjoint(functions)
            and not any(entered.function in self._trace.sight.out_of_sight for entered in entries)
        )

    def is_reached(self, node: ast.AST) -> bool:
        if self._source.parent(node) is None:
            return False
        visits = self._trace.sight.visits.get(self._source.statement(node), ())
        return any(not visit.run.hypothetical for visit in visits)

    @cached_property
    def is_script(self) -> bool:
        """Importing the file would train, or run a model and show the outcome. So nobody imports it."""
        source = self._source
        on_import = [event for event in self._work if not self.is_under_main_guard(event)]
        shows = (
            node
            for node in (*source.calls_to(["print", "save"]), *source.nodes(ast.Assert))
            if self._runs_on_import(node)
        )
        trains = any(isinstance(event, (Stepped, Backward)) for event in on_import)
        does_work = trains or bool(on_import and (source.cell_starts or next(shows, None)))
        return does_work and not self._trace.sight.has_importer()

    @cached_property
    def is_program(self) -> bool:
        """As opposed to a library with a demo. Its own calls are taken to stand for all."""
        return self.is_script or self.runs_alone(Stepped)

    def runs_alone(self, kind: type[Event]) -> bool:
        """Whether running the file makes such an event, and no file of the project imports it."""
        return any(isinstance(event, kind) for event in self._work) and not self._trace.sight.has_importer()

    def _runs_on_import(self, node: ast.AST) -> bool:
        visits = self._trace.sight.visits.get(self._source.statement(node), ())
        return not self.is_main_only(node) and any(visit.run.kind == "module" for visit in visits)

    def is_under_main_guard(self, event: Event) -> bool:
        *_, outermost = event.site.stack()
        return outermost.source is self._source and self.is_main_only(outermost.node)

    def is_main_only(self, node: ast.AST) -> bool:
        """Whether it stands under a test of `__name__`."""
        tests = (outer.test for outer in self._source.ancestors(node) if isinstance(outer, ast.If))
        return any(calls.last_name(part) == "__name__" for test in tests for part in ast.walk(test))

    @cached_property
    def _work(self) -> list[Event]:
        trace = self._trace
        events: list[Event] = [*trace.all(Stepped), *trace.all(Backward), *trace.all(StateLoaded)]
        events += [call for call in trace.all(ModuleCalled) if call.outer is None and call.module.confirmed]
        return [event for event in events if event.run.kind == "module"]

    def _holds(self, body: ast.AST, exactly: bool) -> bool:
        if not isinstance(body, FUNCTIONS):
            return True
        if (body, exactly) not in self._verdicts:
            self._verdicts[body, exactly] = False  # recursion is followed for one level only
            self._verdicts[body, exactly] = self._judge(body, exactly)
        return self._verdicts[body, exactly]

    def _judge(self, body: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, exactly: bool) -> bool:
        entries = [entered for entered in self.entries.get(body, ()) if not entered.run.hypothetical]
        around = self._source.body_around(body)
        if not entries or not self._holds(around, exactly=False):
            return False
        takes_nothing = not any(isinstance(node, ast.arg) for node in ast.walk(body.args))
        if any(entered.is_entry for entered in entries):
            return not exactly
        if takes_nothing and not exactly:
            return True
        name = entries[0].function.name
        is_private = around is not self._source.tree or (name.startswith("_") and not name.endswith("__"))
        return (
            (is_private or (self.is_script if exactly else self.is_program))
            and body not in self._skipped
            and all(map(self._is_seen_call, entries))
            and all(map(self._is_accounted_for, self._source.named([name])))
        )

    def _is_seen_call(self, entered: Entered) -> bool:
        function, site = entered.function, entered.call.site.within(self._source)
        receivers = entered.call.args[:1] if function.owner_class else []
        return (
            site is not None
            and _has_plain_decorators(function)
            and not any(is_out_of_sight(self._trace, value) for value in (function, *receivers))
            and self._holds(self._source.body_around(site.node), exactly=False)
        )

    def may_be_cached(self, site: Site) -> bool:
        """Whether a decorator on the way to `site` may keep a result, and give it out again."""
        entries = (self.entries.get(frame.body, ()) for frame in site.stack())
        return not all(_has_plain_decorators(entered.function) for each in entries for entered in each)

    def _is_accounted_for(self, mention: ast.AST) -> bool:
        """A mention of a function's name in code that the walk never came to may be one more call."""
        return self._source.statement(mention) in self._trace.sight.visits


def _has_plain_decorators(function: Function) -> bool:
    for decorator in function.decorators or ():
        call = getattr(decorator, "call", None)
        name = decorator.name if isinstance(decorator, External) else call.name if call else ""
        if not name.startswith(_PLAIN_DECORATORS) and decorator.role is None:
            return False
    return True
