"""Builtins that make, go through and test values."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import (
    attributes,
    calls,
    conditions,
    containers,
    items,
    loops,
    names,
    namespaces,
    operators,
    reflection,  # noqa: F401 (it registers its functions)
    stdlib,
    subclasses,
)
from torchlint.interp.known_calls import FUNCTIONS, function
from torchlint.model.core.guards import FALSE, TRUE, AtomKind
from torchlint.model.core.settings import PATH_METHODS, STRING_METHODS, has_settings, readings
from torchlint.model.core.sites import Deferred
from torchlint.model.core.values import (
    NONE,
    Bound,
    Call,
    Class,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
)
from torchlint.syntax.calls import last_name

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_TYPES: dict[str, type] = {"int": int, "float": float, "str": str, "bool": bool, "bytes": bytes}
_CONTAINERS = {"list", "tuple", "set", "dict"}
_SPELLED_OUT = {"__iter__": "builtins.iter", "__next__": "builtins.next", "__len__": "builtins.len"}
_STRING_METHODS = frozenset({"lower", "upper", "startswith", "endswith", "strip", "find"})


def call(m: Machine, name: str, arguments: Call) -> Value | None:
    handler = FUNCTIONS.get(name)
    return handler(m, arguments) if handler else None


def call_method(m: Machine, receiver: Object, name: str, arguments: Call) -> Value | None:
    """Methods of unknown objects that their names explain."""
    if name in _SPELLED_OUT and receiver.cls is None and not arguments.args:
        return calls.invoke(m, names.external(m, _SPELLED_OUT[name]), arguments.with_args([receiver]))
    if receiver.role is not None or receiver.cls is not None:
        return None
    if name == "__subclasses__" and type(receiver) is Class and m.may_guess and m.trains:
        m.sight.rests_on_settings = True
        return m.sequence(arguments.node, "list", list(subclasses.children(m, receiver)))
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
    if name == "track" and getattr(receiver.call, "name", "") == "rich.progress.Progress":
        return _iterator(m, arguments)
    if name == "next" and isinstance(receiver, loops.Adapter):
        return loops.take_next(m, receiver, arguments.node)
    return None


@function("range", "xrange", "tqdm.trange", "tqdm.auto.trange", "six.moves.range", "six.moves.xrange")
def _range(m: Machine, call: Call) -> Value | None:
    bounds = [Const(0), *call.args] if len(call.args) == 1 else list(call.args[:3])
    return loops.Adapter(call.node, "range", [*bounds, Const(1)][:3]) if len(bounds) >= 2 else None


@function("enumerate", "tqdm.contrib.tenumerate")
def _enumerate(m: Machine, call: Call) -> Value | None:
    iterable = call.get(0)
    return iterable and loops.Adapter(call.node, "enumerate", [iterable, call.get(1, "start") or Const(0)])


@function("zip", "itertools.izip", "itertools.zip_longest", "six.moves.zip", "tqdm.contrib.tzip")
def _zip(m: Machine, call: Call) -> Value | None:
    return m.blur(call.args) if call.open_args else loops.Adapter(call.node, "zip", call.args)


@function(
    "iter", "itertools.cycle", "itertools.islice", "tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm",
    "tqdm.autonotebook.tqdm", "tqdm.tqdm_notebook", "tqdm.rich.tqdm", "rich.progress.track",
    "fastprogress.progress_bar", "fastprogress.fastprogress.progress_bar", "alive_progress.alive_it",
    "prefetch_generator.BackgroundGenerator", "click.progressbar",
)  # fmt: skip
def _iterator(m: Machine, call: Call) -> Value:
    iterable = call.get(0, "iterable")
    if iterable is None:
        return Object(call.node)
    adapter = loops.Adapter(call.node, "iter", [iterable])
    adapter.call = call
    return adapter


@function("next")
def _next(m: Machine, call: Call) -> Value | None:
    match call.node, call.get(0):
        case ast.Call(args=[ast.GeneratorExp(), *_]), Sequence(exact=True, items=[_, *_]) as found:
            # A search, which gives the first item that passed its test.
            return items.first_present(m, [*found.items, *((TRUE, each) for each in call.args[1:])])
    return loops.take_next(m, call.args[0], call.node) if call.args else None


@function("list", "tuple", "set", "frozenset", "sorted", "reversed", "collections.deque")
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


@function("filter", "map", "itertools.ifilter")
def _filter_or_map(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 2:
        return None
    applied, iterable = call.args
    made = m.sequence(call.node, "generator", [])
    site = Deferred(call.site.source, call.node, call.site.caller)

    def visit(item: Value) -> None:
        start = m.path
        result = item if constant(applied, 1) is None else calls.invoke(m, applied, Call(site, [item], {}))
        m.path = start
        if call.name == "builtins.map":
            containers.add(m, made, result)
        else:
            containers.add(m, made, item, conditions.truth(m, result, call.node))

    loops.for_each(m, iterable, call.node, visit, twice=False)
    return made


@function("dict", "collections.OrderedDict", "collections.defaultdict")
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


@function("len")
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


@function("int", "float", "str", "bool", "abs", "round")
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


@function("sum")
def _sum(m: Machine, call: Call) -> Value | None:
    if not call.args:
        return None
    terms = loops.collect(m, call.args[0], call.node)
    if any(isinstance(term, Sequence) for _, term in terms.items):
        return stdlib.chain_all(m, call)
    total = m.library.operate("sum", [terms, *call.args[1:]], call.node)
    if total is None and terms.items and all(operators.builtin_kind(t) == "number" for _, t in terms.items):
        return operators.derived("sum", [terms], call.node, "number")
    return total or Object(call.node)


@function("min", "max", "any", "all")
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


@function("super")
def _super(m: Machine, call: Call) -> Value | None:
    method = m.frame.function
    cls = call.get(0) or (method.owner_class if method else None)
    instance = call.get(1) or m.frame.receiver
    return attributes.Super(instance, cls) if type(cls) is Class and instance is not None else None


@function("type")
def _type(m: Machine, call: Call) -> Value:
    return (getattr(call.args[0], "cls", None) if call.args else None) or operators.derived(
        "type", call.args, call.node
    )


@function("isinstance")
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


@function("exit", "quit", "sys.exit", "os._exit")
def _exit(m: Machine, call: Call) -> Value:
    m.path = FALSE
    return NONE
