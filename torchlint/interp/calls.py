"""Calls. Functions whose source we have are inlined; one past a budget is an unseen call."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from torchlint.interp import (
    attributes,
    budgets,
    containers,
    decorators,
    escapes,
    expressions,
    forgetting,
    inspection,
    instances,
    items,
    loops,
    machine,
    names,
    parameters,
    python,
    repeats,
    statements,
    type_hints,
)
from torchlint.model.core.events import UnseenCall
from torchlint.model.core.facts import Entry
from torchlint.model.core.guards import FALSE, AtomKind, Guard
from torchlint.model.core.settings import has_settings, readings
from torchlint.model.core.sight import Entered
from torchlint.model.core.sites import Site
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Choice,
    Class,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Scope,
    Sequence,
    Unit,
    Value,
    constant,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


class Generator(Object):
    """A generator that has not started. It runs when a loop or a `with` consumes it."""

    def __init__(self, function: Function, call: Call) -> None:
        self.node = call.node
        self.function = function
        self.arguments = call
        self.started = False
        self.first: Value | None = None

    def resume(self, m: Machine, consume: Callable[[Value], None]) -> None:
        if not can_inline(m, self.function, self.arguments):
            unseen(m, self.arguments, self.function)
            skip(m, self.function, self.arguments)
            return
        consumer = m.frame

        def at_yield(value: Value) -> None:
            producer, m.frame = m.frame, consumer
            consume(value)
            m.frame = producer

        self.started = True
        run_body(m, self.function, self.arguments, at_yield)

    def take(self, m: Machine) -> Value | None:
        """For `next`. The body runs whole at the first call, and its first batch stands for the others."""
        if self.started:
            return self.first and m.library.another_batch(self.first)
        start, yielded = m.path, list[Value]()
        self.resume(m, yielded.append)
        m.path = start
        self.first = yielded[0] if yielded else None
        batch = self.first and m.library.another_batch(self.first)
        for value in yielded if batch is None else ():
            escapes.escape(m, value, None)
        return batch and self.first


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    function = node.func
    if type(function) is ast.Attribute:
        receiver = expressions.evaluate(m, function.value)
        call = arguments(m, node)
        return call_method(m, receiver, function.attr, call) if m.path is not FALSE else NONE
    callee = expressions.evaluate(m, function)
    call = arguments(m, node)
    return invoke(m, callee, call) if m.path is not FALSE else NONE


def arguments(m: Machine, node: ast.Call) -> Call:
    frame = m.frame
    args: list[Value] = []
    call = Call(Site(frame.source, node, frame.site), args, {})
    for argument in node.args:
        if type(argument) is not ast.Starred:
            args.append(expressions.evaluate(m, argument))
            continue
        spread = loops.collect(m, expressions.evaluate(m, argument.value), argument)
        known = spread.plain()
        if known is None:
            call.open_args = True
            call.spread = (len(args), spread)
        args += [spread] if known is None else known
    for keyword in node.keywords:
        value = expressions.evaluate(m, keyword.value)
        if keyword.arg is not None:
            call.keywords[keyword.arg] = value
        else:
            is_first = not call.open_keywords
            _spread_keywords(m, call, value)
            call.optional = _optional_entries(m, value) if is_first and call.open_keywords else None
    return call


def _optional_entries(m: Machine, spread: Value) -> dict[str, Entry] | None:
    if type(spread) is not Mapping or spread.is_open or spread.given is not None:
        return None
    if not all(isinstance(key, str) for key in spread.entries):
        return None
    entries = spread.entries.items()
    return {str(key): each for key, each in entries if each[2] is None and not m.path.implies(each[0])}


def _spread_keywords(m: Machine, call: Call, value: Value) -> None:
    if type(value) is Choice and all(type(option) is Mapping for _, option in m.options(value)):
        joined = containers.new_mapping(m, call.node)
        containers.update(m, joined, value, call.node)
        value = joined
    if type(value) is not Mapping or (value.given is not None and not value.entries):
        call.open_keywords = True
        if m.takes_settings and isinstance(value, Object) and has_settings(value):
            _spread_settings(m, call, value)
        if value.role is not None or type(value) is Choice:
            call.keywords["**"] = value
        return
    call.open_keywords |= value.is_open
    for key, entry in value.entries.items():
        found = m.read(entry)
        if not isinstance(key, str) or not (entry[2] is not None or m.path.implies(entry[0])):
            call.open_keywords = True
            if found is not None and not isinstance(found, Const):
                call.keywords[f"**{key if isinstance(key, str) else ''}"] = found
        elif found is not None:
            call.keywords[key] = found


def _spread_settings(m: Machine, call: Call, config: Object) -> None:
    """What it leaves out stays unknown, since the user may add it."""
    for guard, data in readings(config):
        for key in data if isinstance(data, dict) and guard.meets(m.path) else ():
            if isinstance(key, str) and key not in call.keywords:
                m.sight.rests_on_settings = True
                call.keywords[key] = items.read(m, config, Const(key), call.node)


def call_with(m: Machine, callee: Value, args: list[Value], node: ast.AST) -> Value:
    return invoke(m, callee, Call(m.site(node), args, {}))


def invoke(m: Machine, callee: Value, call: Call) -> Value:
    if type(callee) is Choice:
        return _invoke_each(m, callee, call)
    call.callee = callee
    if type(callee) is Function:
        return _call_function(m, callee, call)
    if type(callee) is Bound:
        bound = call.with_args([*callee.args, *call.args])
        if callee.keywords:
            bound.keywords = {**callee.keywords, **call.keywords}
        if call.spread is not None:
            bound.spread = (call.spread[0] + len(callee.args), call.spread[1])
        return invoke(m, callee.function, bound)
    if type(callee) is Class:
        return instances.instantiate(m, callee, call)
    if not isinstance(callee, Object):
        return unseen(m, call, None)
    if callee.role is None:
        if type(callee) is External:
            call.name = callee.name
            known = m.library.call_external(callee, call) or python.call(m, callee.name, call)
            if known is not None:
                return known
        if callee.owner is not None and isinstance(callee.key, str):
            return _call_unseen_method(m, callee.owner, callee.key, call, callee)
    method = callee.cls.lookup("__call__") if callee.cls else None
    if type(method) is Function:
        return invoke(m, Bound(method, [callee]), call)
    if method is not None and type(method) is not External:  # assigned, to something that we cannot run
        return unseen(m, call, callee)
    return m.library.call_object(callee, call) or unseen(m, call, None)


def _invoke_each(m: Machine, callee: Choice, call: Call) -> Value:
    present = attributes.without_none(m, callee)
    if type(present) is Choice and len(present.options) > 2:
        # A module that is searched by name also holds helpers, which this call would only make raise.
        fitting = [(guard, each) for guard, each in m.options(present) if not parameters.refuses(each, call)]
        if not fitting:
            return unseen(m, call, None)
        if len(fitting) < len(m.options(present)):
            m.path &= reduce(or_, (guard for guard, _ in fitting))
            present = m.merge(fitting)
    return m.fork(present, lambda option: invoke(m, option, call.with_args(call.args)))


def _call_method_of_each(m: Machine, receiver: Choice, name: str, call: Call) -> Value:
    present = attributes.having(m, receiver, name)
    together = m.library.call_on_choice(present, name, call) if type(present) is Choice else None
    return together or m.fork(present, lambda option: call_method(m, option, name, call.with_args(call.args)))


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    call.name = name
    if name == "__dir__" and all(type(each) is Unit for _, each in m.options(receiver)):
        return call_with(m, names.external(m, "builtins.dir"), [receiver], call.node)
    if type(receiver) is Choice:
        return _call_method_of_each(m, receiver, name, call)
    if type(receiver) is External and receiver.role is None:
        return invoke(m, attributes.read(m, receiver, name, call.node), call)
    if not isinstance(receiver, Object):
        # A constant may stand for a member of an enumeration, which has methods of its own.
        is_constant = isinstance(receiver, Const) and (
            receiver.value is None or hasattr(receiver.value, name)
        )
        return containers.call_method(m, receiver, name, call) if is_constant else unseen(m, call, None)
    is_container = type(receiver) is Sequence or type(receiver) is Mapping or receiver.builtin == "str"
    if is_container and name not in (receiver.attributes or ()) and name not in ("_asdict", "_replace"):
        return containers.call_method(m, receiver, name, call)
    found = attributes.stored(m, receiver, name, call.node)
    if found is not None:
        return invoke(m, found, call)
    if isinstance(receiver, attributes.Super):
        instance = receiver.instance
        if not isinstance(instance, Object):
            return unseen(m, call, None)
        if name == "__init__" and instances.fill_inherited_record(m, instance, receiver.after, call):
            return NONE
        return _call_unseen_method(m, instance, name, call, None)
    if type(receiver) is Unit or attributes.delegates(m, receiver):
        return invoke(m, attributes.read(m, receiver, name, call.node), call)
    return _call_unseen_method(m, receiver, name, call, receiver.parts.get(name) if receiver.parts else None)


def _call_unseen_method(m: Machine, receiver: Object, name: str, call: Call, member: Object | None) -> Value:
    """`member` is what reading the attribute gave, if anything did."""
    if member is not None and member.role is not None:
        return invoke(m, member, call)
    if type(member) is not External:
        call.name, call.callee = name, member
    known = m.library.call_method(receiver, name, call) or python.call_method(m, receiver, name, call)
    return known or unseen(m, call, receiver)


def unseen(m: Machine, call: Call, receiver: Value | None) -> Object:
    """A call that we cannot follow."""
    result = Object(call.node)
    result.call = call
    if receiver is not None:
        result.taken_from = receiver
    if m.library.call_unseen(call, receiver, result):
        m.emit(UnseenCall(call, receiver, result), call.site)
        for value in call.values():
            escapes.escape(m, value, call)
        if type(receiver) is Function:
            escapes.escape(m, receiver, call)
    return result


def skip(m: Machine, function: Function, call: Call) -> None:
    """The function is called, and the walk keeps out of it."""
    m.sight.skipped.append(function)
    if m.frame.depth >= budgets.CALL_DEPTH:
        m.too_deep.add(function.definition)
    leaves_a_shell = function.name == "__init__" and any(map(m.library.is_layer, call.args[:1]))
    if function.definition not in m.walked or leaves_a_shell or m.library.does_training(function):
        m.lose_sight(call.site, "budget", function.name)
    forgetting.forget_writes(m, function, call)


def can_inline(m: Machine, function: Function, call: Call) -> bool:
    if m.frame.depth >= budgets.CALL_DEPTH:
        return False
    is_new = function.scope.unit is m.unit and function.definition not in m.visited
    if m.exhausted and not (is_new or _drives_the_run(m, call) or _costs_next_to_nothing(m, function)):
        return False
    return not repeats.tally(m, function, call).is_spent(call) and not repeats.recurses(m, function, call)


def _costs_next_to_nothing(m: Machine, function: Function) -> bool:
    return (
        m.trains and not (m.is_exact or m.is_full) and inspection.only_picks_or_switches(function.definition)
    )


def _drives_the_run(m: Machine, call: Call) -> bool:
    """A trainer's methods, and functions that get a loader or an optimizer, go on for longer than models."""
    if m.is_exact or m.is_full or m.step_limit != m.run_limit or m.spent > m.run_limit + budgets.RUN_STEPS:
        return False
    given = (option for value in call.values() for _, option in m.options(value))
    return any(
        (getattr(value, "cls", None) is not None and value.role is None)
        or (m.library.is_candidate(value) and not m.library.is_layer(value))
        for value in given
    )


def _call_function(m: Machine, function: Function, call: Call) -> Value:
    source = function.scope.unit.source
    assert source is not None
    if (wrapper := decorators.decorated(m, function)) is not function:
        return invoke(m, wrapper, call)
    if inspection.is_generator(function.definition, source):
        return Generator(function, call)

    def run() -> Value:
        is_abstract = inspection.is_abstract(function.definition, source)
        if not is_abstract and can_inline(m, function, call):
            if not m.trains and source is not m.source and m.frame.source is m.source:
                with m.allowance(budgets.FACTORY_STEPS if m.in_factory else budgets.STEPS_ELSEWHERE):
                    return run_body(m, function, call, None)
            return run_body(m, function, call, None)
        receiver = call.args[0] if call.args and function.owner_class else None
        call.name = function.name
        if m.trains and m.takes_settings and not is_abstract:
            m.sight.rests_on_settings = True  # what it hands on to other files is guessed from names
            call.inner_names = forgetting.names_within(function, receiver)
        if isinstance(receiver, Object) and m.library.keeps_to_itself(receiver, function):
            escapes.escape_holdings(m, receiver, call)
            result = unseen(m, call.with_args(call.args[1:]), receiver)
        else:
            result = unseen(m, call, function)
        if not is_abstract:
            skip(m, function, call)
            result.is_lost = True
        return result

    if not function.is_cached:
        return m.library.call_function(function, call, run)
    return _remembered(m, function, call, lambda: m.library.call_function(function, call, run))


def _remembered(m: Machine, function: Function, call: Call, run: Callable[[], Value]) -> Value:
    key = (*(constant(each, each) for each in call.values()), *call.keywords)
    known = m.results.get((function.definition, key))
    if known is not None and m.path.implies(known[0]):
        earlier: Value = known[1]
        return earlier
    start, result = m.path, run()
    m.journal.append((m.results, (function.definition, key), known))
    m.results[function.definition, key] = (start, result, None)
    return result


def run_body(
    m: Machine, function: Function, call: Call, on_yield: Callable[[Value], None] | None, entry: bool = False
) -> Value:
    tally, spent, first = repeats.tally(m, function, call), m.spent, len(m.events)
    m.walked.add(function.definition)
    trained = m.updates + m.backward_passes
    result = _run_body(m, function, call, on_yield, entry)
    if m.updates + m.backward_passes > trained:
        tally.least = budgets.REPEATED_UPDATES
    tally.add(m.spent - spent, tally.is_plain and m.library.concerns(m.events[first:]), result)
    return result


def _run_body(
    m: Machine, function: Function, call: Call, on_yield: Callable[[Value], None] | None, entry: bool
) -> Value:
    node, home = function.definition, function.scope
    assert home.unit.source is not None
    caller, start, first = m.frame, m.path, len(m.events)
    first_write, updates = len(m.journal), m.updates
    frame = m.frame = machine.Frame(home.unit.source, home, None if entry else call.site, caller)
    frame.function, frame.on_yield = function, on_yield
    frame.receiver = call.args[0] if call.args else None
    if not m.run.hypothetical:
        m.visited.add(node)
    m.sight.entered.append(Entered(function, call, m.run, entry))
    exits = []
    for decorator in function.decorators or ():
        if (leave := m.library.enter(decorator, node)) is not None:
            exits.append(leave)
    scope = Scope(home, home.unit, start, m.epoch)
    parameters.bind(m, function, call, scope)
    frame.scope = scope
    if isinstance(node, ast.Lambda):
        m.steps += 1
        result = expressions.evaluate(m, node.body)
        frame.returns.append((m.path, result))
    else:
        statements.execute(m, node.body)
        if m.path is not FALSE:
            frame.returns.append((m.path, NONE))
    after = FALSE
    for path, _ in frame.returns:
        after = path if after is FALSE else after | path
    m.path = start
    while exits:
        exits.pop()()
    m.frame = caller
    if not frame.returns:
        # It raised on every path. Our picture of its arguments is more likely wrong than the program,
        # unless it trained first and then left the process.
        return NONE if entry or m.updates > updates else unseen(m, call, None)
    is_tangled = after is not start and _is_worth_forgetting(m, frame, start, after, first)
    m.path = start if is_tangled and on_yield is None else after
    if m.path is not after:
        m.widen_writes(first_write, after)
        m.library.path_widened(m.events[first:], after)
    if len(frame.returns) == 1:
        result = frame.returns[0][1]
    else:
        result = m.merge([(path.given(after), value) for path, value in frame.returns])
    returns = getattr(node, "returns", None)
    return (
        type_hints.applied(m, result, returns, home, not getattr(result, "hint", ""))
        if returns and on_yield is None
        else result
    )


def _is_worth_forgetting(m: Machine, frame: machine.Frame, start: Guard, returned: Guard, first: int) -> bool:
    """The conditions under which a call does not raise would stay in every later guard."""
    if len(returned.atoms) > len(start.atoms) + budgets.PATH_GROWTH:
        return True
    kinds = {atom.kind for atom in returned.atoms - start.atoms}
    if kinds != {AtomKind.OPAQUE}:
        return AtomKind.LOST in kinds  # it would hide all that follows
    # A logger that refuses odd arguments decides nothing.
    return all(value is NONE for _, value in frame.returns) and not m.library.concerns(m.events[first:])
