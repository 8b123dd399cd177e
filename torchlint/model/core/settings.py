"""What config files and defaults say that a value is.

A setting stays an unknown that the user may change, so no branch is dropped for it. What it reads as is used
where the walk would otherwise see nothing: to find the class, the module or the file that it names.
"""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Hashable, Iterable
from itertools import islice, product
from typing import Any, NamedTuple

from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Choice, Const, External, Object, Sequence, Value

ANY = "\0"
"""In a string that is read, any text."""

_MOST_READINGS = 128
_DEPTH = 12
_MOST_FIELDS = 2
_UNREAD: Options[Any] = ((TRUE, ANY),)
STRING_METHODS = frozenset(
    "lower upper strip lstrip rstrip title capitalize replace split rsplit partition rpartition".split()
)
PATH_METHODS = frozenset(
    {"joinpath", "resolve", "absolute", "expanduser", "as_posix", "open", "read_text", "read"}
)
_PATH_PARTS: dict[Hashable, Callable[[str], str]] = {
    "parent": os.path.dirname,
    "name": os.path.basename,
    "stem": lambda path: os.path.splitext(os.path.basename(path))[0],
}


class Default(NamedTuple):
    """That of an option. Without `choices`, the user may give anything else."""

    value: Any
    choices: tuple[Any, ...] = ()


def has_settings(value: Value) -> bool:
    """Whether it is a config or a set of options, or a part of one."""
    while isinstance(value, Object):
        if value.given is not None:
            return True
        holder = value.owner or next((each for each in value.operands if type(each) is Object), None)
        if holder is None:
            return False
        value = holder
    return False


def readings(value: Value, depth: int = _DEPTH) -> Options[Any]:
    """Plain data, the likeliest first. The guards need not exclude each other."""
    if isinstance(value, Const):
        return ((TRUE, value.value),)
    if type(value) is Choice:
        return [
            (outer & guard, data) for outer, each in value.options for guard, data in readings(each, depth)
        ]
    if not isinstance(value, Object) or not depth:
        return _UNREAD
    if value.given is not None:
        return value.given
    if type(value) is Sequence and (items := value.plain()) is not None:
        return _combined(lambda *parts: list(parts), items, depth)
    if value.owner is not None and not value.operator:
        whole = readings(value.owner, depth - 1)
        return _distinct([(guard, part) for guard, data in whole for part in _parts(data, value.key)])
    if value.call is not None and value.call.name == "builtins.open" and value.call.args:
        return readings(value.call.args[0], depth - 1)
    compute = _operation(value)
    return _UNREAD if compute is None else _combined(compute, value.operands, depth)


def _combined(compute: Callable[..., Any], operands: Iterable[Value], depth: int) -> Options[Any]:
    found = []
    given = (readings(each, depth - 1) for each in operands if type(each) is not External)
    for combination in islice(product(*given), _MOST_READINGS):
        guard = TRUE
        for condition, _ in combination:
            guard &= condition
        try:
            found.append((guard, compute(*(data for _, data in combination))))
        except (TypeError, ValueError, LookupError, AttributeError):
            found.append((guard, ANY))
    return _distinct(found)


def settled(value: Value | None, default: Any = None) -> Any:
    """As `constant`, and also for a number that every config file gives alike."""
    found = readings(value) if value is not None and (isinstance(value, Const) or has_settings(value)) else ()
    return found[0][1] if len(found) == 1 and found[0][1] != ANY else default


def usual(value: Value | None, default: Any = None) -> Any:
    """What it is unless the user says otherwise, if that is the same in every config."""
    found = readings(value) if value is not None and (isinstance(value, Const) or has_settings(value)) else ()
    known = [data for _, data in found if data != ANY]
    return known[0] if len(known) == 1 else default


def _distinct(found: Options[Any]) -> Options[Any]:
    kept: list[Any] = []
    for guard, data in found:
        same = next((each for each in kept if each[1] is data or _is_equal(each[1], data)), None)
        if same is not None:
            same[0] |= guard
        elif guard:
            kept.append([guard, data])
    return [(guard, data) for guard, data in kept] or _UNREAD


def _is_equal(one: Any, other: Any) -> bool:
    return not isinstance(one, (dict, list)) and type(one) is type(other) and one == other


def _parts(whole: Any, key: Hashable) -> list[Any]:
    name = key[0] if isinstance(key, tuple) and key else key
    if isinstance(whole, dict):
        part = whole.get(name, ...)
    elif isinstance(whole, (list, tuple)) and isinstance(name, int) and -len(whole) <= name < len(whole):
        part = whole[name]
    elif key in _PATH_PARTS and isinstance(whole, str) and ANY not in whole:
        part = _PATH_PARTS[key](whole)
    else:
        part = ...
    if isinstance(part, Default):
        return [*([] if part.value in (None, ...) else [part.value]), *(part.choices or [ANY])]
    return [ANY if part is ... else part]


def _operation(value: Object) -> Callable[..., Any] | None:
    name = value.operator
    if name == "path":
        is_parent = getattr(value.operands[0], "name", "").endswith("dirname")
        return os.path.dirname if is_parent else os.path.join
    if name in ("Div", "joinpath"):
        return os.path.join
    if name in ("str", "vars", *PATH_METHODS):
        return lambda data, *_: data
    if name == "element":
        return lambda data: data[0] if isinstance(data, list) else ANY
    if is_joined_text(value):
        return _added if name == "Add" else _joined
    if name in ("Mod", "format"):
        return _filled
    if name == "join":
        return lambda separator, parts: str.join(separator, parts) if isinstance(parts, list) else ANY
    if name in STRING_METHODS:
        return lambda text, *given: getattr(str, name)(text, *given) if text != ANY else ANY
    return None


def is_joined_text(value: Object) -> bool:
    return value.operator == "Add" or (value.operator == "format" and isinstance(value.node, ast.JoinedStr))


def _joined(*parts: Any) -> str:
    return "".join(str(part) if isinstance(part, (str, int)) else ANY for part in parts)


def _added(*parts: Any) -> str:
    """The 1 in `number + 1` is no digit of a name."""
    return ANY if any(isinstance(part, int) for part in parts) else _joined(*parts)


def _filled(template: str, *parts: Any) -> str:
    """Only the plainest fields, so that no width can make a string of any size."""
    for position, part in enumerate(parts):
        field = next(field for field in ("{}", f"{{{position}}}", "%s", "%d", "") if field in template)
        count = _MOST_FIELDS if field[1:-1] else 1
        template = template.replace(field, _joined(part), count) if field else ANY
    return template
