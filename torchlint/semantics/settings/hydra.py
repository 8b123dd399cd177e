"""Hydra: the config that `hydra.main` composes, and what `instantiate` builds from one."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from torchlint.interp import attributes, calls, containers, items, namespaces
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY, has_settings, readings, settled
from torchlint.model.core.values import Bound, Call, Class, Const, Function, Mapping, Object, Value, constant
from torchlint.project import hydra_configs
from torchlint.project.hydra_configs import RawConfig
from torchlint.semantics.registry import entry_wrapper, function, interceptor, method
from torchlint.semantics.settings import config_files, options
from torchlint.semantics.state import TorchState

_NESTING = 12
_SPECIAL = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")


def _main_decorator(function: Function) -> Call | None:
    made = (getattr(decorator, "call", None) for decorator in function.decorators or ())
    return next((call for call in made if call is not None and call.name == "hydra.main"), None)


@interceptor
def _call_main(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> None:
    if function.decorators and not call.args and (main := _main_decorator(function)):
        call.args = [_compose(s, main, main.get(1, "config_name"), Object(main.node))]


@entry_wrapper
def _enter_main(
    s: TorchState, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
) -> None:
    config = next(iter(call.keywords.values()), None)
    if isinstance(config, Object) and (main := _main_decorator(function)):
        _compose(s, main, main.get(1, "config_name"), config)


@function("hydra.initialize")
def _initialize(s: TorchState, call: Call) -> None:
    s.memo["hydra"] = call


@function("hydra.compose")
def _compose_by_hand(s: TorchState, call: Call) -> Value | None:
    if "hydra" not in s.memo:
        return None
    listed = (constant(item, "") for _, item in getattr(call.get(1, "overrides"), "items", ()))
    return _compose(
        s, s.memo["hydra"], call.get(0, "config_name"), Object(call.node), tuple(map(str, listed))
    )


@method(Object, "store")
def _store(s: TorchState, store: Object, call: Call) -> None:
    """Of the `ConfigStore`."""
    name, node, group = constant(call.get(0, "name")), call.get(1, "node"), constant(call.get(2, "group"))
    cls = node if isinstance(node, Class) else getattr(node, "cls", None)
    if cls is not None and isinstance(name, str):
        s.memo.setdefault("config store", {})[f"{group}/{name}" if group else name] = options.defaults_of(
            s, cls
        )


def _compose(
    s: TorchState, main: Call, name: Value | None, config: Object, more: tuple[str, ...] = ()
) -> Object:
    """With the defaults, and with each other option of each group."""
    m, file = s.m, s.m.imports.file_of(main.site.source)
    path = settled(main.get(0, "config_path") or Const(""), ANY) or ""
    if not m.takes_settings or file is None or not isinstance(path, str) or ANY in path:
        return config
    folder = os.path.normpath(os.path.join(os.path.dirname(file), path))
    read, offered = partial(_read, s, folder, main), partial(_offered, s, folder)
    words = (*more, *m.script_arguments)
    given = hydra_configs.overrides_in(words)
    choices = {key: value for key, value in given.items() if "." not in key and offered(key)}
    values = {key: value for key, value in given.items() if key not in choices}
    primary = _primary(words) or settled(name)
    primaries = [primary] if isinstance(primary, str) else offered("")[: config_files.MOST_VARIANTS]
    found = [hydra_configs.compose(read, each, choices, values) for each in primaries]
    others = [
        (position, group, option)
        for group, chosen in (found[0].groups.items() if len(found) == 1 else ())
        for position, option in enumerate(offered(group))
        if group not in choices and option != chosen and _names_code(read(f"{group}/{option}"))
    ]
    for _, group, option in sorted(others)[: config_files.MOST_VARIANTS * s.tries_other_settings]:
        found.append(hydra_configs.compose(read, primaries[0], {**choices, group: option}, values))
    if found:
        config.given = config_files.one_of(s, [each.data for each in found], main)
    for key, text in values.items():
        _fix(s, config, key.split("."), hydra_configs.parse_value(text), main)
    return config


def _primary(words: tuple[str, ...]) -> str | None:
    split = [part for word in words for part in word.split("=", 1)]
    return next((name for flag, name in pairwise(split) if flag in ("--config-name", "-cn")), None)


def _names_code(stored: RawConfig | None) -> bool:
    """An option that only sets numbers leads to nothing new."""

    def has_text(data: Any, depth: int) -> bool:
        inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
        return isinstance(data, str) or (depth > 0 and any(has_text(each, depth - 1) for each in inner))

    return stored is not None and has_text(stored.data, 4)


def _read(s: TorchState, folder: str, main: Call, name: str) -> RawConfig | None:
    paths = (os.path.normpath(os.path.join(folder, name + suffix)) for suffix in (".yaml", ".yml"))
    root = os.path.join(s.m.imports.working_folders()[-1], "")
    path = next((path for path in paths if path.startswith(root) and s.m.imports.is_file(path)), None)
    if path is None:
        stored = s.memo.get("config store", {}).get(name)
        return None if stored is None else RawConfig(stored)
    if ("config", path) not in s.memo:
        s.memo["config", path] = RawConfig(config_files.read(s, path, main), s.m.imports.config(path).package)
    found: RawConfig = s.memo["config", path]
    return found


def _offered(s: TorchState, folder: str, group: str) -> list[str]:
    listed = s.m.imports.listing(os.path.normpath(os.path.join(folder, group)), r"\.ya?ml$")
    stored = (os.path.split(name) for name in s.memo.get("config store", ()))
    return [
        *sorted(os.path.splitext(name)[0] for name in listed),
        *(name for its_group, name in stored if its_group == group),
    ]


def _fix(s: TorchState, config: Object, keys: list[str], value: Any, main: Call) -> None:
    """What the command line gives is a constant."""
    if len(keys) > 1:
        for key in (keys[0], (keys[0],)):
            _fix(s, attributes.part(config, key, main.node), keys[1:], value, main)
    elif not isinstance(value, (list, dict)) and value is not ...:
        s.m.sight.rests_on_settings = True
        entry = TRUE, Const(value), None
        config.attributes = {**(config.attributes or {}), keys[0]: entry, (keys[0],): entry}


@function("hydra.utils.get_class", "hydra.utils.get_method", "hydra.utils.get_object", "pydoc.locate")
def _get_class(s: TorchState, call: Call) -> Value | None:
    path = call.get(0, "path")
    return path and namespaces.locate(s.m, path, call.node)


@function("hydra.utils.instantiate", "hydra.utils.call")
def _instantiate(s: TorchState, call: Call) -> Value | None:
    config = call.get(0, "config")
    if config is None or not s.m.takes_settings:
        return None
    rest = _passed_on(
        call, call.args[1:], {key: each for key, each in call.keywords.items() if key != "config"}
    )
    return s.m.fork(config, lambda one: _build(s, one, rest, _NESTING) or calls.unseen(s.m, call, None))


def _passed_on(call: Call, args: list[Value], keywords: dict[str, Value]) -> Call:
    """With the keywords that only some paths give."""
    made = call.with_args(args, keywords)
    made.open_keywords, made.optional = bool(call.optional), call.optional
    return made


def _build(s: TorchState, config: Value, call: Call, depth: int) -> Value | None:
    """None if there is nothing to build in it."""
    m = s.m
    if not depth or not (type(config) is Mapping or has_settings(config)):
        return None

    def entry(key: Any) -> Value:
        return call.keywords.get(key) or items.read(m, config, Const(key), call.node)

    def keys() -> list[Any]:
        written = [
            key[0] if isinstance(key, tuple) else key for key in getattr(config, "attributes", None) or ()
        ]
        found = [*getattr(config, "entries", ()), *written]
        for guard, data in readings(config):
            if guard.meets(m.path) and isinstance(data, (dict, list)):
                found += data if isinstance(data, dict) else range(len(data))
        return [key for key in dict.fromkeys(found) if isinstance(key, (str, int))]

    def part(key: Any) -> Value:
        stored = (
            m.read(table[key]) if (table := getattr(config, "attributes", None)) and key in table else None
        )
        if stored is not None or settled(entry("_recursive_")) is False:
            return stored or entry(key)
        return _build(s, entry(key), call.with_args([], {}), depth - 1) or entry(key)

    def make(target: Value) -> Value:
        given = {
            key: part(key)
            for key in keys()
            if isinstance(key, str) and key not in (*_SPECIAL, *call.keywords)
        }
        given |= {key: value for key, value in call.keywords.items() if key not in _SPECIAL}
        listed = entry("_args_")
        count = len(data) if isinstance(data := settled(listed), list) and not call.args else 0
        args = call.args or [items.read(m, listed, Const(position), call.node) for position in range(count)]
        args = (
            [_build(s, each, call.with_args([], {}), depth - 1) or each for each in args] if count else args
        )
        if settled(entry("_partial_")) is True:
            return Bound(target, args, given)
        return calls.invoke(m, target, _passed_on(call, args, given))

    if "_target_" in (*keys(), *call.keywords):
        target = namespaces.locate(m, entry("_target_"), call.node)
        return target and m.fork(target, make)
    if not any(_holds_a_target(data, depth) for guard, data in readings(config) if guard.meets(m.path)):
        return None
    if all(isinstance(key, int) for key in keys()):
        return m.sequence(call.node, "list", [part(key) for key in keys()])
    made = containers.new_mapping(m, call.node)
    made.entries = {key: (TRUE, part(key), None) for key in keys()}
    made.attributes = dict(made.entries)
    return made


def _holds_a_target(data: Any, depth: int) -> bool:
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    is_one = isinstance(data, dict) and "_target_" in data
    return is_one or any(_holds_a_target(each, depth // 2) for each in inner if depth)
