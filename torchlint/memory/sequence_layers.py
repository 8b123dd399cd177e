"""Attention, transformers and recurrent layers."""

from __future__ import annotations

from typing import Any

from torchlint.memory.layers import LayerRun, forward
from torchlint.memory.paper import Built, Paper, among
from torchlint.memory.products import as_added
from torchlint.memory.tensors import Fake, dense, width
from torchlint.memory.views import contiguous, reshape
from torchlint.shapes.forms import UnknownError

CUDNN_NOTE = "What cuDNN keeps for a recurrent layer is taken to be its gates and states, and may be more."
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_KEPT_BY_A_CELL = {"LSTM": (5, 12), "GRU": (6, 11), "RNN": (0, 0)}
"""In hidden states, on the CPU and on CUDA."""


@forward("MultiheadAttention")
def _attention(
    layer: LayerRun, query: Fake, key: Fake, value: Fake, key_padding_mask: Fake | None = None,
    need_weights: Any = True, attn_mask: Fake | None = None, average_attn_weights: Any = True,
    is_causal: Any = False,
) -> Any:  # fmt: skip
    p, built = layer.p, layer.built
    heads, rate = built.get(1, "num_heads"), built.get(2, "dropout", 0) if layer.training else 0
    is_first = built.get(8, "batch_first", False)
    if len(query.shape) != 3 or not isinstance(heads, int) or built.get(4, "add_bias_kv"):
        raise UnknownError
    turned = {each: p("transpose", each, 0, 1) if is_first else each for each in (query, key, value)}
    parts = _projected(layer, turned[query], turned[key], turned[value])
    length, batch, size = parts[0].shape
    q, k, v = (
        p("transpose", p("reshape", x, (x.shape[0], batch * heads, size // heads)), 0, 1) for x in parts
    )
    del parts
    mask = None if is_causal and not need_weights else as_added(p, attn_mask, q.dtype)
    if key_padding_mask is not None:
        mask = p.new(dense((batch * heads, 1 if attn_mask is None else length, k.shape[1]), q.dtype))
    weights = None
    if need_weights:
        scaled, keys = p("Mult", q, 1.0), p("transpose", k, 1, 2)
        weights = p("bmm", scaled, keys) if mask is None else p("baddbmm", mask, scaled, keys)
        weights = p("softmax", weights, -1)
        weights = p("dropout", weights, rate)
        made = p("transpose", p("bmm", weights, v), 0, 1)
    else:
        q, k, v = (reshape(p, x, (batch, heads, *x.shape[1:])) for x in (q, k, v))
        mask = reshape(p, mask, (batch, heads, *mask.shape[1:])) if mask and len(mask.shape) == 3 else mask
        made = p("permute", p("scaled_dot_product_attention", q, k, v, mask, rate, is_causal), 2, 0, 1, 3)
    made = reshape(p, contiguous(p, made), (length * batch, size))
    made = reshape(p, layer.part("out_proj", Built("Linear", (), {}))(made), (length, batch, size))
    if weights is not None:
        weights = reshape(p, weights, (batch, heads, *weights.shape[1:]))
        weights = p("mean", weights, 1) if average_attn_weights else weights
    return p("transpose", made, 0, 1) if is_first else made, weights


def _projected(layer: LayerRun, query: Fake, key: Fake, value: Fake) -> list[Fake]:
    p, weight, bias = layer.p, layer.weights.get("in_proj_weight"), layer.weights.get("in_proj_bias")
    size = query.shape[-1]
    counts = (1, 1, 1) if weight is None or key is not value else (3,) if query is key else (1, 2)

    def cut(whole: Fake | None) -> Any:
        if whole is None or len(counts) == 1:
            return [whole] * len(counts)
        return p("split", whole, tuple(count * size for count in counts))

    weights = cut(weight) if weight else [layer.weights[f"{each}_proj_weight"] for each in "qkv"]
    found = []
    for x, count, own, shift in zip((query, key, value), counts, weights, cut(bias), strict=False):
        made = p("linear", x, own, shift)
        if count == 1:
            found.append(made)
        else:
            packed = contiguous(p, p("permute", reshape(p, made, (*x.shape[:2], count, size)), 2, 0, 1, 3))
            found += [p("select", packed, 0, at) for at in range(count)]
    return found


def _block(layer: LayerRun, x: Fake, attended: list[tuple[str, Fake | None, dict[str, Any]]]) -> Any:
    p, built = layer.p, layer.built
    rate, activation = (
        built.get(3, "dropout", 0.1) if layer.training else 0,
        built.get(4, "activation", "relu"),
    )
    options = {"dropout": rate, "batch_first": built.get(6, "batch_first", False)}
    attention = Built("MultiheadAttention", (built.get(0, "d_model"), built.get(1, "nhead")), options)
    linear, norm = Built("Linear", (), {}), Built("LayerNorm", x.shape[-1:], {})

    def branch(at: int, x: Fake) -> Any:
        if at < len(attended):
            name, memory, masks = attended[at]
            return layer.part(name, attention)(x, memory or x, memory or x, need_weights=False, **masks)[0]
        x = layer.part("linear1", linear)(x)
        x = LayerRun(p, activation, {}, True)(x) if type(activation) is Built else p(str(activation), x)
        return layer.part("linear2", linear)(p("dropout", x, rate))

    for at in range(len(attended) + 1):
        normalise = layer.part(f"norm{at + 1}", norm)
        if built.get(7, "norm_first", False):
            x = p("Add", x, p("dropout", branch(at, normalise(x)), rate))
        else:
            x = normalise(p("Add", x, p("dropout", branch(at, x), rate)))
    return x


@forward("TransformerEncoderLayer")
def _encode(
    layer: LayerRun, src: Fake, src_mask: Any = None, src_key_padding_mask: Any = None,
    is_causal: Any = False, mask: Any = None,
) -> Any:  # fmt: skip
    masks = {"attn_mask": src_mask or mask, "key_padding_mask": src_key_padding_mask, "is_causal": is_causal}
    return _block(layer, src, [("self_attn", None, masks)])


@forward("TransformerDecoderLayer")
def _decode(
    layer: LayerRun, tgt: Fake, memory: Fake, tgt_mask: Any = None, memory_mask: Any = None,
    tgt_key_padding_mask: Any = None, memory_key_padding_mask: Any = None, tgt_is_causal: Any = False,
    memory_is_causal: Any = False,
) -> Any:  # fmt: skip
    own = {"attn_mask": tgt_mask, "key_padding_mask": tgt_key_padding_mask, "is_causal": tgt_is_causal}
    others = {"attn_mask": memory_mask, "key_padding_mask": memory_key_padding_mask}
    return _block(layer, tgt, [("self_attn", None, own), ("multihead_attn", memory, others)])


@forward("TransformerEncoder|TransformerDecoder")
def _stack(layer: LayerRun, *args: Any, **keywords: Any) -> Any:
    built, (x, *others) = layer.built, args or [keywords.pop("src", None) or keywords.pop("tgt")]
    block = built.get(0, "encoder_layer") or built.get(0, "decoder_layer")
    for at in range(built.get(1, "num_layers")):
        x = layer.part(f"layers.{at}", block)(x, *others, **keywords)
    return layer.part("norm", norm)(x) if (norm := built.get(2, "norm")) else x


@forward("Transformer")
def _transformer(
    layer: LayerRun, src: Fake, tgt: Fake, src_mask: Any = None, tgt_mask: Any = None,
    memory_mask: Any = None, src_key_padding_mask: Any = None, *masks: Any, src_is_causal: Any = False,
    **named: Any,
) -> Any:  # fmt: skip
    built = layer.built
    keys = ("d_model", "nhead", "num_encoder_layers", "num_decoder_layers", "dim_feedforward", "dropout")
    options = {"d_model": 512, "nhead": 8, **dict(zip((*keys, "activation"), built.args, strict=False))}
    options |= built.keywords

    def side(name: str) -> LayerRun:
        block, norm = Built(f"Transformer{name}Layer", (), options), Built("LayerNorm", src.shape[-1:], {})
        count = options.get(f"num_{name.lower()}_layers", 6)
        return layer.part(name.lower(), Built(f"Transformer{name}", (block, count, norm), {}))

    memory = side("Encoder")(src, src_mask, src_key_padding_mask, src_is_causal)
    return side("Decoder")(tgt, memory, tgt_mask, memory_mask, *masks, **named)


@forward("(LSTM|GRU|RNN)Cell")
def _cell(layer: LayerRun, input: Fake, hx: Any = None) -> Any:
    p, kind = layer.p, layer.built.name.removesuffix("Cell")
    state = dense((*input.shape[:-1], layer.weights["weight_hh"].shape[1]), input.dtype)
    inputs = [input, *among(hx, Fake), *layer.weights.values()]
    kept = p.scratch(_KEPT_BY_A_CELL[kind][p.on_gpu] * state.bytes)
    made = [p.new(state) for _ in range(1 + (kind == "LSTM"))]
    p.record_all(
        made, inputs, p.fresh(inputs), [*inputs, kept, made[0]] if kind == "RNN" else [*inputs, kept]
    )
    return tuple(made) if kind == "LSTM" else made[0]


@forward("LSTM|GRU|RNN")
def _recurrent(layer: LayerRun, input: Fake, hx: Any = None) -> Any:
    p, kind, weights = layer.p, layer.built.name, layer.weights
    shift = kind == "RNN"
    is_first = layer.built.get(4 + shift, "batch_first", False)
    rate = layer.built.get(5 + shift, "dropout", 0) if layer.training else 0
    if len(input.shape) != 3 or "weight_hr_l0" in weights:
        raise UnknownError
    ways = ("", "_reverse")[: 1 + ("weight_hh_l0_reverse" in weights)]
    depth = sum(key.startswith("weight_hh") for key in weights) // len(ways)
    x = contiguous(p, p("transpose", input, 0, 1) if is_first else input)
    x = p.autocasted(x, p.autocast) if p.autocast else x
    last: list[Fake] = []
    for level in range(depth):
        x = p("dropout", x, rate) if level else x
        outputs = []
        for way in ways:
            own = [each for key, each in weights.items() if key.endswith(f"_l{level}{way}")]
            output, state = _run_along(p, kind, x, own, among(hx, Fake))
            outputs.append(output)
            last.append(state)
        x = outputs[0] if len(outputs) == 1 else p("cat", tuple(outputs), -1)
    states = [p("stack", tuple(last)) for _ in range(1 + (kind == "LSTM"))]
    return p("transpose", x, 0, 1) if is_first else x, tuple(states) if kind == "LSTM" else states[0]


def _run_along(p: Paper, kind: str, x: Fake, weights: list[Fake], given: list[Fake]) -> list[Fake]:
    """One layer in one direction: all its states, and the last."""
    hidden, gates = weights[1].shape[1], _GATES[kind]
    layout = dense((*x.shape[:2], hidden), x.dtype)
    inputs = [x, *given, *weights]
    if p.on_gpu:
        p.notes.append(CUDNN_NOTE)
        kept, passing = (gates + 1) * layout.bytes, gates * layout.bytes
    elif kind == "LSTM":
        kept, passing = _workspace(x.shape[0], x.shape[1], x.shape[2], hidden) * width(x.dtype), 0
    else:
        kept, passing = (7 if kind == "GRU" else 1) * layout.bytes, gates * layout.bytes
    held = p.scratch(passing), p.scratch(kept * p.records(inputs))
    made = [p.new(layout), p.new(dense(layout.shape[1:], x.dtype))]
    keeps_output = p.on_gpu or kind == "LSTM"
    p.record_all(made, inputs, p.fresh(inputs, passing * p.on_gpu), [x, held[1], *made[:keeps_output]])
    return made


def _workspace(length: int, batch: int, taken: int, hidden: int) -> int:
    """In floats, as oneDNN lays it out for an LSTM: the gates, and five grids of states."""

    def padded(row: int) -> int:
        row += -row % 16
        return row + 16 * (row % 256 == 0)

    grids = 3 * padded(max(taken, hidden)) + 2 * padded(hidden)
    return batch * (length * (padded(4 * hidden) + padded(hidden)) + 2 * (length + 1) * grids)
