"""Models from libraries: what is known of one when it has just been built or loaded."""

from __future__ import annotations

import re

from torchlint.interp import conditions
from torchlint.knowledge.frameworks import ANY_FAMILY, FAMILIES, MODEL_CLASS, MODELS, is_foreign
from torchlint.model.core.guards import Guard
from torchlint.model.core.settings import has_settings, usual
from torchlint.model.core.values import NO, Call, Class, External, Object, Value, constant, roles
from torchlint.model.torch.modules import ParametersSwapped
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks.framework_objects import Driver
from torchlint.semantics.modules import module_building, module_state, module_tree
from torchlint.semantics.registry import observer_of, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import devices, locations, precision

_HEAD_OF_AN_ENCODER = re.compile(
    "For((Token|Sequence)Classification|MultipleChoice|QuestionAnswering|MaskedLM)$"
)
_QUANTIZING_ARGUMENT = re.compile("load_in_|quantization")
_PLACING_ARGUMENT = re.compile(r"load_in_|quantization|tp_plan|^\*\*")


def _dotted(call: Call, receiver: Value | None) -> str:
    if isinstance(call.callee, External):
        return call.callee.name
    return f"{receiver.name}.{call.name}" if isinstance(receiver, External) else call.name


def _may_place(call: Call) -> bool:
    named = any(_PLACING_ARGUMENT.search(keyword) for keyword in call.keywords)
    return named or call.open_keywords or devices.mentions_device(call)


@unseen
def _from_library(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    dotted = _dotted(call, receiver)
    if isinstance(receiver, Class) and call.name == "from_pretrained":
        dotted = next((f"{base}.{call.name}" for base in receiver.unseen_bases if "Pipeline" in base), dotted)
    if is_foreign(dotted):
        result.builtin = "array"  # as for all that other frameworks make
        return False
    path, _, name = dotted.rpartition(".")
    source = MODELS.get((path.partition(".")[0], name))
    class_name = path.rpartition(".")[2]
    if source is None:
        # Lightning puts the module on the device that the checkpoint was saved from.
        if name == "load_from_checkpoint":
            place_anywhere(s, module_tree.latent_module(s, result))
        return None
    if "Pipeline" in class_name:
        Driver(call.values()).attach(result)
        return None
    if name.startswith("from_") and not MODEL_CLASS.search(class_name):
        return None
    module = module_tree.build(s, call, "", result)
    module.opaque = module.is_from_library = True
    if source.effect == "adapts":
        _adapt(s, module, call, _adapter_trains(s, call, name, class_name))
        return True
    module.pretrained = source.effect == "eval"
    s.m.write(module.training, source.effect == "train", None)
    if not any("norm" in keyword for keyword in call.keywords):
        module.network = source.detail
    module_building.note_dropout(module, call)
    module.family = family_of(s, call, class_name, call.get(None, "config")) if module.pretrained else ""
    module.pretrained |= bool(constant(call.get(None, "pretrained", "weights") or NO, True))
    follow_arguments(s, module, call)
    return False


def follow_arguments(s: TorchState, module: Module, call: Call) -> None:
    """Those that give a device or a dtype."""
    if _may_place(call):
        place_anywhere(s, module)
    dtype = call.get(None, "torch_dtype", "dtype")
    if dtype is not None and not any(_QUANTIZING_ARGUMENT.search(keyword) for keyword in call.keywords):
        precision.note_dtype(s, module, call, [dtype])


def family_of(s: TorchState, call: Call, class_name: str, config: Value | None) -> str:
    """What its layers do in training mode. `ANY_FAMILY` where the user names one of the encoders."""
    if any("drop" in keyword for keyword in call.keywords) or _sets_a_rate(s, config):
        return ""
    name = class_name
    if class_name.startswith("Auto") and (checkpoint := call.get(0, "pretrained_model_name_or_path")):
        if s.m.takes_settings and has_settings(checkpoint):
            s.m.sight.rests_on_settings = True
            if usual(checkpoint) is None:
                return ANY_FAMILY if _HEAD_OF_AN_ENCODER.search(class_name) else ""
        name = str(usual(checkpoint) if s.m.takes_settings else constant(checkpoint)).rpartition("/")[2]
    return next((kind for start, kind in FAMILIES.items() if name.lower().startswith(start)), "")


def _sets_a_rate(s: TorchState, config: Value | None) -> bool:
    options = [each for _, each in s.m.options(config) if isinstance(each, Object)] if config else []
    names = [name for each in options for name in each.attributes or ()]
    names += [name for each in options if each.call for name in each.call.keywords]
    return any("drop" in str(name) for name in names)


@observer_of("method", Module, "train")
def _woken(s: TorchState, module: Module, call: Call) -> None:
    """It was loaded in eval mode, so its dropout matters only to a script that calls `train()`."""
    for part in module.subtree():
        part.network = part.network or ("dropout" if part.family == ANY_FAMILY else part.family)


def _adapter_trains(s: TorchState, call: Call, name: str, class_name: str) -> Guard:
    if name == "from_pretrained":
        trainable = call.get(2 if class_name.startswith("Auto") else 3, "is_trainable")
        return conditions.truth(s.m, trainable or NO, call.node)
    made = _adapter_config(call)
    return ~conditions.truth(s.m, (made and made.get(None, "inference_mode")) or NO, call.node)


def _adapter_config(call: Call) -> Call | None:
    config = call.get(1, "peft_config")
    return config.call if isinstance(config, Object) else None


def _adapt(s: TorchState, module: Module, call: Call, trains: Guard) -> None:
    """peft freezes the base, and puts the adapter into it.

    What does not train is not recorded as frozen: handing all parameters to an optimizer is peft's own
    advice, and methods such as `set_adapter` unfreeze.
    """
    bases = roles(call.get(0, "model"), Module)
    module.trainable = trains
    for guard, base in bases if trains else ():
        s.m.emit(ParametersSwapped(base, call), call.site).guard &= guard & trains
    for part in (part for _, base in bases for part in base.subtree()):
        # Which of its layers got an adapter is in the configuration.
        s.m.change(part, "trainable", part.trainable & ~s.m.path)
        for tensor in part.tensors.values():
            s.m.change(tensor, "needs_grad", tensor.needs_grad & ~s.m.path)
    module_state.forget_mode(s, module)
    if len(bases) == 1:
        module.network, module.family = bases[0][1].network, bases[0][1].family
    if (made := _adapter_config(call)) and usual(made.get(None, "lora_dropout")):
        module.network = module.network or "dropout"
    if len(bases) == 1 and bases[0][1].built is not None and not _may_place(call):
        module.place = bases[0][1].place.copy()
    else:
        place_anywhere(s, module)


def place_anywhere(s: TorchState, module: Module) -> None:
    module.built = None
    module_tree.place(s, module, locations.SOMEWHERE)
