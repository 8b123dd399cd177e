"""Where a tensor or a module is at this point of the walk."""

from __future__ import annotations

from pathlib import PurePath

from torchlint.knowledge import guesses
from torchlint.knowledge.layers import WITH_WEIGHTS
from torchlint.knowledge.wrappers import ATTRIBUTES
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Object, Value, constant, contents
from torchlint.model.torch.devices import CPU, UNKNOWN_PLACE, WITH_MODULE, Place, left_on_cpu, on_gpu
from torchlint.model.torch.roles import Module, ModuleCalled, Tensor
from torchlint.semantics.state import TorchState
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

SOMEWHERE: Options[Place] = ((TRUE, UNKNOWN_PLACE),)
"""On some device, and we do not know which."""


_FOLLOWING: Options[Place] = ((TRUE, WITH_MODULE),)


_OF_A_PLACED_MODULE = ("device", "cuda", "register_buffer", "log_softmax", "cross_entropy", "kl_div")
_OF_PREDICTIONS = ("Loss", "Softmax", "CosineSimilarity")
_STEPS = ("forward", "training_step", "validation_step", "test_step", "predict_step")


def of_tensor(s: TorchState, tensor: Tensor) -> Options[Place]:
    """Where it is now. Parameters and buffers follow their module."""
    module = tensor.stands_for or tensor.module
    if module is not None:
        places = of_module(s, module)
        if on_gpu(tensor.places) and all(place is CPU for _, place in places):
            return SOMEWHERE  # it was made on a GPU, and is there still unless its module was moved off it
        for borrower in tensor.borrowers:
            places = of_module(s, borrower) if all(place is CPU for _, place in places) else places
        return places
    value = tensor.value
    if value.key == "grad" and value.owner is not None and type(value.owner.role) is Tensor:
        return of_tensor(s, value.owner.role)
    places = tensor.places
    if value.tests and (passed := tensor.passed_type_tests) is not TRUE and not is_unknown(places):
        # Where it was found to be something else, such as an array, it is on no device.
        places = [*((guard & passed, place) for guard, place in places), (~passed, UNKNOWN_PLACE)]
    if s.forward is None:
        return places
    if is_unknown(places):
        return _of_input(s, tensor)
    if left_on_cpu(places) and (wrapper := _scattering(s.forward, tensor)) is not None:
        return wrapper.places if on_gpu(wrapper.places) else SOMEWHERE
    return places


def _of_input(s: TorchState, tensor: Tensor) -> Options[Place]:
    """A module gets its inputs where it is. That is not so for sizes, nor for what prepares data."""
    call = s.forward
    while call is not None and call.outer is not None:
        call = call.outer
    if call is None or call.module.value.cls is None:
        return SOMEWHERE
    value = tensor.value
    is_main = _first_input(call) is value and _has_weights(call.module)
    if not is_main and not (
        call.module is entry_module(s) and _is_given(value, call) and _is_placed(call.module)
    ):
        return SOMEWHERE
    places = of_module(s, call.module)
    return [(guard, place if place is not CPU else UNKNOWN_PLACE) for guard, place in places]


def _is_given(value: Object, call: ModuleCalled) -> bool:
    """An argument, or a field of one."""
    owner = value.owner
    is_field = owner is not None and (isinstance(value.key, str) or guesses.MODEL_OUTPUT.fits(owner.hint))
    whole = owner if owner and is_field else value
    is_argument = whole is not call.module.value and whole in call.call.values()
    return is_argument and not guesses.KEPT_ON_HOST.fits(value.hint)


def _is_placed(module: Module) -> bool:
    """Whether it is a part of a model. One without weights may as well prepare data on the CPU."""
    cls = module.value.cls
    source = cls.scope.unit.source if cls else None
    if cls is None or source is None:
        return False
    if not mentions(source, cls.definition).attributes.isdisjoint(_OF_A_PLACED_MODULE):
        return True
    return (guesses.LOSS.fits(cls.name) or not guesses.TRANSFORM.fits(cls.name)) and (
        guesses.MODEL_PART.fits(cls.name)
        or guesses.DROP_LAYER.fits(cls.name)
        or _has_weights(module)
        or any(part.layer.endswith(_OF_PREDICTIONS) for part in module.subtree())
        or _is_file_of_layers(source)
    )


def _is_file_of_layers(source: Source) -> bool:
    has_layers = not mentions(source).callees.isdisjoint(WITH_WEIGHTS)
    return has_layers and not guesses.PREPARES_DATA.fits(PurePath(source.path).stem)


def _first_input(call: ModuleCalled) -> Value | None:
    for value in call.call.values():
        if value is not call.module.value:
            return value
    return None


def _has_weights(module: Module) -> bool:
    return any(
        part.layer in WITH_WEIGHTS or part.tensors or _is_from_a_network(part) for part in module.subtree()
    )


def _is_from_a_network(part: Module) -> bool:
    owner = part.value.owner.role if part.value.owner is not None else None
    return bool(part.network or (type(owner) is Module and owner.network))


def _scattering(call: ModuleCalled | None, tensor: Tensor) -> ModuleCalled | None:
    """The call of a wrapper, such as `DataParallel`, that moved this argument on its way in."""
    while call is not None:
        if call.module.layer in ATTRIBUTES:
            given = {item for value in call.call.values() for _, item in contents(value)}
            if tensor.value in given or tensor.value.owner in given:
                return call
        call = call.outer
    return None


def is_unknown(places: Options[Place]) -> bool:
    return len(places) == 1 and places[0][1] is UNKNOWN_PLACE


def of_module(s: TorchState, module: Module) -> Options[Place]:
    places = module.place.options(s.m.path)
    if is_unknown(places) and (entry := entry_module(s)) is not None and entry.holds(module):
        return _FOLLOWING
    return deliberate(places)


def entry_module(s: TorchState) -> Module | None:
    """The module whose `forward`, or whose step, is the entry point and so has no caller."""
    run = s.m.run
    if (
        run.kind != "method"
        or run.function is None
        or run.function.name not in _STEPS
        or run.instance is None
    ):
        return None
    return run.instance.role if type(run.instance.role) is Module else None


def deliberate(places: Options[Place]) -> Options[Place]:
    """Without the variables that may hold a dtype, the CPU, or the device of some other tensor."""
    for _, place in places:
        if not _is_setting(place):
            return [(guard, place if _is_setting(place) else UNKNOWN_PLACE) for guard, place in places]
    return places


def _is_setting(place: Place) -> bool:
    source = place.source
    if not isinstance(source, Object):
        return source is None
    if guesses.HOST.fits(*source.clues):
        return False
    if source.operator == "any" and any(str(constant(each)).startswith("cuda") for each in source.operands):
        return True  # one of "cuda", "mps", "cpu" and more
    if source.key == "device" and source.owner is not None:
        owner = source.owner
        return owner.cls is not None or guesses.DEVICE_HOLDER.fits(*owner.clues)
    return place.names_a_device or guesses.DEVICE.fits(*source.clues)
