"""Edits that put TL101, TL201 and TL401 into a script.

An edit is kept only where one function's text shows the whole of the rule's definition.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterator
from functools import partial
from typing import NamedTuple

from recall_syntax import (
    Block,
    Mutation,
    Scope,
    assigned,
    calls,
    own_nodes,
    replace,
    says,
    scopes,
    simple_statements,
    statement,
    text,
)

# Without Adagrad, which makes its state when it is built.
_OPTIMIZER = r"(^|\boptim\.)(SGD|Adam|AdamW|Adamax|Adadelta|RMSprop|NAdam|RAdam)$"
_PARAMETERS = r"([\w.]+)\.parameters\(\)"
_FILTERED = (
    rf"(?:list\()?filter\(lambda (\w+): \1\.requires_grad, {_PARAMETERS}\)\)?",
    rf"[(\[](\w+) for \1 in {_PARAMETERS} if \1\.requires_grad[)\]]",
)
_FREEZES = r"requires_grad = False|requires_grad_\(False\)"
_MAY_UNFREEZE = r"requires_grad = (?!False)|requires_grad_\((?!False)|unfreeze"


class _Build(NamedTuple):
    scope: Scope
    block: Block
    statement: ast.stmt
    name: str
    call: ast.Call


def _builds(tree: ast.Module) -> Iterator[_Build]:
    for scope in scopes(tree):
        for block, item in simple_statements(scope):
            name, value = assigned(item) or ("", None)
            if isinstance(value, ast.Call) and value.args and says(value.func, _OPTIMIZER):
                yield _Build(scope, block, item, name, value)


def late_moves(tree: ast.Module, self_moving: Container[str]) -> Iterator[Mutation]:
    """Takes a module's only move, and does it after the optimizer is built or has loaded its state."""
    for build in _builds(tree):
        module = re.fullmatch(_PARAMETERS, text(build.call.args[0]))
        move = _only_move(build, module[1], self_moving) if module else None
        if not module or not move or says(build.scope, rf"{re.escape(build.name)}\.state\b"):
            continue
        later = build.block[build.block.index(build.statement) + 1 :]
        loads = rf"{re.escape(build.name)}\.load_state_dict\("
        resume = next((item for item in later if says(item, loads)), None)
        delay = partial(_delay, build, move, module[1])
        line = build.statement.lineno
        yield Mutation("TL101", "move after the optimizer", line, partial(delay, build.statement, loads=""))
        if resume is None:
            if _keeps_no_state(build.statement):
                continue
            yield Mutation(
                "TL201", "add a resume, move after it", line, partial(_add_resume, build, move, module[1])
            )
        elif not any(_hands_over(item, module[1]) for item in later[: later.index(resume) + 1]):
            yield Mutation("TL201", "swap the move and the load", line, partial(delay, resume, loads=loads))


def _only_move(build: _Build, module: str, self_moving: Container[str]) -> ast.stmt | None:
    """The statement that moves the module, if nothing else in sight could have."""
    earlier = build.block[: build.block.index(build.statement)]
    bindings = [node for node in own_nodes(build.scope) if (assigned(node) or ("",))[0] == module]
    creation = next((item for item in earlier if item in bindings), None)
    if not isinstance(creation, ast.Assign):
        return None
    maker = _moved(creation.value) or creation.value
    if not isinstance(maker, ast.Call) or says(
        maker, r"(?i)device|cuda|gpu|\.to\(|load|parallel|ddp|fsdp|copy"
    ):
        return None
    if text(maker.func).rpartition(".")[2] in self_moving:
        return None
    after_creation = earlier[earlier.index(creation) + 1 :]
    moves = [item for item in after_creation if _is_move(item, module)]
    others = [item for item in after_creation if item not in moves]
    if any(
        _hands_over(item, module) or says(item, rf"\b{re.escape(module)}\b.*\.(to|cuda)\(") for item in others
    ):
        return None
    if any(node in bindings for item in others for node in own_nodes(item)):
        return None
    moves += [creation] if _moved(creation.value) else []
    return moves[0] if len(moves) == 1 else None


def _moved(value: ast.expr) -> ast.expr | None:
    """`x` of `x.cuda()` or `x.to(device)`."""
    if not isinstance(value, ast.Call) or not isinstance(value.func, ast.Attribute):
        return None
    to_device = value.func.attr == "to" and any(says(arg, r"(?i)dev|cuda|gpu|rank") for arg in value.args)
    return value.func.value if to_device or value.func.attr == "cuda" else None


def _is_move(item: ast.stmt, module: str) -> bool:
    if isinstance(item, ast.If) and not item.orelse and len(item.body) == 1:
        return _is_move(item.body[0], module)
    moved = _moved(item.value) if isinstance(item, ast.Expr | ast.Assign) else None
    return moved is not None and text(moved) == module and (assigned(item) or (module,))[0] == module


def _hands_over(item: ast.stmt, module: str) -> bool:
    return any(
        text(argument) == module
        for call in calls(item)
        if text(call.func) != "print"
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]
    )


def _delay(build: _Build, move: ast.stmt, module: str, until: ast.stmt, loads: str) -> list[ast.stmt]:
    if isinstance(move, ast.Assign) and not _is_move(move, module):
        maker = _moved(move.value)
        assert maker is not None
        delayed = statement(module + text(move.value).removeprefix(text(maker)))
        move.value = maker
    else:
        delayed = move
        build.block.remove(move)
    replace(build.block, until, until, delayed)
    simple = (node for node in own_nodes(until) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
    return [node for node in simple if says(node, loads)]


def _keeps_no_state(building: ast.stmt) -> bool:
    return says(building, r"SGD\(") and not says(building, r"momentum|\*\*")


def _add_resume(build: _Build, move: ast.stmt, module: str) -> list[ast.stmt]:
    resume = statement(f"{build.name}.load_state_dict(torch.load('optimizer.pt', map_location='cpu'))")
    replace(build.block, build.statement, build.statement, resume)
    return _delay(build, move, module, resume, loads="")


def unfiltered(tree: ast.Module) -> Iterator[Mutation]:
    """Drops the filter after a visible freeze; where a script has neither, adds the freeze."""
    for build in _builds(tree):
        given, line = text(build.call.args[0]), build.statement.lineno
        filtered = next((match for form in _FILTERED if (match := re.fullmatch(form, given))), None)
        plain = re.fullmatch(_PARAMETERS, given)
        if says(tree, _MAY_UNFREEZE):
            return
        if filtered and _is_frozen_before(build, filtered[2]):
            yield Mutation("TL401", "drop the filter", line, partial(_unfilter, build, filtered[2], False))
        elif (filtered or plain) and not says(tree, _FREEZES):
            module = filtered[2] if filtered else given.removesuffix(".parameters()")
            yield Mutation(
                "TL401", "add a freeze, with no filter", line, partial(_unfilter, build, module, True)
            )


def _is_frozen_before(build: _Build, module: str) -> bool:
    return any(
        isinstance(node, ast.For)
        and node.lineno < build.statement.lineno
        and says(node.iter, rf"^{re.escape(module)}\b.*parameters\(\)")
        and says(node, _FREEZES)
        for node in own_nodes(build.scope)
    )


def _unfilter(build: _Build, module: str, add_freeze: bool) -> list[ast.stmt]:
    build.call.args[0] = ast.parse(f"{module}.parameters()", mode="eval").body
    if add_freeze:
        freeze = statement(f"for frozen in list({module}.parameters())[:1]:\n frozen.requires_grad = False")
        replace(build.block, build.statement, freeze, build.statement)
    return [build.statement]
