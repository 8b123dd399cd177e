"""Methods that a framework calls, and the state in which it calls them."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from torchlint.interp import inspection
from torchlint.knowledge.frameworks import HOOKS
from torchlint.model.core.guards import FALSE, TRUE, AtomKind
from torchlint.model.core.values import NONE, Call, Class, Const, Function, Mapping, Object, Value, contents
from torchlint.model.torch.devices import WITH_MODULE
from torchlint.model.torch.roles import Module
from torchlint.model.torch.tensors import Backward
from torchlint.semantics.frameworks import framework_objects, programs, saved_state
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import entry_wrapper
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, grad_mode
from torchlint.syntax.calls import last_name


class _Overrides(NamedTuple):
    """What a class does by itself that the framework would otherwise settle."""

    backward: bool
    grad_mode: bool
    mode: bool


@inspection.kept_with_node
def _overrides_in(definition: ast.AST) -> _Overrides:
    nodes = list(ast.walk(definition))
    named = {last_name(node) for node in nodes if isinstance(node, (ast.Name, ast.Attribute))}
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    scoped = {node.context_expr for node in nodes if isinstance(node, ast.withitem)}
    called = {last_name(node.func) for node in nodes if isinstance(node, ast.Call) and node not in scoped}
    return _Overrides(
        bool(named & {"automatic_optimization", "manual_backward"})
        or bool(defined & {"automatic_optimization", "backward", "training_step_end"}),
        bool(named & {"set_grad_enabled", "inference_mode"}) or "enable_grad" in called,
        "train" in called or any(name == "eval" or name.endswith("_model_eval") for name in defined),
    )


def _overrides(cls: Class) -> _Overrides:
    return _Overrides(*map(any, zip(*(_overrides_in(each.definition) for each in cls.mro), strict=True)))


@entry_wrapper
def _hook(
    s: TorchState, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
) -> Value | None:
    if instance is None or (cls := instance.cls) is None:
        return None
    behaviour = HOOKS.get((framework_objects.kind_of_class(cls), function.name))
    if behaviour is None:
        return None
    s.hooks_entered.add(function.definition)
    module = instance.role if isinstance(instance.role, Module) else None
    if module is not None and behaviour.detail == "batch":
        _give_batch(s, module, call)
    if behaviour.effect == "evaluates":
        _evaluate(s, cls, module)
        return run()
    result = run()
    if behaviour.effect == "gives-optimizers":
        # The trainer puts their state in its checkpoints.
        saved_state.carry(s, contents(result), "state_dict", call)
        return result
    loss = _loss_in(s, result)
    if behaviour.effect == "gives-loss" or _overrides(cls).backward:
        autograd.assume_backward(s, loss, call.site)
    elif (roots := autograd.operands_of(s, [("self", loss)])[0]) and s.m.path is not FALSE:
        s.m.emit(Backward(roots), _last_return(function))
    return result


@programs.primitive
def _optimizes_automatically(s: TorchState, call: Call) -> Value:
    cls = getattr(call.args[0], "cls", None)
    return Const(cls is not None and not _overrides(cls).backward)


def awaits_entry(s: TorchState, function: Function) -> bool:
    """A hook that a framework's loop ran is also checked by itself, wherever its module may be."""
    kind = framework_objects.kind_of_class(function.owner_class)
    return (kind, function.name) in HOOKS and function.definition not in s.hooks_entered


def _give_batch(s: TorchState, module: Module, call: Call) -> None:
    """The framework has put the module and the batch on one device."""
    module_tree.place(s, module, ((TRUE, WITH_MODULE),))
    given = next(iter(call.keywords.values()), NONE)
    batch = autograd.as_tensor(s, given, certain=False)
    if batch is not None:
        batch.is_data, batch.lacks_grad, batch.places = True, TRUE, ((TRUE, WITH_MODULE),)


def _evaluate(s: TorchState, cls: Class, module: Module | None) -> None:
    """An earlier hook of the same class may have undone what the framework did."""
    own = _overrides(cls)
    grad_mode.switch(s, FALSE, s.m.space.fresh(AtomKind.LOST, cls.definition) if own.grad_mode else TRUE)
    if module is not None and not own.mode:
        for part in module.subtree():
            s.m.write(part.training, False, None)


def _loss_in(s: TorchState, result: Value) -> Value:
    def pick(value: Value) -> Value:
        if not isinstance(value, Mapping):
            return value
        return ("loss" in value.entries and s.m.read(value.entries["loss"])) or NONE

    return s.m.fork(result, pick)


def _last_return(function: Function) -> ast.AST:
    body = function.definition.body
    return body[-1] if isinstance(body, list) and isinstance(body[-1], ast.Return) else function.definition
