"""The builtins that reach things by name, such as `getattr`, `eval` and `import_module`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, code_strings, conditions, names, namespaces, operators
from torchlint.interp.known_calls import function
from torchlint.model.core.settings import ANY, readings
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Object,
    Unit,
    Value,
    constant,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


@function("vars")
def _vars(m: Machine, call: Call) -> Value | None:
    """Settings read as items are the same settings as when read as attributes."""
    holder = call.get(0)
    if holder is None:
        return namespaces.local_variables(m, call.node)
    if not isinstance(holder, Object) or holder.role is not None or holder.cls is not None:
        return None
    return namespaces.view_of(holder, call.node)


@function("dir")
def _dir(m: Machine, call: Call) -> Value | None:
    if not m.takes_settings or len(call.args) != 1:
        return None
    is_module = any(type(each) is Unit for _, each in m.options(call.args[0]))
    return namespaces.any_name_in(m, call.node, call.args[0]) if is_module else Object(call.node)


@function("inspect.getmembers")
def _getmembers(m: Machine, call: Call) -> Value | None:
    return namespaces.members_of(m, call.args[0], call.node) if call.args else None


@function("locals")
def _locals(m: Machine, call: Call) -> Value:
    return namespaces.local_variables(m, call.node)


@function("globals")
def _globals(m: Machine, call: Call) -> Value:
    return namespaces.view_of(m.frame.scope.unit, call.node)


@function("eval")
def _eval(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 1:
        return None
    return m.fork(
        call.args[0], lambda text: code_strings.evaluate(m, text, call) or calls.unseen(m, call, None)
    )


@function("exec")
def _exec(m: Machine, call: Call) -> Value | None:
    if len(call.args) == 1 and code_strings.run_import(m, call.args[0], call.node):
        return NONE
    if m.frame.scope.parent is None:
        namespaces.open_to_overrides(m, m.frame.scope.unit)
    for text in call.args[:1]:
        code_strings.release_named(m, text, call)
    return None


@function("importlib.import_module", "__import__")
def _import(m: Machine, call: Call) -> Value | None:
    name = call.get(0, "name")
    is_whole = (
        call.name.startswith("importlib") or call.get(3, "fromlist") or "." not in str(constant(name, "."))
    )
    if name is None or not is_whole:
        return None
    package = call.get(1, "package")
    return m.fork(
        name, lambda one: namespaces.import_by_name(m, one, package, call.node) or calls.unseen(m, call, None)
    )


@function("importlib.reload")
def _reload(m: Machine, call: Call) -> Value | None:
    return call.get(0)


@function("getattr")
def _getattr(m: Machine, call: Call) -> Value | None:
    if len(call.args) < 2:
        return None

    def named(holder: Value, name: Value) -> Value:
        if isinstance(holder, Object) and holder.attributes and name in holder.attributes:
            return m.read(holder.attributes[name]) or Object(call.node)
        is_absent = type(holder) is Unit and all(
            isinstance(text, str) and ANY not in text and not names.find_member(m, holder, text)
            for _, text in readings(name)
        )
        if is_absent and len(call.args) > 2 and m.takes_settings:
            m.sight.rests_on_settings = True
            return call.args[2]
        if (known := namespaces.attribute(m, holder, name, call.node)) is not None:
            return known
        found = operators.derived("getattr", [holder, name], call.node)
        if isinstance(holder, Object):
            found.owner = holder
        return found

    holder, name = call.args[:2]
    if (
        type(holder) is Choice
        and all(type(option) is Unit for _, option in holder.options)
        and not constant(name)
    ):
        return m.fork(holder, lambda unit: m.fork(name, partial(named, unit)))
    return m.fork(name, partial(named, holder))


@function("setattr")
def _setattr(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 3:
        return None
    holder, name, value = call.args
    if isinstance(constant(name), str):
        attributes.write(m, holder, constant(name), value, call.node)
    elif isinstance(holder, Object):
        if _is_any_entry(name) and value.role is None and type(holder) is not Unit:
            namespaces.open_to_overrides(m, holder)
        # A name that we cannot read gets a stand-in, which is not for messages.
        m.library.set_attribute(holder, f"<{id(name)}>", value, call.node)
        attributes.put(m, holder, name, value, call.node)
    return NONE


def _is_any_entry(name: Value) -> bool:
    """As `key` is in `for key, value in config.items()`, and `f"layer{i}"` is not."""
    return type(name) is Object and (name.owner or name).operator == "element"


@function("hasattr", "callable")
def _hasattr(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    name = constant(call.get(1), ...) if len(call.args) > 1 else "__call__"

    def check(holder: Value) -> Value:
        if not isinstance(holder, Object):
            return Const(name is not ... and isinstance(holder, Const) and hasattr(holder.value, str(name)))
        if holder.finish is not None:
            holder.finish("")
        entry = holder.attributes.get(name) if holder.attributes else None
        present = (entry is not None and m.path.implies(entry[0])) or (holder.cls and holder.cls.lookup(name))
        if present or (name == "__call__" and isinstance(holder, (Function, Class, Bound))):
            return Const(True)
        flag = Object(call.node)
        flag.builtin, flag.operator, flag.operands = "bool", "hasattr", (holder, *call.args[1:])
        flag.truth = conditions.test(
            m, holder, ("hasattr", name if name is not ... else call.args[1]), call.node
        )
        if entry is not None and (holder.cls is not None or type(holder) is Function):
            flag.truth |= entry[0].given(m.path)
        return flag

    subject = call.args[0]
    return m.fork(subject, check) if type(subject) is Choice else check(subject)
