"""Facts about a piece of syntax that are worked out once and kept with its node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import wraps
from typing import TypeVar, cast

from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import mentions, same_code
from torchlint.syntax.source import Source

FunctionT = TypeVar("FunctionT", bound=Callable[..., object])

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INDEX_PARTS = (ast.BinOp, ast.Slice, ast.Tuple)
_FEW_STATEMENTS = 5
_PICKING_OR_SWITCHING = frozenset({"isinstance", "hasattr", "getattr", "type", "train", "eval", "zero_grad"})
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def kept_with_node(compute: FunctionT) -> FunctionT:
    """For a function whose first argument is the node, and whose others follow from it."""
    key = f"_torchlint_{compute.__name__}"

    @wraps(compute)
    def cached(node: ast.AST, *others: object) -> object:
        facts = node.__dict__
        if key not in facts:
            facts[key] = compute(node, *others)
        return facts[key]

    return cast(FunctionT, cached)


def statements_in(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a block and of the blocks in it, but not those of definitions."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if not isinstance(statement, _DEFINITIONS):
            for field in _BLOCKS:
                pending += getattr(statement, field, ())[::-1]


def targets_of(statement: ast.AST) -> Iterator[ast.expr]:
    """The names, attributes and items that a statement itself assigns."""
    pending: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        pending += statement.targets
    elif isinstance(statement, (ast.AugAssign, ast.For)) or (
        isinstance(statement, ast.AnnAssign) and statement.value
    ):
        pending.append(statement.target)
    elif isinstance(statement, ast.With):
        pending += [item.optional_vars for item in statement.items if item.optional_vars]
    while pending:
        target = pending.pop()
        if isinstance(target, (ast.Tuple, ast.List)):
            pending += target.elts
        elif isinstance(target, ast.Starred):
            pending.append(target.value)
        else:
            yield target


@kept_with_node
def text_of(node: ast.AST, source: Source) -> str:
    """The whole lines that hold a node. Only to rule out a search of its nodes, never to decide."""
    placed = cast(ast.stmt, node)
    return "\n".join(source.lines[placed.lineno - 1 : placed.end_lineno])


@kept_with_node
def spelling(annotation: ast.expr) -> str:
    """A type as one line, however it was laid out."""
    return annotation.id if type(annotation) is ast.Name else ast.unparse(annotation)


@kept_with_node
def declared_type(node: ast.Assign, source: Source) -> ast.expr | None:
    """That of `model: Net` with no value, in the same function or, for `self.model`, in the class."""
    target = node.targets[0]
    for other in source.index.unordered(ast.AnnAssign):
        assert isinstance(other, ast.AnnAssign)
        if other.value is None and last_name(other.target) == last_name(target):
            home = source.parent(other)
            is_field = isinstance(home, ast.ClassDef) and isinstance(target, ast.Attribute)
            if (is_field or type(other.target) is type(target)) and home in list(source.ancestors(node)):
                return other.annotation
    return None


@kept_with_node
def is_generator(node: ast.AST, source: Source) -> bool:
    if "yield" not in text_of(node, source):
        return False
    pending = list(ast.iter_child_nodes(node))
    while pending:
        child = pending.pop()
        if isinstance(child, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(child, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(child)
    return False


@kept_with_node
def free_names(node: ast.AST, source: Source) -> tuple[str, ...]:
    """The variables that a function uses without binding them."""
    used: dict[str, None] = {}
    bound, shared = set(), set()
    for child in ast.walk(node):
        if isinstance(child, ast.Name):
            used[child.id] = None
            if not isinstance(child.ctx, ast.Load):
                bound.add(child.id)
        elif isinstance(child, ast.arg):
            bound.add(child.arg)
        elif isinstance(child, (ast.Global, ast.Nonlocal)):
            shared.update(child.names)
    return tuple(name for name in used if name not in bound or name in shared)


@kept_with_node
def attributes_set(node: ast.AST, source: Source) -> tuple[str, ...]:
    """The attributes that a method assigns on its first parameter."""
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) or not node.args.args:
        return ()
    receiver = node.args.args[0].arg
    return tuple(
        target.attr
        for statement in statements_in(node.body)
        for target in targets_of(statement)
        if isinstance(target, ast.Attribute)
        and isinstance(target.value, ast.Name)
        and target.value.id == receiver
    )


def attributes_made(node: ast.AST, source: Source) -> set[str]:
    """Without those that it only sets to None."""
    assignments = (each for each in statements_in(getattr(node, "body", [])) if isinstance(each, ast.Assign))
    empty = (each for each in assignments if getattr(each.value, "value", ...) is None)
    return set(attributes_set(node, source)) - {
        last_name(target) for each in empty for target in each.targets
    }


@kept_with_node
def rebound_globals(node: ast.Module, source: Source) -> frozenset[str]:
    """The names that some function declares `global` and binds. Many declare what they only read."""
    declarations = cast("list[ast.Global]", source.index.unordered(ast.Global))
    return frozenset(
        name
        for declaration in declarations
        for name in declaration.names
        if any(source.body_around(binder) is not node for binder in source.binders(name, node))
    )


@kept_with_node
def binders(node: ast.Module, source: Source) -> dict[str, list[ast.stmt]]:
    """The top-level statements that bind each global name, or `*`, when the module is imported."""
    found: dict[str, list[ast.stmt]] = {}
    for top in node.body:
        if isinstance(top, ast.If) and "__name__" in mentions(source, top.test).names:
            continue
        for statement in statements_in([top]):
            if isinstance(statement, _DEFINITIONS):
                names = [statement.name]
            elif isinstance(statement, (ast.Import, ast.ImportFrom)):
                names = [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
            else:
                names = [target.id for target in targets_of(statement) if isinstance(target, ast.Name)]
            for name in names:
                if top not in found.setdefault(name, []):
                    found[name].append(top)
    return found


@kept_with_node
def indexes_with_target(node: ast.AST, source: Source) -> bool:
    """Whether a loop uses its variable as a subscript, as in `layers[i]`."""
    target = getattr(node, "target", None)
    if not isinstance(target, ast.Name):
        return False
    for use in source.index.by_name[target.id]:
        subscript = next(
            (outer for outer in source.ancestors(use) if not isinstance(outer, _INDEX_PARTS)), None
        )
        if type(use) is ast.Name and type(subscript) is ast.Subscript and node in source.ancestors(subscript):
            first = subscript.slice
            if (first.lineno, first.col_offset) == (use.lineno, use.col_offset):
                return True
    return False


@kept_with_node
def only_sets_its_target(node: ast.AST) -> bool:
    """As `for p in weights: p.grad = None`, which is cheap, and whose whole point is each single element."""
    match node:
        case ast.For(
            ast.Tuple([ast.Name(key), _]),
            ast.Call(ast.Attribute(table, "items")),
            [ast.Assign([ast.Subscript(same, ast.Name(index))])],
        ):
            return key == index and same_code(table, same)  # each entry is converted, as by `.to(device)`
    if not isinstance(node, ast.For) or not isinstance(node.target, ast.Name):
        return False
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Attribute() as part], ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Attribute() as part, [] | [ast.Constant()])):
                pass
            case _:
                return False
        if not any(isinstance(name, ast.Name) and name.id == node.target.id for name in ast.walk(part)):
            return False
    return True


@kept_with_node
def only_picks_or_switches(node: ast.AST) -> bool:
    """As `unwrap(model)` and `set_train()` do, in a few statements with no loop."""
    if not isinstance(node, ast.FunctionDef) or len(list(statements_in(node.body))) > _FEW_STATEMENTS:
        return False
    inner = [each for statement in node.body for each in ast.walk(statement)]
    if any(isinstance(each, (ast.For, ast.While, ast.comprehension)) for each in inner):
        return False
    callees = {last_name(each.func) for each in inner if isinstance(each, ast.Call)}
    return bool(callees) and callees <= _PICKING_OR_SWITCHING


@kept_with_node
def is_abstract(node: ast.AST, source: Source) -> bool:
    """Whether a function only stands in for one that a subclass, or a registration, supplies."""
    if not isinstance(node, ast.FunctionDef):
        return False
    if any(last_name(each).startswith("singledispatch") for each in node.decorator_list):
        return True
    body = [
        statement
        for statement in node.body
        if not isinstance(getattr(statement, "value", None), ast.Constant)
        or not isinstance(statement, ast.Expr)
    ]
    if len(body) == 1 and isinstance(body[0], ast.Raise):
        return True
    return len(body) <= 1 and any("abstract" in last_name(decorator) for decorator in node.decorator_list)


def is_registered_model(definition: ast.AST) -> bool:
    """One of many that only build a model of another size, whatever else their file does."""
    return any(last_name(each) == "register_model" for each in getattr(definition, "decorator_list", []))


@kept_with_node
def own_methods_called(definition: ast.AST, source: Source) -> set[str]:
    callees = (call.func for call in source.nodes_beside(ast.Call, definition))
    return {
        each.attr
        for each in callees
        if type(each) is ast.Attribute and getattr(each.value, "id", "") == "self"
    }
