"""Calling a module."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePath

from torchlint.interp import attributes, calls, conditions, escapes, parameters
from torchlint.knowledge import guesses
from torchlint.knowledge.layers import DROPOUTS, RETURNING_A_PAIR, WITH_WEIGHTS
from torchlint.knowledge.operations import LAYER_CALLS, OperationSpec, layer_operation
from torchlint.model.core.facts import where
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import (
    NO,
    NONE,
    Call,
    Choice,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles_among,
)
from torchlint.model.torch.checkpoints import Checkpoint
from torchlint.model.torch.devices import away_from_cpu
from torchlint.model.torch.optimizers import Optimizer
from torchlint.model.torch.roles import Module, ModuleCalled, Tensor
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state, module_tree, replays
from torchlint.semantics.registry import annotator, entry_wrapper, function, interceptor, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, grad_mode, locations
from torchlint.syntax.mentions import calls_method, has_main_guard, mentions

_CHAIN_CHOICES = 3


def called(s: TorchState, module: Module, call: Call, run: Callable[[], Value]) -> Value:
    """Record a call of a module around `run`."""
    m, outer = s.m, s.forward
    modes, places = module.training.options(m.path), module.place.options(m.path)
    event = ModuleCalled(module, call, s.grad_enabled, where(modes, True), where(modes, False), places, outer)
    event.is_smoke_test = _is_smoke_test(s, call.site)
    s.forward = m.emit(event, call.site)
    event.result = run()
    s.forward, event.end = outer, len(m.events)
    is_seen = module.value.cls is not None or module.layers is not None or module.inner is not None
    # An inner `forward` that writes gets a pass of its own, as we may lose its result on the way out.
    writes = module.value.cls is not None and s.memo.get("last_write", -1) > event.index
    outermost = (s.forward.module if s.forward else module).lineage()[-1].value.cls
    if outermost is not None and _is_never_trained(outermost.name):
        return event.result
    if writes or (is_seen and outer is None):
        outputs = _with_kept_outputs(s, module, event.result, call) if writes else event.result
        autograd.assume_backward(s, outputs, call.site, ~_evaluating(s, module))
    return event.result


def _is_never_trained(class_name: str) -> bool:
    return guesses.ONLY_EXPORTED.fits(class_name) or guesses.ONLY_MEASURES.fits(class_name)


def _with_kept_outputs(s: TorchState, module: Module, result: Value, call: Call) -> Value:
    """A module may leave its loss on itself, or all that it computed if it returns nothing."""
    kept = [
        entry[1]
        for name, entry in (module.value.attributes or {}).items()
        if type(entry[1].role) is Tensor and (result is NONE or guesses.LOSS.fits(str(name)))
    ]
    return s.m.sequence(call.node, "tuple", [result, *kept]) if kept else result


def _evaluating(s: TorchState, module: Module) -> Guard:
    """Where it is in evaluation mode, or its code has asked and found that it is."""
    modes = module.training.options(s.m.path)
    known, unknown = where(modes, False), where(modes, None)
    if unknown is FALSE:
        return known
    if s.m.run.kind == "method" and s.memo.get(("only evaluated", module.lineage()[-1])):
        return known | unknown  # another method, as a rule the constructor, left it in eval mode
    return known | (unknown & ~(module.lineage()[-1].value.tests or {}).get("training", TRUE))


@method(Module, "__call__")
def _call(s: TorchState, module: Module, call: Call) -> Value:
    forward = attributes.stored(s.m, module.value, "forward", call.node)
    if forward is None:
        return called(s, module, call, partial(_builtin_forward, s, module, call))
    function = getattr(forward, "function", None)
    walk = partial(calls.invoke, s.m, forward, call)
    if type(function) is not Function:
        return called(s, module, call, walk)
    if parameters.refuses(forward, call):
        # It never gets this call: the class or the candidate is not meant for this loop.
        return called(s, module, call, partial(_unseen_forward, s, module, call))
    with_grad = s.grad_enabled is not FALSE and not s.m.run.hypothetical
    if (
        with_grad
        and module.training.when(s.m.path, False) is not TRUE
        and _shows_its_place(s, module, call.site)
    ):
        s.forwards_with_grad.add(function.definition)

    source = function.scope.unit.source
    if source is not None and calls_method(source, function.definition, "backward"):
        return called(s, module, call, walk)  # no replay would show its backward pass

    def run() -> Value:
        bound = call.with_args([module.value, *call.args])
        if calls.can_inline(s.m, function, bound):
            return walk()
        calls.skip(s.m, function, bound)
        return _unseen_forward(s, module, call)

    unseen = partial(_unseen_forward, s, module, call)
    return called(s, module, call, partial(replays.run_forward, s, module, function, call, run, unseen))


def _is_smoke_test(s: TorchState, site: Site) -> bool:
    """In the `__main__` block of a file of models, or in its function `test`."""
    m = s.m
    if not m.only_has_models or m.run.kind not in ("module", "function"):
        return False
    if m.run.kind == "module" and has_main_guard(m.source):
        return True
    return guesses.TRIES_OUT.fits(*(each.function.name for each in site.stack() if each.function))


def _shows_its_place(s: TorchState, module: Module, site: Site) -> bool:
    """A method or a smoke test that leaves a module on the CPU tells nothing of where its users put it."""
    is_program = s.m.run.kind in ("module", "function") and not _is_smoke_test(s, site)
    return is_program or bool(away_from_cpu(locations.of_module(s, module)))


@method(Module, "forward")
def _forward(s: TorchState, module: Module, call: Call) -> Value:
    if s.forward is not None and s.forward.module is module:
        return _builtin_forward(s, module, call)  # `super().forward(x)`
    return _call(s, module, call)


@interceptor
def _own_forward(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    """`model.forward(x)` is a call of the model, though one that skips its hooks."""
    module = call.args[0].role if call.args and function.name == "forward" else None
    if type(module) is not Module or s.forward is not None or s.m.is_exact:
        return None
    if len(call.values()) == 1 and _is_a_trainer(function):
        return None  # as in pix2pix, where `forward` runs the models on a batch that the trainer keeps
    given = call.with_args(call.args[1:])
    is_refused = parameters.refuses(function, call)
    return called(s, module, given, partial(_unseen_forward, s, module, given) if is_refused else run)


def _is_a_trainer(method: Function) -> bool:
    cls, source = method.owner_class, method.scope.unit.source
    return bool(cls and source and {"backward", "step"} <= mentions(source, cls.definition).methods)


@method(Module, "generate")
def _generate(s: TorchState, module: Module, call: Call) -> Value | None:
    """That of transformers, which runs the model without gradients and in whatever mode it is."""
    if not (module.is_from_library or (module.opaque and module.value.cls is not None)) or module.inner:
        return None
    leave = grad_mode.switch(s, FALSE, TRUE)
    result = called(s, module, call, partial(calls.unseen, s.m, call, module.value))
    leave()
    return result


@method(Module, "forward_features", "extract_features")
def _run_trunk(s: TorchState, module: Module, call: Call) -> Value | None:
    """Those of timm and efficientnet_pytorch, which run all but the head."""
    if not module.is_from_library or module.inner:
        return None
    return called(s, module, call, partial(_unseen_forward, s, module, call))


@method(Module, "*")
def _run_by_name(s: TorchState, module: Module, call: Call) -> Value | None:
    """`model.compute_loss(batch)` and `model.encode(x)` run a model that we know nothing else of."""
    is_unknown = module.confirmed and module.built is None and module.value.cls is None and not module.layer
    if not is_unknown or not call.args:
        return None
    # Outside training, `encode` may as well split a text, or switch gradients off by itself.
    trains = calls_method(call.site.source, call.site.function, "backward")
    if not (guesses.GIVES_A_LOSS.fits(call.name) or (trains and guesses.RUNS_A_PART.fits(call.name))):
        return None
    return called(s, module, call, partial(_unseen_forward, s, module, call))


@method(Module, "*")
def _call_submodule(s: TorchState, module: Module, call: Call) -> Value | None:
    """`model.head(x)`, where `head` is in a `ModuleDict`, or where we cannot see what it is."""
    entry = module.layers.entries.get(call.name) if isinstance(module.layers, Mapping) else None
    if entry is not None and (held := s.m.read(entry)) is not None:
        return calls.invoke(s.m, held, call)
    member = (module.value.parts or {}).get(call.name)
    return _call_unknown(s, member, call) if member is not None and member.latent is not None else None


def _builtin_forward(s: TorchState, module: Module, call: Call) -> Value:
    if module.inner is not None:
        return calls.invoke(s.m, module.inner.value, call.with_args(call.args))
    if type(module.layers) is Sequence and call.args:
        if not (module.layers.items or (module.layers.exact and module.value.cls is None)):
            return _unseen_forward(s, module, call)  # we did not see all of its layers being added
        return _chain(s, module.layers, call)
    # A class that derives from a wrapper or a layer may run the modules that it was given.
    if module.layer and call.args and not call.open_args and not (module.value.cls and module.children):
        return _layer_forward(s, module, call)
    return _unseen_forward(s, module, call)


def _chain(s: TorchState, layers: Sequence, call: Call) -> Value:
    m = s.m
    value = call.args[0]
    start = len(m.events)
    for guard, layer in layers.items:
        m.steps += 1

        def through(layer: Value = layer, value: Value = value) -> Value:
            return calls.invoke(m, layer, call.with_args([value], {}))

        if guard is TRUE or m.path.implies(guard):
            value = through()
        else:
            value = m.branch([(guard, through), (~guard, lambda value=value: value)])  # type: ignore[misc]
        if type(value) is Choice and len(value.options) > _CHAIN_CHOICES:
            value = _coalesced(s, value, call, start)
    return value


def _coalesced(s: TorchState, value: Choice, call: Call, since: int) -> Value:
    """Optional layers multiply the alternatives. One tensor can stand for the results of all unseen ones."""
    unseen, kept, any_unseen = [], [], FALSE
    for guard, option in value.options:
        origin = option.role.origin if type(option.role) is Tensor else None
        if origin is not None and origin.opaque and origin.index >= since and not origin.saved:
            unseen.append((guard, option))
            any_unseen |= guard
        else:
            kept.append((guard, option))
    if len(unseen) < 2:
        return value
    joined = autograd.opaque(s, call, [Choice(unseen)], keeps_grad=True)
    return s.m.merge([*kept, (any_unseen, joined.value)])


@cache
def _layer_spec(name: str) -> OperationSpec:
    if name.startswith("Embedding"):
        return OperationSpec(f"nn.{name}", ("index",), saves=(("index", ()),), single_use=True)
    return layer_operation(name) or OperationSpec(f"nn.{name}", single_use=name in WITH_WEIGHTS)


def _layer_forward(s: TorchState, module: Module, call: Call) -> Value:
    m, name, site = s.m, module.layer, call.site
    spec = _layer_spec(name)
    slots = autograd.positional_slots(spec, call.args)
    for value in call.values()[len(slots) :]:
        slots.append(("extra", value))
    affine = module.built.get(None, "affine", "elementwise_affine") if module.built else None
    has_weights = name in WITH_WEIGHTS and constant(affine) is not False
    if has_weights:
        slots.append(("params", module_tree.parameter(s, module, "weight").value))

    def out_of_place() -> Value:
        value = autograd.apply(s, spec, slots, site, call, module)
        if has_weights and type(value.role) is Tensor and value is not call.args[0]:
            value.role.dtype = "float"
            value.role.lacks_grad &= module.frozen | ~s.grad_enabled
        return value

    if name in RETURNING_A_PAIR:
        output = out_of_place()
        state: Value = autograd.apply(s, OperationSpec("state"), [("self", output)], site, call, module)
        if name == "LSTM":
            cell = autograd.apply(s, OperationSpec("state"), [("self", output)], site, call, module)
            state = m.sequence(call.node, "tuple", [state, cell])
        return m.sequence(call.node, "tuple", [output, state])
    built = module.built
    if built is None or module.value.cls is not None or name not in LAYER_CALLS:
        return out_of_place()
    in_place = conditions.truth(m, built.get(LAYER_CALLS[name].inplace, "inplace") or NO, call.node)
    if name in DROPOUTS and (constant(built.get(0, "p")) == 0 or m.path.implies(_evaluating(s, module))):
        return call.args[0]
    if in_place is not FALSE and name in DROPOUTS:
        in_place &= ~_evaluating(s, module)
    if in_place is FALSE:
        return out_of_place()
    changing = layer_operation(name, "inplace") or OperationSpec(f"nn.{name}", single_use=True)
    return m.branch([
        (in_place, lambda: autograd.write(s, call.args[0], changing, [], site, "inplace", call, module)),
        (~in_place, out_of_place),
    ])  # fmt: skip


def _unseen_forward(s: TorchState, module: Module, call: Call) -> Value:
    inputs = list(call.values())
    for value in inputs:
        if type(value.role) is not Tensor:
            escapes.escape(s.m, value, call)
    if module.confirmed and not module.may_lack_weights:
        inputs.append(module_state.any_parameter(s, module).value)
    result = autograd.opaque(s, call, inputs, module=module, keeps_grad=True)
    result.value.call = call
    return result.value


@method(Object, "__call__")
def _call_unknown(s: TorchState, callee: Object, call: Call) -> Value | None:
    """An unknown object that is called on tensors is most likely a module."""
    if type(callee) is External or not unsettled.is_unsettled(callee) or roles_among(call, Optimizer):
        return None
    on_tensors = any(isinstance(item.role, Tensor) for value in call.values() for _, item in contents(value))
    if not on_tensors and type(callee.latent) is not Module and not unsettled.named_like_model(*callee.clues):
        return None
    if not on_tensors and not call.args and not call.open_keywords:
        return None
    module = module_tree.latent_module(s, callee)
    return called(s, module, call, partial(_unseen_forward, s, module, call))


@function("torch.utils.checkpoint.checkpoint")
def _checkpoint_unknown(s: TorchState, call: Call) -> Value | None:
    """Only one that we cannot see, since a seen one would seem to save what is really computed again."""
    block = call.get(0, "function")
    if type(block) is not Object or block.role is not None or block.call is None or s.forward is None:
        return None
    return _call_unknown(s, block, call.with_args(call.args[1:], {}))


@method(Tensor, "__call__")
def _call_moved(s: TorchState, tensor: Tensor, call: Call) -> Value | None:
    """Tensors cannot be called, so what was moved is a module."""
    if tensor.value.latent is not None:
        latent = module_tree.latent_module(s, tensor.value)
        if not latent.confirmed and latent.built is not None:
            latent.may_lack_weights = not unsettled.named_like_model(*tensor.value.clues, *latent.clues)
        module = module_tree.as_module(s, tensor.value)
        return _call(s, module, call) if module else None
    return _call_unknown(s, tensor.value, call)


@method(Checkpoint, "__call__")
def _call_loaded(s: TorchState, checkpoint: Checkpoint, call: Call) -> Value | None:
    module = module_tree.as_module(s, checkpoint.value)
    return _call(s, module, call) if module else None


def note_possible_call(call: Call, receiver: Value | None) -> None:
    """`self.encoder(x)` on an unknown `self` may be the call of a module."""
    if (
        isinstance(receiver, Object)
        and call.callee is None
        and receiver.role is None
        and receiver.cls is None
    ):
        call.callee = attributes.part(receiver, call.name, call.node)


@annotator
def _forward_input(
    s: TorchState, function: Function, position: int, parameter: Object, annotation: str
) -> None:
    """Training sends gradients back through a module's first input."""
    if (
        function.name == "forward"
        and position == 0
        and function.binding == "method"
        and "Long" not in annotation
    ):
        tensor = autograd.as_tensor(s, parameter, certain=False)
        if tensor is not None and not _is_given_data(function, parameter):
            tensor.needs_grad = TRUE


def _is_given_data(forward: Function, parameter: Object) -> bool:
    """Coordinates, and what a file of transforms works on, come straight from the loader."""
    source = forward.scope.unit.source
    is_transform = source is not None and guesses.FILE_OF_TRANSFORMS.fits(PurePath(source.path).stem)
    return is_transform or guesses.COORDINATES.fits(parameter.hint)


@entry_wrapper
def _forward_entry(
    s: TorchState, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
) -> Value | None:
    if function.name == "forward" and instance is not None and type(instance.role) is Module:
        s.forwards_with_grad.add(function.definition)
        return called(s, instance.role, call, run) or NONE
    return None
