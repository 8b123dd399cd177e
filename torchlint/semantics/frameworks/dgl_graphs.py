"""DGL's graphs. `local_scope` takes back the features that its block stored, as DGL's manual says."""

from __future__ import annotations

import ast
from collections.abc import Callable

from torchlint.interp import attributes
from torchlint.model.core.values import Object, Value
from torchlint.semantics.registry import context
from torchlint.semantics.state import TorchState

_FEATURES = ("ndata", "edata", "srcdata", "dstdata")


@context
def _local_scope(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    if not isinstance(manager, Object) or manager.call is None or manager.call.name != "local_scope":
        return None
    graph = manager.taken_from
    if not isinstance(graph, Object):
        return None
    views = (attributes.part(graph, name, node) for name in _FEATURES)
    before = {view: dict(view.attributes or {}) for view in views}

    def take_back() -> None:
        for view, features in before.items():
            s.m.change(view, "attributes", features)

    return take_back
