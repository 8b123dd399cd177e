"""Where the result of an operation is, and where its operands are on different devices."""

from __future__ import annotations

from torchlint.knowledge import guesses
from torchlint.knowledge.layers import WITH_WEIGHTS
from torchlint.knowledge.mixing import FOLLOWING_THE_FIRST, ON_ONE_DEVICE, STRICT, TAKING_CPU_SCALARS
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.values import Call, External, Function, contents, roles
from torchlint.model.torch.devices import (
    AS_LOADED,
    CPU,
    WITH_MODULE,
    Place,
    away_from_cpu,
    is_surely_gpu,
    left_on_cpu,
    on_gpu,
)
from torchlint.model.torch.placement import DevicesMet, MadeOnCpu, Repacked
from torchlint.model.torch.roles import Module, ModuleCalled, Operand, Operation, Tensor
from torchlint.model.torch.tensors import is_seen_tensor
from torchlint.model.views.forms import form_of, least_rank
from torchlint.semantics import unsettled
from torchlint.semantics.registry import protocol
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import companions, default_device, locations
from torchlint.semantics.tensors.locations import entry_module, is_unknown, of_module, of_tensor
from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import calls_method
from torchlint.syntax.names import star_exports

_INPUT_KEYWORDS = ("input_ids", "attention_mask", "token_type_ids", "pixel_values", "labels")
_KEEP_THE_SHAPE = ("to", "long", "int", "cuda", "detach", "data", "clone")
_MOST_CONDITIONS = 4
"""A place that depends on more is given up, since following it costs more than all else."""
_KEEPING_THE_DEVICE = (
    ON_ONE_DEVICE | FOLLOWING_THE_FIRST | {"repeat_interleave", "tile", "unfold", "unflatten"}
)
_TENSOR_PACKAGES = (
    "torch",
    "torch.nn.functional",
    "torch.linalg",
    "torch.fft",
    "torch.special",
    "torch.sparse",
    "torchvision.utils",
    "einops",
    "torch_scatter",
)
Placed = list[tuple[Operand, Options[Place]]]


def in_forward(s: TorchState) -> bool:
    return s.forward is not None or s.in_hook or entry_module(s) is not None


def place_result(s: TorchState, operation: Operation) -> None:
    """Place the result of an operation that was just recorded."""
    placed: Placed = []
    is_known, together = False, True
    for operand in operation.operands:
        places = of_tensor(s, operand.tensor)
        placed.append((operand, places))
        is_known = is_known or not is_unknown(places)
        together = together and (places is placed[0][1] or list(places) == list(placed[0][1]))
    if operation.opaque and operation.module is not None:
        operation.result.places = _after_unseen_module(s, operation, operation.module, placed)
        return
    name = operation.name.rpartition(".")[2] if operation.opaque else operation.name
    if not is_known:
        if name == "sample" and placed:
            _place_sample(s, operation, placed[0][0].tensor)
        return
    if operation.opaque and operation.name != "part" and not _is_torch(operation, name):
        operation.result.places = _after_unseen_function(s, operation, placed)
        return
    if not together:
        _note_meetings(s, operation, name, placed)
    if operation.name in STRICT and s.forward is not None:
        _note_meeting_with_an_argument(s, s.forward, operation, placed)
    if not operation.in_place:
        decides = name not in FOLLOWING_THE_FIRST or placed[0][0].slot == "self"
        simple = together and decides and placed[0][0].slot != "index"
        operation.result.places = placed[0][1] if simple else _of_result(s, operation, name, placed)


def _after_unseen_function(s: TorchState, operation: Operation, placed: Placed) -> Options[Place]:
    """Within a model, what is given only tensors that follow the module gives such a tensor too."""
    call = operation.call
    if s.forward is None or call is None or type(call.callee) is Function or call.open_keywords:
        return operation.result.places
    follows = all(place is WITH_MODULE for _, places in placed for _, place in places)
    names = (operation.name, getattr(call.callee, "hint", ""), *call.keywords)
    stays = follows and not guesses.LEAVES_THE_DEVICE.fits(*names) and "device" not in call.keywords
    return placed[0][1] if placed and stays else operation.result.places


def _place_sample(s: TorchState, draw: Operation, distribution: Tensor) -> None:
    """A sample is where the parameters are. They are no buffers, so they never follow a module."""
    built = distribution.origin
    if built is None or built.call is None or draw.call is None or built.unknown:
        return
    if not built.name.startswith("torch.distributions") or distribution.value.attributes:
        return  # `loc` and `scale` may have been moved by hand
    given = [of_tensor(s, operand.tensor) for operand in built.operands]
    places = given[0] if given else ((TRUE, default_device.current(s)),)
    if all(list(other) == list(places) for other in given):
        draw.result.places = places
        if all(place is CPU for _, place in places):
            s.m.emit(MadeOnCpu(draw.result, "sample", draw.call, in_forward(s)), draw.site)


def _of_result(s: TorchState, operation: Operation, name: str, placed: Placed) -> Options[Place]:
    if name in FOLLOWING_THE_FIRST:
        return _joined(s, [item for item in placed if item[0].slot == "self"])
    if name in ON_ONE_DEVICE and (stays := _holds_back(s, placed)) is not None:
        return stays
    places = _joined(s, [item for item in placed if item[0].slot != "index"])
    first, first_places = placed[0]
    mixed = first.guard is TRUE and left_on_cpu(first_places) & away_from_cpu(places)
    if mixed and name not in ON_ONE_DEVICE and operation.module is None:
        return locations.SOMEWHERE  # the tensor that moved may only stand for a size
    return places


def _holds_back(s: TorchState, placed: Placed) -> Options[Place] | None:
    """Beside more than a scalar on the CPU, what is in an unknown place is there too, or this raises."""
    known = [item for item in placed if not is_unknown(item[1])]
    if not in_forward(s) or len(known) != 1 or known[0][0].slot == "index":
        return None
    operand, places = known[0]
    is_left = len(places) == 1 and places[0][1] is CPU and s.m.path.implies(operand.guard)
    return places if is_left and least_rank(operand.tensor) else None


def _is_torch(operation: Operation, name: str) -> bool:
    """Whether an operation that no table describes is torch's own, and keeps its operands' device."""
    call = operation.call
    if call is None or "device" in call.keywords or call.open_keywords:
        return False
    package = operation.name.rpartition(".")[0]
    if package:
        return package in _TENSOR_PACKAGES and name != "_shape_as_tensor"  # sizes are on the CPU
    if call.callee is not None or not operation.operands:
        return False
    first = operation.operands[0].tensor
    is_named = name in _KEEPING_THE_DEVICE or name.endswith("_")
    if not is_named and not (is_seen_tensor(first.value) and name in star_exports()["torch"]):
        return False
    # Where the first tensor is an argument, the receiver is something else, such as a replay buffer.
    return not any(item.role is first for value in call.values() for _, item in contents(value))


def _is_simple(guard: Guard) -> bool:
    return not guard.order or len(guard.atoms) <= _MOST_CONDITIONS


def _joined(s: TorchState, placed: Placed) -> Options[Place]:
    """A device wins over the CPU, as it does beside a scalar. So does a place that we do not know."""
    if len(placed) == 1:
        return placed[0][1]
    if not all(_is_simple(operand.guard) for operand, _ in placed):
        return locations.SOMEWHERE
    options = [(operand.guard, guard, place) for operand, places in placed for guard, place in places]
    found: dict[Place, Guard] = {}
    remaining = TRUE
    for given, guard, place in sorted(options, key=lambda option: _weakness(option[2])):
        here = (given & guard).given(s.m.path)
        if (taken := here & remaining) is not FALSE:
            found[place] = found.get(place, FALSE) | taken
            remaining &= ~here
        if not _is_simple(remaining):
            return locations.SOMEWHERE
        if remaining is FALSE:
            break
    if not found or not all(map(_is_simple, found.values())):
        return locations.SOMEWHERE
    return [(guard if len(found) > 1 else TRUE, place) for place, guard in found.items()]


def _weakness(place: Place) -> int:
    if place.may_be_gpu or place is WITH_MODULE:
        return 0
    return 3 if place is CPU else 2 if place is AS_LOADED else 1


def _note_meetings(s: TorchState, operation: Operation, name: str, placed: Placed) -> None:
    is_layer = operation.module is not None and operation.module.layer in WITH_WEIGHTS
    if not (is_layer or name in ON_ONE_DEVICE or name in ("getitem", "setitem")):
        return
    left = [item for item in placed if left_on_cpu(item[1]) is not FALSE and _is_simple(item[0].guard)]
    if not left:
        return
    moved = [item for item in placed if away_from_cpu(item[1])]
    if name in ("getitem", "setitem"):
        if name == "setitem" and not any(item[0].slot != "index" for item in moved):
            return  # unlike a read, an assignment brings its index to the CPU
        left, moved = _in_indexing(s, left, moved)
    elif is_layer:
        moved = [item for item in moved if item[0].slot == "params"]
    takes_scalars = name in TAKING_CPU_SCALARS or name == "setitem"
    for operand, places in left:
        for other, other_places in moved:
            if other is operand:
                continue
            when = FALSE
            for twin, twin_places in moved:  # which of an operand's alternatives it is does not matter
                if twin is other or (twin.slot == other.slot and list(twin_places) == list(other_places)):
                    when |= twin.guard & away_from_cpu(twin_places)
            tensor = None if other.slot == "params" else other.tensor
            if _emit(s, operation, (operand, places), tensor, when, other_places, takes_scalars):
                break


def _note_meeting_with_an_argument(
    s: TorchState, forward: ModuleCalled, operation: Operation, placed: Placed
) -> None:
    left = [item for item in placed if left_on_cpu(item[1]) is TRUE and _is_simple(item[0].guard)]
    if not left or any(away_from_cpu(places) for _, places in placed):
        return
    if (shown := companions.shown_by_earlier_use(s, forward, operation)) is not None:
        _emit(s, operation, left[0], None, *shown, takes_scalars=False)


def _in_indexing(s: TorchState, left: Placed, moved: Placed) -> tuple[Placed, Placed]:
    """An index may stay on the CPU, and assignment to a slice copies. An index that moved allows neither."""
    slots = ("self", "other") if s.target >= (1, 13, 0) else ("other",)
    indices = [item for item in moved if item[0].slot == "index" and _is_advanced(item[0].tensor)]
    return [item for item in left if item[0].slot in slots], indices


def _is_advanced(index: Tensor) -> bool:
    """Whether an index is surely more than one number."""
    if (rank := form_of(index).rank) is not None:
        return rank > 0
    while (cast := index.origin) and cast.name in _KEEP_THE_SHAPE and cast.operands:
        index = cast.operands[0].tensor
    return index.origin is None or index.origin.name not in ("getitem", "unbind", "part", "squeeze")


def _emit(
    s: TorchState, operation: Operation, left: tuple[Operand, Options[Place]], moved: Tensor | None,
    moved_when: Guard, moved_places: Options[Place], takes_scalars: bool,
) -> bool:  # fmt: skip
    operand, places = left
    on_cpu = left_on_cpu(places)
    if (on_cpu & away_from_cpu(moved_places)) is FALSE:
        return False
    left_when = operand.guard & on_cpu
    if not left_when & moved_when & s.m.path or default_device.may_be_set_elsewhere(s):
        return False
    supposed = not on_gpu(moved_places)
    if (supposed or not s.m.run.is_program) and default_device.may_be_set_by_a_user(s):
        return False
    event = DevicesMet(
        operation,
        operand.tensor,
        left_when,
        moved,
        moved_when,
        s.forward,
        supposed,
        is_surely_gpu(moved_places),
        takes_scalars,
    )
    s.m.emit(event, operation.site)
    return True


def _after_unseen_module(
    s: TorchState, operation: Operation, module: Module, placed: Placed
) -> Options[Place]:
    call = operation.call
    if call is not None and _is_unseen_embedding(module, call) and in_forward(s):
        places = of_module(s, module)
        for item in placed if away_from_cpu(places) else ():
            if item[0].tensor.value is call.args[0]:
                _emit(s, operation, item, None, away_from_cpu(places), places, takes_scalars=False)
        return places
    if call is None or s.forward is None or s.forward.call is not call or type(call.callee) is Function:
        # Some other method, or a layer that unseen code has made.
        return _after_unseen_function(s, operation, placed) if module.opaque else locations.SOMEWHERE
    inputs = [item for item in placed if item[0].tensor.stands_for is None]
    # A library's loss may move its labels, as those of pytorch-metric-learning do.
    is_plain = module.value.cls is None and type(module.built and module.built.callee) is not External
    if guesses.LOSS_FUNCTION.fits(*module.clues) and is_plain and len(call.args) == 2:
        direct = [item for item in inputs if item[0].tensor.value in call.args]
        _note_meetings(s, operation, "mse_loss", direct)
    places = of_module(s, module)
    if _takes_input_as_it_is(module) and on_gpu(places):
        for item in inputs:
            if _is_main_input(item[0].tensor, call):
                _emit(s, operation, item, None, on_gpu(places), places, takes_scalars=False)
        return places
    moved_inputs = [item for item in inputs if away_from_cpu(item[1])]
    if module.value.cls is None and s.forward.outer is not None:
        masks = [value for name, value in call.keywords.items() if name.endswith("attention_mask")]
        given = [each for value in masks for _, each in roles(value, Tensor)]
        for item in (each for each in inputs if each[0].tensor in given and away_from_cpu(places)):
            _emit(s, operation, item, None, away_from_cpu(places), places, takes_scalars=False)
    if _may_copy_back(module):
        return locations.SOMEWHERE
    if moved_inputs and module.confirmed and away_from_cpu(places):
        return places
    return _after_unseen_function(s, operation, inputs)


def _may_copy_back(module: Module) -> bool:
    """A detector of the project's that was not followed this time may post-process on the CPU."""
    cls = module.value.cls
    sources = ((base.scope.unit.source, base.definition) for base in (cls.mro if cls else ()))
    return any(source and calls_method(source, definition, "cpu") for source, definition in sources)


def _is_unseen_embedding(module: Module, call: Call) -> bool:
    """`self.position_embeddings(ids)`, where code that is not in view built the table."""
    is_held = module.value.cls is not None or bool(module.parents)
    name = last_name(getattr(call.node, "func", call.node)) if is_held else ""
    is_unseen = module.opaque and type(call.callee) is not Function
    return is_unseen and len(call.values()) == len(call.args) == 1 and guesses.EMBEDDING_TABLE.fits(name)


def _is_main_input(tensor: Tensor, call: Call) -> bool:
    """A whole batch does not count: a network that takes one picks its parts, and may move them."""
    is_batch = tensor.is_data and tensor.origin is None and not tensor.certain
    return not is_batch and tensor.value in (*call.args[:1], *map(call.keywords.get, _INPUT_KEYWORDS))


def _takes_input_as_it_is(module: Module) -> bool:
    """An unseen network that the script built and holds itself. One of unknown past may be a wrapper."""
    built = module.built
    return (
        built is not None
        and module.value.cls is None
        and type(built.callee) is not Function
        and (module.confirmed or (not module.parents and unsettled.named_like_model(*module.clues)))
        and ".transforms." not in built.name
        and not _holds_a_wrapper(module)
    )


def _holds_a_wrapper(module: Module) -> bool:
    """One that was assigned before the holder was known to be a module may not be registered in it."""
    assigned = [entry[1] for entry in (module.value.attributes or {}).values()]
    parts = [*module.subtree(), *(part for value in assigned for _, part in roles(value, Module))]
    return any(part.inner is not None or (part.copy_of and _holds_a_wrapper(part.copy_of)) for part in parts)


@protocol(Tensor, "escaped")
def _escaped(s: TorchState, tensor: Tensor, call: Call | None) -> None:
    if tensor.is_data and not tensor.certain and call is not None:
        s.m.emit(Repacked(tensor), call.site)
