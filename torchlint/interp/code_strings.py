"""Code that a script puts together as text, for `eval` and `exec`."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, escapes, names, namespaces, operators, picks
from torchlint.model.core.settings import ANY, readings
from torchlint.model.core.values import Call, Class, Const, Object, Scope, Unit, Value, constant
from torchlint.project import closure

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine
    from torchlint.syntax.source import Source

_DOTTED = rf"[\w.{ANY}]+"
_CALL = re.compile(rf"{_DOTTED}\([^()]*\)")
_ANY_CALLEE = re.compile(rf"(?<!\w){ANY}\(")
_IMPORT = re.compile(rf"from {_DOTTED} import (\w+)(?: as (\w+))?")


def evaluate(m: Machine, text: Value, call: Call) -> Value | None:
    """A name, or a call of one with arguments that we take for unknown."""
    if not m.may_guess or not _CALL.fullmatch(str(readings(text)[-1][1])):
        return _evaluate_name(m, text, call.node)
    callee = _evaluate_name(m, _piece(text, "(", 0, call.node), call.node, is_called=True)
    if callee is None:
        release_named(m, text, call)
        return None
    inner = call.with_args([], {})
    if not str(readings(text)[-1][1]).endswith("()"):
        inner.open_args = inner.open_keywords = True
        _release(m, _words(_piece(text, "(", 1, call.node)), call)
    return calls.invoke(m, callee, inner)


def run_import(m: Machine, text: Value, node: ast.AST) -> bool:
    """`exec(f"from nets.{name} import Net")`, which binds a name only at the top level of a file."""
    spelled = _IMPORT.fullmatch(str(readings(text)[-1][1]))
    if spelled is None or not m.may_guess or m.frame.scope.parent is not None:
        return False
    module = namespaces.import_by_name(m, _piece(text, " ", 1, node), None, node)
    if module is not None:
        m.sight.rests_on_settings = True
        names.bind(m, spelled[2] or spelled[1], attributes.read(m, module, spelled[1], node))
    return module is not None


def _piece(text: Value, separator: str, position: int, node: ast.AST) -> Value:
    if isinstance(whole := constant(text), str):
        return Const(whole.split(separator)[position])
    return attributes.part(operators.derived("split", [text, Const(separator)], node), (position,), node)


def release_named(m: Machine, code: Value, call: Call) -> None:
    """Code in a string may do anything to the variables whose names it spells, also in part."""
    is_any_callee = any(_ANY_CALLEE.search(str(text)) for _, text in readings(code))
    call.inner_names = None if is_any_callee else _words(code)
    _release(m, _words(code), call)


def _words(code: Value) -> set[str]:
    texts = (text for _, text in readings(code) if isinstance(text, str))
    return {word for text in texts for word in re.findall(rf"(?:\w|{ANY})+", text) if word.strip(ANY)}


def _release(m: Machine, words: set[str], call: Call) -> None:
    spelled = re.compile("|".join(re.sub(f"{ANY}+", r"\\w*", word) for word in words))
    scope: Scope | None = m.frame.scope
    while scope is not None:
        for name, entry in list(scope.names.items()):
            if spelled.fullmatch(str(name)) and isinstance(value := m.read(entry), Value):
                escapes.escape(m, value, call)
        scope = scope.parent


def _evaluate_name(m: Machine, text: Value, node: ast.AST, is_called: bool = False) -> Value | None:
    """`eval(name)`, for a plain or dotted name."""
    unit, pattern = m.frame.scope.unit, str(readings(text)[-1][1])

    def find(dotted: str) -> Value | None:
        first, *rest = dotted.split(".")
        found = namespaces.defined(m, unit, first) if all(map(str.isidentifier, rest)) else None
        for name in rest:
            found = found and attributes.read(m, found, name, node)
        return found

    def offered() -> list[str]:
        if pattern == f"{ANY}.{ANY}":
            is_model = any(map(m.library.names_a_model, getattr(text, "operands", ())))
            files = filter(m.library.may_be_a_model, _listed_files(m, unit) if is_model else ())
            twice = (f"{name}.{name}" for name in files)
            return [each for each in twice if type(cls := find(each)) is Class and cls.lookup("forward")]
        prefix = pattern.partition(ANY)[0].rpartition(".")[0]
        holder = find(prefix) if prefix else unit
        return (
            [f"{prefix}.{name}".lstrip(".") for name in namespaces.offered_by(m, holder)]
            if type(holder) is Unit
            else []
        )

    variable, _, member = pattern.partition(".")
    if m.takes_settings and member.replace(ANY, "").isidentifier() and names.is_local(m, variable):
        return _of_a_local(m, names.load(m, variable, node), member, text, node)
    if isinstance(constant(text), str):
        m.sight.rests_on_settings |= m.takes_settings
        return find(constant(text)) if m.takes_settings else None
    file, _, inside = pattern.partition(".")
    may_build = not is_called and file != inside and _is_used_as_an_instance(m.frame.source, node)
    return None if may_build else picks.pick(m, text, node, offered, find)


def _of_a_local(m: Machine, holder: Value, member: str, text: Value, node: ast.AST) -> Value | None:
    """As `eval("self.layer%d" % number)`."""
    if not isinstance(holder, Object) or holder.cls is None:
        return None
    m.sight.rests_on_settings = True
    return (
        namespaces.numbered(m, holder, member, text, node)
        if ANY in member
        else attributes.read(m, holder, member, node)
    )


def _listed_files(m: Machine, unit: Unit) -> list[str]:
    """Those that its star imports bring in, each of which holds a class of its own name."""
    packages = (star for star in names.star_imports(m, unit) if type(star) is Unit)
    listing = (each.location for each in packages if names.lists_its_files(each) and each.location)
    return [name for location in listing for name in closure.submodules(m.imports, location)]


def _is_used_as_an_instance(source: Source, node: ast.AST) -> bool:
    """As in `net = eval(text)` and then `net.to(device)`: the text builds something, like `"Net(4)"`."""
    match source.parent(node):
        case ast.Assign([ast.Name(name)]) as binding:
            later = (each for each in source.named([name]) if each.lineno > (binding.end_lineno or 0))
            node = min((each for each in later if type(each) is ast.Name), key=source.span, default=binding)
    user = source.parent(node)
    return isinstance(user, ast.Attribute) and not user.attr[0].isupper()  # a class is taken from a module
