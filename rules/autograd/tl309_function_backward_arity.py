"""A custom function's `backward` takes or returns the wrong number of gradients."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Const,
    CustomFunction,
    Finding,
    Fix,
    FunctionApplied,
    Related,
    Tensor,
    Trace,
    Value,
    alternatives,
    calls,
    edits,
    finding_at,
    is_integer,
    is_marked,
    roles,
    rule,
    same_effect,
)

from .custom_functions import custom_functions, outputs_of


@rule("TL309", "function-backward-arity", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for function in trace.shared(custom_functions):
        forward, backward = function.method("forward"), function.method("backward")
        if not forward or not backward or function.cls.lookup("__init__") is not None:
            continue
        if _forgets_to_return(function, backward):
            message = (
                "`backward` returns nothing, so no gradient reaches the inputs of `forward`, or `backward()` "
                "raises; return one for each"
            )
            yield from finding_at(trace, function.site("backward", backward), message)
        elif _may_run(trace, function):
            yield from _incoming(trace, function, backward)
            yield from _outgoing(trace, function, forward)


def _forgets_to_return(function: CustomFunction, backward: ast.FunctionDef) -> bool:
    """It ends by computing something from a gradient. One that only logs or raises means to give none."""
    last = backward.body[-1]
    while isinstance(last, (ast.If, ast.With)):
        last = last.body[-1]
    match last:
        case ast.Assign([target]) | ast.AugAssign(target):
            variable = target.value if isinstance(target, ast.Subscript) else target
            computes = isinstance(variable, ast.Name) and function.site("backward", last).source.is_local(
                variable
            )
        case _:
            computes = isinstance(last, ast.Expr) and isinstance(last.value, (ast.BinOp, ast.Name, ast.Tuple))
    return computes and not function.returns("backward")


def _results(function: CustomFunction) -> list[list[Value] | None]:
    return [outputs_of(option) for ran in function.forwards for _, option in alternatives(ran.returned)]


def _may_run(trace: Trace, function: CustomFunction) -> bool:
    """A function with no differentiable output often has a `backward` that only holds its place."""
    for ran in function.forwards:
        outputs = outputs_of(ran.returned)
        if outputs and all(is_integer(value) or is_marked(ran.context, value) for value in outputs):
            return False
    parts = [
        part for node in function.returns("backward") for part in getattr(node.value, "elts", [node.value])
    ]
    if not all(isinstance(part, ast.Constant) for part in parts):
        return True
    return any(
        not later.assumed and call.operation.records and later.reached.get(call.operation)
        for call in function.calls
        for later in trace.after(call, Backward)[:8]
    )


def _gradients(count: int) -> str:
    return f"{count} gradient{'' if count == 1 else 's'}"


def _incoming(trace: Trace, function: CustomFunction, backward: ast.FunctionDef) -> Iterator[Finding]:
    parameters = function.parameters("backward")
    least = len(parameters) - len(backward.args.defaults)
    counts = {len(outputs) for outputs in _results(function) if outputs is not None}
    site = function.site("backward", backward)
    if not counts or any(
        least <= count and (backward.args.vararg or count <= len(parameters)) for count in counts
    ):
        return
    if len(function.returns("forward")) > 1 and None in _results(function):
        return
    count = max(counts)
    message = (
        f"`backward` takes {_gradients(len(parameters))} but gets one for each output of `forward`, which "
        f"has {count}, so `backward()` raises a TypeError; take exactly one for each output"
    )
    related = [
        Related(function.site("forward", node), "the outputs") for node in function.returns("forward")[:1]
    ]
    fix = None
    if len(counts) == 1 and parameters and not backward.args.defaults and _rest_has_no_gradient(function):
        end = site.source.span(parameters[-1])
        text = f"{site.source.code(parameters[-1])}, *_"
        if (
            site.source is trace.source
            and count > len(parameters)
            and not backward.args.kwonlyargs
            and not any(calls.last_name(each) == "_" for each in ast.walk(backward))
        ):
            fix = Fix(
                "Accept the other gradients",
                [edits.ReplaceText(end, text)],
                same_effect.only_autograd_calls(trace, function),
            )
    yield from finding_at(trace, site, message, related, fix)


def _rest_has_no_gradient(function: CustomFunction) -> bool:
    taken = len(function.parameters("backward"))
    return any(
        all(is_integer(value) or is_marked(ran.context, value) for value in outputs[taken:])
        for ran in function.forwards
        if (outputs := outputs_of(ran.returned))
    )


def _returned(trace: Trace, node: ast.Return) -> int | None:
    value = node.value
    assert value is not None
    if isinstance(value, ast.Tuple):
        return None if any(isinstance(part, ast.Starred) for part in value.elts) else len(value.elts)
    values = trace.values(value)
    if isinstance(value, ast.Call) and any(isinstance(each, Const) for each in values):
        return None  # an extension's `backward` looks like a tensor's, which gives None
    counts = {len(outputs) if outputs else None for outputs in map(outputs_of, values)}
    return counts.pop() if len(counts) == 1 else None


def _outgoing(trace: Trace, function: CustomFunction, forward: ast.FunctionDef) -> Iterator[Finding]:
    inputs = function.parameters("forward")
    required = len(inputs) - len(forward.args.defaults)
    returns = {node: _returned(trace, node) for node in function.returns("backward")}
    # Where the number differs between branches, `backward` follows how it was called.
    calls = [call for call in function.calls if not call.call.open_args and len(set(returns.values())) == 1]
    if function.cls.lookup("setup_context") is not None:
        required, calls = len(inputs), calls if forward.args.vararg else []  # `apply` fills in the defaults
    for node, count in returns.items():
        if count is None:
            continue
        site = function.site("backward", node)
        call = max(calls, key=lambda call: len(call.call.args), default=None)
        expected = max(required, len(call.call.args) if call else 0)
        most = expected if call or required == len(inputs) else len(inputs)
        if count >= expected and ((forward.args.vararg and not call) or not _has_surplus(trace, node, most)):
            continue
        message = (
            f"`backward` returns {_gradients(count)} but `forward` gets {expected} "
            f"input{'' if expected == 1 else 's'}, so `backward()` raises; return one for each, "
            "with None where there is none"
        )
        related = [Related(function.site("forward", forward), "the inputs")]
        if site.source is trace.source:
            related += [Related(call.site, "it is called here")] if call else []
            fix = _pad(trace, function, node, count, expected - count, call) if count < expected else None
            yield from finding_at(trace, site, message, related, fix)
        elif call and required <= count < expected and call.site.source is trace.source:
            yield from finding_at(trace, call.site, message, [Related(site, "the gradients"), *related])


def _has_surplus(trace: Trace, node: ast.Return, expected: int) -> bool:
    """Further results are allowed while they are None."""
    for part in getattr(node.value, "elts", [])[expected:]:
        values = trace.values(part)
        if values and all(map(_is_gradient, values)):
            return True
    return False


def _is_gradient(value: Value) -> bool:
    """One that `backward` computed, or was given."""
    return (isinstance(value.role, Tensor) and value.role.origin is not None) or getattr(
        value, "is_parameter", False
    )


def _pad(
    trace: Trace,
    function: CustomFunction,
    node: ast.Return,
    count: int,
    missing: int,
    call: FunctionApplied | None,
) -> Fix | None:
    """None is right for a setting. For a tensor it would hide a gradient that is still to be written."""
    last = node.value.elts[-1] if isinstance(node.value, ast.Tuple) and count else node.value
    rest = call.call.args[count:] if call else []
    if last is None or (last is node.value and count != 1):
        return None
    if any(tensor.needs_grad or tensor.is_parameter for given in rest for _, tensor in roles(given, Tensor)):
        return None
    source = trace.source
    if isinstance(node.value, ast.Tuple) and not source.code(node.value).startswith("("):
        last = node.value if not source.code(node.value).endswith(",") else last
    edit = edits.ReplaceText(source.span(last), source.code(last) + ", None" * missing)
    only_settings = bool(rest) and all(isinstance(v, Const) or getattr(v, "builtin", "") for v in rest)
    return Fix(
        "Return None for the other inputs",
        [edit],
        same_effect.only_autograd_calls(trace, function) if only_settings else None,
    )
