"""fvcore's `Registry`, which detectron2 and SlowFast use: a table of classes and functions by their names."""

from __future__ import annotations

from torchlint.interp import containers
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Bound, Call, Class, Const, External, Function, Mapping, Value
from torchlint.semantics.registry import function
from torchlint.semantics.state import TorchState

_REGISTRY = "fvcore.common.registry.Registry"


@function(_REGISTRY, "detectron2.utils.registry.Registry")
def _registry(s: TorchState, call: Call) -> Value | None:
    if not s.m.takes_settings or not s.m.trains:
        return None
    s.m.sight.rests_on_settings = True
    table = containers.new_mapping(s.m, call.node)
    table.is_open = True  # other packages may register too
    table.attributes = {"register": (TRUE, Bound(External(f"{_REGISTRY}.register"), [table]), None)}
    return table


@function(f"{_REGISTRY}.register")
def _register(s: TorchState, call: Call) -> Value | None:
    match call.args:
        case [Mapping() as table] if call.callee is not None:
            return Bound(call.callee, [table])
        case [Mapping() as table, Class() | Function() as entry]:
            containers.store(s.m, table, Const(entry.name), entry)
            return entry
    return None
