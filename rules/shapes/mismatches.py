"""One finding for each cause of an error that torch raises for shapes, dtypes or ranges."""

import ast
from collections.abc import Hashable, Iterator

from torchlint.api import (
    Finding,
    Fix,
    LayerFitted,
    Mismatched,
    Related,
    Shaped,
    Step,
    Trace,
    Value,
    edits,
    finding_at,
)

from ..shared.default_run import is_caught, with_caveat


def report(first: Trace, kind: str, consequence: str) -> Iterator[Finding]:
    trace = first.shapes()
    causes: set[Hashable] = set()
    for event in trace.all(Mismatched):
        if event.kind != kind or is_caught(event.site):
            continue
        culprit, step = event.culprit, event.step
        origin = culprit and (culprit.typed_at if kind == "dtype" else culprit.sized_at)
        own = {
            (step.built.site if step.built else step.site).node,
            ("given", origin.node) if origin else event,
        }
        is_new = causes.isdisjoint(own)
        causes |= own
        if is_new:
            message = with_caveat(
                trace, f"{step.subject} {event.text}{_story(culprit, kind)}, so {consequence}"
            )
            yield from finding_at(trace, event.site, message, _places(event), _fix(trace, event))


def _story(culprit: Shaped | None, kind: str) -> str:
    if culprit is None or kind != "shape":
        return ""
    parts = [culprit.story, culprit.pictures and f"from {culprit.pictures} images"]
    return f" ({', '.join(filter(None, parts))})" if any(parts) else ""


def _places(event: Mismatched) -> list[Related]:
    built, culprit = event.step.built, event.culprit
    places = [Related(built.site, "what it takes is set here")] if built else []
    for known in filter(None, [culprit, *event.others[:2]]):
        if event.kind == "dtype" and known.typed_at:
            places.append(Related(known.typed_at, f"the dtype {known.form.dtype} is set here"))
        elif event.kind != "dtype" and known.sized_at:
            is_range = event.kind == "range" and known is culprit
            places.append(
                Related(
                    known.sized_at,
                    "the values come from here" if is_range else f"the shape {known.form} is set here",
                )
            )
    if culprit and culprit.data_at:
        places.append(Related(culprit.data_at, "the data comes from here"))
    return list({place.site.node: place for place in reversed(places)}.values())[::-1]


def _fix(trace: Trace, event: Mismatched) -> Fix | None:
    if event.cure is None or not event.cure[0]:
        return None
    name, value = event.cure
    if isinstance(value, str):
        return calling(trace, event.step, event.given, f"{name}({value})")
    built = event.step.built
    if built is None or not isinstance(built.node, ast.Call) or not isinstance(value, int):
        return None
    named = (each.value for each in built.node.keywords if each.arg == name)
    position = int(name == "num_channels")
    size = next(named, None) or next(iter(built.node.args[position:]), None)
    # A name may size other layers too, and a line that builds several layers may suit the others.
    if size is None or any(isinstance(each, (ast.Name, ast.Starred)) for each in ast.walk(size)):
        return None
    if not _is_always_wrong(trace, event):
        return None
    return Fix(f"Set `{name}` to {value}", [edits.Replace(size, str(value))])


def _is_always_wrong(trace: Trace, event: Mismatched) -> bool:
    assert event.step.built is not None
    node = event.step.built.node
    cures = {each.cure for each in trace.all(Mismatched) if each.step.built and each.step.built.node is node}
    return len(cures) == 1 and all(each.built.node is not node for each in trace.all(LayerFitted))


def calling(trace: Trace, step: Step, given: Value | None, method: str) -> Fix | None:
    """A fix that calls a method on the operand that has this value."""
    match step.site.node:
        case ast.Call(args=args, keywords=keywords):
            operands = [*args, *(each.value for each in keywords)]
        case ast.BinOp(left, _, right):
            operands = [left, right]
        case _:
            operands = []
    found = [each for each in operands if given in trace.values(each)]
    if len(found) != 1:
        return None
    return Fix(f"Call `.{method}`", [edits.Replace(found[0], f"$x.{method}", {"x": found[0]})])
