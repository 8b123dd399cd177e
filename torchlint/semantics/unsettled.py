"""Values that use has not yet shown to be a tensor or a module."""

from __future__ import annotations

from torchlint.knowledge import guesses
from torchlint.knowledge.harmless import HARMLESS_PACKAGES
from torchlint.model.core.values import External, Object, Value
from torchlint.model.torch.checkpoints import Checkpoint
from torchlint.model.torch.roles import Tensor
from torchlint.project.importers import LOADERS


def is_unsettled(value: Value) -> bool:
    """Whether use may still give it a role."""
    if type(value) is not Object and type(value) is not External:
        return False
    role = value.role
    if role is None:
        is_config = value.given is not None and value.call is not None
        is_imported = value.call is not None and value.call.name.endswith(LOADERS)
        return not value.builtin and not is_library(value) and not is_config and not is_imported
    return isinstance(role, Checkpoint) or (isinstance(role, Tensor) and not role.certain)


def named_like_model(*names: str) -> bool:
    return guesses.MODEL.fits(*names)


def is_library(value: Object) -> bool:
    """Whether it is a package or something in one, and so no object of the script's."""
    return isinstance(value, External) and value.name.partition(".")[0] in HARMLESS_PACKAGES
