"""`copy.copy` and `copy.deepcopy`, which here make modules and parameters of their own."""

from __future__ import annotations

import copy
from collections.abc import Hashable

from torchlint.model.core.facts import Entry
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Bound, Mapping, Object, Sequence, Value
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.modules import module_tree
from torchlint.semantics.summary.recording import Recording


def made_by(book: Recording, function: str, value: Value) -> Value | None:
    if function == "copy.copy":
        return _shallow(value)
    if function not in ("copy.deepcopy", "torch.optim.swa_utils.AveragedModel"):
        return None
    twin = book.m.fork(value, lambda each: _deep(book, each, {}))
    return None if twin is value else twin


def _shallow(value: Value) -> Value | None:
    if not isinstance(value, Object) or value.role is not None or not _is_record(value):
        return None
    twin = copy.copy(value)
    twin.attributes = value.attributes and dict(value.attributes)
    if type(twin) is Mapping:
        twin.entries = dict(twin.entries)
    return twin


def _is_record(value: Object) -> bool:
    return (
        isinstance(value, (Sequence, Mapping))
        or value.cls is not None
        or (type(value) is Object and bool(value.attributes))
    )


def _deep(book: Recording, value: Value, made: dict[Value, Value]) -> Value:
    if value in made or not isinstance(value, Object):
        return made.get(value, value)
    role = value.role
    if type(role) not in (Module, Tensor) and not (
        role is None and (_is_record(value) or type(value) is Bound)
    ):
        return value
    twin = made[value] = copy.copy(value)
    twin.tests = None
    if value in book.known:
        book.keep(twin, book.known[value])

    def table(entries: dict[Hashable, Entry]) -> dict[Hashable, Entry]:
        read = {key: (entry, book.m.read(entry)) for key, entry in entries.items()}
        return {
            key: (TRUE if book.m.path.implies(entry[0]) else entry[0], _deep(book, each, made), None)
            for key, (entry, each) in read.items()
            if each is not None
        }

    if type(role) is Tensor:
        tensor = copy.copy(role).attach(twin)
        tensor.storage = tensor.base = tensor
    elif type(role) is Module:
        _copy_module(book, role, twin, made)
    elif type(twin) is Sequence:
        twin.items = [(guard, _deep(book, each, made)) for guard, each in twin.items]
    elif type(twin) is Mapping:
        twin.entries = table(twin.entries)
    elif type(twin) is Bound:
        twin.args = [_deep(book, each, made) for each in twin.args]
    twin.attributes = value.attributes and table(value.attributes)
    if type(module := twin.role) is Module:
        for key, entry in (twin.attributes or {}).items():
            module_tree.register(book.s, module, key, entry[1])
    return twin


def _copy_module(book: Recording, old: Module, twin: Object, made: dict[Value, Value]) -> None:
    new = copy.copy(old).attach(twin)
    new.place, new.training, new.parents, new.children = old.place.copy(), old.training.copy(), [], []
    tensors = {key: _deep(book, each.value, made).role for key, each in old.tensors.items()}
    new.tensors = {key: each for key, each in tensors.items() if type(each) is Tensor}
    layers = old.layers and _deep(book, old.layers, made)
    if isinstance(layers, (Sequence, Mapping)):
        new.layers = layers
        held = (
            [each for _, each in layers.items]
            if isinstance(layers, Sequence)
            else [e[1] for e in layers.entries.values()]
        )
        for each in held:
            module_tree.register(book.s, new, each, each)
    if old.inner is not None and type(inner := _deep(book, old.inner.value, made).role) is Module:
        new.inner = inner
    if old in book.bases and type(base := _deep(book, book.bases[old].value, made).role) is Module:
        book.bases[new] = base
    if old in book.states:
        book.states[new] = {key: _deep(book, each, made) for key, each in book.states[old].items()}
    for known in (book.weights, book.doubts_about):
        if old in known:
            known[new] = known[old]  # type: ignore[assignment]
    if old in book.altered:
        book.altered.add(new)
