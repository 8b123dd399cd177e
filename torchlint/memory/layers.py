"""The layers of `torch.nn`, as the functions that their `forward` calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torchlint.memory import autocast, kernels
from torchlint.memory.paper import Built, Paper, layout_of
from torchlint.memory.tensors import Fake
from torchlint.shapes import layers as shapes_of_layers
from torchlint.shapes import losses, table
from torchlint.shapes.forms import Form, MismatchError, UnknownError


class LayerRun(NamedTuple):
    p: Paper
    built: Built
    weights: Mapping[str, Fake]
    """Its state dict."""
    training: bool

    def part(self, name: str, built: Built) -> LayerRun:
        start = f"{name}."
        own = {key.removeprefix(start): each for key, each in self.weights.items() if key.startswith(start)}
        return LayerRun(self.p, built, own, self.training)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        name = self.built.name
        run = next((run for pattern, run in FORWARDS if pattern.fullmatch(name)), _as_its_function)
        return run(self, *args, **keywords)

    @property
    def affine(self) -> list[Fake]:
        return [self.weights[key] for key in ("weight", "bias") if key in self.weights]


FORWARDS: list[tuple[re.Pattern[str], Callable[..., Any]]] = []
_FUNCTIONS = {
    "ReLU": "relu", "ReLU6": "relu6", "LeakyReLU": "leaky_relu", "GELU": "gelu", "SiLU": "silu", "ELU": "elu",
    "SELU": "selu", "CELU": "celu", "GLU": "glu", "LogSigmoid": "logsigmoid", "Rearrange": "einops.rearrange",
    "Reduce": "einops.reduce", "Upsample": "interpolate", "Unfold": "torch.nn.functional.unfold",
    **losses.BY_LAYER,
}  # fmt: skip


def forward(pattern: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(run: Callable[..., Any]) -> Callable[..., Any]:
        FORWARDS.append((re.compile(pattern), run))
        return run

    return register


def _as_its_function(layer: LayerRun, /, *args: Any, **keywords: Any) -> Any:
    """Most layers pass on their constructor's arguments as they are."""
    name, given, named = layer.built
    function = _FUNCTIONS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return layer.p(function, *args, *given, **named, **keywords)


def _result(layer: LayerRun, x: Fake) -> Any:
    name, args, keywords = layer.built
    try:
        described = table.apply(f"nn.{name}", args, keywords)
        if described is None:
            raise UnknownError
        return shapes_of_layers.run(described, x.dtype, [x.form], {})
    except MismatchError:
        raise UnknownError from None


@forward("Identity")
def _identity(layer: LayerRun, x: Any, *others: Any) -> Any:
    return x


@forward("Flatten|Unflatten")
def _reshape(layer: LayerRun, x: Fake) -> Any:
    return layer.p("reshape", x, _result(layer, x).dims)


@forward("Linear")
def _linear(layer: LayerRun, input: Fake) -> Any:
    return layer.p("linear", input, *layer.affine)


@forward("PReLU")
def _prelu(layer: LayerRun, x: Fake) -> Any:
    return layer.p("prelu", x, *layer.affine)


@forward("Embedding")
def _embedding(layer: LayerRun, input: Fake) -> Any:
    return layer.p("torch.nn.functional.embedding", input, *layer.affine)


@forward(r"Conv(Transpose)?\dd")
def _convolution(layer: LayerRun, input: Fake) -> Fake:
    p, inputs = layer.p, [input, *layer.affine]
    layout = layout_of(_result(layer, input))
    if layer.built.get(8, "padding_mode", "zeros") in ("reflect", "replicate", "circular"):
        padding = layer.built.get(4, "padding", 0)
        sides = padding if type(padding) is tuple else (padding,) * (len(input.shape) - 2)
        if not all(isinstance(each, int) for each in sides):
            raise UnknownError
        inputs[0] = p(
            "torch.nn.functional.pad", input, tuple(n for n in sides[::-1] for _ in "lr"), "reflect"
        )
    if half := autocast.dtype_for("conv2d", p.autocast, p.on_gpu):
        inputs = [p.autocasted(each, half) for each in inputs]
    return kernels.convolve(p, layout._replace(dtype=inputs[0].dtype), inputs)


@forward(r"(Batch|Instance)Norm\dd|SyncBatchNorm")
def _channel_norm(layer: LayerRun, input: Fake) -> Fake:
    groups = input.shape[1] * (input.shape[0] if layer.built.name.startswith("Instance") else 1)
    return kernels.normalise(layer.p, input, groups, layer.affine)


@forward("GroupNorm")
def _group_norm(layer: LayerRun, input: Fake) -> Any:
    return layer.p("group_norm", input, layer.built.get(0, "num_groups"), *layer.affine)


@forward("LayerNorm|RMSNorm")
def _layer_norm(layer: LayerRun, input: Fake) -> Any:
    inner = layer.built.get(0, "normalized_shape")
    name = "layer_norm" if layer.built.name == "LayerNorm" else "rms_norm"
    return layer.p(name, input, inner if type(inner) is tuple else (inner,), *layer.affine)


@forward(r"(Alpha)?Dropout(\dd)?")
def _dropout(layer: LayerRun, input: Fake) -> Any:
    built, name = layer.built, layer.built.name.lower().removeprefix("alpha")
    return layer.p(name, input, built.get(0, "p", 0.5), layer.training, built.get(1, "inplace", False))


@forward(r"MaxPool\dd")
def _max_pool(layer: LayerRun, x: Fake) -> Any:
    name, args, keywords = layer.built
    keys = ("kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode")
    return layer.p(f"max_pool{name[-2:]}", x, **dict(zip(keys, args, strict=False)), **keywords)


@forward(r"\w+Pad\dd|Upsampling\w+")
def _resample(layer: LayerRun, x: Fake) -> Fake:
    result: Form = _result(layer, x)
    return layer.p.kernel(layout_of(result), [x], [x] * layer.built.name.startswith("Re"))
