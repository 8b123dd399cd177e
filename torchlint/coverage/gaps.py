"""What was lost in a loop: only what keeps some rule from deciding."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from torchlint.coverage.loops import TRAINING, Found, calls_model, is_model, is_unseen, runs_unseen_method
from torchlint.knowledge import guesses
from torchlint.knowledge.harmless import only_calls_modules
from torchlint.knowledge.tables import read_rows
from torchlint.knowledge.wrappers import DISTRIBUTED
from torchlint.model.core.events import Escaped, Event, UnseenCall
from torchlint.model.core.evidence import proves
from torchlint.model.core.guards import TRUE
from torchlint.model.core.sight import Loss
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Call, Function, Object, gone_through
from torchlint.model.torch.distributed import EpochSet, LoaderHandedOver, SamplerBuilt
from torchlint.model.torch.optimizers import GradientsCleared, Stepped
from torchlint.model.torch.placement import BatchDrawn
from torchlint.model.torch.roles import Module, ModuleCalled
from torchlint.model.torch.tensors import Backward
from torchlint.model.torch.wrappers import Wrapped
from torchlint.model.views.unseen_code import may_touch_gradients, may_use_optimizer


class Cause(NamedTuple):
    site: Site
    kind: str
    """A row of `knowledge/gaps.tsv`."""
    subject: str
    only: str = ""
    """The one rule of that row which it concerns."""
    is_skipped: bool = False
    """The code is in view, and the walk kept out of it."""

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(code for code in _table()[self.kind][0].split() if self.only in ("", code))

    @property
    def reason(self) -> str:
        return _table()["budget" if self.is_skipped else self.kind][1].format(self.subject)


@cache
def _table() -> dict[str, list[str]]:
    return {kind: rest for kind, *rest in read_rows("gaps.tsv")}


def causes_in(trace: Trace, found: Found) -> list[Cause]:
    if found.work is not None:
        causes = [_of_call("step", found.work.call)]
    elif found.loop is None:
        causes = [Cause(found.site, "update", getattr(found.site.node, "name", ""))]
    else:
        causes = [*_of_models(trace, found)]
        if found.kind == TRAINING:
            causes += [*_of_gradients(trace, found), *_of_sampler(trace, found)]
    if unseen := next((each for each in causes if each.kind in ("model", "part", "step")), None):
        causes += [Cause(unseen.site, "config", f"{name} does not parse") for name in trace.sight.unreadable]
    for site, kind, subject, start, _, _ in _losses_on_the_way(trace, found):
        is_near = start in found.span or (subject == "__init__" and start < found.span.start)
        if {"budget": is_near, "config": bool(causes)}.get(kind, start < found.span.stop):
            causes.append(Cause(site, kind, subject))
    return causes


def _losses_on_the_way(trace: Trace, found: Found) -> Iterator[Loss]:
    """Not those of another entry point, or of a candidate that is picked instead of this loop's."""
    events = (trace.events[index] for index in found.span)
    first = found.work or next(each for each in events if not each.run.hypothetical)
    passes = (each.guard for each in first.iterations if each.loop is found.loop)
    guard = next(passes, TRUE)
    return (each for each in trace.sight.losses if each.run in first.run.lineage and each.guard.meets(guard))


def _of_call(kind: str, call: Call) -> Cause:
    if isinstance(call.callee, Function) and call.inner_names is not None:
        return Cause(call.site, kind, call.callee.name, is_skipped=True)
    node = call.node.func if isinstance(call.node, ast.Call) else call.node
    return Cause(call.site, kind, call.site.at(node).code)


def _of_origin(kind: str, value: Object, name: str, use: Event) -> Cause:
    """At the call that made it or what holds it, else at its parameter, else where it is used."""
    while value.call is None and value.owner is not None:
        value = value.owner
    if value.call is not None and not value.is_parameter:
        return Cause(value.call.site, kind, name)
    sources = (frame.source for frame in use.site.stack())
    source = next((each for each in sources if value.node and each.parent(value.node)), None)
    site = Site(source, value.node) if source and value.node else use.site
    is_given = value.is_parameter or (use.run.kind != "module" and value.cls is None)
    return Cause(site, "caller" if is_given else "alternatives" if value.is_lost else kind, name)


def _of_models(trace: Trace, found: Found) -> Iterator[Cause]:
    calls = [call for call in trace.during(found.span, ModuleCalled) if not call.run.hypothetical]
    if found.kind == TRAINING:
        calls = [call for call in calls if call.guard.meets(call.grad_enabled)]
    for call in {call.module: call for call in calls}.values():
        module = call.module
        is_outermost = call.outer is None or call.outer.module.inner is not None
        if is_unseen(module) and (calls_model(call) if is_outermost else _is_layer(module)):
            whole = module.lineage()[-1].unwrapped()
            library = next((part for part in module.lineage() if part.is_from_library), None)
            if library is None:
                is_whole = is_outermost or is_unseen(whole)
                name = module.value.label or _of_call("", call.call).subject
                yield _of_origin("model" if is_whole else "part", module.value, name, call)
            elif not library.network and _may_be_in_wrong_mode(call, found, library):
                yield _of_origin("layers", library.value, library.name, call)
        elif (
            call.outer is None
            and is_model(module)
            and not call.guard.implies(call.in_train_mode | call.in_eval_mode)
        ):
            yield from _of_mode(trace, call)
    for event in filter(runs_unseen_method, trace.during(found.span, Escaped)):
        model = event.role
        if isinstance(model, Module) and not any(part.is_from_library for part in model.lineage()):
            receiver = getattr(getattr(event.site.node, "func", None), "value", event.site.node)
            yield _of_origin("model", model.value, model.value.label or event.site.at(receiver).code, event)


def _is_layer(module: Module) -> bool:
    """As opposed to a function that a module keeps, such as its activation."""
    made = module.value.call
    name = made.name.rpartition(".")[2] if made else ""
    return is_model(module) or guesses.LAYER_CLASS.fits(name) or guesses.LAYER.fits(*module.clues)


def _may_be_in_wrong_mode(call: ModuleCalled, found: Found, library: Module) -> bool:
    if library.pretrained and (found.kind == TRAINING or not call.in_train_mode):
        return False  # it stays as it was loaded
    return not call.guard.implies(call.in_train_mode if found.kind == TRAINING else call.in_eval_mode)


def _of_mode(trace: Trace, call: ModuleCalled) -> Iterator[Cause]:
    for event in reversed(trace.before(call, Escaped)):
        if event.call is not None and _leaves_mode(event, event.call):
            continue
        if (
            isinstance(event.role, Module)
            and event.role.overlaps(call.module)
            and event.guard.meets(call.guard)
        ):
            if event.call is not None:
                yield _of_call("mode", event.call)
            else:
                yield Cause(
                    call.site, "alternatives" if call.run.kind == "module" else "caller", call.module.name
                )
            return
    if call.run.kind != "module" and (call.module.built is None or call.module.value.is_parameter):
        yield Cause(call.site, "caller", call.module.name)
    elif call.module.built is not None and not call.module.is_from_library:
        yield Cause(call.site, "switched", call.module.name)


def _leaves_mode(escape: Escaped, call: Call) -> bool:
    is_plain_method = (
        escape.own_method and call.inner_names is None and not guesses.MAY_SET_MODE.fits(call.name)
    )
    return is_plain_method or only_calls_modules(call.name)


def _of_gradients(trace: Trace, found: Found) -> Iterator[Cause]:
    steps = [step for step in trace.during(found.span, Stepped) if not step.run.hypothetical]
    for step in {step.optimizer: step for step in steps}.values():
        optimizer = step.optimizer
        if optimizer.built is None and not optimizer.held:
            yield _of_origin("optimizer", optimizer.value, optimizer.name, step)
    for step in steps[:1] if all(map(_is_tangled, steps)) else ():
        yield Cause(step.site, "conditions", step.site.code)
    if all(each.assumed for each in trace.during(found.span, Backward)):
        yield from (Cause(step.site, "backward", step.site.code) for step in steps[:1])
    made = (event for event in trace.during(found.span, UnseenCall) if not event.run.hypothetical)
    unseen = [event.call for event in made if may_touch_gradients(event)]
    for event in trace.during(found.span, Escaped):
        if event.call is None or event.run.hypothetical:
            continue
        if may_use_optimizer(event):
            unseen.append(event.call)
        elif isinstance(event.role, Module) and event.role.confirmed and not event.own_method:
            calls = trace.during(found.span, ModuleCalled)
            if not any(call.module.overlaps(event.role) for call in calls):
                yield _of_call("step", event.call)
    is_plain = bool(steps) and bool(trace.during(found.span, GradientsCleared))
    for call in unseen:
        # Saving the optimizer or logging a norm decides nothing once the step is seen whole.
        if not is_plain or guesses.MAY_CLEAR_GRADIENTS.fits(call.name.rpartition(".")[2]):
            yield _of_call("gradients", call)


def _is_tangled(event: Event) -> bool:
    return not proves([event.guard], ())


def _of_sampler(trace: Trace, found: Found) -> Iterator[Cause]:
    if trace.all(EpochSet) or not any(wrap.wrapper.layer == DISTRIBUTED for wrap in trace.all(Wrapped)):
        return
    batches = trace.during(found.span, BatchDrawn)
    if batches and batches[0].loader.built is None and batches[0].loader.value.call is not None:
        yield _of_call("sampler", batches[0].loader.value.call)
    elif not any(each.loader.built for each in batches) and _is_over_unknown_data(found):
        data = found.site.at(getattr(found.site.node, "iter", found.site.node))
        yield Cause(found.site, "sampler", data.code)
    for event in trace.all(LoaderHandedOver)[:1] if trace.all(SamplerBuilt) else ():
        yield Cause(event.site, "sampler", event.site.code)


def _is_over_unknown_data(found: Found) -> bool:
    sources = gone_through(found.loop.iterable if found.loop else None)
    return any(type(each) is Object and not each.operator and not each.builtin for each in sources)
