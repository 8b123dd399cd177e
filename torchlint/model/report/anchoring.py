"""Placing a finding in the checked file, wherever its evidence lies."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import takewhile

from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.report.findings import Finding, Fix, Related
from torchlint.syntax.source import Source


def finding_at(
    trace: Trace,
    site: Site,
    message: str,
    related: Sequence[Related] = (),
    fix: Fix | None = None,
    *,
    context: Sequence[Related] = (),
) -> Iterator[Finding]:
    """Anchor a finding at the deepest frame in the checked file. Use with `yield from`.

    The engine drops one that another file reports by itself. Nothing comes when `site` and all of
    `related` lie inside the constructor or `forward` of another file's model, which that file judges
    with all its methods in view. `context` does not count for that. A fix for another file is dropped.
    """
    if site.source.is_program:
        site = _in_users_code(site, related)
    anchor = site.within(trace.source)
    if anchor is None:
        return
    places = [*related, *context]
    if anchor is not site:
        evidence = [site, *(place.site for place in related)]
        if all(_inside(at, anchor, trace.source) and _in_model_code(at, anchor) for at in evidence):
            return
        places.insert(0, Related(site, "it happens here"))
    if fix is not None and not all(_is_in(trace.source, edit) for edit in fix.edits):
        fix = None
    places = [place for place in places if place.site.node is not anchor.node]
    yield Finding(anchor, message, places, fix, origin=None if anchor is site else site)


def _in_users_code(site: Site, related: Sequence[Related]) -> Site:
    """The call of a library's helper. In a framework's loop, what a user can change is on the other side."""
    call = site.in_project
    is_helper = site.caller is call and site.source.body_around(site.node) in site.source.tree.body
    is_helper = is_helper and not site.source.loops_around(site.node)
    others = (place.site for place in related if not place.site.source.is_program)
    return call if is_helper else next(others, call)


def _is_in(source: Source, edit: object) -> bool:
    nodes = (value for value in vars(edit).values() if isinstance(value, ast.AST))
    return all(source.parent(node) is not None for node in nodes)


def _inside(site: Site, call: Site, source: Source) -> bool:
    frame = site.within(source)
    return frame is not site and frame is not None and frame.node is call.node


def _in_model_code(site: Site, anchor: Site) -> bool:
    """Within the constructor or the `forward` of a derived class."""
    for frame in takewhile(lambda frame: frame.source is not anchor.source, site.stack()):
        for node in frame.source.ancestors(frame.node):
            is_entry = isinstance(node, ast.FunctionDef) and node.name in ("__init__", "forward")
            if is_entry and getattr(frame.source.parent(node), "bases", None):
                return True
    return False
