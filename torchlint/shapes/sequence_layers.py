"""Recurrent layers, attention and transformers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

from torchlint.shapes.forms import (
    Dims,
    Form,
    UnknownError,
    flag,
    need_dtype,
    need_rank,
    need_shape,
    need_size,
    number,
    refuse,
    size,
    tensor,
)
from torchlint.shapes.layers import Layer, affine, layer, need_multiple
from torchlint.shapes.sizes import Size, differ, symbol
from torchlint.shapes.table import apply, describes

_MOST_LAYERS = 256


def _gates(gates: int, taken: Size, hidden: Size, fed_back: Size, bias: Any, ending: str) -> dict[str, Dims]:
    state = {f"weight_ih{ending}": (gates * hidden, taken), f"weight_hh{ending}": (gates * hidden, fed_back)}
    return state | {f"bias_{side}{ending}": (gates * hidden,) for side in ("ih", "hh") if flag(bias)}


def _check_state(state: Any, shapes: list[Dims], dtype: str) -> None:
    parts = state if len(shapes) > 1 else (state,)
    for part, shape in zip(parts if type(parts) is tuple else (), shapes, strict=False):
        if type(part) is Form:
            need_shape(part, shape, "a state")
            need_dtype(part, dtype, "a state")


def _recurrent(
    gates: int,
    input_size: Any,
    hidden_size: Any,
    num_layers: Any = 1,
    bias: Any = True,
    batch_first: Any = False,
    dropout: Any = 0,
    bidirectional: Any = False,
    proj_size: Any = 0,
    **options: Any,
) -> Layer:
    taken, hidden, is_first = size(input_size), size(hidden_size), flag(batch_first)
    made = hidden if proj_size == 0 else size(proj_size)
    ways: Size = 1 + flag(bidirectional) if isinstance(bidirectional, int) else symbol()

    def forward(dtype: str, input: Any, hx: Any = None) -> Any:
        x = tensor(input)
        if x == Form():
            raise UnknownError  # it may be a packed sequence
        need_rank(x, 2, 3)
        need_size(x, x.width, taken, "features", "input_size")
        need_dtype(x, dtype)
        output = x.widened(ways * made, dtype)
        if x.shape is None:
            states = [Form(None, dtype, last=width) for width in (made, hidden)]
        else:
            batch = () if len(x.shape) == 2 else (x.shape[0 if is_first else 1],)
            states = [Form((ways * size(num_layers), *batch, width), dtype) for width in (made, hidden)]
            _check_state(hx, [each.dims for each in states[: 1 + (gates == 4)]], dtype)
        return output, tuple(states) if gates == 4 else states[0]

    def state() -> dict[str, Dims]:
        found: dict[str, Dims] = {}
        for level, way in product(
            range(min(number(num_layers), _MOST_LAYERS)), ("", "_reverse")[: number(ways)]
        ):
            found |= _gates(gates, ways * made if level else taken, hidden, made, bias, f"_l{level}{way}")
            found |= {f"weight_hr_l{level}{way}": (made, hidden)} if proj_size != 0 else {}
        return found

    return Layer(forward, state, {"input_size": taken, "hidden_size": hidden}, is_first)


layer("LSTM")(partial(_recurrent, 4))
layer("GRU")(partial(_recurrent, 3))


@layer("RNN")
def _rnn(
    input_size: Any, hidden_size: Any, num_layers: Any = 1, nonlinearity: Any = "", *args: Any, **options: Any
) -> Layer:
    if len(args) > 4:
        raise UnknownError
    return _recurrent(1, input_size, hidden_size, num_layers, *args, **options)


def _cell(
    gates: int, input_size: Any, hidden_size: Any, bias: Any = True, *others: Any, **options: Any
) -> Layer:
    taken, hidden = size(input_size), size(hidden_size)

    def forward(dtype: str, input: Any, hx: Any = None) -> Any:
        x = tensor(input)
        need_rank(x, 1, 2)
        need_size(x, x.width, taken, "features", "input_size")
        need_dtype(x, dtype)
        result = x.widened(hidden, dtype)
        if result.shape is not None:
            _check_state(hx, [result.shape] * (1 + (gates == 4)), dtype)
        return (result, result) if gates == 4 else result

    return Layer(forward, partial(_gates, gates, taken, hidden, hidden, bias, ""), {"hidden_size": hidden})


for _name, _count in {"RNNCell": 1, "GRUCell": 3, "LSTMCell": 4}.items():
    layer(_name)(partial(_cell, _count))


def _sequence(x: object, width: Size, dtype: str, argument: str) -> Form:
    x = tensor(x)
    need_rank(x, 2, 3)
    need_size(x, x.width, width, "features", argument)
    need_dtype(x, dtype)
    return x.widened(width, dtype)


def _attended(query: Form, key: Form, is_first: bool, padding: Any, mask: Any) -> Dims | None:
    """The shape of the weights, averaged over the heads."""
    if query.shape is None or key.shape is None:
        return None
    need_rank(key, len(query.shape))
    is_batch = len(query.shape) == 3
    time, batch = (int(is_first), int(not is_first)) if is_batch else (0, 0)
    if is_batch and differ(query.shape[batch], key.shape[batch]):
        refuse(f"gets queries of shape {query} and keys of shape {key}, whose batches differ", key)
    outer, lengths = (query.shape[batch],) * is_batch, (query.shape[time], key.shape[time])
    if type(padding) is Form:
        need_shape(padding, (*outer, lengths[1]), "a padding mask")
    if type(mask) is Form and mask.shape is not None:
        need_shape(mask, (*mask.shape[:-2][:1], *lengths), "a mask")
    return (*outer, *lengths)


def under(prefix: str, state: Mapping[str, Dims]) -> dict[str, Dims]:
    return {f"{prefix}.{key}": shape for key, shape in state.items()}


@layer("MultiheadAttention")
def _attention(
    embed_dim: Any, num_heads: Any, dropout: Any = 0, bias: Any = True, add_bias_kv: Any = False,
    add_zero_attn: Any = False, kdim: Any = None, vdim: Any = None, batch_first: Any = False, **options: Any,
) -> Layer:  # fmt: skip
    width, is_first = size(embed_dim), flag(batch_first)
    keyed, valued = (width if each is None else size(each) for each in (kdim, vdim))
    need_multiple(width, num_heads, "features", "heads")

    def forward(
        dtype: str, query: Any, key: Any, value: Any, key_padding_mask: Any = None, need_weights: Any = True,
        attn_mask: Any = None, average_attn_weights: Any = True, is_causal: Any = False,
    ) -> Any:  # fmt: skip
        result = _sequence(query, width, dtype, "embed_dim")
        keys, values = _sequence(key, keyed, dtype, ""), _sequence(value, valued, dtype, "")
        if keys.shape is not None:
            need_shape(values, (*keys.shape[:-1], valued), "values")
        weights = _attended(result, keys, is_first, key_padding_mask, attn_mask)
        is_plain = need_weights is average_attn_weights is True and add_bias_kv is add_zero_attn is False
        return result, Form(weights, dtype) if is_plain else None

    def state() -> dict[str, Dims]:
        if flag(add_bias_kv) or not all(isinstance(each, int) for each in (width, keyed, valued)):
            raise UnknownError
        packed = {f"in_proj_{key}": each for key, each in affine((3 * width, width), bias, 3 * width).items()}
        if keyed != width or valued != width:
            del packed["in_proj_weight"]
            packed |= {
                f"{n}_proj_weight": (width, each)
                for n, each in zip("qkv", (width, keyed, valued), strict=True)
            }
        return packed | under("out_proj", affine((width, width), bias, width))

    return Layer(forward, state, {"embed_dim": width}, is_first)


def _block(
    is_decoder: bool, d_model: Any, nhead: Any, dim_feedforward: Any = 2048, dropout: Any = 0,
    activation: Any = "", layer_norm_eps: Any = 0, batch_first: Any = False, norm_first: Any = False,
    bias: Any = True, **options: Any,
) -> Layer:  # fmt: skip
    width, inner, is_first = size(d_model), size(dim_feedforward), flag(batch_first)
    attention = _attention(d_model, nhead, bias=bias)

    def encode(
        dtype: str, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None, **others: Any
    ) -> Form:
        x = _sequence(src, width, dtype, "d_model")
        _attended(x, x, is_first, src_key_padding_mask, others.get("mask", src_mask))
        return x

    def decode(dtype: str, tgt: Any, memory: Any, tgt_mask: Any = None, *masks: Any, **others: Any) -> Form:
        x = encode(dtype, tgt, tgt_mask, others.get("tgt_key_padding_mask"))
        _attended(
            x, _sequence(memory, width, dtype, ""), is_first, others.get("memory_key_padding_mask"), None
        )
        return x

    def state() -> dict[str, Dims]:
        parts = dict.fromkeys(("self_attn", "multihead_attn")[: 1 + is_decoder], attention.state())
        parts |= {
            "linear1": affine((inner, width), bias, inner),
            "linear2": affine((width, inner), bias, width),
        }
        parts |= {f"norm{n}": affine((width,), bias, width) for n in range(1, 3 + is_decoder)}
        return {key: shape for name, part in parts.items() for key, shape in under(name, part).items()}

    return Layer(decode if is_decoder else encode, state, {}, is_first)


layer("TransformerEncoderLayer")(partial(_block, False))
layer("TransformerDecoderLayer")(partial(_block, True))


@layer("TransformerEncoder TransformerDecoder")
def _stack(*args: Any, **options: Any) -> Layer:
    block = args[0] if args else options.get("encoder_layer", options.get("decoder_layer"))
    count = args[1] if len(args) > 1 else options.get("num_layers")
    norm = args[2] if len(args) > 2 else options.get("norm")
    if type(block) is not Layer:
        raise UnknownError

    def state() -> dict[str, Dims]:
        if (norm is not None and type(norm) is not Layer) or number(count) > _MOST_LAYERS:
            raise UnknownError
        parts = {f"layers.{n}": block for n in range(number(count))} | ({"norm": norm} if norm else {})
        return {
            key: shape for name, part in parts.items() for key, shape in under(name, part.state()).items()
        }

    return block._replace(state=state)


@layer("Transformer")
def _transformer(
    d_model: Any = 512, nhead: Any = 8, num_encoder_layers: Any = 6, num_decoder_layers: Any = 6,
    dim_feedforward: Any = 2048, *others: Any, batch_first: Any = False, bias: Any = True, **options: Any,
) -> Layer:  # fmt: skip
    if len(others) > 2 or "custom_encoder" in options or "custom_decoder" in options:
        raise UnknownError
    encoder, decoder = (
        _block(each, d_model, nhead, dim_feedforward, batch_first=batch_first, bias=bias)
        for each in (False, True)
    )

    def state() -> dict[str, Dims]:
        norm = apply("nn.LayerNorm", [d_model], {"bias": bias})
        first, second = _stack(encoder, num_encoder_layers, norm), _stack(decoder, num_decoder_layers, norm)
        return under("encoder", first.state()) | under("decoder", second.state())

    return Layer(
        lambda dtype, src, tgt, *masks, **more: decoder.run(dtype, tgt, src), state, {}, decoder.batch_first
    )


@describes("multi_head_attention_forward")
def _attention_function(query: Any, *others: Any, **options: Any) -> tuple[Form, None]:
    """The last projection sets the width, which CLIP's attention pool makes use of."""
    position = 10  # after the query
    weight = others[position] if len(others) > position else options.get("out_proj_weight")
    shape = weight.shape if type(weight) is Form else None
    return tensor(query).widened(shape[0] if shape else symbol(), tensor(query).dtype), None
