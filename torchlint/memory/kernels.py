"""Convolution, pooling, norms, embeddings and losses."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from torchlint.memory.paper import Op, Paper, behaves, gradient_of, layout_of
from torchlint.memory.tensors import Fake, Sizes, Strided, dense
from torchlint.memory.views import contiguous
from torchlint.shapes import dtypes

_STATISTICS_BYTES = 8
"""A mean and a deviation, in whole floats."""
_CHANNELS_LAST = [0, 2, 3, 1]


def _as_pictures(x: Fake, layout: Strided) -> Strided:
    """These kernels keep the channels last if they are."""
    return dense(layout.shape, layout.dtype, _CHANNELS_LAST) if x.layout.order == _CHANNELS_LAST else layout


def _kernel(p: Paper, layout: Strided, inputs: Sequence[Fake], saved: Sequence[object]) -> Fake:
    x = inputs[0]
    layouts = [_as_pictures(x, dense(x.shape, x.dtype)), *(each.layout for each in inputs[1:])]
    wanted = list(map(gradient_of, inputs, layouts))
    made = p.new(_as_pictures(x, layout))
    return p.record(made, inputs, lambda _: [each and p.new(*each) for each in wanted], saved)


@behaves("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def _convolution(op: Op) -> Fake:
    return convolve(op.p, op.layout, op.tensors)


def convolve(p: Paper, layout: Strided, inputs: Sequence[Fake]) -> Fake:
    return _kernel(p, layout, inputs, inputs[:2])


@behaves("max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def _max_pool(op: Op) -> Any:
    indices = op.p.new(op.layout._replace(dtype=dtypes.LONG))
    made = _kernel(op.p, op.layout, [op.x], [op.x, indices])
    return (made, indices) if type(op.result) is tuple else made


@behaves("avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
def _average_pool(op: Op) -> Fake:
    is_mean = op.name.startswith("adaptive") and prod(op.layout.shape[-int(op.name[-2]) :]) == 1
    return _kernel(op.p, op.layout, [op.x], [] if is_mean else [op.x])


@behaves("interpolate upsample pixel_shuffle pixel_unshuffle pad")
def _resample(op: Op) -> Fake:
    is_mirrored = op.name == "pad" and op.get(2, "mode", "constant") in ("reflect", "replicate")
    return _kernel(op.p, op.layout, [op.x], [op.x] * is_mirrored)


def normalise(p: Paper, x: Fake, groups: int, weights: Sequence[Fake]) -> Fake:
    """`groups` counts the means that it takes."""
    return _kernel(p, dense(x.shape, x.dtype), [x, *weights], [x, p.scratch(groups * _STATISTICS_BYTES)])


@behaves("batch_norm instance_norm group_norm")
def _by_channel(op: Op) -> Fake:
    x = op.x
    count = op.get(1, "num_groups") if op.name == "group_norm" else x.shape[1]
    if op.name != "batch_norm":
        x, count = contiguous(op.p, x) if x.layout.order != _CHANNELS_LAST else x, count * x.shape[0]
    return normalise(op.p, x, count, op.tensors[1:])


def _inner(op: Op) -> Sizes:
    given = op.get(1, "normalized_shape")
    return op.x.shape[-len(given) :] if type(given) is tuple else op.x.shape[-1:]


@behaves("layer_norm")
def _layer_norm(op: Op) -> Fake:
    rows = op.layout.numel // max(prod(_inner(op)), 1)
    return op.p.kernel(
        dense(op.x.shape, op.x.dtype), op.tensors, [op.x, op.p.scratch(rows * _STATISTICS_BYTES)]
    )


@behaves("rms_norm")
def _rms_norm(op: Op) -> Any:
    p, x = op.p, op.x
    if p.on_gpu:
        return _layer_norm(op)
    whole = p("float", x) if x.dtype in dtypes.HALVES else x
    made = p(
        "Mult", whole, p("rsqrt", p("mean", p("Pow", whole, 2), tuple(range(-len(_inner(op)), 0)), True))
    )
    for weight in op.tensors[1:]:
        made = p("Mult", made, weight)
    return p("type_as", made, x)


@behaves("embedding")
def _embedding(op: Op) -> Fake:
    return op.p.kernel(op.layout, op.tensors[1:2], [op.x])


@behaves("mse_loss smooth_l1_loss huber_loss binary_cross_entropy")
def _elementwise_loss(op: Op) -> Fake:
    """The reduced loss stays in the storage that had one for each element."""
    made = Fake(op.layout, op.p.scratch(op.x.layout.bytes))
    return op.p.record(made, op.tensors, op.p.fresh(op.tensors), op.tensors)


@behaves("binary_cross_entropy_with_logits")
def _logistic_loss(op: Op) -> Fake:
    return op.p.kernel(op.layout, op.tensors, op.tensors, op.x.layout.bytes)


def _reduced(op: Op, losses: Fake) -> Any:
    return losses if op.layout.shape == losses.shape else op.p.kernel(op.layout, [losses])


@behaves("l1_loss")
def _absolute_loss(op: Op) -> Any:
    return _reduced(op, op.p("abs", op.p("Sub", *op.tensors[:2])))


@behaves("kl_div")
def _divergence(op: Op) -> Any:
    p, (scores, target) = op.p, op.tensors
    return _reduced(op, p("Sub", p("Mult", target, target), p("Mult", target, scores)))


@behaves("nll_loss")
def _picked(op: Op) -> Fake:
    return op.p.kernel(op.layout, [op.x], op.tensors)


@behaves("cross_entropy")
def _cross_entropy(op: Op) -> Any:
    p, target = op.p, op.get(1, "target")
    scores = p("log_softmax", op.x, min(1, len(op.x.shape) - 1))
    if op.half:  # of its two steps, CUDA's autocast runs only the second in whole floats
        scores = p("float", scores)
    if target.dtype in dtypes.FLOATS:
        return p.kernel(layout_of(op.result.typed(scores.dtype)), [p("Mult", scores, target)])
    return p.kernel(layout_of(op.result.typed(scores.dtype)), [scores], [scores, target])
