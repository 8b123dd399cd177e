"""A module's device, its mode and which of its parameters train."""

from __future__ import annotations

import ast
from itertools import pairwise

from torchlint.interp import conditions, forgetting
from torchlint.knowledge import guesses
from torchlint.knowledge.harmless import only_calls_modules
from torchlint.model.core.events import Escaped
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE, Atom, AtomKind, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import NO, NONE, YES, Call, Function, Object, Value, roles
from torchlint.model.torch.devices import UNKNOWN_PLACE, Place
from torchlint.model.torch.modules import ModeSet, ModuleMoved, Parameters
from torchlint.model.torch.optimizers import GradientsCleared
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.tensors import GradFlagSet
from torchlint.semantics import unsettled
from torchlint.semantics.modules import aliases, module_tree
from torchlint.semantics.modules.module_tree import _new_parameter, place
from torchlint.semantics.registry import function, getter, method, protocol, setter, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, devices, locations
from torchlint.syntax.mentions import mentions

_NEGATIONS = (ast.Not, ast.NotIn, ast.Eq, ast.Lt)
"""With `==` and `<`, as a rule, `find` is tested for -1."""


def move_to(s: TorchState, module: Module, places: Options[Place], site: Site, call: Call | None) -> None:
    s.m.emit(ModuleMoved(module, module.place.options(s.m.path), places, call), site)
    place(s, module, places)


def move(s: TorchState, module: Module, call: Call) -> None:
    destination = devices.destination(s, call)
    if destination is not None:
        move_to(s, module, destination, call.site, call)


@method(Module, "to", "cuda", "cpu")
def _move(s: TorchState, module: Module, call: Call) -> Value:
    move(s, module, call)
    return module.value


@method(Module, "float", "half", "double", "bfloat16", "share_memory")
def _cast(s: TorchState, module: Module, call: Call) -> Value:
    return module.value


@method(Module, "type", "to_empty", "xpu", "npu")
def _move_somewhere(s: TorchState, module: Module, call: Call) -> Value:
    move_to(s, module, locations.SOMEWHERE, call.site, call)
    return module.value


def set_mode(s: TorchState, module: Module, training: Guard, site: Site) -> None:
    m, start = s.m, s.m.path
    m.emit(ModeSet(module, training), site)
    s.memo["only evaluated", module] = training is FALSE and s.memo.get(("only evaluated", module), True)
    if module.stands_for is not None and not _is_all_in_mode(s, module.stands_for, training):
        # Some of the layers that it stands for pass the tests that pick among them.
        m.path = _before_picking(start, module)
        _forget_picked_layers(s, module.stands_for, site)
    for guard, mode in ((training, True), (~training, False)):
        m.path = start & guard
        for part in module.subtree() if m.path else ():
            m.write(part.training, None if part.is_steered else mode, None)
    m.path = start
    for part in module.subtree():
        if _has_own_train(part) and (part is not module or m.frame.receiver is not module.value):
            # We did not follow that method, and it may keep some layers in another mode: as a rule, eval.
            if training is FALSE and m.takes_settings:
                m.sight.rests_on_settings = True
                continue
            for inner in part.subtree()[part is module :]:
                m.write(inner.training, None, None)


def _before_picking(path: Guard, any_layer: Module) -> Guard:
    return path.sometimes(frozenset(each for each in path.atoms if each.order > any_layer.listed_at))


def start_in_eval_mode(s: TorchState, module: Module) -> None:
    """As `set_mode`, where it is no choice of the script's."""
    for part in module.subtree():
        s.m.write(part.training, False, None)


def _is_all_in_mode(s: TorchState, whole: Module, training: Guard) -> bool:
    path = s.m.path
    parts = (part for part in whole.subtree() if part.stands_for is None)
    return all(
        (path & training).implies(part.training.when(path, True))
        and (path & ~training).implies(part.training.when(path, False))
        for part in parts
    )


def _forget_picked_layers(s: TorchState, whole: Module, switch: Site) -> None:
    """`if isinstance(layer, nn.BatchNorm2d): layer.eval()` leaves the model's other layers as they were."""
    if not (s.m.takes_settings and _is_only_for_batch_norm(switch)):
        forget_mode(s, whole)
        return
    s.m.sight.rests_on_settings = True
    for part in whole.subtree():
        names = (part.layer, part.value.cls.name if part.value.cls else "")
        if part.opaque or guesses.NAMES_BATCH_NORM.fits(*names):
            forget_mode(s, part)


def _is_only_for_batch_norm(switch: Site) -> bool:
    for inner, outer in pairwise([switch.node, *switch.source.ancestors(switch.node)]):
        if isinstance(outer, ast.If) and inner in outer.body:
            words = mentions(switch.source, outer.test).words
            if guesses.NAMES_BATCH_NORM.fits(*words) and not guesses.DROP_LAYER.fits(*words):
                return not any(isinstance(each, _NEGATIONS) for each in ast.walk(outer.test))
    return False


def _has_own_train(module: Module) -> bool:
    value = module.value
    if value.attributes and "train" in value.attributes:
        return True
    own = value.cls.lookup("train") if value.cls else None
    return (
        isinstance(own, Function)
        and len(own.definition.args.args) == 2
        and bool(own.definition.args.defaults)
    )


def note_unseen_method(s: TorchState, module: Module, call: Call) -> None:
    """`model.generate(...)` leaves the mode alone; `model.unfreeze()` may not."""
    if guesses.PREDICTS.fits(call.name) and module.training.when(s.m.path, False) is TRUE:
        return  # if it sets the mode at all, then to the one that holds already
    if guesses.MAY_SET_MODE.fits(call.name) if call.inner_names is None else not _leaves_mode(s, call):
        forget_mode(s, module)


def forget_mode(s: TorchState, module: Module) -> None:
    for part in module.subtree():
        s.m.write(part.training, None, None)


@method(Module, "train", "eval")
def _train(s: TorchState, module: Module, call: Call) -> Value:
    mode = NO if call.name == "eval" else call.get(0, "mode") or YES
    training = conditions.truth(s.m, mode, call.node)
    if module.stands_for is None:
        _forget_aliases(s, module, training)
    set_mode(s, module, training, call.site)
    return module.value


def _forget_aliases(s: TorchState, switched: Module, training: Guard) -> None:
    start = s.m.path
    for other in aliases.may_be_behind(switched):
        s.m.path = _passing_tests_of(start, switched.value)
        if not _is_all_in_mode(s, other, training):
            forget_mode(s, other)
    s.m.path = start


def _passing_tests_of(path: Guard, unknown: Object) -> Guard:
    """If it is the model, it passes the tests of its kind, and those of the name that `getattr` got it by."""
    tested = (unknown, *unknown.operands[1:]) if unknown.operator == "getattr" else (unknown,)
    return path.sometimes(frozenset(each for each in path.atoms if each.subject in tested))


@function("torch.nn.Module.train", "torch.nn.Module.eval")
def _train_unbound(s: TorchState, call: Call) -> Value | None:
    module = module_tree.as_module(s, call.args[0]) if call.args else None
    if module is None:
        return None
    bound = call.with_args(call.args[1:])
    bound.name = call.name.rpartition(".")[2]
    return _train(s, module, bound)


@setter(Module, "training", "p", "track_running_stats")
def _set_by_hand(s: TorchState, module: Module, name: str, value: Value, node: ast.AST) -> bool | None:
    """On a layer, any of these can stand in for a change of mode."""
    if module.stands_for is not None:
        start, s.m.path = s.m.path, _before_picking(s.m.path, module)
        forget_mode(s, module.stands_for)
        s.m.path = start
    elif module.layer and module.layers is None and module.inner is None:
        forget_mode(s, module)
    elif name == "training" and _rewrites_train(s, module):
        set_mode(s, module, conditions.truth(s.m, value, node), s.m.site(node))
        return True
    return None


def _rewrites_train(s: TorchState, module: Module) -> bool:
    """Like `nn.Module.train`, the running method sets the flag and goes through the children."""
    frame = s.m.frame
    if frame.receiver is not module.value or frame.function is None:
        return False
    return {"children", "train"} <= mentions(frame.source, frame.function.definition).methods


@unseen
def _call_by_name(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """`getattr(model, mode)()`."""
    callee = call.callee
    if isinstance(callee, Object) and callee.operator == "getattr" and not call.args:
        for _, module in roles(callee.owner, Module):
            forget_mode(s, module)
    return None


@unseen
def _switch_any_attribute(s: TorchState, call: Call, receiver: Value | None, result: Object) -> None:
    """`getattr(holder, name).train()`, for each of many names."""
    if isinstance(receiver, Object) and receiver.operator == "getattr" and call.name in ("train", "eval"):
        start, s.m.path = s.m.path, _passing_tests_of(s.m.path, receiver)
        for module in aliases.within_reach_of(receiver):
            forget_mode(s, module)
        s.m.path = start


@unseen
def _switch_through_a_holder(s: TorchState, call: Call, receiver: Value | None, result: Object) -> None:
    """`callbacks.on_validation_start()`, where `callbacks` is a library's and was given the model."""
    if type(receiver) is Object and receiver.role is None and guesses.STARTS_A_PHASE.fits(call.name):
        for module in aliases.within_reach_of(receiver):
            s.m.emit(Escaped(module, call), call.site)
            forget_mode(s, module)


@unseen
def _hand_over_a_switch(s: TorchState, call: Call, receiver: Value | None, result: Object) -> None:
    """`events.subscribe("epoch", model.train)`."""
    for value in call.values():
        if type(value) is Object and value.key in ("train", "eval") and value.role is None:
            for _, module in roles(value.owner, Module):
                _give_up_mode(s, module)


@method(Module, "register_forward_pre_hook")
def _hook_a_switch(s: TorchState, module: Module, call: Call) -> None:
    hook = call.get(0, "hook")
    if type(hook) is Function and guesses.SWITCHES_MODE.fits(*forgetting.names_within(hook, None)):
        _give_up_mode(s, module)


def _give_up_mode(s: TorchState, module: Module) -> None:
    forget_mode(s, module)
    for part in module.subtree():
        s.m.change(part, "is_steered", True)


@getter(Module, "training")
def _training(s: TorchState, module: Module, name: str, node: ast.AST) -> Value:
    path = s.m.path
    root = module.lineage()[-1]
    unsure = module.training.when(path, None) & conditions.test(s.m, root.value, name, node, AtomKind.FREE)
    flag = Object(node)
    flag.builtin, flag.operator, flag.operands = "bool", "training", (module.value,)
    flag.truth = module.training.when(path, True) | unsure
    return flag


@protocol(Module, "escaped")
def _escaped(s: TorchState, module: Module, call: Call | None) -> None:
    m = s.m
    m.emit(Escaped(module, call), call.site if call else module.value.node or m.source.tree)
    if call is not None and only_calls_modules(call.name):
        return
    # One call may reach a layer by many ways.
    when, done = s.memo.get("escaping", (None, set()))
    if call is None or when != (call, m.path):
        s.memo["escaping"] = _, done = (call, m.path), set()
    if module in done:
        return
    done.update(parts := module.subtree())
    keeps_mode = call is not None and _leaves_mode(s, call)
    for part in parts:
        m.write(part.place, UNKNOWN_PLACE, UNKNOWN_PLACE)
        if not keeps_mode:
            m.write(part.training, None, None)
        if part.frozen is not FALSE:
            m.change(part, "frozen", part.frozen & ~m.path)
            for tensor in part.tensors.values():
                m.change(tensor, "lacks_grad", tensor.lacks_grad & ~m.path)


def _leaves_mode(s: TorchState, call: Call) -> bool:
    """What counts, saves or clips has no cause to switch it. No safe fix rests on this guess."""
    if call.inner_names is not None:
        return not guesses.SWITCHES_MODE.fits(*call.inner_names)
    leaves = s.m.takes_settings and guesses.LEAVES_MODE.fits(call.name.rpartition(".")[2])
    s.m.sight.rests_on_settings |= leaves
    return leaves


@protocol(Tensor, "escaped")
def _parameters_escaped(s: TorchState, tensor: Tensor, call: Call | None) -> None:
    if tensor.is_parameter and call is not None:
        s.m.emit(Escaped(tensor, call), call.site)


def as_parameter(s: TorchState, value: Object) -> Tensor | None:
    """`layer.weight`, where the layer is unknown."""
    if value.owner is None or not unsettled.is_unsettled(value.owner) or not unsettled.is_unsettled(value):
        return None
    module = module_tree.latent_module(s, value.owner)
    tensor = module.tensors[str(value.key)] = _new_parameter(module, value)
    tensor.module = module
    return tensor


def any_parameter(s: TorchState, module: Module) -> Tensor:
    tensor = _new_parameter(module)
    tensor.stands_for, tensor.listed_at = module, s.m.space.count
    # Some of the parameters may have been switched one by one.
    for part in module.subtree() if module.frozen else ():
        tensor.lacks_grad &= part.frozen
        for own in part.tensors.values():
            if own.is_parameter:
                tensor.lacks_grad &= own.lacks_grad
    return tensor


@method(Module, "parameters", "named_parameters")
def _parameters(s: TorchState, module: Module, call: Call) -> Value:
    module.exposed = True
    item: Value = any_parameter(s, module).value
    if call.name == "named_parameters":
        name = Object(call.node)
        name.builtin = "str"
        item = s.m.sequence(call.node, "tuple", [name, item])
    generator = s.m.sequence(call.node, "generator", [item], exact=False)
    generator.call = call
    return Parameters(module).attach(generator).value


def selects_some(guard: Guard, tensor: Tensor) -> bool:
    """Whether a condition picks among the parameters that `tensor` stands for."""
    return any(atom.order > tensor.listed_at and atom.kind is not AtomKind.FREE for atom in guard.atoms)


def set_trainable(s: TorchState, module: Module, on: Guard, site: Site, partial: bool = False) -> None:
    m, path = s.m, s.m.path
    partial = partial or module.stands_for is not None
    m.emit(GradFlagSet(None, module, on, partial), site)
    for part in (module.stands_for or module).subtree():
        if partial:
            # Any one of its layers may or may not be among those that were switched.
            m.change(part, "frozen", part.frozen & ~(path & on).sometimes(_selectors(path & on)))
        else:
            m.change(part, "trainable", (path & on) | (~path & part.trainable))
            m.change(part, "frozen", (path & ~on) | (~path & part.frozen))
        for tensor in part.tensors.values():
            if tensor.is_parameter and not partial:
                autograd.change_grad_flag(s, tensor, on)
            elif tensor.is_parameter:
                m.change(tensor, "lacks_grad", tensor.lacks_grad & part.frozen)


def _selectors(guard: Guard) -> frozenset[Atom]:
    return frozenset(atom for atom in guard.atoms if atom.kind is not AtomKind.FREE)


def set_trainable_tensor(s: TorchState, tensor: Tensor, on: Guard, site: Site) -> None:
    if tensor.stands_for is None:
        autograd.set_grad_flag(s, tensor, on, site)
        return
    changes = s.m.path if tensor.flag_test is None else s.m.path.sometimes(tensor.flag_test.atoms)
    set_trainable(s, tensor.stands_for, on, site, selects_some(changes, tensor) or selects_some(on, tensor))
    autograd.change_grad_flag(s, tensor, on)


@method(Module, "requires_grad_")
def _requires_grad(s: TorchState, module: Module, call: Call) -> Value:
    set_trainable(s, module, conditions.truth(s.m, call.get(0, "requires_grad") or YES, call.node), call.site)
    return module.value


@method(Module, "zero_grad")
def _zero_grad(s: TorchState, module: Module, call: Call) -> Value:
    s.m.emit(GradientsCleared(module), call.site)
    return NONE


@method(
    Module, "buffers", "named_buffers", "register_forward_hook", "register_forward_pre_hook",
    "register_backward_hook", "register_full_backward_hook", "flatten_parameters", "extra_repr", "no_sync",
    "reset_parameters",
)  # fmt: skip
def _harmless(s: TorchState, module: Module, call: Call) -> Value:
    result = Object(call.node)
    result.call = call
    return result
