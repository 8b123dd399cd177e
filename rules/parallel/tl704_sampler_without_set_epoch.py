import ast
from collections.abc import Iterator

from torchlint.api import (
    FALSE,
    AtomKind,
    Backward,
    EpochSet,
    Event,
    Finding,
    Fix,
    Guard,
    Iterated,
    Loader,
    LoaderHandedOver,
    LoaderRestarted,
    Loop,
    ModuleCalled,
    Object,
    Related,
    Sampler,
    SamplerBuilt,
    Sequence,
    Source,
    Stepped,
    Trace,
    Value,
    Wrapped,
    alternatives,
    calls,
    clues,
    constant,
    edits,
    finding_at,
    gone_through,
    guesses,
    mentions,
    rule,
    usual,
)

from ..shared.ingredients import range_of
from .ranks import Ranks


@rule("TL704", "sampler-without-set-epoch", "error")
def check(trace: Trace) -> Iterator[Finding]:
    builds = [build for build in trace.all(SamplerBuilt) if build.shuffles]
    told = trace.all(EpochSet, hypothetical=True) if builds else []
    if not builds or _may_be_told_elsewhere(trace, told):
        return
    handed_over = [
        (sampler, each) for each in trace.all(LoaderHandedOver) for sampler in _samplers(each.role.value)
    ]
    passes: list[Iterated | LoaderRestarted] = [*trace.all(LoaderRestarted)]
    passes += [
        event for event in trace.all(Iterated) if event.whole and isinstance(event.role, (Loader, Sampler))
    ]
    unknown = [event for event in told if event.sampler is None]
    for build in (each for each in builds if not _is_never_asked_for(trace, each)):
        own = [event for event in told if event.sampler is build.sampler]
        own_everywhere = [event for event in own if not _only_in_rank_zero(trace, event, build)]
        varying = [event for event in own_everywhere if not _is_fixed(event, build)]
        for event in passes:
            if event.iteration is None or build.sampler not in _samplers(event.role.value):
                continue
            telling = (*unknown, *(each for each in varying if not _is_before_the_loops(each, event)))
            if any(_may_reach(trace, each, build, event) for each in telling):
                continue
            epochs = _epoch_loop(build, event, builds)
            if epochs is None or _is_one_pass(epochs) or _only_evaluates(trace, build, event):
                continue
            if _goes_through_other_things(trace, epochs):
                continue
            cures = [each for sampler, each in handed_over if sampler is build.sampler]
            if any(trace.possible(each, event) and not _is_done_with(each, epochs) for each in cures):
                continue
            # Whatever lies on the way to the loop over epochs, some run gets there.
            entry = next(each.guard for each in event.iterations if each.loop is epochs)
            on_the_way = frozenset(entry.atoms - build.guard.atoms)
            if trace.proves(build.guard & build.shuffles, event) or trace.proves(
                build.guard & build.shuffles, _by_any_way(event, passes).sometimes(on_the_way)
            ):
                message = (
                    "this sampler shuffles by epoch but is never told the current one, so every epoch "
                    "has the same order; call `set_epoch(epoch)` before each pass"
                )
                related = [
                    Related(event.site, "iterated here"),
                    Related(epochs.site, "once in each pass of this loop"),
                ]
                fix = None if own else _fix(trace, build, event, epochs)
                yield from finding_at(trace, build.site.in_project, message, related, fix)
                break


def _is_never_asked_for(trace: Trace, build: SamplerBuilt) -> bool:
    """A helper in another file offers it to scripts with several processes, and this one knows of none."""
    is_optional = any(atom.source is build.site.source for atom in build.guard.atoms)
    if not is_optional or build.run.kind != "module" or build.site.source is trace.source:
        return False
    sources = {frame.source for frame in build.site.stack()} - {build.site.source}
    is_asked = any(guesses.SEVERAL_PROCESSES.fits(*mentions(source).words) for source in sources)
    return not is_asked and not trace.all(Wrapped)


def _is_done_with(handing: LoaderHandedOver, epochs: Loop) -> bool:
    """A call after the epochs tells them none, nor does one before them that gives nothing back."""
    return handing.index >= epochs.end or (handing.site.is_statement and handing.index < epochs.start)


def _by_any_way(one_pass: Event, passes: list[Iterated | LoaderRestarted]) -> Guard:
    """One loop may get the loader with or without a progress bar, under a test that decides nothing."""
    found, role = FALSE, getattr(one_pass, "role", None)
    for each in passes:
        if (
            each.site.node is one_pass.site.node
            and each.iteration is one_pass.iteration
            and each.role is role
        ):
            found |= each.guard
    return found


def _may_be_told_elsewhere(trace: Trace, told: list[EpochSet]) -> bool:
    followed = {getattr(event.site.node, "func", None) for event in told}
    named = (node for node in trace.source.nodes(ast.Attribute) if node.attr == "set_epoch")
    return any(
        node not in followed and not guesses.A_DATASET.fits(calls.last_name(node.value)) for node in named
    ) or (not told and _is_looked_up_by_name(trace.source))


def _is_looked_up_by_name(source: Source) -> bool:
    if not {"set_epoch", "getattr"} <= mentions(source).words:
        return False
    tested = {name for call in source.calls_to(["hasattr"]) for name in call.args[1:]}
    return any(node.value == "set_epoch" and node not in tested for node in source.nodes(ast.Constant))


def _may_reach(trace: Trace, telling: EpochSet, build: SamplerBuilt, one_pass: Event) -> bool:
    """Not if it belongs to another trainer, which a setting picks in place of this one."""
    if telling.run is not one_pass.run:
        return True
    return trace.possible(telling, build, one_pass.iterations[-1].guard, _by_options(one_pass.guard))


def _by_options(guard: Guard) -> Guard:
    """They hold for a whole run, where other tests may go either way in each pass."""
    return guard.sometimes(frozenset(atom for atom in guard.atoms if atom.kind is not AtomKind.FREE))


def _only_in_rank_zero(trace: Trace, event: EpochSet, build: SamplerBuilt) -> bool:
    ranks = trace.shared(Ranks)
    return bool(ranks.split(build.guard)[1]) and not ranks.split(event.guard)[1]


def _is_fixed(event: EpochSet, build: SamplerBuilt) -> bool:
    """`set_epoch(0)`, or a call outside every loop."""
    node = event.site.node
    if isinstance(node, ast.Call) and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
        return True
    in_loop = bool(event.site.source.loops_around(node))
    return event.iteration is None and not in_loop and event.run is build.run


def _is_before_the_loops(told: EpochSet, one_pass: Event) -> bool:
    """As on resuming, where a loop over the loaders tells each of them once."""
    loops = [iteration.loop for iteration in one_pass.iterations if iteration.loop.summarised]
    is_once = not any(iteration.loop.summarised for iteration in told.iterations)
    return told.run is one_pass.run and is_once and all(told.index < loop.start for loop in loops)


def _samplers(value: Value, depth: int = 2) -> Iterator[Sampler]:
    """The samplers that a loader draws from, also through a batch sampler."""
    for _, option in alternatives(value):
        if isinstance(option.role, Sampler):
            yield option.role
        elif isinstance(option, Object) and depth:
            is_loader = isinstance(option.role, Loader)
            for made in filter(None, dict.fromkeys([option.call, getattr(option.role, "built", None)])):
                data = made.get(0, "dataset") if is_loader else None
                for argument in made.values():
                    yield from _samplers(argument, depth - 1) if argument is not data else ()


def _epoch_loop(build: SamplerBuilt, event: Event, builds: list[SamplerBuilt]) -> Loop | None:
    """The loop that repeats a pass over the same data."""
    for loop in (iteration.loop for iteration in event.iterations):
        if loop.summarised and build.index < loop.start:
            return loop
        if loop.summarised and "seed" not in build.call.keywords and len(build.call.args) < 5:
            # A new sampler starts at epoch 0 again.
            data = build.call.get(0, "dataset")
            twins = [other for other in builds if other.site.node is build.site.node and other is not build]
            if any(
                _is_same_data(other.call.get(0, "dataset"), data)
                and loop in (i.loop for i in other.iterations)
                for other in twins
            ):
                return loop
    return None


def _is_same_data(one: Value | None, other: Value | None) -> bool:
    """One dataset, or two that one statement builds from arguments that stay the same."""
    made, again = getattr(one, "call", None), getattr(other, "call", None)
    if one is other or made is None or again is None:
        return one is other
    pairs = zip(made.values(), again.values(), strict=False)
    changing = [now for now, then in pairs if constant(now, now) != constant(then, then)]
    return made.node is again.node and bool(made.args) and all(map(_is_a_transform, changing))


def _is_a_transform(value: Value) -> bool:
    return guesses.FROM_TRANSFORMS.fits(getattr(getattr(value, "call", None), "name", ""))


def _is_one_pass(epochs: Loop) -> bool:
    """`--epochs` is 1, as where the sampler itself draws for the whole run."""
    return [usual(each) for each in range_of(epochs)[:2]] == [0, 1]


def _goes_through_other_things(trace: Trace, loop: Loop) -> bool:
    """As one does that scores many architectures on the same batches, and trains none."""
    match loop.site.node:
        case ast.For(iter=ast.Call(ast.Name("range"), [ast.Call(ast.Name("len"))])):
            is_listed = True
        case ast.For() if not range_of(loop):
            is_listed = any(isinstance(each, Sequence) for each in gone_through(loop.iterable))
        case _:
            return False
    return is_listed and not trace.during(range(loop.start, loop.end), Stepped)


def _drawing_loops(trace: Trace, restart: Iterated | LoaderRestarted) -> set[Loop]:
    """After `batches = iter(loader)`, those that take `next(batches)`."""
    depth = len(restart.iterations)
    return {
        draw.iterations[-1 - depth].loop
        for draw in trace.all(Iterated)
        if draw.role is restart.role and not draw.whole and draw.index > restart.index
        if restart.iteration in draw.iterations[1:]
    }


def _only_evaluates(trace: Trace, build: SamplerBuilt, event: Iterated | LoaderRestarted) -> bool:
    """The order does not matter to an evaluation."""
    node, loops = event.site.node, _drawing_loops(trace, event)
    steps: list[Event] = [*trace.all(Stepped), *(back for back in trace.all(Backward) if not back.assumed)]

    def inside(other: Event) -> bool:
        return any(
            i.loop in loops or (i.loop.site.node is node and i.loop.start - event.index in range(8))
            for i in other.iterations
        )

    if any(map(inside, steps)):
        return False
    if guesses.EVALUATION_DATA.fits(build.sampler.value.hint, *clues(build.site.source, build.site.node)):
        return True
    forwards = [call for call in trace.all(ModuleCalled) if call.outer is None and inside(call)]
    return bool(forwards) and (bool(steps) or not any(call.grad_enabled for call in forwards))


def _fix(trace: Trace, build: SamplerBuilt, event: Event, epochs: Loop) -> Fix | None:
    loop, source = epochs.site.node, trace.source
    if not (isinstance(loop, ast.For) and isinstance(loop.target, ast.Name)):
        return None
    if not any(callee.endswith("range") for callee in mentions(epochs.site.source, loop.iter).callees):
        return None
    if not event.guard.implies(build.guard) or any(i.loop is epochs for i in build.iterations):
        return None
    binding = build.site.statement
    if (
        isinstance(binding, ast.Assign)
        and binding.value is build.site.node
        and build.site.caller is epochs.site.caller
    ):
        sampler = edits.verbatim(build.site.source.code(binding.targets[0]))
    else:
        stable = (
            n
            for n in ast.walk(loop)
            if isinstance(n, ast.Name)
            and loop not in (a for b in source.binders(n.id, n) for a in source.ancestors(b))
        )
        loaders = [n.id for n in stable if _draws_directly(trace.values(n), build.sampler)]
        if not loaders:
            return None
        sampler = f"{loaders[0]}.sampler"
    return Fix("Set the epoch", [edits.Insert(loop.body[0], f"{sampler}.set_epoch({loop.target.id})")])


def _draws_directly(values: list[Value], sampler: Sampler) -> bool:
    built = [value.role.built if isinstance(value.role, Loader) else None for value in values]
    return bool(built) and all(call is not None and call.get(3, "sampler") is sampler.value for call in built)
