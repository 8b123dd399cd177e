"""From values to guards. Conditions are keyed on values, so the same test of one value is one condition."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from torchlint.interp import budgets
from torchlint.interp.enums import Member
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.values import (
    NO,
    YES,
    Bound,
    Choice,
    Class,
    Const,
    Counter,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    VersionConst,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_NEGATED = {"NotEq": "Eq", "IsNot": "Is", "NotIn": "In", "GtE": "Lt", "LtE": "Gt"}
_MIRRORED = {"Lt": "Gt", "Gt": "Lt", "Eq": "Eq", "Is": "Is"}
_FOLD: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "Is": lambda a, b: type(a) is type(b) and a == b,
    "Lt": operator.lt,
    "Gt": operator.gt,
    "In": lambda a, b: a in b,
}
_DEFINITE = (Function, Class, Bound, Unit, Member)


def as_value(m: Machine, guard: Guard, node: ast.AST) -> Value:
    """The boolean that is true where `guard` holds."""
    if not guard.order:
        return VersionConst(guard is TRUE) if m.consulted_version else YES if guard is TRUE else NO
    flag = Object(node)
    flag.truth, flag.builtin = guard, "bool"
    return flag


def truth(m: Machine, value: Value, node: ast.AST) -> Guard:
    if isinstance(value, Const):
        if value.from_version:
            m.consulted_version = True
        return TRUE if value.value else FALSE
    if type(value) is Choice:
        return _over(m, value, lambda option: truth(m, option, node))
    assert isinstance(value, Object)
    if type(value) is Sequence and value.kind != "generator":
        some = FALSE
        for guard, _ in value.items:
            some |= guard
        return some if value.exact else test(m, value, ("filled", len(value.items)), node)
    if type(value) is Mapping:
        if value.entries or not value.is_open:
            return TRUE if value.entries else FALSE
        return test(m, value, "filled", node)
    if value.truth is not None:
        return value.truth
    if type(value) is Counter and value.least is not None and (value.first or value.least > 0):
        return TRUE if value.least else FALSE
    if _is_class_of_library(m, value):
        return TRUE
    if isinstance(value, _DEFINITE) or value.cls is not None or getattr(value.role, "is_truthy", False):
        return TRUE
    guard = m.space.fresh(_kind(value), node, value)
    for key, equal in (value.tests or {}).items():
        if isinstance(key, tuple) and key[0] == "Eq" and not isinstance(key[1], Value):
            guard = guard | equal if key[1] else guard & ~equal
    value.truth = guard
    return guard


def test(
    m: Machine, subject: Object, key: Hashable, node: ast.AST, kind: AtomKind = AtomKind.OPAQUE
) -> Guard:
    """An undecided test of an object, the same condition each time that it is asked."""
    if subject.tests is None:
        subject.tests = {}
    if key not in subject.tests:
        subject.tests[key] = m.space.fresh(AtomKind.LOST if subject.is_lost else kind, node, subject)
    return subject.tests[key]


def compare(m: Machine, name: str, left: Value, right: Value, node: ast.AST) -> Guard:
    """`name` is the `ast` class name of the operator."""
    if name in _NEGATED:
        return ~compare(m, _NEGATED[name], left, right, node)
    if type(left) is Choice:
        return _over(m, left, lambda option: compare(m, name, option, right, node))
    if type(right) is Choice:
        return _over(m, right, lambda option: compare(m, name, left, option, node))
    folded = _fold(m, name, left, right)
    if folded is not None:
        return TRUE if folded else FALSE
    if name == "In":
        return _contains(m, left, right, node)
    if isinstance(left, Const):
        name, left, right = _MIRRORED[name], right, left
    if not isinstance(left, Object):
        return m.space.fresh(AtomKind.OPAQUE, node)
    if isinstance(right, Const):
        return _against_constant(m, name, left, right.value, node)
    if left is right and name in ("Eq", "Is"):
        return TRUE
    if name in ("Eq", "Is") and isinstance(left, _DEFINITE) and isinstance(right, _DEFINITE):
        return FALSE
    if m.takes_settings and (_is_before_last(left, right) or _is_before_last(right, left)):
        m.sight.rests_on_settings = True  # a list that a loop filled is taken to have got its elements
        return TRUE if name == ("Lt" if _counts(left) else "Gt") else FALSE
    # Whether a pass is a loop's last is something that two passes cannot tell.
    counted = (_counts(left) and not _is_milestone(m, right)) or (
        _counts(right) and not _is_milestone(m, left)
    )
    return test(m, left, (name, right), node, AtomKind.DOUBTFUL if counted else AtomKind.OPAQUE)


def _is_class_of_library(m: Machine, value: Object) -> bool:
    if not m.is_exact or type(value) is not External:
        return False
    return value.hint[:1].isupper() and m.library.owns(value.name.partition(".")[0])


def _counts(value: Value) -> bool:
    if isinstance(value, Object) and value.operator in ("Add", "Sub"):
        return any(isinstance(operand, Counter) for operand in value.operands)
    return type(value) is Counter


def _is_milestone(m: Machine, value: Value) -> bool:
    """An option such as `args.warmup_epochs`, which is the end of no loop that runs here."""
    if type(value) is not Object or not value.is_option or value.operator or value.is_parameter:
        return False
    ranges = [each.loop.iterable for each in (m.iteration.nest() if m.iteration else ())]
    bounds = [bound for each in ranges for bound in getattr(each, "operands", ())]
    return value not in (*bounds, *(part for bound in bounds for part in getattr(bound, "operands", ())))


def _is_before_last(index: Value, bound: Value) -> bool:
    """For `i` and `len(layers) - 1`, or `i + 1` and `len(layers)`."""
    match index, bound:
        case (Counter() as counter, Object(operator="Sub", operands=(size, Const(value=1)))) | (
            Object(operator="Add", operands=(Counter() as counter, Const(value=1))),
            size,
        ):
            sized = size.operands[0] if isinstance(size, Object) and size.operator == "len" else None
            listed = counter.short_of
            return type(sized) is Sequence and listed is not None and sized.items == listed.items
    return False


def _kind(value: Object) -> AtomKind:
    return AtomKind.LOST if value.is_lost else AtomKind.FREE if value.is_option else AtomKind.OPAQUE


def _over(m: Machine, choice: Choice, decide: Callable[[Value], Guard]) -> Guard:
    verdicts = [(guard, decide(option)) for guard, option in m.options(choice)]
    if verdicts and all(verdict is verdicts[0][1] for _, verdict in verdicts):
        return verdicts[0][1]
    result = FALSE
    for guard, verdict in verdicts:
        result |= guard & verdict
    return result


def _plain(m: Machine, value: Value) -> Any:
    if isinstance(value, Const):
        m.consulted_version |= value.from_version
        return value.value
    if type(value) is Sequence and (items := value.plain()) is not None:
        return tuple(_plain(m, item) for item in items if item is not value)
    raise TypeError


def _fold(m: Machine, name: str, left: Value, right: Value) -> bool | None:
    if type(left) is Object or type(right) is Object:
        return None
    if name == "Is" and type(left) is type(right) is Sequence:
        return None  # equal items do not make them one object
    try:
        return bool(_FOLD[name](_plain(m, left), _plain(m, right)))
    except (TypeError, RecursionError):
        return None


def _against_constant(m: Machine, name: str, subject: Object, constant: Any, node: ast.AST) -> Guard:
    if type(subject) is Counter and isinstance(constant, (int, float)):
        if subject.least is not None and (subject.first or subject.least > constant):
            return TRUE if _FOLD[name](subject.least, constant) else FALSE
        if name == "Lt" and subject.least == constant:
            return FALSE
        # What the first pass does for the later ones, such as a reset, was left out.
        tells_first = subject.is_any_pass and subject.least == constant
        return test(m, subject, (name, constant), node, AtomKind.LOST if tells_first else AtomKind.OPAQUE)
    if name in ("Lt", "Gt"):
        return test(m, subject, (name, constant), node, _kind(subject))
    if subject.builtin == "bool" and isinstance(constant, int):
        return truth(m, subject, node) if constant else ~truth(m, subject, node)
    definite = isinstance(subject, (*_DEFINITE, Sequence, Mapping)) or subject.cls is not None
    definite = definite or _is_class_of_library(m, subject)
    definite = definite or (isinstance(constant, str) and getattr(subject.role, "is_no_string", False))
    if definite or (constant is None and (subject.builtin or getattr(subject.role, "is_present", False))):
        return FALSE
    key = ("Eq", constant)
    if subject.tests is None:
        subject.tests = {}
    if key not in subject.tests:
        few = len(subject.tests) < budgets.EXCLUSIVE_CONSTANTS
        guard = m.space.fresh(_kind(subject) if few or subject.is_lost else AtomKind.OPAQUE, node, subject)
        for other, equal in subject.tests.items() if few else ():
            if isinstance(other, tuple) and other[0] == "Eq" and not isinstance(other[1], Value):
                guard &= ~equal
        if subject.truth is not None:
            guard &= subject.truth if constant else ~subject.truth
        subject.tests[key] = guard
    return subject.tests[key]


def _contains(m: Machine, item: Value, container: Value, node: ast.AST) -> Guard:
    key = item.value if isinstance(item, Const) else item
    if type(container) is Sequence and container.operator == "keys":
        container = container.operands[0]
    if type(container) is Mapping:
        entry = container.entries.get(key)
        if entry is not None and m.path.implies(entry[0]):
            return TRUE
        settled = not container.is_open and not any(isinstance(other, Value) for other in container.entries)
        if entry is None and settled and (isinstance(item, Const) or not container.entries):
            return FALSE
        return test(m, container, ("In", key, len(container.entries)), node)
    options = container.plain() if type(container) is Sequence else None
    if options is not None and len(options) <= 6 and all(isinstance(option, Const) for option in options):
        result = FALSE
        for option in options:
            result |= compare(m, "Eq", item, option, node)
        return result
    if isinstance(container, Object):
        free = container.is_option and isinstance(item, Const)
        return test(m, container, ("In", key), node, AtomKind.FREE if free else AtomKind.OPAQUE)
    if isinstance(item, Object):
        return test(m, item, ("within", getattr(container, "value", None)), node, _kind(item))
    return m.space.fresh(AtomKind.OPAQUE, node)
