"""Repairs for a late move: lift it above the optimizer, or carry the optimizer's state after it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile

from torchlint.api import (
    Class,
    Const,
    Fix,
    MemberSet,
    Module,
    ModuleMoved,
    Optimizer,
    Site,
    Source,
    Stepped,
    Stored,
    Trace,
    Value,
    alternatives,
    closed_world,
    commutes,
    edits,
    presumed_role,
)

from .late_moves import LateMove
from .naming import can_repeat, dotted, expression_for, names_bound, names_read

_Test = tuple[ast.expr | None, bool]
_MOVES = ("to", "cuda")
_WRAPPERS = ("DataParallel", "DistributedDataParallel", "DDP", "compile")
_MOVES_REPAIRED = 8
_LIFT = "Move the model before the optimizer is built"


def for_all_moves(
    trace: Trace, moves: list[LateMove], repair: Callable[[Trace, LateMove], Fix | None]
) -> Fix | None:
    """One fix for all the moves that one finding stands for."""
    distinct = {
        (late.build.site.node, *(frame.node for frame in late.move.site.stack())): late
        for late in moves[::-1]
    }
    if len(distinct) > _MOVES_REPAIRED:
        return None
    changes: list[edits.Edit] = []
    fixes = []
    for late in sorted(distinct.values(), key=lambda late: (late.move.site.line, late.build.index)):
        fix = repair(trace, late)
        if fix is None:
            return None
        # Optimizers in the branches of one test share a move, which can go to one place only.
        moved = [edit.statement for edit in changes if isinstance(edit, edits.Move)]
        changes += [
            e
            for e in fix.edits
            if e not in changes and not (isinstance(e, edits.Move) and e.statement in moved)
        ]
        fixes.append(fix)
    return Fix(fixes[-1].message, changes, fixes[0].proof if all(fix.safe for fix in fixes) else None)


def lift_move(trace: Trace, late: LateMove) -> Fix | None:
    frames = _common_frame(late.build.site, late.move.site)
    if not late.liftable or frames is None or frames[0].source is not trace.source:
        return None
    built, moved = frames
    siblings = _siblings(trace.source, built.statement, moved.statement)
    if siblings is None:
        return None
    module = late.move.module.unwrapped()
    top, last = siblings
    # Where the model and the optimizer are built in one branch, the move can only go between them.
    for anchor in dict.fromkeys([top, built.statement]):
        start = _start(trace, built, anchor, late)
        passed = [event for event in trace.events[start : late.move.index] if event.precedes(late.move)]
        # Layers that are added in between still need the old move.
        must_stay = any(isinstance(e, MemberSet) and e.module.overlaps(module, e.index) for e in passed)
        direct = moved is late.move.site and anchor is top
        changes = _lifted(trace, moved, anchor, last, must_stay) if direct else None
        changes = changes or _repeated(trace, late, moved, anchor, siblings)
        if changes is not None:
            return Fix(_LIFT, changes, commutes.move_commutes(trace, late.move, moved, anchor, changes))
    return None


def carry_state(trace: Trace, late: LateMove) -> Fix | None:
    optimizer = late.build.optimizer
    steps = [step for step in trace.after(late.move, Stepped) if step.optimizer is optimizer]
    for frame in late.move.site.stack():
        if frame.source is not trace.source or any(frame in step.site.stack() for step in steps):
            continue
        statement = frame.statement
        spelled = _optimizer_at(trace, statement, late)
        if spelled is not None and isinstance(statement, (ast.Expr, ast.Assign, ast.AnnAssign)):
            code, name = spelled
            edit = edits.Insert(
                statement, f"{code}.load_state_dict({code}.state_dict())", {"o": name}, after=True
            )
            proof = closed_world.state_can_be_reloaded(trace, optimizer, late.move, name)
            return Fix("Carry the optimizer's state over after the move", [edit], proof)
    return None


def _optimizer_at(trace: Trace, statement: ast.stmt, late: LateMove) -> tuple[str, ast.expr] | None:
    """A template for the optimizer there, and its part `o`: a name for it, or for a trainer that holds it."""
    optimizer = late.build.optimizer
    name = expression_for(trace, statement, lambda value: isinstance(value.role, Optimizer))
    if name is None or optimizer.value not in trace.values(name):
        name = expression_for(trace, statement, lambda value: value.role is optimizer)
    if name is not None:
        return "$o", name
    for stored in trace.between(late.build, late.move, Stored):
        holder = stored.holder
        if (
            stored.value.role is optimizer
            and holder is not None
            and holder.cls
            and isinstance(stored.key, str)
        ):
            name = expression_for(trace, statement, partial(_is_instance_of, holder.cls))
            if name is not None and holder in trace.values(name) and not stored.key.startswith("__"):
                return f"$o.{stored.key}", name
    return None


def _is_instance_of(cls: Class, value: Value) -> bool:
    return getattr(value, "cls", None) is cls


def _common_frame(first: Site, second: Site) -> tuple[Site, Site] | None:
    """Where each of the two stands in the deepest call that holds both."""
    for mine in first.stack():
        for other in second.stack():
            if mine.caller is other.caller and mine.source is other.source:
                return mine, other
    return None


def _siblings(source: Source, first: ast.stmt, second: ast.stmt) -> tuple[ast.stmt, ast.stmt] | None:
    """The statements of one block that hold these two, if they come in this order."""
    later = [second, *source.ancestors(second)]
    for mine in [first, *source.ancestors(first)]:
        if not isinstance(mine, ast.stmt) or isinstance(mine, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return None
        block = source.block(mine)
        other = next((node for node in later if isinstance(node, ast.stmt) and node in block), None)
        if other is not None:
            return (mine, other) if block.index(mine) < block.index(other) else None
    return None


def _start(trace: Trace, frame: Site, anchor: ast.stmt, late: LateMove) -> int:
    """The index of the first event of the statement that builds the optimizer."""
    index = late.build.index
    while index > 0:
        here = next(
            (site for site in trace.events[index - 1].site.stack() if site.caller is frame.caller), None
        )
        if (
            here is None
            or here.source is not frame.source
            or not anchor.lineno <= here.line <= (anchor.end_lineno or 0)
        ):
            break
        index -= 1
    return index


def _moved_name(statement: ast.AST) -> str:
    """`x` for a statement that is just `x.to(...)` or `x = x.to(...)`."""
    call = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in _MOVES):
        return ""
    name = dotted(call.func.value)
    rebinds_other = isinstance(statement, ast.Assign) and [
        dotted(target) for target in statement.targets
    ] != [name]
    return "" if rebinds_other or not all(map(can_repeat, [*call.args, *call.keywords])) else name


def _only_moves(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.If):
        inner = [*statement.body, *statement.orelse]
        return can_repeat(statement.test) and all(_only_moves(one, name) for one in inner)
    if isinstance(statement, ast.For):
        over = statement.iter
        if isinstance(over, ast.Call) and isinstance(over.func, ast.Attribute) and over.func.attr == "values":
            over = over.func.value
        plain = dotted(statement.target) == name and can_repeat(over) and not statement.orelse
        return plain and all(_only_moves(one, name) for one in statement.body)
    return _moved_name(statement) == name


def _without_wrappers(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Call) and node.args and dotted(node.func).endswith(_WRAPPERS):
        node = node.args[0]
    return node


def _rebinds(statements: list[ast.stmt]) -> set[str]:
    """What the statements assign, apart from `x = DataParallel(x)`, which keeps the weights of `x`."""
    kept = {
        node.targets[0]
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if dotted(_without_wrappers(node.value)) == dotted(node.targets[0]) != ""
    }
    nodes = (node for statement in statements for node in ast.walk(statement))
    leaves = ast.Name | ast.Attribute | ast.Subscript | ast.alias
    return names_bound(node for node in nodes if isinstance(node, leaves) and node not in kept)


def _tests_above(source: Source, statement: ast.stmt, top: ast.stmt) -> Iterator[_Test]:
    """The `if` tests between the two, innermost first, and how each went. None for a `try` or `match`."""
    inner: ast.AST = statement
    for outer in source.ancestors(statement) if statement is not top else ():
        if isinstance(outer, ast.If):
            yield outer.test, inner in outer.body
        elif not isinstance(outer, (ast.For, ast.While, ast.With)):
            yield None, True
        if outer is top:
            return
        inner = outer


def _lifted(
    trace: Trace, moved: Site, anchor: ast.stmt, last: ast.stmt, must_stay: bool
) -> list[edits.Edit] | None:
    source, call, statement = trace.source, moved.node, moved.statement
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        return None
    receiver = _without_wrappers(call.func.value)
    name = dotted(receiver)
    block = source.block(anchor)
    between = block[block.index(anchor) : block.index(last)]
    tests = list(_tests_above(source, statement, last))[::-1]
    needed = [*call.args, *call.keywords, *(test for test, _ in tests if test)]
    if not name or any(test is None for test, _ in tests) or not all(map(can_repeat, needed)):
        return None
    whole = _only_moves(last, name) and not must_stay
    loops = source.loops_around(statement)
    loops = [loop for loop in loops if loop.lineno >= last.lineno]
    reads = names_read(receiver).union(*map(names_read, [last] if whole else needed))
    prerequisites = _prerequisites(between, reads - names_read(receiver))
    changed = _rebinds([earlier for earlier in between if earlier not in prerequisites])
    if not whole:
        simple = (node for node in ast.walk(last) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
        changed |= _rebinds([node for node in simple if node.lineno < statement.lineno])
        changed |= names_bound(loop.target for loop in loops if isinstance(loop, ast.For))
    if reads & changed:
        return None
    changes: list[edits.Edit] = [edits.Move(earlier, anchor) for earlier in prerequisites]
    if whole:
        return [*changes, edits.Move(last, anchor)]
    parts: dict[str, ast.AST] = {"module": receiver}
    arguments = ", ".join(edits.verbatim(source.code(argument)) for argument in [*call.args, *call.keywords])
    code = f"$module.{call.func.attr}({arguments})"
    changes.append(_insert_under(tests, anchor, code, parts))
    if _moved_name(statement) and len(source.block(statement)) > 1 and not must_stay and not loops:
        changes.append(edits.Delete(statement))
    return changes


def _prerequisites(between: list[ast.stmt], reads: set[str]) -> list[ast.stmt]:
    """Plain assignments such as `device = ...` that the move needs and that can go up with it."""
    found: list[ast.stmt] = []
    for position in range(len(between) - 1, 0, -1):
        statement, above = between[position], between[:position]
        bound = names_bound([statement])
        plain = isinstance(statement, ast.Assign) and bound & reads and can_repeat(statement)
        if plain and not bound & set().union(*map(names_read, above)):
            found.insert(0, statement)
            reads |= names_read(statement) - bound
    return found


def _insert_under(tests: list[_Test], anchor: ast.stmt, code: str, parts: dict[str, ast.AST]) -> edits.Edit:
    if tests:
        parts = parts | {f"test{i}": test for i, (test, _) in enumerate(tests) if test}
        terms = (f"$test{i}" if taken else f"not $test{i}" for i, (_, taken) in enumerate(tests))
        code = f"if {' and '.join(terms)}:\n    {code}"
    return edits.Insert(anchor, code, parts)


def _is_unconditional(site: Site) -> bool:
    """Whether a statement stands directly in its function, with no way out above it."""
    source, statement = site.source, site.statement
    block = source.block(statement)
    above = (node for earlier in block[: block.index(statement)] for node in ast.walk(earlier))
    returns = any(isinstance(node, ast.Return) for node in above)
    return isinstance(source.parent(statement), ast.FunctionDef) and not returns


def _self_contained(trace: Trace, move: Site) -> ast.expr | None:
    """The move's argument if it means the same anywhere in the file, as `torch.device("cuda")` does."""
    if move.source is not trace.source or not isinstance(move.node, ast.Call) or not move.node.args:
        return None
    argument = move.node.args[0]
    names = [node for node in ast.walk(argument) if isinstance(node, ast.Name)]
    return (
        argument
        if can_repeat(argument) and all(move.source.qualified_name(n) == "torch" for n in names)
        else None
    )


def _repeated(
    trace: Trace, late: LateMove, moved: Site, anchor: ast.stmt, siblings: tuple[ast.stmt, ast.stmt]
) -> list[edits.Edit] | None:
    """The move is elsewhere, say in a trainer. Do the same one here, which makes that one a no-op."""
    call, module = late.move.call, late.move.module.unwrapped()
    if call is None or call.keywords or len(call.args) > 1:
        return None
    happens = late.move.guard
    for event in trace.after(late.build, ModuleMoved):
        if event.site.node is late.move.site.node:
            happens |= event.guard
    tests: list[_Test] = []
    if not trace.always(happens, given=late.build):
        top, last = siblings
        tests = list(_tests_above(trace.source, moved.statement, last))[::-1]
        block = trace.source.block(top)
        changed = _rebinds(block[block.index(top) : block.index(last)])
        inner = takewhile(lambda frame: frame is not moved, late.move.site.stack())
        if not tests or not all(map(_is_unconditional, inner)):
            return None
        if not all(test and can_repeat(test) and not names_read(test) & changed for test, _ in tests):
            return None

    def is_module(value: Value) -> bool:
        role = presumed_role(value)
        return isinstance(role, Module) and role.unwrapped() is module

    name = expression_for(trace, anchor, is_module)
    if name is None:
        return None
    parts: dict[str, ast.AST] = {"module": name}
    argument = ""
    if call.args and isinstance(call.args[0], Const):
        argument = edits.verbatim(repr(call.args[0].value))
    elif call.args and (spelled := _self_contained(trace, late.move.site)) is not None:
        parts["device"], argument = spelled, "$device"
    elif call.args:
        wanted = {getattr(value, "value", value) for _, value in alternatives(call.args[0])}
        device = expression_for(trace, anchor, lambda value: getattr(value, "value", value) in wanted)
        if device is None or {getattr(value, "value", value) for value in trace.values(device)} != wanted:
            return None
        parts["device"], argument = device, "$device"
    return [_insert_under(tests, anchor, f"$module.{call.name}({argument})", parts)]
