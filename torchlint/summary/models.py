"""The summaries of one script's models."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from torchlint.memory.tensors import WEIGHTS
from torchlint.model.core.sites import Site
from torchlint.model.report.summaries import ModelSummary, Unknown
from torchlint.semantics.summary import members, reasons
from torchlint.semantics.summary.parallel import COMPILED_NOTE
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording, Scenario
from torchlint.shapes.forms import Form
from torchlint.summary.estimates import Estimate, batch_of, estimate
from torchlint.summary.fitting import fit_of
from torchlint.summary.trees import Tree


class Request(NamedTuple):
    record: Callable[[Scenario], Recording]
    place: Callable[[Site], tuple[str, int, int | None]]
    """A site's path, line and cell as the output spells them."""
    inputs: tuple[Form, ...] = ()
    processes: int | None = None
    gpu_bytes: int | None = None


def summarise(request: Request, only_too_large: bool = False) -> list[tuple[Site, ModelSummary]]:
    """Each with the place in the script where its model is built."""
    scenario = Scenario(request.inputs, processes=request.processes)
    book = request.record(scenario)
    if not book.models:
        return []
    if request.inputs and not book.took_inputs:
        own, wanted = batch_of(book), request.inputs[0].dims[0]
        other = (own, wanted) if own and isinstance(wanted, int) else None
        book = request.record(scenario := scenario._replace(overrides_inputs=True, batch=other))
    trees = {model: Tree(book, model) for model in book.models}
    found, batch = estimate(book), batch_of(book)
    peak = found.peak if isinstance(found, Estimate) else None
    is_plain_training = bool(book.last_backward) and COMPILED_NOTE not in book.notes
    if only_too_large and not (is_plain_training and peak and peak.total > (request.gpu_bytes or peak.total)):
        return []

    def at_batch(size: int) -> Estimate | None:
        assert batch is not None
        inputs = tuple(
            each.shaped((size, *each.dims[1:])) if each.dims[:1] == (batch,) else each
            for each in scenario.inputs
        )
        again = request.record(
            scenario._replace(inputs=inputs, batch=((scenario.batch or (batch,))[0], size))
        )
        made = estimate(again) if again.models and batch_of(again) == size else None
        again.m.space.release()
        is_same_model = isinstance(made, Estimate) and peak and made.peak.parts[WEIGHTS] == peak.parts[WEIGHTS]
        return made if isinstance(made, Estimate) and is_same_model else None

    fit = (
        fit_of(found, request.gpu_bytes, batch, at_batch)
        if isinstance(found, Estimate) and request.gpu_bytes
        else None
    )
    summaries = []
    for model, tree in trees.items():
        use, root = book.models[model], tree.root
        site = (
            members.site_of(book, model).within(book.m.source) or use.site.within(book.m.source) or use.site
        )
        path, line, cell = request.place(site)
        causes = [*tree.gaps, *([found] if isinstance(found, Reason) else [])]
        if not any(map(members.sizes_of, use.inputs)) and root.output is None:
            causes = [
                *tree.gaps,
                reasons.of_input(use.site),
                *(each for each in causes if "--input-shape" not in each.text),
            ]
        unknown = tuple(dict.fromkeys(_unknown(request, each) for each in causes))
        summary = ModelSummary(
            path, line, root.kind, root.parameters, root.trainable, root.layers or (root,),
            peak and peak.total, peak and dict(peak.parts), peak and peak.phase, "cuda" if book.uses_gpu else "cpu",
            bool(book.last_backward), batch, fit, unknown, tuple(dict.fromkeys([*book.notes, *(peak.notes if peak else ())])), cell,
        )  # fmt: skip
        summaries.append((site, summary))
    book.m.space.release()
    return summaries


def _unknown(request: Request, reason: Reason) -> Unknown:
    path, line, cell = request.place(reason.site.in_project)
    return Unknown(path, line, reason.text, cell)
