import ast
from collections.abc import Iterator

from torchlint.api import (
    COMPILED,
    DISTRIBUTED,
    PREPARED,
    AttributeMissed,
    BareUnwrapped,
    Escaped,
    Event,
    Finding,
    Fix,
    Function,
    MemberSet,
    Module,
    Related,
    Site,
    Trace,
    Wrapped,
    edits,
    finding_at,
    mentions,
    raising,
    rule,
    same_effect,
)

from ..shared.layer_kinds import has_weights
from ..shared.naming import is_reference
from ..shared.wrapper_checks import is_tested, may_tell_apart


@rule("TL703", "wrapper-attribute", "error")
def check(trace: Trace) -> Iterator[Finding]:
    wraps = {wrap.wrapper: wrap for wrap in trace.all(Wrapped)}
    for miss in trace.all(AttributeMissed):
        wrap = wraps.get(miss.wrapper)
        if wrap is None or not _inner_may_have(trace, miss) or not trace.proves(wrap, miss):
            continue
        if any(
            outer.inner is miss.wrapper and not trace.always(outer, wrap)
            for outer in wraps.values()
            if trace.always(outer, miss)
        ):
            continue  # `n_gpu > 1` and `local_rank != -1` look independent, but no model gets both wrappers
        if _is_fallback(miss.site):
            continue
        is_prepared = miss.wrapper.layer == PREPARED
        if is_prepared and _is_without_weights(wrap.inner):
            continue  # Accelerate wraps only what has gradients to share
        if _is_checked(miss, miss.wrapper, [wrap], optional=is_prepared or not _always_wrapped(trace, miss)):
            continue
        if is_prepared:
            message = (
                f"with several processes the prepared model is a wrapper, which has no `{miss.name}`; "
                "reach it through `accelerator.unwrap_model`"
            )
            yield from finding_at(trace, miss.site, message, [Related(wrap.site, "prepared here")])
            continue
        message = f"`{miss.wrapper.layer}` has no attribute `{miss.name}`; reach it through `.module`"
        yield from finding_at(
            trace, miss.site, message, [Related(wrap.site, "wrapped here")], _reach_inner(trace, miss, wrap)
        )
    for read in trace.all(BareUnwrapped):
        own = [wrap for wrap in wraps.values() if wrap.inner is read.module]
        if _is_checked(read, read.module, own, optional=True) or not trace.proves(read):
            continue
        if not own and (read.module.opaque or read.run.kind in ("class", "method")):
            continue
        if read.module.built is None and not _is_ever_wrapped(trace, read):
            continue  # in the arm that does not wrap it, it must have come wrapped
        message = (
            "the model is not always wrapped here, and a bare one has no `.module`; "
            'use `getattr(model, "module", model)`'
        )
        related = [Related(wrap.site, "wrapped only here") for wrap in own[:1]]
        yield from finding_at(
            trace, read.site, message, related, _either_way(trace, read.site.node, None, [read.site])
        )
    for write in trace.all(MemberSet) if wraps else ():
        wrap = wraps.get(write.module)
        if wrap and _hides_inner(trace, write, wrap) and trace.proves(wrap, write):
            message = (
                f"this sets `{write.name}` on the wrapper, and the model keeps its own; go through `.module`"
            )
            yield from finding_at(trace, write.site, message, [Related(wrap.site, "wrapped here")])


def _is_ever_wrapped(trace: Trace, read: BareUnwrapped) -> bool:
    values = trace.values(getattr(read.site.node, "value", read.site.node))
    return not values or any(isinstance(value.role, Module) and value.role.inner for value in values)


def _hides_inner(trace: Trace, write: MemberSet, wrap: Wrapped) -> bool:
    """Whether the wrapper gets an attribute that the inner `forward` reads from its own module."""
    cls = wrap.inner.value.cls
    forward = cls.lookup("forward") if cls else None
    if (
        wrap.wrapper.layer in (COMPILED, PREPARED)
        or not isinstance(forward, Function)
        or write.name == "module"
    ):
        return False
    if _is_checked(write, write.module, [wrap], optional=True):
        return False
    own = [other for other in trace.all(MemberSet) if other.module is wrap.inner and other.name == write.name]
    if not own or any(other.value is write.value or other.index > wrap.index for other in own):
        return False
    reads = (node for node in ast.walk(forward.definition) if isinstance(node, ast.Attribute))
    return any(node.attr == write.name and getattr(node.value, "id", "") == "self" for node in reads)


def _is_fallback(site: Site) -> bool:
    """`try: model.module.head` and `except: model.head`: only a bare model gets to the second."""
    source = site.source
    attempts = (
        source.parent(each) for each in source.ancestors(site.node) if isinstance(each, ast.ExceptHandler)
    )
    return any(
        "module" in mentions(source, line).attributes
        for each in attempts
        for line in getattr(each, "body", ())
    )


def _is_without_weights(module: Module) -> bool:
    return module.value.cls is not None and not module.children and not has_weights(module)


def _inner_may_have(trace: Trace, miss: AttributeMissed) -> bool:
    """False if other code may have put the attribute on the wrapper itself."""
    inner = miss.wrapper.unwrapped()
    if any(link.key == miss.name for link in inner.children) or (
        inner.value.cls and inner.value.cls.lookup(miss.name)
    ):
        return True
    stores = (node for node in trace.source.nodes(ast.Attribute) if isinstance(node.ctx, ast.Store))
    if any(node.attr == miss.name and miss.wrapper.value in trace.values(node.value) for node in stores):
        return False
    opened = (given for call in trace.source.calls_to(["vars"]) for given in call.args)
    if any(miss.wrapper.value in trace.values(given) for given in opened):
        return False
    return not any(escape.role is miss.wrapper and escape.call for escape in trace.before(miss, Escaped))


def _always_wrapped(trace: Trace, miss: AttributeMissed) -> bool:
    node = miss.site.node
    values = trace.values(node.value) if isinstance(node, (ast.Attribute, ast.Subscript)) else []
    return bool(values) and all(isinstance(value.role, Module) and value.role.inner for value in values)


def _is_checked(event: Event, module: Module, wraps: list[Wrapped], optional: bool) -> bool:
    source, statement = event.site.source, event.site.statement
    if is_tested(event.guard, module.value):
        return True
    for outer in source.ancestors(statement):
        if isinstance(outer, ast.Try) and outer.handlers:
            # One spelling is tried, and the handler has the other.
            handled = any(statement in handler.body for handler in outer.handlers)
            if statement in outer.body or (
                handled and any(getattr(node, "attr", "") == "module" for node in ast.walk(outer))
            ):
                return True
    return optional and may_tell_apart(event, wraps)


def _either_way(trace: Trace, node: ast.AST, replaced: ast.expr | None, failing: list[Site]) -> Fix | None:
    if not isinstance(node, (ast.Attribute, ast.Subscript)) or not is_reference(node.value):
        return None
    edit = edits.Replace(replaced or node, '${getattr}($model, "module", $model)', {"model": node.value})
    return Fix(
        "Unwrap only a wrapped model", [edit], same_effect.unwraps_only_wrappers(trace, node.value, failing)
    )


def _reach_inner(trace: Trace, miss: AttributeMissed, wrap: Wrapped) -> Fix | None:
    node = miss.site.node
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return None
    misses = [each for each in trace.all(AttributeMissed) if each.site.node is node]
    fix: Fix | None
    if _always_wrapped(trace, miss) and miss.site.caller is wrap.site.caller:
        edit = edits.Replace(node.value, "$model.module", {"model": node.value})
        fix = Fix("Go through `.module`", [edit], raising.already_raises(trace, [node], misses))
    else:
        fix = _either_way(trace, node, node.value, [each.site for each in misses])
    # A forward pass that goes round `DistributedDataParallel` would run, but without synchronising.
    call = trace.source.parent(node)
    may_run_forward = isinstance(call, ast.Call) and (call.args or call.keywords)
    is_doubtful = (may_run_forward and miss.wrapper.layer == DISTRIBUTED) or not raising.surely_lacks(
        trace, node
    )
    return Fix(fix.message, fix.edits) if fix and is_doubtful else fix
