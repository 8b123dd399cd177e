"""What projects take from timm: its registry and builder, its optimizer factory, and stochastic depth."""

from __future__ import annotations

import ast

from torchlint.interp import calls, inspection, names, picks, registries
from torchlint.interp.machine import Machine
from torchlint.model.core.grades import GUESSED
from torchlint.model.core.settings import usual
from torchlint.model.core.values import Call, Class, Const, Function, Object, Unit, Value, constant, roles
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks import programs
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import function, observer
from torchlint.semantics.state import TorchState
from torchlint.semantics.training import optimizers

_LAYER_HOMES = ("timm.layers", "timm.models.layers", "timm.layers.drop", "timm.models.layers.drop")
_MODEL_HOMES = ("timm.models", "timm.models.helpers", "timm.models._builder")
_OPTIMIZER_HOMES = ("timm.optim", "timm.optim.optim_factory")
_GROUPERS = ("add_weight_decay", "param_groups_weight_decay", "param_groups_layer_decay")


def _registered(s: TorchState) -> dict[str, Unit]:
    m = s.m
    if "timm models" not in s.memo:
        s.memo["timm models"] = {
            node.name: unit
            for unit, node in registries.statements_with(m, {"register_model"})
            if isinstance(node, ast.FunctionDef) and inspection.is_registered_model(node)
        }
    found: dict[str, Unit] = s.memo["timm models"]
    return found


def _one_of_each_family(m: Machine, own: dict[str, Unit]) -> list[str]:
    """Those that name the same classes and functions differ only in sizes."""
    families: dict[frozenset[str], str] = {}
    for name, unit in own.items():
        maker = names.member(m, unit, name)
        if isinstance(maker, Function) and unit.source is not None:
            families.setdefault(frozenset(inspection.free_names(maker.definition, unit.source)), name)
    return list(families.values())


@observer("timm.create_model", "timm.models.create_model")
def _create(s: TorchState, call: Call) -> Value | None:
    m, name = s.m, call.get(0, "model_name")
    if name is None or not m.takes_settings or not m.trains or not (own := _registered(s)):
        return None

    def find(one: str) -> Value | None:
        return names.member(m, own[one], one) if one in own else None

    maker = (
        find(constant(name))
        if isinstance(name, Const)
        else picks.pick(m, name, call.node, lambda: _one_of_each_family(m, own), find)
    )
    if maker is None:
        return None
    m.sight.rests_on_settings = True
    # timm passes no argument that is None.
    given = {
        key: each
        for key, each in call.keywords.items()
        if key != "model_name" and constant(each, 0) is not None
    }
    passed = call.with_args([], given)
    passed.open_keywords = call.open_keywords
    return calls.invoke(m, maker, passed)


@function(*(f"{home}.DropPath" for home in _LAYER_HOMES), "torchvision.ops.StochasticDepth")
def _drop_path(s: TorchState, call: Call) -> Value:
    """To the rules it is dropout, of whole samples."""
    rate = call.get(0, "drop_prob", "p") or (Object() if call.open_keywords else Const(0.0))
    module = module_tree.build(s, call.with_args([rate], {}), "Dropout")
    module.grade = GUESSED
    return module.value


@function(*(f"{home}{part}.to_2tuple" for home in _LAYER_HOMES for part in ("", ".helpers")))
def _pair(s: TorchState, call: Call) -> Value | None:
    given = call.get(0)
    is_number = given is not None and isinstance(usual(given), (int, float))
    return s.m.sequence(call.node, "tuple", [given, given]) if given and is_number else None


@function(*(f"{home}.build_model_with_cfg" for home in _MODEL_HOMES))
def _build(s: TorchState, call: Call) -> Value | None:
    cls = call.get(0, "model_cls")
    if type(cls) is not Class or not s.m.trains:
        return None
    passed = call.with_args([], {key: each for key, each in call.keywords.items() if "pretrained" not in key})
    passed.open_keywords = True
    return calls.invoke(s.m, cls, passed)


def _trainable(s: TorchState, model: Value | None, call: Call) -> Value | None:
    return programs.run(s, "timm", "groups", [model], call) if model and roles(model, Module) else None


@function(*(f"{home}.{name}" for home in _OPTIMIZER_HOMES for name in _GROUPERS))
def _groups(s: TorchState, call: Call) -> Value | None:
    return _trainable(s, call.get(0, "model"), call)


@function(*(f"{home}.create_optimizer{ending}" for home in _OPTIMIZER_HOMES for ending in ("", "_v2")))
def _optimizer(s: TorchState, call: Call) -> Value | None:
    given = call.get(0 if call.name.endswith("_v2") else 1, "model", "model_or_params")
    if (groups := _trainable(s, given, call)) is None:
        return None
    value = Object(call.node)
    return optimizers.build(s, call, value, groups, "").attach(value).value


@function("timm.data.create_loader", "timm.data.loader.create_loader")
def _loader(s: TorchState, call: Call) -> Value | None:
    dataset, is_training = call.get(0, "dataset"), call.get(3, "is_training")
    distributed = call.get(None, "distributed")
    if dataset is None or is_training is None or distributed is None or s.m.is_exact:
        return None
    return programs.run(s, "timm", "loader", [dataset, is_training, distributed], call)


@function("timm.optim.Lookahead", "timm.optim.lookahead.Lookahead")
def _lookahead(s: TorchState, call: Call) -> Value | None:
    """It passes steps and state on to the optimizer that it wraps."""
    return call.get(0, "base_optimizer")


@function(
    *(f"{home}.{kind}Scaler" for home in ("timm.utils", "timm.utils.cuda") for kind in ("Native", "Apex"))
)
def _scaler(s: TorchState, call: Call) -> Value:
    return programs.run(s, "timm", "Scaler", [], call)


@function("timm.utils.dispatch_clip_grad", "timm.utils.clip_grad.dispatch_clip_grad")
def _clip(s: TorchState, call: Call) -> Value | None:
    parameters, value = call.get(0, "parameters"), call.get(1, "value")
    return programs.run(s, "timm", "clip", [parameters, value], call) if parameters and value else None
