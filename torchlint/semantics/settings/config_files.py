"""Config files that a script loads, and the wrappers that it puts around them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeGuard

from torchlint.interp import attributes, calls, conditions
from torchlint.knowledge import guesses
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY, has_settings, readings
from torchlint.model.core.values import NONE, Call, Class, Const, External, Function, Object, Sequence, Value
from torchlint.project.config_files import SUFFIXES
from torchlint.project.disk import FOLDER
from torchlint.project.interpolation import interpolated, merged
from torchlint.semantics.registry import constructor, function, interceptor, observer_of, unseen
from torchlint.semantics.state import TorchState

MOST_VARIANTS = 24
_FOLDER_DEPTH = 4
_YAML = (".yaml", ".yml")
_LOADERS = {
    **dict.fromkeys(("yaml.load", "yaml.safe_load", "yaml.full_load", "omegaconf.OmegaConf.load"), _YAML),
    **dict.fromkeys(("ruamel.yaml.load", "ruamel.yaml.safe_load", "ruamel_yaml.load"), _YAML),
    **dict.fromkeys(("json.load", "json.loads"), (".json",)),
    **dict.fromkeys(("tomllib.load", "tomli.load", "toml.load", "tomllib.loads"), (".toml",)),
}


def one_of(s: TorchState, variants: list[Any], call: Call) -> Options[Any]:
    """The user runs the script with any one of them."""
    which = Object(call.node)
    which.is_option = True
    tests = [conditions.compare(s.m, "Eq", which, Const(n), call.node) for n in range(1, len(variants))]
    first = reduce(lambda rest, test: rest & ~test, tests, TRUE)
    return list(zip([first, *tests], variants, strict=True))


def read(s: TorchState, path: str, call: Call) -> Any:
    """None for one that does not parse, which costs only what it would have told."""
    config = s.m.imports.config(path)
    if config.error:
        s.m.lose_sight(call.site, "config", f"{os.path.basename(path)} cannot be read: {config.error}")
    return config.data


@function(*_LOADERS)
def _load(s: TorchState, call: Call) -> Value | None:
    file = call.get(0, "stream", "file_", "fp")
    if file is None or not s.m.takes_settings or not s.m.trains:
        return None
    named = [(guard, text) for guard, text in readings(file) if isinstance(text, str)]
    found = [(guard, path) for guard, text in named if (path := _existing(s, text))]
    found = [(guard, path) for guard, path in found if not _is_unreadable_data(s, path)]
    variants: Options[Any] = [(guard, read(s, path, call)) for guard, path in found[:MOST_VARIANTS]]
    if not found and _is_named_by_the_user(file):
        held = (s.m.imports.config(path).data for path in _configs_of_the_project(s, _LOADERS[call.name]))
        candidates = [
            data for data, _ in zip(held, range(MOST_VARIANTS), strict=False) if isinstance(data, dict)
        ]
        variants = one_of(s, candidates, call) if candidates else []
    if not variants:
        return None
    config = calls.unseen(s.m, call, None)
    resolve = interpolated if call.name.startswith("omegaconf") else lambda data: data
    config.given = [(guard, resolve(data)) for guard, data in variants]
    return config


def _is_unreadable_data(s: TorchState, path: str) -> bool:
    """Annotations and vocabularies come as JSON too, and hide no setting."""
    name = os.path.relpath(path, s.m.imports.working_folders()[-1])
    is_data = path.endswith(".json") and not guesses.CONFIG_FILE.fits(name)
    return is_data and bool(s.m.imports.config(path).error)


def _existing(s: TorchState, text: str) -> str | None:
    """Only in the project."""
    folders = s.m.imports.working_folders()
    if ANY in text or not text.endswith(SUFFIXES) or not folders:
        return None
    paths = (os.path.normpath(os.path.join(folder, text)) for folder in folders)
    root = os.path.join(folders[-1], "")
    return next((path for path in paths if path.startswith(root) and s.m.imports.is_file(path)), None)


def _is_named_by_the_user(file: Value) -> bool:
    while isinstance(file, Object):
        if file.is_option and guesses.CONFIG_FILE.fits(file.hint):
            return True
        given = file.call.args if file.call is not None else file.operands
        file = next((each for each in reversed(given) if type(each) is Object), Const(None))
    return False


def _configs_of_the_project(s: TorchState, suffixes: tuple[str, ...]) -> Iterator[str]:
    def within(folder: str, depth: int) -> Iterator[str]:
        wanted = r"/$|\.(ya?ml|json|toml)$" if depth else f"{guesses.CONFIG_FOLDER.pattern}.*/$"
        for name, kind in s.m.imports.listing(folder, wanted).items():
            path = os.path.join(folder, name)
            if kind == FOLDER and depth < _FOLDER_DEPTH:
                yield from within(path, depth + 1)
            elif name.endswith(suffixes):
                yield path

    for folder in s.m.imports.working_folders():
        yield from within(folder, 0)


@unseen
def _wrapped(s: TorchState, call: Call, receiver: Value | None, result: Object) -> None:
    """As `EasyDict(config)`, `OmegaConf.merge(base, more)` and `config.copy()`."""
    if not guesses.CONFIG_WRAPPER.fits(call.name):
        return
    given = [receiver] if receiver is not None and type(receiver) is not External else call.values()
    if call.spread is not None:
        given = [*(each for _, each in call.spread[1].items), *given]
    parts = [readings(value) for value in given if has_settings(value)]
    if len(parts) > 1 and call.name.endswith("merge"):
        parts = [
            [(guard, reduce(merged, [data, *(each[0][1] for each in parts[1:])])) for guard, data in parts[0]]
        ]
    if len(parts) == 1:
        result.given = parts[0]
    elif call.name.endswith("CfgNode"):
        result.given = ((TRUE, {}),)


@constructor
def _own_dict(
    s: TorchState, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]
) -> bool:
    """A project's own dict with attributes."""
    if call.args and has_settings(call.args[0]) and any(base.endswith("ict") for base in cls.unseen_bases):
        instance.given = readings(call.args[0])
    return False


@interceptor
def _converted(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    """`dict2namespace(config)` recurses through the whole file, and changes only how entries are spelled."""
    if not s.m.takes_settings or len(call.args) != 1 or not guesses.CONFIG_CONVERTER.fits(function.name):
        return None
    given = [option for _, option in s.m.options(call.args[0])]
    if not all(type(each) is Object and each.role is None and each.cls is None for each in given):
        return None
    s.m.sight.rests_on_settings = True
    return call.args[0]


@observer_of("method", Object, "merge_from_file", "merge_from_list", "merge_from_other_cfg")
def _overridden(s: TorchState, config: Object, call: Call) -> None:
    """What the script has put into a yacs config, at any depth, was only its defaults."""
    pending = [config]
    for holder in pending:
        for name, entry in list((holder.attributes or {}).items()):
            held = [option for _, option in s.m.options(s.m.read(entry) or NONE)]
            if any(isinstance(each, (Const, Sequence)) for each in held):
                attributes.put(s.m, holder, name, attributes.part(holder, name, call.node), call.node)
            pending += [each for each in held if _is_section(each) and each not in pending]


def _is_section(value: Value) -> TypeGuard[Object]:
    return isinstance(value, Object) and value.call is not None and value.call.name.endswith("CfgNode")
