"""Whether weights stay the ones that they were."""

import ast

from torchlint.api import (
    Escaped,
    Event,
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
    if any(each.copy_of or each.built is None for module in modules for each in module.unwrapped().lineage()):
        return False
    changes: list[Event] = [*trace.during(span, StateLoaded), *trace.during(span, ParametersSwapped)]
    changes += [each for each in trace.during(span, Write) if without_alias(each.tensor).is_parameter]
    changes += [
        each
        for each in trace.during(span, MemberSet)
        if isinstance(each.value.role, Module) and each.module in modules
    ]
    changes += [each for each in trace.during(span, Escaped) if isinstance(each.role, Module)]
    own = mentions(loop.site.source, loop.site.node)
    named = own.attributes | own.callees
    for function, call, *_ in trace.sight.entered:
        is_within = any(loop.site.node in each.source.ancestors(each.node) for each in call.site.stack())
        if is_within and (source := function.scope.unit.source):
            named |= mentions(source, function.definition).attributes
    return (
        not changes
        and not assigns_data(loop.site.source)
        and not guesses.RESETS_WEIGHTS.fits(*named - {"__init__"})
    )


def header_names(loop: Loop) -> set[str]:
    """Those in a `for` line that are no local variables."""
    node, source = loop.site.node, loop.site.source
    parts = [*ast.walk(node.target), *ast.walk(node.iter)] if isinstance(node, ast.For) else []
    return {telling_name(source, each) for each in parts if isinstance(each, (ast.Name, ast.Attribute))}


def assigns_data(source: Source) -> bool:
    """As `p.data = ...` does, of which no event tells."""
    stores = (each for each in source.named(["data"]) if isinstance(each.ctx, ast.Store))
    return any(isinstance(each, ast.Attribute) and getattr(each.value, "id", "") != "self" for each in stores)
