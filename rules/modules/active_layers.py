"""Which dropout or batch norm spoils an evaluation."""

import ast

from torchlint.api import (
    Const,
    DropoutApplied,
    Escaped,
    Guard,
    ModeSet,
    Module,
    ModuleCalled,
    Operation,
    Site,
    Trace,
    guesses,
    mentions,
    usual,
)

from ..shared import layer_kinds, module_use
from . import train_mode_uses

_STAGES_OF_A_TRUNK = 3


def active_layer(trace: Trace, call: ModuleCalled, evaluating: Guard) -> tuple[str, Site | None]:
    for event in trace.shared(module_use.Uses).within(call):
        if event.run is not call.run:
            continue
        if isinstance(event, DropoutApplied) and event.training is not None:
            follows = getattr(event.call.get(2, "training"), "operator", "") == "training"
            if follows and usual(event.rate, True) and evaluating & event.guard & event.training:
                return "dropout", event.site
        elif isinstance(event, Escaped) and call.in_train_mode and evaluating & event.guard:
            for part in _run_by_unseen_code(trace, call, event):
                if (effect := layer_kinds.mode_effect(part)) and part.built is not None:
                    return effect, part.built.site
        elif isinstance(event, ModuleCalled) and event.module.built_in is None:
            # A library's layer has the mode of the model that built it, though we did not see it set.
            is_mode_seen = call.in_train_mode and not layer_kinds.is_library_layer(event.module)
            mode = event.in_train_mode if is_mode_seen else ~event.in_eval_mode
            for part in _unseen_parts(trace, event) if evaluating & event.guard & mode else ():
                # A library's model that may have been placed anywhere no longer counts as `built`.
                effect, made = layer_kinds.mode_effect(part), part.built or part.value.call
                if effect and made is not None and not train_mode_uses.is_transductive(part):
                    return effect, made.site
    return "", None


def _unseen_parts(trace: Trace, call: ModuleCalled) -> list[Module]:
    """The layers that a call of it runs with no event of their own."""
    module, whole = call.module, call.module.stands_for or network_around(call.module)
    if whole is not None and whole.network == "batch-norm":
        return [whole]
    if module.stands_for is not None and (norms := _norms_throughout(module.stands_for)):
        return norms
    last = trace.events[call.end - 1]
    if call.call.name == "generate" or layer_kinds.is_library_layer(module):
        return layer_kinds.parts_of(module)
    skipped = isinstance(last, Operation) and last.opaque and last.module is module and module.value.cls
    if not (module.copy_of or skipped or call.is_replayed):
        return [module]
    return _in_the_mode_of_the_whole(trace, call)


def _run_by_unseen_code(trace: Trace, call: ModuleCalled, escape: Escaped) -> list[Module]:
    """The layers of a part that `forward` hands over with its input, as in `checkpoint(block, x)`."""
    part, given = escape.role, escape.call.args if escape.call else []
    if (
        not isinstance(part, Module)
        or part is call.module
        or not call.module.holds(part)
        or escape.own_method
    ):
        return []
    if part.value not in given[:1] or all(isinstance(each, Const) for each in given[1:]):
        return []
    if any(each.module.overlaps(part) for each in trace.between(call, escape, ModeSet)):
        return []
    parts = _in_the_mode_of_the_whole(trace, call)
    return [each for each in parts if part.holds(each) and not train_mode_uses.is_transductive(each)]


def _in_the_mode_of_the_whole(trace: Trace, call: ModuleCalled) -> list[Module]:
    """The call tells only the mode of the whole, and not that of a part which was switched without it."""
    module = call.module
    parts = layer_kinds.parts_of(module)
    wholes = {*module.lineage(), module.copy_of}
    changes = trace.before(call, ModeSet)
    switched = {change.module for change in changes} - wholes
    if any(each.module.stands_for and each.module.overlaps(module) and ~each.training for each in changes):
        parts = [part for part in parts if layer_kinds.mode_effect(part) != "batch norm"]
    return [
        part for part in parts if not any(each.holds(part) for each in switched) and not _is_left_over(part)
    ]


def _norms_throughout(network: Module) -> list[Module]:
    """Where several of its children have batch norm, so has a trunk that is cut from `children()`."""
    stages = (layer_kinds.parts_of(link.child) for link in network.children)
    found = [[part for part in parts if layer_kinds.mode_effect(part) == "batch norm"] for parts in stages]
    return [norms[0] for norms in found if norms] if sum(map(bool, found)) >= _STAGES_OF_A_TRUNK else []


def _is_left_over(part: Module) -> bool:
    """A constructor sets it, and nothing reads that attribute or goes through the children."""
    if len(part.parents) != 1:
        return False
    name, cls = part.parents[0].key, part.parents[0].parent.value.cls
    if cls is None or not isinstance(name, str) or cls.unseen_bases != ["torch.nn.Module"]:
        return False
    methods = (
        mentions(source, each)
        for base in cls.mro
        if (source := base.scope.unit.source)
        for each in base.definition.body
        if getattr(each, "name", "__init__") != "__init__"
    )
    ways = {name, "getattr", "children", "named_children", "modules", "named_modules", "_modules"}
    is_set_by_name = part.built is not None and isinstance(part.built.site.statement, ast.Assign)
    return is_set_by_name and all(ways.isdisjoint(each.words) for each in methods)


def network_around(stage: Module) -> Module | None:
    """As `resnet` is for `resnet.layer1`."""
    owner, name = stage.value.owner, stage.value.key
    is_stage = isinstance(name, str) and guesses.STAGE_WITH_BATCH_NORM.fits(name)
    return owner.role if owner is not None and isinstance(owner.role, Module) and is_stage else None
