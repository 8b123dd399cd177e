"""The parts of the standard library that carry values along."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, containers, instances, items, loops, names, operators
from torchlint.interp.known_calls import function
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Class,
    Const,
    Function,
    Object,
    Sequence,
    Value,
    constant,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_NAMED_TUPLE = "collections.namedtuple.__new__"


@function("types.MethodType")
def _method_type(m: Machine, call: Call) -> Value | None:
    is_seen = len(call.args) == 2 and type(call.args[0]) is Function
    return Bound(call.args[0], call.args[1:]) if is_seen else None


@function("itertools.count")
def _count(m: Machine, call: Call) -> Value:
    return loops.Adapter(call.node, "range", [call.get(0, "start") or Const(0), Object(), Const(1)])


@function("itertools.repeat")
def _repeat(m: Machine, call: Call) -> Value | None:
    if len(call.values()) == len(call.args) == 1:
        return loops.Adapter(call.node, "repeat", call.args)
    times = constant(call.get(1, "times"))
    if type(times) is not int or times > m.room.unrolled:
        return None
    return m.sequence(call.node, "list", call.args[:1] * times)


@function("itertools.product")
def _product(m: Machine, call: Call) -> Value | None:
    is_plain = not call.keywords and not call.open_args and not call.open_keywords
    return loops.Adapter(call.node, "product", call.args) if is_plain and len(call.args) > 1 else None


@function("functools.reduce")
def _reduce(m: Machine, call: Call) -> Value | None:
    """With a start value and a function of the project, as where it runs a list of layers."""
    if len(call.args) != 3 or type(call.args[0]) is not Function:
        return None
    step, iterable, total = call.args
    start = m.path

    def visit(item: Value) -> None:
        nonlocal total
        taken, result = m.path, calls.call_with(m, step, [total, item], call.node)
        left, m.path = m.path, start
        total = result if taken is start else m.merge([(taken, result), (~taken, total)])
        m.path = left

    vague = m.summarised
    loops.for_each(m, iterable, call.node, visit)
    # What two passes made of a number is not what all of them make of it.
    return Object(call.node) if m.summarised > vague and total.role is None else total


@function("itertools.chain")
def _chain(m: Machine, call: Call) -> Value:
    made = m.sequence(call.node, "generator", [])
    found: list[tuple[Guard, Value]] = []
    for position, argument in enumerate(call.args):
        spread = call.spread is not None and call.spread[0] == position
        for present, part in call.spread[1].items if call.spread and spread else [(TRUE, argument)]:
            inner = loops.collect(m, part, call.node)
            found += [(present & guard, item) for guard, item in inner.items]
            made.exact &= inner.exact and not spread
    made.items = found
    return made


@function("itertools.chain.from_iterable")
def chain_all(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    parts = loops.collect(m, call.args[0], call.node)
    spread = call.with_args([parts], {})
    spread.spread = (0, parts)
    return _chain(m, spread)


@function("munch.Munch", "easydict.EasyDict", "addict.Dict", "box.Box")
def _dict_with_attributes(m: Machine, call: Call) -> Value | None:
    if call.args or call.open_keywords:
        return None
    made = containers.new_mapping(m, call.node)
    made.attributes = made.entries = {
        keyword: (TRUE, value, None) for keyword, value in call.keywords.items()
    }
    return made


@function("argparse.Namespace", "types.SimpleNamespace")
def _namespace(m: Machine, call: Call) -> Value:
    made = Object(call.node)
    made.call = call
    made.attributes = {keyword: (TRUE, value, None) for keyword, value in call.keywords.items()}
    return made


@function("collections.namedtuple")
def _named_tuple_class(m: Machine, call: Call) -> Value | None:
    given = call.get(1, "field_names")
    listed = given.plain() if type(given) is Sequence else None
    fields = [constant(each) for each in listed or [given or NONE]]
    if len(call.values()) != 2 or not all(isinstance(each, str) for each in fields):
        return None
    return Bound(names.external(m, _NAMED_TUPLE), [Const(" ".join(fields).replace(",", " "))])


@function(_NAMED_TUPLE)
def _named_tuple(m: Machine, call: Call) -> Value | None:
    fields = {name: call.get(at, name) for at, name in enumerate(constant(call.args[0]).split(), 1)}
    known = {name: value for name, value in fields.items() if value is not None}
    if call.open_args or len(known) < len(fields):
        return None
    made = m.sequence(call.node, "tuple", list(known.values()))
    made.attributes = {name: (TRUE, value, None) for name, value in known.items()}
    return made


@function("functools.partial")
def _partial(m: Machine, call: Call) -> Value | None:
    if not call.args or call.open_args or call.open_keywords:
        return None
    return Bound(call.args[0], call.args[1:], call.keywords)


@function("functools.update_wrapper")
def _update_wrapper(m: Machine, call: Call) -> Value | None:
    return call.get(0, "wrapper")


@function("functools.wraps")
def _wraps(m: Machine, call: Call) -> Value:
    return Bound(names.external(m, "functools.update_wrapper"), [])


@function("weakref.proxy")
def _proxy(m: Machine, call: Call) -> Value | None:
    return call.get(0)


@function("weakref.ref")
def _reference(m: Machine, call: Call) -> Value | None:
    return Bound(names.external(m, "weakref.proxy"), call.args[:1]) if call.args else None


@function("typing.cast")
def _cast(m: Machine, call: Call) -> Value | None:
    return call.get(1)


@function("os.path.exists", "os.path.isfile", "os.path.isdir", "os.getenv", "os.environ.get")
def _environment(m: Machine, call: Call) -> Value:
    found = operators.derived(call.name, [call.callee or NONE, *call.args], call.node)
    found.is_option = True
    return found


@function(
    "os.path.join",
    "os.path.abspath",
    "os.path.expanduser",
    "os.path.dirname",
    "os.path.realpath",
    "pathlib.Path",
)
def _path(m: Machine, call: Call) -> Value:
    kind = "" if call.name == "pathlib.Path" else "str"
    return operators.derived("path", [call.callee or NONE, *call.args], call.node, kind)


@function("operator.attrgetter", "operator.itemgetter", "operator.methodcaller")
def _getter(m: Machine, call: Call) -> Value | None:
    if not call.args or call.open_args or call.open_keywords:
        return None
    wanted = m.sequence(call.node, "tuple", call.args)
    return Bound(names.external(m, f"{call.name}.__call__"), [wanted], call.keywords)


@function("operator.attrgetter.__call__", "operator.itemgetter.__call__", "operator.methodcaller.__call__")
def _get(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 2 or type(call.args[0]) is not Sequence:
        return None
    wanted, holder = [each for _, each in call.args[0].items], call.args[1]

    def attribute(name: Value) -> Value:
        found = holder
        for part in map(Const, text.split(".")) if isinstance(text := constant(name), str) else [name]:
            found = calls.call_with(m, names.external(m, "builtins.getattr"), [found, part], call.node)
        return found

    if "methodcaller" in call.name:
        return calls.invoke(m, attribute(wanted[0]), call.with_args(wanted[1:]))
    is_item = "itemgetter" in call.name
    found = [items.read(m, holder, each, call.node) if is_item else attribute(each) for each in wanted]
    return found[0] if len(found) == 1 else m.sequence(call.node, "tuple", found)


@function("dataclasses.replace")
def _replace(m: Machine, call: Call) -> Value | None:
    match call.args:
        case [Object(cls=Class() as cls, role=None) as old] if instances.is_record(cls):
            if call.open_keywords or cls.lookup("__init__") is not None:
                return None
            kept = {name: attributes.read(m, old, name, call.node) for name in instances.fields_of(cls)}
            return calls.invoke(m, cls, call.with_args([], kept | call.keywords))
    return None
