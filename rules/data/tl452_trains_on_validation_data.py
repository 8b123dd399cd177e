"""A dataset is split, and training runs on the whole while a part validates."""

from collections.abc import Iterator

from torchlint.api import Finding, LoaderBuilt, Related, Trace, finding_at, rule

from .splits import LoaderUses, split_of, whole_of


@rule("TL452", "trains-on-validation-data", "error")
def check(trace: Trace) -> Iterator[Finding]:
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
