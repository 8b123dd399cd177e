"""Building and stepping optimizers."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from torchlint.interp import calls, escapes, inspection, loops
from torchlint.knowledge import guesses
from torchlint.model.core.events import Escaped
from torchlint.model.core.facts import visible
from torchlint.model.core.grades import GUESSED, SEEN
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Choice,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Value,
    contents,
)
from torchlint.model.torch.optimizers import (
    GradientsCleared,
    GroupAdded,
    GroupsEdited,
    Held,
    Optimizer,
    OptimizerBuilt,
    OptimizerStateTouched,
    ParameterStream,
    Scaler,
    Scheduler,
    Stepped,
)
from torchlint.model.torch.roles import Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state
from torchlint.semantics.registry import function, getter, method, protocol, setter
from torchlint.semantics.state import TorchState
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

_PARAMS_DEPTH = 6


def as_optimizer(s: TorchState, value: Value) -> Optimizer | None:
    """The value's optimizer role, given now if use allows it."""
    if isinstance(value.role, Optimizer):
        return value.role
    if not isinstance(value, Object) or not unsettled.is_unsettled(value):
        return None
    optimizer = value.latent if isinstance(value.latent, Optimizer) else Optimizer()
    optimizer.confirmed = True
    return optimizer.attach(value)


def _given(value: Value, guard: Guard, depth: int = 0) -> Iterator[tuple[Guard, Value]]:
    if isinstance(value, Choice):
        inner = value.options
    elif isinstance(value, Sequence) and depth < _PARAMS_DEPTH:
        inner = value.items
    elif isinstance(value, Mapping) and depth < _PARAMS_DEPTH:
        entries = [value.entries["params"]] if "params" in value.entries else list(value.entries.values())
        inner = [option for entry in entries for option in visible(entry, TRUE)]
    else:
        yield guard, value
        return
    for condition, item in inner:
        if (guard & condition) is not FALSE:
            yield from _given(item, guard & condition, depth + 1)


def held_in(s: TorchState, params: Value) -> tuple[list[Held], bool]:
    """The tensors in a `params` argument, and whether they are all that is in it."""
    guards: dict[Tensor, Guard] = {}
    complete = True
    for guard, item in _given(params, s.m.path):
        if isinstance(item.role, Tensor) and (item.role.certain or item.role.is_leaf):
            guards[item.role] = guards.get(item.role, FALSE) | guard
        elif not isinstance(item, Const) and getattr(item, "builtin", "") != "str":
            complete = False
    held = []
    for tensor, guard in guards.items():
        test = tensor.flag_test
        filtered = test is not None and guard.implies(test)
        if tensor.stands_for is None:
            held.append(
                Held(
                    guard,
                    tensor,
                    tensor.value.tests is not None and "requires_grad" in tensor.value.tests,
                    False,
                )
            )
            continue
        unfiltered = guard.sometimes(test.atoms) if test is not None else guard
        selectors = frozenset(
            atom for atom in guard.atoms if atom.order > tensor.listed_at and atom not in s.m.path.atoms
        )
        is_partial = module_state.selects_some(unfiltered.sometimes(s.m.path.atoms), tensor)
        is_partial = is_partial or _is_picked_by_name(params)
        # A test in the loop that picks nothing, such as of an option, holds for all parameters or none.
        held.append(
            Held(guard.sometimes(selectors) if is_partial or test else guard, tensor, filtered, is_partial)
        )
    return held, complete


def _is_picked_by_name(params: Value) -> bool:
    """As in `(by_name[name] for name in chosen)`."""
    return isinstance(params, Sequence) and isinstance(getattr(params.node, "elt", None), ast.Subscript)


def _holds_parameters(value: Value) -> bool:
    return any(isinstance(item.role, Tensor) and item.role.is_parameter for _, item in contents(value))


def _holds_groups(value: Value) -> bool:
    """As `[{"params": head.trainable, "lr": 0.1}]`, though we cannot see what is in a group."""
    groups = [each for _, each in value.items] if type(value) is Sequence else []
    return bool(groups) and all(type(each) is Mapping and "params" in each.entries for each in groups)


@protocol(Object, "generator")
def _stream(s: TorchState, generator: Sequence) -> None:
    """Give a generator of parameters a role, so that each use of it is recorded."""
    if _holds_parameters(generator):
        ParameterStream().attach(generator)


def consume(s: TorchState, params: Value, call: Call) -> None:
    """Run through the generators in a `params` argument, those of parameter groups too."""

    def drain(value: Value) -> None:
        if isinstance(value, Sequence) and value.kind == "generator":
            loops.collect(s.m, value, call.node)
        if isinstance(value, Sequence):
            for guard, group in value.items:
                if isinstance(group, Mapping):
                    s.m.branch([(guard, partial(_drain_group, s, group, call))])
        elif isinstance(value, Mapping):
            _drain_group(s, value, call)

    s.m.each(params, drain)


def _drain_group(s: TorchState, group: Mapping, call: Call) -> Value:
    params = s.m.read(group.entries["params"]) if "params" in group.entries else None
    if isinstance(params, Sequence) and params.kind == "generator":
        # torch puts the list into the group itself, so a second optimizer finds it there.
        drawn = loops.collect(s.m, params, call.node)
        listed = s.m.sequence(call.node, "list", [], exact=drawn.exact)
        listed.items = list(drawn.items)
        s.m.put(group.entries, "params", listed, group.born)
    return NONE


def build(s: TorchState, call: Call, value: Object, params: Value | None, kind: str) -> Optimizer:
    optimizer = Optimizer()
    optimizer.value, optimizer.kind, optimizer.grade = value, kind, SEEN if kind else GUESSED
    value.call = call
    if params is not None:
        consume(s, params, call)
        optimizer.held, optimizer.complete = held_in(s, params)
    optimizer.built = s.m.emit(OptimizerBuilt(optimizer, call, list(optimizer.held), params), call.site)
    return optimizer


@function("torch.optim.*")
def _optimizer(s: TorchState, call: Call) -> Value | None:
    kind = call.name.rpartition(".")[2]
    if not kind[0].isupper():
        return None
    value = Object(call.node)
    return build(s, call, value, call.get(0, "params"), kind).attach(value).value


def maybe_built(s: TorchState, call: Call, result: Object) -> bool:
    """An unseen callable that is given parameters may be an optimizer's class. True if it surely is."""
    for argument in call.values():
        if isinstance(argument, (Sequence, Choice)) and (
            _holds_parameters(argument) or _holds_groups(argument)
        ):
            optimizer = result.latent = build(s, call, result, argument, "")
            callee = call.callee
            package = (
                callee.operands[0] if isinstance(callee, Object) and callee.operator == "getattr" else None
            )
            optimizer.confirmed = (
                (isinstance(package, External) and package.name == "torch.optim")
                or "lr" in call.keywords
                or guesses.OPTIMIZER_CLASS.fits(call.name, getattr(callee, "hint", ""))
            )
            if optimizer.confirmed:
                optimizer.attach(result)
            return optimizer.confirmed
    return False


def step(s: TorchState, optimizer: Optimizer, call: Call) -> Value:
    closure = call.get(0, "closure")
    for other in call.values():
        if other is not closure:  # torch's takes nothing else, so this is a wrapper's own `step`
            escapes.escape(s.m, other, call)
    if closure is not None and not isinstance(closure, (Const, Function, Bound)):
        _escaped(s, optimizer, call)  # a closure that we cannot see, or a wrapper's own argument
        closure = None
    result = (
        calls.call_with(s.m, closure, [], call.node) if closure and not isinstance(closure, Const) else NONE
    )
    s.memo["stepped", optimizer] = True
    s.m.updates += 1
    s.m.emit(Stepped(optimizer, call), call.site).guard &= optimizer.acts
    return result


method(Optimizer, "step")(step)


@method(Optimizer, "zero_grad")
def _zero_grad(s: TorchState, optimizer: Optimizer, call: Call) -> Value:
    s.m.emit(GradientsCleared(optimizer), call.site).guard &= optimizer.acts
    return NONE


@method(Optimizer, "register_step_post_hook", "register_step_pre_hook")
def _add_hook(s: TorchState, optimizer: Optimizer, call: Call) -> None:
    optimizer.may_clear_itself = True


@method(Optimizer, "add_param_group")
def _add_group(s: TorchState, optimizer: Optimizer, call: Call) -> Value:
    group = call.get(0, "param_group") or Object()
    consume(s, group, call)
    held, complete = held_in(s, group)
    optimizer.held = [*optimizer.held, *held]
    optimizer.complete &= complete
    s.m.emit(GroupAdded(optimizer, held), call.site)
    return NONE


@getter(Optimizer, "state")
def _state(s: TorchState, optimizer: Optimizer, name: str, node: ast.AST) -> Value | None:
    s.m.emit(OptimizerStateTouched(optimizer), node)
    return None


@getter(Optimizer, "param_groups")
def _groups(s: TorchState, optimizer: Optimizer, name: str, node: ast.AST) -> None:
    source = s.m.frame.source
    if _edits_groups(source.statement(node), source):
        s.m.emit(GroupsEdited(optimizer), node)


@inspection.kept_with_node
def _edits_groups(statement: ast.stmt, source: Source) -> bool:
    """Whether it changes the list of groups, or gets at the parameters of one."""
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(
                ast.Attribute(attr="param_groups"), "append" | "extend" | "insert" | "clear" | "pop"
            ):
                return True
            case ast.Attribute(_, "param_groups", ast.Store()):
                return True
            case ast.Subscript(ast.Attribute(attr="param_groups"), _, ast.Store()):
                return True
    return "params" in mentions(source, statement).strings


@setter(Optimizer, "param_groups")
def _set_groups(s: TorchState, optimizer: Optimizer, name: str, value: Value, node: ast.AST) -> None:
    s.m.emit(GroupsEdited(optimizer), node)


@protocol(Optimizer, "escaped")
@protocol(Scheduler, "escaped")
@protocol(Scaler, "escaped")
def _escaped(s: TorchState, role: Optimizer | Scheduler | Scaler, call: Call | None) -> None:
    s.m.emit(Escaped(role, call), call.site if call else role.value.node or s.m.source.tree)
