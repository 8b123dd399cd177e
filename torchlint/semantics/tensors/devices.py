"""Device values, and the destination of a `.to(...)`."""

from __future__ import annotations

import ast

from torchlint.knowledge import guesses
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.values import Call, Const, External, Object, Value, constant
from torchlint.model.torch.devices import CPU, GPU, META, UNKNOWN_PLACE, Device, Place
from torchlint.model.torch.roles import Tensor
from torchlint.semantics.registry import function, getter
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors.locations import SOMEWHERE, of_tensor


def has_gpu(s: TorchState) -> Guard:
    """The condition that the machine has a GPU."""
    if "has_gpu" not in s.memo:
        s.memo["has_gpu"] = s.m.space.fresh(AtomKind.FREE, None, "has_gpu")
    guard: Guard = s.memo["has_gpu"]
    return guard


@function("torch.cuda.is_available", "torch.accelerator.is_available")
def _is_available(s: TorchState, call: Call) -> Value:
    flag = Object(call.node)
    flag.builtin, flag.truth, flag.operator = "bool", has_gpu(s), "has_gpu"
    return flag


@function("torch.cuda.device_count")
def _count(s: TorchState, call: Call) -> Value:
    if "gpu_count" not in s.memo:
        count = s.memo["gpu_count"] = Object(call.node)
        count.builtin, count.is_option, count.truth, count.hint = "number", True, has_gpu(s), "gpu_count"
        count.tests = {("Gt", 0): has_gpu(s), ("Lt", 1): ~has_gpu(s), ("Eq", 0): ~has_gpu(s)}
        count.tests["Gt", 1] = has_gpu(s) & s.m.space.fresh(AtomKind.FREE, call.node)
    value: Value = s.memo["gpu_count"]
    return value


def device_value(places: Options[Place], node: ast.AST) -> Object:
    return Device(places).attach(Object(node)).value


@function("torch.device")
def _device(s: TorchState, call: Call) -> Value:
    spec = call.get(0, "type", "device")
    return device_value(named(s, spec) if spec else SOMEWHERE, call.node)


@function("torch.accelerator.current_accelerator")
def _accelerator(s: TorchState, call: Call) -> Value:
    """Which kind it is stays open, so it is a choice and not `GPU`, whose `type` is `cuda`."""
    if call.values():
        return Object(call.node)  # it may be None
    kind = s.memo.setdefault("accelerator", Object(call.node))
    return device_value(named(s, kind), call.node)


@getter(Device, "type")
def _type(s: TorchState, device: Device, name: str, node: ast.AST) -> Value | None:
    if all(place in (CPU, GPU) for _, place in device.places):
        return s.m.merge(
            [(guard, Const("cpu" if place is CPU else "cuda")) for guard, place in device.places]
        )
    return None


def places_of(s: TorchState, spec: Value) -> Options[Place]:
    """Where a device, a string, an index or a tensor says to go."""
    found: dict[Place, Guard] = {}
    for guard, option in s.m.options(spec):
        role = option.role
        if isinstance(role, Device):
            inner = role.places
        elif type(role) is Tensor and (role.certain or role.is_data):
            inner = of_tensor(s, role)
        else:
            inner = ((TRUE, _named_by(s, option)),)
        for condition, place in inner:
            found[place] = found.get(place, FALSE) | (guard & condition)
    return [(guard if len(found) > 1 else TRUE, place) for place, guard in found.items()]


def named(s: TorchState, spec: Value) -> Options[Place]:
    """As `places_of`, for an argument that can only be a device."""
    places = places_of(s, spec)
    for _, place in places:
        if place.source is not None:
            place.names_a_device = True
    return places


def _named_by(s: TorchState, spec: Value) -> Place:
    text = constant(spec)
    if isinstance(spec, Object) and spec.builtin == "str" and spec.operands:
        prefix = constant(spec.operands[0])
        text = prefix if isinstance(prefix, str) and prefix.startswith("cuda") else None
    if isinstance(text, str):
        return CPU if text.startswith("cpu") else META if text == "meta" else GPU
    if isinstance(spec, Const):
        return GPU if isinstance(text, int) else UNKNOWN_PLACE
    place: Place = s.memo.setdefault(("place", spec), Place("chosen", spec))
    return place


def is_dtype(value: Value) -> bool:
    if type(value) is External and value.name.startswith("torch."):
        return True
    if not isinstance(value, Object) or value.role is not None:
        return False
    owner = value.owner if value.key == "type" else None
    is_of_a_device = owner is not None and (isinstance(owner.role, Device) or guesses.DEVICE.fits(owner.hint))
    return not is_of_a_device and guesses.DTYPE.fits(*value.clues)


def destination(s: TorchState, call: Call) -> Options[Place] | None:
    """Where `.to`, `.cuda` or `.cpu` goes. None for a change of dtype alone."""
    if call.name != "to":
        return ((TRUE, CPU if call.name == "cpu" else GPU),)
    spec = call.get(None, "device") or call.get(0)
    if spec is None:
        return SOMEWHERE if call.open_args or call.open_keywords else None
    if constant(spec, ...) is None:
        return None
    if "device" not in call.keywords and any(is_dtype(option) for _, option in s.m.options(spec)):
        return None
    return named(s, spec) if "device" in call.keywords else places_of(s, spec)


def mentions_device(call: Call) -> bool:
    """Whether an unseen constructor may have been told where to build."""
    if any(guesses.DEVICE.fits(keyword) or keyword == "map_location" for keyword in call.keywords):
        return True
    for value in call.values():
        for option in getattr(value, "options", [(TRUE, value)]):
            argument = option[1]
            if isinstance(argument.role, Device) or str(constant(argument)).startswith("cuda"):
                return True
            if isinstance(argument, Object) and guesses.DEVICE.fits(*argument.clues):
                return True
    return False
