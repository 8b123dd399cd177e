"""An `autograd.Function` is written or called in the style that torch 1.5 removed."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    TRUE,
    CustomFunction,
    Finding,
    Fix,
    Function,
    FunctionApplied,
    FunctionContext,
    Proof,
    Related,
    Site,
    Tensor,
    Trace,
    calls,
    edits,
    finding_at,
    raising,
    rule,
)

from .custom_functions import custom_functions

_REMOVED_IN = (1, 5, 0)
_RAISES = '"Legacy autograd function with non-static forward method"'


@rule("TL308", "legacy-function", "error")
def check(trace: Trace) -> Iterator[Finding]:
    if trace.target < _REMOVED_IN:
        return
    for function in trace.shared(custom_functions):
        cls = function.cls
        called = list({call.site.node: call for call in function.calls if call.as_instance}.values())
        if _is_written_for_instances(function):
            if cls.scope.unit.source is trace.source and not trace.is_dead(cls.definition):
                message = (
                    f"`{cls.name}` is written for instances, and calling an instance raises {_RAISES}; make "
                    f"`forward` and `backward` static, pass settings as arguments and call `{cls.name}.apply`"
                )
                related = [Related(call.site, "an instance is called here") for call in called[:3]]
                fix = _make_static(trace, function, called)
                yield from finding_at(trace, Site(trace.source, cls.definition), message, related, fix)
            continue
        for call in called:
            message = f"calling an instance of `{cls.name}` raises {_RAISES}; call `{cls.name}.apply(...)`"
            built = call.context.value.call
            related = [Related(built.site, "the instance is made here")] if built else []
            edit = None if cls.lookup("__init__") else _through_apply(trace, call)
            fix = Fix("Call `apply`", [edit], _refused(trace, function, [call])) if edit else None
            yield from finding_at(trace, call.site, message, related, fix)


def _is_written_for_instances(function: CustomFunction) -> bool:
    """`apply` works without `@staticmethod` too, as long as nothing relies on the constructor."""
    cls = function.cls
    forward, source = cls.lookup("forward"), cls.scope.unit.source
    if not isinstance(forward, Function) or cls.lookup("__call__"):
        return False
    if source is None or (forward.owner_class is not cls and not cls.scope.names.get("__init__")):
        return False
    if _reads_settings(function):
        return True
    takes_self = [argument.arg for argument in forward.definition.args.args[:1]] == ["self"]
    applied = any(not call.as_instance for call in function.calls)
    applied = applied or any(
        node.attr == "apply" and cls.name in (calls.last_name(node.value), _class_called(node.value))
        for node in source.nodes(ast.Attribute)
    )
    # The users of one with no state may all call `apply`, and one that does not is told so itself.
    method = function.method("forward")
    attributes = _attributes(method, ast.Load) | _attributes(method, ast.Store)
    is_used = cls.lookup("__init__") is not None or bool(attributes or source.calls_to([cls.name]))
    return forward.binding == "method" and takes_self and not applied and is_used


def _class_called(node: ast.expr) -> str:
    return calls.last_name(node.func) if isinstance(node, ast.Call) else ""


def _attributes(method: ast.FunctionDef | None, use: type[ast.expr_context]) -> set[str]:
    """Those of its first parameter that a method reads, or writes."""
    if method is None or not method.args.args:
        return set()
    return {
        node.attr
        for node in ast.walk(method)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, use)
        and getattr(node.value, "id", None) == method.args.args[0].arg
    }


def _reads_settings(function: CustomFunction) -> bool:
    forward, backward = function.method("forward"), function.method("backward")
    settings = _attributes(function.method("__init__"), ast.Store) - _attributes(forward, ast.Store)
    settings -= _attributes(function.method("setup_context"), ast.Store)
    return bool(settings & (_attributes(forward, ast.Load) | _attributes(backward, ast.Load)))


def _through_apply(trace: Trace, call: FunctionApplied) -> edits.Edit | None:
    node = call.site.node
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    callee = node.func
    values = trace.values(callee)
    if (
        isinstance(callee, ast.Call)
        and not callee.args
        and not callee.keywords
        and call.context.value.node is callee
    ):
        return edits.Replace(callee, "$cls.apply", {"cls": callee.func})
    if values and all(isinstance(value.role, FunctionContext) for value in values):
        return edits.Replace(callee, "$instance.apply", {"instance": callee})
    return None


def _make_static(trace: Trace, function: CustomFunction, called: list[FunctionApplied]) -> Fix | None:
    """For a class that is nothing but the two methods, whose `self` then serves as the context."""
    members = [node for node in function.cls.definition.body if not isinstance(node, ast.Expr)]
    methods = [node for node in members if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    if not called or len(members) != 2 or {node.name for node in methods} != {"forward", "backward"}:
        return None
    applies = [edit for call in called if (edit := _through_apply(trace, call))]
    if len(applies) < len(called):
        return None
    static = [edits.Decorate(node, "staticmethod") for node in methods]
    # A static method that is called by hand lacks its first argument.
    by_hand = any(
        isinstance(node, ast.Attribute)
        for node in trace.source.named(["forward", "backward"])
        if not _is_on_a_tensor(trace, node)
    )
    proof = None if by_hand else _refused(trace, function, called)
    return Fix("Make the methods static and call `apply`", [*static, *applies], proof)


def _is_on_a_tensor(trace: Trace, method: ast.expr) -> bool:
    values = trace.values(getattr(method, "value", method))
    return bool(values) and all(isinstance(value.role, Tensor) for value in values)


def _refused(trace: Trace, function: CustomFunction, called: list[FunctionApplied]) -> Proof | None:
    failures = [(call, TRUE) for call in function.calls if call.as_instance]
    nodes = [call.site.node for call in called]
    return raising.already_raises(trace, nodes, failures) if trace.can_run(_REMOVED_IN) else None
