"""The project's own optimizer classes: those that hold parameters, and those that wrap an optimizer."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import attributes, calls, parameters
from torchlint.knowledge import guesses
from torchlint.model.core.values import NONE, Call, Class, External, Function, Object, Value, contents
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Tensor
from torchlint.semantics.registry import constructor, getter, interceptor, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.training import optimizers
from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import mentions

_STANDARD_METHODS = ("step", "zero_grad", "load_state_dict", "state_dict", "add_param_group")


def _derives_from_optimizer(cls: Class) -> bool:
    return any(_is_torchs_optimizer(base) for each in cls.mro for base in each.foreign_bases)


def _is_torchs_optimizer(base: Value) -> bool:
    """Also where a setting picks the base class."""
    if isinstance(base, Object) and base.operator == "one of":
        return all(map(_is_torchs_optimizer, base.operands))
    return isinstance(base, External) and base.name.startswith("torch.optim.") and base.name.count(".") == 2


@constructor
def _construct(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    """The project's own optimizer behaves like torch's, unless it wraps another one."""
    if not _derives_from_optimizer(cls):
        return False
    params = call.get(0, "params")
    if params is None or not any(isinstance(item.role, Tensor) for _, item in contents(params)):
        return False
    optimizer = optimizers.build(s, call, instance, params, "").attach(instance)
    own_step = cls.lookup("step")
    if isinstance(own_step, Function):
        optimizer.may_clear_itself = any(map(_clears, ast.walk(own_step.definition)))
    return True


def _clears(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Attribute(holder, "data") | holder, "zero_"):
            # A local variable that is zeroed may hold the gradient.
            name = last_name(holder)
            return name == "grad" or (isinstance(holder, ast.Name) and not guesses.MOMENT.fits(name))
        case ast.Assign([ast.Attribute(attr="grad")], ast.Constant(None)):
            return True
    return isinstance(node, ast.Attribute) and "zero_grad" in node.attr


@interceptor
def _own_method(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    optimizer = call.args[0].role if call.args and function.owner_class else None
    if not isinstance(optimizer, Optimizer):
        return None
    inner = call.with_args(call.args[1:])
    inner.name = function.name
    if function.name == "step":
        inner = _with_its_closure_first(function, inner)
    if function.name in _STANDARD_METHODS:
        return s.m.library.call_method(optimizer.value, function.name, inner)
    return run() if _makes_part_of_an_update(function) else calls.unseen(s.m, inner, optimizer.value)


def _with_its_closure_first(step: Function, call: Call) -> Call:
    """Where the class's `step` takes other arguments before the closure, as a sampler's does."""
    names = [parameter.arg for parameter, _ in parameters.declared(step)][1:]
    if "closure" not in names[1:] or call.open_args:
        return call
    position = names.index("closure")
    return call.with_args([call.get(position, "closure") or NONE, *call.args[:position]])


def _makes_part_of_an_update(function: Function) -> bool:
    """As SAM's `first_step` and `second_step` do."""
    source = function.scope.unit.source
    return source is not None and bool(mentions(source, function.definition).methods & {"step", "zero_grad"})


@getter(Optimizer, "*")
def _inner_optimizer(s: TorchState, optimizer: Optimizer, name: str, node: ast.AST) -> Value | None:
    """The one that it hands its groups to has the same parameters, and so stands for it."""
    if optimizer.kind or not s.m.may_guess or not guesses.INNER_OPTIMIZER.fits(name):
        return None
    s.m.sight.rests_on_settings = True
    return optimizer.value


@method(Object, "zero_grad")
def _inherited_zero_grad(s: TorchState, wrapper: Object, call: Call) -> Value | None:
    """torch's goes through `param_groups`, which a wrapper takes from the optimizer that it is given."""
    if wrapper.cls is None or not _derives_from_optimizer(wrapper.cls):
        return None
    groups = attributes.stored(s.m, wrapper, "param_groups", call.node) or NONE
    owners = [(guard, getattr(each, "owner", None) or NONE) for guard, each in s.m.options(groups)]
    if not all(isinstance(owner.role, Optimizer) for _, owner in owners):
        return None
    return calls.call_method(s.m, s.m.merge(owners), call.name, call)
