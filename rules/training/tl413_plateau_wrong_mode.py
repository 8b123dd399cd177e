"""`ReduceLROnPlateau` minimises an accuracy, or maximises a loss."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Const,
    Finding,
    Fix,
    Object,
    Operation,
    Related,
    SchedulerStepped,
    Tensor,
    Trace,
    Value,
    alternatives,
    constant,
    edits,
    finding_at,
    guesses,
    rule,
)

_DEPTH = 12
_KEEPING = ("Add", "Mult", "item", "float", "round", "sum")
_KEEPING_TENSORS = ("Add", "Mult", "Div", "add_", "sum", "mean", "float", "to", "detach", "data", "cpu")


@rule("TL413", "plateau-wrong-mode", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for step in trace.all(SchedulerStepped):
        built, metric = step.scheduler.built, step.call.get(0, "metrics")
        if (
            step.scheduler.kind != "ReduceLROnPlateau"
            or built is None
            or metric is None
            or built.open_keywords
        ):
            continue
        mode = constant(built.get(1, "mode") or Const("min"))
        wanted = _direction(metric, _DEPTH)
        if len(wanted) == 1 and mode in ("min", "max") and mode not in wanted and "" not in wanted:
            (right,) = wanted
            message = (
                f"the scheduler waits for this to {'rise' if mode == 'max' else 'fall'}, but it is "
                f"{'a loss' if right == 'min' else 'a score'}, so the rate is cut while the model improves; "
                f'build it with `mode="{right}"`'
            )
            fix = None
            if isinstance(built.node, ast.Call) and not any(
                isinstance(each, ast.Starred) for each in built.node.args
            ):
                given = built.node.args[1:2]
                edit = (
                    edits.Replace(given[0], f'"{right}"')
                    if given
                    else edits.SetKeyword(built.node, "mode", f'"{right}"')
                )
                fix = Fix(f'Pass `mode="{right}"`', [edit])
            yield from finding_at(
                trace, step.site, message, [Related(built.site, "its mode is set here")], fix
            )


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
    names = (*value.clues, call.name.rpartition(".")[2] if call else "")
    return (
        {"max"}
        if guesses.HIGHER_IS_BETTER.fits(*names)
        else {"min"}
        if guesses.LOWER_IS_BETTER.fits(*names)
        else set()
    )
