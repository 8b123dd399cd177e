"""A `torch.autograd.Function`: its `forward` runs without gradients, and the whole call is one operation."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import calls
from torchlint.model.core.guards import FALSE, TRUE, AtomKind
from torchlint.model.core.values import (
    NONE,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Object,
    Sequence,
    Value,
    roles,
)
from torchlint.model.torch.functions import (
    FunctionApplied,
    FunctionContext,
    FunctionMethodRan,
    is_autograd_function,
    is_integer,
    is_marked,
)
from torchlint.model.torch.roles import Operation, Tensor
from torchlint.model.views.forms import form_of
from torchlint.semantics.registry import constructor, entry_wrapper, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, grad_mode

_CALLED_BY_AUTOGRAD = frozenset({"forward", "backward", "setup_context", "jvp", "vjp"})


@constructor
def _construct(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    if not is_autograd_function(cls):
        return False
    FunctionContext(cls).attach(instance)
    initialise()
    return True


@method(Object, "apply")
def _apply(s: TorchState, holder: Object, call: Call) -> Value | None:
    if not isinstance(holder, Class) or not is_autograd_function(holder):
        return None
    return _run(s, FunctionContext(holder).attach(Object(call.node)), call, as_instance=False)


@method(FunctionContext, "__init__")
def _init(s: TorchState, context: FunctionContext, call: Call) -> Value:
    return NONE


@method(FunctionContext, "apply")
def _apply_through_instance(s: TorchState, context: FunctionContext, call: Call) -> Value | None:
    return _apply(s, context.cls, call)


@method(FunctionContext, "__call__")
def _call_instance(s: TorchState, context: FunctionContext, call: Call) -> Value | None:
    return _run(s, context, call, as_instance=True)


@method(FunctionContext, "mark_dirty")
def _mark_dirty(s: TorchState, context: FunctionContext, call: Call) -> Value:
    return NONE  # handled, so that its arguments do not escape


@method(FunctionContext, "save_for_backward", "mark_non_differentiable")
def _note(s: TorchState, context: FunctionContext, call: Call) -> Value:
    field = "saved" if call.name == "save_for_backward" else "non_differentiable"
    given = [*call.args, *(item for _, item in call.spread[1].items)] if call.spread else call.args
    noted = [s.m.merge([(s.m.path, value), (~s.m.path, NONE)]) for value in given]
    setattr(context, field, [*getattr(context, field), *noted])
    return NONE


def _run(s: TorchState, context: FunctionContext, call: Call, as_instance: bool) -> Value | None:
    m, cls = s.m, context.cls
    forward, setup = cls.lookup("forward"), cls.lookup("setup_context")
    if not isinstance(forward, Function):
        return None
    context.saved, context.non_differentiable = [], []

    def invoke(function: Function, args: list[Value], outer: Call) -> Value:
        given: list[Value] = [cls, *args] if function.binding == "classmethod" else args
        inner = outer.with_args([*given, *outer.args])
        if outer.spread:
            inner.spread = (outer.spread[0] + len(given), outer.spread[1])
        return calls.invoke(m, function, inner)

    leave = grad_mode.switch(s, FALSE, TRUE)
    returned = invoke(forward, [] if setup else [context.value], call)
    if isinstance(setup, Function):
        inputs = m.sequence(call.node, "tuple", call.args, exact=not call.open_args)
        invoke(setup, [context.value], call.with_args([inputs, returned], {}))
    leave()

    named = call.with_args(call.args)
    named.name = cls.name
    whole = autograd.opaque(s, named, call.values(), keeps_grad=True)
    operation = whole.origin
    assert operation is not None
    operation.single_use = bool(context.saved)
    operation.saved = [
        (operation.records & guard, tensor)
        for value in context.saved
        for guard, tensor in roles(value, Tensor)
    ]
    m.emit(FunctionApplied(context, call, as_instance, returned, operation), call.site)
    return _outputs(s, context, whole, operation, returned)


def _outputs(
    s: TorchState, context: FunctionContext, whole: Tensor, operation: Operation, value: Value
) -> Value:
    """What the caller gets for `value`: the same memory, with this call as its history."""
    m = s.m
    if isinstance(value, Choice):
        return m.merge([(g, _outputs(s, context, whole, operation, option)) for g, option in value.options])
    if isinstance(value, Sequence) and value.kind == "tuple":
        made = m.sequence(value.node, "tuple", [], value.exact)
        made.items = [(g, _outputs(s, context, whole, operation, item)) for g, item in value.items]
        return made
    if isinstance(value, (Const, Sequence)):
        return value
    output = autograd.new_tensor(operation.site)
    output.origin, output.certain, output.permuted = operation, False, True
    output.needs_grad, output.lacks_grad, output.places = whole.needs_grad, whole.lacks_grad, whole.places
    inner = value.role
    if isinstance(inner, Tensor):
        output.certain, output.dtype, output.form = inner.certain, inner.dtype, form_of(inner)
        output.storage, output.places = inner.storage, inner.places
    if is_marked(context, value) or is_integer(value):
        output.needs_grad = FALSE
    return output.value


def _used_as_tensors(definition: ast.AST) -> set[str]:
    """The names in `x.new(...)`, `(x > 0).int()` and `return x > 0`."""
    names = set()
    for node in ast.walk(definition):
        match node:
            case ast.Attribute(ast.Name(name), attr) if attr == "new" or attr.startswith("new_"):
                names.add(name)
            case ast.Attribute(ast.Compare(ast.Name(name))) | ast.Return(ast.Compare(ast.Name(name))):
                names.add(name)
    return names


@entry_wrapper
def _entry(
    s: TorchState, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
) -> Value | None:
    context = instance.role if instance else None
    if not isinstance(context, FunctionContext) or function.name not in _CALLED_BY_AUTOGRAD:
        return None
    context = FunctionContext(context.cls).attach(Object(call.node))
    takes_context = function.name != "forward" or context.cls.lookup("setup_context") is None
    first = next(iter(call.keywords.values()), None) if function.binding != "method" else instance
    first = first if takes_context else None
    if isinstance(first, Object):
        s.m.change(first, "role", context)
        context.value = first
    used_as_tensors = _used_as_tensors(function.definition)
    for name, value in call.keywords.items():
        if isinstance(value.role, Tensor):
            value.role.needs_grad = FALSE  # it is no module's input
        if value is not first and (function.name == "backward" or name in used_as_tensors):
            autograd.as_tensor(s, value)
    off = s.m.space.fresh(AtomKind.DOUBTFUL, call.node) if _is_run_by_hand(function) else TRUE
    leave = grad_mode.switch(s, FALSE, off)
    returned = run()
    leave()
    s.m.emit(FunctionMethodRan(context, function.name, returned), call.site)
    return returned


def _is_run_by_hand(function: Function) -> bool:
    """Only autograd switches gradients off for a `backward`, which a `forward` may hand out to debug it."""
    source = function.scope.unit.source
    if source is None or function.name != "backward" or function.owner_class is None:
        return False
    named = (each for each in source.named(["backward"]) if isinstance(each, ast.Attribute))
    on_context = (each for each in named if getattr(each.value, "id", "") == "ctx")
    return any(function.owner_class.definition in source.ancestors(each) for each in on_context)
