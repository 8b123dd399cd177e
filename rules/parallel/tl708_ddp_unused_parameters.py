"""A trainable layer under DDP is never called."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    DISTRIBUTED,
    TRUE,
    Backward,
    Class,
    Finding,
    Function,
    GradFlagSet,
    Module,
    ModuleCalled,
    Related,
    Trace,
    Wrapped,
    calls_method,
    constant,
    finding_at,
    rule,
)

from ..shared.layer_kinds import has_weights, mentions_of

_LOOKING_UP = frozenset(
    {"getattr", "children", "named_children", "_modules", "__dict__", "get_submodule", "eval", "vars"}
)


@rule("TL708", "ddp-unused-parameters", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for wrap in trace.all(Wrapped):
        call = wrap.call
        switches = (call.get(None, name) for name in ("find_unused_parameters", "static_graph"))
        if (
            wrap.wrapper.layer != DISTRIBUTED
            or call.open_keywords
            or any(each and constant(each, True) for each in switches)
        ):
            continue
        runs = [
            each
            for each in trace.after(wrap, ModuleCalled)
            if each.module is wrap.wrapper and each.grad_enabled
        ]
        if (
            not runs
            or not runs[0].iteration
            or not any(not each.assumed for each in trace.after(runs[0], Backward))
        ):
            continue
        if any(
            each.module is None or each.module.overlaps(wrap.inner)
            for each in trace.all(GradFlagSet, hypothetical=True)
            if each.on is not TRUE
        ):
            continue
        for holder, name, layer in _never_read(trace, wrap):
            assert layer.built is not None and holder.value.cls is not None
            message = (
                f"`{holder.value.cls.name}` never uses `{name}`, so DDP waits for its gradients and raises "
                "in the second step; remove the layer, freeze it, or pass `find_unused_parameters=True`"
            )
            is_here = layer.built.site.source is trace.source
            related = [
                Related(wrap.site, "it is wrapped here"),
                Related(layer.built.site, "it is built here"),
            ]
            yield from finding_at(trace, layer.built.site if is_here else wrap.site, message, related)
            break


def _never_read(trace: Trace, wrap: Wrapped) -> Iterator[tuple[Module, str, Module]]:
    called = {each.module for each in trace.after(wrap, ModuleCalled)}
    pending = [wrap.inner]
    for holder in pending:
        links = [
            each for each in holder.children if each.until is None and trace.always(each.guard, given=wrap)
        ]
        pending += [each.child for each in links if each.child not in pending]
        cls = holder.value.cls
        if (
            cls is None
            or holder not in called
            or holder.opaque
            or holder.layer
            or holder.value in trace.sight.out_of_sight
        ):
            continue
        if any(_LOOKING_UP & each.names for each in mentions_of(cls)) or _runs_any_layer(cls):
            continue
        for link in links:
            layer = link.child
            if any(each.exposed for each in layer.subtree()):
                continue  # its weights may be used without it
            is_idle = (
                called.isdisjoint(layer.subtree()) and len(layer.parents) == 1 and layer.built is not None
            )
            if (
                isinstance(link.key, str)
                and is_idle
                and has_weights(layer)
                and not _is_read(trace, cls, link.key)
            ):
                yield holder, link.key, layer


def _runs_any_layer(cls: Class) -> bool:
    """Constructors go through `modules()` too, but only to initialise them."""
    forward = cls.lookup("forward")
    source = forward.scope.unit.source if isinstance(forward, Function) else None
    if source is None or not isinstance(forward, Function):
        return True
    return calls_method(source, forward.definition, "modules", "named_modules")


def _is_read(trace: Trace, cls: Class, name: str) -> bool:
    """By the class itself, or through anything but `self`."""
    own = {each.definition for each in cls.mro}
    for source in (trace.source, *trace.sight.imported):
        for node in source.named([name]):
            is_read = isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Store)
            is_on_self = getattr(getattr(node, "value", None), "id", "") == "self"
            if is_read and not (is_on_self and own.isdisjoint(source.ancestors(node))):
                return True
    return False
