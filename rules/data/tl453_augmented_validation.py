"""A validation split takes the training set's random augmentation."""

from collections.abc import Iterator

from torchlint.api import (
    NONE,
    TRUE,
    Call,
    Finding,
    LoaderBuilt,
    Object,
    Related,
    Sequence,
    Site,
    Stored,
    Trace,
    Value,
    alternatives,
    constant,
    finding_at,
    guesses,
    rule,
)

from .splits import LoaderUses, split_of, whole_of

_DEPTH = 4


@rule("TL453", "augmented-validation", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    if not trace.all(LoaderBuilt) and not trace.source.calls_to(["Subset", "random_split"]):
        return
    if any(
        each.key == "dataset" or "transform" in str(each.key)
        for each in trace.all(Stored)
        if each.holder and not each.holder.cls
    ):
        return  # the script sets transforms afterwards
    yield from _of_held_out_sets(trace)
    for whole, site in _validation_splits(trace):
        built = whole.call if isinstance(whole, Object) else None
        if built is not None and (random := _augmentation(built.keywords.get("transform"), _DEPTH)):
            message = (
                f"the validation data is cut from a dataset with `{random.name.rpartition('.')[2]}`, so its "
                "scores are noisy and too low; cut it from a second dataset that has no random transform"
            )
            yield from finding_at(trace, site, message, [Related(random.site, "the random transform")])


def _of_held_out_sets(trace: Trace) -> Iterator[Finding]:
    """torchvision's own, when it is given a second result of the code that augments the training set."""
    made = (getattr(each.call.get(0, "dataset"), "call", None) for each in trace.all(LoaderBuilt))
    sets = [each for each in made if each is not None and each.name.startswith("torchvision.datasets.")]
    augmented = [
        (constant(built.get(1, "train")), built, option, random)
        for built in sets
        for _, option in alternatives(built.keywords.get("transform", NONE))
        if (random := _augmentation(option, _DEPTH))
    ]
    trained = {option: random.node for is_training, _, option, random in augmented if is_training is True}
    for is_training, built, option, random in augmented:
        # One object for both may be meant, as where nothing is classified.
        if is_training is False and option not in trained and random.node in trained.values():
            message = (
                f"the held-out data gets the training set's `{random.name.rpartition('.')[2]}`, so its "
                "scores are noisy and too low; give it a transform with nothing random"
            )
            yield from finding_at(trace, built.site, message, [Related(random.site, "the random transform")])


def _validation_splits(trace: Trace) -> Iterator[tuple[Value | None, Site]]:
    """Where another part of the same dataset is there to train on."""
    uses, loaders = trace.shared(LoaderUses), trace.all(LoaderBuilt)
    trained = [each.call.get(0, "dataset") for each in loaders if uses.trains(each)]
    for built in filter(uses.validates, loaders):
        part = built.call.get(0, "dataset")
        if (split := split_of(part)) is not None and any(
            each is not part and whole_of(each) is whole_of(part) for each in trained
        ):
            yield whole_of(part), split.site
        elif part in trained and _picks_a_subset(built.call):
            # If training picks too, the two are a split. Else it may only be a sample of the training data.
            beside = [each for each in loaders if uses.trains(each) and trace.possible(each, built)]
            if (beside and all(_picks_a_subset(each.call) for each in beside)) or guesses.VALIDATION.fits(
                built.loader.value.hint
            ):
                yield part, built.site
    for node in trace.source.calls_to(["Subset"]) if not loaders else ():
        for part in trace.values(node):
            if (split := split_of(part)) is not None and guesses.VALIDATION.fits(*part.clues):
                yield whole_of(part), split.site


def _picks_a_subset(call: Call) -> bool:
    made = getattr(call.get(3, "sampler"), "call", None)
    return made is not None and made.name.endswith("SubsetRandomSampler")


def _augmentation(transform: Value | None, depth: int) -> Call | None:
    """One that is there on every path."""
    if isinstance(transform, Sequence):
        inner = [item for guard, item in transform.items if guard is TRUE]
    elif (
        isinstance(transform, Object)
        and transform.call is not None
        and transform.call.name.startswith("torchvision.")
    ):
        if guesses.AUGMENTATION.fits(transform.call.name):
            return transform.call
        inner = transform.call.args
    else:
        return None
    return next(filter(None, (_augmentation(each, depth - 1) for each in inner if depth)), None)
