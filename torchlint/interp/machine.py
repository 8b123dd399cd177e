"""The interpreter's state: one store, one current path condition, and the events so far.

Paths are never split or merged. Every write carries the condition under which it happened, and a
read sees the writes that fit the current path. Writes to older objects are journaled, so that one
entry point leaves no mark on the next.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, TypeVar

from torchlint.interp import budgets, escapes, forgetting
from torchlint.interp.library import Library
from torchlint.interp.repeats import Tally
from torchlint.model.core.events import Event, Run
from torchlint.model.core.facts import Entry, Fact, Options, visible
from torchlint.model.core.guards import FALSE, TRUE, Guard, Space
from torchlint.model.core.sight import Loss, Sight
from torchlint.model.core.sites import Site
from torchlint.model.core.values import (
    NONE,
    Bound,
    Choice,
    Class,
    Const,
    Function,
    Iteration,
    Lazy,
    Object,
    Scope,
    Sequence,
    Unit,
    Value,
    is_instance_of_unseen_class,
    is_unseen_class,
)
from torchlint.project.closure import imported_modules
from torchlint.project.imports import ImportResolver, ProjectModule
from torchlint.project.outlines import Outline
from torchlint.syntax.source import Source

EventT = TypeVar("EventT", bound=Event)
T = TypeVar("T")

_ARITHMETIC = frozenset({"Mult", "FloorDiv", "Div", "Pow", "int", "round", "max", "min"})


class Frame:
    """One call in progress. `site` is the call, and None at an entry point."""

    def __init__(self, source: Source, scope: Scope, site: Site | None, caller: Frame | None) -> None:
        self.source = source
        self.scope = scope
        self.site = site
        self.caller = caller
        self.depth: int = caller.depth + 1 if caller else 0
        self.function: Function | None = None
        self.receiver: Value | None = None
        self.returns: list[tuple[Guard, Value]] = []
        self.breaks = self.continues = FALSE
        self.on_yield: Callable[[Value], None] | None = None


def _is_plain(value: Value) -> bool:
    """Whether it is a number, a string or a setting, and so not worth many alternatives."""
    if type(value) is Object:
        return value.role is None and value.call is None and value.latent is None and value.operator != "vars"
    return isinstance(value, Const) or (
        type(value) is Sequence
        and value.kind == "tuple"
        and all(
            isinstance(item, Const) or (type(item) is Object and item.role is None) for _, item in value.items
        )
    )


def _is_open_setting(value: Object) -> bool:
    return value.role is None and not value.is_lost and (value.is_option or value.operator == "any")


def _is_number(value: Value) -> bool:
    if isinstance(value, Const):
        return isinstance(value.value, (int, float))
    return getattr(value, "builtin", "") == "number"


def _is_computed_size(value: Value) -> bool:
    """Constructors are full of arithmetic on sizes, whose alternatives decide nothing that matters."""
    if type(value) is Object and value.operator == "int":  # of a text, it reads a setting such as the rank
        return any(map(_is_computed_size, value.operands))
    return type(value) is Object and value.operator in _ARITHMETIC and value.builtin != "str"


def _may_be_candidate(value: object) -> bool:
    return isinstance(value, Value) and (is_unseen_class(value) or is_instance_of_unseen_class(value))


def _fitting(options: Options[Value], path: Guard) -> Options[Value]:
    return [option for option in options if option[0].meets(path)]


class Machine:
    library: Library

    def __init__(self, source: Source, imports: ImportResolver) -> None:
        self.source = source
        self.imports = imports
        self.space = Space()
        self.space.sources.append(source)
        self.path = TRUE
        self.unit = Unit(source, None)
        self.frame = Frame(source, self.unit.scope, None, None)
        self.units: dict[Hashable, Unit] = {}
        self.externals: dict[str, Value] = {}

        self.events: list[Event] = []
        self.run = Run("module", None, 0)
        self.runs = [self.run]
        self.seen: dict[ast.AST, list[Value]] = defaultdict(list)
        self.seen_hypothetically: dict[ast.AST, list[Value]] = defaultdict(list)
        self.dead: set[ast.AST] = set()
        self.sight = Sight(imports.has_importer)
        self.visited: set[ast.AST] = set()
        """Functions that were entered."""
        self.taken: set[ast.AST] = set()
        """The first statements of the branches that were run."""
        self.walked: set[ast.AST] = set()
        """Functions of any file that were entered at all. To skip one again loses little."""
        self.updates = self.backward_passes = 0
        """The optimizer steps and the backward passes so far."""
        self.too_deep: set[ast.AST] = set()
        """Functions with a caller that we could not follow into them. They are no entry points."""
        self.run_hypothetically: set[ast.AST] = set()
        self.definitions: dict[ast.AST, Object] = {}
        """The functions and classes of the checked file, as candidates for entry points."""

        self.iteration: Iteration | None = None
        self.in_later_pass = False
        self.unrolled = 1
        self.summarised = 0
        """The passes so far that stood for any number."""
        self.raised = FALSE
        """The paths that raised since the innermost `try` began."""
        self.consulted_version = False

        self.steps = 0
        self.step_limit = 0
        self.run_limit = 0
        """That of the whole entry point, where `step_limit` may be that of one call."""
        self.is_full = False
        """The file's budget was spent before this entry point began."""
        self.reserve = 0
        """What is left of `budgets.FIRST_CANDIDATE_STEPS`."""
        self.refund = budgets.REFUNDED_STEPS
        """What is left of that, for the whole file."""
        self.tallies: dict[Hashable, Tally] = {}
        self.results: dict[Hashable, Entry] = {}
        """Of the functions that have a cache, by their arguments."""
        self.passing_through: set[Value] = set()
        """The decorators that gave a function back as it was."""
        self.patched: set[str] = set()
        """The names under which a function was assigned to some class."""
        self.takes_settings = True
        """False for a walk that goes by no config, default or candidate, on which a proof may rest."""
        self.switches: dict[ast.AST, Object] = {}
        """The settings that are written into the source."""
        self.is_exact = False
        """It goes as the program does by default: settings have values, and short loops are unrolled."""
        self.room = budgets.usual_room()
        self.rounds = 0
        """The steps of training or evaluation so far, where the library counts them."""
        self.took_defaults = False
        self.script_arguments: tuple[str, ...] = ()
        self.forked = 1
        """How many alternatives the calls in progress are each one of."""
        self.registrations: dict[Value, list[tuple[Unit, ast.stmt]]] = {}
        self.registered: set[ast.stmt] = set()
        self.is_registering = False
        self.only_has_models = False
        """Nothing in the file trains or loads, so it can only try its models out."""
        self.is_library = False
        """It is a file of models, in which nothing evaluates either."""
        self.trains = True
        """False for the functions and classes of such a file, which get a shorter walk."""
        self.in_factory = False
        """The entry point is a function of such a file."""
        self.epoch = 0
        self.journal: list[tuple[dict[Any, Any] | object, Any, Any]] = []

    @property
    def may_guess(self) -> bool:
        """Whether no proof and no size will rest on this walk."""
        return self.takes_settings and not self.is_exact

    @cached_property
    def closure(self) -> list[tuple[ProjectModule, Outline]]:
        return imported_modules(self.imports, self.source)

    def release(self) -> None:
        """See `Trace.close`."""
        for unit in (self.unit, *self.units.values()):
            unit.scope.names.clear()
        vars(self.library).clear()
        vars(self).clear()

    def site(self, node: ast.AST) -> Site:
        frame = self.frame
        return Site(frame.source, node, frame.site)

    def emit(self, event: EventT, where: ast.AST | Site) -> EventT:
        frame = self.frame
        event.site = where if isinstance(where, Site) else Site(frame.source, where, frame.site)
        event.guard = self.path
        event.index = len(self.events)
        event.run = self.run
        event.iteration = self.iteration
        self.events.append(event)
        return event

    def read(self, entry: Entry) -> Value | None:
        """None if nothing was written on this path."""
        value: Value = entry[1]
        path = self.path
        if entry[0] is TRUE or entry[0] is path or entry[0].given(path) is TRUE:
            return value
        options = visible(entry, path)
        return self.merge(options) if options else None

    def layered(
        self, older: Entry | None, value: Any, forgotten: Callable[[], Any], path: Guard | None = None
    ) -> Entry:
        """`older` with one more write, on the current path or the given one."""
        path = self.path if path is None else path
        while older is not None and older[0].implies(path):
            older = older[2]
        if older is not None and type(older[1]) is Lazy:  # which must not become one alternative of a choice
            older = (older[0], older[1].force(), older[2])
        depth, rest = 0, older
        while rest is not None:
            depth, rest = depth + 1, rest[2]
        if depth >= budgets.CANDIDATES or (
            depth >= budgets.WRITES_KEPT and not (self._is_candidate(value) or _may_be_candidate(value))
        ):
            rest = older
            while rest is not None:
                if isinstance(rest[1], Value):
                    escapes.escape(self, rest[1], None)
                rest = rest[2]
            older = (TRUE, forgotten(), None)
        return (path, value, older)

    def put(
        self, table: dict[Hashable, Entry], key: Hashable, value: Value, born: Guard | None = None
    ) -> None:
        """Write to an object's table. On the path where the object was `born`, the write is total."""
        older = table.get(key)
        self.journal.append((table, key, older))
        total = self.path is born or self.path is TRUE
        table[key] = (TRUE, value, None) if total else self.layered(older, value, forgetting.lost_value)

    def widen_writes(self, first: int, returned: Guard) -> None:
        """The path has dropped the conditions under which a call returned, so the keys it added do too."""
        dropped = returned.atoms - self.path.atoms
        for table, key, _ in self.journal[first:]:
            if type(table) is not dict or (entry := table.get(key)) is None:
                continue
            if entry[2] is None and not dropped.isdisjoint(entry[0].atoms):
                self.journal.append((table, key, entry))
                table[key] = (entry[0].sometimes(dropped), entry[1], None)

    def write(self, fact: Fact[T], value: T, unknown: T) -> None:
        """`unknown` replaces the oldest writes when there are too many."""
        entry = fact.entry
        # Where the object was never made, as in a cache that seems filled already, nothing is left unwritten.
        # That costs a guard for each object, which is too much where whole models escape.
        path = self.path if value is unknown else self.path | ~fact.born
        if entry[1] is value and (entry[2] is None or path.implies(entry[0])):
            return
        self.journal.append((fact, "entry", entry))
        if path is TRUE:
            fact.entry = (TRUE, value, None)
        elif entry[1] is value:
            fact.entry = (entry[0] | path, value, entry[2])
        else:
            fact.entry = self.layered(entry, value, lambda: unknown, path)

    def change(self, holder: object, field: str, value: object) -> None:
        """Set a plain field on every path, until the entry point ends."""
        self.journal.append((holder, field, getattr(holder, field)))
        setattr(holder, field, value)

    def options(self, value: Value) -> Options[Value]:
        """The alternatives that fit the current path."""
        if type(value) is not Choice:
            return ((TRUE, value),)
        if value.path_asked is not self.path:
            value.path_asked, value.fitting = self.path, _fitting(value.options, self.path)
        return value.fitting

    def merge(self, options: Options[Value], is_column: bool = False) -> Value:
        if len(options) == 1:
            return options[0][1]
        path = self.path
        merged: dict[object, tuple[Guard, Value]] = {}
        for guard, value in options:
            for inner_guard, inner in value.options if type(value) is Choice else ((TRUE, value),):
                both = guard if inner_guard is TRUE else guard & inner_guard
                if both.meets(path):
                    key: object = (type(inner.value), inner.value) if isinstance(inner, Const) else inner
                    merged[key] = (merged[key][0] | both if key in merged else both, inner)
        flat = list(merged.values())
        if len(flat) == 1:
            return flat[0][1]
        values = [value for _, value in flat]
        if all(map(_is_plain, values)):
            # A size or None is a switch.
            is_switch = len(flat) == 2 and any(type(each) is Const and each.value is None for each in values)
            fits = 0 < len(flat) <= budgets.PLAIN_CHOICE_WIDTH and not any(map(_is_computed_size, values))
            fits = fits or is_switch
        else:
            fits = len(flat) <= budgets.CHOICE_WIDTH or (
                len(flat) <= budgets.CANDIDATES and self._are_candidates(values)
            )
        if fits:
            return Choice(flat)
        if not is_column and (rows := self._by_columns(flat)) is not None:  # a list may hold itself
            return rows
        if len(flat) > budgets.CANDIDATES and all(map(self._is_candidate, values[: budgets.CANDIDATES // 2])):
            return self._with_rest_blurred(flat, budgets.CANDIDATES // 2)
        blurred = self.blur(values)
        # A test of it would hide the conditions that chose among the alternatives, and so may never pass.
        # Not so where one of them is a setting that may be anything.
        is_open = self.may_guess and any(type(each) is Object and _is_open_setting(each) for each in values)
        self.sight.rests_on_settings |= is_open
        blurred.is_lost = not is_open
        return blurred

    def _by_columns(self, options: list[tuple[Guard, Value]]) -> Value | None:
        """Many models each return a few tensors. Those of one length become one list of alternatives."""
        alike: dict[tuple[str, int], list[tuple[Guard, list[Value]]]] = {}
        for guard, value in options:
            row = value.plain() if type(value) is Sequence and value.role is None else None
            if not row or not any(item.role or type(item) is Choice for item in row):
                return None
            assert type(value) is Sequence
            alike.setdefault((value.kind, len(row)), []).append((guard, row))
        if len(alike) > budgets.CHOICE_WIDTH:
            return None
        joined: list[tuple[Guard, Value]] = []
        for (kind, length), rows in alike.items():
            columns = [self.merge([(guard, row[at]) for guard, row in rows], True) for at in range(length)]
            joined.append((reduce(or_, (guard for guard, _ in rows)), self.sequence(None, kind, columns)))
        self.sight.out_of_sight.update(value for _, value in options if isinstance(value, Object))
        return joined[0][1] if len(joined) == 1 else Choice(joined)

    def _with_rest_blurred(self, options: list[tuple[Guard, Value]], kept: int) -> Choice:
        start, rest = self.path, ~reduce(or_, (guard for guard, _ in options[:kept]))
        self.path &= rest
        blurred = self.blur([value for _, value in options[kept:]])
        self.path, blurred.is_lost = start, True
        return Choice([*options[:kept], (rest, blurred)])

    def _are_candidates(self, values: list[Value]) -> bool:
        """Most are. Beside one that is in view, so are classes out of view and what they made."""
        others = [each for each in values if not self._is_candidate(each)]
        unlike = [each for each in others if not _may_be_candidate(each)]
        return len(others) < len(values) and 2 * len(unlike) < len(values)

    def _is_candidate(self, value: object) -> bool:
        if type(value) is Choice:
            return any(self._is_candidate(option) for _, option in value.options)
        if type(value) is Bound and value.args:
            return self._is_candidate(value.args[0])
        if type(value) is Object and value.operator == "vars":
            return self._is_candidate(value.operands[0])
        return isinstance(value, (Class, Function, Unit)) or (
            isinstance(value, Object) and (value.cls is not None or self.library.is_candidate(value))
        )

    def blur(self, values: list[Value]) -> Object:
        """One unknown value in place of several known ones."""
        for value in values:
            escapes.escape(self, value, None)
        blurred = Object()
        blurred.operator, blurred.operands = "any", tuple(values)
        if values and all(_is_number(value) for value in values):
            blurred.builtin = "number"
        elif any(getattr(value, "builtin", "") == "array" for value in values) and not any(
            v.role for v in values
        ):
            blurred.builtin = "array"
        return blurred

    def fork(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Run `action` for each alternative, on that alternative's path."""
        if type(value) is not Choice:
            return action(value)
        options = self.options(value)
        if len(options) == 1:
            return action(options[0][1])
        outer, self.forked = self.forked, self.forked * max(len(options), 1)
        arms = [(guard, partial(action, option)) for guard, option in options]
        if self.reserve > 0 and options and self._needs_reserve(options[0][1]):
            arms[0] = (arms[0][0], partial(self._on_reserve, arms[0][1]))
        result = self.branch(arms)
        self.forked = outer
        return result

    def _needs_reserve(self, first: Value) -> bool:
        is_spent = self.trains and self.step_limit == self.run_limit and self.exhausted
        return is_spent and self.library.is_layer(first)

    def _on_reserve(self, arm: Callable[[], Value]) -> Value:
        start, self.step_limit = self.spent, self.spent + self.reserve
        result = arm()
        self.step_limit, self.reserve = self.run_limit, self.reserve - (self.spent - start)
        return result

    def each(self, value: Value, action: Callable[[Value], None]) -> None:
        """As `fork`, for an action with no result."""

        def act(option: Value) -> Value:
            action(option)
            return NONE

        self.fork(value, act)

    def branch(self, arms: Options[Callable[[], Value]]) -> Value:
        """Run each arm under its guard. The guards exclude each other."""
        start = after = self.path
        results = []
        for guard, arm in arms:
            entered = self.path = start & guard
            if entered is FALSE:
                continue
            result = arm()
            if self.path is not entered:
                after = (after & ~guard) | self.path
            if self.path is not FALSE:
                results.append((guard, result))
        self.path = after
        return self.merge(results)

    def sequence(self, node: ast.AST | None, kind: str, values: list[Value], exact: bool = True) -> Sequence:
        made = Sequence(node, kind, [(TRUE, value) for value in values], exact)
        made.iteration, made.born = self.iteration, self.path
        return made

    def repeats_since(self, outer: Iteration | None) -> bool:
        """Whether a loop that began after the pass `outer` makes the current statement stand for many."""
        iteration = self.iteration
        while iteration is not None and iteration is not outer:
            if iteration.loop.summarised:
                return True
            iteration = iteration.outer
        return False

    @property
    def exhausted(self) -> bool:
        return self.steps + self.space.work // budgets.GUARD_WORK_PER_STEP > self.step_limit

    @property
    def spent(self) -> int:
        return self.steps + self.space.work // budgets.GUARD_WORK_PER_STEP

    def give_back(self, steps: int) -> None:
        """A branch that leaves before training, as one for `--eval-only` does, takes nothing from it."""
        is_before_training = self.iteration is None and not self.updates and self.step_limit == self.run_limit
        if steps >= budgets.COSTLY_BRANCH and is_before_training and self.may_guess and self.trains:
            given = min(steps, self.refund)
            self.refund -= given
            self.step_limit = self.run_limit = self.run_limit + given

    @contextmanager
    def allowance(self, steps: int) -> Iterator[None]:
        outer = self.step_limit
        self.step_limit = min(outer, self.spent + steps)
        try:
            yield
        finally:
            self.step_limit = outer

    def lose_sight(self, site: Site, cause: str, subject: str) -> None:
        if not self.run.hypothetical:
            self.sight.losses.append(Loss(site, cause, subject, len(self.events), self.path, self.run))

    @contextmanager
    def at_import(self, frame: Frame, steps: int) -> Iterator[None]:
        """Run what happened once and before everything else, whatever path first needs it."""
        outer = self.frame, self.path, self.run, self.journal, self.iteration
        limit, raised, consulted = self.step_limit, self.raised, self.consulted_version
        self.frame, self.path, self.run = frame, TRUE, Run("hypothetical", None, len(self.events))
        self.journal, self.iteration, self.step_limit = [], None, self.spent + steps
        yield
        self.frame, self.path, self.run, self.journal, self.iteration = outer
        self.step_limit, self.raised, self.consulted_version = limit, raised, consulted

    @contextmanager
    def timeline(self, kind: str, parent: Run | None) -> Iterator[Run]:
        """A run whose writes are undone when it ends."""
        outer = self.run, self.path, self.epoch, self.raised
        mark = len(self.journal)
        run = self.run = Run(kind, parent, len(self.events))
        self.runs.append(run)
        self.epoch = len(self.runs)
        yield run
        run.end = len(self.events)
        while len(self.journal) > mark:
            holder, key, old = self.journal.pop()
            if not isinstance(holder, dict):
                setattr(holder, key, old)
            elif old is None:
                holder.pop(key, None)
            else:
                holder[key] = old
        self.run, self.path, self.epoch, self.raised = outer
