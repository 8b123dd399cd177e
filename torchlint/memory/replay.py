"""Playing a tape on paper, for the most bytes that are alive at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from torchlint.memory import optimizers, tape
from torchlint.memory.backward import OpenLoopError, backward
from torchlint.memory.layers import LayerRun
from torchlint.memory.paper import Built, Paper, among, layout_of, mapped
from torchlint.memory.tape import DTypeOf, Ref
from torchlint.memory.tensors import DATA, GRADIENTS, WEIGHTS, Fake, Gradients, Storage, dense
from torchlint.shapes import dtypes, losses
from torchlint.shapes.forms import DType, UnknownError

for _family in ("views", "pointwise", "products", "kernels", "distributions", "sequence_layers"):
    import_module(f"{__package__}.{_family}")

_BY_CLASS = ("cross_entropy", "nll_loss")
_GATHERED_UNITS = 2
"""FSDP fetches the next unit while it works on one."""


class NoEstimateError(Exception):
    def __init__(self, origin: object) -> None:
        self.origin = origin


@dataclass(frozen=True)
class Changes:
    """Remedies to try on the script."""

    autocast: str = ""
    checkpoints_blocks: bool = False
    accumulates: bool = False
    optimizer: Built | None = None
    fuses_optimizer: bool = False


class Peak(NamedTuple):
    total: int
    parts: Mapping[str, int]
    phase: str
    notes: Sequence[str]


class _Lost(NamedTuple):
    """In place of a tensor whose size is not known. It matters only if a gradient is taken through it."""

    origin: object
    is_computed: bool


_Names = dict[Ref, Fake | _Lost]


def replay(entries: Sequence[tape.Entry], on_gpu: bool, changes: Changes) -> Peak:
    player = _Player(Paper(on_gpu), changes)
    player.play(entries, {})
    heap = player.p.heap
    return Peak(heap.peak, heap.at_peak, heap.peak_phase, list(dict.fromkeys(player.p.notes)))


class _Player:
    def __init__(self, p: Paper, changes: Changes) -> None:
        self.p, self.changes = p, changes
        self.weights: dict[Ref, Fake] = {}
        self.dtypes: dict[Ref, str] = {}
        self.states: dict[Hashable, dict[Fake, Storage]] = defaultdict(dict)
        self.buckets: list[Storage] = []
        self.gathered = (0, 0)
        """The bytes that sharding adds in the forward and in the backward pass."""
        self.in_pass: Storage | None = None
        self.records = True
        """False in the first run of a checkpointed call."""

    def play(self, entries: Sequence[tape.Entry], names: _Names) -> None:
        for entry in entries:
            match entry:
                case tape.Compute():
                    self._compute(entry, names)
                case tape.Drop(refs):
                    for ref in refs:
                        names.pop(ref, None)
                case tape.Stretch(inner, is_checkpoint) if is_checkpoint or self.changes.checkpoints_blocks:
                    self._checkpoint(inner, names)
                case tape.Stretch(inner):
                    self.play(inner, names)
                case tape.Hold(weights):
                    self._hold(weights, names)
                case tape.Free(refs):
                    self._free(refs)
                case tape.Need(refs):
                    _insist([self._look_up(each, names) for each in refs])
                case tape.SetTrainable(ref, flag):
                    if type(found := self._look_up(ref, names)) is Fake and found.node is None:
                        found.needs_grad = flag
                case tape.Derive():
                    self._backward(entry, names)
                case tape.Update():
                    self._step(entry, names)
                case tape.Clear(parameters) if not self.changes.accumulates:
                    for each in self._tensors(parameters, names):
                        each.grad = None
                case tape.Distribute():
                    self._distribute(entry)

    def _look_up(self, ref: Ref, names: _Names) -> Fake | _Lost:
        if ref in self.weights:
            return self.weights[ref]
        if ref not in names:
            self.p.on_host = self.p.on_gpu
            try:
                names[ref] = self.p.new(layout_of(ref.form), DATA)
            except UnknownError:
                names[ref] = _Lost(ref.origin, ref.is_computed)
            self.p.on_host = False
        return names[ref]

    def _tensors(self, refs: Sequence[Ref], names: _Names) -> list[Fake]:
        return among([self.weights.get(each) or names.get(each) for each in refs], Fake)

    def _hold(self, weights: Mapping[Ref, str], names: _Names) -> None:
        for ref, dtype in weights.items():
            if ref in self.weights:
                continue
            old = names.pop(ref, None)
            form = old.form if type(old) is Fake else ref.form
            layout = layout_of(form.typed(dtype) if form.dtype in dtypes.FLOATS else form)
            if type(old) is not Fake or old.dtype != layout.dtype:
                del old
                old = self.p.new(layout)
            old.storage.become(WEIGHTS)
            self.weights[ref] = old

    def _free(self, refs: Sequence[Ref]) -> None:
        for weight in filter(None, [self.weights.pop(ref, None) for ref in refs]):
            for state in self.states.values():
                state.pop(weight, None)

    def _enter(self, mode: tape.Mode) -> None:
        p = self.p
        p.grad_enabled, p.loops = mode.grad_enabled and self.records, mode.loops
        p.fuses_attention = mode.fuses_attention
        p.autocast = mode.autocast or self.changes.autocast * bool(self.weights)
        if not p.autocast:
            p.casts.clear()

    def _compute(self, entry: tape.Compute, names: _Names) -> None:
        p = self.p
        given = mapped(
            [entry.args, dict(entry.keywords), dict(entry.weights)], Ref, lambda r: self._look_up(r, names)
        )
        args, keywords, weights = mapped(given, DTypeOf, lambda each: DType(self._dtype(each.ref)))
        args = self._with_target(entry, list(args))
        inputs = among([args, keywords, weights], Fake)
        self._enter(entry.mode)
        if weights and self.in_pass is None:
            self.in_pass = p.scratch(self.gathered[0], WEIGHTS)
        made: Any = max(
            among([args, keywords, weights], _Lost), key=lambda each: each.is_computed, default=None
        )
        if made is None:
            self._place(entry, inputs)
            try:
                if isinstance(entry.what, Built):
                    made = LayerRun(p, entry.what, weights, entry.training)(*args, **keywords)
                else:
                    made = p(entry.what, *args, **keywords)
            except UnknownError:
                made = _Lost(entry.origin, False)
            p.on_host = False
        if type(made) is _Lost:
            if weights and entry.mode.grad_enabled:
                raise NoEstimateError(made.origin)
            made = _Lost(made.origin, made.is_computed or bool(weights) or p.records(inputs))
            if not made.is_computed and entry.args and entry.results is entry.args[0]:
                return  # what was written is not known, but the tensor keeps its size
        for ref, each in _paired(entry.results, made):
            if ref not in self.weights:
                names[ref], self.dtypes[ref] = each, getattr(each, "dtype", "")

    def _dtype(self, ref: Ref) -> str:
        return self.weights[ref].dtype if ref in self.weights else self.dtypes.get(ref) or ref.form.dtype

    def _with_target(self, entry: tape.Compute, args: list[Any]) -> list[Any]:
        """The scores tell how large a loss's target is."""
        name = losses.BY_LAYER.get(entry.what.name, "") if isinstance(entry.what, Built) else entry.what
        match args:
            case [Fake(shape=shape, dtype=dtype), _Lost(is_computed=False), *_] if (
                name in losses.BY_LAYER.values()
            ):
                layout = (
                    dense(shape[:1] + shape[2:], dtypes.LONG) if name in _BY_CLASS else dense(shape, dtype)
                )
                args[1] = self.p.new(layout, DATA)
        return args

    def _place(self, entry: tape.Compute, inputs: list[Fake]) -> None:
        """What meets a tensor of the device was moved there, by a framework if not by the script."""
        p, device = self.p, entry.keywords.get("device")
        if not p.on_gpu:
            return
        p.on_host = device == "cpu" or (device is None and all(each.storage.is_host for each in inputs))
        for each in inputs if device is None and not p.on_host else ():
            if each.storage.is_host:
                each.storage.become(each.storage.part)

    def _backward(self, entry: tape.Derive, names: _Names) -> None:
        p, roots = self.p, [self._look_up(each, names) for each in entry.roots]
        _insist(roots)
        if not any(each.needs_grad for each in among(roots, Fake)):
            raise NoEstimateError(entry.origin)
        self._enter(entry.mode)
        p.casts.clear()
        p.heap.phase, self.in_pass = "backward pass", None
        self.in_pass = p.scratch(self.gathered[1], GRADIENTS)
        try:
            backward(p, [(each, p.new(each.layout)) for each in among(roots, Fake)], entry.keeps_graph)
        except OpenLoopError as error:
            raise NoEstimateError(error.loop) from None
        p.heap.phase, self.in_pass = "forward pass", None

    def _step(self, entry: tape.Update, names: _Names) -> None:
        built = self.changes.optimizer or entry.built
        if self.changes.fuses_optimizer:
            built = built._replace(keywords={**built.keywords, "fused": True})
        self.p.heap.phase = "optimizer's step"
        groups = [self._tensors(group, names) for group in entry.groups]
        optimizers.step(self.p, built, groups, self.states[entry.optimizer])
        self.p.heap.phase = "forward pass"

    def _distribute(self, entry: tape.Distribute) -> None:
        def size(refs: Sequence[Ref]) -> int:
            return sum(each.layout.bytes for each in self._tensors(refs, {}))

        tensors = self._tensors(entry.parameters, {})
        if not entry.units:
            self.buckets.append(
                self.p.scratch(sum(x.layout.bytes for x in tensors if x.needs_grad), GRADIENTS)
            )
            return
        root, *inner = map(size, entry.units)
        largest = sorted(inner, reverse=True)[:_GATHERED_UNITS]
        self.gathered = root + sum(largest), 2 * root + sum(largest) + 2 * max(inner, default=0)
        for each in tensors:
            self.p.shards[each] = entry.processes
            each.storage.become(WEIGHTS, each.layout.bytes // entry.processes)

    def _checkpoint(self, entries: Sequence[tape.Entry], names: _Names) -> None:
        """It keeps only its inputs, and runs again when its gradients are wanted."""
        p, computed = self.p, list(_computed(entries))
        made = dict.fromkeys(ref for each in computed for ref in among(each.results, Ref))
        read = (
            ref
            for each in computed
            for ref in among([each.args, dict(each.keywords), dict(each.weights)], Ref)
        )
        outside = {ref: self._look_up(ref, names) for ref in read if ref not in made}
        if not computed or not computed[0].mode.grad_enabled or not self.records:
            return self.play(entries, names)
        self.records = False
        self.play(entries, names)
        self.records = True
        inputs = {ref: x for ref, x in outside.items() if type(x) is Fake}
        _insist([names.get(ref) for ref in made])
        results = [ref for ref in made if ref in names]
        for ref, x in zip(results, self._tensors(results, names), strict=True):
            names[ref] = Fake(x.layout, x.storage)
        copies = {ref: _leaf_like(x) for ref, x in inputs.items() if ref not in self.weights}
        others = {ref: x for ref, x in outside.items() if ref not in inputs}

        def derive(grads: Gradients) -> Gradients:
            leaves, again = dict(copies), others | copies
            copies.clear()
            outer = p.loops, self.changes
            self.changes = Changes(self.changes.autocast)
            self.play(entries, again)
            (p.loops, self.changes), p.grad_enabled, p.autocast = outer, False, ""
            p.casts.clear()
            pairs = zip(self._tensors(results, again), grads, strict=False)
            seeds = [(root, grad) for root, grad in pairs if grad is not None]
            del again, pairs
            grads.clear()
            backward(p, seeds)
            return [leaves[ref].grad if ref in leaves else None for ref in order]

        order = list(inputs)
        p.grad_enabled = True
        p.record_all(self._tensors(results, names), list(inputs.values()), derive, copies.values())
        return None


def _insist(found: Sequence[object]) -> None:
    for each in among(found, _Lost):
        raise NoEstimateError(each.origin)


def _leaf_like(x: Fake) -> Fake:
    leaf = Fake(x.layout, x.storage)
    leaf.needs_grad = x.needs_grad
    return leaf


def _computed(entries: Sequence[tape.Entry]) -> Iterator[tape.Compute]:
    for entry in entries:
        if isinstance(entry, tape.Compute):
            yield entry
        elif isinstance(entry, tape.Stretch):
            yield from _computed(entry.entries)


def _paired(refs: Any, made: Any) -> Iterator[tuple[Ref, Fake | _Lost]]:
    if type(refs) is Ref and type(made) in (Fake, _Lost):
        yield refs, made
    elif type(refs) is tuple:
        for at, ref in enumerate(refs):
            yield from _paired(ref, made[at] if type(made) is tuple and at < len(made) else made)
