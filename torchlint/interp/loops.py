"""Loops. A body runs as a first and a later pass, with no fixpoint; short known sequences are unrolled."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, final

from torchlint.interp import (
    assignments,
    budgets,
    calls,
    containers,
    enums,
    escapes,
    expressions,
    forgetting,
    inspection,
    settling,
    statements,
)
from torchlint.model.core.events import Iterated
from torchlint.model.core.facts import Entry
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.values import (
    NONE,
    Choice,
    Class,
    Const,
    Counter,
    Function,
    Iteration,
    Loop,
    Mapping,
    Object,
    Scope,
    Sequence,
    Value,
    constant,
    contents,
)
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

Body = Callable[[Value], None]
_INDEXED_RANGE = 4
_SPELLED_OUT = 8
"""The letters of a recipe, such as `"CBR"` for a convolution, a batch norm and a ReLU."""
_PASSES_THAT_TELL = 2
"""More steps of training or evaluation than these show nothing new."""


@final
class Adapter(Object):
    """A lazy `range`, `enumerate`, `zip`, `iter`, `product` or `repeat`, as `operator` says."""

    def __init__(self, node: ast.AST, operator: str, operands: list[Value]) -> None:
        self.node = node
        self.operator = operator
        self.operands = tuple(operands)


def run_for(m: Machine, node: ast.For) -> None:
    iterable = expressions.evaluate(m, node.iter)

    def body(element: Value) -> None:
        assignments.assign(m, node.target, element)
        _run_body(m, node.body)

    if type(iterable) is Sequence and iterable.exact and not iterable.items:
        statements.run_hypothetically(m, node.body, node.target)
    start = m.path
    is_check = _only_refuses(node) and type(iterable) is not Sequence
    has_items = m.space.fresh(AtomKind.OPAQUE, node) if is_check else TRUE
    m.path &= has_items
    _with_jumps(m, node, lambda: for_each(m, iterable, node, body))
    m.path |= start & ~has_items


def _only_refuses(node: ast.For | ast.While) -> bool:
    """It stands for an `if`: what follows it runs just where it does not."""
    if type(node.body[-1]) is not ast.Raise or node.orelse:
        return False
    return not any(isinstance(each, (ast.Break, ast.Continue)) for each in ast.walk(node))


def run_while(m: Machine, node: ast.While) -> None:
    if _only_refuses(node):
        start, test = m.path, expressions.condition(m, node.test)
        m.path &= test
        if m.path is not FALSE:
            statements.execute(m, node.body)
        m.path = start & ~test
        return

    def body(_: Value) -> None:
        # The loop is taken to run, unless its test is surely false.
        if (m.path & expressions.condition(m, node.test)) is not FALSE:
            _run_body(m, node.body)

    def run() -> None:
        if not (m.room.whiles and _runs_out(m, node, body)):
            _summarise(m, None, node, body, lambda _: NONE, twice=True)

    _with_jumps(m, node, run)


def _runs_out(m: Machine, node: ast.While, body: Body) -> bool:
    """Runs the passes that are known to happen. True if the loop then ends."""
    if isinstance(node.test, ast.Constant):
        return False
    loop, start, rounds = Loop(m.site(node), None, False, len(m.events)), m.path, m.rounds
    while loop.passes < _room(m) and m.path is start and m.rounds == rounds and not m.exhausted:
        test = expressions.condition(m, node.test)
        if test is not TRUE:
            return test is FALSE
        _pass(m, loop, body, lambda: NONE)
    return m.path is FALSE


def _run_body(m: Machine, block: list[ast.stmt]) -> None:
    frame = m.frame
    frame.continues = FALSE
    statements.execute(m, block)
    m.path |= frame.continues


def _with_jumps(m: Machine, node: ast.For | ast.While, run: Callable[[], None]) -> None:
    frame = m.frame
    outer = frame.breaks, frame.continues
    frame.breaks = FALSE
    before, vague, mark = dict(frame.scope.names) if m.is_exact else {}, m.summarised, len(m.journal)
    run()
    if m.is_exact and m.summarised > vague:
        _forget_numbers(m, before, mark)
    breaks = frame.breaks
    frame.breaks, frame.continues = outer
    statements.execute(m, node.orelse)
    m.path |= breaks


def _forget_numbers(m: Machine, before: dict[Hashable, Entry], mark: int) -> None:
    """What two passes made of a number is not what all of them make of it."""
    table = m.frame.scope.names
    for name, entry in list(table.items()):
        old = constant(before[name][1]) if name in before else None
        if type(new := constant(entry[1])) is int and new != old:
            m.put(table, name, Object())
    for holder, key, older in m.journal[mark:]:  # attributes and items
        if not isinstance(holder, dict) or older is None or key not in holder:
            continue
        if type(new := constant(holder[key][1])) is int and new != constant(older[1]):
            m.put(holder, key, Object())


def comprehend(
    m: Machine,
    node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp,
    produce: Callable[[], None],
) -> None:
    frame, start = m.frame, m.path
    outer = frame.scope
    frame.scope = Scope(outer, outer.unit, start, m.epoch)

    def level(depth: int) -> None:
        if depth == len(node.generators):
            produce()
            return
        clause = node.generators[depth]

        def body(element: Value) -> None:
            before = m.path
            assignments.assign(m, clause.target, element)
            for test in clause.ifs:
                if m.path is not FALSE:
                    m.path &= expressions.condition(m, test)
            if m.path is not FALSE:
                m.steps += 1
                level(depth + 1)
            m.path = before

        for_each(m, expressions.evaluate(m, clause.iter), node, body, twice=False)

    level(0)
    frame.scope, m.path = outer, start


def collect(m: Machine, iterable: Value, node: ast.AST) -> Sequence:
    """A new list of the iterable's elements."""
    made = m.sequence(node, "list", [])
    if type(iterable) is Sequence:
        _announce(m, iterable, node)
        made.items, made.exact, made.kind = (
            iterable.items,
            iterable.exact,
            iterable.kind.replace("generator", "list"),
        )
        return made
    options = m.options(iterable)
    lists = [(guard, each) for guard, each in options if type(each) is Sequence and each.kind != "generator"]
    if len(lists) == len(options) > 2:
        made.items = [(outer & guard, item) for outer, each in lists for guard, item in each.items]
        made.exact = all(each.exact for _, each in lists)
        return made
    start = m.path
    for_each(m, iterable, node, lambda element: containers.add(m, made, element), twice=False)
    m.path = start
    return made


def for_each(
    m: Machine, iterable: Value, node: ast.AST, body: Body, twice: bool = True, shown: Value | None = None
) -> None:
    """Run `body` on the elements. `shown` is the iterable as the loop spells it."""
    if type(iterable) is Choice:
        known_somewhere = any(isinstance(option, (Sequence, Mapping)) for _, option in iterable.options)
        known_somewhere |= all(_is_own_iterable(option) for _, option in iterable.options)
        options = m.options(iterable)
        is_few = len(options) <= 2 or any(m.library.is_candidate(option) for _, option in options)
        is_few = is_few or any(_lists_classes(option) for _, option in options)
        is_few = is_few or inspection.only_sets_its_target(node)
        if known_somewhere and not m.exhausted and is_few:
            m.each(iterable, lambda option: for_each(m, option, node, body, twice))
            return None
    elif type(iterable) is Adapter and iterable.operator == "iter":
        return for_each(m, iterable.operands[0], node, body, twice, shown)
    elif type(iterable) is Adapter and iterable.operator == "enumerate":
        inner, start = iterable.operands
        return for_each(
            m, inner, node, lambda item: body(_numbered(m, start, item, node)), twice, shown or iterable
        )
    elif type(iterable) is Adapter and iterable.operator == "product" and type(node) is ast.For:
        return _nest(m, iterable.operands, [], node, body)
    elif isinstance(iterable, calls.Generator):
        return _drive(m, iterable, node, body)
    elif (own := _own_iterator(m, iterable, node)) is not iterable:
        return for_each(m, own, node, body, twice, shown)
    _announce(m, iterable, node)
    known = _known(m, iterable, node)
    if known is not None and twice and not known.exact and [guard for guard, _ in known.items] == [TRUE]:
        # In `data.split(n)`, or a list that a loop filled, one batch stands for any number.
        first = known.items[0][1]
        if (later := m.library.another_batch(first)) is not None:
            return _summarise(m, shown or iterable, node, body, lambda n: later if n else first, twice)
    if known is not None:
        return _unroll(m, shown or iterable, known, node, body)
    return _summarise(
        m, shown or iterable, node, body, lambda number: element(m, iterable, node, number), twice
    )


def _nest(m: Machine, iterables: tuple[Value, ...], chosen: list[Value], node: ast.AST, body: Body) -> None:
    """One loop within another, as `product` goes through them."""
    if not iterables:
        return body(m.sequence(node, "tuple", chosen))
    return for_each(m, iterables[0], node, lambda item: _nest(m, iterables[1:], [*chosen, item], node, body))


def _lists_classes(value: Value) -> bool:
    """As the `__dict__.items()` of a module does, which a script searches for its model."""
    return type(value) is Sequence and any(type(item) is Class for _, item in contents(value))


def _is_own_iterable(value: Value) -> bool:
    cls = getattr(value, "cls", None)
    return isinstance(value, calls.Generator) or (
        cls is not None and type(cls.lookup("__iter__")) is Function
    )


def _own_iterator(m: Machine, iterable: Value, node: ast.AST) -> Value:
    """What the project's own `__iter__` gives."""
    if not isinstance(iterable, Object) or iterable.cls is None or iterable.role is not None:
        return iterable
    method = iterable.cls.lookup("__iter__")
    if type(method) is not Function or m.frame.depth >= budgets.CALL_DEPTH:
        return iterable
    made = calls.call_with(m, method, [iterable], node)
    # One that leads back to itself by way of `iter` is not followed round again.
    return iterable if type(made) is Adapter and made.operands[:1] == (iterable,) else made


def _announce(m: Machine, iterable: Value, node: ast.AST, whole: bool = True) -> None:
    if type(iterable) is Choice:
        m.each(iterable, lambda option: _announce(m, option, node, whole))
    elif type(iterable) is Adapter:
        for operand in iterable.operands if iterable.operator != "repeat" else ():
            _announce(m, operand, node, whole)
    else:
        if type(iterable) is Sequence and iterable.kind == "generator" and iterable.role is None:
            m.library.generator(iterable)
        if iterable.role is not None:
            m.emit(Iterated(iterable.role, whole), node)


def take_next(m: Machine, iterator: Value, node: ast.AST) -> Value:
    _announce(m, iterator, node, whole=False)
    return element(m, iterator, node, None)


def _known(m: Machine, iterable: Value, node: ast.AST) -> Sequence | None:
    if type(iterable) is Sequence:
        return iterable if iterable.items or iterable.exact else None
    if type(iterable) is Mapping:
        return containers.pairs_of(m, iterable, node, "keys")
    if type(iterable) is Const and type(iterable.value) is str and len(iterable.value) <= _SPELLED_OUT:
        return m.sequence(node, "list", [Const(letter) for letter in iterable.value])
    if type(iterable) is Class and (members := enums.members(iterable)):
        return m.sequence(node, "list", members)
    if type(iterable) is Choice:
        return _known_choice(m, iterable, node)
    if type(iterable) is Adapter:
        return _known_adapter(m, iterable, node)
    if isinstance(iterable, Object) and iterable.role is not None:
        found = m.library.elements(iterable, node)
        return found if type(found) is Sequence else None
    return None


def _known_choice(m: Machine, choice: Choice, node: ast.AST) -> Sequence | None:
    """Lists of one length are one list of alternatives."""
    rows = [(guard, each.plain() if type(each) is Sequence else None) for guard, each in m.options(choice)]
    lists = [(guard, row) for guard, row in rows if row is not None]
    if len(lists) < len(rows) or len({len(row) for _, row in lists}) != 1:
        return None
    columns = ([(guard, row[at]) for guard, row in lists] for at in range(len(lists[0][1])))
    return m.sequence(node, "list", [m.merge(column) for column in columns])


def _known_adapter(m: Machine, adapter: Adapter, node: ast.AST) -> Sequence | None:
    if adapter.operator == "range":
        bounds = [constant(operand) for operand in adapter.operands]
        if all(isinstance(bound, int) and abs(bound) < 10**9 for bound in bounds) and bounds[2]:
            numbers = range(*bounds)
            indexed = len(numbers) <= _INDEXED_RANGE and (
                not isinstance(node, ast.For) or inspection.indexes_with_target(node, m.frame.source)
            )
            if len(numbers) <= 1 or indexed or (m.is_exact and _is_worth_unrolling(m, node, len(numbers))):
                return m.sequence(node, "list", [Const(number) for number in numbers])
        return None
    if adapter.operator != "zip":
        return None
    columns = [_known(m, operand, node) for operand in adapter.operands]
    known = [column for column in columns if column is not None]
    if not known:
        return None
    exact = all(column.plain() is not None for column in known)
    lengths = [len(column.items) for column in known]
    zipped = m.sequence(node, "list", [], exact)
    rows: list[tuple[Guard, Value]] = []
    for row in range(min(lengths) if exact or 0 in lengths else max(lengths)):
        guard, values = TRUE, []
        for operand, column in zip(adapter.operands, columns, strict=True):
            present, item = column.items[min(row, len(column.items) - 1)] if column else (TRUE, None)
            guard &= present
            values.append(item or element(m, operand, node, None))
        rows.append((guard, m.sequence(node, "tuple", values)))
    zipped.items = rows
    return zipped


def _room(m: Machine) -> int:
    """The passes that a loop may be unrolled to here."""
    return min(m.room.unrolled, m.room.nest // m.unrolled)


def _is_worth_unrolling(m: Machine, node: ast.AST, count: int) -> bool:
    """One that builds or runs layers is, and one over epochs is not."""
    is_short = count <= _room(m) and not m.exhausted
    return is_short and m.library.unrolls(_loop_words(m.frame.source, node), count)


def _loop_words(source: Source, node: ast.AST) -> set[str]:
    """What it calls, and the names in its header."""
    header = (getattr(node, field) for field in ("target", "iter") if hasattr(node, field))
    return mentions(source, node).callees.union(*(mentions(source, each).names for each in header))


def element(m: Machine, iterable: Value, node: ast.AST, number: int | None) -> Value:
    """An element for the first pass (0), a later one (1), or any (None)."""
    if type(iterable) is Choice and _is_text(iterable):
        # Only some recipes make sense, and we cannot tell which letters go together.
        letter = Object(node)
        letter.is_lost, letter.builtin = True, "str"
        return letter
    if type(iterable) is Choice:
        return m.fork(iterable, lambda option: element(m, option, node, number))
    if type(iterable) is Adapter:
        first = iterable.operands[0] if iterable.operands else NONE
        if iterable.operator == "range":
            rising = isinstance(constant(iterable.operands[2]), int) and constant(iterable.operands[2]) > 0
            return _counter(first if rising else NONE, number, node)
        if iterable.operator == "iter":
            return element(m, first, node, number)
        if iterable.operator == "repeat":
            return first
        if iterable.operator == "enumerate":
            return m.sequence(node, "tuple", [_counter(NONE, None, node), element(m, first, node, number)])
        return m.sequence(node, "tuple", [element(m, operand, node, number) for operand in iterable.operands])
    if type(iterable) is Sequence and len(iterable.items) == 1 and iterable.items[0][0] is TRUE:
        return iterable.items[0][1]
    if (own := _own_iterator(m, iterable, node)) is not iterable:
        _announce(m, own, node, whole=False)
        return element(m, own, node, number)
    if isinstance(iterable, calls.Generator):
        if (yielded := iterable.take(m)) is not None:
            return yielded
    elif type(iterable) is Sequence:
        escapes.escape(m, iterable, None)
    elif isinstance(iterable, Object):
        found = m.library.element(iterable, node) if iterable.role is not None else None
        if found is not None:
            return found
        method = iterable.cls and iterable.cls.lookup("__next__")
        if type(method) is Function:
            return _next_of_own(m, method, iterable, node)
    unknown = Object(node)
    unknown.operator, unknown.operands = "element", (iterable,)
    unknown.is_lost = not m.trains and _is_split_text(iterable)  # the words of a recipe, as its letters above
    return unknown


def _is_split_text(value: Value) -> bool:
    call = getattr(value, "call", None)
    return call is not None and call.name == "split" and type(constant(call.get(0))) is str


def _is_text(choice: Choice) -> bool:
    """A string on some path, such as a default, and nothing that we know better on any other."""
    options = [option for _, option in choice.options]
    return any(type(constant(each)) is str for each in options) and all(
        isinstance(each, Const) or (type(each) is Object and each.role is None and each.cls is None)
        for each in options
    )


def _next_of_own(m: Machine, method: Function, iterator: Object, node: ast.AST) -> Value:
    """Where it raises `StopIteration`, the loop ends and the program goes on."""
    start, raised = m.path, m.raised
    found = calls.call_with(m, method, [iterator], node)
    m.path, m.raised = start, raised
    return found


def _counter(start: Value, number: int | None, node: ast.AST) -> Counter:
    counter = Counter(node)
    least = constant(start)
    if isinstance(least, int):
        counter.least, counter.first = least + (number or 0), number == 0
        counter.is_any_pass = number is None
    return counter


def _numbered(m: Machine, start: Value, item: Value, node: ast.AST) -> Value:
    iteration = m.iteration
    assert iteration is not None
    index: Value
    if iteration.loop.summarised or iteration.loop.skips or not isinstance(constant(start), int):
        index = _counter(start, None if iteration.loop.once else min(iteration.number, 1), node)
        index.short_of = iteration.loop.rest_of if constant(start) == 0 else None
        begun = iteration.loop.begun
        if iteration.number and not m.path.implies(begun):
            index = m.merge([(~begun, _counter(start, 0, node)), (begun, index)])
    else:
        index = Const(constant(start) + iteration.number)
    return m.sequence(node, "tuple", [index, item])


def _pass(m: Machine, loop: Loop, body: Body, value: Callable[[], Value]) -> None:
    outer, later = m.iteration, m.in_later_pass
    m.iteration = Iteration(loop, loop.passes, outer, m.path, len(m.events))
    m.in_later_pass = later or (loop.summarised and loop.passes > 0)
    loop.passes += 1
    m.summarised += loop.summarised
    body(value())
    loop.end = len(m.events)
    m.iteration, m.in_later_pass = outer, later


def _summarise(
    m: Machine,
    iterable: Value | None,
    node: ast.AST,
    body: Body,
    make: Callable[[int | None], Value],
    twice: bool,
) -> None:
    if m.iteration is None and m.trains and m.takes_settings and isinstance(node, (ast.For, ast.While)):
        _take_as_reached(m, node)
    loop = Loop(m.site(node), iterable, True, len(m.events))
    # Past the budget a body still runs twice, but no longer inside the first pass of another loop.
    is_deep = m.in_later_pass and len([*m.iteration.nest()] if m.iteration else ()) >= m.room.repeated_loops
    loop.once = not twice or is_deep or (m.exhausted and m.iteration is not None)
    before = settling.Before(m)
    _pass(m, loop, body, lambda: make(None if loop.once else 0))
    if loop.once or m.path is FALSE:
        return
    if loop.decided_a_test or m.library.may_carry_over(m.events[loop.start :]):
        before = settling.Before(m)
        _pass(m, loop, body, lambda: make(1))
    if not m.is_exact and before.has_other_kinds_now():
        m.sight.unsettled.append((m.run, loop))


def _take_as_reached(m: Machine, node: ast.AST) -> None:
    """A lost test on the way to a loop over epochs, as of `config.eval_only`, does not make it dead."""
    lost = [atom for atom in m.path.atoms if atom.kind is AtomKind.LOST]
    if lost and m.library.is_epoch_loop(mentions(m.frame.source, node).words):
        m.sight.rests_on_settings = True
        for atom in lost:
            atom.kind, atom.origin = AtomKind.OPAQUE, atom.origin or node


def _unroll(m: Machine, iterable: Value, sequence: Sequence, node: ast.AST, body: Body) -> None:
    found = [(guard, item) for guard, item in sequence.items if (guard & m.path) is not FALSE]
    room = _room(m)
    of_layers = bool(found) and all(_holds_a_candidate(m, item) for _, item in found)
    if sequence.operator == "keys":
        of_layers = _holds_a_candidate(m, sequence.operands[0])
    if m.exhausted:
        room = 2 if m.unrolled == 1 else 1
    elif of_layers:
        room = max(room, budgets.CANDIDATES)
    loop = Loop(m.site(node), iterable, not sequence.exact, len(m.events))
    loop.once = len(found) == 1 and not sequence.exact
    loop.skips = any(guard is not TRUE for guard, _ in found)
    skipped: list[Value] = []
    if len(found) > max(room, 1) and not inspection.only_sets_its_target(node):
        loop.summarised = True
        kept = found[: max(room, 1) // 2]
        blurred = m.blur(skipped := [item for _, item in found[len(kept) :]])
        blurred.is_lost = True
        found = [*kept, (TRUE, blurred)]
    outer = m.unrolled
    m.unrolled *= max(min(len(found), 2 if of_layers else room if m.is_exact else budgets.UNROLLED_ITEMS), 1)
    rounds = m.rounds
    last_sure = max((at for at, (guard, _) in enumerate(found) if m.path.implies(guard)), default=0)
    loop.begun = FALSE if type(iterable) is Adapter else TRUE  # only `enumerate` asks
    for at, (guard, item) in enumerate(found):
        loop.rest_of = sequence if at < last_sure else None
        if type(iterable) is Adapter and loop.passes >= _PASSES_THAT_TELL <= m.rounds - rounds:
            break
        start = m.path
        entered = m.path = start & guard
        if entered is not FALSE:
            _pass(m, loop, body, lambda item=item: item)  # type: ignore[misc]
        loop.begun |= guard
        m.path = start if m.path is entered else m.path | (start & ~guard)
    m.unrolled = outer
    if skipped and sequence.operator in ("keys", "items"):
        forgetting.forget_skipped_entries(m, sequence, skipped, loop.start)


def _holds_a_candidate(m: Machine, item: Value) -> bool:
    return any(m.library.is_candidate(part) for _, part in contents(item, depth=1))


def _drive(m: Machine, generator: calls.Generator, node: ast.AST, body: Body) -> None:
    """Run the loop's body at each `yield`, so that the two interleave as they really do."""
    loop = Loop(m.site(node), generator, True, len(m.events))
    loop.once = True
    start, left = m.path, FALSE

    def at_yield(value: Value) -> None:
        nonlocal left
        before = m.path
        if loop.passes < 3 or not m.exhausted:
            _pass(m, loop, body, lambda: value)
        left |= before & ~m.path

    generator.resume(m, at_yield)
    m.path = start & ~left
    if not loop.passes:
        _summarise(m, generator, node, body, lambda _: Object(node), twice=True)
