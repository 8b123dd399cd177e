"""A layer with weights that every call of `forward` builds anew."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    NONE,
    Escaped,
    Finding,
    Module,
    ModuleCalled,
    Operation,
    OptimizerBuilt,
    Related,
    Site,
    StateLoaded,
    Stored,
    Tensor,
    Trace,
    alternatives,
    constant,
    contents,
    finding_at,
    guesses,
    mentions,
    roles,
    rule,
    tensor_api,
)

from ..shared import layer_kinds, module_use
from . import registration_edits


@rule("TL503", "layer-built-in-forward", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for call in trace.all(ModuleCalled):
        layer, forward = call.module, call.module.built_in
        if layer.built is None or (call.index > forward.end if forward else not _is_throwaway(trace, call)):
            continue
        site = layer.built.site
        if any(holder.built_in is forward and holder.value.cls is not None for holder in layer.lineage()[1:]):
            continue  # the block that holds it is reported
        weighted = layer_kinds.is_weighted_layer(layer) or (
            layer.value.cls and _has_new_weights(layer, forward)
        )
        if (
            not weighted
            or _is_set_by_hand(trace, layer, forward)
            or (forward and _may_be_kept(trace, layer, forward))
        ):
            continue
        name = layer.value.cls.name if layer.value.cls else layer.layer
        message = (
            f"this `{name}` is built anew on every call, so its weights start afresh each time "
            "and never train; build it in `__init__`"
        )
        yield from finding_at(
            trace,
            site,
            message,
            [Related(call.site, "it is used here")],
            registration_edits.build_in_constructor(trace, site, name),
        )
    yield from _new_parameters(trace)


def _is_throwaway(trace: Trace, call: ModuleCalled) -> bool:
    """Another method of a module, such as `encode`, builds it, uses it and lets it go."""
    layer, instance = call.module, call.run.instance
    if call.run.kind != "method" or instance is None or not isinstance(instance.role, Module):
        return False
    if layer.built is None or layer.built.site.caller is not call.site.caller or layer.parents:
        return False
    if layer is instance.role:
        return False  # a class defined in a function, whose `forward` is the entry point
    function = call.site.function
    if function is None or function is not layer.built.site.function:
        return False
    returned = [value for _, value in contents(call.run.result or NONE)]
    probes = guesses.PROBES.fits(function.name) or not call.grad_enabled
    made = [each.origin.name for _, each in roles(call.call.get(0), Tensor) if each.origin]
    probes = probes or (bool(made) and set(made) <= set(tensor_api.FACTORIES))
    return not (probes or layer.value in returned or layer.value in trace.shared(_stores))


def _new_parameters(trace: Trace) -> Iterator[Finding]:
    """`nn.Parameter(torch.randn(...))` as a variable of `forward` is a layer made by hand."""
    uses = trace.shared(module_use.Uses)
    for made in trace.all(Operation):
        if made.name != "Parameter" or not made.operands or made.result.module is not None:
            continue
        data = made.operands[0].tensor.origin
        function = made.site.function if data and data.name in ("randn", "rand") else None
        if function is None or function.name != "forward" or uses.call_around(made) is None:
            continue
        named = mentions(made.site.source, function)
        learns_here = any("optim" in name or "backward" in name for name in named.names)
        is_fixed = made.call is not None and constant(made.call.get(1, "requires_grad")) is False
        if is_fixed or learns_here or any(callee.endswith("grad") for callee in named.callees):
            continue
        message = "this `Parameter` is made anew on every call, so it never trains; make it in `__init__`"
        fix = registration_edits.build_in_constructor(trace, made.site, "Parameter")
        yield from finding_at(trace, made.site, message, fix=fix)


def _has_new_weights(block: Module, forward: ModuleCalled | None) -> bool:
    return any(part.built_in is forward and layer_kinds.is_weighted_layer(part) for part in block.subtree())


def _is_set_by_hand(trace: Trace, layer: Module, forward: ModuleCalled | None) -> bool:
    """A fixed filter, weights from a hypernetwork, or an inner loop's own model."""
    assert layer.built is not None
    family = {part for part in [*layer.subtree(), *layer.lineage()] if part.built_in is forward}
    # A block's constructor may well initialise its weights at random.
    touched = any(part.exposed for part in family) and layer.value.cls is None
    touched = touched and not _only_initialises(layer.built.site)
    return touched or "_weight" in layer.built.keywords or not family.isdisjoint(trace.shared(_given_weights))


def _only_initialises(site: Site) -> bool:
    """Whether all that the function does to weights is to draw them at random."""
    statements = ast.walk(site.function) if site.function else ()
    named = [mentions(site.source, part) for each in statements for part in _own_expressions(each)]
    touching = [each for each in named if any(map(_reaches_weights, each.attributes))]
    return bool(touching) and all(guesses.DRAWS_WEIGHTS.fits(*each.names) for each in touching)


def _own_expressions(statement: ast.AST) -> list[ast.AST]:
    """A simple statement, or the header of a compound one."""
    if not isinstance(statement, ast.stmt):
        return []
    header = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]
    return [*header] if hasattr(statement, "body") else [statement]


def _reaches_weights(attribute: str) -> bool:
    return (
        attribute.startswith("weight")
        or attribute.endswith(("parameters", "modules"))
        or attribute == "apply"
    )


def _given_weights(trace: Trace) -> set[object]:
    loaded = {event.owner.role for event in trace.all(StateLoaded)}
    trained = {module for built in trace.all(OptimizerBuilt) for module in built.modules}
    return {*loaded, *trained, *(event.role for event in trace.all(Escaped) if event.call is not None)}


def _may_be_kept(trace: Trace, layer: Module, forward: ModuleCalled) -> bool:
    """A layer that is stored under some condition is being built lazily, once."""
    assert layer.built is not None
    stores = trace.shared(_stores)
    if not any(holder.value in stores or holder.built_in is not forward for holder in layer.lineage()):
        return False
    for frame in layer_kinds.frames_within(layer.built.site, forward.site):
        function = frame.function
        if function is None or function.decorator_list:
            return True
        if any(_may_test_for_it(frame, node) for node in frame.source.ancestors(frame.node)):
            return True
        if any(
            isinstance(node, ast.Return) and node.lineno < frame.statement.lineno
            for node in ast.walk(function)
        ):
            return True
    return False


def _may_test_for_it(frame: Site, branch: ast.AST) -> bool:
    """`if self.downsample:` goes the same way each time, unless something outside `__init__` sets it."""
    if not isinstance(branch, (ast.If, ast.IfExp)):
        return isinstance(branch, (ast.Try, ast.BoolOp, ast.While))
    return any(
        isinstance(node, (ast.Call, ast.Is, ast.IsNot, ast.In, ast.NotIn, ast.Not, ast.Eq, ast.Subscript))
        or (isinstance(node, ast.Name) and node.id != "self")
        or (
            isinstance(node, ast.Attribute)
            and (node.attr == "training" or layer_kinds.is_reassigned(frame, node.attr))
        )
        for node in ast.walk(branch.test)
    )


def _stores(trace: Trace) -> set[object]:
    return {value for event in trace.all(Stored) if event.holder for _, value in alternatives(event.value)}
