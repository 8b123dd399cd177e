"""Running the programs in `knowledge` that stand for a library's code, and the primitives that they use."""

from __future__ import annotations

import ast
from functools import cache

from torchlint.interp import attributes, calls, items, machine, names, parameters, statements
from torchlint.knowledge.tables import read_text
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Const,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.devices import WITH_MODULE
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.optimizers import Held, Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.frameworks import mixed_precision, saved_state
from torchlint.semantics.modules import module_state, module_tree
from torchlint.semantics.registry import FunctionHandler, function
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.syntax.source import Source

_PRIMITIVES: list[str] = []


@cache
def _source(program: str) -> Source:
    text = read_text(f"{program}_program.txt")
    source = Source(f"<{program}>", text, ast.parse(text))
    source.is_program = True
    return source


def run(s: TorchState, program: str, name: str, arguments: list[Value], call: Call) -> Value:
    m = s.m
    if program not in m.units:
        unit = m.units[program] = Unit(_source(program), None)
        for each in _PRIMITIVES:
            unit.scope.names[each] = (TRUE, names.external(m, f"<program>.{each}"), None)
        with m.at_import(machine.Frame(_source(program), unit.scope, None, m.frame), 0):
            statements.execute(m, _source(program).tree.body)
        unit.executed.update(_source(program).tree.body)
    return calls.invoke(m, names.member(m, m.units[program], name), Call(call.site, arguments, {}))


def primitive(handler: FunctionHandler) -> FunctionHandler:
    _PRIMITIVES.append(name := handler.__name__.lstrip("_"))
    return function(f"<program>.{name}")(handler)


def _own_method(holder: Value, name: Value) -> Function | None:
    cls = getattr(holder, "cls", None)
    found = cls.lookup(constant(name)) if cls else None
    return found if type(found) is Function else None


@primitive
def _defines(s: TorchState, call: Call) -> Value:
    return s.m.fork(call.args[0], lambda one: Const(_own_method(one, call.args[1]) is not None))


@primitive
def _hook(s: TorchState, call: Call) -> Value:
    """Call a method if the project defines it. Releases differ in what they pass, so the rest is unknown."""
    holder, name, *given = call.args

    def one(receiver: Value) -> Value:
        method = _own_method(receiver, name)
        if method is None:
            return NONE
        spec = method.definition.args
        declared = [parameter.arg for parameter, _ in parameters.declared(method)]
        count = len(given) if spec.vararg else len(spec.posonlyargs) + len(spec.args) - 1
        keywords = {key: value for key, value in call.keywords.items() if spec.kwarg or key in declared}
        passed = Call(call.site, given[:count], keywords)
        passed.open_keywords = True
        return calls.invoke(s.m, Bound(method, [receiver]), passed)

    outer, s.in_hook = s.in_hook, constant(name).endswith("_step")
    result = s.m.fork(holder, one)
    s.in_hook = outer
    return result


@primitive
def _unknown(s: TorchState, call: Call) -> Value:
    return Object(call.node)


@primitive
def _batches(s: TorchState, call: Call) -> Value:
    """The framework puts them where the module is."""
    loader = Loader(None).attach(Object(call.node))
    loader.places = ((TRUE, WITH_MODULE),)
    return loader.value


@primitive
def _place(s: TorchState, call: Call) -> Value:
    for _, option in s.m.options(call.args[0]):
        if module := module_tree.as_module(s, option):
            module_tree.place(s, module, ((TRUE, WITH_MODULE),))
    return NONE


@primitive
def _take_optimizer(s: TorchState, call: Call) -> Value:
    """The one that the hook gave. Else one for the whole model, whose making nobody needs to see."""
    model, given = call.args
    saved_state.carry(s, contents(given), "state_dict", call)
    found = list(dict.fromkeys(item for _, item in contents(given) if isinstance(item.role, Optimizer)))
    if len(found) == 1:
        s.memo["optimizer of", model] = found[0]
        return found[0]
    stand_in = Optimizer().attach(Object(call.node))
    stand_in.held = [
        Held(guard, module_state.any_parameter(s, module), False, len(found) > 1)
        for guard, module in roles(model, Module)
    ]
    return stand_in.value


@primitive
def _scale_if_asked(s: TorchState, call: Call) -> Value:
    mixed_precision.note_scaling(s, call.args[0], *s.memo["scaling"])
    return NONE


@primitive
def _loss_in(s: TorchState, call: Call) -> Value:
    def pick(output: Value) -> Value:
        if type(output) is Sequence:
            return items.read(s.m, output, Const(0), call.node)
        if type(output) is Mapping or (isinstance(output, Object) and "loss" in (output.attributes or ())):
            key = Const("loss")
            read = items.read(s.m, output, key, call.node) if type(output) is Mapping else None
            return read or attributes.read(s.m, output, "loss", call.node)
        return output

    return s.m.fork(call.args[0], pick)


@primitive
def _backward(s: TorchState, call: Call) -> Value:
    if any(isinstance(option.role, Tensor) for _, option in s.m.options(call.args[0])):
        autograd.backward(s, call.args[0], call, None, None)
    return NONE


@primitive
def _modes_of(s: TorchState, call: Call) -> Value:
    saved = Object(call.node)
    parts = (part for _, module in roles(call.args[0], Module) for part in module.subtree())
    s.memo["modes", saved] = [(part, part.training.options(s.m.path)) for part in parts]
    return saved


@primitive
def _evaluating(s: TorchState, call: Call) -> Value:
    """With no event, since no finding may blame a switch that the framework also takes back."""
    for _, module in roles(call.args[0], Module):
        for part in module.subtree():
            s.m.write(part.training, False, None)
    return NONE


@primitive
def _restore(s: TorchState, call: Call) -> Value:
    m, start = s.m, s.m.path
    for part, modes in s.memo["modes", call.args[0]]:
        for guard, mode in modes:
            m.path = start & guard
            if m.path is not FALSE:
                m.write(part.training, mode, None)
    m.path = start
    return NONE


def option(call: Call) -> Object:
    """A setting of the framework that the user is free to choose."""
    value = Object(call.node)
    value.is_option, value.builtin = True, "number"
    return value
