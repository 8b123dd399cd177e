"""Functions that run in another process or thread, under a launcher, or on a signal."""

from __future__ import annotations

from torchlint.interp import calls, forgetting, loops
from torchlint.knowledge import guesses
from torchlint.knowledge.harmless import is_harmless
from torchlint.model.core.values import Bound, Call, Counter, External, Function, Object, Value
from torchlint.semantics.registry import function, unseen
from torchlint.semantics.state import TorchState

_PACKAGES = ("torch.multiprocessing", "multiprocessing")


def _index(counter: Counter) -> Object:
    index = Object(counter.node)
    index.builtin, index.hint, index.variable = "number", counter.hint, counter.variable
    return index


def _start(
    s: TorchState, call: Call, target: Value | None, first: list[Value], rest: Value | None
) -> Value | None:
    if not isinstance(target, (Function, Bound)):
        return None
    m, start = s.m, s.m.path
    started = Call(call.site, first, {})
    if rest is not None:
        spread = loops.collect(m, rest, call.node)
        known = spread.plain()
        if known is None:
            started.open_args, started.spread = True, (len(first), spread)
        started.args = [*first, *([spread] if known is None else known)]
    # Each process gets its own value of the loop's index, so no pass may stand for the first alone.
    started.args = [_index(value) if isinstance(value, Counter) else value for value in started.args]
    started.open_keywords = call.open_keywords or "kwargs" in call.keywords
    calls.invoke(m, target, started)
    m.path = start
    return Object(call.node)


@function(
    "torch.multiprocessing.spawn",
    "torch.multiprocessing.spawn.spawn",
    "torch.multiprocessing.start_processes",
)
def _spawn(s: TorchState, call: Call) -> Value | None:
    rank = Object(call.node)
    rank.builtin, rank.hint = "number", "rank"
    return _start(s, call, call.get(0, "fn"), [rank], call.get(1, "args"))


@function(*(f"{package}.Process" for package in _PACKAGES))
def _process(s: TorchState, call: Call) -> Value | None:
    return _start(s, call, call.get(1, "target"), [], call.get(3, "args"))


@function("threading.Thread")
def _thread(s: TorchState, call: Call) -> Value | None:
    """When it really runs is not known, so no safe fix may rest on this order."""
    s.m.sight.rests_on_settings |= s.m.may_guess
    return _process(s, call) if s.m.may_guess else None


@function("signal.signal", "atexit.register")
def _handler(s: TorchState, call: Call) -> Value | None:
    """It does not run amid an ordinary run. The flags that it sets may still end a loop."""
    handlers = [each for each in call.values() if isinstance(each, Function)]
    if not handlers or not s.m.may_guess:
        return None
    s.m.sight.rests_on_settings = True
    forgetting.forget_writes(s.m, handlers[0], None)
    return Object(call.node)


@unseen
def _launch(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """As `retry_call(trainer.train)`, where a step is seen. It is a guess, so no safe fix may rest on it."""
    is_launcher = isinstance(call.callee, External) and not is_harmless(call.name)
    if is_launcher and guesses.CALLS_ITS_ARGUMENT.fits(call.name.rpartition(".")[2]) and len(call.args) == 1:
        target = call.args[0]
        if isinstance(target, (Function, Bound)) and s.m.takes_settings:
            s.m.sight.rests_on_settings = True
            started, start, updates = Call(call.site, [], {}), s.m.path, s.m.updates
            started.open_keywords = True
            calls.invoke(s.m, target, started)
            s.m.path = start
            return False if s.m.updates > updates else None
    return None
