"""An evaluation loop that builds graphs which nothing uses."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    Finding,
    Loop,
    ModuleCalled,
    Operation,
    Related,
    Sequence,
    Site,
    Stored,
    Tensor,
    Trace,
    constant,
    contents,
    finding_at,
    roles,
    rule,
    versions,
)

from ..shared import idle_graphs, layer_kinds, module_use
from . import mode_repairs

_SMALL_LAYERS = ("Linear", "Embedding", "LayerNorm", "BatchNorm1d")


class _Evaluation(NamedTuple):
    call: ModuleCalled
    site: Site
    whole: Site
    """What has to go under `no_grad`."""
    related: list[Related]
    context: list[Related]


@rule("TL507", "evaluation-with-grad", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    if trace.target < versions.NO_GRAD_SINCE:
        return
    uses = trace.shared(module_use.Uses)
    found: dict[object, _Evaluation] = {}
    for call in uses.calls:
        if call.iteration is None or not call.guard.implies(call.grad_enabled) or call in uses.differentiated:
            continue
        loop = idle_graphs.batch_loop(call)
        if loop is None or module_use.is_only_in_training_mode(call.site):
            continue
        change = next((change for change in uses.mode_changes(call) if trace.possible(change, call)), None)
        if not call.guard.implies(uses.unwrapped(call).in_eval_mode):
            change = None
        site = module_use.caller_outside(call)
        between_steps = uses.trains_in(loop)
        if between_steps:
            if change is None or change.index < loop.start or call in uses.feeding_a_loss:
                continue
        elif change is None and not idle_graphs.is_named_evaluation(trace, call, loop):
            continue
        if (
            not idle_graphs.builds_graph(trace, call, loop)
            or idle_graphs.may_be_used(trace, call)
            or _is_cheap(trace, call, loop)
            or idle_graphs.caller_may_disable(trace, call)
        ):
            continue
        around = [iteration.loop.site.node for iteration in call.iterations]
        key: object = next((node for node in around if node in found), None)
        key = key or ((loop.site.node, site.function) if between_steps else loop.site.node)
        switched = [Related(change.site, "`eval()` does not turn gradients off")] if change else []
        if between_steps:
            first = found.setdefault(key, _Evaluation(call, site, site, switched, []))
        else:
            related = [Related(loop.site, "the loop has no backward pass")]
            first = found.setdefault(key, _Evaluation(call, site, loop.site, related, switched))
        if all(
            site.node is not other.node for other in (first.site, *(place.site for place in first.context))
        ):
            first.context.append(Related(site, "this builds one too"))
    message = (
        "each pass of this evaluation builds a graph that nothing uses, which wastes memory; "
        "run it under `torch.no_grad()`"
    )
    for call, site, whole, related, context in found.values():
        yield from finding_at(
            trace, site, message, related, mode_repairs.wrap_in_no_grad(trace, call, whole), context=context
        )


def _is_cheap(trace: Trace, call: ModuleCalled, loop: Loop) -> bool:
    """One row goes through plain layers, and nothing keeps its graph."""
    parts = [part for part in call.module.subtree() if layer_kinds.is_weighted_layer(part)]
    if not layer_kinds.is_fully_seen(call.module) or any(part.layer not in _SMALL_LAYERS for part in parts):
        return False
    given = [tensor for value in call.call.values() for _, tensor in roles(value, Tensor)]
    stored = (each.value for each in trace.during(range(call.end, loop.end), Stored) if each.holder)
    kept = [role for value in stored for _, item in contents(value) if isinstance(role := item.role, Tensor)]
    return bool(given) and all(map(_is_one_row, given)) and not any(each.needs_grad for each in kept)


def _is_one_row(tensor: Tensor) -> bool:
    origin: Operation | None = tensor.origin
    if origin is None or tensor.is_data or tensor.needs_grad:
        return False
    numbers = [constant(each) for each in (origin.call.args if origin.call else ()) if each.role is None]
    if origin.name == "unsqueeze":
        return numbers == [0]
    if origin.name in ("randn", "rand", "zeros", "ones", "view", "reshape"):
        return numbers[:1] == [1]
    if origin.name in ("tensor", "as_tensor", "from_numpy") or origin.name.endswith("Tensor"):
        data = origin.call.get(0, "data") if origin.call else None
        return isinstance(data, Sequence) and data.exact
    is_cast = origin.name in ("float", "to", "cuda", "long") and bool(origin.operands)
    return is_cast and _is_one_row(origin.operands[0].tensor)
