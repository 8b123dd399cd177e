"""What looked like a bug to a rule that then reported nothing, since it could not be sure."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

from torchlint.coverage.gaps import Cause
from torchlint.coverage.loops import TRAINING, Found
from torchlint.knowledge.layers import DROPOUT_ARGUMENT
from torchlint.model.core.events import Event
from torchlint.model.core.settings import has_settings
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Value
from torchlint.model.torch.distributed import EpochSet, SamplerBuilt
from torchlint.model.torch.modules import DropoutApplied
from torchlint.model.torch.optimizers import GradientsCleared
from torchlint.model.torch.roles import ModuleCalled

Silences = Mapping[str, list[Event]]
"""The rules that ran and found nothing, each with the events at which a proof failed."""


def doubts_in(trace: Trace, found: Found, silences: Silences, explained: Container[str]) -> Iterator[Cause]:
    """At most one for each rule, and none for a rule that another gap names already."""
    for code, undecided in silences.items():
        if code in explained:
            continue
        events = (each for each in undecided if each.index in found.span and not each.run.hypothetical)
        event = next(events, None)
        if event is not None and (cause := _of_undecided(event, code)).rules:
            yield cause
        elif code == "TL704" and found.kind == TRAINING:
            yield from _of_untold_sampler(trace)
        elif code == "TL506" and found.kind != TRAINING:
            yield from _of_optional_dropout(trace, found)


def _of_undecided(event: Event, code: str) -> Cause:
    kind = "conditions"
    if isinstance(event, ModuleCalled) and code == "TL506" and event.guard.implies(event.in_train_mode):
        kind = "intent"
    elif isinstance(event, ModuleCalled) and code == "TL505" and event.guard.implies(event.in_eval_mode):
        kind = "frozen"
    elif isinstance(event, GradientsCleared) and code == "TL403":
        kind = "overlap"
    return Cause(event.site, kind, event.site.code, code)


def _of_untold_sampler(trace: Trace) -> Iterator[Cause]:
    if not trace.all(EpochSet, hypothetical=True):
        shuffling = [built for built in trace.all(SamplerBuilt) if built.shuffles]
        yield from (Cause(built.site, "epochs", built.site.code) for built in shuffling[:1])


def _of_optional_dropout(trace: Trace, found: Found) -> Iterator[Cause]:
    events: list[DropoutApplied | ModuleCalled] = [*trace.during(found.span, DropoutApplied)]
    for event in (*events, *trace.during(found.span, ModuleCalled)):
        rate = _rate_in_force(event)
        if rate is not None and has_settings(rate) and not event.run.hypothetical:
            yield Cause(event.site, "rate", event.site.code)
            return


def _rate_in_force(event: DropoutApplied | ModuleCalled) -> Value | None:
    if isinstance(event, DropoutApplied):
        return event.rate if event.training is not None and event.guard.implies(event.training) else None
    built, argument = event.module.built, DROPOUT_ARGUMENT.get(event.module.layer)
    is_on = event.guard.implies(event.in_train_mode) and not event.guard.meets(event.grad_enabled)
    return built.get(*argument[:2]) if built and argument and is_on else None
