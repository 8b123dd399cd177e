"""Operations that share their input's storage, or copy it only where its strides ask for that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchlint.memory.paper import Op, Paper, behaves, layout_of
from torchlint.memory.tensors import Fake, Gradients, Sizes, Strided, dense, viewed
from torchlint.shapes import einops_patterns, table
from torchlint.shapes.forms import Form, UnknownError

_ABOVE_ONE = 2


def reshape(p: Paper, x: Fake, shape: Sizes) -> Fake:
    layout, before = viewed(x.layout, shape), x.shape
    made = Fake(layout, x.storage) if layout else p.new(dense(shape, x.dtype))
    return p.record(made, [x], lambda grads: [each and reshape(p, each, before) for each in grads])


def permute(p: Paper, x: Fake, axes: Sequence[int]) -> Fake:
    shape, strides, dtype = x.layout
    made = Fake(Strided(tuple(shape[at] for at in axes), tuple(strides[at] for at in axes), dtype), x.storage)
    back = sorted(range(len(axes)), key=axes.__getitem__)
    return p.record(made, [x], lambda grads: [each and permute(p, each, back) for each in grads])


def expand(p: Paper, x: Fake, shape: Sizes) -> Fake:
    added = len(shape) - len(x.shape)
    own = zip(x.shape, x.layout.strides, shape[added:], strict=True)
    strides = (0,) * added + tuple(stride * (old == new) for old, stride, new in own)
    return p.record(Fake(Strided(shape, strides, x.dtype), x.storage), [x], lambda grads: grads)


def contiguous(p: Paper, x: Fake) -> Fake:
    return x if x.layout.is_contiguous else p.copy(x, dense(x.shape, x.dtype))


@behaves("view reshape view_as reshape_as flatten ravel unflatten squeeze unsqueeze")
def _reshape(op: Op) -> Fake:
    return reshape(op.p, op.x, op.layout.shape)


@behaves("permute transpose swapaxes swapdims T t mT movedim moveaxis")
def _permute(op: Op) -> Fake:
    # With the number of each axis for its size, the result's shape tells where each went.
    numbered = Form(tuple(range(_ABOVE_ONE, _ABOVE_ONE + len(op.x.shape))))
    moved = layout_of(table.apply(op.name, [numbered, *op.args[1:]], op.keywords))
    return permute(op.p, op.x, [size - _ABOVE_ONE for size in moved.shape])


@behaves("expand broadcast_to expand_as")
def _expand(op: Op) -> Fake:
    return expand(op.p, op.x, op.layout.shape)


@behaves("contiguous")
def _contiguous(op: Op) -> Fake:
    return op.x if op.keywords else contiguous(op.p, op.x)


@behaves("detach data Variable Parameter Buffer")
def _detach(op: Op) -> Fake:
    made = Fake(op.x.layout, op.x.storage)
    if op.name == "Variable":
        return op.x if op.x.needs_grad else _flagged(made, op.get(1, "requires_grad", False))
    return made


@behaves("requires_grad_")
def _requires_grad(op: Op) -> Fake:
    return _flagged(op.x, op.get(1, "requires_grad", True))


def _flagged(x: Fake, flag: object) -> Fake:
    x.needs_grad = bool(flag)
    return x


@behaves("to type type_as cpu cuda pin_memory bool byte char short int long half bfloat16 float double")
def _convert(op: Op) -> Fake:
    x, dtype = op.x, op.layout.dtype if op.result.dtype else op.x.dtype
    if dtype == x.dtype and op.p.on_host == x.storage.is_host:
        return x
    return op.p.copy(x, dense(x.shape, dtype, x.layout.order))


@behaves("clone")
def _clone(op: Op) -> Fake:
    return op.p.copy(op.x, dense(op.x.shape, op.x.dtype, op.x.layout.order))


def _part(op: Op, layout: Strided) -> Fake:
    """The gradient of a part is written into zeros of the whole size."""
    return op.p.record(Fake(layout, op.x.storage), [op.x], op.p.fresh([op.x]))


@behaves("getitem")
def _subscript(op: Op) -> Fake:
    x, shape = op.x, op.layout.shape
    parts = list(op.args[1]) if type(op.args[1]) is tuple else [op.args[1]]
    if any(isinstance(each, tuple) or (type(each) is Fake and each.shape) for each in parts):
        return op.p.kernel(op.layout, [x], op.tensors[1:], x.layout.bytes)
    if op.layout.numel == x.layout.numel:
        return reshape(op.p, x, shape)
    spare = len(x.shape) - sum(each is not None and each is not ... for each in parts)
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * spare
    strides, old = [], iter(x.layout.strides)
    for each in parts:
        stride = 1 if each is None else next(old)
        if each is None or type(each) is slice:
            strides.append(stride * (getattr(each, "step", 1) or 1))
    return _part(op, Strided(shape, tuple(strides), x.dtype))


@behaves("narrow")
def _narrow(op: Op) -> Fake:
    return _part(op, op.x.layout._replace(shape=op.layout.shape))


def _without_axis(x: Fake, axis: int) -> Strided:
    kept = [at for at in range(len(x.shape)) if at != axis % len(x.shape)]
    return Strided(tuple(x.shape[at] for at in kept), tuple(x.layout.strides[at] for at in kept), x.dtype)


@behaves("select")
def _select(op: Op) -> Fake:
    return _part(op, _without_axis(op.x, op.get(1, "dim")))


@behaves("diagonal unfold")
def _strided(op: Op) -> Fake:
    if op.name == "unfold" and len(op.layout.shape) < len(op.x.shape):  # that of `torch.nn.functional`
        return op.p.kernel(op.layout, [op.x])
    # Whatever its strides are, the next `reshape` copies.
    return _part(op, dense(op.layout.shape, op.x.dtype, op.layout.order[::-1]))


@behaves("split split_with_sizes chunk unbind")
def _split(op: Op) -> tuple[Fake, ...]:
    p, x = op.p, op.x
    if type(op.result) is not tuple:
        raise UnknownError
    layouts = [
        _without_axis(x, op.get(1, "dim", 0))
        if op.name == "unbind"
        else x.layout._replace(shape=layout_of(each).shape)
        for each in op.result
    ]
    whole = dense(x.shape, x.dtype)

    def derive(grads: Gradients) -> Gradients:
        zeros = p.scratch(sum(each.bytes for each, grad in zip(layouts, grads, strict=True) if grad is None))
        return [zeros and p.new(whole)]

    made = tuple(Fake(each, x.storage) for each in layouts)
    p.record_all(made, [x], derive)
    return made


@behaves("cat concat concatenate stack hstack vstack")
def _join(op: Op) -> Fake:
    shapes = [each.shape for each in op.tensors]

    def derive(grads: Gradients) -> Gradients:
        """Each input gets a view, so the whole gradient lives as long as any of them."""
        (whole,) = filter(None, grads)
        strides = whole.layout.strides
        return [
            Fake(Strided(each, strides[len(strides) - len(each) :], whole.dtype), whole.storage)
            for each in shapes
        ]

    return op.p.record(op.p.new(op.layout), op.tensors, derive)


@behaves("meshgrid")
def _grids(op: Op) -> tuple[Fake, ...]:
    flat = op.layout._replace(strides=(0,) * len(op.layout.shape))
    return tuple(Fake(flat, each.storage) for each in op.tensors)


@behaves("rearrange reduce")
def _einops(op: Op) -> Any:
    """As einops does it: split the axes, put them in order, reduce or repeat, and join them."""
    p = op.p
    sizes, left, right = einops_patterns.elementary_axes(op.x.form, op.args[1], op.keywords)
    x = reshape(p, op.x, tuple(sizes[name] for name in left))
    kept = [name for name in right if name in left]
    gone = [name for name in left if name not in right]
    x = permute(p, x, [left.index(name) for name in (*kept, *gone)])
    if op.name == "reduce" and gone:
        kind = op.get(2, "reduction")
        x = p(kind if kind in ("mean", "sum", "prod") else "amax", x, tuple(range(len(kept), len(left))))
    x = reshape(p, x, tuple(sizes[name] if name in left else 1 for name in right))
    return reshape(p, expand(p, x, tuple(sizes[name] for name in right)), op.layout.shape)


@behaves("repeat tile repeat_interleave")
def _repeat(op: Op) -> Any:
    return _einops(op) if isinstance(op.get(1, ""), str) else op.p.kernel(op.layout, [op.x])
