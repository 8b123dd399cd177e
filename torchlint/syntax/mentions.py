"""What a piece of code names. Comments, docstrings and the names of local variables are no part of it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.syntax.source import Source

_KEY = "_torchlint_mentions"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS_FOLLOWED = 3


class Mentions:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """All identifiers: those below, and keywords, parameters, globals and the parts of imports."""
        self.attributes: set[str] = set()
        self.callees: set[str] = set()
        """The last names of what is called."""
        self.methods: set[str] = set()
        """The callees that are attributes."""
        self.definitions: set[str] = set()
        self.strings: set[str] = set()

    @property
    def words(self) -> set[str]:
        """For a name that may as well be spelt as a key or as an argument of `getattr`."""
        return self.names | self.strings


def mentions(source: Source, node: ast.AST | None = None) -> Mentions:
    """Those of a node, or of the whole file. They are kept with the node."""
    facts = vars(node or source.tree)
    if _KEY not in facts:
        facts[_KEY] = _collect(source, node or source.tree)
    found: Mentions = facts[_KEY]
    return found


def _collect(source: Source, root: ast.AST) -> Mentions:
    found = Mentions()
    names = found.names
    for node in _nodes(source, root):
        if type(node) is ast.Name:
            if node.id not in names and not source.is_local(node):
                names.add(node.id)
        elif type(node) is ast.Attribute:
            found.attributes.add(node.attr)
        elif type(node) is ast.Constant:
            if type(node.value) is str and type(source.parent(node)) is not ast.Expr:
                found.strings.add(node.value)
        elif type(node) is ast.Call:
            if type(node.func) is ast.Attribute:
                found.methods.add(node.func.attr)
            elif name := telling_name(source, node.func):
                found.callees.add(name)
        elif isinstance(node, (ast.keyword, ast.arg)):
            names.add(node.arg or "")
        elif isinstance(node, _DEFINITIONS):
            found.definitions.add(node.name)
        elif type(node) is ast.alias:
            names.update(node.name.split("."), [node.asname or ""])
        elif type(node) is ast.ImportFrom:
            names.update((node.module or "").split("."))
    found.callees |= found.methods
    names.update(found.attributes, found.definitions)
    names.discard("")
    return found


def _nodes(source: Source, root: ast.AST) -> Iterator[ast.AST]:
    return iter(source.index.parents) if root is source.tree else ast.walk(root)


def telling_name(source: Source, node: ast.AST) -> str:
    """`b` for `a.b`, and for a `b` that is no local variable. Else nothing."""
    if type(node) is ast.Name:
        return "" if source.is_local(node) else node.id
    return node.attr if type(node) is ast.Attribute else ""


def has_name(source: Source, name: str) -> bool:
    """Whether the file has an attribute of this name, or a variable that is not local. Needs no walk."""
    return any(telling_name(source, node) for node in source.index.by_name.get(name, ()))


def calls_method(source: Source, within: ast.AST | None, *names: str) -> bool:
    """As a look into `mentions(source, within).methods`, which most files then never need worked out."""
    is_spelled = any(name in source.index.by_name for name in names)
    return is_spelled and not mentions(source, within).methods.isdisjoint(names)


def has_main_guard(source: Source) -> bool:
    """Whether the file asks if it runs as a script. `type(x).__name__` and `getLogger(__name__)` do not."""
    reads = source.index.by_name.get("__name__", ())
    return any(isinstance(node, ast.Name) and isinstance(source.parent(node), ast.Compare) for node in reads)


def clues(source: Source, expression: ast.AST) -> set[str]:
    """The words of an expression. In place of a local variable stand those of what it was set to."""
    found = mentions(source, expression).words
    for node in ast.walk(expression):
        if type(node) is ast.Name and source.is_local(node):
            found.update(_origins(source, node, _ASSIGNMENTS_FOLLOWED))
    return found


def _origins(source: Source, node: ast.AST, depth: int) -> Iterator[str]:
    if type(node) is ast.Name and source.is_local(node):
        for value in assigned_values(source, node) if depth else ():
            yield from _origins(source, value, depth - 1)
    elif type(node) is ast.Call:
        for part in (node.func, *_telling_arguments(source, node)):
            yield from _origins(source, part, depth)
    else:
        word = node.value if type(node) is ast.Constant else telling_name(source, node)
        if word and type(word) is str:
            yield word
        for child in ast.iter_child_nodes(node):
            yield from _origins(source, child, depth)


def _telling_arguments(source: Source, call: ast.Call) -> list[ast.expr]:
    """Most say little of the result. Those of `int(x)`, `getenv("X")` and `DataLoader(data)` do."""
    if (source.qualified_name(call.func) or "").startswith("builtins."):
        return call.args
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    wrapped = call.args[:1] if telling_name(source, call.func)[:1].isupper() else []
    return [*wrapped, *(argument for argument in given if type(argument) is ast.Constant)]


def assigned_values(source: Source, variable: ast.Name) -> Iterator[ast.expr]:
    """The right sides of the assignments to a variable."""
    for binder in source.binders(variable.id, variable):
        match source.parent(binder):
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(_, value):
                yield value
            case ast.Tuple(targets) as whole:
                match source.parent(whole):
                    case ast.Assign(value=ast.Tuple(values)) if len(values) == len(targets):
                        yield from (value for at, value in zip(targets, values, strict=True) if at is binder)


def same_code(first: ast.AST, second: ast.AST) -> bool:
    """Whether two expressions are alike, be they read or assigned."""
    if type(first) is not type(second):
        return False
    for field in first._fields:
        mine, theirs = getattr(first, field, None), getattr(second, field, None)
        if field != "ctx" and not _same_field(mine, theirs):
            return False
    return True


def _same_field(mine: object, theirs: object) -> bool:
    if isinstance(mine, list) and isinstance(theirs, list):
        return len(mine) == len(theirs) and all(map(_same_field, mine, theirs))
    if isinstance(mine, ast.AST) and isinstance(theirs, ast.AST):
        return same_code(mine, theirs)
    return mine == theirs
