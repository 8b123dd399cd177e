"""Modules that move to another device after an optimizer took their parameters."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    CPU,
    FALSE,
    UNKNOWN_PLACE,
    Atom,
    Escaped,
    Event,
    Evidence,
    Guard,
    Module,
    ModuleMoved,
    Object,
    OptimizerBuilt,
    OptimizerStateTouched,
    Run,
    StateDict,
    StateLoaded,
    Stepped,
    Tensor,
    Trace,
    Value,
    calls,
    constant,
    guesses,
    on_cpu,
    on_gpu,
    roles,
)

from .layer_kinds import is_weighted_layer

_REPEATS = 8


class LateMove(NamedTuple):
    build: OptimizerBuilt
    move: ModuleMoved
    stranded: Event | None
    """What gave the optimizer state that the move leaves behind."""
    carried: bool
    """The script moves the state itself."""
    liftable: bool = True


def late_moves(trace: Trace) -> list[LateMove]:
    found: list[LateMove] = []
    for build in trace.all(OptimizerBuilt):
        if not build.optimizer.confirmed:
            continue
        for move in _without_repeats(trace.after(build, ModuleMoved)):
            for held in build.held if move.call is not None else ():
                if held.module is not None and move.module.overlaps(held.module, move.index):
                    late = list(_examine(trace, build, held.guard, held.module, move))
                    found += late or _changed_sides(trace, build, held.module, move)
    return found


def _without_repeats(moves: list[ModuleMoved]) -> Iterator[ModuleMoved]:
    """A trainer may move its model anew at each turn, and each move is compared with all before it."""
    counts: Counter[tuple[ast.AST, Module, Run]] = Counter()
    for move in moves:
        counts[key := (move.site.node, move.module, move.run)] += 1
        if counts[key] <= _REPEATS:
            yield move


def _examine(
    trace: Trace, build: OptimizerBuilt, held: Guard, module: Module, move: ModuleMoved
) -> Iterator[LateMove]:
    leaves = move.guard & on_gpu(move.after)
    if not leaves:
        return
    earlier = _earlier_moves(trace, module, move)
    if move.module.holds(module) and _leaves_a_layer(module, earlier):
        earlier = []
    escapes = [
        event
        for event in trace.before(move, Escaped)
        if isinstance(event.role, Module) and not event.own_method and event.role.holds(module, event.index)
    ]
    if not _starts_on_cpu(module, earlier[0] if earlier else move, bool(escapes)):
        return
    placed: list[Evidence] = [event for event in escapes if event.index < build.index]
    for event in earlier:
        if event.call is None and event.index > build.index:
            continue  # a wrapper that moves the module on some machines
        vague = move.run is not build.run or any(place.kind == "chosen" for _, place in move.after)
        if vague and trace.possible(event, leaves):
            return
        # Where a move to a GPU works, every test for a GPU has passed, as has one of the list of their ids.
        passed = {a for a in event.guard.atoms if a.subject == "has_gpu"} | _same_counts(event.guard, leaves)
        placed.append(event.guard.sometimes(frozenset(passed)))
    if not trace.proves(build, held, leaves, unless=placed):
        return

    optimizer = build.optimizer
    steps = [
        step
        for step in trace.after(build, Stepped)
        if step.optimizer is optimizer and trace.possible(build, leaves, step)
    ]
    steps_before = [step for step in steps if step.precedes(move)]
    first = next((step for step in steps if move.precedes(step)), None)
    if first is None:
        if steps_before:
            return  # training is over
        successors = [later for later in trace.after(move, OptimizerBuilt) if module in later.modules]
        if any(trace.possible(later, leaves) for later in successors):
            return  # a new optimizer takes over
    loads = [load for load in trace.after(build, StateLoaded) if load.owner.role is optimizer]
    sources: list[Event] = [load for load in loads if load.precedes(move) and not reloads_itself(load)]
    sources += [build] if optimizer.kind == "Adagrad" else steps_before[:1]
    touches = _touches(trace, build)
    touched = bool(touches)
    reloads = [load for load in loads if move.precedes(load)]
    carried = touched or (bool(sources) and any(map(reloads_itself, reloads)))
    # A method that loads the state anew does nothing for another method that trains without calling it.
    reloads = [
        load for load in reloads if load.run is move.run or not steps or any(map(load.precedes, steps))
    ]
    # Nor does one for a final test, once training has met the stranded state.
    if first is not None and all(trace.possible(first, source) for source in sources):
        reloads = [load for load in reloads if not first.precedes(load)]
    for source in sources if _keeps_state(build) and all(map(_is_for_its_own_runs, touches)) else ():
        cures = [*placed, *reloads, *touches, *_may_carry(trace, source, build)]
        cures += [event for event in escapes if event.index < source.index and event.call is not None]
        if trace.proves(build, held, source, leaves, unless=cures):
            yield LateMove(build, move, source, False)
            return
    yield LateMove(build, move, None, carried)


def _leaves_a_layer(module: Module, moves: list[ModuleMoved]) -> bool:
    """Only parts were moved, as a pretrained trunk is by its loader, and a layer that trains is in none."""
    trained = (each for each in module.subtree() if is_weighted_layer(each) and each.frozen is FALSE)
    return bool(moves) and any(
        each.built
        and not each.built.get(None, "device")
        and not any(move.module.holds(each) for move in moves)
        for each in trained
    )


def _same_counts(first: Guard, second: Guard) -> set[Atom]:
    """The tests such as `len(ids) > 0` that the second repeats. The walk keeps them apart, as lists grow."""

    def counted(atom: Atom) -> Value | None:
        size = atom.subject
        return size.operands[0] if isinstance(size, Object) and size.operator == "len" else None

    lists = set(map(counted, second.atoms)) - {None}
    return {atom for atom in first.atoms if counted(atom) in lists}


def _changed_sides(trace: Trace, build: OptimizerBuilt, module: Module, move: ModuleMoved) -> list[LateMove]:
    """State from after an earlier move, and a step after this one, which goes the other way."""
    optimizer = build.optimizer
    if not any(load.owner.role is optimizer for load in trace.before(move, StateLoaded)):
        return []
    moves = [other for other in trace.all(ModuleMoved) if other.module.overlaps(module, other.index)]
    previous = next((other for other in reversed(moves) if other.precedes(move)), None)
    step = next((step for step in trace.after(move, Stepped) if step.optimizer is optimizer), None)
    if previous is None or step is None or previous.module is not move.module or not _keeps_state(build):
        return []
    loads = [load for load in trace.between(previous, step, StateLoaded) if load.owner.role is optimizer]
    if not loads or not loads[-1].precedes(move) or any(move.precedes(e) and e.precedes(step) for e in moves):
        return []
    touched = bool(_touches(trace, build))
    cures = [event for event in trace.between(previous, step, Escaped) if event.role in (optimizer, module)]
    to_gpu = on_cpu(previous.after) & on_gpu(move.after)
    to_cpu = on_gpu(previous.after) & on_cpu(move.after)
    if touched or _same_counts(previous.guard, to_gpu | to_cpu):
        return []
    if not trace.proves(previous, loads[-1], move, to_gpu | to_cpu, step, unless=cures):
        return []
    return [LateMove(build, move, loads[-1], carried=False, liftable=False)]


def _earlier_moves(trace: Trace, module: Module, move: ModuleMoved) -> list[ModuleMoved]:
    """Of the same weights. A holder counts even if this move is of another container that shares the part."""
    moves, holders = trace.before(move, ModuleMoved), set(module.lineage(move.index))
    parts = {
        part
        for part in {each.module for each in moves}.intersection(module.subtree(move.index))
        # Not an attribute that was only moved, and has been used as a tensor.
        if (part.confirmed or type(part.value.role) is not Tensor) and part.overlaps(move.module, move.index)
    }
    return [each for each in moves if each.module in holders or each.module in parts]


def _starts_on_cpu(module: Module, first_move: ModuleMoved, escaped: bool) -> bool:
    told_where = (part.built.get(None, "device") for part in module.subtree() if part.layer and part.built)
    if any(device is not None and constant(device, ...) is not None for device in told_where):
        return False
    # An unseen constructor that was given a device or a module, or a model that was read from a file.
    if any(part.built is None and part.value.call is not None for part in module.lineage()):
        return False
    unknown_past = all(part.built is None for part in module.unwrapped().lineage() if part.inner is None)
    return any(
        place is CPU or (place is UNKNOWN_PLACE and (unknown_past or escaped))
        for _, place in first_move.before
    )


def _keeps_state(build: OptimizerBuilt) -> bool:
    if build.optimizer.kind != "SGD" or build.call.open_keywords:
        return True
    momentum = build.call.get(2, "momentum")
    return momentum is not None and constant(momentum) != 0


def _touches(trace: Trace, build: OptimizerBuilt) -> list[OptimizerStateTouched]:
    return [each for each in trace.after(build, OptimizerStateTouched) if each.optimizer is build.optimizer]


def _is_for_its_own_runs(touch: OptimizerStateTouched) -> bool:
    """As in `if args.amp: amp.initialize(model, optimizer)`, or in a wrapper such as `Lookahead`."""
    source = touch.site.source
    classes = (each for each in source.ancestors(touch.site.node) if isinstance(each, ast.ClassDef))
    if any(calls.last_name(base) == "Optimizer" for each in classes for base in each.bases):
        return True
    return isinstance(touch.site.node, ast.Call) and touch.run is getattr(touch.optimizer.built, "run", None)


def reloads_itself(load: StateLoaded) -> bool:
    return any(state.owner is load.owner for _, state in roles(load.state, StateDict))


def _may_carry(trace: Trace, source: Event, build: OptimizerBuilt) -> Iterator[Escaped]:
    """Unseen code that gets the optimizer may move its state, unless it trains or schedules."""
    for event in trace.after(source, Escaped):
        if event.role is build.optimizer and event.call is not None:
            in_new_loop = len(event.iterations) > len(source.iterations)
            if not in_new_loop and not guesses.LEAVES_STATE_IN_PLACE.fits(event.call.name.rpartition(".")[2]):
                yield event
