"""Building the graph: operations, in-place writes and backward passes."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from torchlint.interp import conditions
from torchlint.knowledge.legacy_ops import RESHAPING_IN_PLACE
from torchlint.knowledge.operations import OperationSpec, Saves, named_spec, saves_on
from torchlint.knowledge.tensor_api import (
    ASKING_FOR_A_TUPLE,
    COMPACTING,
    FOLDING,
    PACKING,
    PERMUTING,
    RESHAPING,
    RESULT_DTYPES,
)
from torchlint.model.core.facts import Options
from torchlint.model.core.grades import GUESSED, SEEN, Grade
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import NO, NONE, Call, Choice, Const, Object, Value, constant, contents
from torchlint.model.torch.checkpoints import Checkpoint, CheckpointUsed
from torchlint.model.torch.devices import Place
from torchlint.model.torch.roles import Module, Operand, Operation, Tensor
from torchlint.model.torch.tensors import Backward, GradFlagSet, Write, is_seen_tensor
from torchlint.model.views.forms import form_of
from torchlint.semantics import unsettled
from torchlint.semantics.registry import function, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import placement
from torchlint.shapes.forms import Form

Slots = Iterable[tuple[str, Value]]
_is_certain, _is_from_integers = attrgetter("tensor.certain"), attrgetter("tensor.from_integers")
_OLDER_WRITES_KEPT = 16
_SHAPE_ONLY = frozenset({"t_", "transpose_", "squeeze_", "unsqueeze_"})


def new_tensor(site: Site, value: Object | None = None) -> Tensor:
    tensor = Tensor().attach(value or Object(site.node))
    tensor.site = site
    return tensor


def new_leaf(site: Site, places: Options[Place], needs_grad: Guard = FALSE) -> Tensor:
    tensor = new_tensor(site)
    tensor.is_leaf, tensor.places = True, places
    tensor.needs_grad, tensor.lacks_grad = needs_grad, ~needs_grad
    return tensor


def as_tensor(s: TorchState, value: Value, certain: bool = True) -> Tensor | None:
    """The value's tensor role, given now if use allows it."""
    role = value.role or join_blurred(s, value)
    if type(role) is Tensor:
        role.certain |= certain
        return role
    if not isinstance(value, Object) or not unsettled.is_unsettled(value):
        return None
    if isinstance(role, Checkpoint):
        s.m.emit(CheckpointUsed(role, "tensor"), value.node or role.load.site)
    tensor = Tensor().attach(value)
    tensor.certain = certain
    return tensor


def join_blurred(s: TorchState, value: Value, seen: set[int] | None = None) -> Tensor | None:
    """A value with too many alternatives is still a tensor if they are, and has their graphs behind it."""
    if type(value) is not Object or value.operator != "any" or value.role is not None:
        return None
    seen = set() if seen is None else seen
    if id(value) in seen:  # a list can hold the very value that stands for it
        return None
    seen.add(id(value))
    items = [item for option in value.operands for _, item in contents(option, depth=1)]
    tensors = [item.role or join_blurred(s, item, seen) for item in items]
    known = [tensor for tensor in tensors if type(tensor) is Tensor and tensor.origin is not None]
    others = sum(not _is_none(item) for item in items) - len(known)
    if not known or others > max(1, len(known) // 2) or not any(option.role for option in value.operands):
        return None
    assert known[0].origin is not None
    call = Call(known[0].origin.site, [], {})
    call.name = "any"
    # The program runs no operation here, so the mode at the value's first use cuts nothing.
    mode, s.grad_enabled = s.grad_enabled, TRUE
    joined = opaque(s, call, [tensor.value for tensor in known], value)
    s.grad_enabled = mode
    if len(known) == len(tensors) and all(option.role for option in value.operands):
        joined.certain = all(tensor.certain for tensor in known)
        joined.needs_grad = TRUE if all(tensor.needs_grad is TRUE for tensor in known) else FALSE
    return joined


def _is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def positional_slots(spec: OperationSpec, args: list[Value]) -> list[tuple[str, Value]]:
    slots = list(zip(spec.operands, args))  # noqa: B905  # the keyword would cost more than the rest
    return [slot for slot in slots if slot[0] != "_"] if "_" in spec.operands else slots


def operands_of(s: TorchState, slots: Slots, promote: bool = False) -> tuple[list[Operand], list[Object]]:
    """The tensors in the slots, and the unknown values there that might be tensors too."""
    operands, unknown = [], []
    for slot, value in slots:
        if type(value) is Const:
            continue
        for guard, item in ((TRUE, value),) if type(value) is Object else contents(value):
            tensor = item.role or join_blurred(s, item)
            is_settled = type(tensor) is Tensor and tensor.certain
            if not is_settled and ((promote and slot == "self") or isinstance(tensor, Checkpoint)):
                tensor = as_tensor(s, item, certain=item is value or type(value) is Choice)
            if type(tensor) is Tensor:
                base = tensor.base
                needs, lacks = tensor.needs_grad, tensor.lacks_grad
                history = (tensor.origin, *base.writes) if tensor.origin else base.writes
                if base.writes and base is not tensor:
                    needs, lacks = needs | base.needs_grad, lacks & base.lacks_grad
                if tensor.detached is not FALSE and s.m.path.implies(tensor.detached):
                    history = ()
                operands.append(Operand(slot, guard, tensor, needs, lacks, history))
            elif (
                isinstance(item, Object)
                and not item.builtin
                and item.role is None
                and item.operator != "slice"
            ):
                unknown.append(item)
    return operands, unknown


def _on_path(guard: Guard, path: Guard) -> Guard:
    """A result exists only on this path. Forgetting the others keeps its guards small in a deep model."""
    if not guard.order:
        return guard
    both = guard & path
    return TRUE if both is path else FALSE if both is FALSE else guard


def _record(
    s: TorchState,
    spec: OperationSpec,
    operands: list[Operand],
    unknown: list[Object],
    result: Tensor,
    site: Site,
) -> tuple[Operation, Guard]:
    """Emit an operation. Also gives the condition under which its result surely has no graph."""
    needs, lacks = FALSE, FALSE if unknown else TRUE
    for operand in operands:
        if operand.slot not in ("index", "mask"):
            guard, its_needs, its_lacks = operand.guard, operand.needs_grad, operand.lacks_grad
            if guard is not TRUE:
                its_needs, its_lacks = guard & its_needs, ~guard | its_lacks
            # Most guards here are constants, and an operator costs far more than a test.
            if needs is not TRUE and its_needs is not FALSE:
                needs = its_needs if needs is FALSE else needs | its_needs
            if lacks is not FALSE and its_lacks is not TRUE:
                lacks = its_lacks if lacks is TRUE else lacks & its_lacks
    enabled = s.grad_enabled
    if not spec.differentiable or enabled is FALSE:
        needs, lacks = FALSE, TRUE
    elif enabled is not TRUE:
        needs, lacks = needs & enabled, lacks | ~enabled
    if needs.order or lacks.order:
        needs, lacks = _on_path(needs, s.m.path), _on_path(lacks, s.m.path)
    operation = s.m.emit(Operation(spec.name, operands, result, enabled, needs, spec.differentiable), site)
    operation.single_use, operation.unknown = spec.single_use, unknown
    if saves := saves_on(spec, s.target):
        may_copy = spec.name in FOLDING or spec.name in COMPACTING
        operation.saves = _without_copies(s, saves, operands, spec.name) if may_copy else saves
        if needs is not FALSE:
            _note_saved(operation)
    return operation, lacks


def _without_copies(s: TorchState, saves: Saves, operands: list[Operand], name: str) -> Saves:
    for operand in operands:
        if _may_be_copied(s, operand.tensor, name):
            saves = tuple([save for save in saves if save[0] != operand.slot])
    return saves


def _note_saved(operation: Operation) -> None:
    enabled = operation.grad_enabled
    for slot, causes in operation.saves:
        when = FALSE if causes else operation.records
        for operand in operation.operands if causes else ():
            if operand.slot in causes and when is not TRUE:
                needs = operand.needs_grad if operand.guard is TRUE else operand.guard & operand.needs_grad
                needs = needs if enabled is TRUE else needs & enabled
                when = needs if when is FALSE else when | needs
        if slot == "result":
            operation.saved.append((when, operation.result))
        elif when is not FALSE:
            for operand in operation.operands:
                if operand.slot == slot:
                    guard = when if operand.guard is TRUE else when & operand.guard
                    operation.saved.append((guard, operand.tensor))


def _may_be_copied(s: TorchState, tensor: Tensor, name: str) -> bool:
    """Whether the operation may have to copy it: a product does so to merge the leading axes."""
    return _may_be_strided(s, tensor) and (name in COMPACTING or form_of(tensor).rank not in (1, 2))


def _may_be_strided(s: TorchState, tensor: Tensor) -> bool:
    """Once a script names another memory format, any picture may be in it."""
    return tensor.permuted or (s.mixes_formats and form_of(tensor).rank in (None, 4, 5))


def _shares_memory(s: TorchState, spec: OperationSpec, source: Tensor) -> bool:
    if spec.name in RESHAPING:
        return not _may_be_strided(s, source)
    if spec.name in RESULT_DTYPES:
        # A conversion copies unless the type is right already, and only floats have gradients.
        return source.dtype == RESULT_DTYPES[spec.name] or (not source.dtype and bool(source.needs_grad))
    return True


def apply(
    s: TorchState, spec: OperationSpec, slots: list[tuple[str, Value]], site: Site, call: Call | None = None,
    module: Module | None = None, promote: bool = True,
) -> Value:  # fmt: skip
    """Run an operation whose first slot is `self`."""
    first = slots[0][1] if slots else NONE
    if spec.returns != "new" and type(first) is Choice:
        return s.m.fork(first, partial(_apply_to, s, spec, slots, site, call, module, promote))
    operands, unknown = operands_of(s, slots, promote)
    source = first.role if type(first.role) is Tensor else None
    aliases = spec.returns != "new" and source is not None and _shares_memory(s, spec, source)
    if aliases and spec.returns == "same":
        return first
    result = new_tensor(site)
    operation, result.lacks_grad = _record(s, spec, operands, unknown, result, site)
    operation.call, operation.module, operation.slots = call, module, slots
    result.origin, result.needs_grad = operation, operation.records
    _describe(result, spec, operands)
    result.grade = GUESSED if _may_be_no_tensor(spec, slots, call, module) else _grade(slots, call, module)
    result.certain = promote or any(map(_is_certain, operands))
    if aliases and source is not None:
        result.storage = source.storage
        if spec.differentiable and s.grad_enabled is not FALSE:
            result.base = source.base
            result.split_by = operation if spec.returns == "views" else source.split_by
    placement.place_result(s, operation)
    return result.value


def _may_be_no_tensor(
    spec: OperationSpec, slots: list[tuple[str, Value]], call: Call | None, module: Module | None
) -> bool:
    """`Identity` gives whatever it gets, and some arguments ask for a tuple."""
    if module is not None and spec.returns == "same":
        return not (slots and is_seen_tensor(slots[0][1]))
    given = module.built if module is not None else call
    if given is None:
        return False
    if spec.name == "where":
        return len(slots) < 3
    if "maxpool" in spec.name.lower().replace("_", "") and (given.open_args or len(given.args) > 4):
        return True
    return bool(given.open_keywords) or not ASKING_FOR_A_TUPLE.isdisjoint(given.keywords)


def _grade(slots: list[tuple[str, Value]], call: Call | None, module: Module | None) -> Grade:
    """Torch's functions and layers give tensors. A method or an operator does so if it is a tensor's."""
    if module is not None:
        return module.grade
    if call is not None and call.name.startswith("torch."):
        return SEEN
    if slots and slots[0][0] == "self":
        for slot, value in slots[:1] if call is not None else slots:
            if slot != "index" and is_seen_tensor(value):
                return SEEN
    return GUESSED


def _apply_to(
    s: TorchState, spec: OperationSpec, slots: list[tuple[str, Value]], site: Site, call: Call | None,
    module: Module | None, promote: bool, first: Value,
) -> Value:  # fmt: skip
    return apply(s, spec, [("self", first), *slots[1:]], site, call, module, promote)


def _describe(result: Tensor, spec: OperationSpec, operands: list[Operand]) -> None:
    name = spec.name
    if name in PERMUTING:
        result.permuted = True
    elif name not in PACKING:
        for operand in operands:
            if operand.tensor.permuted:
                result.permuted = True
    dtype = RESULT_DTYPES.get(name, "")
    if not dtype and len(operands) == 1 and (spec.returns != "new" or name in ("clone", "Invert", "to")):
        dtype = operands[0].tensor.dtype
    if dtype:
        result.dtype, result.from_integers = dtype, dtype != "float"
    elif operands and result.lacks_grad is TRUE:
        result.from_integers = all(map(_is_from_integers, operands))


def opaque(
    s: TorchState, call: Call, inputs: list[Value], value: Object | None = None, module: Module | None = None,
    keeps_grad: bool = False,
) -> Tensor:  # fmt: skip
    """The result of unseen code. With `keeps_grad` it needs gradients if an input does."""
    slots = [("other", item) for item in inputs]
    operands, unknown = operands_of(s, slots)
    result = new_tensor(call.site, value)
    operation, _ = _record(s, named_spec(call.name), operands, unknown, result, call.site)
    operation.opaque, operation.call, operation.module, operation.slots = True, call, module, slots
    operation.guessed = not keeps_grad
    operation.single_use = keeps_grad and module is not None
    if not keeps_grad:
        operation.records = FALSE
    result.origin, result.certain, result.permuted = operation, False, True
    result.needs_grad, result.lacks_grad = operation.records, ~s.grad_enabled if keeps_grad else FALSE
    placement.place_result(s, operation)
    return result


def write(
    s: TorchState, target: Value, spec: OperationSpec, others: Slots, site: Site, form: str,
    call: Call | None = None, layer: Module | None = None,
) -> Value:  # fmt: skip
    """Change a tensor in place."""
    m = s.m
    if type(target) is Choice:
        m.fork(target, lambda one: write(s, one, spec, others, site, form, call, layer))
        return target
    tensor = as_tensor(s, target, certain=form != "augmented")
    if tensor is None:
        return target
    operands, unknown = operands_of(s, [("self", target), *others])
    if tensor.from_integers and tensor.dtype != "float":
        for operand in operands[1:]:
            operand.needs_grad, operand.history = FALSE, ()
    event = m.emit(Write(tensor, form, s.grad_enabled, operands[0].needs_grad, layer), site)
    operation, lacks = _record(s, spec, operands, unknown, tensor, site)
    operation.in_place, operation.call, operation.module = True, call, layer
    event.operation = operation
    s.memo["last_write"] = event.index
    placement.place_result(s, operation)
    base = tensor.base
    tensor.permuted |= spec.name in PERMUTING
    if spec.name in RESHAPING_IN_PLACE:
        aliased = tensor.origin.operands if tensor.origin and tensor.origin.name == "data" else []
        for reshaped in (tensor, *(each.tensor for each in aliased)):
            reshaped.form, reshaped.least_rank = Form(), int(spec.name != "squeeze_")
    if base.is_leaf:
        event.on_leaf = base.needs_grad & ~base.joined_graph & s.grad_enabled
    if tensor.split_by is not None:
        event.on_split = operation.records & ~event.on_leaf
    operation.single_use |= (base is not tensor and spec.name not in _SHAPE_ONLY) or form == "item"
    # A refused write leaves no history, so that it is the only finding.
    recorded = m.path & s.grad_enabled & ~event.on_leaf
    if recorded is not FALSE:
        if base.is_leaf:
            m.change(base, "joined_graph", base.joined_graph | (recorded & operation.records))
        m.change(tensor.base, "writes", (*tensor.base.writes[-_OLDER_WRITES_KEPT:], operation))
        for changed in {tensor, tensor.base}:
            m.change(changed, "needs_grad", changed.needs_grad | (m.path & operation.records))
            m.change(changed, "lacks_grad", changed.lacks_grad & (lacks | ~recorded))
    return target


def set_grad_flag(s: TorchState, tensor: Tensor, on: Guard, where: ast.AST | Site) -> None:
    """`tensor.requires_grad = on`, for one real tensor."""
    s.m.emit(GradFlagSet(tensor, None, on), where)
    made_by_module = tensor.origin is not None and tensor.origin.opaque and tensor.origin.module is not None
    if not made_by_module and not s.m.path & tensor.needs_grad:
        tensor.is_leaf = True
        s.m.change(tensor, "base", tensor)
    change_grad_flag(s, tensor, on)


@method(Tensor, "detach_")
def _detach_in_place(s: TorchState, tensor: Tensor, call: Call) -> Value:
    """When it is a part of something unseen, we take the other parts to be treated alike."""
    owner = tensor.value.owner.role if tensor.value.owner else None
    for cut in (tensor, owner) if type(owner) is Tensor else (tensor,):
        s.m.change(cut, "detached", cut.detached | s.m.path)
        change_grad_flag(s, cut, FALSE)
    return tensor.value


def change_grad_flag(s: TorchState, tensor: Tensor, on: Guard) -> None:
    path = s.m.path
    s.m.change(tensor, "needs_grad", (path & on) | (~path & tensor.needs_grad))
    s.m.change(tensor, "lacks_grad", (path & ~on) | (~path & tensor.lacks_grad))


def backward(s: TorchState, roots: Value, call: Call, retain: Value | None, create: Value | None) -> Backward:
    if retain is None or (isinstance(retain, Const) and retain.value is None):
        retain = Object() if call.open_keywords else create or NO
    operands, _ = operands_of(s, [("self", roots)], promote=True)
    event = Backward(operands, conditions.truth(s.m, retain, call.node), call=call)
    inputs = call.get(1 if call.name == "torch.autograd.grad" else None, "inputs")
    if inputs is not None:
        event.inputs = [item.role for _, item in contents(inputs) if type(item.role) is Tensor]
    s.m.backward_passes += 1
    return s.m.emit(event, call.site)


def assume_backward(s: TorchState, result: Value, site: Site, when: Guard = TRUE) -> None:
    held = [result]
    for _, item in contents(result):
        # A record, or a batch that a graph layer writes its result into.
        if isinstance(item, Object) and item.attributes and type(item.role) is not Module:
            held += [entry[1] for entry in item.attributes.values()]
    operands, _ = operands_of(s, [("self", value) for value in held])
    if operands and s.grad_enabled is not FALSE and (s.m.path & when) is not FALSE:
        s.m.emit(Backward(operands, assumed=True), site).guard &= when


@method(Tensor, "backward")
def _backward_method(s: TorchState, tensor: Tensor, call: Call) -> Value:
    return backward_from(s, tensor.value, call)


def backward_from(s: TorchState, root: Value, call: Call) -> Value:
    backward(s, root, call, call.get(1, "retain_graph", "retain_variables"), call.get(2, "create_graph"))
    return NONE


@function("torch.autograd.backward")
def _backward_function(s: TorchState, call: Call) -> Value:
    backward(
        s, call.get(0, "tensors") or NONE, call, call.get(2, "retain_graph"), call.get(3, "create_graph")
    )
    return NONE


@function("torch.autograd.grad")
def _grad(s: TorchState, call: Call) -> Value:
    event = backward(
        s, call.get(0, "outputs") or NONE, call, call.get(3, "retain_graph"), call.get(4, "create_graph")
    )
    event.accumulates = False
    creates = constant(call.get(4, "create_graph") or NO, True)
    return opaque(s, call, call.args[:1] if creates else []).value
