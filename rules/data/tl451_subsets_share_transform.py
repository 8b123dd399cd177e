"""Two subsets of one dataset are given different transforms."""

from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Iterated,
    Loader,
    ModuleCalled,
    Object,
    Related,
    Stored,
    Trace,
    Value,
    finding_at,
    rule,
)

from .splits import whole_of


@rule("TL451", "subsets-share-transform", "error")
def check(trace: Trace) -> Iterator[Finding]:
    latest: dict[tuple[Value, str], tuple[Object, Stored]] = {}
    for store in trace.all(Stored):
        holder, name = store.holder, str(store.key)
        subset = holder.owner if holder is not None and holder.key == "dataset" else None
        if subset is None or "transform" not in name or (whole := whole_of(subset)) is None:
            continue
        other, first = latest.get((whole, name), (subset, store))
        latest[whole, name] = subset, store
        if other is subset or first.value is store.value or first.iteration is not store.iteration:
            continue
        is_read = any(isinstance(each.role, Loader) for each in trace.between(first, store, Iterated))
        if not is_read and not trace.between(first, store, ModuleCalled) and trace.proves(first, store):
            message = (
                f"both subsets have one `dataset`, so this replaces the other's `{name}` too, and both get "
                "the same data; give each subset a dataset of its own"
            )
            yield from finding_at(trace, store.site, message, [Related(first.site, "this one is replaced")])
