"""Layers that a module holds only in a plain list, tuple or dict."""

import ast
from collections.abc import Iterator
from itertools import combinations

from torchlint.api import (
    Finding,
    Guard,
    Module,
    ModuleCalled,
    Related,
    Trace,
    Value,
    calls,
    finding_at,
    guesses,
    rule,
)

from ..shared import layer_kinds
from . import active_layers, network_pieces, registration_edits, unregistered

_RELATED_SHOWN = 4


@rule("TL502", "unregistered-submodules", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for holding in trace.shared(unregistered.holdings):
        loose = list(unregistered.loose_layers(trace, holding))
        layers = [layer for layer in loose if not layer.pretrained]
        weighted = [
            layer for layer in layers if layer_kinds.has_weights(layer) or _is_unseen_layer(trace, layer)
        ]
        if loose and not weighted and unregistered.is_taken_for_a_module(holding):
            weighted = [layer for layer in loose if not layer_kinds.is_fully_seen(layer)]
        weighted = weighted or network_pieces.loose_networks(trace, holding)
        buffered = [layer for layer in layers if any(part.tensors for part in layer.subtree())]
        culprits = weighted or buffered or [layer for layer in layers if layer_kinds.follows_mode(layer)]
        if not culprits or _hides_one_model(holding, culprits[0]):
            continue
        damage = (
            "they are not trained, moved or saved with the module"
            if weighted
            else "their buffers are not moved or saved with the module"
            if buffered
            else "`eval()` does not reach them"
        )
        message = (
            f"`{holding.site.code}` keeps layers in a plain {holding.kind}, so {damage}; "
            f"use `nn.Module{'Dict' if holding.kind == 'dict' else 'List'}`"
        )
        sites = {layer.built.node: layer.built.site for layer in culprits if layer.built is not None}
        related = [Related(site, "one is built here") for site in list(sites.values())[:_RELATED_SHOWN]]
        yield from finding_at(
            trace, holding.site, message, related, registration_edits.use_container(trace, holding, "Module")
        )


def _is_unseen_layer(trace: Trace, layer: Module) -> bool:
    """An instance of a class that we cannot see, which is named like a layer and called like one.

    So is each of the `layers` that a constructor is given.
    """
    made, value = layer.value.call, layer.value
    if value.operator == "element" and getattr(whole := value.operands[0], "is_parameter", False):
        is_called = value in trace.shared(unregistered.called_values)
        annotation = getattr(getattr(whole, "node", None), "annotation", None)
        is_declared = isinstance(annotation, ast.Subscript) and calls.last_name(annotation.slice) == "Module"
        return is_called and (is_declared or guesses.GIVEN_LAYERS.fits(*whole.clues))
    if value.is_parameter and value.cls is None and value in trace.shared(unregistered.called_values):
        return guesses.GIVEN_LAYER.fits(*value.clues)
    if value.cls is not None and layer.built and guesses.LAYER_CLASS.fits(*value.cls.unseen_bases):
        return layer.opaque
    if layer.value.cls is not None or layer.layer in ("Sequential", "ModuleList", "ModuleDict"):
        parts = layer_kinds.parts_of(layer)[1:]
        return any(
            layer_kinds.is_named_like_layer(each.value) or _is_cut_from_a_network(each) for each in parts
        )
    if made is None or made.node not in trace.shared(_called_products):
        return False
    if made.name == "copy.deepcopy":
        return not layer_kinds.is_fully_seen(layer)
    return layer_kinds.is_named_like_layer(layer.value) and not made.name.endswith("from_pretrained")


def _is_cut_from_a_network(part: Module) -> bool:
    network = active_layers.network_around(part)
    return network is not None and bool(network.network)


def _called_products(trace: Trace) -> set[ast.AST]:
    return {event.module.value.call.node for event in trace.all(ModuleCalled) if event.module.value.call}


def _hides_one_model(holding: unregistered.Holding, layer: Module) -> bool:
    """`self.teacher = [teacher]` is the usual way to keep a module from being registered."""
    match holding.plain.container.node:
        case ast.List(elts=[only]) | ast.Tuple(elts=[only]) | ast.Dict(values=[only]) if _exclude_each_other(
            holding.items
        ):
            return not layer.layer or layer.built is None or layer.built.node is not only
    return False


def _exclude_each_other(items: list[tuple[Guard, Value]]) -> bool:
    return not any(one.meets(other) for (one, _), (other, _) in combinations(items, 2))
