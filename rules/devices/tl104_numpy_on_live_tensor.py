import ast
from collections.abc import Iterator

from torchlint.api import (
    TRUE,
    ArrayTaken,
    AtomKind,
    Backward,
    CheckpointFiles,
    Finding,
    Fix,
    Module,
    ModuleBuilt,
    Operation,
    Related,
    Sequence,
    Site,
    Tensor,
    Trace,
    edits,
    finding_at,
    has_name,
    is_surely_gpu,
    on_gpu,
    rule,
    same_effect,
)

from ..shared import layer_kinds
from ..shared.attempts import is_attempt
from ..shared.device_checks import is_callers_choice, skips_a_move, tested_class, tested_device

_DIFFERENTIABLE_PARTS = ((0,), "logits", "last_hidden_state", "pooler_output", ("logits",), ("out",))


@rule("TL104", "numpy-on-live-tensor", "error")
def check(trace: Trace) -> Iterator[Finding]:
    by_call: dict[ast.AST, list[ArrayTaken]] = {}
    for event in trace.all(ArrayTaken):
        by_call.setdefault(event.site.node, []).append(event)
    for events in by_call.values():
        live = next((taken for taken in events if _needs_grad(trace, taken)), None)
        if live and not all(each.needs_grad for each in events) and _is_chosen_in_a_helper(live):
            live = None
        moved = next((taken for taken in events if _is_on_gpu(trace, taken)), None)
        taken = live or moved
        if taken is None or is_attempt(taken.site) or tested_class(taken.guard):
            continue
        if _is_other_entry(taken) or _is_passed_on(taken):
            continue
        state = " and ".join(
            ["needs gradients"] * bool(live) + ["is on a GPU when one is used"] * bool(moved)
        )
        steps = ".detach()" * bool(live) + ".cpu()" * bool(moved)
        message = f"`{taken.site.code}` raises, because the tensor {state}; call `{steps}` first"
        site = _computed_at(taken.tensor)
        related = [Related(site, "the tensor comes from here")] if site else []
        yield from finding_at(trace, taken.site, message, related, _fix(trace, taken, steps))


def _is_passed_on(taken: ArrayTaken) -> bool:
    """A tensor-like class's own `numpy()` leaves `.cpu()` to its callers, as a tensor's does."""
    method = taken.site.function
    return method is not None and method.name == "numpy" and taken.site.caller is None


def _is_chosen_in_a_helper(taken: ArrayTaken) -> bool:
    """By a test that we cannot decide, such as of a size, and that may always go the other way."""
    around = {frame.function for frame in taken.site.stack()}
    return any(
        atom.source is not None
        and atom.origin is not None
        and atom.source.enclosing_function(atom.origin) not in around
        and atom.kind is AtomKind.OPAQUE
        for atom in taken.guard.atoms
    )


def _is_other_entry(taken: ArrayTaken) -> bool:
    """In `for key in data: data[key] = convert(data[key])`, no pass reads what an earlier one wrote."""
    made = taken.tensor.origin
    indices = (node.slice for node in ast.walk(taken.site.node) if isinstance(node, ast.Subscript))
    if made is None or not any(isinstance(index, ast.Name) for index in indices):
        return False
    passes = {iteration.loop: iteration for iteration in made.iterations}
    return any(passes.get(iteration.loop, iteration) is not iteration for iteration in taken.iterations)


def _needs_grad(trace: Trace, taken: ArrayTaken) -> bool:
    if not trace.proves(taken.grad_enabled, taken):
        return False
    return _is_backpropagated(trace, taken) or (
        trace.proves(taken.needs_grad & taken.grad_enabled, taken)
        and _grad_mode_is_known(trace, taken)
        and _has_graph(taken.tensor)
    )


def _is_backpropagated(trace: Trace, taken: ArrayTaken) -> bool:
    """A loss from an unseen model shows that it has a graph when `backward` is called on it."""
    tensor = taken.tensor
    while (copy := tensor.origin) and copy.name in ("to", "cpu") and copy.differentiable and copy.operands:
        if not trace.always(copy.grad_enabled, taken):
            return False
        tensor = copy.operands[0].tensor
    return not tensor.lacks_grad and any(
        root.tensor is tensor and not event.assumed and trace.proves(event, root.guard, taken)
        for event in trace.all(Backward)
        for root in event.roots
    )


def _grad_mode_is_known(trace: Trace, taken: ArrayTaken) -> bool:
    """A function that nothing here calls may be meant for use under `no_grad`."""
    run = taken.run
    if run.kind == "module":
        return True
    if any(not event.assumed and event.run is run for event in trace.all(Backward)):
        return True
    builds_its_model = run.kind == "function" and any(event.run is run for event in trace.all(ModuleBuilt))
    return builds_its_model and not has_name(trace.source, "set_grad_enabled")


def _has_graph(tensor: Tensor) -> bool:
    """Not all that an unseen model returns is differentiable: it may hold labels or indices."""
    pending, seen = [tensor], {tensor}
    while pending:
        current = pending.pop()
        operation = current.origin
        written = [each.tensor for write in current.base.writes for each in write.operands if each.needs_grad]
        if operation is None or not operation.differentiable:
            if not written or operation is None:
                return True
            pending += [item for item in written if item not in seen]
            seen.update(written)
            continue
        if operation.name == "part" and not _is_differentiable_part(current, operation):
            continue
        if operation.opaque and operation.module is not None and not _surely_has_weights(operation.module):
            continue
        inputs = [operand.tensor for operand in operation.operands if operand.needs_grad] or written
        if not inputs:
            return True  # its flag was set by hand
        pending += [item for item in inputs if item not in seen]
        seen.update(inputs)
    return False


def _is_differentiable_part(part: Tensor, taking: Operation) -> bool:
    """Libraries put the logits first. A `forward` of the project that was not followed has no such habit."""
    whole = taking.operands[0].tensor.origin if taking.operands else None
    module = whole.module if whole and whole.opaque else None
    is_projects = module is not None and module.value.cls is not None and not module.opaque
    return part.value.key in _DIFFERENTIABLE_PARTS and not is_projects


def _surely_has_weights(module: Module) -> bool:
    """A class of ours on a library's base, such as a body model, may hold only buffers."""
    is_derived = module.value.cls is not None and module.opaque
    return module.confirmed and (not is_derived or layer_kinds.has_weights(module))


def _is_on_gpu(trace: Trace, taken: ArrayTaken) -> bool:
    where, holder = on_gpu(taken.places), taken.tensor.value.owner
    if where and holder is not None and trace.shared(CheckpointFiles).is_edited(holder, taken):
        return False  # an entry of a state dict that may have been replaced
    if where and is_callers_choice(trace, taken, taken.places):
        return False
    if skips_a_move(taken.guard):
        return False
    path = TRUE if is_surely_gpu(taken.places) else taken.guard
    return bool(where) and not tested_device(path, where) and trace.proves(where, taken)


def _computed_at(tensor: Tensor) -> Site | None:
    """Past the conversions that stand in the same expression."""
    while (
        tensor.origin is not None
        and tensor.origin.name in ("to", "cpu", "data", "detach")
        and tensor.origin.operands
    ):
        if on_gpu(tensor.places) and not on_gpu(tensor.origin.operands[0].tensor.places):
            break
        tensor = tensor.origin.operands[0].tensor
    return tensor.site


def _fix(trace: Trace, taken: ArrayTaken, steps: str) -> Fix | None:
    """Both calls leave a tensor that did not need them as it is, and share its memory."""
    call = taken.site.node
    if not isinstance(call, ast.Call) or not isinstance(call.func, (ast.Attribute, ast.Name)):
        return None
    is_method = isinstance(call.func, ast.Attribute) and call.func.attr == "numpy"
    is_whole = bool(call.args and taken.call.args) and not isinstance(taken.call.args[0], Sequence)
    if not is_method and not (is_whole and taken.call.name in ("numpy.array", "numpy.asarray")):
        return None
    node = call.func.value if isinstance(call.func, ast.Attribute) and is_method else call.args[0]
    return Fix(
        f"Call `{steps}` first",
        [edits.Replace(node, f"$x{steps}", {"x": node})],
        same_effect.array_is_the_same(trace, taken, node),
    )
