"""One of several things that a setting names. Each candidate that the project holds counts."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from torchlint.interp import budgets, conditions, operators
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.settings import ANY, is_joined_text, readings
from torchlint.model.core.values import Const, Object, Unit, Value, alternatives, constant

if TYPE_CHECKING:
    from torchlint.interp.machine import Frame, Machine


def pick(
    m: Machine,
    key: Value,
    node: ast.AST,
    names: Callable[[], Iterable[str]],
    find: Callable[[str], Value | None],
) -> Value | None:
    """`names` lists the candidates, and is asked only if the key leaves the name open."""
    if not m.takes_settings or not m.trains:
        return None
    names_a_model = any(m.library.names_a_model(each) for _, each in alternatives(key))
    if names_a_model:
        names = partial(_models_among, m, names)
    if names_a_model and _is_unread_setting(key):
        key = left_to_the_user(key, node)
    elif getattr(key, "is_lost", False):
        return None
    is_open = all(getattr(each, "is_option", False) for _, each in m.options(key))
    found: dict[str, tuple[Guard, Value]] = {}
    room = _room(m)
    for guard, text in readings(key):
        if not isinstance(text, str) or not guard.meets(m.path):
            continue
        for name in [text] if ANY not in text else _fitting(text, names()) if is_open or text != ANY else ():
            if name in found:
                found[name] = found[name][0] | guard, found[name][1]
            elif len(found) >= room:
                if room > budgets.CANDIDATE_PARTS:
                    m.lose_sight(m.site(node), "candidates", str(room))
                break
            elif (value := find(name)) is not None and all(
                _are_alike(value, other) for _, other in found.values()
            ):
                found[name] = guard, value
    if not found:
        return None
    m.sight.rests_on_settings = True
    *others, (_, (_, last)) = found.items()
    options, remaining = [], TRUE
    for position, (name, (guard, value)) in enumerate(others):
        if any(guard.meets(other) for other, _ in list(found.values())[position + 1 :]):
            guard &= _spells(m, key, name, node)
        if (remaining & guard) is not FALSE:
            options.append((remaining & guard, value))
        remaining &= ~guard
    return m.merge([*options, (remaining, last)])


def _spells(m: Machine, key: Value, name: str, node: ast.AST) -> Guard:
    """`args.model + "Trainer"` names `VitTrainer` just where other code finds `args.model == "Vit"`."""
    parts = key.operands if isinstance(key, Object) and is_joined_text(key) else ()
    unknown = [at for at, part in enumerate(parts) if not isinstance(constant(part), str)]
    if len(unknown) == 1:
        start, end = ("".join(map(constant, side)) for side in (parts[: unknown[0]], parts[unknown[0] + 1 :]))
        middle = name.removeprefix(start).removesuffix(end)
        if start + middle + end == name and middle.isidentifier():  # a number would not equal its digits
            return _spells(m, parts[unknown[0]], middle, node)
    return conditions.compare(m, "Eq", key, Const(name), node)


def left_to_the_user(key: Value, node: ast.AST) -> Object:
    """A key that may name any candidate, by whatever way it came."""
    chosen = operators.derived("entry", [key], node)
    chosen.is_option, chosen.is_lost = True, False
    return chosen


def naming_any_model(key: Value, node: ast.AST) -> Value:
    """Where models are looked up, a key that nothing explains is as open as an option."""
    is_open = all(getattr(each, "is_option", False) for _, each in alternatives(key))
    if is_open or any(text != ANY for _, text in readings(key)):
        return key
    chosen = left_to_the_user(key, node)
    chosen.hint = "model"
    return chosen


def _models_among(m: Machine, names: Callable[[], Iterable[str]]) -> list[str]:
    """Star imports bring a project's losses and datasets into the same namespace."""
    return [name for name in names() if m.library.may_be_a_model(name)]


def _is_unread_setting(key: Value) -> bool:
    """As `config.arch`, where the config was merged from several sources in ways that we lost."""
    options = [each for _, each in alternatives(key) if type(each) is Object and not each.operator]
    return (
        len(options) == len(alternatives(key))
        and any(each.is_lost or not each.is_option for each in options)
        and all(text == ANY for _, text in readings(key))
    )


def _are_alike(one: Value, other: Value) -> bool:
    return (type(one) is Unit) is (type(other) is Unit)


def _fitting(text: str, names: Iterable[str]) -> list[str]:
    start, *_, end = text.split(ANY)
    return [name for name in names if re.fullmatch(f"{re.escape(start)}.+{re.escape(end)}", name)]


def _room(m: Machine) -> int:
    """Picks within picks multiply, and those of a model's parts come by the dozen."""
    frame: Frame | None = m.frame
    while frame is not None:
        if frame.receiver is not None and m.library.is_layer(frame.receiver):
            return budgets.CANDIDATE_PARTS
        frame = frame.caller
    return max(budgets.CANDIDATES // 2 // m.forked, budgets.CANDIDATE_PARTS)
