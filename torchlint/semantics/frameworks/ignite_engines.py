"""Ignite's `Engine`, where the function for one batch is the project's own."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from torchlint.interp import calls, names, parameters
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.values import NONE, Bound, Call, Const, Function, Object, Role, Value, constant
from torchlint.semantics.frameworks import framework_objects, programs
from torchlint.semantics.frameworks.behaviours import result_of
from torchlint.semantics.registry import function, method, observer, protocol
from torchlint.semantics.state import TorchState

_MOMENTS = (
    "STARTED", "EPOCH_STARTED", "ITERATION_STARTED", "ITERATION_COMPLETED", "EPOCH_COMPLETED", "COMPLETED",
)  # fmt: skip
_ONLY_LISTENING = ("attach", "add_event_handler")
_DECORATOR = "<ignite>.on"


class _Handler(NamedTuple):
    guard: Guard
    moment: str
    """Empty for an event that we cannot place, such as one of the project's. It may come at any moment."""
    is_filtered: bool
    """As `Events.EPOCH_COMPLETED(every=5)` is."""
    callee: Value
    given: Call


class Engine(Role):
    def __init__(self, step: Value) -> None:
        self.step = step
        self.handlers: tuple[_Handler, ...] = ()


@observer("ignite.engine.Engine", "ignite.engine.engine.Engine")
def _build(s: TorchState, call: Call) -> Value | None:
    step = call.get(0, "process_function")
    if not isinstance(step, (Function, Bound)) or not s.m.may_guess:
        return None
    s.m.sight.rests_on_settings = True  # a library's handlers are taken to do nothing unless given the means
    return Engine(step).attach(result_of(call)).value


@method(Engine, "add_event_handler")
def _add_handler(s: TorchState, engine: Engine, call: Call) -> Value:
    event, callee = call.get(0, "event_name"), call.get(1, "handler")
    if event is None or callee is None:
        return calls.unseen(s.m, call, engine.value)
    made = event.call if isinstance(event, Object) else None
    owner, _, name = (made.name if made else getattr(event, "name", "")).rpartition(".")
    moment = name if owner.endswith(".Events") and name in _MOMENTS else ""
    keywords = {key: each for key, each in call.keywords.items() if key not in ("event_name", "handler")}
    handler = _Handler(s.m.path, moment, made is not None, callee, call.with_args(call.args[2:], keywords))
    s.m.change(engine, "handlers", (*engine.handlers, handler))
    return Object(call.node)


@method(Engine, "on")
def _decorator(s: TorchState, engine: Engine, call: Call) -> Value:
    return Bound(names.external(s.m, _DECORATOR), [engine.value, *call.args], call.keywords)


@function(_DECORATOR)
def _decorate(s: TorchState, call: Call) -> Value:
    engine, *given, callee = call.args
    calls.call_method(s.m, engine, "add_event_handler", call.with_args([*given[:1], callee, *given[1:]]))
    return callee


@method(Engine, "run")
def _run(s: TorchState, engine: Engine, call: Call) -> Value:
    data, epochs = call.get(0, "data") or Object(call.node), call.get(1, "max_epochs") or NONE
    if constant(epochs, ...) is None:
        epochs = programs.option(call) if call.open_keywords or "max_iters" in call.keywords else Const(1)
    start = s.m.path
    programs.run(s, "ignite", "run", [engine.value, engine.step, data, epochs], call)
    s.m.path = start
    return Object(call.node)


@programs.primitive
def _fire(s: TorchState, call: Call) -> Value:
    m, (engine, moment), start = s.m, call.args, s.m.path
    assert isinstance(engine.role, Engine)
    for handler in engine.role.handlers:
        if handler.moment in ("", constant(moment)):
            kind = AtomKind.OPAQUE if handler.moment else AtomKind.LOST
            is_sure = handler.moment and not handler.is_filtered
            m.path = start & handler.guard & (TRUE if is_sure else m.space.fresh(kind, handler.given.node))
            if m.path is not FALSE:
                m.each(handler.callee, partial(_call_handler, s, engine, handler.given))
            m.path = start
    return NONE


def _call_handler(s: TorchState, engine: Value, given: Call, callee: Value) -> None:
    """The project's gets the engine first, if it has room for it."""
    whole = given.with_args([engine, *given.args])
    takes_it = isinstance(callee, (Function, Bound)) and not parameters.refuses(callee, whole)
    calls.invoke(s.m, callee, whole if takes_it else given.with_args(given.args))


@protocol(Engine, "escaped")
def _escaped(s: TorchState, engine: Engine, call: Call | None) -> None:
    """Unseen code may run it, unless that is a metric or a progress bar which asks to be told."""
    if call is not None and call.name not in _ONLY_LISTENING and not s.memo.get(("handed over", engine)):
        s.memo["handed over", engine] = True  # its functions may hold it in turn
        framework_objects.hand_over(s, [engine.step, *(each.callee for each in engine.handlers)], call)
        s.memo["handed over", engine] = False
