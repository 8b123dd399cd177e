"""Layers that a constructor cuts from a library's network, as with `list(resnet.children())`."""

from collections.abc import Iterator

from torchlint.api import (
    Choice,
    Escaped,
    GradFlagSet,
    MemberSet,
    ModeSet,
    Module,
    ModuleBuilt,
    ModuleMoved,
    Object,
    OptimizerBuilt,
    Trace,
    Value,
    contents,
    presumed_role,
)

from . import unregistered


def loose_networks(trace: Trace, holding: unregistered.Holding) -> list[Module]:
    """Those whose pieces the module runs, and of which nothing registers or looks after any piece."""
    return [
        network
        for _, item in holding.items
        if isinstance(piece := presumed_role(item), Module)
        and item in trace.shared(unregistered.called_values)
        for network in _networks_of(item)
        if network is not piece
        and not network.parents
        and all(link.parent is network for link in piece.parents)
        and network not in trace.shared(_looked_after)
    ]


def _networks_of(*values: Value) -> Iterator[Module]:
    waiting: list[Value | None] = [*values]
    seen: set[Value] = set()
    while waiting:
        if (value := waiting.pop()) is None or value in seen:
            continue
        seen.add(value)
        role = value.role
        if isinstance(value, Choice):
            waiting += [option for _, option in value.options]
        elif isinstance(role, Module) and role.network:
            yield role
        elif isinstance(role, Module) and role.stands_for is not None:
            waiting.append(role.stands_for.value)
        elif isinstance(value, Object):
            waiting.append(value.operands[0] if value.operator == "element" else value.owner)


def _looked_after(trace: Trace) -> set[Module]:
    roles = [
        *(event.module for event in trace.all(ModeSet)),
        *(event.module for event in trace.all(ModuleMoved)),
        *(event.role for event in trace.all(Escaped) if event.call is not None),
        *(event.module or (event.tensor and event.tensor.module) for event in trace.all(GradFlagSet)),
        *(held.module for event in trace.all(OptimizerBuilt, hypothetical=True) for held in event.held),
    ]
    values = [*(role.value for role in roles if role), *(event.value for event in trace.all(MemberSet))]
    packed = (event.module.layers for event in trace.all(ModuleBuilt) if event.module.layers is not None)
    values += [item for layers in packed for _, item in contents(layers)]
    return set(_networks_of(*values))
