"""The objects of training frameworks, and what becomes of the script's own when it hands them over."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeGuard

from torchlint.interp import attributes, escapes
from torchlint.knowledge.frameworks import KIND_BY_BASE
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, Guard
from torchlint.model.core.values import YES, Call, Class, Object, Role, Value, constant, presumed_role
from torchlint.model.torch.devices import Place
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.optimizers import Optimizer, OptimizerStateTouched, Scheduler
from torchlint.model.torch.roles import Module
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state, module_tree
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import devices, locations

_PLACEMENT_SWITCHES = ("device_placement", "move_to_device")
_FRAMEWORK_BASE = re.compile(r"lightning|transformers")


class Helper(Role):
    """An `Accelerator`, a `Fabric` or the like. `kind` is its name in `knowledge/frameworks.tsv`."""

    on_deepspeed: Guard = FALSE
    syncs: Guard | None = None
    """Where the last `accumulate` ended a group."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.kept: Options[Value] = ()
        """What it was given earlier, and acts on without being given it again."""


class IdleOptimizer(Role):
    """What Accelerate gives back under DeepSpeed. Its `step` and `zero_grad` do nothing."""


class Driver(Role):
    """A trainer or pipeline. Any of its methods may move, switch or train what it was built from."""

    def __init__(self, held: list[Value]) -> None:
        self.held = held


class BuildsElsewhere(Role):
    """A context manager in which new modules and tensors are not on the CPU."""


def kind_of_class(cls: Class | None) -> str:
    if cls is None:
        return ""
    bases = cls.unseen_bases
    for base in bases:
        if _FRAMEWORK_BASE.search(base) and (kind := KIND_BY_BASE.get(base.rpartition(".")[2])):
            return kind
    # Lightning's own source, or a base class from a package that builds on it.
    if any(ancestor.name == "LightningModule" for ancestor in cls.mro[1:]):
        return "lightning"
    foreign = any(not base.startswith(("torch.", "builtins.")) for base in bases)
    hooked = foreign and cls.lookup("configure_optimizers") and cls.lookup("training_step")
    return "lightning" if hooked else ""


def hand_over(s: TorchState, values: list[Value], call: Call) -> None:
    for value in values:
        escapes.escape(s.m, value, call)


def is_given(argument: Value | None) -> TypeGuard[Value]:
    return argument is not None and constant(argument, ...) is not None


def keep(s: TorchState, holder: Object | None, values: list[Value]) -> None:
    if holder is not None and isinstance(helper := holder.role, Helper):
        fresh = [(s.m.path & guard, option) for value in values for guard, option in s.m.options(value)]
        s.m.change(helper, "kept", tuple(dict.fromkeys((*helper.kept, *fresh))))


def kept_by(holder: Object | None) -> Options[Value]:
    return holder.role.kept if holder is not None and isinstance(holder.role, Helper) else ()


def each_under(s: TorchState, options: Options[Value], act: Callable[[Value], object]) -> None:
    """Unlike the arms of a branch, these guards may hold together."""
    start = s.m.path
    for guard, value in options:
        s.m.path = start & guard
        if s.m.path is not FALSE:
            act(value)
    s.m.path = start


def device_of(s: TorchState, holder: Object, call: Call, position: int | None = None) -> Options[Place]:
    """Where `holder.device` is, unless the script told the framework not to place things."""
    switches = [call.get(position, *_PLACEMENT_SWITCHES)]
    if isinstance(holder.role, Helper) and holder.call is not None:
        switches.append(holder.call.get(0, *_PLACEMENT_SWITCHES))
    if any(constant(switch or YES) is not True for switch in switches):
        return locations.SOMEWHERE
    return devices.places_of(s, attributes.part(holder, "device", call.node))


def module_in(s: TorchState, value: Value) -> Module | None:
    if isinstance(value.role, Module):
        return value.role
    if not isinstance(value, Object) or not unsettled.is_unsettled(value):
        return None
    is_likely = isinstance(value.latent, Module) or unsettled.named_like_model(*value.clues)
    return module_tree.latent_module(s, value) if is_likely else None


def _may_wrap(s: TorchState, value: Object, attribute: str, call: Call) -> None:
    """The wrapper, if the machine calls for one, passes nearly all through. So it stands as what it wraps."""
    if attribute not in (value.attributes or ()):
        attributes.put(s.m, value, attribute, value, call.node)


def prepare(s: TorchState, value: Value, places: Options[Place], call: Call) -> Value:
    """What a framework gives back for a model, an optimizer, a scheduler or a loader."""
    if not isinstance(value, Object):
        return value
    role = value.role or value.latent
    if isinstance(role, Optimizer):
        # The framework may now move, save or load its state.
        s.m.emit(OptimizerStateTouched(role), call.site)
        _may_wrap(s, value, "optimizer", call)
        return value
    if isinstance(role, Scheduler):
        return value
    if (module := module_in(s, value)) is not None:
        module_state.move_to(s, module, places, call.site, None)
        _may_wrap(s, value, "module", call)
        return value
    # A loader's sampler now gets `set_epoch` from the framework.
    escapes.escape(s.m, value, call)
    prepared = Object(call.node)
    if isinstance(role, Loader):
        Loader(None).attach(prepared).places = places
    return prepared


def prepare_for_deepspeed(s: TorchState, helper: Helper, value: Value, call: Call) -> Value:
    """The engine takes over a prepared optimizer. Accelerate steps it in `backward`, Fabric in `step`."""
    if not isinstance(optimizer := presumed_role(value), Optimizer):
        return value
    if helper.kind == "fabric":
        optimizer.may_clear_itself = True
        return value
    return IdleOptimizer().attach(Object(call.node)).value
