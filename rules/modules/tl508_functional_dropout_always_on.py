"""Dropout in a module that does not follow the module's mode."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from torchlint.api import (
    DropoutApplied,
    Finding,
    Fix,
    Module,
    ModuleCalled,
    Related,
    Site,
    Trace,
    calls,
    constant,
    edits,
    finding_at,
    guesses,
    mentions,
    rule,
    telling_name,
)

from ..shared import layer_kinds

_ON_BY_DEFAULT_SINCE = (1, 0, 0)


@rule("TL508", "functional-dropout-always-on", "error")
def check(trace: Trace) -> Iterator[Finding]:
    events = trace.all(DropoutApplied, hypothetical=True)
    seen_in_eval = {
        event.site.node for event in events if not event.run.hypothetical and event.guard & event.in_eval_mode
    }
    done = set()
    for event in events:
        node = event.site.node
        if event.module is None or not isinstance(node, ast.Call):
            continue
        is_attention = event.call.name.endswith("attention")
        if not (
            _has_own_rate(event, node, seen_in_eval) if is_attention else calls.omits(node, "training", 2)
        ):
            continue
        frames = _frames_of_method(event.site)
        if (node, frames[-1].node) in done or constant(event.rate, True) == 0:
            continue
        done.add((node, frames[-1].node))
        if _is_meant(frames, event.module, node in seen_in_eval):
            continue
        never = event.call.name.endswith("alpha_dropout") or trace.target < _ON_BY_DEFAULT_SINCE
        damage = "never drops anything, even in training" if never else "keeps dropping after `eval()`"
        message = (
            f"`{calls.last_name(node.func)}` without `training=` {damage}; pass `training=self.training`"
        )
        related = [Related(frame, "the module calls it here") for frame in frames[1:]]
        if is_attention:
            message = (
                "attention keeps dropping after `eval()`; pass a `dropout_p` of 0 unless `self.training`"
            )
        yield from finding_at(trace, event.site, message, related, _pass_mode(event.site, node))
    yield from _new_dropout_layers(trace)


def _rate(call: ast.Call) -> ast.expr | None:
    is_attention = calls.last_name(call.func).endswith("attention")
    return calls.argument(call, *(("dropout_p", 4) if is_attention else ("p", 1)))


def _has_own_rate(event: DropoutApplied, call: ast.Call, seen_in_eval: set[ast.AST]) -> bool:
    """One that a caller passes in may be zero whenever that caller evaluates."""
    rate, source = _rate(call), event.site.source
    names = (node for node in ast.walk(rate or call) if isinstance(node, ast.Name) and node.id != "self")
    is_passed = any(isinstance(binder, ast.arg) for node in names for binder in source.binders(node.id, node))
    return rate is not None and (not is_passed or call in seen_in_eval)


def _new_dropout_layers(trace: Trace) -> Iterator[Finding]:
    """`nn.Dropout(p)(x)` is functional dropout by another spelling: a new layer is in training mode."""
    for call in trace.all(ModuleCalled):
        layer, forward = call.module, call.module.built_in
        if forward is None or layer.built is None or layer.parents or "Dropout" not in layer.layer:
            continue
        site = layer.built.site
        if call.in_train_mode.implies(call.in_eval_mode) or not layer_kinds.mode_effect(layer):
            continue
        if not _is_meant(_frames_of_method(call.site), forward.module, False):
            message = (
                f"a new `{layer.layer}` is in training mode, so it keeps dropping after `eval()`; "
                "build it in `__init__`"
            )
            yield from finding_at(trace, site, message, [Related(call.site, "it is used here")])


def _frames_of_method(site: Site) -> list[Site]:
    """From the call out to the method that made it."""
    frames = []
    for frame in site.stack():
        frames.append(frame)
        if any(isinstance(node, ast.ClassDef) for node in frame.source.ancestors(frame.node)):
            break
    return frames


def _is_meant(frames: list[Site], module: Module, seen_in_eval: bool) -> bool:
    """It is Monte Carlo dropout, or something other than its argument switches it off."""
    callers = list(frames[-1].stack())[1:3]
    for frame in [*frames, *callers]:
        function = frame.function
        if function is None:
            continue
        owner = frame.source.parent(function)
        if frame in callers and not (isinstance(owner, ast.ClassDef) and function.name != "__init__"):
            continue
        if frame in frames and guesses.DROPS_ON_PURPOSE.fits(f"{getattr(owner, 'name', '')}_{function.name}"):
            return True
        if function.name == "__init__" or (
            frame is frames[-1]
            and (guesses.LOSS_METHOD.fits(function.name) or function.name == "training_step")
        ):
            return True
        if function.name == "forward" and _is_on_request(frame, function):
            return True
        for switch in _switches(frame, function, frame is frames[0]):
            if _may_follow_mode(frame, switch, function, module, seen_in_eval):
                return True
    return False


def _is_on_request(frame: Site, function: ast.FunctionDef) -> bool:
    """Under `if perturb:`, for an argument that is off unless the training loop asks for it."""
    defaults = calls.defaults(function.args).items()
    flags = {argument.arg for argument, default in defaults if calls.literal(default) is False}
    around = [frame.node, *frame.source.ancestors(frame.node)]
    return any(
        isinstance(outer, ast.If) and inner in outer.body and getattr(outer.test, "id", "") in flags
        for inner, outer in pairwise(around)
    )


def _switches(frame: Site, function: ast.FunctionDef, is_dropout: bool) -> Iterator[ast.expr]:
    """The expressions that decide whether the call happens, and its rate."""
    for node in ast.walk(function):
        if isinstance(node, (ast.If, ast.IfExp)) and node.lineno <= frame.line:
            around = node in frame.source.ancestors(frame.node)
            if around or any(isinstance(inner, (ast.Return, ast.Continue)) for inner in ast.walk(node)):
                yield node.test
    rate = _rate(frame.node) if is_dropout and isinstance(frame.node, ast.Call) else None
    if rate is not None:
        yield rate
    if not is_dropout and isinstance(frame.node, ast.Call):
        # A caller on the way may have set the rate to zero.
        passed = (*frame.node.args, *(each.value for each in frame.node.keywords))
        yield from (each for each in passed if guesses.DROPOUT_SWITCH.fits(getattr(each, "id", "")))


def _may_follow_mode(
    frame: Site, switch: ast.expr, function: ast.FunctionDef, module: Module, seen_in_eval: bool
) -> bool:
    source = frame.source
    for node in ast.walk(switch):
        name = telling_name(source, node)
        if name in ("training", "is_grad_enabled", "requires_grad", "volatile"):
            return True
        if isinstance(node, ast.Attribute) and calls.last_name(node.value) == "self":
            cls = module.value.cls
            if cls is not None and hasattr(cls.lookup(name), "definition"):
                return True
            if layer_kinds.is_reassigned(frame, name) or (guesses.MODE.fits(name) and not seen_in_eval):
                return True
        elif guesses.MODE.fits(name):
            return True
        elif isinstance(node, ast.Name) and name != "self":
            for binder in source.binders(node.id, node):
                if isinstance(binder, ast.arg):
                    if function.name == "forward" and guesses.DROPOUT_SWITCH.fits(name):
                        return True
                elif function in source.ancestors(binder) and _comes_from_mode(frame.at(binder), function):
                    return True
    return False


def _comes_from_mode(binder: Site, function: ast.FunctionDef) -> bool:
    """Whether a variable is set from, or under a test of, something that may be the mode."""
    source = binder.source
    value = getattr(binder.statement, "value", None)
    tests = [node.test for node in source.ancestors(binder.node) if isinstance(node, ast.If)]
    read = [node for expression in (value, *tests) if expression for node in ast.walk(expression)]
    variables = any(isinstance(node, ast.Name) and node.id != "self" for node in read)
    return any(guesses.MODE.fits(telling_name(source, node)) for node in read) or (
        variables and "training" in mentions(source, function).attributes
    )


def _pass_mode(site: Site, call: ast.Call) -> Fix | None:
    function = site.function
    if function is None or [first.arg for first in function.args.args[:1]] != ["self"]:
        return None
    if calls.last_name(call.func).endswith("attention") and (rate := _rate(call)) is not None:
        return Fix(
            "Drop only in training", [edits.Replace(rate, "$p if self.training else 0.0", {"p": rate})]
        )
    return Fix("Pass `training=self.training`", [edits.SetKeyword(call, "training", "self.training")])
