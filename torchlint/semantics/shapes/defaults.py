"""Settings as they are when the user gives none."""

from __future__ import annotations

from typing import Any

from torchlint.interp import forgetting
from torchlint.interp.machine import Machine
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY, readings
from torchlint.model.core.values import Const, Object, Value

_LONGEST_LIST = 64


def _root(value: Object) -> Object | None:
    """The config that it is an entry of."""
    holder: Object | None = value
    while holder is not None and holder.given is None:
        holder = (
            holder.operands[0]
            if holder.operator == "vars" and isinstance(holder.operands[0], Object)
            else holder.owner
        )
    return holder


def read(m: Machine, value: Object) -> Value | None:
    """An entry of a config, if only one file or one dataclass can give it."""
    root = _root(value) if value.owner is not None and not value.operator else None
    if root is None or len(root.given or ()) != 1 or getattr(root.call, "name", "").startswith("parse_"):
        return None
    found = [data for guard, data in readings(value) if data != ANY]
    made = _value_for(m, found[0], value) if len(found) == 1 else None
    m.took_defaults |= made is not None
    return made


def _value_for(m: Machine, data: Any, entry: Object) -> Value | None:
    if isinstance(data, (bool, int, float)) or (isinstance(data, str) and ANY not in data):
        return Const(data)
    is_list = isinstance(data, (list, tuple)) and 0 < len(data) <= _LONGEST_LIST
    if is_list and all(isinstance(each, (int, float)) for each in data):
        return m.sequence(entry.node, "list", [Const(each) for each in data])
    return None


def forget(m: Machine, holder: Value) -> None:
    """Entries were written whose names we do not know."""
    if not isinstance(holder, Object):
        return
    if holder.operator == "vars":
        forget(m, holder.operands[0])
    if (root := _root(holder)) is not None:
        m.change(root, "given", ((TRUE, ANY),))
    if getattr(holder.role, "constructed", True):
        names = [key for key in holder.attributes or () if isinstance(key, str)]
        forgetting.forget_plain_attributes(m, holder, names, True)
