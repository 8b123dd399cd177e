"""Parameters that come into being after an optimizer took its own, and that nothing takes up."""

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from operator import attrgetter
from typing import TypeVar

from torchlint.api import (
    FALSE,
    NONE,
    Backward,
    Escaped,
    Event,
    GradFlagSet,
    GroupAdded,
    GroupsEdited,
    MemberSet,
    Module,
    ModuleCalled,
    Object,
    Optimizer,
    OptimizerBuilt,
    ParametersSwapped,
    Role,
    Sequence,
    Site,
    Source,
    StateLoaded,
    Stepped,
    Stored,
    Tensor,
    Trace,
    UnseenCall,
    Value,
    Weights,
    alternatives,
    constant,
    contents,
    guesses,
    has_main_guard,
    presumed_role,
    same_code,
    weights_held,
    weights_of,
)

from ..shared.layer_kinds import has_own_weights
from . import step_anchors
from .updates import Updates

Replacement = tuple[Event, str, Event]
EventT = TypeVar("EventT", bound=Event)


def missed_by(trace: Trace, build: OptimizerBuilt) -> Iterator[Replacement]:
    """Each change, what it does in words, and what shows that the optimizer is still in use."""
    if build.optimizer.confirmed and build.held and not trace.after(build, GroupsEdited):
        held = weights_held(build.held, build.optimizer.complete)
        for find in (_members, _variables, _assigned, _swapped):
            yield from find(trace, build, held)


def _last_uses(trace: Trace) -> dict[Role, int]:
    uses: list[tuple[int, Role]] = [(step.index, step.optimizer) for step in trace.all(Stepped)]
    uses += [(e.index, e.role) for e in trace.all(Escaped) if e.call and isinstance(e.role, Optimizer)]
    return {role: index for index, role in sorted(uses, key=lambda use: use[0])}


def _while_in_use(trace: Trace, build: OptimizerBuilt, kind: type[EventT]) -> list[EventT]:
    """What happens after the optimizer's last use cannot harm it."""
    end = trace.shared(_last_uses).get(build.optimizer, len(trace.events))
    events = trace.after(build, kind)
    return events[: bisect_left(events, end, key=attrgetter("index"))]


def _members(trace: Trace, build: OptimizerBuilt, held: Weights) -> Iterator[Replacement]:
    changes: list[tuple[MemberSet | Stored, Module, str]] = [
        (e, e.module, e.name) for e in _while_in_use(trace, build, MemberSet)
    ]
    containers = {part.layers: part for module in held.modules for part in module.subtree() if part.layers}
    for stored in _while_in_use(trace, build, Stored):
        holder = stored.holder
        if holder is None or holder.role is not None:
            continue
        appended = (
            isinstance(stored.site.node, ast.Call) and isinstance(holder, Sequence) and containers.get(holder)
        )
        if module := appended or _module_around(holder):
            changes.append((stored, module, stored.key if isinstance(stored.key, str) else ""))
    for change, module, name in changes:
        previous = change.previous if isinstance(change, MemberSet) else None
        replaces_held = (
            previous is not None and previous.role is not None and held.has(previous.role, build.index)
        )
        replaces_held |= module.tensors.get(name) is not None and any(
            tensor.module is module and tensor.value.hint == name for tensor in held.tensors
        )
        if _rebuilds_layer(change) or (module, name) in trace.shared(_constants):
            continue
        if not replaces_held and (held.partial or not held.has(module, build.index)):
            continue
        # Whoever calls another method may build a new optimizer afterwards.
        if change.run is not build.run and change.run.function and change.run.function.name != "forward":
            continue
        fresh = [part for part in _trainable(change.value, name) if not _existed_within(held, part, build)]
        fresh = [part for part in fresh if not _adopts_weight(trace, build, part, held)]
        if any(_left_out(trace, build, change, part) for part in fresh) and (
            use := _use(trace, build, change)
        ):
            is_spelt_out = bool(name) and not name.startswith("<")
            yield change, f"`{name}` is set" if is_spelt_out else "this layer is set", use


def _adopts_weight(trace: Trace, build: OptimizerBuilt, part: Role, held: Weights) -> bool:
    """Whether a new layer is given a parameter that the optimizer holds, as tied weights are."""
    return any(
        event.module is part
        and isinstance(given := event.value.role, Tensor)
        and given.is_parameter
        and given.module is not part
        and held.has(given, build.index)
        for event in trace.after(build, MemberSet)
    )


def _constants(trace: Trace) -> set[tuple[Module, str]]:
    """Members that start as a parameter with `requires_grad=False`. They are set by hand, and not trained."""
    frozen = {
        each.tensor
        for each in trace.all(GradFlagSet)
        if each.freezes and each.tensor and each.tensor.site and each.tensor.site.node is each.site.node
    }
    return {(each.module, each.name) for each in trace.all(MemberSet) if each.value.role in frozen}


def _rebuilds_layer(change: MemberSet | Stored) -> bool:
    """TL503 reports a layer that every call of `forward` makes anew."""
    parent = change.site.source.parent(change.site.statement)
    return isinstance(change.value.role, Module) and getattr(parent, "name", "") == "forward"


def _module_around(part: Object) -> Module | None:
    """The module of which something like `model.classifier` is an unseen part."""
    owner = part.owner
    if owner is None:
        return None
    return owner.role if isinstance(owner.role, Module) else _module_around(owner)


def _trainable(value: Value, name: str) -> Iterator[Role]:
    for _, option in alternatives(value):
        role = option.role
        if isinstance(role, Tensor) and role.is_parameter and role.site is not None and role.needs_grad:
            yield role
        elif isinstance(role, Module) and role.built is not None:
            for part in role.subtree():
                if part.built is not None and has_own_weights(part):
                    yield part
        elif guesses.HEAD.fits(name) and isinstance(unseen := getattr(option, "latent", None), Module):
            kind = unseen.built.name.rpartition(".")[2] if unseen.built else ""
            if kind[:1].isupper() and "Identity" not in kind:
                yield unseen


def _existed_within(held: Weights, part: Role, build: OptimizerBuilt) -> bool:
    if isinstance(part, Tensor):
        return part in held.tensors or (
            part.origin is not None and part.origin.index < build.index and held.has(part, build.index)
        )
    return held.has(part, build.index)


def _left_out(trace: Trace, build: OptimizerBuilt, change: Event, part: Role) -> bool:
    """Whether nothing takes up the new parameters, and nothing freezes them."""
    takers: list[GroupAdded | OptimizerBuilt] = [*trace.after(change, GroupAdded), *trace.all(OptimizerBuilt)]
    for event in takers:
        late = event.index > change.index
        if event is not build and trace.possible(event, change):
            taken = weights_held(event.held, event.optimizer.complete)
            if taken.has(part, event.index) or (
                late and (not taken.complete or taken.meets(weights_of(part)))
            ):
                return False
    return not any(
        event.freezes
        and (
            event.tensor is part
            or (event.module is not None and weights_of(event.module).has(part, event.index))
        )
        for event in trace.after(change, GradFlagSet)
    ) and not any(
        event.freezes and part in (event.module, event.tensor) for event in trace.before(change, GradFlagSet)
    )


def _use(trace: Trace, build: OptimizerBuilt, change: Event) -> Event | None:
    """What shows that the optimizer is still meant to train. With no training in sight, the change itself."""
    optimizer = build.optimizer
    steps = [step for step in trace.after(build, Stepped) if step.optimizer is optimizer]
    handed = [e for e in trace.after(build, Escaped) if e.role is optimizer and e.call is not None]
    for use in (*steps, *handed):
        if change.precedes(use) and trace.proves(build, change, use):
            repairs = [e for e in handed if change.precedes(e) and e.precedes(use)]
            return None if repairs else use
    rebuilt = any(_rebinds(event.site, build.site) for event in trace.after(change, UnseenCall))
    untrained = not (steps or handed or rebuilt or trace.after(change, Stepped))
    is_meant = untrained and not (change.run is build.run and _ends_without_training(trace, change))
    return change if is_meant and trace.proves(build, change) else None


def _rebinds(later: Site, earlier: Site) -> bool:
    """Whether two calls, or those that led to them, are assigned to the same variable or attribute."""
    return any(
        first.source is second.source and _same_place(first.source, mine, theirs)
        for first in earlier.stack()
        for mine in getattr(first.statement, "targets", ())
        for second in later.stack()
        for theirs in getattr(second.statement, "targets", ())
    )


def _same_place(source: Source, first: ast.expr, second: ast.expr) -> bool:
    if isinstance(first, ast.Name):
        return second in source.binders(first.id, first)
    return same_code(first, second)


def _ends_without_training(trace: Trace, change: Event) -> bool:
    """That training follows is a guess, which a script refutes by using the model and ending."""
    runs = [call for call in trace.after(change, ModuleCalled) if call.outer is None]
    if change.run.kind == "module":
        return bool(runs) or has_main_guard(trace.source)
    evaluates = (call.guard.implies(call.in_eval_mode | ~call.grad_enabled) for call in runs)
    return change.run.kind != "class" and change.run.result is NONE and bool(runs) and all(evaluates)


def _variables(trace: Trace, build: OptimizerBuilt, held: Weights) -> Iterator[Replacement]:
    """A name that stood for what the optimizer holds now stands for something else, which is trained."""
    updates, names = trace.shared(Updates), _names_of(trace, build, held.members())
    for change, holder, key, value in _bindings(trace, build):
        new = presumed_role(value)
        if new is None or (holder is not None and isinstance(holder.role, Module)):
            continue
        if key is None and isinstance(change.site.node, ast.Subscript):
            key = change.site.code
            stood_for_held = any(
                isinstance(node, ast.Attribute)
                and node.attr == "parameters"
                and same_code(node.value, change.site.node)
                for node in ast.walk(build.site.node)
            )
        else:
            places = names.get((holder, key), ())
            stood_for_held = any(holder or _is_same_variable(str(key), change.site, at) for at in places)
        if not stood_for_held or not _stands_alone(new, held) or not _left_out(trace, build, change, new):
            continue
        use = _use(trace, build, change)
        if isinstance(use, Stepped):
            backwards = [event for event in updates.between(change, use) if isinstance(event, Backward)]
            reached = map(updates.weights, backwards)
            trained = any(weights.has(new) or weights_of(new).meets(weights) for weights in reached)
            stale = trained and not any(_reaches_on(backwards, change, held))
        elif use is change:
            returned = [item for _, item in contents(change.run.result)] if change.run.result else []
            stale = value in returned and build.optimizer.value in returned
        else:
            unseen = trace.after(change, UnseenCall)
            stale = isinstance(use, Escaped) and any(
                c.call is use.call and value in c.call.values() for c in unseen
            )
        if use is not None and stale:
            yield change, f"`{key}` is replaced", use


def _names_of(
    trace: Trace, build: OptimizerBuilt, members: list[Role]
) -> dict[tuple[Object | None, Hashable], list[Site]]:
    """The variables and attributes, each with its holder, that stood for one of them, and where they did."""
    names: dict[tuple[Object | None, Hashable], list[Site]] = defaultdict(list)
    for member in members:
        names[None, member.value.label] += build.site.stack()
    for each in trace.before(build, Stored):
        if each.key and _is_one_of(each.value, members):
            names[each.holder, each.key].append(each.site)
    return names


def _is_same_variable(name: str, first: Site, second: Site) -> bool:
    binders = first.source.binders(name, first.node)
    return first.source is second.source and binders == second.source.binders(name, second.node)


def _bindings(trace: Trace, build: OptimizerBuilt) -> Iterator[tuple[Event, Object | None, Hashable, Value]]:
    for stored in _while_in_use(trace, build, Stored):
        yield stored, stored.holder, stored.key, stored.value
    # The result of an unseen constructor has no role yet when it is bound.
    for made in _while_in_use(trace, build, UnseenCall):
        statement = step_anchors.own_statement(made.site)
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            yield made, None, statement.targets[0].id, made.result


def _reaches_on(backwards: list[Backward], change: Event, held: Weights) -> Iterator[bool]:
    """For each operand of the step's graphs, whether it is an old parameter on a path through the change."""
    for backward in backwards:
        for operation, guard in backward.reached.items():
            path = guard & operation.guard & change.guard
            if path is not FALSE and operation.differentiable:
                yield operation.module is not None and held.has(operation.module)
                yield any(path & o.guard & ~o.lacks_grad and held.has(o.tensor) for o in operation.operands)


def _is_one_of(value: Value, members: list[Role]) -> bool:
    roles = [presumed_role(option) for _, option in alternatives(value)]
    return any((role.unwrapped() if isinstance(role, Module) else role) in members for role in roles)


def _stands_alone(new: Role, held: Weights) -> bool:
    """Whether it has parameters of its own, and surely none of the old ones."""
    if isinstance(new, Tensor):
        return new.is_leaf and new.site is not None and not held.has(new)
    if not isinstance(new, Module) or held.meets(weights_of(new)):
        return False
    call = new.unwrapped().built or new.unwrapped().value.call
    if call is None or call.name == "copy.deepcopy":
        return call is not None
    given = (option for value in call.values() for _, option in alternatives(value))
    return not any(isinstance(presumed_role(option), (Module, Optimizer)) for option in given)


def _assigned(trace: Trace, build: OptimizerBuilt, held: Weights) -> Iterator[Replacement]:
    for change in trace.after(build, StateLoaded):
        module = change.owner.role
        if not isinstance(module, Module) or constant(change.call.get(2, "assign")) is not True:
            continue
        if (
            held.has(module)
            and _left_out(trace, build, change, module)
            and (use := _use(trace, build, change))
        ):
            yield change, "`assign=True` replaces the parameters", use


def _swapped(trace: Trace, build: OptimizerBuilt, held: Weights) -> Iterator[Replacement]:
    for change in trace.after(build, ParametersSwapped):
        later = (each for each in (*trace.after(change, OptimizerBuilt), *trace.after(change, GroupAdded)))
        if any(trace.possible(each, change) for each in later) or not held.has(change.module, build.index):
            continue
        if use := _use(trace, build, change):
            yield change, f"`{change.call.name.rpartition('.')[2]}` replaces the parameters", use
            return
