"""A model's layers, with their outputs and parameters."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

from torchlint.model.report.summaries import LayerSummary
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.summary import members
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording
from torchlint.shapes.forms import Form


class Tree:
    def __init__(self, book: Recording, model: Module) -> None:
        self.book, self.model = book, model
        self.gaps: list[Reason] = []
        self._names: dict[Module | Tensor, str] = {}
        # The script may have ended on a path that the model is not on.
        end, start = book.m.path, book.models[model].path
        book.m.path = end & start or start
        self.root = self._layer("", model)
        book.m.path = end

    def _layer(self, name: str, module: Module) -> LayerSummary:
        book, kind = self.book, _kind(module)
        output = book.outputs.get(module, Form()).numbers
        if module in self._names:
            return LayerSummary(name, kind, output, 0, 0, (self._names[module],))
        self._names[module] = name
        found = members.members_of(book, module)
        self.gaps += filter(None, [found.gap])
        counts: list[tuple[int | None, int | None]] = [(None, None)] if found.gap else []
        tied = []
        for key, tensor in found.tensors.items():
            if tensor.is_parameter and tensor in self._names:
                tied.append(self._names[tensor])
            elif tensor.is_parameter:
                self._names[tensor] = _within(name, key)
                counts.append(self._count(tensor, module))
        layers = tuple(self._layer(_within(name, key), child) for key, child in found.children.items())
        counts += [(each.parameters, each.trainable) for each in layers]
        parameters, trainable = (_total(each[at] for each in counts) for at in range(2))
        return LayerSummary(name, kind, output, parameters, trainable, tuple(tied), layers)

    def _count(self, tensor: Tensor, holder: Module) -> tuple[int | None, int | None]:
        book, known = self.book, self.book.known.get(tensor.value)
        site, path = tensor.site or members.site_of(book, holder), book.m.path
        if (sizes := members.sizes_of(known and known.form)) is None:
            self.gaps += filter(None, [members.why_unsized(book, tensor, holder)])
            return None, None
        is_trained = path.implies(tensor.needs_grad)
        doubt = book.doubts_of_flags.get(self.model)
        if doubt or (not is_trained and path.meets(tensor.needs_grad)):
            self.gaps.append(doubt or Reason(site, f"it is not known whether `{site.code}` is frozen"))
            return prod(sizes), None
        return prod(sizes), prod(sizes) * is_trained


def _kind(module: Module) -> str:
    cls, built = module.value.cls, module.built or module.value.call
    maker = built.name.removesuffix(".from_pretrained").rpartition(".")[2] if built else ""
    return cls.name if cls else module.layer or maker or module.name


def _within(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def _total(counts: Iterable[int | None]) -> int | None:
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))
