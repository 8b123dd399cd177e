"""A dataset is split, and training runs on the whole while a part validates."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Call,
    Finding,
    LoaderBuilt,
    Related,
    Site,
    Trace,
    Value,
    finding_at,
    has_name,
    rule,
    same_code,
)

from .splits import LoaderUses, split_of, whole_of


@rule("TL452", "trains-on-validation-data", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _of_loaders(trace)
    yield from _read_past_the_split(trace)
    yield from _cut_for_one_side(trace)


def _cut_for_one_side(trace: Trace) -> Iterator[Finding]:
    """A dataset's branch for `"train"` spells out the whole, and its other branch a slice of it."""
    source = trace.source
    for branch in source.nodes(ast.If):
        match branch:
            case ast.If(
                ast.Compare(_, [ast.Eq()], [ast.Constant("train")]),
                [ast.Assign([kept], whole) as training],
                [ast.Assign([same], ast.Subscript(rows, ast.Slice(step=None) as cut)) as held_out],
            ) if same_code(kept, same) and same_code(whole, rows) and (cut.lower or cut.upper):
                message = (
                    "the training part keeps all rows, also those that the other part takes, so the "
                    "validation scores are too good; leave them out"
                )
                related = [Related(Site(source, held_out), "these rows are held out")]
                yield from finding_at(trace, Site(source, training), message, related)


def _read_past_the_split(trace: Trace) -> Iterator[Finding]:
    """A subset's `dataset` is the whole, so rows taken from those of two parts are the same rows."""
    source = trace.source
    first: dict[Call, tuple[Value, ast.AST]] = {}
    for node in source.named(["dataset"]) if not has_name(source, "indices") else ():
        match source.parent(node):
            case ast.Subscript(ast.Attribute(holder) as whole, ast.Slice() | ast.Tuple([ast.Slice(), *_])):
                parts = [(each, split) for each in trace.values(holder) if (split := split_of(each))]
            case _:
                continue
        for part, split in parts[:1]:
            other, earlier = first.setdefault(split, (part, whole))
            if other is not part and split.name.endswith("random_split"):
                message = (
                    "a subset's `dataset` is the whole dataset, so both parts get the same rows, and "
                    "training runs on those that validate; take the rows at the subset's `indices`"
                )
                related = [
                    Related(split.site, "it is split here"),
                    Related(Site(source, whole), "the other part"),
                ]
                yield from finding_at(trace, Site(source, earlier), message, related)
                return


def _of_loaders(trace: Trace) -> Iterator[Finding]:
    loaders = [(each, each.call.get(0, "dataset")) for each in trace.all(LoaderBuilt)]
    for built, dataset in loaders:
        parts = [
            (each, split)
            for each, part in loaders
            if dataset and whole_of(part) is dataset and (split := split_of(part))
        ]
        has_sampler = (
            built.call.open_keywords or built.call.get(3, "sampler") or built.call.get(4, "batch_sampler")
        )
        if not parts or has_sampler:
            continue
        uses = trace.shared(LoaderUses)
        # If a part is trained on too, the whole is for a final fit. A `Subset` may only be a sample.
        if not uses.trains(built) or any(uses.trains(each) for each, _ in parts):
            continue
        for other, split in parts:
            if split.name.endswith("random_split") and uses.validates(other) and trace.proves(other, built):
                message = (
                    "this trains on the whole dataset, of which a part is used to validate, so the "
                    "validation scores are too good; train on the other part"
                )
                related = [
                    Related(split.site, "it is split here"),
                    Related(other.site, "this part validates"),
                ]
                yield from finding_at(trace, built.site, message, related)
                break
