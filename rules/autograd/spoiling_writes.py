"""The writes that spoil a saved tensor, one for each place that needs a repair."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from itertools import pairwise

from torchlint.api import Backward, Module, Site, Trace, Write, calls, clues, guesses

from ..shared import layer_kinds
from . import out_of_place, saved_tensors
from .gradient_flow import GradientFlow


@dataclass
class SpoilingWrite:
    site: Site
    """The write, or the layer that makes it."""
    write: Write
    spoiled: list[saved_tensors.Spoiled]
    repeats: list[Write] = field(default_factory=list)
    """Later writes that the same repair covers, or that the same call leads to."""


def spoiling_writes(trace: Trace) -> list[SpoilingWrite]:
    spoilage = saved_tensors.Spoilage(trace)
    causes: dict[ast.AST, SpoilingWrite] = {}
    first_to_spoil: dict[saved_tensors.Save, SpoilingWrite] = {}
    for write in trace.all(Write):
        if _rests_on_a_slot(write):
            continue
        fresh = []
        for spoiled in spoilage.of(write):
            assumed = spoiled.backward and spoiled.backward.assumed
            if assumed and (_is_in_optional_forward(write) or _is_for_inference(write)):
                continue
            if assumed and _prepares_data(trace, write, spoiled.save):
                continue
            earlier = first_to_spoil.get(spoiled.save)
            if earlier is not None and _covers(trace, earlier.write, write):
                earlier.repeats.append(write)
            else:
                fresh.append(spoiled)
        if fresh:
            site = out_of_place.place_to_change(trace, write)
            cause = causes.setdefault(
                (site.within(trace.source) or site).node, SpoilingWrite(site, write, [])
            )
            cause.spoiled += fresh
            if write.site.node is not cause.write.site.node:
                cause.repeats.append(write)
            for spoiled in fresh:
                first_to_spoil.setdefault(spoiled.save, SpoilingWrite(site, write, [], cause.repeats))
    for cause in causes.values():
        cause.repeats = [later for later in cause.repeats if later.site.node not in causes]
    return list(causes.values())


def _rests_on_a_slot(write: Write) -> bool:
    """After `maps[i] = x` with an unknown `i`, each item may be `x`, though no two of them are."""
    return any(atom.hits_a_slot and write.guard.implies(atom.guard) for atom in write.guard.atoms)


def _covers(trace: Trace, first: Write, later: Write) -> bool:
    return trace.always(first, given=later) and out_of_place.subject(first) is out_of_place.subject(later)


def _prepares_data(trace: Trace, write: Write, save: saved_tensors.Save) -> bool:
    """A layer's input may need gradients, but some are given data, which has none until it meets a weight."""
    model = write.run.instance
    if model is None or model.cls is None or not isinstance(model.role, Module):
        return False
    is_whole = guesses.WHOLE_MODEL.fits(model.cls.name) and bool(model.role.children)
    takes_data = guesses.TAKES_DATA.fits(model.cls.name) and not layer_kinds.has_weights(model.role)
    return (
        (is_whole or takes_data)
        and not trace.shared(GradientFlow).starts_from_a_leaf(save.operation)
        and not any(step.opaque and step.module for step in Backward(save.operation.operands).reached)
    )


def _is_for_inference(write: Write) -> bool:
    """Under `if not self.training:`, even with a flag set by hand, or where a cache for decoding is given."""
    for frame in write.site.stack():
        around = [frame.node, *frame.source.ancestors(frame.node)]
        for inner, outer in pairwise(around):
            match outer:
                case ast.If(ast.UnaryOp(ast.Not(), ast.Attribute(attr="training")), body) if inner in body:
                    return True
                case ast.If(ast.Attribute(attr="training"), _, others) if inner in others:
                    return True
                case ast.If(ast.Compare(given, [ast.IsNot()], [ast.Constant(None)]), body) if inner in body:
                    if guesses.FOR_INFERENCE.fits(*clues(frame.source, given)):
                        return True
    return False


def _is_in_optional_forward(write: Write) -> bool:
    """A method that only some option installs as `forward` is mostly the fast one, for inference."""
    source = write.site.source
    names = {outer.name for outer in source.ancestors(write.site.node) if isinstance(outer, ast.FunctionDef)}
    users = map(source.parent, source.index.by_name.get("forward", ()))
    return any(
        isinstance(assignment, ast.Assign)
        and calls.last_name(assignment.targets[0]) == "forward"
        and calls.last_name(assignment.value) in names
        and isinstance(source.parent(assignment), ast.If)
        for assignment in users
    )
