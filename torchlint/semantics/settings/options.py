"""Command-line options: their defaults, the flags that cannot be switched off, and `--with-args`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from torchlint.interp import attributes, inspection, instances, names
from torchlint.knowledge import guesses
from torchlint.model.core.events import Stored, UnseenCall
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import Default, has_settings, readings
from torchlint.model.core.values import (
    NO,
    YES,
    Call,
    Class,
    Const,
    Function,
    Object,
    Sequence,
    Value,
    constant,
)
from torchlint.semantics.registry import function, method
from torchlint.semantics.state import TorchState
from torchlint.syntax.calls import last_name

_STORES = {"store_true": YES, "store_false": NO}
_TYPES: dict[str, Any] = {"builtins.int": int, "builtins.float": float, "builtins.str": str, "": str}
_NESTING = 6


class _Argument(NamedTuple):
    name: str
    flags: list[str]
    call: Call


@method(Object, "add_argument")
def _add_argument(s: TorchState, parser: Object, call: Call) -> Value:
    flags = [flag for value in call.args if isinstance(flag := constant(value), str)]
    named = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    name = constant(call.get(None, "dest")) or named.lstrip("-").replace("-", "_")
    s.memo.setdefault("arguments", []).append(_Argument(name, flags, call))
    return Object(call.node)


@method(Object, "set_defaults")
def _set_defaults(s: TorchState, parser: Object, call: Call) -> None:
    s.memo.setdefault("defaults", {}).update(call.keywords)
    if call.open_keywords:
        s.memo["any default"] = True


@method(Object, "parse_args", "parse_known_args")
def _parse_args(s: TorchState, parser: Object, call: Call) -> Value | None:
    arguments: list[_Argument] = s.memo.get("arguments", [])
    if not arguments or call.get(1, "namespace") is not None:
        return None
    options = Object(call.node)
    options.call, s.memo["parser", options] = call, parser
    defaults = {}
    for name, flags, added in arguments:
        choices = added.get(None, "choices")
        listed = (choices.plain() if isinstance(choices, Sequence) else None) or []
        default = s.memo.get("defaults", {}).get(name) or added.get(None, "default")
        known = all(isinstance(each, Const) for each in listed)
        defaults[name] = Default(constant(default, ...), tuple(map(constant, listed)) if known else ())
        is_off = constant(default) == 0 and guesses.DROPOUT_SWITCH.fits(name)
        if is_off and not s.m.imports.flags_in_use().isdisjoint(flags):
            defaults[name] = Default(..., ())  # the project's own command lines give it a rate
        if default is not None and has_settings(default):  # from a config, by way of `set_defaults`
            defaults[name] = Default(..., tuple(data for _, data in readings(default)))
    options.given = ((TRUE, defaults),)
    fixed = dict(_stuck(arguments))
    if s.m.is_exact and not call.values():
        fixed, s.m.took_defaults = dict(_by_default(s, arguments)), True
    if s.m.takes_settings and (passed := dict(_passed(arguments, s.m.script_arguments))):
        s.m.sight.rests_on_settings = True
        fixed |= passed
    options.attributes = {name: (TRUE, value, None) for name, value in fixed.items()} or None
    return options if call.name == "parse_args" else s.m.sequence(call.node, "tuple", [options, Object()])


@function("builtins.getattr")
def _undeclared(s: TorchState, call: Call) -> Value | None:
    """Helpers that several scripts share ask for options that this script's parser does not have."""
    if len(call.args) != 3 or not s.m.takes_settings or "any default" in s.memo:
        return None
    options, name, fallback = call.args[0], constant(call.args[1]), call.args[2]
    parser = s.memo.get(("parser", options))
    if parser is None or not isinstance(options, Object) or not isinstance(name, str):
        return None
    known = [*(each.name for each in s.memo["arguments"]), *s.memo.get("defaults", ())]
    known += options.attributes or ()
    if name in known or not all(isinstance(each, str) and each for each in known):
        return None
    if _may_have_more(s, parser, options):
        return None
    s.m.sight.rests_on_settings = True
    return fallback


def _may_have_more(s: TorchState, parser: Object, options: Object) -> bool:
    """The parser is not a plain new one, or unseen code got it, the options or their `vars`."""
    made = parser.call
    if made is None or made.name != "argparse.ArgumentParser":
        return True
    if made.open_keywords or "parents" in made.keywords:
        return True
    return not _handed_over(s).isdisjoint((parser, options))


def _handed_over(s: TorchState) -> set[Value | None]:
    """What unseen code got so far, or what was written to through a view. Each event is read once."""
    values: set[Value | None] = s.memo.setdefault("handed over", set())
    for event in s.m.events[s.memo.get("events read for options", 0) :]:
        if isinstance(event, UnseenCall):
            for each in (*event.call.values(), event.receiver):
                values.update((each, *getattr(each, "operands", ())))
        elif isinstance(event, Stored):
            values.update(getattr(event.holder, "operands", ()))
    s.memo["events read for options"] = len(s.m.events)
    return values


def _stuck(arguments: list[_Argument]) -> Iterator[tuple[str, Value]]:
    """As `store_true` with `default=True`, unless another flag, such as `--no-ema`, has the same name."""
    for name, _, call in arguments:
        stored = _STORES.get(constant(call.get(None, "action")))
        is_stuck = stored is not None and constant(call.get(None, "default")) is stored.value
        if stored and is_stuck and all(other.name != name or other.call is call for other in arguments):
            yield name, stored


def _by_default(s: TorchState, arguments: list[_Argument]) -> Iterator[tuple[str, Value]]:
    """Those that are declared once, and that no command line in the project is seen to pass."""
    if "any default" in s.memo:
        return
    in_use = s.flags_in_use()
    for name, _, call in (each for each in arguments if in_use.isdisjoint(each.flags)):
        stored = _STORES.get(constant(call.get(None, "action")))
        default = s.memo.get("defaults", {}).get(name) or call.get(None, "default")
        default = default or (stored and Const(not stored.value))
        kind = call.get(None, "type")
        if isinstance(constant(default), str) and kind is not None:  # argparse converts it
            default = None
            with suppress(ValueError, KeyError, TypeError):
                default = Const(_TYPES[getattr(kind, "name", "?")](constant(call.get(None, "default"))))
        is_alone = all(other.name != name or other.call.node is call.node for other in arguments)
        if default and is_alone and not constant(call.get(None, "required")) and not call.open_keywords:
            yield name, default


def _words(given: tuple[str, ...]) -> list[str]:
    return [part for word in given for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _passed(arguments: list[_Argument], given: tuple[str, ...]) -> Iterator[tuple[str, Value]]:
    words = _words(given)
    by_flag = {flag: argument for argument in arguments for flag in argument.flags}
    positional = [each for each in arguments if each.flags and not each.flags[0].startswith("-")]
    while words:
        word = words.pop(0)
        argument = by_flag.get(word) if word.startswith("-") else positional.pop(0) if positional else None
        if argument is None:
            continue
        action, kind = argument.call.get(None, "action"), argument.call.get(None, "type")
        if constant(action) in _STORES:
            yield argument.name, _STORES[constant(action)]
        elif constant(action, "store") == "store" and (words or word not in by_flag):
            text = words.pop(0) if word.startswith("-") else word
            if argument.call.get(None, "nargs") is None:
                with suppress(ValueError, KeyError):
                    yield argument.name, Const(_TYPES[getattr(kind, "name", "?") if kind else ""](text))


def defaults_of(s: TorchState, cls: Class, depth: int = _NESTING) -> dict[str, Any]:
    """The literal defaults of a dataclass, and of the dataclasses in it."""
    found: dict[str, Any] = {}
    for base in reversed(cls.mro):
        for statement in inspection.statements_in(base.definition.body):
            match statement:
                case ast.AnnAssign(ast.Name(name), _, value) | ast.Assign([ast.Name(name)], value):
                    found[name] = _default(s, base, name, value, depth)
    return found


def _default(s: TorchState, cls: Class, name: str, value: ast.expr | None, depth: int) -> Any:
    if isinstance(value, ast.Call) and last_name(value.func) == "field":
        value = next((each.value for each in value.keywords if (each.arg or "").startswith("default")), None)
    value = value.body if isinstance(value, ast.Lambda) else value
    maker = value.func if isinstance(value, ast.Call) else value
    inner = names.lookup(s.m, cls.scope.unit, maker.id) if isinstance(maker, ast.Name) else None
    if isinstance(inner, Class):
        return defaults_of(s, inner, depth - 1) if depth else ...
    with suppress(ValueError, TypeError):
        literal = ast.literal_eval(value) if value else ...
        return literal if name.startswith("_") or name == "defaults" else Default(literal)
    return ...


def of_dataclass(s: TorchState, cls: Class, options: Object) -> Object:
    """Options that a library fills in from the command line."""
    options.given = ((TRUE, defaults := defaults_of(s, cls)),)
    words = _words(s.m.script_arguments) if s.m.takes_settings else []
    for flag, text in pairwise(words):
        *outer, name = flag.lstrip("-").replace("-", "_").split(".")
        holder, inner = options, defaults
        for key in outer:
            holder, inner = attributes.part(holder, key, cls.definition), inner.get(key)  # type: ignore[assignment]
            inner = inner if isinstance(inner, dict) else {}
        kind = type(getattr(inner.get(name), "value", None))
        if flag.startswith("--") and kind in (int, float, str):
            with suppress(ValueError):
                holder.attributes = {**(holder.attributes or {}), name: (TRUE, Const(kind(text)), None)}
                s.m.sight.rests_on_settings = True
    return options


@function(
    "tyro.cli", "draccus.parse", "pyrallis.parse", "simple_parsing.parse", "omegaconf.OmegaConf.structured"
)
def _from_dataclass(s: TorchState, call: Call) -> Value | None:
    given = call.get(0, "config_class")
    cls = given if isinstance(given, Class) else getattr(given, "cls", None)
    if cls is None or cls.lookup("__init__") is not None:
        return None
    options = Object(call.node)
    options.call = call
    return _with_methods(s, cls, of_dataclass(s, cls, options), call)


def _with_methods(s: TorchState, cls: Class, options: Object, call: Call) -> Object:
    """A config that builds things, as `config.build_model()` does, is an instance with options for fields."""
    members = (entry[1] for base in cls.mro for entry in base.scope.names.values())
    has_methods = any(type(each) is Function and not each.name.startswith("__") for each in members)
    if not has_methods or not s.m.may_guess:
        return options
    s.m.sight.rests_on_settings = True
    config = instances.blank(s.m, cls, call.node)
    config.given, config.attributes = options.given, {}
    for name in instances.fields_of(cls):
        value, default = (
            attributes.read(s.m, options, name, call.node),
            instances.default_of(s.m, cls, name, call),
        )
        if isinstance(default, (Class, Function)):
            value = default
        elif isinstance(default, Object) and default.cls is not None and isinstance(value, Object):
            value = _with_methods(s, default.cls, value, call) if default.cls is not cls else value
        config.attributes[name] = (TRUE, value, None)
    return config
