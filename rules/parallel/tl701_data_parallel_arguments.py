import ast
import re
from collections.abc import Iterator

from torchlint.api import (
    CPU,
    NONE,
    Call,
    Const,
    Device,
    Finding,
    Fix,
    Function,
    Module,
    ModuleCalled,
    ModuleMoved,
    Object,
    Related,
    Replicated,
    Sequence,
    Tensor,
    Trace,
    Value,
    alternatives,
    calls,
    constant,
    contents,
    edits,
    finding_at,
    form_of,
    guesses,
    rule,
    same_effect,
)

from ..shared.wrapper_checks import gpu_index
from .full_batches import has_full_batches

_RECURRENT = {"LSTM": 4, "GRU": 4, "RNN": 5}
_BATCH_FIRST_POSITION = {
    **_RECURRENT,
    "MultiheadAttention": 8,
    "Transformer": 10,
    "TransformerEncoderLayer": 6,
    "TransformerDecoderLayer": 6,
}
_KEEPS_AXES = re.compile(
    r"to|contiguous|detach|clone|float|long|Mult|Add|relu|tanh|dropout|nn\.(Embedding|Linear|Dropout|ReLU|Tanh)"
)


@rule("TL701", "data-parallel-arguments", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    for event in trace.all(Replicated):
        wrapper = event.called.module
        if wrapper.built is None or not trace.proves(event):
            continue
        wrapped = Related(wrapper.built.site, "wrapped here")
        yield from _keywords(trace, event, wrapper.built, wrapped)
        yield from _result_containers(trace, event, wrapped)
        yield from _batch_axis(trace, event, wrapper.built, wrapped)
        yield from _first_device(trace, event, wrapper.built)


def _is_setting(value: Value) -> bool:
    if not isinstance(value, Object):
        return isinstance(value, Const) or all(_is_setting(option) for _, option in alternatives(value))
    if value.role is not None:
        return isinstance(value.role, Device)
    owner = value.owner
    is_field = owner is not None and (guesses.SETTINGS.fits(*owner.clues) or _is_setting(owner))
    return bool(value.builtin) or is_field


def _keywords(trace: Trace, event: Replicated, wrap: Call, wrapped: Related) -> Iterator[Finding]:
    """Keywords are copied for every device, unless one of them is a tensor. Inputs are not."""
    call = event.called.call
    if not call.args or not call.keywords or call.open_keywords:
        return
    inputs = [value for value in call.args if not _is_setting(value)]
    ids = wrap.get(1, "device_ids")
    devices = len(ids.plain() or ()) if isinstance(ids, Sequence) else 0
    if not inputs or any(has_full_batches(trace, value, devices or 2) for value in inputs):
        return
    if all(map(_is_setting, call.keywords.values())):
        message = (
            f"`DataParallel` gives `{next(iter(call.keywords))}=` to every GPU, so a batch too small for all "
            "of them leaves a replica without inputs and raises `TypeError`; pass it by position"
        )
        yield from finding_at(trace, event.site, message, [wrapped], _by_position(trace, event))


def _by_position(trace: Trace, event: Replicated) -> Fix | None:
    node, cls = event.site.node, event.called.module.unwrapped().value.cls
    forward = cls.lookup("forward") if cls else None
    if not isinstance(node, ast.Call) or calls.is_unpacked(node) or not isinstance(forward, Function):
        return None
    signature = forward.definition.args
    by_position = [*(None for _ in signature.posonlyargs), *(parameter.arg for parameter in signature.args)]
    following = by_position[1 + len(node.args) :]
    roles = [value.role for value in trace.values(node.func)]
    if not all(isinstance(role, Module) and role.unwrapped().value.cls is cls for role in roles):
        return None
    if [keyword.arg for keyword in node.keywords] != following[: len(node.keywords)]:
        return None
    changes = []
    for keyword in node.keywords:
        name = re.match(r"\w+ *= *", event.site.source.code(keyword))
        if name is None or event.site.source is not trace.source:
            return None
        span = trace.source.span(keyword)
        prefix = span._replace(end_line=span.line, end_column=span.column + name.end())
        changes.append(edits.ReplaceText(prefix, ""))
    return Fix("Pass by position", changes, same_effect.binds_the_same(trace, node, forward))


def _result_containers(trace: Trace, event: Replicated, wrapped: Related) -> Iterator[Finding]:
    node, source = event.site.node, trace.source
    if not event.filled or not isinstance(node, ast.Call) or event.site.source is not source:
        return
    after = source.span(node)[2:]
    for container, keys in event.filled:
        for name in source.nodes(ast.Name):
            if (
                source.span(name)[:2] < after
                or container not in trace.values(name)
                or not _is_read(trace, name, keys)
            ):
                continue
            rebound = any(
                source.statement(b) is event.site.statement
                for b in source.binders(name.id, name)
                if not isinstance(b, ast.arg)
            )
            given = any(isinstance(n, ast.Name) and n.id == name.id for n in ast.walk(node))
            if given and not rebound:
                message = (
                    f"`{name.id}` cannot carry results out of `DataParallel`: replicas fill copies of it, "
                    "or race for an empty one; return them from `forward`"
                )
                yield from finding_at(
                    trace, event.site, message, [wrapped, Related(event.site.at(name), "read here")]
                )
                return


def _is_read(trace: Trace, name: ast.Name, keys: list[object] | None) -> bool:
    parent = trace.source.parent(name)
    if keys is None:
        return isinstance(name.ctx, ast.Load) and calls.last_name(parent or name) != "clear"
    return (
        isinstance(parent, ast.Subscript)
        and isinstance(parent.ctx, ast.Load)
        and calls.literal(parent.slice) in keys
    )


def _is_input(event: Replicated, value: Value) -> bool:
    """Whether it is an argument of the call, with its axes as they were."""
    while value not in event.inputs:
        origin = value.role.origin if isinstance(value.role, Tensor) else None
        if (
            origin is None
            or not origin.operands
            or origin.index < event.index
            or not _KEEPS_AXES.fullmatch(origin.name)
        ):
            return False
        given = origin.call.get(0) if origin.call and origin.module else None
        value = given or origin.operands[0].tensor.value
    return isinstance(value, Object)


def _batch_first(module: Module) -> object:
    """A bool for a sequence layer whose layout we know."""
    built = module.built
    if built is None or built.open_keywords or built.open_args or module.value.cls is not None:
        return None
    if module.layer == "TransformerEncoder":
        stacked = built.get(0, "encoder_layer")
        return _batch_first(stacked.role) if stacked and isinstance(stacked.role, Module) else None
    position = _BATCH_FIRST_POSITION.get(module.layer)
    return None if position is None else constant(built.get(position, "batch_first") or Const(False))


def _misaligned(event: Replicated, inner: ModuleCalled, axis: int) -> str | None:
    """What a sequence layer takes straight from the wrapper, with no batch on the axis that is split."""
    batch_first, call = _batch_first(inner.module), inner.call
    if batch_first is None or not call.args:
        return None
    if batch_first is (axis == 1) and _is_input(event, call.args[0]):
        return "input"
    if inner.module.layer in _RECURRENT:
        states = contents(call.get(1, "hx") or NONE)
        return "hidden state" if axis == 0 and any(_is_input(event, part) for _, part in states) else None
    mask = call.get(
        1 if "Encoder" in inner.module.layer else None, "attn_mask", "src_mask", "tgt_mask", "mask"
    )
    return "square mask" if mask is not None and _is_input(event, mask) and _is_square(mask) else None


def _is_square(mask: Value) -> bool:
    """A mask may also have one matrix for each sample."""
    return isinstance(mask.role, Tensor) and form_of(mask.role).rank == 2


def _batch_axis(trace: Trace, event: Replicated, wrap: Call, wrapped: Related) -> Iterator[Finding]:
    axis = constant(wrap.get(3, "dim") or Const(0))
    if axis not in (0, 1) or wrap.open_keywords:
        return
    for inner in trace.events[event.index : event.called.end]:
        if (
            isinstance(inner, ModuleCalled)
            and (what := _misaligned(event, inner, axis))
            and trace.proves(inner)
        ):
            advice = (
                "build it in `forward`"
                if "mask" in what
                else "pass it transposed, and turn it back in `forward`"
            )
            message = (
                f"`DataParallel` splits its arguments along axis {axis}, where the {what} of "
                f"`nn.{inner.module.layer}` does not have the batch; {advice}"
            )
            yield from finding_at(
                trace, event.site, message, [wrapped, Related(inner.site, "it is used here")]
            )
            return
    if axis == 0 and (what := _without_batch(event.called.call)):
        message = (
            f"`DataParallel` splits every tensor argument along axis 0, and {what}; "
            "give it a batch axis, or keep it in the module as a buffer"
        )
        yield from finding_at(trace, event.site, message, [wrapped])


def _known_shape(value: Value) -> tuple[int | None, ...] | None:
    sizes = form_of(value.role).numbers if isinstance(value.role, Tensor) else None
    return None if sizes is None or None in sizes else sizes


def _without_batch(call: Call) -> str | None:
    """An argument that is shared by all samples, going by sizes that the script spells out."""
    batch = _known_shape(call.args[0]) if call.args else None
    for value in call.values():
        if (shape := _known_shape(value)) == ():
            return "a 0-dim tensor has none"
        if not batch or not shape or shape[0] == batch[0]:
            continue
        # Another size alone may be a second batch.
        if shape[0] == 1 or (shape[0] in batch[1:] and shape[1:] != batch[1:]):
            return f"the one of shape {shape} does not have the batch there"
    return None


def _index_of(trace: Trace, value: Value | None) -> int | None:
    """A plain `cuda` is the current device, which is 0 unless the script sets it."""
    source = trace.source
    is_set = source.named(["set_device"]) or any(
        source.qualified_name(call.func) == "torch.cuda.device" for call in source.calls_to(["device"])
    )
    current = None if is_set else 0
    return current if value is None else gpu_index(trace, value, current)


def _first_device(trace: Trace, event: Replicated, wrap: Call) -> Iterator[Finding]:
    ids = wrap.get(1, "device_ids")
    listed = ids.items[0][1] if isinstance(ids, Sequence) and ids.exact and ids.items else None
    first = 0 if ids is None and not wrap.open_keywords else _index_of(trace, listed) if listed else None
    inner = event.called.module.unwrapped()
    moves = [move for move in trace.before(event, ModuleMoved) if move.call and move.module.holds(inner)]
    if first is None or wrap.site.source is not trace.source:
        return
    advice = f"but `DataParallel` needs it on `cuda:{first}`; move it there, or change `device_ids`"
    if moves and (move := moves[-1].call) and move.name in ("to", "cuda") and trace.proves(moves[-1], event):
        target = move.get(0, "device")
        options = [option for _, option in alternatives(target)] if target else [None]
        indexes = {_index_of(trace, option) for option in options} - {None}
        if len(indexes) == 1 and first not in indexes and any(p.may_be_gpu for _, p in event.called.places):
            message = f"the module is on `cuda:{indexes.pop()}`, {advice}"
            yield from finding_at(trace, wrap.site, message, [Related(move.site, "moved here")])
    elif not moves and listed and all(place is CPU for _, place in event.called.places):
        yield from finding_at(
            trace, wrap.site, f"the module is on the CPU, {advice}", [Related(event.site, "called here")]
        )
