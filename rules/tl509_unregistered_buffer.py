import ast
from collections.abc import Iterator

from torchlint.api import (
    ArrayTaken,
    Finding,
    Fix,
    MemberSet,
    Module,
    Related,
    Stored,
    Tensor,
    Trace,
    constant,
    edits,
    module_moves,
    roles,
    rule,
    strays,
)


@rule("TL509", "unregistered-buffer", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for stray in trace.shared(strays):
        stored, meeting = stray.origin, stray.meetings[0]
        if not isinstance(stored, Stored):
            continue
        moves = module_moves(trace, meeting, roles(stored.holder, Module)[0][1])
        if not moves and not stray.supposed:
            continue
        message = (
            f"`{stored.site.code}` is a plain attribute, so it stays on the CPU when the module moves "
            "and raises where it meets a tensor that did move; use `register_buffer`"
        )
        related = [Related(meeting.site, "it meets a tensor that moved here"), *moves]
        yield from trace.finding(stored.site, message, related, _fix(trace, stored))


def _fix(trace: Trace, stored: Stored) -> Fix | None:
    source, target, tensor = trace.source, stored.site.node, stored.value.role
    if stored.site.source is not source or not isinstance(target, ast.Attribute):
        return None
    statement = source.parent(target)
    plain = isinstance(statement, ast.AnnAssign) or (
        isinstance(statement, ast.Assign) and len(statement.targets) == 1
    )
    if not plain or not isinstance(tensor, Tensor) or tensor.needs_grad or _exists_already(trace, stored):
        return None
    assert isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value is not None
    # A persistent buffer adds a key to the state dict, which old checkpoints lack.
    keeps_keys = trace.target >= (1, 6, 0)
    code = f"$owner.register_buffer({stored.key!r}, $value{', persistent=False' if keeps_keys else ''})"
    change = edits.Replace(statement, code, {"owner": target.value, "value": statement.value})
    safe = keeps_keys and trace.can_run((1, 6, 0)) and not _relies_on_staying(trace, stored)
    return Fix("Register it as a buffer", [change], safe and _only_holds_tensors(trace, target))


def _only_holds_tensors(trace: Trace, target: ast.Attribute) -> bool:
    """A buffer refuses to be set to anything but a tensor or None."""
    for node in trace.source.named([target.attr]):
        if node is target or not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Store):
            continue
        statement = trace.source.parent(node)
        if isinstance(statement, ast.AugAssign):
            continue
        given = statement.value if isinstance(statement, (ast.Assign, ast.AnnAssign)) else None
        values = trace.values(given) if given else []
        if not values or not all(isinstance(v.role, Tensor) or constant(v, ...) is None for v in values):
            return False
    return True


def _exists_already(trace: Trace, stored: Stored) -> bool:
    """`register_buffer` refuses a name that is taken by anything else."""
    assert stored.holder is not None
    earlier = [
        event
        for event in trace.before(stored, MemberSet)
        if event.module is stored.holder.role
        and event.name == stored.key
        and event.site.node is not stored.site.node
    ]
    inherited = stored.holder.cls is not None and stored.holder.cls.lookup(str(stored.key)) is not None
    return inherited or any(trace.possible(event, stored) for event in earlier)


def _relies_on_staying(trace: Trace, stored: Stored) -> bool:
    """A buffer also follows casts, and is overwritten from rank 0 by `DistributedDataParallel`."""
    if any(taken.tensor is stored.value.role for taken in trace.after(stored, ArrayTaken)):
        return True
    casts = ("half", "double", "bfloat16", "float16", "float64", "DistributedDataParallel", "buffers")
    return any(node.attr in casts for node in trace.source.nodes(ast.Attribute))
