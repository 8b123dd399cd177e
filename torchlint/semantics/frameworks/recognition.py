"""Recognising the functions and objects of training frameworks. `behaviours` has what they do."""

from __future__ import annotations

import ast
from functools import partial

from torchlint.interp import attributes, calls, conditions
from torchlint.knowledge.frameworks import FUNCTIONS, KIND_BY_NAME, METHODS, PACKAGES, RUNNERS, Behaviour
from torchlint.model.core.guards import FALSE
from torchlint.model.core.values import NONE, Call, Function, Object, Value
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.frameworks import behaviours, framework_objects
from torchlint.semantics.frameworks.framework_objects import Driver, Helper, IdleOptimizer
from torchlint.semantics.registry import annotator, function, getter, method, observer_of
from torchlint.semantics.state import TorchState

_METHOD_NAMES = sorted({name for _, name in METHODS})
_HELPER_METHODS = sorted({name for kind, name in METHODS if kind in KIND_BY_NAME.values()})


def is_described(package: str, checked_path: str) -> bool:
    """A copy of a framework in the project is known better from the table, except to its own files."""
    if package not in PACKAGES:
        return False
    from pathlib import Path  # slow to import, and few runs get here

    folders = Path(checked_path).absolute().parents
    return not any(folder.name == package and (folder / "__init__.py").is_file() for folder in folders)


def _act(behaviour: Behaviour, s: TorchState, call: Call, receiver: Object | None = None) -> Value | None:
    return behaviours.EFFECTS[behaviour.effect](s, call, receiver, behaviour.detail)


for _name, _behaviour in FUNCTIONS.items():
    function(_name)(partial(_act, _behaviour))


def _method_of(s: TorchState, receiver: Object, kinds: list[str], call: Call) -> Value | None:
    behaviour = next((METHODS[kind, call.name] for kind in kinds if (kind, call.name) in METHODS), None)
    return behaviour and _act(behaviour, s, call, receiver)


@method(Helper, *_METHOD_NAMES)
def _helper_method(s: TorchState, helper: Helper, call: Call) -> Value | None:
    special = f"{helper.kind}-on-deepspeed"
    if helper.on_deepspeed is FALSE or (special, call.name) not in METHODS:
        return _method_of(s, helper.value, [helper.kind], call)

    def as_kind(kind: str) -> Value:
        known = _method_of(s, helper.value, [kind], call.with_args(call.args))
        return known or calls.unseen(s.m, call, helper.value)

    return s.m.branch(
        [
            (helper.on_deepspeed, partial(as_kind, special)),
            (~helper.on_deepspeed, partial(as_kind, helper.kind)),
        ]
    )


@observer_of("method", Module, *_METHOD_NAMES)
def _module_method(s: TorchState, module: Module, call: Call) -> Value | None:
    kinds = [framework_objects.kind_of_class(module.value.cls), s.memo.get(("managed", module), "")]
    return _method_of(s, module.value, [*kinds, "module"], call)


@method(Optimizer, *(name for kind, name in METHODS if kind == "optimizer"))
def _optimizer_method(s: TorchState, optimizer: Optimizer, call: Call) -> Value | None:
    return _method_of(s, optimizer.value, ["optimizer"], call)


@observer_of("method", Object, *_HELPER_METHODS)
@observer_of("method", Tensor, *_HELPER_METHODS)
def _recognise(s: TorchState, subject: Object | Tensor, call: Call) -> Value | None:
    """`self.accelerator.backward(loss)`, where the name of the method has just suggested a tensor."""
    value = subject.value if isinstance(subject, Tensor) else subject
    if (
        value.cls is not None
        and value.role is None
        and framework_objects.kind_of_class(value.cls) == "fabric"
    ):
        return _helper_method(s, Helper("fabric").attach(value), call)
    if not (_is_guess(subject) if isinstance(subject, Tensor) else unsettled.is_unsettled(value)):
        return None
    kind = KIND_BY_NAME.get(value.hint.rpartition("_")[2], "")
    if (kind, call.name) in METHODS:
        return _helper_method(s, Helper(kind).attach(value), call)
    if call.name == "backward" and call.args and value.hint.endswith(RUNNERS):
        value.role = None
        return _method_of(s, value, ["module"], call)
    return None


def _is_guess(tensor: Tensor) -> bool:
    made_unseen = tensor.origin is not None and tensor.origin.guessed
    return tensor.site is None or made_unseen or tensor.value.latent is not None


@annotator
def _annotated(s: TorchState, function: Function, position: int, parameter: Object, annotation: str) -> None:
    kind = KIND_BY_NAME.get(annotation.strip("'\"").rpartition(".")[2])
    if kind is not None and parameter.role is None:
        Helper(kind).attach(parameter)


@getter(Helper, "*")
def _setting(s: TorchState, helper: Helper, name: str, node: ast.AST) -> Value:
    if name == "sync_gradients" and helper.syncs is not None:
        return conditions.as_value(s.m, helper.syncs, node)
    setting = attributes.part(helper.value, name, node)
    # Whether gradients are due changes from step to step, with the script's own counters.
    setting.is_option = name != "sync_gradients"
    return setting


@method(Driver, "*", "__call__")
def _drive(s: TorchState, driver: Driver, call: Call) -> Value | None:
    framework_objects.hand_over(s, [*driver.held, driver.value], call)
    return driver.value if call.name == "to" else None


@method(IdleOptimizer, "step", "zero_grad")
def _idle(s: TorchState, optimizer: IdleOptimizer, call: Call) -> Value:
    return NONE
