"""Data loaders and their batches, which are on the CPU unless a dataset or collate function moves them."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache

from torchlint.interp import inspection
from torchlint.knowledge import guesses
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Class,
    External,
    Function,
    Object,
    Scope,
    Value,
    alternatives,
    constant,
    contents,
)
from torchlint.model.torch.devices import AS_LOADED, CPU, UNKNOWN_PLACE, Device, Place
from torchlint.model.torch.loaders import Loader, LoaderBuilt
from torchlint.model.torch.placement import BatchDrawn
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.tensors import is_seen_tensor
from torchlint.semantics.registry import annotator, function, protocol, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, default_device, devices
from torchlint.semantics.training import datasets
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

_PASSING_DATA_ON = (
    "TensorDataset",
    "Subset",
    "random_split",
    "ConcatDataset",
    "ChainDataset",
    "StackDataset",
)
_DEPTH = 5


@function("torch.utils.data.DataLoader")
def _loader(s: TorchState, call: Call) -> Value:
    loader = Loader(call).attach(Object(call.node))
    loader.value.call, loader.grade = call, SEEN
    loader.places = ((TRUE, _place_of_batches(s, call)),)
    s.m.emit(LoaderBuilt(loader, call), call.site)
    return loader.value


@function(
    "torch_geometric.loader.DataLoader",
    "torch_geometric.data.DataLoader",
    "monai.data.DataLoader",
    "torchdata.stateful_dataloader.StatefulDataLoader",
)
def _library_loader(s: TorchState, call: Call) -> Value:
    """These subclasses hand their sampler to torch's. What their batches are is their own affair."""
    loader = Loader(call).attach(Object(call.node))
    loader.value.call, loader.places = call, ((TRUE, UNKNOWN_PLACE),)
    return loader.value


@unseen
def _own_loader(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """A subclass is a loader from where it calls the constructor of torch's."""
    cls = receiver.cls if isinstance(receiver, Object) and call.name == "__init__" else None
    if cls is None or "torch.utils.data.DataLoader" not in cls.unseen_bases:
        return None
    assert isinstance(receiver, Object)
    if isinstance(receiver.role, Loader) and "sampler" not in call.keywords:
        return False  # another branch of the constructor has made it one, and may have given it a sampler
    loader = Loader(call).attach(receiver)
    loader.places = ((TRUE, UNKNOWN_PLACE if cls.lookup("__iter__") else _place_of_batches(s, call)),)
    return False


def _place_of_batches(s: TorchState, call: Call) -> Place:
    if default_device.current(s) is not CPU:
        return UNKNOWN_PLACE
    if constant(call.get(None, "pin_memory")) is True:
        return CPU  # nothing else can be pinned
    collate = call.get(7, "collate_fn") or NONE
    spread = [_gives(s, value, False) for key, value in call.keywords.items() if key.startswith("**")]
    return _least_sure(
        [_gives(s, call.get(0, "dataset") or Object(), True), _gives(s, collate, True), *spread]
    )


def _least_sure(places: Iterable[Place]) -> Place:
    found = set(places)
    return UNKNOWN_PLACE if UNKNOWN_PLACE in found else AS_LOADED if AS_LOADED in found else CPU


def _gives(s: TorchState, value: Value, is_data: bool, depth: int = _DEPTH) -> Place:
    """Where the tensors are that come from a value. Unless it `is_data`, it may be just a path or a size."""
    if not depth:
        return AS_LOADED if is_data else CPU
    return _least_sure(
        _one_gives(s, item, is_data, depth - 1) for _, item in contents(value) if isinstance(item, Object)
    )


def _one_gives(s: TorchState, value: Object, is_data: bool, depth: int) -> Place:
    role, call = value.role, value.call
    if isinstance(role, Device) or (isinstance(role, Module) and role.place.when(TRUE, CPU) is not TRUE):
        return UNKNOWN_PLACE
    if isinstance(value, Bound):
        return _least_sure(
            _gives(s, part, False, depth) for part in (value.function, *value.args, *value.keywords.values())
        )
    if isinstance(value, (Function, Class)):
        return _code_gives(s, value, depth)
    if value.cls is not None:
        held = [_gives(s, entry[1], False, depth) for entry in (value.attributes or {}).values()]
        return _least_sure([_code_gives(s, value.cls, depth), *held])
    if (
        call is not None
        and isinstance(call.callee, External)
        and not (isinstance(role, Tensor) and role.certain)
    ):
        if devices.mentions_device(call):
            return UNKNOWN_PLACE
        passes_on = is_data and call.name.endswith(_PASSING_DATA_ON)
        arguments = call.args[:1] if call.name.endswith(("Subset", "random_split")) else call.values()
        return _least_sure(_gives(s, argument, passes_on, depth) for argument in arguments)
    if isinstance(role, Tensor) and (role.certain or role.places[0][1] is not UNKNOWN_PLACE):
        return CPU if all(place is CPU for _, place in role.places) else UNKNOWN_PLACE
    if value.owner is not None and isinstance(value.key, tuple):
        return _gives(s, value.owner, is_data, depth)
    return AS_LOADED if is_data else CPU


def _code_gives(s: TorchState, code: Function | Class, depth: int) -> Place:
    """Going by what it calls, and by the functions and tensors that it names."""
    found = []
    parts: list[Function | Class] = [*code.mro] if isinstance(code, Class) else [code]
    for part in parts:
        source = part.scope.unit.source
        if source is None or _may_move(part.definition, source):
            return UNKNOWN_PLACE
        for name in inspection.free_names(part.definition, source):
            named = _lookup(part.scope, name)
            if named is None and name.endswith("Tensor"):
                return UNKNOWN_PLACE  # a star import brings it, and it may be a GPU's type
            if named is not None and any(_is_cuda_type(each) for _, each in alternatives(named)):
                return UNKNOWN_PLACE
            if named is not None and named is not part and (named.role or isinstance(named, Function)):
                found.append(_gives(s, named, False, min(depth, 2)))
    return _least_sure(found)


def _is_cuda_type(value: Value) -> bool:
    """As after `Tensor = torch.cuda.FloatTensor`."""
    return isinstance(value, External) and value.name.startswith("torch.cuda.")


@inspection.kept_with_node
def _may_move(definition: ast.AST, source: Source) -> bool:
    found = mentions(source, definition)
    if "type_as" in found.methods or guesses.PLACING.fits(*found.words):
        return True
    for node in ast.walk(definition) if found.attributes & {"to", "type", "load"} else ():
        match node:
            case ast.Attribute(attr="load") if source.qualified_name(node) == "torch.load":
                return True
            case ast.Call(ast.Attribute(attr="to" | "type"), [ast.Attribute(ast.Name("torch"))], []):
                pass  # only a cast
            case ast.Call(ast.Attribute(attr="to" | "type")):
                return True
    return False


def _lookup(scope: Scope | None, name: str) -> Value | None:
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope.names[name][1] if scope is not None else None


@annotator
def _named_like_loader(
    s: TorchState, function: Function, position: int, parameter: Object, annotation: str
) -> None:
    if parameter.role is None and not annotation and guesses.LOADER.fits(*parameter.clues):
        Loader(None).attach(parameter)


@lru_cache(maxsize=1024)
def _names_a_builder(name: str) -> bool:
    return name.rpartition(".")[2].islower() and guesses.LOADER.fits(name)


@unseen
def _built_like_loader(s: TorchState, call: Call, receiver: Value | None, result: Object) -> None:
    if result.role is None and _names_a_builder(call.name):
        Loader(None).attach(result)


@protocol(Loader, "element")
def _batch(s: TorchState, loader: Loader, node: ast.AST) -> Value:
    batch = autograd.new_tensor(s.m.site(node))
    batch.certain, batch.is_data, batch.lacks_grad, batch.places = False, True, TRUE, loader.places
    built = loader.built
    if built is not None and built.get(7, "collate_fn") is None and not built.open_keywords:
        dataset = built.get(0, "dataset") or NONE
        if is_seen_tensor(dataset):
            batch.grade = SEEN
        elif datasets.holds_seen_tensors(dataset):
            s.memo.setdefault("batches of tensors", set()).add(batch)
    s.m.emit(BatchDrawn(batch, loader), node)
    return batch.value
