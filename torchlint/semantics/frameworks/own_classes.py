"""A class of the project's that a library builds and fills, as `MyBert.from_pretrained(name)` does.

The saved arguments are not in view, so no size and no proof may rest on the result.
"""

from __future__ import annotations

import re

from torchlint.interp import instances, parameters
from torchlint.knowledge.frameworks import MODEL_CLASS, MODELS, is_foreign
from torchlint.model.core.values import Call, Class, Function, Object, Value
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks import framework_objects, library_models
from torchlint.semantics.modules import module_state
from torchlint.semantics.registry import method
from torchlint.semantics.state import TorchState
from torchlint.semantics.training import checkpoints

_SAVES_ITS_ARGUMENTS = re.compile(r"\.(ModelMixin|PyTorchModelHubMixin)$|^diffusers\.")


@method(Object, "from_pretrained")
def _from_pretrained(s: TorchState, cls: Object, call: Call) -> Value | None:
    if type(cls) is not Class or not s.m.may_guess:
        return None
    base = next(filter(_loads_models, cls.unseen_bases), None)
    if base is None:
        return None
    if _SAVES_ITS_ARGUMENTS.search(base):
        module = _built(s, cls, call, [], has_more=True)
    else:
        config = call.get(None, "config") or _saved_setting(call)
        module = _built(s, cls, call, [config, *call.args[1:]], has_more=call.open_keywords)
    if module is None:
        return None
    module.pretrained = True
    module.family = library_models.family_of(s, call, base.rpartition(".")[2], call.get(None, "config"))
    module_state.start_in_eval_mode(s, module)
    library_models.follow_arguments(s, module, call)
    return module.value


@method(Object, "load_from_checkpoint")
def _from_checkpoint(s: TorchState, cls: Object, call: Call) -> Value | None:
    """Lightning leaves it in training mode, on the device that the checkpoint was saved from."""
    if type(cls) is not Class or framework_objects.kind_of_class(cls) != "lightning" or not s.m.may_guess:
        return None
    module = _built(s, cls, call, [], has_more=True)
    if module is not None:
        library_models.place_anywhere(s, module)
    return module and module.value


def _loads_models(base: str) -> bool:
    source = MODELS.get((base.partition(".")[0], "from_pretrained"))
    is_model = MODEL_CLASS.search(base) or base.endswith(("ModelMixin", "ModelHubMixin"))
    return source is not None and source.effect == "eval" and bool(is_model) and not is_foreign(base)


def _saved_setting(call: Call) -> Object:
    setting = Object(call.node)
    setting.hint, setting.is_option = "config", True
    return setting


def _built(s: TorchState, cls: Class, call: Call, args: list[Value], has_more: bool) -> Module | None:
    s.m.sight.rests_on_settings = True
    constructor = cls.lookup("__init__")
    declared = parameters.declared(constructor)[1 + len(args) :] if type(constructor) is Function else []
    building = call.with_args(
        args, {at.arg: call.keywords[at.arg] for at, _ in declared if at.arg in call.keywords}
    )
    building.open_keywords = has_more or any(
        default is None and at.arg not in call.keywords for at, default in declared
    )
    module = instances.instantiate(s.m, cls, building).role
    if not isinstance(module, Module):
        return None
    checkpoints.fill_from_saved_weights(s, module, call)
    return module
