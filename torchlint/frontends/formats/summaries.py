"""What `--summary` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from string import digits
from typing import Any

from torchlint.frontends.formats.safe_text import display_width, position, printable, to_json, valid_unicode
from torchlint.model.report.summaries import Fit, LayerSummary, ModelSummary, amount

_BAR = 30
_LONGEST_PATTERN = 6
_VERDICTS = {
    "fits": "It fits in {}.",
    "tight": "The tensors fit in {}, but not with the allowances.",
    "too large": "It does not fit in {}.",
}

_Row = tuple[str, str, str, str]


def as_json(summaries: Sequence[ModelSummary]) -> str:
    def plain(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = ((key, value) for key, value in pairs if key != "cell" or value is not None)
        return {key: valid_unicode(value) if isinstance(value, str) else value for key, value in kept}

    return to_json([asdict(each, dict_factory=plain) for each in summaries])


def as_text(summaries: Sequence[ModelSummary], with_layers: bool = True) -> str:
    """The memory is that of a script, so it comes once, after the script's last model."""
    blocks = []
    for _, group in groupby(summaries, key=lambda each: each.path):
        models = list(group)
        unknown = dict.fromkeys(each for model in models for each in model.unknown)
        remarks = [f"not known: {_place(each.path, each.line, each.cell)}: {each.reason}" for each in unknown]
        remarks += [f"note: {each}" for each in models[0].notes]
        blocks += [
            *(_model(each)[: None if with_layers else 1] for each in models),
            list(_memory(models[0])),
            remarks,
        ]
    return "\n".join("".join(f"{printable(line).rstrip()}\n" for line in block) for block in blocks if block)


def _place(path: str, line: int, cell: int | None) -> str:
    return position(path, line, 1, cell).rpartition(":")[0]


def _model(model: ModelSummary) -> list[str]:
    counts = "parameters not known" if model.parameters is None else f"{model.parameters:,} parameters"
    if model.trainable is not None:
        counts += f", {'all' if model.trainable == model.parameters else f'{model.trainable:,}'} trainable"
    rows = [
        tuple(map(printable, row)) for row in [("layer", "output", "parameters", ""), *_rows(model.layers, 0)]
    ]
    name, output, count = (max(display_width(row[at]) for row in rows) for at in range(3))
    table = [
        f"  {a}{' ' * (name - display_width(a))}  {b:<{output}}  {c:>{count}}  {d}" for a, b, c, d in rows
    ]
    return [f"{_place(model.path, model.line, model.cell)}: {model.model}, {counts}", *table]


def _rows(layers: Sequence[LayerSummary], depth: int) -> Iterator[_Row]:
    indent, at, looks = "  " * depth, 0, [*map(_look, layers)]
    while at < len(layers):
        length, times = _repeat(looks[at:])
        first, last = _own_name(layers[at]), _own_name(layers[at + length * times - 1])
        if times > 1 and length > 1:
            yield f"{indent}{first}..{last}: {times} x", "", "", ""
        for layer in layers[at : at + length]:
            is_folded = times > 1 and length == 1
            name = f"{first}..{last}: {times} x " if is_folded else f"{_own_name(layer)}: " * bool(layer.name)
            inner = depth + (times > 1 and length > 1)
            count = "?" if layer.parameters is None else f"{layer.parameters:,}" if layer.parameters else ""
            yield f"{'  ' * inner}{name}{layer.kind}", _shape(layer), count, _remark(layer, times)
            yield from _rows(layer.layers, inner + 1)
        at += length * times


def _look(layer: LayerSummary) -> object:
    """All that the text shows of it but its number."""
    inner = [(_own_name(each), _look(each)) for each in layer.layers]
    return (
        _own_name(layer).rstrip(digits),
        layer.kind,
        layer.output,
        layer.parameters,
        layer.trainable,
        layer.tied_to,
        inner,
    )


def _repeat(looks: list[object]) -> tuple[int, int]:
    """The length of the shortest run at the start that comes again, and how often it comes."""
    for length in range(1, _LONGEST_PATTERN + 1):
        times = 1
        while looks[times * length : (times + 1) * length] == looks[:length] and length <= len(looks):
            times += 1
        if times > 1:
            return length, times
    return 1, 1


def _own_name(layer: LayerSummary) -> str:
    return layer.name.rpartition(".")[2]


def _shape(layer: LayerSummary) -> str:
    if layer.output is None:
        return ""
    return f"({', '.join('?' if each is None else str(each) for each in layer.output)})"


def _remark(layer: LayerSummary, times: int) -> str:
    remarks = ["each"] * (times > 1 and bool(layer.parameters))
    if layer.parameters and layer.trainable is not None and layer.trainable < layer.parameters:
        remarks.append(f"{layer.parameters - layer.trainable:,} frozen" if layer.trainable else "frozen")
    return ", ".join([*remarks, *(f"tied to {each}" for each in layer.tied_to)])


def _memory(model: ModelSummary) -> Iterator[str]:
    if model.peak_bytes is None or model.parts is None:
        return
    step = "a training step" if model.trains else "a run with no backward pass"
    batch = f" with a batch of {model.batch}" if model.batch else ""
    total = amount(model.peak_bytes)
    yield f"Peak of {step}{batch}, on {model.device}: {total} of tensors, in the {model.phase}"
    for part, size in model.parts.items():
        if size:
            yield f"  {part:<18}{amount(size):>11}  {'#' * round(_BAR * size / model.peak_bytes)}"
    if model.fit is not None:
        yield from _fit(model.fit, model.peak_bytes)


def _fit(fit: Fit, peak: int) -> Iterator[str]:
    yield "Allowances, as torch-preflight measured them on a T4 (yours may differ):"
    yield f"  {'allocator':<18}{amount(fit.allocator_bytes):>11}"
    yield f"  {'CUDA context':<18}{amount(fit.context_bytes):>11}"
    yield f"  {'with the tensors':<18}{amount(peak + fit.allocator_bytes + fit.context_bytes):>11}"
    largest = {None: "", 0: " No batch is small enough."}.get(
        fit.largest_batch, f" The largest batch that fits with them is {fit.largest_batch}."
    )
    yield _VERDICTS[fit.verdict].format(amount(fit.gpu_bytes)) + largest
    if fit.remedies:
        yield "Each remedy by itself saves:"
    for remedy in fit.remedies:
        yield f"  {amount(remedy.saved_bytes):>11}  {remedy.name}"
