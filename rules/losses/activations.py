"""What scale the numbers that reach a loss are on: logits, probabilities or their logarithms."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator
from typing import NamedTuple

from torchlint.api import (
    FALSE,
    TRUE,
    Escaped,
    Function,
    Guard,
    MemberSet,
    Module,
    ModuleCalled,
    Operand,
    Operation,
    Related,
    Sequence,
    Stored,
    Tensor,
    Trace,
    UnseenCall,
    Value,
    Write,
    roles,
)

LOGITS, PROBABILITIES, LOG_PROBABILITIES = "logits", "probabilities", "log-probabilities"
RESCALED = "sums or multiples of probabilities"

_PRODUCTS = ("matmult", "matmul", "mm")
_SCALES = {
    **dict.fromkeys(("softmax", "softmax2d", "softmin", "sigmoid", "expit"), PROBABILITIES),
    "logsoftmax": LOG_PROBABILITIES,
    **dict.fromkeys(("linear", "lazylinear", "bilinear", *_PRODUCTS, "conv1d", "conv2d", "conv3d"), LOGITS),
    **dict.fromkeys(("convtranspose1d", "convtranspose2d", "convtranspose3d", "relu", "tanh"), LOGITS),
    **dict.fromkeys(("leakyrelu", "prelu", "elu", "selu", "gelu", "silu"), LOGITS),
    **dict.fromkeys(("batchnorm1d", "batchnorm2d", "batchnorm3d", "layernorm"), LOGITS),
}
_KEEPING_SCALE = frozenset(
    """view viewas reshape reshapeas flatten squeeze unsqueeze contiguous transpose permute t movedim clone
    detach data variable to float double half getitem narrow select indexselect maskedselect chunk split
    cat concat stack expand expandas repeat clamp clampmin clip dropout dropout2d interpolate upsample mean
    unbind avgpool2d adaptiveavgpool2d""".split()
)
_HEADS = frozenset({"fc", "classifier", "head"})
_DEPTH = 12
_WIDTH = 64
"""Operations that are searched behind one argument."""


class Scaled(NamedTuple):
    """`source` put an argument of `loss` on this scale."""

    loss: Operation
    source: Operation
    scale: str


def kind_of(operation: Operation) -> str:
    """One spelling for a layer, its function and its in-place form: `logsoftmax`."""
    if operation.module is not None and operation.module.layer:
        return operation.module.layer.lower()
    return operation.name.rpartition(".")[2].replace("_", "").lower()


def losses_by_kind(trace: Trace) -> dict[str, list[Operation]]:
    """Use with `trace.shared`."""
    found: dict[str, list[Operation]] = {}
    for operation in trace.all(Operation):
        name = operation.module.layer if operation.module else operation.name
        if operation.call is None or isinstance(operation.call.callee, Function):
            continue  # one of the project's own, which only shares a name with torch's
        if "oss" in name or "entropy" in name or "kl_" in name:
            found.setdefault(kind_of(operation), []).append(operation)
    return found


def loss_calls(trace: Trace, *kinds: str) -> list[Operation]:
    found = trace.shared(losses_by_kind)
    return sorted((loss for kind in kinds for loss in found.get(kind, ())), key=lambda loss: loss.index)


def loss_option(loss: Operation, name: str) -> Value | None:
    """A keyword of the function, or of the layer's constructor."""
    call = loss.module.built if loss.module is not None else loss.call
    return call.get(None, name) if call else None


def scale_of(
    trace: Trace, loss: Operation, wrong: Container[str], position: int, *keywords: str
) -> Scaled | None:
    """One argument's scale, if it is `wrong` and depends on no switch that may be meant to fit the loss."""
    assert loss.call is not None
    given = {tensor for _, tensor in roles(loss.call.get(position, *keywords), Tensor)}
    return _scale_among(trace, loss, [each for each in loss.operands if each.tensor in given], wrong)


def scale_before(trace: Trace, scaled: Scaled, wrong: Container[str]) -> Scaled | None:
    """The same for the input of the activation that made an argument."""
    operands = [each for each in scaled.source.operands if each.slot == "self"]
    return _scale_among(trace, scaled.loss, operands, wrong)


def _scale_among(
    trace: Trace, loss: Operation, operands: list[Operand], wrong: Container[str]
) -> Scaled | None:
    sources = [
        (guard, source, _scale(trace, source, rescaled))
        for guard, source, rescaled in _sources(trace, operands, loss.guard)
    ]
    for _, source, scale in sources:
        agreeing = others = FALSE
        for guard, _, each in sources if scale in wrong else ():
            agreeing, others = (agreeing | guard, others) if each == scale else (agreeing, others | guard)
        agreeing &= ~others
        if agreeing and (loss.guard.implies(agreeing) or _follows_from_model(trace, loss, source, agreeing)):
            return Scaled(loss, source, scale)
    return None


def _scale(trace: Trace, source: Operation, rescaled: bool) -> str:
    """Sums and multiples of logits are logits still."""
    network = source.module if source.module and source.module.network else None
    scale = _SCALES.get(_last_layer(trace, source, network) if network else kind_of(source), "")
    if kind_of(source) in _PRODUCTS and not _has_weights(source):
        return ""  # it may mix log-probabilities
    return scale if scale == LOGITS or not rescaled else RESCALED if scale == PROBABILITIES else ""


def _has_weights(product: Operation) -> bool:
    """Whether one side is a parameter, perhaps transposed."""
    sides = [
        *product.operands,
        *(inner for each in product.operands for op in each.history for inner in op.operands[:1]),
    ]
    return any(side.tensor.is_parameter for side in sides)


def _last_layer(trace: Trace, call: Operation, network: Module) -> str:
    """A well-known classifier ends in a linear layer, unless the script gave it another head."""
    if call.name == "part" or any(each.role is network and each.call for each in trace.before(call, Escaped)):
        return ""
    if network.built and (network.built.open_keywords or "activation" in network.built.keywords):
        return ""
    members = [each for each in trace.before(call, MemberSet) if each.module is network]
    heads = [each for each in members if each.name in _HEADS]
    if not heads:
        reached = [part for name, part in (network.value.parts or {}).items() if name in _HEADS]
        return "" if members or not all(_stays_linear(trace, call, head) for head in reached) else "linear"
    head = heads[-1].value.role if call.guard.implies(heads[-1].guard) else None
    if isinstance(head, Module) and head.layer == "Sequential" and isinstance(head.layers, Sequence):
        layers = head.layers.plain()
        head = layers[-1].role if layers else None
    return head.layer.lower() if isinstance(head, Module) and head.value.cls is None else ""


def _stays_linear(trace: Trace, call: Operation, head: Value) -> bool:
    """All that the script does to the head is as in `net.classifier[6] = nn.Linear(4096, 2)`."""
    stored = [each.value.role for each in trace.before(call, Stored) if each.holder is head]
    return (
        bool(stored)
        and head.role is None
        and all(isinstance(layer, Module) and layer.layer == "Linear" for layer in stored)
        and not any(
            each.receiver is head and each.call.name != "parameters"
            for each in trace.before(call, UnseenCall)
        )
    )


def _written_unrecorded(trace: Trace) -> set[Tensor]:
    """Storages whose values no longer follow from their history, like a smoothed target's."""
    return {write.tensor.storage for write in trace.all(Write) if write.grad_enabled is FALSE}


def _sources(trace: Trace, operands: list[Operand], guard: Guard) -> Iterator[tuple[Guard, Operation, bool]]:
    """The last operations that did more than rearrange the values, and whether they were rescaled."""
    pending = [(operand, guard, _DEPTH, False) for operand in operands]
    for _ in range(_WIDTH):
        if not pending:
            return
        operand, reaching, depth, rescaled = pending.pop()
        reaching &= operand.guard
        if not reaching or not operand.history or operand.tensor.storage in trace.shared(_written_unrecorded):
            continue
        last = operand.history[-1]
        if last.in_place and not reaching.implies(last.guard):
            continue
        inputs = [inner for inner in last.operands if inner.slot == "self"]
        scales = last.name in ("Div", "Mult") and len(last.operands) == 1
        if last.name == "Add" and not last.unknown:
            inputs, scales = last.operands, True
        if (
            (scales or kind_of(last) in _KEEPING_SCALE)
            and depth
            and inputs
            and all(inner.history for inner in inputs)
        ):
            pending += [(inner, reaching, depth - 1, rescaled or scales) for inner in inputs]
        else:
            yield reaching, last, rescaled


def _follows_from_model(trace: Trace, loss: Operation, source: Operation, agreeing: Guard) -> bool:
    """One of several models always gives this scale, and the loss is the same for all of them."""
    calls = trace.before(source, ModuleCalled)
    call = next((call for call in reversed(calls) if call.outer is None), None)
    if call is None or call.end <= source.index or call.guard is TRUE:
        return False
    return (
        loss.guard.atoms <= call.guard.atoms
        and (call.guard & loss.guard).implies(agreeing)
        and trace.proves(call, loss)
    )


def by_source(found: list[Scaled]) -> Iterator[tuple[Scaled, list[Related]]]:
    """The first loss that each line feeds, with the other losses, which the same repair covers."""
    groups: dict[ast.AST, dict[ast.AST, Scaled]] = {}
    reported: set[ast.AST] = set()
    for each in found:
        if each.loss.site.node not in reported:
            reported.add(each.loss.site.node)
            module = each.source.module
            key = module.built.node if module and module.built else each.source.site.node
            groups.setdefault(key, {})[each.loss.site.node] = each
    for group in groups.values():
        first, *rest = group.values()
        yield first, [Related(other.loss.site, "this loss gets them too") for other in rest[:3]]


def origin_places(scaled: Scaled) -> list[Related]:
    source = scaled.source
    built = source.module.built if source.module else None
    places = [Related(source.site, f"the {scaled.scale} come from here")]
    if built is not None and scaled.scale != LOGITS and not source.opaque:
        places.append(Related(built.site, "the layer is built here"))
    return places


def direct_input(scaled: Scaled) -> tuple[ast.Call, ast.expr] | None:
    """The call and its input, when the activation is a function or method written as the loss's argument."""
    node, source = scaled.source.site.node, scaled.source.site.source
    parent = source.parent(node)
    if isinstance(parent, ast.keyword):
        parent = source.parent(parent)
    if not isinstance(node, ast.Call) or parent is not scaled.loss.site.node or scaled.source.module:
        return None
    if (source.qualified_name(node.func) or "").startswith("torch."):
        return (node, node.args[0]) if node.args else None
    call = scaled.source.call
    if isinstance(node.func, ast.Attribute) and call is not None and call.name == node.func.attr:
        return node, node.func.value
    return None
