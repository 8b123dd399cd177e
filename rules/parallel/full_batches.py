"""Whether an input never runs short: its loader drops the last batch, or its size divides evenly."""

from __future__ import annotations

from torchlint.api import BatchDrawn, Tensor, Trace, Value, alternatives, constant, form_of

_KEEPING_THE_ROWS = ("to", "Variable", "float", "long", "bool", "detach", "clone", "part", "view")


def has_full_batches(trace: Trace, value: Value, devices: int) -> bool:
    roles = (option.role for _, option in alternatives(value))
    return all(isinstance(role, Tensor) and _is_full(trace, role, devices) for role in roles)


def _is_full(trace: Trace, tensor: Tensor, devices: int) -> bool:
    sizes = form_of(tensor).numbers
    if sizes and sizes[0] is not None:
        return sizes[0] % devices == 0
    batch = _as_drawn(tensor)
    made = batch.origin.call if batch.origin else None
    if made is not None and any(getattr(size, "is_lost", False) for size in made.args):
        return True  # we knew the size once
    built = next((drawn.loader.built for drawn in trace.all(BatchDrawn) if drawn.tensor is batch), None)
    if built is None or constant(built.get(8, "drop_last")) is not True:
        return False
    size = built.get(1, "batch_size")
    rows = constant(size, devices)
    return size is not None and isinstance(rows, int) and rows % devices == 0


def _as_drawn(tensor: Tensor) -> Tensor:
    while (made := tensor.origin) and made.operands and made.name in _KEEPING_THE_ROWS:
        if any(operand.slot == made.operands[0].slot for operand in made.operands[1:]):
            break  # it was one of several
        tensor = made.operands[0].tensor
    return tensor
