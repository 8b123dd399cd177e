"""Two subsets of one dataset are given different transforms."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Iterated,
    Loader,
    ModuleCalled,
    Related,
    Stored,
    Trace,
    Value,
    finding_at,
    rule,
)

from .splits import whole_of

_MESSAGE = (
    "both subsets have one `dataset`, so this replaces the other's `{}` too, and both get the same data; "
    "give each subset a dataset of its own"
)


@rule("TL451", "subsets-share-transform", "error")
def check(trace: Trace) -> Iterator[Finding]:
    latest: dict[tuple[Value, str], tuple[Value, Stored]] = {}
    parted = {whole_of(each.holder) for each in trace.all(Stored) if each.key == "dataset"}
    for store in trace.all(Stored):
        name = str(store.key)
        if "transform" not in name or (subset := _subset_meant(trace, store)) is None:
            continue
        whole = whole_of(subset) or subset
        other, first = latest.get((whole, name), (subset, store))
        latest[whole, name] = subset, store
        if _differs_for_each(trace, store, subset):
            if whole not in parted:
                parted.add(whole)
                yield from finding_at(trace, store.site, _MESSAGE.format(name))
        elif other is not subset and first.value is not store.value and first.iteration is store.iteration:
            is_read = any(isinstance(each.role, Loader) for each in trace.between(first, store, Iterated))
            if not is_read and not trace.between(first, store, ModuleCalled) and trace.proves(first, store):
                related = [Related(first.site, "this one is replaced")]
                yield from finding_at(trace, store.site, _MESSAGE.format(name), related)


def _subset_meant(trace: Trace, store: Stored) -> Value | None:
    """That whose `dataset` is written to, or that which the next statement cuts from the dataset."""
    holder, source = store.holder, store.site.source
    if holder is not None and holder.key == "dataset":
        return holder.owner if whole_of(holder.owner) is not None else None
    block = getattr(source.parent(store.site.statement), "body", [])
    following = block[block.index(store.site.statement) + 1 :][:1] if store.site.statement in block else []
    made = (
        each
        for line in following
        if isinstance(line, ast.Assign)
        for each in trace.values_anywhere(line.value)
    )
    return next((each for each in made if whole_of(each) is holder), None)


def _differs_for_each(trace: Trace, store: Stored, subset: Value) -> bool:
    """A loop over the subsets only sets them up, each with a transform that its pass makes or draws."""
    if store.iteration is None or getattr(subset, "operator", "") != "element":
        return False
    loop, value = store.iteration.loop.site, getattr(store.site.statement, "value", store.site.node)
    names = (each for each in ast.walk(value) if isinstance(each, ast.Name))
    binders = (binder for each in names for binder in store.site.source.binders(each.id, each))
    varies = any(loop.node in store.site.source.ancestors(binder) for binder in binders)
    span = range(store.iteration.loop.start, store.iteration.loop.end)
    uses_them = trace.during(span, ModuleCalled) or any(
        isinstance(each.role, Loader) for each in trace.during(span, Iterated)
    )
    return varies and not uses_them
