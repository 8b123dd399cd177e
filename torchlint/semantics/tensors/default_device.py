"""The device on which factories and layers are built when they are given none."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from torchlint.model.core.values import NONE, Call, External, Value, constant, roles
from torchlint.model.torch.devices import CPU, UNKNOWN_PLACE, Device, Place
from torchlint.project.importers import DEFAULT_SETTERS
from torchlint.semantics.registry import context, function
from torchlint.semantics.state import TorchState
from torchlint.syntax.source import Source

_CPU_TYPE = re.compile(r"cpu|torch\.\w+Tensor")


def current(s: TorchState) -> Place:
    place: Place = s.memo.get("default_place", CPU)
    return place


def forget(s: TorchState) -> Callable[[], None]:
    """Make the default unknown until the returned function is called."""
    outer, s.memo["default_place"] = current(s), UNKNOWN_PLACE
    return lambda: s.memo.update(default_place=outer)


def _sets_default(source: Source) -> bool:
    if "set_default_" not in source.text:  # spares the index of a file that is only imported
        return False
    for call in source.calls_to(DEFAULT_SETTERS):
        match call.args:
            case [ast.Attribute(ast.Name("torch"), name)] if name[0].isupper():
                pass
            case [ast.Constant(str(name))] if _CPU_TYPE.fullmatch(name):
                pass
            case _:
                return True
    return False


def may_be_set_elsewhere(s: TorchState) -> bool:
    """Another file's statements run only on demand, so one that sets the default may not have run."""
    m = s.m
    if "imported_sources" not in s.memo:
        names = [alias.name for node in m.source.nodes(ast.Import) for alias in node.names]
        names += [node.module or "" for node in m.source.nodes(ast.ImportFrom) if not node.level]
        found = (
            m.imports.absolute(name, m.source)
            for name in names
            if not s.m.library.owns(name.partition(".")[0])
        )
        s.memo["imported_sources"] = [m.imports.source(module) for module in found if module is not None]
    for source in (*s.memo["imported_sources"], *(unit.source for unit in m.units.values())):
        if source is not None and source is not m.source:
            if ("sets_default", source) not in s.memo:
                s.memo["sets_default", source] = _sets_default(source)
            if s.memo["sets_default", source]:
                return True
    return False


def may_be_set_by_a_user(s: TorchState) -> bool:
    """What a file defines and does not call runs under the default of whichever script uses it."""
    if "default of users" not in s.memo:
        s.memo["default of users"] = any(map(_sets_default, s.m.imports.setting_defaults()))
    return bool(s.memo["default of users"])


@function("torch.set_default_tensor_type", "torch.set_default_device")
def _set(s: TorchState, call: Call) -> Value:
    given = call.get(0, "t", "device")
    spelled = given.name if isinstance(given, External) else constant(given)
    if not isinstance(spelled, str) or not _CPU_TYPE.fullmatch(spelled):
        forget(s)
    return NONE


@context
def _set_within(s: TorchState, manager: Value, node: ast.AST) -> Callable[[], None] | None:
    """`with torch.device(...)`."""
    return forget(s) if roles(manager, Device) else None
