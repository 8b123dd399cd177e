"""Builtins and the parts of the standard library that carry values along."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, conditions, containers, loops, names, namespaces, operators
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.settings import ANY, PATH_METHODS, STRING_METHODS, has_settings, readings
from torchlint.model.core.sites import Deferred
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Choice,
    Class,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    constant,
)
from torchlint.syntax.calls import last_name

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

Handler = Callable[["Machine", Call], Value | None]
_FUNCTIONS: dict[str, Handler] = {}
_TYPES: dict[str, type] = {"int": int, "float": float, "str": str, "bool": bool, "bytes": bytes}
_CONTAINERS = {"list", "tuple", "set", "dict"}
_NAMED_TUPLE = "collections.namedtuple.__new__"
_SPELLED_OUT = {"__iter__": "builtins.iter", "__next__": "builtins.next", "__len__": "builtins.len"}
_STRING_METHODS = frozenset({"lower", "upper", "startswith", "endswith", "strip", "find"})


def _function(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _FUNCTIONS.update({name if "." in name else f"builtins.{name}": handler for name in names})
        return handler

    return register


def call(m: Machine, name: str, arguments: Call) -> Value | None:
    handler = _FUNCTIONS.get(name)
    return handler(m, arguments) if handler else None


def call_method(m: Machine, receiver: Object, name: str, arguments: Call) -> Value | None:
    """Methods of unknown objects that their names explain."""
    if name in _SPELLED_OUT and receiver.cls is None and not arguments.args:
        return calls.invoke(m, names.external(m, _SPELLED_OUT[name]), arguments.with_args([receiver]))
    if receiver.role is not None or receiver.cls is not None:
        return None
    if name == "__get__" and type(receiver) is Function and arguments.args:
        return receiver if arguments.args[0] is NONE else Bound(receiver, arguments.args[:1])
    if receiver.operator == "vars" and (known := namespaces.call_method(m, receiver, name, arguments)):
        return known
    is_setting = has_settings(receiver)
    is_text = (
        is_setting or receiver.operator == "path" or getattr(receiver.call, "name", "") == "builtins.open"
    )
    if name in _STRING_METHODS or (is_text and name in STRING_METHODS | PATH_METHODS):
        return operators.derived(name, [receiver, *arguments.args], arguments.node)
    if (name == "get" or (name == "pop" and is_setting)) and isinstance(constant(arguments.get(0)), str):
        return attributes.part(receiver, (constant(arguments.args[0]),), arguments.node)
    if name == "next" and isinstance(receiver, loops.Adapter):
        return loops.take_next(m, receiver, arguments.node)
    return None


@_function("range", "xrange", "tqdm.trange", "tqdm.auto.trange", "six.moves.range", "six.moves.xrange")
def _range(m: Machine, call: Call) -> Value | None:
    bounds = [Const(0), *call.args] if len(call.args) == 1 else list(call.args[:3])
    return loops.Adapter(call.node, "range", [*bounds, Const(1)][:3]) if len(bounds) >= 2 else None


@_function("types.MethodType")
def _method_type(m: Machine, call: Call) -> Value | None:
    is_seen = len(call.args) == 2 and type(call.args[0]) is Function
    return Bound(call.args[0], call.args[1:]) if is_seen else None


@_function("itertools.count")
def _count(m: Machine, call: Call) -> Value:
    return loops.Adapter(call.node, "range", [call.get(0, "start") or Const(0), Object(), Const(1)])


@_function("enumerate")
def _enumerate(m: Machine, call: Call) -> Value | None:
    iterable = call.get(0)
    return iterable and loops.Adapter(call.node, "enumerate", [iterable, call.get(1, "start") or Const(0)])


@_function("zip", "itertools.izip", "itertools.zip_longest", "six.moves.zip")
def _zip(m: Machine, call: Call) -> Value | None:
    return m.blur(call.args) if call.open_args else loops.Adapter(call.node, "zip", call.args)


@_function(
    "iter", "itertools.cycle", "itertools.islice", "tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm",
    "tqdm.autonotebook.tqdm", "tqdm.tqdm_notebook", "tqdm.rich.tqdm", "rich.progress.track",
    "fastprogress.progress_bar", "fastprogress.fastprogress.progress_bar", "alive_progress.alive_it",
)  # fmt: skip
def _iterator(m: Machine, call: Call) -> Value:
    iterable = call.get(0, "iterable")
    if iterable is None:
        return Object(call.node)
    adapter = loops.Adapter(call.node, "iter", [iterable])
    adapter.call = call
    return adapter


@_function("next")
def _next(m: Machine, call: Call) -> Value | None:
    return loops.take_next(m, call.args[0], call.node) if call.args else None


@_function("list", "tuple", "set", "frozenset", "sorted", "reversed", "collections.deque")
def _collection(m: Machine, call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    if name == "reversed" and call.args and isinstance(call.args[0], loops.Adapter):
        made = loops.collect(m, call.args[0], call.node)
        if not made.exact:
            return loops.Adapter(call.node, "range", [Object(), Object(), Const(-1)])
    else:
        made = loops.collect(m, call.args[0], call.node) if call.args else m.sequence(call.node, "list", [])
    made.kind = name if name in ("tuple", "set", "deque") else "list"
    made.call = call
    if name == "reversed":
        made.items = made.items[::-1]
    elif (
        name in ("sorted", "set", "frozenset")
        and m.is_exact
        and _is_of_whole_numbers(made)
        and not call.keywords
    ):
        numbers = [constant(each) for _, each in made.items]
        made.items = [(TRUE, Const(each)) for each in (sorted(numbers) if name == "sorted" else set(numbers))]
    elif name in ("sorted", "set", "frozenset") and len(made.items) > 1:
        made.exact = False
        if m.is_exact:
            containers.shuffle(m, made)
    return made


def _is_of_whole_numbers(sequence: Sequence) -> bool:
    return all(type(constant(each)) is int for each in sequence.plain() or [NONE])


@_function("itertools.repeat")
def _repeat(m: Machine, call: Call) -> Value | None:
    times = constant(call.get(1, "times"))
    if type(times) is not int or times > m.room.unrolled:
        return None
    return m.sequence(call.node, "list", call.args[:1] * times)


@_function("itertools.chain")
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


@_function("itertools.chain.from_iterable")
def _chain_all(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    parts = loops.collect(m, call.args[0], call.node)
    spread = call.with_args([parts], {})
    spread.spread = (0, parts)
    return _chain(m, spread)


@_function("filter", "map", "itertools.ifilter")
def _filter_or_map(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 2:
        return None
    function, iterable = call.args
    made = m.sequence(call.node, "generator", [])
    site = Deferred(call.site.source, call.node, call.site.caller)

    def visit(item: Value) -> None:
        start = m.path
        result = item if constant(function, 1) is None else calls.invoke(m, function, Call(site, [item], {}))
        m.path = start
        if call.name == "builtins.map":
            containers.add(m, made, result)
        else:
            containers.add(m, made, item, conditions.truth(m, result, call.node))

    loops.for_each(m, iterable, call.node, visit, twice=False)
    return made


@_function("dict", "collections.OrderedDict", "collections.defaultdict")
def _dict(m: Machine, call: Call) -> Value:
    made = containers.new_mapping(m, call.node)
    sources = call.args
    if call.name.endswith("defaultdict") and sources:
        made.default, *sources = sources
    if len(sources) == 1 and type(sources[0]) is Object and has_settings(sources[0]):
        made.given = readings(sources[0])
    for source in sources:
        containers.update(m, made, source, call.node)
    for keyword, value in call.keywords.items():
        made.entries[keyword] = (TRUE, value, None)
    made.is_open |= call.open_keywords
    return made


@_function("munch.Munch", "easydict.EasyDict", "addict.Dict", "box.Box")
def _dict_with_attributes(m: Machine, call: Call) -> Value | None:
    if call.args or call.open_keywords:
        return None
    made = containers.new_mapping(m, call.node)
    made.attributes = made.entries = {
        keyword: (TRUE, value, None) for keyword, value in call.keywords.items()
    }
    return made


@_function("argparse.Namespace", "types.SimpleNamespace")
def _namespace(m: Machine, call: Call) -> Value:
    made = Object(call.node)
    made.call = call
    made.attributes = {keyword: (TRUE, value, None) for keyword, value in call.keywords.items()}
    return made


@_function("collections.namedtuple")
def _named_tuple_class(m: Machine, call: Call) -> Value | None:
    given = call.get(1, "field_names")
    listed = given.plain() if type(given) is Sequence else None
    fields = [constant(each) for each in listed or [given or NONE]]
    if len(call.values()) != 2 or not all(isinstance(each, str) for each in fields):
        return None
    return Bound(names.external(m, _NAMED_TUPLE), [Const(" ".join(fields).replace(",", " "))])


@_function(_NAMED_TUPLE)
def _named_tuple(m: Machine, call: Call) -> Value | None:
    fields = {name: call.get(at, name) for at, name in enumerate(constant(call.args[0]).split(), 1)}
    known = {name: value for name, value in fields.items() if value is not None}
    if call.open_args or len(known) < len(fields):
        return None
    made = m.sequence(call.node, "tuple", list(known.values()))
    made.attributes = {name: (TRUE, value, None) for name, value in known.items()}
    return made


@_function("vars")
def _vars(m: Machine, call: Call) -> Value | None:
    """Settings read as items are the same settings as when read as attributes."""
    holder = call.get(0)
    if holder is None:
        return namespaces.local_variables(m, call.node)
    if not isinstance(holder, Object) or holder.role is not None or holder.cls is not None:
        return None
    return namespaces.view_of(holder, call.node)


@_function("dir")
def _dir(m: Machine, call: Call) -> Value | None:
    if not m.takes_settings or len(call.args) != 1:
        return None
    return m.fork(
        call.args[0],
        lambda one: namespaces.any_name_in(m, call.node, one) if type(one) is Unit else Object(call.node),
    )


@_function("locals")
def _locals(m: Machine, call: Call) -> Value:
    return namespaces.local_variables(m, call.node)


@_function("globals")
def _globals(m: Machine, call: Call) -> Value:
    return namespaces.view_of(m.frame.scope.unit, call.node)


@_function("eval")
def _eval(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 1:
        return None
    return m.fork(
        call.args[0], lambda text: namespaces.evaluate_name(m, text, call.node) or calls.unseen(m, call, None)
    )


@_function("exec")
def _exec(m: Machine, call: Call) -> None:
    if m.frame.scope.parent is None:
        namespaces.open_to_overrides(m, m.frame.scope.unit)
    for text in call.args[:1]:
        namespaces.release_named(m, text, call)


@_function("importlib.import_module", "__import__")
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


@_function("importlib.reload")
def _reload(m: Machine, call: Call) -> Value | None:
    return call.get(0)


@_function("len")
def _len(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    sized = call.args[0]
    if isinstance(sized, Object) and sized.role is not None and type(sized) is not Sequence:
        sized = m.library.elements(sized, call.node) or sized
    if isinstance(sized, (Sequence, Mapping)):
        known = sized.plain() if type(sized) is Sequence else None
        if known is not None:
            return Const(len(known))
        if type(sized) is Sequence and sized.counted and sized.counted[0] is sized.items:
            m.sight.rests_on_settings = True
            return sized.counted[1]  # so that two tests of `len(gpus) > 1` agree
        size = Object(call.node)
        size.builtin, size.operator, size.operands = "number", "len", (sized,)
        if type(sized) is Sequence and m.takes_settings:
            m.change(sized, "counted", (sized.items, size))
        return size
    return operators.derived("len", [sized], call.node, "number")


@_function("int", "float", "str", "bool", "abs", "round")
def _convert(m: Machine, call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    if not call.args:
        return Const(_TYPES[name]()) if name in _TYPES else Object(call.node)
    value = call.args[0]
    if name == "bool":
        return conditions.as_value(m, conditions.truth(m, value, call.node), call.node)
    if name in _TYPES and len(call.args) == 1 and isinstance(value, Const):
        try:
            return operators.folded(_TYPES[name](value.value), [value])
        except (TypeError, ValueError, OverflowError):
            pass
    return operators.derived(name, call.args, call.node, {"str": "str", "abs": ""}.get(name, "number"))


@_function("sum")
def _sum(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    terms = loops.collect(m, call.args[0], call.node)
    if any(isinstance(term, Sequence) for _, term in terms.items):
        return _chain_all(m, call)
    total = m.library.operate("sum", [terms, *call.args[1:]], call.node)
    if total is None and terms.items and all(operators.builtin_kind(t) == "number" for _, t in terms.items):
        return operators.derived("sum", [terms], call.node, "number")
    return total or Object(call.node)


@_function("min", "max", "any", "all")
def _reduce(m: Machine, call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    values = call.args if len(call.args) != 1 else loops.collect(m, call.args[0], call.node).plain()
    if not values:
        return Object(call.node)
    if name in ("any", "all"):
        holds = FALSE if name == "any" else TRUE
        for value in values:
            test = conditions.truth(m, value, call.node)
            holds = holds | test if name == "any" else holds & test
        return conditions.as_value(m, holds, call.node)
    numbers = [constant(value) for value in values]
    if all(isinstance(number, (int, float)) for number in numbers):
        return Const(min(numbers) if name == "min" else max(numbers))
    return m.library.operate(name, values, call.node) or operators.derived(name, values, call.node)


@_function("super")
def _super(m: Machine, call: Call) -> Value | None:
    function = m.frame.function
    cls = call.get(0) or (function.owner_class if function else None)
    instance = call.get(1) or m.frame.receiver
    return attributes.Super(instance, cls) if type(cls) is Class and instance is not None else None


@_function("type")
def _type(m: Machine, call: Call) -> Value:
    return (getattr(call.args[0], "cls", None) if call.args else None) or operators.derived(
        "type", call.args, call.node
    )


@_function("isinstance")
def _isinstance(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 2:
        return None
    subject, kinds = call.args
    classes = (kinds.plain() if type(kinds) is Sequence else None) or [kinds]
    verdicts = []
    for guard, value in m.options(subject):
        holds = FALSE
        for cls in classes:
            known = _is_instance(m, value, cls)
            if known is not None:
                holds |= TRUE if known else FALSE
            elif isinstance(value, Object):
                holds |= conditions.test(m, value, ("isinstance", cls), call.node)
            else:
                holds |= m.space.fresh(AtomKind.OPAQUE, call.node)
        verdicts.append((guard, holds))
    result = verdicts[0][1] if verdicts else FALSE
    if any(holds is not result for _, holds in verdicts):
        result = FALSE
        for guard, holds in verdicts:
            result |= guard & holds
    m.consulted_version = False
    return conditions.as_value(m, result, call.node)


def _is_instance(m: Machine, value: Value, cls: Value) -> bool | None:
    own = value.cls if isinstance(value, Object) else None
    if type(cls) is Class:
        if own is not None:
            return cls in own.mro
        return False if isinstance(value, (Const, Sequence, Mapping, Function, Class)) else None
    if type(cls) is not External:
        return None
    if own is not None and cls.name in own.unseen_bases:
        return True
    package, _, name = cls.name.rpartition(".")
    if cls.name == "types.GeneratorType" and type(value) is Sequence:
        maker = last_name(value.node.func) if isinstance(value.node, ast.Call) else ""
        return value.kind == "generator" and maker not in ("filter", "map", "chain", "from_iterable")
    if name in ("Iterable", "Sequence") and package in ("collections", "collections.abc", "typing"):
        if isinstance(value, Const):
            return isinstance(value.value, (str, bytes))
        return True if type(value) is Sequence and value.kind in ("list", "tuple") else None
    if package == "builtins" and (name in _TYPES or name in _CONTAINERS):
        if isinstance(value, Const):
            return name in _TYPES and isinstance(value.value, _TYPES[name])
        if isinstance(value, (Sequence, Mapping)):
            return name == getattr(value, "kind", "dict")
        if isinstance(value, (Function, Class, Bound)) or (own is not None and not own.unseen_bases):
            return False
    return m.library.is_instance(value, cls.name)


@_function("getattr")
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


@_function("setattr")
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


@_function("hasattr", "callable")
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


@_function("functools.partial")
def _partial(m: Machine, call: Call) -> Value | None:
    if not call.args or call.open_args or call.open_keywords:
        return None
    return Bound(call.args[0], call.args[1:], call.keywords)


@_function("functools.update_wrapper")
def _update_wrapper(m: Machine, call: Call) -> Value | None:
    return call.get(0, "wrapper")


@_function("functools.wraps")
def _wraps(m: Machine, call: Call) -> Value:
    return Bound(names.external(m, "functools.update_wrapper"), [])


@_function("weakref.proxy")
def _proxy(m: Machine, call: Call) -> Value | None:
    return call.get(0)


@_function("weakref.ref")
def _reference(m: Machine, call: Call) -> Value | None:
    return Bound(names.external(m, "weakref.proxy"), call.args[:1]) if call.args else None


@_function("typing.cast")
def _cast(m: Machine, call: Call) -> Value | None:
    return call.get(1)


@_function("exit", "quit", "sys.exit", "os._exit")
def _exit(m: Machine, call: Call) -> Value:
    m.path = FALSE
    return NONE


@_function("os.path.exists", "os.path.isfile", "os.path.isdir", "os.getenv", "os.environ.get")
def _environment(m: Machine, call: Call) -> Value:
    found = operators.derived(call.name, [call.callee or NONE, *call.args], call.node)
    found.is_option = True
    return found


@_function(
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
