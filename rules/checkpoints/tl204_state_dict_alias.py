import ast
from collections.abc import Iterator

from torchlint.api import (
    CheckpointFiles,
    Escaped,
    Event,
    Finding,
    Fix,
    Guard,
    Module,
    ModuleCalled,
    Optimizer,
    Related,
    Saved,
    Site,
    StateDict,
    StateLoaded,
    StateTaken,
    Stepped,
    Stored,
    Trace,
    Write,
    calls,
    edits,
    finding_at,
    guesses,
    mentions,
    roles,
    rule,
    same_code,
    telling_name,
    variables,
)

from ..shared.naming import scope_of


@rule("TL204", "state-dict-alias", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _kept_states(trace)
    yield from _kept_models(trace)


def _kept_states(trace: Trace) -> Iterator[Finding]:
    uses: dict[StateDict, list[tuple[Guard, Saved | StateLoaded]]] = {}
    events: list[Saved | StateLoaded] = [*trace.all(Saved), *trace.all(StateLoaded)]
    for event in events:
        for part in event.parts:
            if part.shares is not None:
                uses.setdefault(part.shares, []).append((part.guard, event))
    reported: set[ast.AST] = set()
    for taken in trace.all(StateTaken):
        module = taken.owner.role or taken.owner.latent
        if taken.site.node in reported or isinstance(module, Optimizer):
            continue
        own_uses = uses.get(taken.result, [])
        related = None
        if isinstance(module, Module):
            related = _stale_use(trace, taken, module, own_uses) or _stale_read(trace, taken, module)
        if related is None and _is_best_so_far(trace, taken, module, own_uses):
            related = []
        if related is not None:
            reported.add(taken.site.node)
            message = (
                f"`{taken.site.code}` shares memory with the live weights, so it changes as training "
                "goes on; keep a `copy.deepcopy` of it"
            )
            yield from finding_at(trace, taken.site, message, related, _deep_copy(taken.site.node))


def _stale_use(
    trace: Trace, taken: StateTaken, module: Module, uses: list[tuple[Guard, Saved | StateLoaded]]
) -> list[Related] | None:
    """A live view is fine to save at the end. A snapshot is restored, named as one, or picked in a loop."""
    named = _is_named_as_snapshot(taken.site)
    for guard, use in uses:
        if not taken.precedes(use) or trace.shared(CheckpointFiles).is_edited(taken.result.value, use):
            continue
        if _only_fills_gaps(trace, taken, use):
            continue
        restores = isinstance(use, StateLoaded) and use.owner.role is module
        changes = _training(trace, module, taken, use.index)
        if restores:
            own = [event for _, event in uses]
            loads = trace.between(taken, use, StateLoaded)
            changes += [load for load in loads if load.owner.role is module and load not in own]
        for change in changes[:4]:
            picked = _shares_loop(taken, change) and not _shares_loop(taken, use)
            if (restores or named or picked) and trace.proves(taken, change, guard & use.guard):
                return [Related(change.site, "the weights change here"), Related(use.site, "it is used here")]
    return None


def _only_fills_gaps(trace: Trace, taken: StateTaken, use: Saved | StateLoaded) -> bool:
    """`if name not in shadow:` is for a rare entry, where the dict was filled with copies beforehand."""
    state = use.state if isinstance(use, StateLoaded) else use.value

    def looks_up(test: ast.AST | None) -> bool:
        match test:
            case ast.Compare(_, [ast.In() | ast.NotIn()], [table]):
                return state in trace.values_anywhere(table)
        return False

    is_filled = isinstance(getattr(state, "node", None), ast.DictComp)
    stores = [each for each in trace.after(taken, Stored) if each.holder is state] if is_filled else []
    return bool(stores) and all(any(looks_up(atom.origin) for atom in each.guard.atoms) for each in stores)


def _stale_read(trace: Trace, taken: StateTaken, module: Module) -> list[Related] | None:
    """A state that is collected in every pass, or named as a snapshot and read after more training."""
    source, statement = trace.source, taken.site.statement
    parent, state = source.parent(taken.site.node), taken.result.value
    if isinstance(parent, ast.Call) and calls.last_name(parent.func) == "append":
        holder = next((store.holder for store in trace.after(taken, Stored) if store.value is state), None)
        change = _trains_on(trace, module, taken)
        made_in = getattr(holder, "iteration", None)
        if change and holder is not None and made_in is not taken.iteration:
            return [Related(change.site, "the weights change here")] if trace.proves(taken, change) else None
    if not isinstance(parent, ast.Assign) or not _is_named_as_snapshot(taken.site):
        return None
    if any(store.holder is state for store in trace.after(taken, Stored)):
        return None
    reads = [n for n in source.nodes(ast.Name) if isinstance(n.ctx, ast.Load) and state in trace.values(n)]
    for change in _training(trace, module, taken, taken.run.end)[:2]:
        frame = next((frame for frame in change.site.stack() if frame.caller is taken.site.caller), None)
        if frame is None or frame.line <= statement.lineno or not trace.proves(taken, change):
            continue
        for read in reads:
            if read.lineno > frame.line and not set(source.block(statement)).isdisjoint(
                source.ancestors(read)
            ):
                places = {change.site: "the weights change here", taken.site.at(read): "it is read here"}
                return [Related(*place) for place in places.items()]
    return None


def _is_best_so_far(
    trace: Trace, taken: StateTaken, module: object, uses: list[tuple[Guard, Saved | StateLoaded]]
) -> bool:
    """For a best state that is used where we cannot follow it: by a caller, or in another method."""
    statement, pair = taken.site.statement, _assignment_of(taken.site)
    if pair is None or taken.site.source is not trace.source:
        return False
    target, value = pair
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == "copy":
        value = value.func.value
    if value is not taken.site.node and taken.site.node not in getattr(value, "values", ()):
        return False
    named = guesses.BEST.fits(telling_name(trace.source, target))
    outlives = isinstance(target, ast.Attribute) or _is_returned(trace, target)
    on_record = outlives and not uses and _is_improvement(trace, statement, named=False)
    if not named and not on_record:
        return False
    if any(store.holder is taken.result.value for store in trace.after(taken, Stored)):
        return False
    if isinstance(module, Module) and _trains_on(trace, module, taken):
        return _is_read_elsewhere(trace, taken, target)
    # A method that is called once an epoch, as in early stopping.
    is_weights = isinstance(module, Module) or guesses.HAS_WEIGHTS.fits(*taken.owner.clues)
    on_call = taken.run.kind == "method" and taken.iteration is None and isinstance(target, ast.Attribute)
    return is_weights and on_call and not uses and _is_improvement(trace, statement, named=True)


def _is_returned(trace: Trace, target: ast.expr) -> bool:
    source = trace.source
    return isinstance(target, ast.Name) and any(
        isinstance(node, ast.Name) and node.id == target.id and target in source.binders(node.id, node)
        for statement in source.nodes_beside(ast.Return, scope_of(source, target))
        for node in ast.walk(statement)
    )


def _kept_models(trace: Trace) -> Iterator[Finding]:
    reported: set[ast.AST] = set()
    for store in trace.all(Stored):
        found = roles(store.value, Module) if store.iteration is not None else None
        if not found or store.site.source is not trace.source or store.site.node in reported:
            continue
        statement, pair = store.site.statement, _assignment_of(store.site)
        if pair is None or store.site.node is not pair[0]:
            continue
        named = guesses.BEST.fits(*mentions(store.site.source, pair[0]).words)
        if not _is_improvement(trace, statement, named=named):
            continue
        for guard, module in found:
            if module.built and any(each.statement is statement for each in module.built.site.stack()):
                continue  # a copy of its own, which may well be trained further
            change = _trains_on(trace, module, store)
            restored = any(load.owner.role is module for load in trace.after(store, StateLoaded))
            if not change or restored or not trace.proves(store.guard & guard, change):
                continue
            if _is_read_elsewhere(trace, store, pair[0]):
                reported.add(store.site.node)
                message = (
                    f"`{store.site.code}` is only another name for the model, which goes on training; "
                    "keep a `copy.deepcopy` of it"
                )
                related = [Related(change.site, "the weights change here")]
                last = trace.events[store.index - 1]
                if (
                    isinstance(last, Stored)
                    and last.value is store.value
                    and last.site.caller is not store.site.caller
                ):
                    related.append(Related(last.site, "it is not copied here"))
                yield from finding_at(trace, store.site, message, related, _deep_copy(pair[1]))
                break


def _training(trace: Trace, module: Module, since: Event, until: int) -> list[Event]:
    """What trains the module after an event and before an index."""
    found: list[Event] = []
    if until - since.index < 2:
        return found
    for step in trace.after(since, Stepped):
        if step.index > until:
            break
        trained = [held.module for held in step.optimizer.held if held.module is not None]
        if not trained and not step.optimizer.complete:
            trained = [call.module for call in trace.between(since, step, ModuleCalled) if call.grad_enabled]
        if any(module.overlaps(other) for other in trained):
            found.append(step)
    for write in trace.after(since, Write):
        owner = write.tensor.storage.stands_for or write.tensor.storage.module
        if write.index < until and owner and write.tensor.storage.is_parameter and module.overlaps(owner):
            found.append(write)
    for escape in trace.after(since, Escaped):
        if escape.index < until and isinstance(escape.role, Module) and escape.call is not None:
            trains = any(roles(value, Optimizer) for value in escape.call.values())
            named = guesses.TRAINS.fits(escape.call.name)
            if (trains or named) and "save" not in escape.call.name and module.overlaps(escape.role):
                found.append(escape)
    return found


def _trains_on(trace: Trace, module: Module, since: Event) -> Event | None:
    """Training in a later pass of a loop around the event."""
    end = since.iterations[-1].loop.end if since.iteration else since.index
    return next(
        (change for change in _training(trace, module, since, end) if _shares_loop(since, change)), None
    )


def _shares_loop(first: Event, second: Event) -> bool:
    return not {one.loop for one in first.iterations}.isdisjoint(other.loop for other in second.iterations)


def _pairs(statement: ast.stmt) -> list[tuple[ast.expr, ast.expr]]:
    """Each target of an assignment with its value, also in `low, best = loss, model`."""
    match statement:
        case ast.Assign([ast.Tuple(targets), *_], ast.Tuple(values)) if len(targets) == len(values):
            return list(zip(targets, values, strict=True))
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            return [(target, value)]
    return []


def _assignment_of(site: Site) -> tuple[ast.expr, ast.expr] | None:
    around = {site.node, *site.source.ancestors(site.node)}
    return next((pair for pair in _pairs(site.statement) if not around.isdisjoint(pair)), None)


def _is_named_as_snapshot(site: Site) -> bool:
    """By what it is assigned or appended to."""
    pair = _assignment_of(site)
    destination = pair[0] if pair else None
    match site.statement:
        case ast.Expr(ast.Call(ast.Attribute(holder, "append"))):
            destination = holder
    return destination is not None and guesses.SNAPSHOT.fits(*mentions(site.source, destination).words)


def _is_improvement(trace: Trace, statement: ast.stmt, named: bool) -> bool:
    """Whether it stands under `if score > record:`, beside an update of the record."""
    branch = trace.source.parent(statement)
    if not isinstance(branch, ast.If):
        return False
    updated = [target for other in branch.body for target, _ in _pairs(other)]
    tests = [node for node in ast.walk(branch.test) if isinstance(node, ast.Compare)]
    ordered = [test for test in tests if isinstance(test.ops[0], (ast.Lt, ast.LtE, ast.Gt, ast.GtE))]
    return named or any(
        same_code(side, target)
        for test in ordered
        for side in (test.left, *test.comparators)
        for target in updated
    )


def _is_read_elsewhere(trace: Trace, event: Event, target: ast.expr) -> bool:
    """Whether the variable is read outside the `if` that sets it."""
    source = trace.source
    block = source.parent(event.site.statement)
    if isinstance(target, ast.Attribute):
        readers: list[ast.Attribute] | list[ast.Name] = [
            n for n in source.nodes(ast.Attribute) if n.attr == target.attr
        ]
    elif isinstance(target, ast.Name):
        readers = list(variables.reads_after(source, target.id, target))
    else:
        return False
    return isinstance(block, ast.If) and any(
        isinstance(node.ctx, ast.Load) and block not in source.ancestors(node) for node in readers
    )


def _deep_copy(node: ast.AST) -> Fix | None:
    if not isinstance(node, ast.expr):
        return None
    return Fix("Keep a deep copy", [edits.Replace(node, "${copy.deepcopy}($kept)", {"kept": node})])
