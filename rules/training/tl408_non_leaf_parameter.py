from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from torchlint.api import (
    FALSE,
    GPU,
    TRUE,
    Call,
    Finding,
    Fix,
    GradientRetained,
    GroupAdded,
    Guard,
    HistoryDropped,
    MemberSet,
    Operation,
    OptimizerBuilt,
    Options,
    Place,
    Related,
    Tensor,
    Trace,
    constant,
    contents,
    edits,
    finding_at,
    on_cpu,
    on_gpu,
    raising,
    rule,
    same_code,
)

from ..shared.naming import is_reference

_MAY_RETURN_ITSELF = ("to", "float", "double", "half", "bfloat16", "contiguous", "type", "type_as", "flatten")
_FLOAT_FACTORIES = ("rand", "randn", "zeros", "ones", "empty")
_PRECISIONS = {"float": "float32", "double": "float64", "half": "float16"}
_PRECISIONS |= {name: name for name in ("float32", "float64", "float16", "bfloat16")}


@rule("TL408", "non-leaf-parameter", "error")
def check(trace: Trace) -> Iterator[Finding]:
    takers: list[OptimizerBuilt | GroupAdded] = [*trace.all(OptimizerBuilt), *trace.all(GroupAdded)]
    for taker in takers:
        for held in taker.held if taker.optimizer.confirmed else ():
            tensor, origin = held.tensor, held.tensor.origin
            if origin is None or tensor.is_leaf or not tensor.certain or _is_excused(trace, taker, tensor):
                continue
            if trace.proves(origin.records, _computed(origin), held.guard, taker):
                first = _first_step(origin)
                how = "a copy of" if origin.name == "to" else "computed from"
                message = (
                    f"this is {how} a tensor that needs gradients, so it is no leaf and the optimizer "
                    "rejects it; ask for gradients last, with `.detach().requires_grad_()`"
                )
                related = [Related(taker.site, "it is given to the optimizer here")]
                related += [Related(first.site, "the leaf is left behind here")]
                refused = origin.records & _computed(origin, _surely_on_gpu) & held.guard
                yield from finding_at(
                    trace, origin.site, message, related, _fix(trace, origin, (taker, refused))
                )


def _is_excused(trace: Trace, taker: OptimizerBuilt | GroupAdded, tensor: Tensor) -> bool:
    accepted: list[GradientRetained | HistoryDropped] = [
        *trace.before(taker, GradientRetained),
        *trace.before(taker, HistoryDropped),
    ]
    if any(event.tensor is tensor for event in accepted):
        return True
    # TL501 reports a parameter that a module lost in this way.
    from_parameter = tensor.origin is not None and any(
        o.tensor.is_parameter for o in _first_step(tensor.origin).operands
    )
    return from_parameter and any(event.value is tensor.value for event in trace.before(taker, MemberSet))


def _computed(operation: Operation, is_on_gpu: Callable[[Options[Place]], Guard] = on_gpu) -> Guard:
    """Where the result is surely a new tensor, rather than the leaf that a conversion handed back."""
    if operation.name not in _MAY_RETURN_ITSELF or not operation.operands:
        return TRUE
    found = FALSE
    for operand in operation.operands[:1] if operation.name != "to" else operation.operands:
        source = operand.tensor
        changed = on_cpu(source.places) & is_on_gpu(operation.result.places)
        changed |= is_on_gpu(source.places) & on_cpu(operation.result.places)
        if _changes_dtype(operation, source):
            changed = TRUE
        if source.origin is not None and not source.is_leaf:
            changed |= _computed(source.origin, is_on_gpu) & source.origin.records
        found |= operand.guard & changed
    return found


def _changes_dtype(operation: Operation, source: Tensor) -> bool:
    made = source.origin.call if source.origin and source.is_leaf else None
    if made is None or operation.call is None:
        return False
    factory = made.name.rpartition(".")[2]
    from_floats = factory == "tensor" and all(
        isinstance(constant(item), float) for given in made.args[:1] for _, item in contents(given)
    )
    is_default = (factory in _FLOAT_FACTORIES or from_floats) and "dtype" not in made.keywords
    before, after = "float32" if is_default else _precision(made), _precision(operation.call)
    return bool(before and after) and before != after


def _precision(call: Call) -> str:
    names = [call.name, *(getattr(value, "name", "") for value in call.values())]
    return next((_PRECISIONS[last] for name in names if (last := name.rpartition(".")[2]) in _PRECISIONS), "")


def _first_step(operation: Operation) -> Operation:
    """The earliest operation of a chain within one statement."""
    for operand in operation.operands:
        earlier = operand.tensor.origin if operand.needs_grad and not operand.tensor.is_leaf else None
        if earlier and earlier.index < operation.index and earlier.site.statement is operation.site.statement:
            return _first_step(earlier)
    return operation


def _fix(trace: Trace, origin: Operation, refusal: raising.Failure) -> Fix | None:
    """Only where the leaf has no other name, since else the optimizer may be meant to train that one."""
    node, first = origin.site.node, _first_step(origin)
    statement = origin.site.statement
    leaves = [operand.tensor for operand in first.operands if operand.needs_grad]
    targets = getattr(statement, "targets", ())
    rebound = [
        value
        for each in ast.walk(node)
        if is_reference(each) and any(same_code(each, target) for target in targets)
        for value in trace.values(each)
    ]
    nameless = all(
        leaf.is_leaf
        and leaf.module is None
        and leaf.site
        and (leaf.site.statement is statement or leaf.value in rebound)
        for leaf in leaves
    )
    if not isinstance(node, ast.expr) or not nameless or origin.module is not None:
        return None
    edit = edits.Replace(node, "$it.detach().requires_grad_()", {"it": node})
    return Fix("Make the result the leaf", [edit], raising.already_raises(trace, [node], [refusal]))


def _surely_on_gpu(places: Options[Place]) -> Guard:
    """Leaves out a device that the script's user chooses, which may be the CPU."""
    return on_gpu([(guard, place) for guard, place in places if place is GPU])
