"""Matrix products and attention, taken apart as torch does before it calls a kernel."""

from __future__ import annotations

from math import prod
from typing import Any

from torchlint.memory.paper import Op, Paper, behaves
from torchlint.memory.tensors import Fake, Sizes, dense
from torchlint.memory.views import contiguous, expand, permute, reshape
from torchlint.shapes import dtypes
from torchlint.shapes.forms import DType, UnknownError

_HEADS_INSIDE = (0, 2, 1, 3)
"""Fused attention lays out its tensors with the positions before the heads."""
_LOG_SUM_BYTES = 4


def _multiply(p: Paper, one: Fake, other: Fake, shape: Sizes, bias: Fake | None = None) -> Fake:
    saved = [one] * other.needs_grad + [other] * one.needs_grad
    return p.kernel(dense(shape, one.dtype), [one, other, *filter(None, [bias])], saved)


@behaves("mm bmm mv dot outer ger")
def _plain(op: Op) -> Fake:
    one, other = op.tensors
    return _multiply(op.p, one, other, op.layout.shape)


@behaves("addmm baddbmm")
def _with_bias(op: Op) -> Fake:
    bias, one, other = op.tensors
    return _multiply(op.p, one, other, op.layout.shape, bias)


def _rows(p: Paper, x: Fake) -> Fake:
    return reshape(p, x, (prod(x.shape[:-1]), x.shape[-1]))


def _turned(p: Paper, x: Fake) -> Fake:
    rank = len(x.shape)
    return permute(p, x, [*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else x


@behaves("matmul")
def _matmul(op: Op) -> Fake:
    p, (one, other), shape = op.p, op.tensors, op.layout.shape
    if len(one.shape) <= 2 and len(other.shape) <= 2:
        return _multiply(p, one, other, shape)
    if len(other.shape) <= 2:
        rows = _rows(p, one)
        return reshape(p, _multiply(p, rows, other, (rows.shape[0], *other.shape[1:])), shape)
    if len(one.shape) == 1:
        return _multiply(p, one, other, shape)
    if len(one.shape) == 2 and one.needs_grad:
        return contiguous(p, _turned(p, p("matmul", _turned(p, other), _turned(p, one))))
    batch = shape[:-2]
    one, other = (
        reshape(p, expand(p, each, (*batch, *each.shape[-2:])), (prod(batch), *each.shape[-2:]))
        for each in (one, other)
    )
    return reshape(p, _multiply(p, one, other, (prod(batch), *shape[-2:])), shape)


@behaves("linear")
def _linear(op: Op) -> Any:
    p, x, weight, bias, shape = op.p, op.x, op.get(1, "weight"), op.get(2, "bias"), op.layout.shape
    rows = _rows(p, x)
    is_fused = len(x.shape) == 2 or x.layout.is_contiguous
    made = _multiply(p, rows, weight, (rows.shape[0], *weight.shape[:-1]), bias if is_fused else None)
    made = reshape(p, made, shape)
    return made if is_fused or bias is None else p("Add", made, bias)


@behaves("einsum")
def _einsum(op: Op) -> Fake:
    """From left to right, each pair as one batched product."""
    p, tensors, shape = op.p, op.tensors, op.layout.shape
    given, arrow, wanted = str(op.args[0]).replace(" ", "").partition("->")
    terms = [_letters(term, len(x.shape)) for term, x in zip(given.split(","), tensors, strict=True)]
    if not arrow:
        wanted = "..." * ("..." in given) + "".join(
            sorted(c for c in given if given.count(c) == 1 and c != ",")
        )
    if any(len(set(each)) < len(each) for each in terms):
        raise UnknownError
    last = _letters(wanted, len(shape))
    x, names = tensors[0], terms[0]
    for at in range(1, len(tensors)):
        x, names = _contract(p, x, names, tensors[at], terms[at], {*last, *"".join(terms[at + 1 :])})
    if len(names) > len(last):
        return p.kernel(op.layout, [x])
    return permute(p, x, [names.index(each) for each in last])


def _letters(term: str, rank: int) -> str:
    """Digits name the axes of an ellipsis, from the last."""
    return term.replace("...", "".join(map(str, reversed(range(rank - len(term) + 3)))))


def _contract(p: Paper, one: Fake, left: str, other: Fake, right: str, kept: set[str]) -> tuple[Fake, str]:
    sizes = dict(zip(right, other.shape, strict=True)) | dict(zip(left, one.shape, strict=True))
    if any(sizes[name] != size for name, size in zip(right, other.shape, strict=True)):
        raise UnknownError
    shared, summed = ([c for c in left if c in right and (c in kept) is stays] for stays in (True, False))
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def arranged(x: Fake, names: str, *groups: list[str]) -> Fake:
        x = permute(p, x, [names.index(name) for group in groups for name in group])
        return reshape(p, x, tuple(prod(sizes[name] for name in group) for group in groups))

    one, other = arranged(one, left, shared, rows, summed), arranged(other, right, shared, summed, columns)
    names = "".join((*shared, *rows, *columns))
    made = _multiply(p, one, other, (*one.shape[:2], other.shape[2]))
    return reshape(p, made, tuple(sizes[name] for name in names)), names


def as_added(p: Paper, mask: Fake | None, dtype: str) -> Fake | None:
    return p.new(dense(mask.shape, dtype)) if mask is not None and mask.dtype == dtypes.BOOL else mask


@behaves("scaled_dot_product_attention")
def _attention(op: Op) -> Any:
    p, inputs = op.p, [op.get(at, name) for at, name in enumerate(("query", "key", "value"))]
    query, rate = inputs[0], op.get(4, "dropout_p", 0)
    mask = as_added(p, op.get(3, "attn_mask"), query.dtype)
    fits_the_cpu = rate == 0 and not (mask and mask.needs_grad) and query.shape[-1] == inputs[2].shape[-1]
    has_kernel = len(query.shape) == 4 and (query.dtype != dtypes.DOUBLE if p.on_gpu else fits_the_cpu)
    if not (has_kernel and p.fuses_attention):
        return _spelled_out(op, inputs, mask)
    made = p.new(dense(op.layout.shape, query.dtype, _HEADS_INSIDE if p.on_gpu else query.layout.order))
    log_sums = p.scratch(prod(query.shape[:-1]) * _LOG_SUM_BYTES)
    inputs += filter(None, [mask])
    layouts = [
        dense(each.shape, each.dtype, _HEADS_INSIDE if at < 3 else None)
        if at < 3 or each.needs_grad
        else None
        for at, each in enumerate(inputs)
    ]
    return p.record(
        made, inputs, lambda _: [each and p.new(each) for each in layouts], [*inputs, made, log_sums]
    )


def _spelled_out(op: Op, inputs: list[Fake], mask: Fake | None) -> Any:
    p, dtype = op.p, inputs[0].dtype
    query, key, value = (p("float", each) if dtype in dtypes.HALVES else each for each in inputs)
    scaled = p("Mult", query, 1.0)
    if op.get(5, "is_causal"):
        mask = p.new(dense((query.shape[-2], key.shape[-2]), query.dtype))
    if op.keywords.get("enable_gqa"):
        key, value = (p.kernel(dense((*query.shape[:-2], *x.shape[-2:]), x.dtype), [x]) for x in (key, value))
    scores = p("matmul", scaled, p("Mult", _turned(p, key), 1.0))
    scores = scores if mask is None else p("Add", scores, mask)
    scores = p("softmax", scores, -1)
    scores = p("dropout", scores, op.get(4, "dropout_p", 0))
    returned = p("to", scores, DType(dtype)), p("matmul", scores, value)  # the kernel gives the weights too
    return p("to", returned[1], DType(dtype))
