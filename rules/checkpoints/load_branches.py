"""Scripts that read a checkpoint one way on a GPU and another way without one."""

from __future__ import annotations

import ast
from collections import defaultdict

from torchlint.api import Loaded, Site, Source, Trace, calls, clues, guesses


def has_mapped_twin(trace: Trace, load: Loaded) -> bool:
    """Whether this is the GPU's branch of a test, or the body of a `try`, whose other branch maps."""
    tests_gpu = any(atom.subject == "has_gpu" for atom in load.guard.atoms)
    twins = trace.shared(_mapped_loads)
    for frame in load.site.stack():
        source = frame.source
        on_this_side = {each.node for each in twins.get(frame.node, ())}  # both may call one function
        for test, taken, others in _forks(source, frame.node):
            beyond = (found for statement in others for found in twins.get(statement, ()))
            for twin in (each for each in beyond if each.node not in on_this_side):
                if test is None or _is_gpu_side(clues(source, test), test, taken, tests_gpu, twin):
                    return True
    return False


def _mapped_loads(trace: Trace) -> dict[ast.AST, list[Site]]:
    """The loads that map, under every node that holds them or a call that leads to them."""
    found: dict[ast.AST, list[Site]] = defaultdict(list)
    for load in trace.all(Loaded, hypothetical=True):
        for frame in load.site.stack() if load.mapped else ():
            for node in (frame.node, *frame.source.ancestors(frame.node)):
                found[node].append(load.site)
    return found


def _forks(source: Source, node: ast.AST) -> list[tuple[ast.expr | None, bool, list[ast.AST]]]:
    """Each test that leads to the node, how it went, and the code on its other side. None for a `try`."""
    forks: list[tuple[ast.expr | None, bool, list[ast.AST]]] = []
    inner = node
    for outer in source.ancestors(node):
        if isinstance(inner, ast.stmt):
            block = source.block(inner)
            position = block.index(inner)
            if position and _returns(before := block[position - 1]) and isinstance(before, ast.If):
                forks.append((before.test, False, [*before.body]))
        if isinstance(outer, ast.IfExp) and inner is not outer.test:
            forks.append(
                (outer.test, inner is outer.body, [outer.orelse if inner is outer.body else outer.body])
            )
        elif isinstance(outer, ast.If) and inner in outer.orelse:
            forks.append((outer.test, False, [*outer.body]))
        elif isinstance(outer, ast.If) and inner in outer.body:
            block = source.block(outer)
            rest = block[block.index(outer) + 1 :] if _returns(outer) else []
            forks.append((outer.test, True, [*outer.orelse, *rest]))
        elif isinstance(outer, ast.Try) and inner in outer.body:
            forks.append((None, True, [*outer.handlers]))
        elif isinstance(outer, (ast.FunctionDef, ast.AsyncFunctionDef)):
            break
        inner = outer
    return forks


def _returns(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return)


def _is_gpu_side(words: set[str], test: ast.expr, taken: bool, tests_gpu: bool, twin: Site) -> bool:
    if not tests_gpu and not guesses.DEVICE_TEST.fits(*words):
        return False
    argument = calls.argument(twin.node, "map_location", 1) if isinstance(twin.node, ast.Call) else None
    location = clues(twin.source, argument) if argument else set()
    if guesses.HOST.fits(*location) or (isinstance(argument, ast.Lambda) and "cuda" not in location):
        return True
    return (
        taken
        and isinstance(test, (ast.Name, ast.Attribute, ast.Call))
        and not guesses.NO_GPU_SWITCH.fits(*words)
    )
