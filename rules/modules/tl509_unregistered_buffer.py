import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Fix,
    MemberSet,
    Module,
    Related,
    Stored,
    Tensor,
    Trace,
    edits,
    finding_at,
    roles,
    rule,
)

from ..shared.unmoved_tensors import find_unmoved, module_moves


@rule("TL509", "unregistered-buffer", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for unmoved in trace.shared(find_unmoved):
        stored, meeting = unmoved.origin, unmoved.meetings[0]
        if not isinstance(stored, Stored):
            continue
        moves = module_moves(trace, meeting, roles(stored.holder, Module)[0][1])
        # Callers that are not in view move a model whose own code puts a tensor on a GPU.
        is_callers = meeting.run.kind == "method" and meeting.forward is not None
        if not (moves or unmoved.supposed or is_callers):
            continue
        message = (
            f"`{stored.site.code}` is a plain attribute, so it stays on the CPU when the module moves "
            "and raises where it meets a tensor that did move; use `register_buffer`"
        )
        related = [Related(meeting.site, "it meets a tensor that moved here"), *moves]
        yield from finding_at(trace, stored.site, message, related, _fix(trace, stored))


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
    # Never safe: a buffer also follows casts, refuses other values, and is overwritten from rank 0.
    return Fix("Register it as a buffer", [change])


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
