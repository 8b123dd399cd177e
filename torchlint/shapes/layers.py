"""The layers of `torch.nn`. The rule of each takes its constructor's arguments and gives a `Layer`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from torchlint.shapes import (
    einops_patterns,
    indexing,
    losses,
    norms,
    pointwise,
    products,
    reductions,
    spatial,
    views,
)
from torchlint.shapes.forms import (
    Dims,
    Form,
    UnknownError,
    flag,
    need_rank,
    need_size,
    refuse,
    size,
    sizes,
    spread,
    tensor,
)
from torchlint.shapes.sizes import Size, symbol
from torchlint.shapes.table import apply, describes


class Layer(NamedTuple):
    run: Callable[..., Any]
    """It takes the dtype of the weights, and then the arguments of `forward`."""
    state: Callable[[], Mapping[str, Dims]] = dict
    """The shapes in its state dict. It raises `UnknownError` if the keys are not known."""
    attributes: Mapping[str, Size] = {}
    batch_first: bool | None = None
    """For one that runs along a sequence."""


def layer(names: str) -> Callable[[Callable[..., Layer]], Callable[..., Layer]]:
    return describes(names, "nn.")


def run(built: Layer, dtype: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    return apply("nn.__call__", [built, dtype, *args], keywords)


@describes("__call__", "nn.")
def _call(built: Layer, dtype: str, /, *args: Any, **keywords: Any) -> Any:
    return built.run(dtype, *args, **keywords)


def affine(weight: Dims, bias: Any, length: Size) -> dict[str, Dims]:
    return {"weight": weight, "bias": (length,)} if flag(bias) else {"weight": weight}


def _functional(rule: Callable[..., Any], *args: Any, **keywords: Any) -> Layer:
    return Layer(lambda dtype, x: rule(x, *args, **keywords))


def _ignoring_arguments(rule: Callable[..., Any], *args: Any, **keywords: Any) -> Layer:
    return _functional(rule)


_PLAIN: dict[str, Callable[..., Any]] = {
    "ReLU ReLU6 Hardtanh Threshold": pointwise.same_dtype,
    "Dropout Dropout1d Dropout2d Dropout3d AlphaDropout": pointwise.same_dtype,
    "GELU SiLU Mish ELU SELU CELU LeakyReLU RReLU Softplus Hardswish Hardsigmoid": pointwise.of_floats,
    "LogSigmoid Softshrink Hardshrink Softmax2d": pointwise.of_floats,
    "Sigmoid Tanh Tanhshrink Softsign LocalResponseNorm": pointwise.to_float,
    "Identity": lambda x: x,
}
_WITH_ARGUMENTS: dict[str, Callable[..., Any]] = {
    "Softmax LogSoftmax Softmin": reductions.softmax,
    "Flatten": lambda x, start_dim=1, end_dim=-1: views.flatten(x, start_dim, end_dim),
    "Unflatten": lambda x, dim, unflattened_size: views.unflatten(x, dim, unflattened_size),
    "Upsample": spatial.interpolate,
    "UpsamplingNearest2d UpsamplingBilinear2d": partial(spatial.interpolate, mode="bilinear"),
    "PixelShuffle": spatial.pixel_shuffle,
    "PixelUnshuffle": spatial.pixel_unshuffle,
    "GLU": spatial.glu,
    "Unfold": spatial.patches,
    "Rearrange": einops_patterns.rearrange,
    "Reduce": einops_patterns.reduce,
}
_PADDINGS = {
    "Zero": "constant", "Constant": "constant", "Reflection": "reflect", "Replication": "replicate",
    "Circular": "circular",
}  # fmt: skip
for _names, _rule in _PLAIN.items():
    layer(_names)(partial(_ignoring_arguments, _rule))
for _names, _rule in _WITH_ARGUMENTS.items():
    layer(_names)(partial(_functional, _rule))


@layer("Linear")
def _linear(in_features: Any, out_features: Any, bias: Any = True, *others: Any, **options: Any) -> Layer:
    weight = size(out_features), size(in_features)
    return Layer(
        lambda dtype, x: products.linear(x, Form(weight, dtype)),
        partial(affine, weight, bias, weight[0]),
        {"in_features": weight[1], "out_features": weight[0]},
    )


@layer("LazyLinear")
def _lazy_linear(out_features: Any, bias: Any = True, **options: Any) -> Layer:
    return _linear(symbol(), out_features, bias)


@layer("Bilinear")
def _bilinear(
    in1_features: Any, in2_features: Any, out_features: Any, bias: Any = True, **options: Any
) -> Layer:
    made, first, second = size(out_features), size(in1_features), size(in2_features)

    def forward(dtype: str, x: Any, other: Any) -> Form:
        need_size(tensor(other), tensor(other).width, second, "features")
        return products.linear(x, Form((made, first), dtype))

    return Layer(forward, partial(affine, (made, first, second), bias, made))


@layer("Embedding")
def _embedding(num_embeddings: Any, embedding_dim: Any, *others: Any, **options: Any) -> Layer:
    weight = size(num_embeddings), size(embedding_dim)
    return Layer(
        lambda dtype, x: indexing.embedding(x, Form(weight, dtype)),
        lambda: {"weight": weight},
        {"num_embeddings": weight[0], "embedding_dim": weight[1]},
    )


def need_multiple(whole: Any, part: Any, what: str, of: str) -> None:
    if isinstance(whole, int) and isinstance(part, int) and part > 0 and whole % part:
        refuse(f"has {part} {of}, which do not divide its {whole} {what}")


def _kernel(count: int, taken: Any, made: Any, kernel: Any, groups: Any) -> tuple[Size, Size, Dims]:
    need_multiple(taken, groups, "input channels", "groups")
    need_multiple(made, groups, "output channels", "groups")
    return size(taken), size(made), spread(kernel, count)


def _convolution(
    count: int, in_channels: Any, out_channels: Any, kernel_size: Any, stride: Any = 1, padding: Any = 0,
    dilation: Any = 1, groups: Any = 1, bias: Any = True, *others: Any, **options: Any,
) -> Layer:  # fmt: skip
    taken, made, kernel = _kernel(count, in_channels, out_channels, kernel_size, groups)
    whole = made, taken, *kernel
    return Layer(
        lambda dtype, x: spatial.convolution(count, x, Form(whole, dtype), None, stride, padding, dilation),
        lambda: affine((made, taken // (size(groups) or 1), *kernel), bias, made),
        {"in_channels": taken, "out_channels": made},
    )


def _transposed(
    count: int, in_channels: Any, out_channels: Any, kernel_size: Any, stride: Any = 1, padding: Any = 0,
    output_padding: Any = 0, groups: Any = 1, bias: Any = True, dilation: Any = 1, *others: Any,
    **options: Any,
) -> Layer:  # fmt: skip
    taken, made, kernel = _kernel(count, in_channels, out_channels, kernel_size, groups)
    steps = None, stride, padding, output_padding, 1, dilation
    return Layer(
        lambda dtype, x: spatial.transposed_convolution(
            count, x, Form((taken, made, *kernel), dtype), *steps
        ),
        lambda: affine((taken, made // (size(groups) or 1), *kernel), bias, made),
        {"in_channels": taken, "out_channels": made},
    )


def _lazy(build: Callable[..., Layer], *args: Any, **keywords: Any) -> Layer:
    return build(symbol(), *args, **keywords)


def _statistics(width: Size, is_affine: Any, tracks: Any, bias: Any) -> dict[str, Dims]:
    running: dict[str, Dims] = {"running_mean": (width,), "running_var": (width,), "num_batches_tracked": ()}
    return (affine((width,), bias, width) if flag(is_affine) else {}) | (running if flag(tracks) else {})


def _channel_norm(
    ranks: tuple[int, ...], is_batch_norm: bool, num_features: Any, eps: Any = 0, momentum: Any = 0,
    affine: Any = None, track_running_stats: Any = None, *others: Any, bias: Any = True, **options: Any,
) -> Layer:  # fmt: skip
    width = size(num_features)
    is_affine, tracks = (is_batch_norm if each is None else each for each in (affine, track_running_stats))

    def forward(dtype: str, x: Any) -> Form:
        need_rank(tensor(x), *ranks)
        x = products.with_rank(tensor(x), ranks[0]) if len(ranks) == 1 else tensor(x)
        at = 1 if is_batch_norm or x.shape is None else len(x.shape) - ranks[0]
        weight = Form((width,), dtype if is_batch_norm or is_affine is True else "")
        result = norms.by_channel(x, weight if True in (is_affine, tracks) else None, at)
        if result.shape is None or True not in (is_affine, tracks):
            return result
        return result.part((*result.shape[:at], width, *result.shape[at + 1 :]))

    return Layer(forward, partial(_statistics, width, is_affine, tracks, bias), {"num_features": width})


def _padding(count: int, mode: str, padding: Any, value: Any = 0) -> Layer:
    return _functional(spatial.pad, padding if type(padding) is tuple else spread(padding, 2 * count), mode)


def _max_pool(
    count: int, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
    return_indices: Any = False, ceil_mode: Any = False,
) -> Layer:  # fmt: skip
    steps = kernel_size, stride, padding, dilation, ceil_mode, return_indices
    return _functional(partial(spatial.max_pool, count), *steps)


for _count, _ranks in {1: (2, 3), 2: (4,), 3: (5,)}.items():
    for _name, _build in {
        "Conv": partial(_convolution, _count),
        "ConvTranspose": partial(_transposed, _count),
        "BatchNorm": partial(_channel_norm, _ranks, True),
        "InstanceNorm": partial(_channel_norm, (_count + 1, _count + 2), False),
    }.items():
        layer(f"{_name}{_count}d")(_build)
        layer(f"Lazy{_name}{_count}d")(partial(_lazy, _build))
    for _name, _mode in _PADDINGS.items():
        layer(f"{_name}Pad{_count}d")(partial(_padding, _count, _mode))
    layer(f"MaxPool{_count}d")(partial(_max_pool, _count))
    layer(f"AvgPool{_count}d")(partial(_functional, partial(spatial.average_pool, _count)))
    for _name in ("Avg", "Max"):
        layer(f"Adaptive{_name}Pool{_count}d")(partial(_functional, partial(spatial.adaptive_pool, _count)))
layer("SyncBatchNorm")(partial(_channel_norm, (2, 3, 4, 5), True))


@layer("GroupNorm")
def _group_norm(
    num_groups: Any, num_channels: Any, eps: Any = 0, affine: Any = True, *, bias: Any = True, **options: Any
) -> Layer:
    width = size(num_channels)
    need_multiple(width, num_groups, "channels", "groups")
    return Layer(
        lambda dtype, x: norms.group_norm(x, num_groups, Form((width,), dtype) if affine is True else None),
        partial(_statistics, width, affine, False, bias),
    )


@layer("LayerNorm")
def _layer_norm(
    normalized_shape: Any, eps: Any = 0, elementwise_affine: Any = True, bias: Any = True, **options: Any
) -> Layer:
    def state() -> dict[str, Dims]:
        keys = ("weight", "bias")[: flag(elementwise_affine) * (1 + flag(bias))]
        return dict.fromkeys(keys, sizes((normalized_shape,)))

    def forward(dtype: str, x: Any) -> Form:
        try:
            return norms.layer_norm(
                x, normalized_shape, Form(None, dtype) if elementwise_affine is True else None
            )
        except UnknownError:
            return pointwise.of_floats(x)

    return Layer(forward, state)


@layer("RMSNorm")
def _rms_norm(normalized_shape: Any, eps: Any = 0, elementwise_affine: Any = True, **options: Any) -> Layer:
    built = _layer_norm(normalized_shape, eps, elementwise_affine, False)
    return built._replace(run=lambda dtype, x: built.run("", x))


@layer("PReLU")
def _prelu(num_parameters: Any = 1, init: Any = 0, **options: Any) -> Layer:
    width = size(num_parameters)

    def forward(dtype: str, x: Any) -> Form:
        is_by_channel = isinstance(width, int) and width != 1 and len(tensor(x).shape or ()) > 1
        return norms.by_channel(x, Form((width,), dtype) if is_by_channel else None, 1, "num_parameters")

    return Layer(forward, lambda: {"weight": (width,)})


def _loss(function: str, *args: Any, **options: Any) -> Layer:
    def state() -> dict[str, Dims]:
        if args or "weight" in options or "pos_weight" in options:
            raise UnknownError
        return {}

    return Layer(lambda dtype, input, target: apply(function, [input, target, *args], options), state)


for _name, _function in losses.BY_LAYER.items():
    layer(_name)(partial(_loss, _function))


@layer("CosineSimilarity")
def _cosine(dim: Any = 1, eps: Any = 0) -> Layer:
    return Layer(lambda dtype, x1, x2: products.cosine_similarity(x1, x2, dim))
