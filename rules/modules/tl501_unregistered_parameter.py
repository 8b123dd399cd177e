"""An `nn.Parameter` that its module never registers."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    CPU,
    Finding,
    MemberSet,
    Operation,
    Related,
    Tensor,
    Trace,
    calls,
    clues,
    finding_at,
    guesses,
    roles,
    rule,
)

from . import registration_edits, unregistered

_LOST = "so `parameters()` and `state_dict()` leave it out and it never trains"
_CONVERSIONS = frozenset({"to", "double", "half", "bfloat16"})
# On a new float parameter these return the parameter itself.
_IDLE_METHODS = frozenset({"cpu", "float", "contiguous", "flatten"})
_IDLE_ARGUMENTS = frozenset({"torch.float", "torch.float32", "torch.FloatTensor"})


@rule("TL501", "unregistered-parameter", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _converted(trace)
    for holding in trace.shared(unregistered.holdings):
        parameter = next(unregistered.loose_parameters(trace, holding), None)
        if parameter is not None and parameter.site is not None:
            message = (
                f"`{holding.site.code}` keeps a parameter in a plain {holding.kind}, {_LOST}; "
                f"use `nn.Parameter{'Dict' if holding.kind == 'dict' else 'List'}`"
            )
            fix = registration_edits.use_container(trace, holding, "Parameter")
            yield from finding_at(
                trace, holding.site, message, [Related(parameter.site, "it is made here")], fix
            )


def _converted(trace: Trace) -> Iterator[Finding]:
    for event in trace.all(MemberSet):
        if event.module.layers is not None and event.module.value.cls is None:
            continue  # `ParameterList` wraps plain tensors itself
        options = [tensor for _, tensor in roles(event.value, Tensor)]
        for tensor in options:
            parameter = unregistered.new_parameter_behind(tensor)
            if (
                parameter is None
                or parameter is tensor
                or tensor.module
                or _is_same_object(tensor, parameter)
            ):
                continue
            assert parameter.site is not None and tensor.origin is not None
            related = [Related(parameter.site, "the parameter is made here")]
            moved = tensor.origin.name in _CONVERSIONS
            if moved and event.previous is parameter.value:
                message = (
                    "when this converts, it gives a plain tensor, which a module refuses in place of a "
                    "`Parameter`; convert the module instead"
                )
                yield from finding_at(trace, event.site, message, related)
                continue
            care = trace.shared(unregistered.Care)
            own = parameter.module.tensors if parameter.module else {}
            has_other_name = any(each is parameter and name != event.name for name, each in own.items())
            registered = has_other_name or (parameter.module is not None and parameter not in options)
            if registered or care.is_deliberate(parameter) or parameter in care.escapes:
                continue
            if _made_for(event, parameter):
                message = (
                    f"{'when it converts, ' if moved else ''}this stores a plain tensor and no `Parameter`, "
                    f"{_LOST}; {'convert' if moved else 'compute'} first and call `nn.Parameter` last"
                )
                yield from finding_at(
                    trace, event.site, message, related, registration_edits.wrap_last(tensor, parameter)
                )


def _made_for(event: MemberSet, parameter: Tensor) -> bool:
    """A parameter from further out belongs to whoever made it."""
    assert parameter.site is not None
    caller = event.site.caller
    return caller is None or any(frame is caller for frame in parameter.site.stack())


def _is_same_object(tensor: Tensor, parameter: Tensor) -> bool:
    while tensor is not parameter:
        origin = tensor.origin
        if origin is None or not _changes_nothing(origin):
            return False
        tensor = origin.operands[0].tensor
    return True


def _changes_nothing(operation: Operation) -> bool:
    node, source = operation.site.node, operation.site.source
    if not isinstance(node, ast.Call):
        return False
    if calls.last_name(node.func) in _IDLE_METHODS:
        return True
    if operation.name != "to":
        return False
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    if len(arguments) == 1 and source.qualified_name(arguments[0]) in _IDLE_ARGUMENTS:
        return True
    names_dtype = any((source.qualified_name(given) or "").startswith("torch.") for given in arguments)
    if calls.last_name(node.func) not in ("to", "cuda") or len(arguments) > 1 or names_dtype:
        return False
    before = {place for _, place in operation.operands[0].tensor.places}
    after = {place for _, place in operation.result.places}
    moves_at_all = calls.last_name(node.func) == "cuda" or not guesses.DTYPE.fits(
        *clues(source, arguments[0] if arguments else node)
    )
    return moves_at_all and (after == {CPU} or (before == after and any(place.may_be_gpu for place in after)))
