"""The folders that a file adds to `sys.path`, worked out without running it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from torchlint.syntax.source import Source
from torchlint.syntax.vocabulary import MENTIONS_SYS_PATH

_MAX_STEPS = 2000
_MAX_NESTING = 30
_MAX_CHOICES = 16
_MAX_PATH_LENGTH = 4096
_PATH_TYPES = frozenset(f"pathlib.{name}" for name in ("Path", "PurePath", "PosixPath", "PurePosixPath"))
_CONSTANTS = {
    f"{module}.{name}": value
    for module in ("os", "os.path")
    for name, value in (("pardir", ".."), ("curdir", "."), ("sep", "/"))
}


class Addition(NamedTuple):
    folder: str
    first: bool
    """Whether it goes in front of the script's own folder."""


def additions(source: Source, file: str, working_folder: str) -> list[Addition]:
    """In source order, whatever their conditions. `file` is the absolute path of the source."""
    if not any(word in source.text for word in MENTIONS_SYS_PATH):
        return []
    evaluator = _Evaluator(source, file, working_folder)
    return [
        Addition(evaluator.absolute(path.replace("\\", "/")), first)
        for expression, first in sorted(_added(source), key=lambda added: added[0].lineno)
        for path in evaluator.values(expression)
    ]


def _added(source: Source) -> Iterator[tuple[ast.expr, bool]]:
    def is_sys_path(node: ast.expr) -> bool:
        return source.qualified_name(node) in ("sys.path", "os.sys.path")

    for call in source.nodes(ast.Call):
        if not call.args:
            continue
        if isinstance(call.func, ast.Attribute) and is_sys_path(call.func.value):
            if call.func.attr in ("insert", "append", "extend"):
                yield call.args[-1], call.func.attr == "insert"
        elif source.qualified_name(call.func) == "site.addsitedir":
            yield call.args[0], False
    for update in source.nodes(ast.AugAssign):
        if is_sys_path(update.target):
            yield update.value, False
    for assignment in source.nodes(ast.Assign):
        match assignment.targets[0], assignment.value:
            case ast.Subscript(value=target), value if is_sys_path(target):
                yield value, True
            case target, ast.BinOp(left=left, right=right) if is_sys_path(target):
                yield (left, True) if is_sys_path(right) else (right, False)
            case target, ast.List() as value if is_sys_path(target):
                yield value, True


class _Evaluator:
    """Gives every string that an expression may be. A list stands for each of its items."""

    def __init__(self, source: Source, file: str, working_folder: str) -> None:
        self._source = source
        self._file = file
        self._working_folder = working_folder
        self._steps = 0
        self._nesting = 0

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._working_folder, path))

    def values(self, node: ast.expr) -> list[str]:
        self._steps += 1
        if self._steps > _MAX_STEPS or self._nesting > _MAX_NESTING:
            return []
        self._nesting += 1
        values = dict.fromkeys(value for value in self._evaluate(node) if len(value) < _MAX_PATH_LENGTH)
        self._nesting -= 1
        return list(values)[:_MAX_CHOICES]

    def _evaluate(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.Name(id="__file__"):
                return [self._file]
            case ast.Name() | ast.Attribute() if (name := self._source.qualified_name(node)) in _CONSTANTS:
                return [_CONSTANTS[name or ""]]
            case ast.Name():
                return self._variable(node)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value for item in items for value in self.values(item)]
            case ast.IfExp(body=body, orelse=orelse):
                return self.values(body) + self.values(orelse)
            case ast.FormattedValue(value=value):
                return self.values(value)
            case ast.JoinedStr(values=parts):
                return ["".join(choice) for choice in self._choices(parts)]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return ["".join(choice) for choice in self._choices([left, right])]
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._joined([left, right])
            case ast.BinOp(left=left, op=ast.Mod(), right=right):
                return [form.replace("%s", value) for form, value in self._choices([left, right])]
            case ast.Attribute(value=value, attr="parent"):
                return self._parents(value, 1)
            case ast.Attribute(value=ast.Name(), attr=name):
                return self._class_attribute(name)
            case ast.Subscript(value=value, slice=ast.Constant(value=int(position))):
                return self._item(value, position)
            case ast.Call():
                return self._call(node)
        return []

    def _item(self, sequence: ast.expr, position: int) -> list[str]:
        match sequence:
            case ast.Attribute(value=path, attr="parents") if position < _MAX_NESTING:
                return self._parents(path, position + 1)
            case ast.Call(func=function, args=[path]) if position == 0:
                if self._source.qualified_name(function) == "os.path.split":
                    return [os.path.dirname(value) for value in self.values(path)]
        if position != 0:
            return []
        known = {"sys.path": [os.path.dirname(self._file)], "sys.argv": [self._file]}
        return known.get(self._source.qualified_name(sequence) or "", [])

    def _call(self, call: ast.Call) -> list[str]:
        name = self._source.qualified_name(call.func)
        if name in ("os.getcwd", "pathlib.Path.cwd"):
            return [self._working_folder]
        if name == "os.path.join" or name in _PATH_TYPES:
            return self._joined(call.args)
        match name, call.args, call.func:
            case "os.path.dirname", [path], _:
                return [os.path.dirname(value) for value in self.values(path)]
            case "os.path.abspath" | "os.path.realpath" | "os.path.relpath", [path, *_], _:
                return [self.absolute(value) for value in self.values(path)]
            case "os.path.normpath", [path], _:
                return [os.path.normpath(value) for value in self.values(path)]
            case "builtins.str" | "os.fspath" | "os.path.expanduser", [path], _:
                return self.values(path)
            case "inspect.getfile" | "inspect.getsourcefile", [ast.Call() | ast.Lambda()], _:
                return [self._file]
            case _, _, ast.Attribute(value=path, attr="resolve" | "absolute"):
                return [self.absolute(value) for value in self.values(path)]
            case _, _, ast.Attribute(value=path, attr="as_posix" | "expanduser" | "__str__"):
                return self.values(path)
            case _, parts, ast.Attribute(value=path, attr="joinpath"):
                return self._joined([path, *parts])
            case _, [part], ast.Attribute(value=template, attr="format"):
                return [form.replace("{}", value) for form, value in self._choices([template, part])]
        return []

    def _variable(self, name: ast.Name) -> list[str]:
        binders = self._source.binders(name.id, name)
        here = self._source.statement(name).lineno
        earlier = [binder for binder in binders if self._source.index.start(binder)[0] < here]
        if not binders:
            return []
        binder = earlier[-1] if earlier else binders[0]
        match self._source.parent(binder):
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.For(iter=value):
                return self.values(value)
            case ast.arguments() as parameters if isinstance(binder, ast.arg):
                return [
                    value for given in self._arguments(binder, parameters) for value in self.values(given)
                ]
        return []

    def _class_attribute(self, name: str) -> list[str]:
        """As `cfg.root_dir`, where the file's own class of settings has a `root_dir`."""
        targets = (each for each in self._source.named([name]) if isinstance(each, ast.Name))
        for assignment in map(self._source.parent, targets):
            if isinstance(assignment, ast.Assign) and isinstance(
                self._source.parent(assignment), ast.ClassDef
            ):
                return self.values(assignment.value)
        return []

    def _arguments(self, parameter: ast.arg, parameters: ast.arguments) -> Iterator[ast.expr]:
        """What the file's own calls pass to a helper such as `add_path`."""
        function = self._source.parent(parameters)
        if not isinstance(function, ast.FunctionDef):
            return
        for call in self._source.nodes(ast.Call):
            if isinstance(call.func, ast.Name) and call.func.id == function.name:
                names = (each.arg for each in parameters.args)
                given: Mapping[str | None, ast.expr] = {
                    **dict(zip(names, call.args, strict=False)),
                    **{keyword.arg: keyword.value for keyword in call.keywords},
                }
                if parameter.arg in given:
                    yield given[parameter.arg]

    def _parents(self, path: ast.expr, levels: int) -> list[str]:
        return [self.absolute(os.path.join(value, *[".."] * levels)) for value in self.values(path)]

    def _joined(self, parts: Sequence[ast.expr]) -> list[str]:
        return [os.path.join("", *choice) for choice in self._choices(parts)]

    def _choices(self, parts: Sequence[ast.expr]) -> list[tuple[str, ...]]:
        return list(islice(product(*map(self.values, parts)), _MAX_CHOICES))
