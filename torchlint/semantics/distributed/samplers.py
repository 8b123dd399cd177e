"""`DistributedSampler`, and what tells it the epoch."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import attributes, conditions, inspection
from torchlint.knowledge import guesses
from torchlint.model.core.guards import FALSE
from torchlint.model.core.values import NONE, YES, Call, Class, Function, Object, Value, roles
from torchlint.model.torch.distributed import (
    EpochSet,
    LoaderHandedOver,
    LoaderRestarted,
    Sampler,
    SamplerBuilt,
)
from torchlint.model.torch.loaders import Loader
from torchlint.semantics.registry import constructor, function, getter, interceptor, method, protocol, setter
from torchlint.semantics.state import TorchState
from torchlint.syntax.mentions import mentions

_SEEDING = ("manual_seed", "seed", "RandomState", "default_rng")
_OF_MONAI = ("monai.data.DistributedSampler", "monai.data.samplers.DistributedSampler")
_OF_CLIPS = "torchvision.datasets.samplers.DistributedSampler"
"""It does not shuffle by default."""
_OF_IGNITE = ("ignite.distributed.DistributedProxySampler", "ignite.distributed.auto.DistributedProxySampler")


@function("torch.utils.data.DistributedSampler", _OF_CLIPS, *_OF_MONAI, *_OF_IGNITE)
def _sampler(s: TorchState, call: Call) -> Value:
    sampler = Sampler().attach(Object(call.node))
    sampler.value.call = call
    given = call.get(4 if call.name in _OF_MONAI else 3, "shuffle")
    hidden = given is None and (call.open_keywords or call.open_args or call.name == _OF_CLIPS)
    shuffles = FALSE if hidden else conditions.truth(s.m, given or YES, call.node)
    s.m.emit(SamplerBuilt(sampler, call, shuffles), call.site)
    return sampler.value


@constructor
def _own_sampler(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    """One that is told the epoch, shuffles by it, and does not count it up by itself."""
    if not any(base.endswith("Sampler") for base in cls.unseen_bases) or not _shuffles_by_epoch(cls):
        return False
    initialise()
    flag = attributes.stored(s.m, instance, "shuffle", call.node) or call.get(None, "shuffle") or YES
    s.m.emit(
        SamplerBuilt(Sampler().attach(instance), call, conditions.truth(s.m, flag, call.node)), call.site
    )
    return True


def _shuffles_by_epoch(cls: Class) -> bool:
    order = cls.lookup("__iter__")
    inherits = any(base.endswith("DistributedSampler") for base in cls.unseen_bases)
    source = order.scope.unit.source if isinstance(order, Function) else None
    if not isinstance(order, Function) or source is None:
        return inherits and order is None
    if "epoch" in inspection.attributes_set(order.definition, source):
        return False
    named = mentions(source, order.definition)
    if "set_epoch" in named.methods:
        return False
    is_seeded = "epoch" in named.attributes and not named.callees.isdisjoint(_SEEDING)
    return (inherits and "__iter__" in named.methods) or (
        is_seeded and (inherits or bool(cls.lookup("set_epoch")))
    )


@interceptor
def _own_set_epoch(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    sampler = call.args[0].role if call.args and function.name == "set_epoch" else None
    return _set_epoch(s, sampler, call) if isinstance(sampler, Sampler) else None


@getter(Loader, "sampler", "batch_sampler")
def _of_loader(s: TorchState, loader: Loader, name: str, node: ast.AST) -> Value | None:
    given = loader.built.get(3 if name == "sampler" else 4, name) if loader.built else None
    return given if roles(given, Sampler) else None


@method(Sampler, "set_epoch")
def _set_epoch(s: TorchState, sampler: Sampler, call: Call) -> Value:
    s.m.emit(EpochSet(sampler, call), call.site)
    return NONE


@method(Object, "set_epoch")
def _set_epoch_of_unknown(s: TorchState, receiver: Object, call: Call) -> None:
    # A dataset passes the epoch on to the datasets that it joins.
    caller = getattr(s.m.frame.receiver, "cls", None)
    if not guesses.A_DATASET.fits(receiver.hint, *((caller.name, *caller.unseen_bases) if caller else ())):
        s.m.emit(EpochSet(None, call), call.site)


@setter(Sampler, "epoch", "seed")
def _set_by_hand(s: TorchState, sampler: Sampler, name: str, value: Value, node: ast.AST) -> None:
    s.m.emit(EpochSet(sampler, None), node)


@function("builtins.iter")
def _restart(s: TorchState, call: Call) -> None:
    for _, loader in roles(call.get(0), Loader):
        s.m.emit(LoaderRestarted(loader), call.site)


@protocol(Sampler, "escaped")
@protocol(Loader, "escaped")
def _handed_over(s: TorchState, role: Loader | Sampler, call: Call | None) -> None:
    if call is not None and (call.inner_names is None or any("epoch" in name for name in call.inner_names)):
        s.m.emit(LoaderHandedOver(role), call.site)
