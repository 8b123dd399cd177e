"""Models that a project registers with timm, and the stochastic depth that it takes from libraries."""

from __future__ import annotations

import ast

from torchlint.interp import calls, names, picks
from torchlint.model.core.grades import GUESSED
from torchlint.model.core.values import Call, Const, Object, Unit, Value, constant
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import function, observer
from torchlint.semantics.state import TorchState
from torchlint.syntax.calls import last_name

_LAYER_HOMES = ("timm.layers", "timm.models.layers", "timm.layers.drop", "timm.models.layers.drop")


def _registered(s: TorchState) -> dict[str, Unit]:
    m = s.m
    if "timm models" not in s.memo:
        s.memo["timm models"] = {
            node.name: names.unit_at(m, location) if location else m.unit
            for location, source in [(None, m.source), *m.closure]
            for node in source.tree.body
            if isinstance(node, ast.FunctionDef) and "register_model" in map(last_name, node.decorator_list)
        }
    found: dict[str, Unit] = s.memo["timm models"]
    return found


@observer("timm.create_model", "timm.models.create_model")
def _create(s: TorchState, call: Call) -> Value | None:
    m, name = s.m, call.get(0, "model_name")
    if name is None or not m.takes_settings or not m.trains or not (own := _registered(s)):
        return None

    def find(one: str) -> Value | None:
        return names.member(m, own[one], one) if one in own else None

    maker = (
        find(constant(name)) if isinstance(name, Const) else picks.pick(m, name, call.node, lambda: own, find)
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
