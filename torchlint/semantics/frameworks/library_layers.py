"""Layers of libraries that are not in view: which depend on the mode, and which hold the project's."""

from __future__ import annotations

import re

from torchlint.knowledge import guesses
from torchlint.knowledge.frameworks import is_foreign
from torchlint.model.core.grades import GUESSED
from torchlint.model.core.settings import usual
from torchlint.model.core.values import Call, External, Mapping, Object, Value, contents
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks import library_models
from torchlint.semantics.modules import module_containers, module_tree
from torchlint.semantics.registry import function, unseen
from torchlint.semantics.state import TorchState

# mmcv 2.2: cnn/bricks/{norm,conv_module}.py. torchvision 0.29: ops/misc.py
_MMCV_HOMES = ("mmcv.cnn", "mmcv.cnn.bricks")
_MMCV_BATCH_NORMS = ("BN", "BN1d", "BN2d", "BN3d", "SyncBN")
_PART_WITH_DROPOUT = re.compile(r"(?<!PreTrained)Model$|[a-z\d]For[A-Z]|(Encoder|Decoder|Stack|Layer|Block)$")
_CONV_WITH_NORM = [
    f"torchvision.ops{home}.Conv{rank}NormActivation" for home in ("", ".misc") for rank in ("", "2d", "3d")
]


def _opaque(s: TorchState, call: Call, value: Object | None = None) -> Module:
    s.m.sight.rests_on_settings = True
    module = module_tree.build(s, call, "", value)
    module.opaque, module.grade, module.value.call = True, GUESSED, call
    return module


def _with_batch_norm(s: TorchState, call: Call) -> Value | None:
    if not s.m.may_guess:
        return None
    module = _opaque(s, call)
    module.network, module.is_from_library = "batch-norm", True
    return module.value


def _asks_for_batch_norm(s: TorchState, config: Value | None) -> bool:
    entries = config.entries if isinstance(config, Mapping) and not config.is_open else {}
    is_plain = "type" in entries and "track_running_stats" not in entries
    return is_plain and usual(s.m.read(entries["type"])) in _MMCV_BATCH_NORMS


@function(*(f"{home}.ConvModule" for home in _MMCV_HOMES))
def _conv_module(s: TorchState, call: Call) -> Value | None:
    return _with_batch_norm(s, call) if _asks_for_batch_norm(s, call.get(9, "norm_cfg")) else None


@function(*(f"{home}.build_norm_layer" for home in _MMCV_HOMES))
def _named_norm(s: TorchState, call: Call) -> Value | None:
    layer = _with_batch_norm(s, call) if _asks_for_batch_norm(s, call.get(0, "cfg")) else None
    return layer and s.m.sequence(call.node, "tuple", [Object(call.node), layer])


@function(*_CONV_WITH_NORM)
def _conv_with_norm(s: TorchState, call: Call) -> Value | None:
    norm = call.get(6, "norm_layer")
    is_default = norm is None and not call.open_keywords
    is_named = isinstance(norm, External) and guesses.BATCH_NORM_CLASS.fits(norm.name)
    return _with_batch_norm(s, call) if is_default or is_named else None


@unseen
def _from_a_config(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """As `BertModel(config)` and `T5Stack(config, table)`, whose configs drop out unless told otherwise."""
    if not s.m.may_guess or not isinstance(call.callee, External):
        return None
    package, name = call.name.partition(".")[0], call.name.rpartition(".")[2]
    if package != "transformers" or not _PART_WITH_DROPOUT.search(name) or is_foreign(call.name):
        return None
    family = library_models.family_of(s, call, name, call.get(0, "config"))
    if not family:
        return None
    module = _opaque(s, call, result)
    module.network, module.is_from_library = family, True
    module_containers.register_arguments(s, module, call)
    return False


@unseen
def _around_own_layers(s: TorchState, call: Call, receiver: Value | None, result: Object) -> bool | None:
    """As `GINConv(mlp)` and `SparseSequential(conv, norm)`, which register what they are given and run it."""
    if not s.m.may_guess or not isinstance(call.callee, External):
        return None
    given = [item.role for value in call.values() for _, item in contents(value) if item.role is not None]
    is_layer = guesses.HOLDS_LAYERS.fits(call.name) and not call.name.startswith("torch.")
    if not is_layer or not given or not all(isinstance(role, Module) for role in given):
        return None
    module = _opaque(s, call, result)
    module_containers.register_arguments(s, module, call)
    return False
