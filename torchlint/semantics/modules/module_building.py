"""Building modules: torch's layers, the project's classes, well-known networks and copies."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import partial

from torchlint.interp import attributes, calls
from torchlint.knowledge.frameworks import (
    TYPICAL_NETWORK,
    is_model_class,
    network_kind,
)
from torchlint.knowledge.harmless import OTHER_FRAMEWORKS
from torchlint.knowledge.layers import MAPPING_CONTAINERS, SEQUENCE_CONTAINERS
from torchlint.model.core.grades import GUESSED, SEEN
from torchlint.model.core.guards import Guard
from torchlint.model.core.settings import ANY, has_settings, readings, settled, usual
from torchlint.model.core.values import (
    NONE,
    Call,
    Choice,
    Class,
    Const,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.devices import UNKNOWN_PLACE
from torchlint.model.torch.modules import (
    BaseInitialised,
    ContainerSet,
    ModuleBuilt,
    ModuleConstructed,
    PlainContainer,
)
from torchlint.model.torch.roles import Module
from torchlint.semantics.modules import module_containers, module_tree, repeated_blocks
from torchlint.semantics.registry import constructor, function, method, setter, unseen
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import locations

_NO_LAYERS = ("Parameter", "Buffer", "UninitializedParameter", "DataParallel")
_ADDING_NO_LAYERS = ("torch.nn.", "builtins.", "abc.", "typing.", "huggingface_hub.")
_PLAIN_BASES = ("torch.nn.modules.loss._Loss", "torch.nn.modules.loss._WeightedLoss")
"""Private classes of torch that add no layer to `Module`."""
_DROP_RATES = ("drop_rate", "drop_path_rate", "attn_drop_rate", "drop_connect_rate", "stochastic_depth_prob")


@function("torch.nn.*")
def _layer(s: TorchState, call: Call) -> Value | None:
    name = call.name.rpartition(".")[2]
    if not name[0].isupper() or name in _NO_LAYERS:
        return None
    module = module_tree.build(s, call, "" if name == "Module" else name)
    module_containers.fill(s, module, call)
    return module.value


@constructor
def _construct(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    bases = ["torch.nn.Module" if base in _PLAIN_BASES else base for base in cls.unseen_bases]
    layers = [base[9:] for base in bases if base.startswith("torch.nn.") and base[9:10].isupper()]
    private = [base for base in bases if base.startswith("torch.nn.modules.") and "._" in base]
    foreign = [base for base in bases if not base.startswith(_ADDING_NO_LAYERS)] + private
    like_module = bool(private) or any(map(is_model_class, foreign))
    has_forward = cls.lookup("forward") is not None and not any("Function" in base for base in foreign)
    if any(base.partition(".")[0] in OTHER_FRAMEWORKS for base in foreign):
        instance.builtin = "array"  # so that neither it nor what it computes takes a role from use
        return False
    if "Parameter" in layers or not (layers or like_module or (foreign and has_forward)):
        return False
    module = module_tree.build(s, call, "", instance)
    start = next(event for event in reversed(s.m.events) if isinstance(event, ModuleBuilt))
    module.layer = next((layer for layer in layers if layer != "Module"), "")
    module.opaque, module.grade = bool(foreign), SEEN if layers else GUESSED
    if module.layer in SEQUENCE_CONTAINERS | MAPPING_CONTAINERS:
        module_containers.fill(s, module, call.with_args([], {}))
    repeated_blocks.construct(s, module, cls, call, initialise)
    module.constructed = True
    s.m.emit(ModuleConstructed(module, start, _plain_containers(s, instance)), call.site)
    return True


def _plain_containers(s: TorchState, instance: Object) -> list[PlainContainer]:
    found = []
    for name, entry in (instance.attributes or {}).items():
        if not isinstance(name, str) or (type(entry[1]) is Const and entry[2] is None):
            continue
        for guard, value in s.m.options(s.m.read(entry) or NONE):
            if isinstance(value, (Sequence, Mapping)) and value.role is None:
                found.append(_snapshot(name, value, guard))
    return found


def _snapshot(name: str, container: Sequence | Mapping, guard: Guard) -> PlainContainer:
    nested = any(isinstance(item, (Sequence, Mapping)) for _, item in contents(container, guard, 1))
    keys = list(getattr(container, "entries", ()))
    return PlainContainer(name, container, list(contents(container, guard)), nested, keys)


@setter(Module, "*")
def _set_container(s: TorchState, module: Module, name: str, value: Value, node: ast.AST) -> bool | None:
    if (
        module.constructed
        and s.forward is None
        and isinstance(value, (Sequence, Mapping))
        and value.role is None
    ):
        s.m.emit(ContainerSet(module, _snapshot(name, value, s.m.path)), node)
    return None


@method(Module, "__init__")
def _init(s: TorchState, module: Module, call: Call) -> Value | None:
    if not _misses_base(call):
        s.m.emit(BaseInitialised(module), call.site)
    if module.layers is not None:
        module_containers.fill(s, module, call)
    elif module.opaque or module.layer:
        note_dropout(module, call)
        if _is_a_resnet(module, call):
            module.network = "batch-norm"
        module_containers.register_arguments(s, module, call)
    return NONE


def _is_a_resnet(module: Module, call: Call) -> bool:
    """A subclass of torchvision's, which is given a block and depths but no other norm."""
    bases = module.value.cls.unseen_bases if module.value.cls else ()
    is_plain = not call.open_keywords and "norm_layer" not in call.keywords
    return is_plain and any(
        each.startswith("torchvision.models.") and each.endswith(".ResNet") for each in bases
    )


def note_dropout(module: Module, call: Call) -> None:
    """A library's model that is given a rate drops something, whichever model it is."""
    if any(usual(call.keywords.get(rate)) for rate in _DROP_RATES):
        module.network = module.network or "dropout"


def _misses_base(call: Call) -> bool:
    """`super(Net).__init__()` and `super(nn.Module, self).__init__()` do not reach `nn.Module`."""
    match call.node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name("super"), args=[first, *rest]))):
            return not rest or call.site.source.qualified_name(first) == "torch.nn.Module"
    return False


@function("torch.nn.Module.__init__")
def _init_unbound(s: TorchState, call: Call) -> Value:
    for _, module in roles(call.get(0), Module):
        _init(s, module, call.with_args(call.args[1:], {}))
    return NONE


@unseen
def _init_unseen(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    if call.name.endswith("__init__") and not _misses_base(call):
        for _, module in roles(s.m.frame.receiver, Module):
            s.m.emit(BaseInitialised(module), call.site)
    return None


@function("torchvision.models.*", "timm.create_model", "timm.models.create_model", "torch.hub.load")
def _well_known_network(s: TorchState, call: Call) -> Value | None:
    package, name = "torchvision", call.name.rpartition(".")[2]
    if name == "create_model":
        # After a dot comes the tag of the weights, as in `resnet50_gn.a1h_in1k`.
        package, name = "timm", _named_network(s, call.get(0, "model_name")).partition(".")[0]
    elif name == "get_model":
        name = _named_network(s, call.get(0, "name"))
    elif name == "load":
        from_torchvision = str(constant(call.get(0, "repo_or_dir"))).startswith("pytorch/vision")
        name = str(constant(call.get(1, "model")))
        # Other repositories name their ResNets as in `dino_resnet50`, and keep its batch norm.
        name = name if from_torchvision else "".join(re.findall(r"(?:^|_)(resnet\d+)$", name))
    kind = network_kind(package, name)
    if not kind or any(keyword.endswith("norm_layer") for keyword in call.keywords):
        return None
    if package == "timm" and kind == "dropout" and ("drop_path_rate" in call.keywords or call.open_keywords):
        return None
    module = module_tree.build(s, call, "")
    module.opaque, module.network, module.value.call = True, kind, call
    module.is_from_library = True
    is_builder = call.name.startswith("torchvision") and not call.name.endswith(".get_model")
    weights = call.get(0 if is_builder else None, "pretrained", "weights")
    module.pretrained = weights is not None and bool(constant(weights, True))
    return module.value


def _named_network(s: TorchState, name: Value | None) -> str:
    """Where the user may name any of the library's networks, each counts, and so one with batch norm."""
    is_open = name is not None and has_settings(name) and any(text == ANY for _, text in readings(name))
    if is_open and s.m.takes_settings:
        s.m.sight.rests_on_settings = True
        return TYPICAL_NETWORK
    return str(settled(name) if s.m.takes_settings else constant(name))


@function("copy.deepcopy")
def _deep_copy(s: TorchState, call: Call) -> Value | None:
    original = call.get(0)
    if type(original) is Choice and roles(original, Module):
        return s.m.fork(original, partial(_copy_of_one, s, call))
    if not isinstance(original, Object) or not isinstance(original.role or original.latent, Module):
        return None
    source = module_tree.latent_module(s, original)
    value = Object(call.node)
    value.call = call
    twin = value.latent = Module(UNKNOWN_PLACE, None)
    twin.value, twin.opaque, twin.confirmed, twin.built = value, True, source.confirmed, call
    twin.is_from_library = source.is_from_library
    twin.copy_of, twin.built_in, twin.grade = source, s.forward, source.grade
    twin.place, twin.training = source.place.copy(), source.training.copy()
    twin.trainable, twin.frozen = source.trainable, source.frozen
    value.role = twin if source.confirmed else None
    return value


def _copy_of_one(s: TorchState, call: Call, one: Value) -> Value:
    alone = call.with_args([one])
    return one if isinstance(one, Const) else _deep_copy(s, alone) or calls.unseen(s.m, alone, None)


@function("torch.optim.swa_utils.AveragedModel")
def _average(s: TorchState, call: Call) -> Value | None:
    """It runs a deep copy of the model, which it holds as `module`."""
    original = call.get(0, "model")
    if original is None or s.m.is_exact:
        return None

    def one(model: Value) -> Value:
        average = _deep_copy(s, call.with_args([model], {}))
        if not isinstance(average, Object) or not isinstance(average.role, Module):
            return calls.unseen(s.m, call, None)
        attributes.put(s.m, average, "module", average, call.node)
        if constant(call.get(1, "device") or NONE, ...) is not None:
            module_tree.place(s, average.role, locations.SOMEWHERE)
        return average

    return s.m.fork(original, one)


@method(Module, "update_parameters")
def _update_average(s: TorchState, module: Module, call: Call) -> Value | None:
    return NONE if module.copy_of is not None and module.value.cls is None else None


@function(
    "torch.nn.utils.*", "torch.nn.utils.parametrizations.*", "torch.nn.SyncBatchNorm.convert_sync_batchnorm"
)
def _same_module(s: TorchState, call: Call) -> Value | None:
    return (
        call.get(0, "module")
        if call.name.endswith(("weight_norm", "spectral_norm", "sync_batchnorm"))
        else None
    )
