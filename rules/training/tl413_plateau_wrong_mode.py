"""`ReduceLROnPlateau` minimises an accuracy, or maximises a loss."""

import ast
import re
from collections.abc import Iterator

from torchlint.api import (
    Call,
    Const,
    Finding,
    Fix,
    Object,
    Operation,
    Related,
    SchedulerBuilt,
    SchedulerStepped,
    Site,
    Tensor,
    Trace,
    Value,
    alternatives,
    calls,
    constant,
    edits,
    finding_at,
    guesses,
    rule,
)

from .lightning_schedules import entries_holding

_PLATEAU = "ReduceLROnPlateau"
_DEPTH = 12
_ROUNDING = ("math.ceil", "math.floor")
_KEEPING = ("Add", "Mult", "item", "float", "round", "sum")
_KEEPING_TENSORS = ("Add", "Mult", "Div", "add_", "sum", "mean", "float", "to", "detach", "data", "cpu")


@rule("TL413", "plateau-wrong-mode", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for step in trace.all(SchedulerStepped):
        built, metric = step.scheduler.built, step.call.get(0, "metrics")
        if step.scheduler.kind == _PLATEAU and built is not None and metric is not None:
            yield from _judge(trace, built, _direction(metric, _DEPTH), step.site)
    for made in trace.all(SchedulerBuilt):
        for _, entries in entries_holding(trace, made) if made.scheduler.kind == _PLATEAU else ():
            if isinstance(name := calls.literal(monitor := entries.get("monitor")), str) and monitor:
                yield from _judge(trace, made.call, _of_names(name), made.site.at(monitor))


def _judge(trace: Trace, built: Call, wanted: set[str], site: Site) -> Iterator[Finding]:
    mode = constant(built.get(1, "mode") or Const("min"))
    if built.open_keywords or (mode, wanted) not in (("min", {"max"}), ("max", {"min"})):
        return
    (right,) = wanted
    message = (
        f"the scheduler waits for this to {'rise' if mode == 'max' else 'fall'}, but it is "
        f"{'a loss' if right == 'min' else 'a score'}, so the rate is cut while the model improves; "
        f'build it with `mode="{right}"`'
    )
    node, fix = built.node, None
    if isinstance(node, ast.Call) and not calls.is_unpacked(node):
        code = f'"{right}"'
        edit = edits.Replace(node.args[1], code) if node.args[1:] else edits.SetKeyword(node, "mode", code)
        fix = Fix(f'Pass `mode="{right}"`', [edit])
    yield from finding_at(trace, site, message, [Related(built.site, "its mode is set here")], fix)


def _direction(value: Value, depth: int) -> set[str]:
    """`min` for a loss and `max` for a score. An empty name is for what may have turned it round."""
    found: set[str] = set()
    for _, option in alternatives(value) if depth else ():
        if isinstance(option.role, Tensor) and option.role.origin is not None:
            found |= _of_operation(option.role.origin, depth - 1) or _by_name(option)
        elif isinstance(option, Object) and option.operator:
            operands = (
                option.operands
                if option.operator in _KEEPING
                else option.operands[:1]
                if option.operator == "Div"
                else None
            )
            is_negative = any(
                isinstance(number := constant(each), (int, float)) and number < 0 for each in option.operands
            )
            if option.operator in ("Sub", "USub") or is_negative:
                return {""}
            found |= {
                each for operand in operands or () for each in _direction(operand, depth - 1)
            } or _by_name(option)
        elif isinstance(option, Object) and option.call and option.call.name in _ROUNDING:
            found |= {each for operand in option.call.args for each in _direction(operand, depth - 1)}
        else:
            found |= _by_name(option)
    return found


def _of_operation(operation: Operation, depth: int) -> set[str]:
    name, node = operation.name.rpartition(".")[2], operation.site.node
    if name.lower().endswith(("loss", "cross_entropy")):
        return {"min"}
    if name == "eq" or (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq)):
        return {"max"}
    if name in ("Sub", "USub", "neg") or any(
        isinstance(each, ast.USub) for each in ast.walk(node) if isinstance(node, ast.BinOp)
    ):
        return {""}
    if name == "Div" and isinstance(getattr(node, "left", None), ast.Constant):
        return {""}
    operands = operation.operands[: 1 if name == "Div" else None] if name in _KEEPING_TENSORS else []
    return {each for operand in operands for each in _direction(operand.tensor.value, depth)}


def _by_name(value: Value) -> set[str]:
    call = value.call if isinstance(value, Object) else None
    return _of_names(*value.clues, call.name.rpartition(".")[2] if call else "")


def _of_names(*given: str) -> set[str]:
    names = [re.sub(r"\W", "_", each) for each in given]  # keys such as "val/loss"
    if guesses.HIGHER_IS_BETTER.fits(*names):
        return {"max"}
    return {"min"} if guesses.LOWER_IS_BETTER.fits(*names) else set()
