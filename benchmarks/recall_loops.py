"""The everyday slips in training and evaluation loops, wherever in a project their parts stand."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from recall_project import Plant, Project, name_of, receiver
from recall_syntax import Scope, blocks, calls, says, text

_MODE_MATTERS = ("Dropout", "BatchNorm", "torchvision.models", "timm")
_MEASURES = "(?i)throughput|benchmark|profil|speed|flops|__init__"
"""Code that times a model or probes a shape reads no result."""
_WRAPS = r"DataParallel\(|\bDDP\("


def plants(project: Project) -> Iterator[Plant]:
    for scope in project.scopes():
        yield from _scaler_slips(project, scope)
        yield from _move_after_resume(project, scope)
        if project.says("DistributedSampler"):
            told = [call for call in _named(calls(scope), "set_epoch") if says(call, "(?i)sampler")]
            told = [call for call in told if not all(isinstance(each, ast.Constant) for each in call.args)]
            yield from _deleting(project, "TL704", "no set_epoch", told)
    yield from _no_zero_grad(project)
    if project.says(*_MODE_MATTERS):
        yield from _no_train(project)
        yield from _no_eval(project)


def _named(found: Iterable[ast.Call], name: str, on: str | None = None) -> list[ast.Call]:
    return [
        call
        for call in found
        if name_of(call) == name and receiver(call) and (on is None or receiver(call) == on)
    ]


def _deleting(project: Project, rule: str, edit: str, doomed: list[ast.Call]) -> Iterator[Plant]:
    """A call that is a statement goes, and any other leaves its receiver."""
    changes: dict[ast.stmt | ast.expr, str] = {}
    for call in doomed:
        assert isinstance(call.func, ast.Attribute)
        alone = isinstance(project.parent[call], ast.Expr) and not any(calls(call.func))
        changes[call] = "pass" if alone else f"({project.source_of(call.func.value)})"
    if len({project.file_of[call] for call in doomed}) == 1:
        yield Plant(rule, edit, changes)


def _differentiates(found: Iterable[ast.Call]) -> bool:
    return any(name_of(call) in ("backward", "manual_backward", "loss_scaler") for call in found)


def _no_zero_grad(project: Project) -> Iterator[Plant]:
    """All of one function, or of one class. Where several optimizers are cleared, those of one."""
    units: dict[ast.AST, list[Scope]] = {}
    for scope in project.scopes():
        units.setdefault(project.class_of(scope) or scope, []).append(scope)
    for members in units.values():
        clears = [call for scope in members for call in _named(calls(scope), "zero_grad")]
        reached = [call for scope in members for call in project.reached(scope)] if clears else []
        if not _differentiates(reached) or not _named(reached, "step"):
            continue
        owners = dict.fromkeys(map(receiver, clears))
        if not all(re.search("(?i)opt", owner) for owner in owners):
            yield from _deleting(project, "TL403", "no zero_grad", clears)
            continue
        for owner in owners:
            doomed = _named(clears, "zero_grad", owner)
            if set(_named(reached, "zero_grad", owner)) <= set(doomed):  # or what it calls still clears
                yield from _deleting(project, "TL403", "no zero_grad", doomed)


def _no_train(project: Project) -> Iterator[Plant]:
    """A loop that trains and evaluates loses every `train()` that it reaches."""
    done: set[frozenset[ast.Call]] = set()
    for loop in project.loops():
        reached = project.reached(loop)
        if not _differentiates(reached):
            continue
        for model in dict.fromkeys(map(receiver, _named(reached, "eval"))):
            back = [
                call for call in _named(reached, "train", model) if all(says(a, "True") for a in call.args)
            ]
            if back and not any(frozenset(back) & other for other in done):
                done.add(frozenset(back))
                yield from _deleting(project, "TL505", "no train()", back)


def _no_eval(project: Project) -> Iterator[Plant]:
    """Code that runs a model, and does not train it, loses its `eval()`. No caller makes up for it."""
    for scope in project.scopes():
        if re.search(_MEASURES, f"{getattr(scope, 'name', '')} {project.file_of[scope].stem}"):
            continue
        own = list(calls(scope))
        switches = [call for call in _named(own, "eval") if not call.args]
        # A traced archive has no mode, and as a rule only its weights are read.
        switches = [call for call in switches if not says(call, r"jit\.load\(")]
        for model in dict.fromkeys(map(receiver, switches)):
            doomed = _named(switches, "eval", model)
            later = [call for call in own if call.lineno > doomed[0].lineno]
            runs = any(name_of(call) == model or _runs_through_method(call, model) for call in later)
            covered = any(_named(calls(caller), "eval", model) for caller in project.callers.get(scope, ()))
            if (runs and not covered and not _differentiates(later)) or (
                runs and _named(later, "train", model)
            ):
                yield from _deleting(project, "TL506", "no eval()", doomed)


def _runs_through_method(call: ast.Call, model: str) -> bool:
    return receiver(call) == model and bool(re.match("forward|generate|encode|predict|infer", name_of(call)))


def _scaler_slips(project: Project, scope: Scope) -> Iterator[Plant]:
    own = [call for call in calls(scope) if "scaler" in receiver(call).lower()]
    steps = [call for call in _named(own, "step") if call.args]
    if not steps:
        return
    yield from _deleting(project, "TL410", "no update()", _named(own, "update"))
    yield Plant("TL410", "plain step", {steps[0]: f"{text(steps[0].args[0])}.step()"})
    if any("clip_grad" in name_of(call) for call in calls(scope)):
        yield from _deleting(project, "TL410", "no unscale_", _named(own, "unscale_"))
    for scaled in _named(own, "scale")[:1]:
        yield Plant("TL410", "loss not scaled", {scaled: f"({text(scaled.args[0])})"})


def _move_after_resume(project: Project, scope: Scope) -> Iterator[Plant]:
    """The model's move, with any wrapping, goes below the statement that restores the optimizer."""
    for block in blocks(scope):
        for position, first in enumerate(block):
            match first:
                case ast.Expr(ast.Call(ast.Attribute(model, "to" | "cuda")) as move):
                    rest = "pass"
                case ast.Assign([model], ast.Call(ast.Attribute(made, "to" | "cuda")) as move):
                    rest = f"{text(model)} = {text(made)}"
                case _:
                    continue
            if not re.fullmatch("(?i)model|net|network", name_of(model)):
                continue
            after = block[position + 1 :]
            resume = next((each for each in after if _restores_optimizer(project, each)), None)
            between = after[: after.index(resume)] if resume else []
            wraps = [each for each in between if says(each, _WRAPS)]
            others = [each for each in (*between, resume) if each is not None and each not in wraps]
            moves_again = rf"{re.escape(text(model))}\.(to|cuda)\(|FSDP|\.prepare\(|{_WRAPS}"
            if resume is None or any(
                says(each, moves_again) or says(each, r"\.backward\(") for each in others
            ):
                continue
            if any(says(each, r"\.module\b") for each in others) or not all(
                _only_wraps(each) for each in wraps
            ):
                continue
            assert isinstance(move.func, ast.Attribute)
            moved = ast.Call(ast.Attribute(model, move.func.attr), move.args, move.keywords)
            lines = [project.source_of(resume), text(moved), *map(project.source_of, wraps)]
            changes: dict[ast.stmt | ast.expr, str] = {first: rest, **dict.fromkeys(wraps, "pass")}
            indent = project.texts[project.file_of[first]].splitlines()[first.lineno - 1][: first.col_offset]
            changes[resume] = f"\n{indent.decode()}".join(lines)
            yield Plant("TL201", "move after resume", changes)


def _only_wraps(statement: ast.stmt) -> bool:
    """It can move down, since it makes nothing else that the code in between needs."""
    branches = isinstance(statement, ast.If) and says(statement, r"(?s)else:.*without")
    return not branches and not says(statement, "(?i)optim")


def _restores_optimizer(project: Project, statement: ast.stmt) -> bool:
    loads = _named(project.reached(statement), "load_state_dict")
    return (
        not isinstance(statement, ast.FunctionDef)
        and any("opt" in receiver(call) for call in loads)
        and says(statement, "(?i)optim")
    )
