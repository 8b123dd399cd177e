"""`no_grad` and its kin."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import conditions
from torchlint.knowledge import guesses
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.values import NONE, YES, Call, Class, External, Function, Object, Role, Value
from torchlint.semantics.registry import context, function, method
from torchlint.semantics.state import TorchState
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

_SWITCHING_NOTHING = ("contextlib.nullcontext", "contextlib.contextmanager", "contextlib.asynccontextmanager")


class GradMode(Role):
    """A context manager. Where neither guard holds, it leaves the mode alone."""

    def __init__(self, on: Guard, off: Guard) -> None:
        self.on = on
        self.off = off


def switch(s: TorchState, on: Guard, off: Guard) -> Callable[[], None]:
    """Set the mode until the returned function is called."""
    before = s.grad_enabled
    s.m.change(s, "grad_enabled", (before | on) & ~off)
    return lambda: s.m.change(s, "grad_enabled", before)


@function("torch.no_grad", "torch.enable_grad", "torch.set_grad_enabled", "torch.inference_mode")
def _manager(s: TorchState, call: Call) -> Value:
    m = s.m
    flag = (
        TRUE
        if call.name.endswith(("no_grad", "enable_grad"))
        else conditions.truth(m, call.get(0, "mode") or YES, call.node)
    )
    if call.name.endswith(("no_grad", "inference_mode")):
        return GradMode(~flag, flag).attach(Object(call.node)).value
    if call.name.endswith("set_grad_enabled"):
        user = call.site.source.parent(call.node)
        if isinstance(user, ast.Expr):
            switch(s, m.path & flag, m.path & ~flag)
        elif isinstance(user, ast.Assign):  # it acts at once, but a `with` may yet undo that
            switch(s, m.path & flag, FALSE)
    return GradMode(flag, ~flag).attach(Object(call.node)).value


def note_import(s: TorchState, source: Source) -> None:
    """A file that switches gradients off does so for its importer, which may have switched them on since."""
    for statement in source.tree.body if source is not s.m.source else ():
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(attr="set_grad_enabled"), [ast.Constant(False)])):
                switch(s, FALSE, s.m.space.fresh(AtomKind.DOUBTFUL, statement))


@function("torch.is_grad_enabled")
def _is_enabled(s: TorchState, call: Call) -> Value:
    return conditions.as_value(s.m, s.grad_enabled, call.node)


@context
def _enter(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    on = off = FALSE
    for guard, option in s.m.options(manager):
        if isinstance(option.role, GradMode):
            on, off = on | (guard & option.role.on), off | (guard & option.role.off)
        elif isinstance(option, Object):
            off |= guard & _switched_off_by(s, option, node)
    return switch(s, on, off) if on or off else None


def _switched_off_by(s: TorchState, manager: Object, node: ast.AST) -> Guard:
    if isinstance(manager, (Function, Class)):
        source = manager.scope.unit.source
        return TRUE if source and guesses.NO_GRAD.fits(*mentions(source, manager.definition).names) else FALSE
    callee = manager.call.callee if manager.call else manager
    if manager.cls is not None or (isinstance(callee, External) and callee.name in _SWITCHING_NOTHING):
        return FALSE
    names = manager.call.name if manager.call else "", getattr(callee, "hint", "")
    if guesses.NO_GRAD.fits(*names):
        return TRUE
    return s.m.space.fresh(AtomKind.DOUBTFUL, node) if guesses.MAY_SWITCH_GRADIENTS.fits(*names) else FALSE


@method(GradMode, "__enter__")
def _enter_by_hand(s: TorchState, mode: GradMode, call: Call) -> Value:
    switch(s, s.m.path & mode.on, s.m.path & mode.off)
    return NONE


@method(GradMode, "__exit__")
def _exit_by_hand(s: TorchState, mode: GradMode, call: Call) -> Value:
    switch(s, s.m.path & mode.off, FALSE)
    return NONE


@method(GradMode, "__call__")
def _decorate(s: TorchState, mode: GradMode, call: Call) -> Value | None:
    plain = call.get(0)
    if not isinstance(plain, Function):
        return None
    decorated = Function(plain.definition, plain.scope)
    decorated.decorators = [mode.value, *(plain.decorators or ())]
    return decorated
