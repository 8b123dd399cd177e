import ast
from collections.abc import Iterator

from torchlint.api import (
    DISTRIBUTED,
    Backward,
    Collective,
    Escaped,
    Event,
    Finding,
    Fix,
    GradientRead,
    Guard,
    Module,
    ModuleCalled,
    Related,
    Site,
    Stepped,
    Trace,
    UnseenCall,
    Wrapped,
    clues,
    edits,
    finding_at,
    guesses,
    rule,
)


@rule("TL706", "ddp-wrapper-bypassed", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for wrap in trace.all(Wrapped):
        if wrap.wrapper.layer == DISTRIBUTED:
            yield from _bypasses(trace, wrap)


def _bypasses(trace: Trace, wrap: Wrapped) -> Iterator[Finding]:
    inside = set(wrap.inner.subtree())
    # A forward pass of the wrapper prepares the averaging for the next backward pass.
    prepared = [
        call.index
        for call in trace.after(wrap, ModuleCalled)
        if call.module.layer == DISTRIBUTED and call.module.holds(wrap.inner) and call.grad_enabled
    ]
    steps = trace.after(wrap, Stepped)
    for backward in trace.after(wrap, Backward):
        step = next((step for step in steps if backward.precedes(step)), None)
        if backward.assumed or not backward.accumulates or step is None or not _trains(step, wrap.inner):
            continue
        found = _first_use(trace, wrap, backward, inside)
        if found is None or _is_within_a_call(trace, wrap, backward):
            continue
        forward, reaches = found
        earlier = [
            other.index for other in steps if other.optimizer is step.optimizer and other.precedes(forward)
        ]
        if any(max(earlier, default=wrap.index) < index < step.index for index in prepared):
            continue
        site = _entry(trace, forward, inside)
        if site is None or _is_averaged_by_hand(trace, backward, step, wrap):
            continue
        if trace.proves(wrap, reaches & forward.guard, backward.guard & step.guard):
            message = (
                f"this forward pass goes round the `{DISTRIBUTED}` wrapper, so gradients are not averaged "
                "and the ranks drift apart; call the wrapper"
            )
            related = [Related(wrap.site, "wrapped here"), Related(backward.site, "the backward pass")]
            yield from finding_at(trace, site, message, related, _fix(trace, site, wrap))


def _is_within_a_call(trace: Trace, wrap: Wrapped, backward: Backward) -> bool:
    """A `forward` that trains by itself adapts the model to its own rank's input."""
    made = trace.between(wrap, backward, ModuleCalled)
    return any(call.module is wrap.wrapper and backward.index < call.end for call in made)


def _trains(step: Stepped, module: Module) -> bool:
    return any(held.module is not None and held.module.overlaps(module) for held in step.optimizer.held)


def _first_use(
    trace: Trace, wrap: Wrapped, backward: Backward, inside: set[Module]
) -> tuple[Event, Guard] | None:
    """The first computation by the module that the backward pass goes through."""
    reached = backward.reached
    found: list[tuple[Event, Guard]] = [(op, guard) for op, guard in reached.items() if op.module in inside]
    used = {
        operand.tensor.value for operand in [*backward.roots, *(o for op in reached for o in op.operands)]
    }
    used |= {value.owner for value in used if value.owner is not None}
    for call in trace.between(wrap, backward, UnseenCall):
        if call.receiver is not None and call.receiver.role in inside and call.result in used:
            found.append((call, call.guard))
    return min(
        (use for use in found if use[0].index > wrap.index), key=lambda use: use[0].index, default=None
    )


def _is_averaged_by_hand(trace: Trace, backward: Backward, step: Stepped, wrap: Wrapped) -> bool:
    collectives = trace.between(backward, step, Collective)
    reads = trace.between(backward, step, GradientRead)
    if any(reads or guesses.GRADIENT.fits(*clues(each.site.source, each.site.node)) for each in collectives):
        return True
    escapes = trace.between(backward, step, Escaped)
    return any(isinstance(escape.role, Module) and escape.role.overlaps(wrap.inner) for escape in escapes)


def _entry(trace: Trace, operation: Event, inside: set[Module]) -> Site | None:
    """The call by which the script entered the module. None if that call is itself an error."""
    for frame in reversed(list(operation.site.stack())):
        if frame.source is trace.source and isinstance(frame.node, ast.Call):
            callee = frame.node.func
            receivers = trace.values(callee.value) if isinstance(callee, ast.Attribute) else []
            if any(isinstance(value.role, Module) and value.role.layer == DISTRIBUTED for value in receivers):
                return frame if getattr(callee, "attr", "") == "module" else None
            if any(value.role in inside for value in [*trace.values(callee), *receivers]):
                return frame
    classes = {base.definition for module in inside if module.value.cls for base in module.value.cls.mro}
    outside = (
        frame for frame in operation.site.stack() if classes.isdisjoint(frame.source.ancestors(frame.node))
    )
    return next(outside, operation.site)


def _fix(trace: Trace, site: Site, wrap: Wrapped) -> Fix | None:
    if not isinstance(site.node, ast.Call):
        return None
    callee = model = site.node.func
    if isinstance(model, ast.Attribute) and model.attr == "forward":
        model = model.value
    binding = wrap.site.statement
    if isinstance(model, ast.Attribute) and model.attr == "module":
        edit = edits.Replace(callee, "$wrapper", {"wrapper": model.value})
    elif (
        isinstance(binding, ast.Assign)
        and isinstance(binding.targets[0], ast.Name)
        and binding.value is wrap.site.node
        and site.source is wrap.site.source is trace.source
        and site.caller is wrap.site.caller
        and not set(trace.source.block(binding)).isdisjoint(trace.source.ancestors(site.node))
        and {value.role for value in trace.values(model)} == {wrap.inner}
    ):
        edit = edits.Replace(callee, binding.targets[0].id)
    else:
        return None
    return Fix("Call the wrapper", [edit])
