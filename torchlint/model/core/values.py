"""What an expression can evaluate to. These are Python's values; a `Role` says what one is to torch.

Hot code tests for a final class with `type(value) is`, since a failing `isinstance` costs four times as much.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, repeat
from typing import Any, TypeVar, final

from torchlint.knowledge.guesses import member_of, product_of
from torchlint.model.core.facts import Entry, Options, visible
from torchlint.model.core.grades import GUESSED, LOST, SEEN, Grade
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.syntax.calls import names_a_class
from torchlint.syntax.source import Source

RoleT = TypeVar("RoleT", bound="Role")
_ADAPTERS = ("enumerate", "zip", "iter")


class Role:
    """What an object is to torch: a tensor, a module, an optimizer."""

    value: Object
    grade = GUESSED
    """Seen only where torch itself is seen to make the object."""

    def attach(self: RoleT, value: Object) -> RoleT:
        self.value = value
        value.role = self
        return self


class Value:
    role: Role | None = None

    @property
    def grade(self) -> Grade:
        """How we know what kind of thing it is."""
        return SEEN

    @property
    def clues(self) -> tuple[str, ...]:
        """The names from which `knowledge/guesses.py` may guess what it is."""
        return ()


class Const(Value):
    """None, a bool, a number, a string, bytes or `...`."""

    from_version = False

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


class VersionConst(Const):
    """A constant that follows from the target torch version."""

    from_version = True


NONE, YES, NO = Const(None), Const(True), Const(False)


@final
class Choice(Value):
    """Different values on different paths. The guards exclude each other, and choices never nest."""

    def __init__(self, options: Options[Value]) -> None:
        self.options = options
        self.path_asked: Guard | None = None
        self.fitting = options
        """The options that fit `path_asked`, since one statement tends to ask many times."""

    @property
    def grade(self) -> Grade:
        return min((value.grade for _, value in self.options), default=LOST)

    def __repr__(self) -> str:
        return " or ".join(repr(value) for _, value in self.options)


class Object(Value):
    """Anything with an identity. With no class and no role it is simply unknown."""

    cls: Class | None = None
    """Its class, when we can see the source."""
    attributes: dict[Hashable, Entry] | None = None
    """What was stored on it. Items are keyed by a 1-tuple."""
    parts: dict[Hashable, Object] | None = None
    """Its unknown attributes, items and results of arithmetic, so that each has one identity."""
    owner: Object | None = None
    key: Hashable = None
    """With `owner`: it is that attribute (a string) or item (a 1-tuple) of an unseen object."""
    operator: str = ""
    operands: tuple[Value, ...] = ()
    """With `operator`: how it was computed, as in `Mod`, `Eq`, `len` or `format`."""
    call: Call | None = None
    """The call that returned it."""
    taken_from: Value | None = None
    """The object whose unseen method returned it, or that a pattern took it out of."""
    hint: str = ""
    """The first parameter, attribute, key or global that it was known as. Never a local variable."""
    variable = ""
    """The local variable that held it before it had a hint. Nothing may be guessed from it."""
    builtin: str = ""
    """`str`, `number`, `bool` or NumPy's `array`, when that much is known."""
    is_option = False
    """A setting that the user is free to choose."""
    is_parameter = False
    """An argument of an entry point, with an unknown past."""
    is_lost = False
    """Code that we did not follow gave or may have written it, so no finding may rest on a test of it."""
    truth: Guard | None = None
    tests: dict[Hashable, Guard] | None = None
    latent: Role | None = None
    """A role that it takes if later use confirms it."""
    given: Options[Any] | None = None
    """For a config or a set of options: what the files or the defaults say, as plain data."""
    finish: Callable[[str], None] | None = None
    """Its constructor was put off. This runs it, if the attribute of that name needs it."""

    def __init__(self, node: ast.AST | None = None) -> None:
        self.node = node

    @property
    def grade(self) -> Grade:
        if self.role is not None:
            return self.role.grade
        if type(self) is not Object or self.builtin:
            return SEEN
        return GUESSED if self.latent else LOST

    @property
    def clues(self) -> tuple[str, ...]:
        call = self.call
        if call is None:
            is_item = type(self.key) is tuple and not isinstance(self.key[0], str)
            whole = self.operands[0] if self.operator == "element" else self.owner if is_item else None
            return (self.hint, *map(member_of, whole.clues)) if whole else (self.hint,)
        maker = getattr(call.callee, "hint", "") if call.name in ("", "__call__") else call.name
        return self.hint, product_of(maker.rpartition(".")[2])

    @property
    def label(self) -> str:
        """What the program calls it, for messages."""
        return self.variable or self.hint

    def __repr__(self) -> str:
        kind = type(self.role).__name__ if self.role else self.cls.name if self.cls else "unknown"
        return f"<{kind} {self.label or id(self) % 9973}>"


@final
class Counter(Object):
    """A loop's index. It is `least` in the first pass, and at least that in a later one."""

    builtin = "number"
    least: int | None = None
    first = False
    is_any_pass = False
    """One pass stands for all, though it starts from the state that only the first one finds."""
    short_of: Sequence | None = None
    """It counts from 0 through this list, and is not yet at its last element."""


@final
class External(Object):
    """A name from outside the project, such as `torch.nn.Linear` or `builtins.len`."""

    def __init__(self, name: str) -> None:
        self.node = None
        self.name = name
        self.hint = name.rpartition(".")[2]

    def __repr__(self) -> str:
        return self.name


@final
class Sequence(Object):
    """A list, tuple, set or generator. Unless `exact`, each item stands for any number of elements."""

    iteration: Iteration | None = None
    """The pass of a loop in which it was made."""
    born: Guard = TRUE
    by_index: dict[Value, Value] | None = None
    counted: tuple[Options[Value], Object] | None = None
    """The `items` that it had when its length was last asked for, and that length."""

    def __init__(self, node: ast.AST | None, kind: str, items: Options[Value], exact: bool = True) -> None:
        self.node = node
        self.kind = kind
        self.items = items
        self.exact = exact

    def plain(self) -> list[Value] | None:
        """The elements, when they are the same on every path."""
        if self.exact and all(guard is TRUE for guard, _ in self.items):
            return [value for _, value in self.items]
        return None

    def __repr__(self) -> str:
        return f"<{self.kind} of {len(self.items)}>"


@final
class Mapping(Object):
    """A dict. A key is a constant's value, or else the key object itself."""

    iteration: Iteration | None = None
    born: Guard = TRUE
    default: Value | None = None
    """The factory of a `defaultdict`."""
    site: Site | None = None

    def __init__(self, node: ast.AST | None, is_open: bool = False) -> None:
        self.node = node
        self.entries: dict[Hashable, Entry] = {}
        self.is_open = is_open
        """It may hold keys that we have not seen."""


class Scope:
    """The variables of a module, a class body or one call."""

    __slots__ = ("born", "epoch", "names", "outer_names", "parent", "unit")

    def __init__(self, parent: Scope | None, unit: Unit, born: Guard, epoch: int) -> None:
        self.names: dict[Hashable, Entry] = {}
        self.parent = parent
        self.unit = unit
        self.born = born
        self.epoch = epoch
        self.outer_names: dict[str, Scope] | None = None


@final
class Unit(Object):
    """A module or package of the project."""

    def __init__(self, source: Source | None, location: Any) -> None:
        self.node = None
        self.source = source
        self.location = location
        self.scope = Scope(None, self, TRUE, -1)
        self.stars: list[Value] = []
        self.asked: set[str] = set()
        self.executed: set[ast.stmt] = set()


@final
class Function(Object):
    owner_class: Class | None = None
    binding = "method"
    """`method`, `staticmethod`, `classmethod`, `property` or `contextmanager`."""
    decorators: list[Value] | None = None
    """Those that the walk cannot run, evaluated at the first call."""
    wrapper: Value | None = None
    """What the project's own decorators put in its place."""
    setter: Function | None = None
    is_cached = False
    """The same arguments give the same object again."""

    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope) -> None:
        self.node = self.definition = node
        self.scope = scope
        self.hint = self.name = getattr(node, "name", "<lambda>")


@final
class Class(Object):
    metaclass: Class | None = None

    def __init__(self, node: ast.ClassDef, scope: Scope, bases: list[Value]) -> None:
        self.node = self.definition = node
        self.hint = self.name = node.name
        self.scope = scope
        inherited = [ancestor for base in bases if type(base) is Class for ancestor in base.mro]
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))]
        self.foreign_bases = [base for base in bases if type(base) is not Class]

    @property
    def unseen_bases(self) -> list[str]:
        """The dotted names of the ancestors whose source we do not have; `?` for a nameless one."""
        bases = (base for cls in self.mro for base in cls.foreign_bases)
        return [base.name if type(base) is External else "?" for base in bases]

    def lookup(self, name: str, after: Class | None = None) -> Value | None:
        mro = self.mro
        for cls in mro[mro.index(after) + 1 :] if after is not None and after in mro else mro:
            entry = cls.scope.names.get(name)
            if entry is not None:
                found: Value = entry[1]
                return found
        return None


@final
class Bound(Object):
    """A method with its receiver, or a `functools.partial`."""

    def __init__(self, function: Value, args: list[Value], keywords: dict[str, Value] | None = None) -> None:
        self.node = None
        self.function = function
        self.args = args
        self.keywords = keywords or {}


class Call:
    """The arguments of one call."""

    __slots__ = (
        "args",
        "callee",
        "inner_names",
        "keywords",
        "name",
        "node",
        "open_args",
        "open_keywords",
        "optional",
        "site",
        "spread",
    )

    def __init__(self, site: Site, args: list[Value], keywords: dict[str, Value]) -> None:
        self.site = site
        self.node = site.node
        self.args = args
        self.keywords = keywords
        self.open_args = False
        self.spread: tuple[int, Sequence] | None = None
        """A `*` argument of unknown length: where it stands in `args`, as one list, and that list."""
        self.open_keywords = False
        self.optional: dict[str, Entry] | None = None
        """Keywords that only some paths pass, where these alone make it `open_keywords`."""
        self.name = ""
        """The dotted name of an external callee, or a method's name."""
        self.callee: Value | None = None
        self.inner_names: set[str] | None = None
        """For a function of the project that is not followed: what it and its helpers call and assign."""

    def get(self, position: int | None, *keywords: str) -> Value | None:
        if position is not None and position < (self.spread[0] if self.spread else len(self.args)):
            return self.args[position]
        for keyword in keywords:
            if keyword in self.keywords:
                return self.keywords[keyword]
        return None

    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()] if self.keywords else self.args

    def with_args(self, args: list[Value], keywords: dict[str, Value] | None = None) -> Call:
        call = Call(self.site, args, self.keywords if keywords is None else keywords)
        call.name, call.callee, call.inner_names = self.name, self.callee, self.inner_names
        if keywords is None:
            call.open_args, call.open_keywords = self.open_args, self.open_keywords
            call.spread, call.optional = self.spread, self.optional
        return call


def alternatives(value: Value) -> Options[Value]:
    return value.options if type(value) is Choice else ((TRUE, value),)


def presumed_role(value: Value) -> Role | None:
    """Its role, or else the one that it takes if later use confirms it."""
    return value.role or getattr(value, "latent", None)


def roles(value: Value | None, kind: type[RoleT]) -> list[tuple[Guard, RoleT]]:
    """The alternatives of a value that have this role."""
    if value is None:
        return []
    if type(value) is Choice:
        return _roles_of_choice(value, kind)
    role = value.role
    return [(TRUE, role)] if role is not None and isinstance(role, kind) else []


def _roles_of_choice(choice: Choice, kind: type[RoleT]) -> list[tuple[Guard, RoleT]]:
    return [(guard, option.role) for guard, option in choice.options if isinstance(option.role, kind)]


def roles_among(call: Call, kind: type[RoleT]) -> list[RoleT]:
    """What the arguments of a call may be that has this role."""
    found = []
    for value in call.values():
        if value.role is not None or type(value) is Choice:
            for _, role in roles(value, kind):
                found.append(role)
    return found


def contents(value: Value, guard: Guard = TRUE, depth: int = 4) -> list[tuple[Guard, Value]]:
    """The value's alternatives, with lists, tuples and dicts opened up, as they are now."""
    inner: Options[Value]
    if type(value) is Choice:
        inner = value.options
    elif type(value) is Sequence and depth:
        inner = value.items
    elif type(value) is Mapping and depth:
        inner = [*chain.from_iterable(map(visible, value.entries.values(), repeat(guard)))]
    else:
        return [(guard, value)]
    found = []
    for condition, item in inner:
        both = guard if condition is TRUE else guard & condition
        if both is not FALSE:
            found += contents(item, both, depth if type(value) is Choice else depth - 1)
    return found


def gone_through(iterable: Value | None) -> Iterator[Value]:
    """What a loop draws from, under any `enumerate`, `zip` or progress bar."""
    for _, option in alternatives(iterable) if iterable is not None else ():
        if isinstance(option, Object) and option.operator in _ADAPTERS:
            for operand in option.operands:
                yield from gone_through(operand)
        else:
            yield option


def is_instance_of_unseen_class(value: Value) -> bool:
    made = value.call if type(value) is Object and value.role is None else None
    return made is not None and names_a_class(made.name)


def is_unseen_class(value: Value) -> bool:
    return type(value) is External and value.role is None and names_a_class(value.name)


def is_tested_for(value: Value, *classes: str) -> bool:
    """Whether an `isinstance` for one of these external classes was left undecided."""
    tests = value.tests or () if isinstance(value, Object) else ()
    return any(
        type(key) is tuple and key[0] == "isinstance" and getattr(key[1], "name", "") in classes
        for key in tests
    )


def constant(value: Value | None, default: Any = None) -> Any:
    """A constant's Python value, or `default` for anything else."""
    return value.value if isinstance(value, Const) else default


@final
class Lazy(Value):
    """An import that nothing has used yet, so that its file has not been read."""

    def __init__(self, resolve: Callable[[], Value]) -> None:
        self._resolve = resolve
        self._value: Value | None = None

    def force(self) -> Value:
        if self._value is None:
            self._value = Object()  # what a cycle of imports sees
            self._value = self._resolve()
        return self._value


class Loop:
    """One execution of a loop or comprehension. `summarised`: its passes stand for any number."""

    def __init__(self, site: Site, iterable: Value | None, summarised: bool, start: int) -> None:
        self.site = site
        self.iterable = iterable
        self.summarised = summarised
        self.start = self.end = start
        self.passes = 0
        self.once = False
        """Each pass stands for any, not for a first and a later one."""
        self.decided_a_test = False
        """A branch was left out, which a later pass might take."""
        self.skips = False
        """Some of its elements are there only on some paths."""
        self.begun = TRUE
        """Where an earlier pass has run, if this is not the first."""
        self.rest_of: Sequence | None = None
        """The list that it goes through, while another element is sure to follow."""


class Iteration:
    """One pass of a loop, counted from 0. `start` is the index of its first event."""

    __slots__ = ("guard", "loop", "number", "outer", "start")

    def __init__(self, loop: Loop, number: int, outer: Iteration | None, guard: Guard, start: int) -> None:
        self.loop = loop
        self.number = number
        self.outer = outer
        self.guard = guard
        self.start = start

    def nest(self) -> Iterator[Iteration]:
        """This pass, then the passes of the loops around it, through calls too."""
        iteration: Iteration | None = self
        while iteration is not None:
            yield iteration
            iteration = iteration.outer
