"""Whether weights stay the ones that they were."""

import ast

from torchlint.api import (
    Escaped,
    Event,
    Function,
    Loop,
    MemberSet,
    Module,
    ModuleBuilt,
    Optimizer,
    ParametersSwapped,
    Source,
    StateLoaded,
    Trace,
    Write,
    guesses,
    mentions,
    roles,
    telling_name,
    without_alias,
)


def trained_modules(optimizer: Optimizer) -> set[Module]:
    return {each.module for each in optimizer.held if each.module is not None}


def outlives(trace: Trace, modules: set[Module], loop: Loop) -> bool:
    """Whether they were there before the loop, and nothing in it may give them other weights."""
    span = range(loop.start, loop.end)
    if not modules or any(each.module in modules for each in trace.during(span, ModuleBuilt)):
        return False
    wholes = (each for module in modules for each in module.unwrapped().lineage())
    if any(each.copy_of or not (each.built or _is_given(each)) for each in wholes):
        return False
    changes: list[Event] = [*trace.during(span, StateLoaded), *trace.during(span, ParametersSwapped)]
    changes += [each for each in trace.during(span, Write) if without_alias(each.tensor).is_parameter]
    changes += [
        each
        for each in trace.during(span, MemberSet)
        if isinstance(each.value.role, Module) and each.module in modules
    ]
    # What a method of its own does is judged by its name, below.
    changes += [
        each for each in trace.during(span, Escaped) if isinstance(each.role, Module) and not each.own_method
    ]
    own = mentions(loop.site.source, loop.site.node)
    named, idle = own.attributes | own.callees, {"__init__"}
    for function, call, *_ in trace.sight.entered:
        is_within = any(loop.site.node in each.source.ancestors(each.node) for each in call.site.stack())
        if is_within and (source := function.scope.unit.source):
            named |= mentions(source, function.definition).attributes
            if not any(roles(each, Module) for each in call.values()) and _touches_no_model(function, source):
                idle.add(function.name)
    return (
        not changes and not assigns_data(loop.site.source) and not guesses.RESETS_WEIGHTS.fits(*named - idle)
    )


def _is_given(module: Module) -> bool:
    """One argument of the entry point. An item of an unknown list stands for all its items."""
    return module.value.is_parameter and module.value.owner is None and not module.value.operator


def _touches_no_model(function: Function, source: Source) -> bool:
    """As a meter's `reset()`, which calls nothing."""
    return not mentions(source, function.definition).callees


def header_names(loop: Loop) -> set[str]:
    """Those in a `for` line that are no local variables."""
    node, source = loop.site.node, loop.site.source
    parts = [*ast.walk(node.target), *ast.walk(node.iter)] if isinstance(node, ast.For) else []
    return {telling_name(source, each) for each in parts if isinstance(each, (ast.Name, ast.Attribute))}


def assigns_data(source: Source) -> bool:
    """As `p.data = ...` does, of which no event tells."""
    stores = (each for each in source.named(["data"]) if isinstance(each.ctx, ast.Store))
    return any(isinstance(each, ast.Attribute) and getattr(each.value, "id", "") != "self" for each in stores)
