"""What an unknown value is taken to be, when its annotation names a class."""

from __future__ import annotations

from collections.abc import Callable

from torchlint.interp import instances
from torchlint.knowledge import guesses
from torchlint.knowledge.frameworks import is_model_class
from torchlint.model.core.grades import GUESSED
from torchlint.model.core.values import Class, External, Object, Value
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.roles import Module
from torchlint.semantics import unsettled
from torchlint.semantics.modules import module_state, module_tree
from torchlint.semantics.settings import options
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import devices, locations
from torchlint.semantics.training import optimizers


def value_of(s: TorchState, value: Object, kind: Value, build: Callable[[], Value]) -> Value:
    if ("annotated", value, kind) in s.memo:
        known: Value = s.memo["annotated", value, kind]
        return known
    if type(kind) is External and unsettled.is_unsettled(value) and not value.is_parameter:
        _give_role(s, value, kind.name)
    if type(kind) is not Class:
        return value
    if instances.is_record(kind) and value.role is None and value.given is None:
        return options.of_dataclass(s, kind, value)
    old = value.role or value.latent
    # What was done to it as an unknown module, other than to move it, would be left behind.
    if (
        not _is_module_class(kind)
        or not unsettled.is_unsettled(value)
        or (value.parts and value.call is None)
    ):
        return value
    made = build()
    if made is value or not isinstance(module := made.role, Module):
        return value
    s.m.sight.rests_on_settings, module.grade = True, GUESSED
    module.value.hint, module.value.is_parameter = value.hint, value.is_parameter
    latent = value.latent if isinstance(value.latent, Module) else old
    maker = (latent.value if latent else value).call
    if isinstance(latent, Module):
        module_tree.place(s, module, latent.place.options(s.m.path))
    elif maker is None or devices.mentions_device(maker) or guesses.LOADS_MODEL.fits(maker.name):
        module_tree.place(s, module, locations.SOMEWHERE)
    if maker is None or guesses.LOADS_MODEL.fits(maker.name):
        module_state.forget_mode(s, module)
    s.memo["annotated", value, kind] = made
    return made


def _is_module_class(cls: Class) -> bool:
    return any(base.startswith("torch.nn.") or is_model_class(base) for base in cls.unseen_bases)


def _give_role(s: TorchState, value: Object, name: str) -> None:
    if name == "torch.nn.Module":
        module_tree.as_module(s, value)
    elif name.startswith("torch.optim.") and name.count(".") == 2:
        optimizers.as_optimizer(s, value)
    elif name == "torch.utils.data.DataLoader" and value.role is None:
        Loader(None).attach(value)
    else:
        return
    s.m.sight.rests_on_settings = True
