"""The summaries of one script's models."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from torchlint.memory.tensors import WEIGHTS
from torchlint.model.core.sites import Site
from torchlint.model.report.summaries import Fit, ModelSummary, Unknown
from torchlint.model.torch.roles import Module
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
    scenario = Scenario(request.inputs, processes=request.processes, only_memory=only_too_large)
    book = request.record(scenario)
    if book.models and request.inputs and not book.took_inputs:
        own, wanted = batch_of(book), request.inputs[0].dims[0]
        other = (own, wanted) if own and isinstance(wanted, int) else None
        book = request.record(scenario._replace(overrides_inputs=True, batch=other))
    summaries: list[tuple[Site, ModelSummary]] = []
    if book.models and not (only_too_large and book.is_hopeless):
        trees = [Tree(book, model) for model in _worth_listing(book)]
        found = estimate(book)
        if not only_too_large or _is_too_large(request, book, found):
            fit = _fit(request, book, found)
            for tree in trees:
                if (made := _summary(request, tree, found, fit))[1] not in (each for _, each in summaries):
                    summaries.append(made)  # a loop may build the same one again
    book.m.space.release()
    return summaries


def _worth_listing(book: Recording) -> list[Module]:
    """Beside a model, some other thing that is called on tensors is a loss or a transform."""
    return [each for each in book.models if each.confirmed and not each.may_lack_weights] or list(book.models)


def _is_too_large(request: Request, book: Recording, found: Estimate | Reason) -> bool:
    if not isinstance(found, Estimate) or not book.last_backward or COMPILED_NOTE in book.notes:
        return False
    return request.gpu_bytes is not None and found.peak.total > request.gpu_bytes


def _fit(request: Request, book: Recording, found: Estimate | Reason) -> Fit | None:
    if not isinstance(found, Estimate) or request.gpu_bytes is None:
        return None
    batch, scenario, weights = batch_of(book), book.scenario, found.peak.parts[WEIGHTS]

    def at_batch(size: int) -> Estimate | None:
        inputs = (
            each.shaped((size, *each.dims[1:])) if each.dims[0] == batch else each for each in scenario.inputs
        )
        own = scenario.batch[0] if scenario.batch else batch or size
        again = request.record(scenario._replace(inputs=tuple(inputs), batch=(own, size), only_memory=True))
        made = estimate(again) if again.models and batch_of(again) == size else None
        again.m.space.release()
        # A number that only happens to equal the batch size must not have changed the model.
        return made if isinstance(made, Estimate) and made.peak.parts[WEIGHTS] == weights else None

    return fit_of(found, request.gpu_bytes, batch, at_batch)


def _summary(
    request: Request, tree: Tree, found: Estimate | Reason, fit: Fit | None
) -> tuple[Site, ModelSummary]:
    book, root, use = tree.book, tree.root, tree.book.models[tree.model]
    built = members.site_of(book, tree.model)
    site = built.within(book.m.source) or use.site.within(book.m.source) or use.site
    path, line, cell = request.place(site)
    peak = found.peak if isinstance(found, Estimate) else None
    causes = [*tree.gaps, *([found] if isinstance(found, Reason) else [])]
    if peak is None and not any(map(members.sizes_of, use.inputs)):
        causes = [*(each for each in causes if "--input-shape" not in each.text), reasons.of_input(use.site)]
    return site, ModelSummary(
        path=path,
        line=line,
        model=root.kind,
        parameters=root.parameters,
        trainable=root.trainable,
        layers=root.layers or (root,),
        peak_bytes=peak and peak.total,
        parts=peak and dict(peak.parts),
        phase=peak and peak.phase,
        device="cuda" if book.uses_gpu else "cpu",
        trains=bool(book.last_backward),
        batch=batch_of(book),
        fit=fit,
        unknown=tuple(dict.fromkeys(_unknown(request, each) for each in causes)),
        notes=tuple(dict.fromkeys([*book.notes, *(peak.notes if peak else ())])),
        cell=cell,
    )


def _unknown(request: Request, reason: Reason) -> Unknown:
    path, line, cell = request.place(reason.site.in_project)
    return Unknown(path, line, reason.text, cell)
