"""Operations on each element, reductions, and all others that `knowledge/saved_tensors.tsv` describes."""

from __future__ import annotations

from typing import Any

from torchlint.knowledge.operations import operation
from torchlint.memory import views
from torchlint.memory.paper import Op, behaves, layout_of, mapped
from torchlint.memory.tensors import DATA, Fake, Gradients, Strided, dense
from torchlint.shapes import dtypes
from torchlint.shapes.forms import Form, UnknownError
from torchlint.shapes.pointwise import broadcast_dims

_SPARE_COPIES = {
    "Pow": 2, "square": 2, "rsqrt": 2, "reciprocal": 2, "logsumexp": 2, "cumsum": 2, "erf": 2, "sqrt": 1,
    "abs": 1, "sin": 1, "cos": 1, "log1p": 1, "var": 1, "std": 1, "norm": 1, "vector_norm": 1, "gather": 1,
    "index_select": 1, "max": 1, "min": 1, "topk": 1, "sort": 1, "maximum": 1.5, "minimum": 1.5, "clamp": 0.5,
    "amax": 0.25, "amin": 0.25,
}  # fmt: skip
"""Of the input's size: what the formula of the derivative holds beside the gradient that it gives."""
_WITH_INPLACE = {
    "relu": 1, "relu6": 1, "selu": 1, "silu": 1, "mish": 1, "hardswish": 1, "hardsigmoid": 1, "elu": 2,
    "celu": 2, "leaky_relu": 2, "hardtanh": 3, "threshold": 3,
}  # fmt: skip
"""The position of that argument."""
_NEED_THEIR_OLD_INPUT = ("relu6", "hardtanh", "silu", "mish", "hardswish", "hardsigmoid", "clamp", "Pow")
_LIKE = {"vector_norm": "norm", "copy": "copy_"}


def _like_operands(op: Op) -> Strided:
    """The result lies in memory as the first operand of its shape does."""
    model = next((each.layout for each in op.tensors if each.shape == op.layout.shape), None)
    return layout_of(op.result, model.order if model else None)


def _written(x: Fake, made: Fake) -> Fake:
    """`x` takes the history of an operation that wrote into it."""
    if made.node is not None and not (x.needs_grad and x.node is None):
        x.node, x.slot, x.needs_grad = made.node, made.slot, True
    return x


def _finish(op: Op, layout: Strided, derive: Any, saved: list[object], keeps_result: bool) -> Fake:
    made = Fake(op.x.layout, op.x.storage) if op.in_place else op.p.new(layout)
    op.p.record(made, op.tensors, derive, [*saved, made] if keeps_result else saved)
    return _written(op.x, made) if op.in_place else made


@behaves("Add Sub")
def _add(op: Op) -> Fake:
    p, layout, count = op.p, _like_operands(op), len(op.tensors)
    is_negated = op.name == "Sub" and getattr(op.args[-1], "needs_grad", False)
    return _finish(
        op,
        layout,
        lambda grads: grads * (count - is_negated) + [p.new(layout) for _ in range(is_negated)],
        [],
        False,
    )


@behaves("Mult Div")
def _multiply(op: Op) -> Fake:
    p, (one, other), layout = op.p, (op.get(0, "input"), op.get(1, "other")), _like_operands(op)
    first, second = (getattr(each, "needs_grad", False) for each in (one, other))
    saved: list[object] = [other] if first or (second and op.name == "Div") else []
    if second and p.grad_enabled:
        saved.append(p.new(one.layout) if op.in_place else one)
    spare = 3 * layout.bytes if second and op.name == "Div" else 0
    return _finish(op, layout, p.fresh(op.tensors, spare, layout), saved, False)


@behaves("sum")
def _sum(op: Op) -> Fake:
    spread = Strided(op.x.shape, (0,) * len(op.x.shape), op.layout.dtype)

    def derive(grads: Gradients) -> Gradients:
        return [each and Fake(spread, each.storage) for each in grads]

    return op.p.record(op.p.new(op.layout), [op.x], derive)


@behaves("softmax log_softmax softmin")
def _softmax(op: Op) -> Fake:
    made = op.p.new(op.layout)
    return op.p.record(made, [op.x], op.p.fresh([op.x]), [made])


@behaves("normalize")
def _normalize(op: Op) -> Any:
    length = op.p("clamp", op.p("norm", op.x, 2, op.get(2, "dim", 1), True), 0)
    return op.p("Div", op.x, views.expand(op.p, length, op.x.shape))


@behaves("cosine_similarity")
def _cosine(op: Op) -> Any:
    p, axis, (one, other) = op.p, op.get(2, "dim", 1), op.tensors
    shape = layout_of(Form(broadcast_dims(one.shape, other.shape, other.form))).shape
    one, other = (p("normalize", views.expand(p, each, shape), 2, axis) for each in op.tensors)
    return p("sum", p("Mult", one, other), axis)


@behaves("dropout dropout1d dropout2d dropout3d alpha_dropout")
def _dropout(op: Op) -> Any:
    p, x = op.p, op.x
    if op.get(1, "p", 0.5) == 0 or not op.get(2, "training", True):
        return x
    in_place, layout = op.get(3, "inplace", False), _like_operands(op)
    if op.name == "dropout" and p.on_gpu and not in_place:
        return p.kernel(layout, [x], [p.new(layout._replace(dtype=dtypes.BOOL))])
    by_channel = (*x.shape[:2], *(1,) * (len(x.shape) - 2))
    noise = p.new(dense(by_channel, x.dtype) if op.name.endswith("d") else layout)
    return p("mul_" if in_place else "mul", x, noise)


@behaves("setitem")
def _write_into(op: Op) -> Fake:
    inputs = [op.x, *(each for each in op.args[2:] if type(each) is Fake)]
    return _written(op.x, op.p.record(Fake(op.x.layout, op.x.storage), inputs, op.p.fresh(inputs)))


@behaves(
    "tensor as_tensor from_numpy zeros ones empty rand randn full randint randperm normal eye arange "
    "linspace logspace zeros_like ones_like empty_like full_like rand_like randn_like randint_like new_zeros "
    "new_ones new_empty new_full new_tensor Tensor FloatTensor LongTensor ByteTensor BoolTensor IntTensor "
    "DoubleTensor HalfTensor one_hot bernoulli generate_square_subsequent_mask"
)
def _make(op: Op) -> Fake:
    if op.in_place:
        return op.x
    made = op.p.new(op.layout) if op.tensors else op.p.new(op.layout, DATA)
    made.needs_grad = op.keywords.get("requires_grad") is True
    return made


@behaves("")
def _by_the_table(op: Op) -> Any:
    p, inputs = op.p, op.tensors
    if op.name in _WITH_INPLACE and op.get(_WITH_INPLACE[op.name], "inplace"):
        op = op._replace(in_place=True)
    if type(op.result) is tuple:
        return _with_indices(op)
    layout = op.x.layout if op.in_place else _like_operands(op)
    if not p.records(inputs) or layout.dtype not in dtypes.FLOATS:
        return op.x if op.in_place else p.new(layout)
    saved, keeps_result = _saved(op)
    is_pointwise = inputs[0].shape == layout.shape and not op.name.startswith(("scatter", "index_", "prelu"))
    spare = _SPARE_COPIES.get(op.name, 0) * inputs[0].layout.bytes
    return _finish(op, layout, p.fresh(inputs, spare, layout if is_pointwise else None), saved, keeps_result)


def _saved(op: Op) -> tuple[list[object], bool]:
    name, is_alone = _LIKE.get(op.name, op.name), len(op.tensors) == 1
    variants = ("reflected",) if type(op.args[0]) is not Fake else ("number",) if is_alone else ()
    spec = next(filter(None, (operation(name, each) for each in (*variants, "-", "function"))), None)
    if spec is None:
        raise UnknownError
    slots = dict(zip(spec.operands, op.tensors if "reflected" in variants else op.args, strict=False))
    slots.update(op.keywords)
    kept = [
        slot
        for slot, causes in spec.saves
        if not causes or any(getattr(slots.get(each), "needs_grad", False) for each in causes)
    ]
    saved: list[object] = [slots.get(slot) for slot in kept]
    if op.in_place and name in _NEED_THEIR_OLD_INPUT:
        return [op.p.new(op.x.layout)], False
    if name == "logsigmoid" and not op.p.on_gpu:
        saved.append(op.p.new(op.x.layout))
    return saved, "result" in kept


def _with_indices(op: Op) -> Any:
    """As `max` along an axis, which keeps the indices, or `var_mean`, which keeps its input."""
    made = mapped(op.result, Form, lambda each: op.p.new(layout_of(each)))
    whole = [each for each in made if each.dtype not in dtypes.FLOATS]
    op.p.record_all(made, [op.x], op.p.fresh([op.x], op.x.layout.bytes), whole or [op.x])
    return made
