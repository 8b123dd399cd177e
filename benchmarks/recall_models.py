"""The everyday slips in a model's own code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from recall_project import Plant, Project, name_of, receiver
from recall_syntax import assigned, calls, own_nodes, says, text

_FACTORIES = ("zeros", "ones", "full", "empty", "eye", "arange", "linspace", "rand", "randn", "randint")
_MOVING = r"\.(to|cuda|type_as|type)\("


def plants(project: Project) -> Iterator[Plant]:
    for cls in (node for tree in project.trees.values() for node in ast.walk(tree)):
        if not isinstance(cls, ast.ClassDef) or not cls.bases:
            continue
        methods = {each.name: each for each in cls.body if isinstance(each, ast.FunctionDef)}
        if "forward" not in methods or "__init__" not in methods:
            continue
        running = _called_by_forward(methods)
        yield from _plain_containers(methods["__init__"])
        yield from _plain_attributes(project, methods["__init__"], running)
        for method in running:
            yield from _made_on_cpu(project, method)


def _called_by_forward(methods: dict[str, ast.FunctionDef]) -> list[ast.FunctionDef]:
    found = [methods["forward"]]
    for method in found:
        named = (methods.get(name_of(call)) for call in calls(method) if receiver(call) == "self")
        found += [each for each in dict.fromkeys(named) if each is not None and each not in found]
    return found


def _plain_containers(constructor: ast.FunctionDef) -> Iterator[Plant]:
    for node in own_nodes(constructor):
        match node:
            case ast.Assign([ast.Attribute(ast.Name("self"))], ast.Call(maker, _, [])):
                if kind := {"ModuleList": "list", "ModuleDict": "dict"}.get(name_of(maker)):
                    yield Plant("TL502", f"plain {kind}", {maker: kind})


def _plain_attributes(
    project: Project, constructor: ast.FunctionDef, running: list[ast.FunctionDef]
) -> Iterator[Plant]:
    """A buffer of several numbers that `forward` computes with, as it is."""
    for call in calls(constructor):
        match call:
            case ast.Call(
                ast.Attribute(ast.Name("self"), "register_buffer"), [ast.Constant(str(name)), value, *_]
            ):
                pass
            case _:
                continue
        uses = [
            node
            for method in running
            for node in own_nodes(method)
            if isinstance(node, ast.Attribute) and text(node) == f"self.{name}"
        ]
        is_scalar = says(value, r"^(None|.*torch\.tensor\([^[(]*\).*|torch\.\w+\((\(\)|\[\]).*)$")
        if (
            is_scalar
            or says(value, "device|cuda|Parameter")
            or not isinstance(project.parent[call], ast.Expr)
        ):
            continue
        if any(says(project.statement(use), _MOVING) for use in uses):
            continue
        if any(_is_computed_with(project, use) for use in uses):
            yield Plant("TL509", "plain attribute", {call: f"self.{name} = {text(value)}"})


def _is_computed_with(project: Project, node: ast.AST) -> bool:
    """Whether it, or a view of it, is an operand of arithmetic or of one of torch's functions."""
    user = project.parent[node]
    match user:
        case ast.Attribute(attr="shape" | "size" | "device" | "dtype" | "item"):
            return False
        case ast.Attribute() | ast.Compare() | ast.UnaryOp() | ast.List() | ast.Tuple():
            return _is_computed_with(project, user)
        case ast.Subscript(value=whole) | ast.Call(func=whole) if whole is node:
            return _is_computed_with(project, user)
        case ast.BinOp(left, _, right) if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
            return _is_computed_with(project, user)
        case ast.Call(callee):
            return bool(re.match(r"(torch|F|self)\.|.*\.masked_fill", text(callee)))
    return isinstance(user, ast.BinOp | ast.AugAssign)


def _made_on_cpu(project: Project, method: ast.FunctionDef) -> Iterator[Plant]:
    """A new tensor loses its device, is computed with, and is not moved afterwards."""
    for call in calls(method):
        if receiver(call) != "torch" or name_of(call) not in _FACTORIES or says(call, r"\((\(\)|\[\])"):
            continue
        placed: ast.expr = call
        bare = ast.Call(call.func, call.args, [each for each in call.keywords if each.arg != "device"])
        if len(bare.keywords) == len(call.keywords):
            move = project.parent.get(project.parent[call])
            if not isinstance(move, ast.Call) or not says(move, r"\.(cuda\(\)|to\([\w.=]*device\))$"):
                continue
            if getattr(move.func, "value", None) is not call:
                continue
            placed = move
        statement = project.statement(call)
        if re.search(_MOVING, text(statement).replace(text(placed), "")):
            continue
        variable = (assigned(statement) or ("",))[0]
        uses = [
            node
            for node in own_nodes(method)
            if isinstance(node, ast.Name) and node.id == variable and node.lineno > statement.lineno
        ]
        if any(says(project.statement(use), rf"\b{variable}\b[^,]*{_MOVING}") for use in uses):
            continue
        if any(_is_computed_with(project, node) for node in (placed, *uses)):
            yield Plant("TL103", "no device", {placed: text(bare)})
