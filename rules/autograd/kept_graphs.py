"""Totals and containers that outlive the passes of a loop, and take a graph from each."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from torchlint.api import (
    FALSE,
    NONE,
    TRUE,
    Backward,
    Counter,
    Event,
    Guard,
    Iteration,
    Loop,
    Mapping,
    ModuleCalled,
    Object,
    Operand,
    Operation,
    Options,
    Sequence,
    Site,
    Stepped,
    Stored,
    Tensor,
    Trace,
    UnseenCall,
    Value,
    VolatileFlag,
    calls,
    contents,
    same_code,
    versions,
)

from ..shared import idle_graphs, module_use

_ADDING = frozenset({"Add", "add_", "Sub", "sub_", "cat", "setitem"})
_SCALING = frozenset({"Mult", "Div", "mul_", "div_"})
_SHRINKING = frozenset({"pop", "popleft", "popitem", "clear", "remove"})
_TYPE_TESTS = ("isinstance", "is_tensor", "hasattr")
_STEPS_BACK = 24
"""Operations that are searched between a kept tensor and the graph that it hangs on."""


class Kept(NamedTuple):
    event: Event
    """The sum, or the store."""
    tensor: Tensor
    is_total: bool
    backward: Backward | None
    """The pass that has used the graph. None in an evaluation loop."""


class KeptGraphs:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.passes: dict[Iteration, list[Backward]] = {}
        self.backwards = [each for each in trace.all(Backward) if not each.assumed]
        for backward in self.backwards:
            for iteration in backward.iterations:
                self.passes.setdefault(iteration, []).append(backward)
        self.stepping = {step.iteration for step in trace.all(Stepped)}
        self.roots = {root.tensor for backward in self.backwards for root in backward.roots}

    def totals(self) -> Iterator[Kept]:
        for operation in self.trace.all(Operation):
            if operation.name not in _ADDING or operation.iteration is None or not operation.grad_enabled:
                continue
            for total in operation.operands:
                earlier = _same_step(total, operation)
                iteration = _repeated(earlier, operation) if earlier else None
                if iteration is not None and not self._is_set_once(operation, iteration):
                    terms = [each for each in operation.operands if each is not total and each.history]
                    yield from self._judge(operation, iteration, terms, is_total=True)
                    break

    def _is_set_once(self, operation: Operation, iteration: Iteration) -> bool:
        """An entry that is written only while some test holds, as `if scale < 0: constants[0] = ...`."""
        passes = self.passes.get(iteration, ())
        return (
            operation.name == "setitem"
            and bool(passes)
            and not any(self.trace.always(operation, given=backward) for backward in passes)
        )

    def collections(self) -> Iterator[Kept]:
        previous: dict[tuple[Object | None, ast.AST], Event] = {}
        for event, holder, held in self._stores():
            terms = _terms(held)
            if not terms:
                continue
            place = (None if _concatenation(event.site) else holder, event.site.node)
            earlier, previous[place] = previous.get(place), event
            iteration = _repeated(earlier, event) if earlier else None
            # What an inner loop gathers before a backward pass is that pass's input.
            if iteration is not None and not any(
                event.index < each.index and len(each.iterations) < len(event.iterations)
                for each in self.passes.get(iteration, ())
            ):
                found = list(self._judge(event, iteration, terms, is_total=False))
                if (
                    found
                    and not self._is_bounded(holder, event, iteration.loop)
                    and not self._is_loss(holder, event)
                ):
                    yield from found

    def comprehensions(self) -> Iterator[Kept]:
        """`[train_step(batch) for batch in loader]`, whose one pass stands for all."""
        source = self.trace.source
        for iteration, backwards in self.passes.items():
            loop, last = iteration.loop, backwards[-1]
            node, user = loop.site.node, source.parent(loop.site.node)
            is_total = isinstance(user, ast.Call) and calls.last_name(user.func) == "sum"
            if not isinstance(node, (ast.ListComp, ast.GeneratorExp)) or user is None:
                continue
            if is_total or isinstance(node, ast.ListComp):
                for value in self.trace.values(node.elt):
                    stored = Stored(value, None, None)
                    stored.site, stored.guard, stored.run = loop.site.at(node.elt), last.guard, last.run
                    stored.index, stored.iteration = loop.end, iteration
                    terms = [term for term in _terms(stored.held) if term.history[0].index < loop.end]
                    yield from self._judge(stored, iteration, terms, is_total=False)

    def _stores(self) -> Iterator[tuple[Event, Object, Options[Value]]]:
        """What makes a container grow."""
        for stored in self.trace.all(Stored):
            if stored.iteration is None:
                continue
            if type(stored.value) is Sequence and (added := _concatenation(stored.site)):
                values = [value for part in added.elts for value in self.trace.values(part)]
                yield stored, stored.value, [(TRUE, value) for value in values]
            holder, node = stored.holder, stored.site.node
            if stored.key is not None or holder is None:
                continue
            if isinstance(node, ast.Subscript):
                keys = self.trace.values(node.slice)
                grows = isinstance(holder, Mapping) and any(isinstance(key, Counter) for key in keys)
            else:
                grows = isinstance(holder, Sequence)
            if grows:
                yield stored, holder, stored.held
        for use in self.trace.all(UnseenCall):
            field = use.receiver
            if use.call.name == "append" and type(field) is Object and field.role is None and field.owner:
                yield use, field, [item for value in use.call.args for item in contents(value)]

    def _is_loss(self, holder: Object, store: Event) -> bool:
        """Whether a later backward pass starts from the container, as from `torch.stack(losses).sum()`."""
        for backward in self.trace.after(store, Backward):
            if backward.iteration is not None and backward.iteration.loop.iterable is holder:
                return True
            steps = () if backward.assumed else backward.reached
            statements = {step.site.statement for step in steps if step.index > store.index}
            if any(
                holder in self.trace.values_anywhere(node) for line in statements for node in ast.walk(line)
            ):
                return True
        return False

    def _is_bounded(self, holder: Object, store: Event, loop: Loop) -> bool:
        if holder.call and holder.call.name.endswith("deque") and holder.call.get(1, "maxlen"):
            return True
        if self._is_replaced(holder, loop) or _starts_anew(store, loop):
            return True
        source = self.trace.source
        shrinking: list[ast.Attribute | ast.Subscript] = [
            *(node for node in source.nodes(ast.Attribute) if node.attr in _SHRINKING),
            *(node for node in source.nodes(ast.Subscript) if isinstance(node.ctx, ast.Del)),
        ]
        # One in another function may be called from the loop.
        return any(
            loop.site.node in source.ancestors(node)
            or source.enclosing_function(node) is not source.enclosing_function(loop.site.node)
            for node in shrinking
            if holder in self.trace.values(node.value)
        )

    def _is_replaced(self, holder: Object, loop: Loop) -> bool:
        """Whether the attribute that holds it gets a new container, in the loop or in one around it."""
        return any(
            each.value is not holder and each.iteration is not None and each.index > loop.start
            for home in self._homes.get(holder, ())
            for each in home
        )

    @cached_property
    def _homes(self) -> dict[Value, list[list[Stored]]]:
        """For each value, all stores to each attribute that has held it."""
        by_attribute: dict[tuple[Object, Hashable], list[Stored]] = {}
        for stored in self.trace.all(Stored):
            if stored.holder and isinstance(stored.key, str):
                by_attribute.setdefault((stored.holder, stored.key), []).append(stored)
        homes: dict[Value, list[list[Stored]]] = {}
        for stores in by_attribute.values():
            for value in {stored.value for stored in stores}:
                homes.setdefault(value, []).append(stores)
        return homes

    def _judge(
        self, event: Event, iteration: Iteration, terms: list[Operand], is_total: bool
    ) -> Iterator[Kept]:
        loop = iteration.loop
        if not (
            loop.summarised or iteration in self.stepping or (loop.passes > 2 and iteration in self.passes)
        ):
            return  # a few tasks or terms of one step
        if (
            iteration.outer
            and any(each.iteration is iteration.outer for each in self.passes.get(iteration.outer, ()))
            and iteration in self.passes
        ):
            return  # the same, for one of a step's several discriminators
        own = [each for each in self.passes.get(iteration, ()) if each.accumulates]
        for term in terms:
            if term.lacks_grad and not event.guard & term.guard & ~term.lacks_grad:
                continue
            chain = _chain(term, iteration)
            if not chain:
                continue
            used = next(
                (backward for backward in own if self._runs_through(backward, event, term, chain)), None
            )
            if used is None and (
                iteration in self.passes or not self._evaluates(event, iteration, term, chain)
            ):
                continue
            if used is not None and _may_be_weight(term.tensor, used):
                continue
            if used is None and is_total and event.site.node in self._trained_on:
                continue  # another call of the same code trains on the sum, and so needs it as it is
            start = event if isinstance(event, Operation) else term.history[0]
            later = (each for each in self.trace.after(event, Backward) if is_total or each not in own)
            needed = (start, *(term.history[:1] if used is None else ()))
            if any(not each.assumed and any(map(each.reached.get, needed)) for each in later):
                continue
            if (used is not None and not used.retains_graph) or not self._may_be_used(event, start):
                yield Kept(event, term.tensor, is_total, used)
                return

    @cached_property
    def _trained_on(self) -> set[ast.AST]:
        """The code that some backward pass runs through."""
        reached = (item for backward in self.backwards for item in backward.reached.items())
        return {operation.site.node for operation, guard in reached if guard}

    def _runs_through(
        self, backward: Backward, event: Event, term: Operand, chain: dict[Operation, Guard]
    ) -> bool:
        """Whether the term hangs on a graph that this pass has run through."""
        for operation, carried in chain.items():
            reached = backward.reached.get(operation, FALSE)
            if reached and (operation.records or operation.module or operation.result in self.roots):
                kept = reached & carried & term.guard
                return not _rests_on_type(kept & event.guard) and self.trace.proves(backward, kept, event)
        return False

    def _evaluates(
        self, event: Event, iteration: Iteration, term: Operand, chain: dict[Operation, Guard]
    ) -> bool:
        """Whether the term comes from a model that this pass runs with gradients, to evaluate it."""
        events = self.trace.events
        for index in range(iteration.start, event.index):
            call = events[index]
            if not isinstance(call, ModuleCalled) or call.outer is not None or event.index < call.end:
                continue
            made = next((op for op in chain if call.index < op.index < call.end and op.records), None)
            if made is not None and not module_use.is_layer_without_weights(call.module):
                if any(flag.on for flag in self.trace.before(event, VolatileFlag)):
                    return False  # the flag was meant to keep the graph from being built
                if self._lacks_no_grad(call):
                    return False
                # A model that was read from a file may have been saved frozen.
                is_loaded = call.module.opaque and call.module.built is None
                evaluating = TRUE if self._sees_all_training(event) and not is_loaded else call.in_eval_mode
                return event.guard.implies(made.records & chain[made] & term.guard & evaluating)
        return False

    def _lacks_no_grad(self, call: ModuleCalled) -> bool:
        """TL507 reports this loop, and its repair frees the graphs too."""
        trace, loop = self.trace, idle_graphs.batch_loop(call)
        return (
            loop is not None
            and trace.target >= versions.NO_GRAD_SINCE
            and (call.guard.implies(call.in_eval_mode) or idle_graphs.is_named_evaluation(trace, call, loop))
            and idle_graphs.builds_graph(trace, call, loop)
            and not idle_graphs.may_be_used(trace, call)
            and not idle_graphs.caller_may_disable(trace, call)
        )

    def _sees_all_training(self, event: Event) -> bool:
        """Whether the script runs to its end here, and we know what each later backward pass starts from."""
        later = (
            root for each in self.trace.after(event, Backward) if not each.assumed for root in each.roots
        )
        return event.run.kind == "module" and all(
            root.history and not root.history[0].guessed and root.lacks_grad is not TRUE for root in later
        )

    def _may_be_used(self, event: Event, kept: Operation) -> bool:
        """Whether a caller, or code that we cannot see, gets something that hangs on the kept graph."""
        trace, run = self.trace, event.run
        results = {kept.result}
        for operation in trace.after(kept, Operation):
            if operation.differentiable and any(each.tensor in results for each in operation.operands):
                results.add(operation.result)
        given = [value for use in trace.after(event, UnseenCall) for value in use.call.values()]
        if run.kind != "module":
            given += [
                stored.value
                for stored in trace.after(event, Stored)
                if isinstance(stored.key, str) and stored.holder
            ]
            given.append(run.result or NONE)
            if not isinstance(event, Operation):
                return True  # what the container held is forgotten when the run ends
        return any(item.role in results for value in given for _, item in contents(value))


def _terms(held: Options[Value]) -> list[Operand]:
    return [
        Operand("other", guard, item.role, FALSE, FALSE, (item.role.origin, *item.role.writes))
        for guard, item in held
        if isinstance(item.role, Tensor) and item.role.origin is not None and not item.role.detached
    ]


def _may_be_weight(tensor: Tensor, backward: Backward) -> bool:
    """One of an unseen module's results that the loss only multiplies by may be a plain number."""
    origin = tensor.origin
    while origin is not None and origin.name in _SCALING and len(origin.operands) == 1:
        tensor = origin.operands[0].tensor
        origin = tensor.origin
    if origin is None or origin.name != "part" or any(root.tensor is tensor for root in backward.roots):
        return False
    users = [step for step in backward.reached if any(each.tensor is tensor for each in step.operands)]
    return bool(users) and all(step.name == "Mult" and len(step.operands) == 2 for step in users)


def _starts_anew(store: Event, loop: Loop) -> bool:
    """Whether the loop gives the variable that holds the container a new value, as after logging."""
    source, node = store.site.source, store.site.node
    while isinstance(node, (ast.Call, ast.Attribute, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return (
        isinstance(node, ast.Name)
        and not _concatenation(store.site)
        and any(
            isinstance(source.parent(binder), ast.Assign) and loop.site.node in source.ancestors(binder)
            for binder in source.binders(node.id, node)
        )
    )


def _concatenation(site: Site) -> ast.List | None:
    """The `[loss]` of `log = log + [loss]`."""
    match site.statement:
        case ast.Assign([target], ast.BinOp(left, ast.Add(), ast.List() as added)):
            return added if same_code(target, left) else None
    return None


def _rests_on_type(guard: Guard) -> bool:
    """Whether it hangs on a test like `isinstance(x, Tensor)`, whose outcome we failed to foresee."""
    tests = (
        atom
        for atom in guard.atoms
        if isinstance(atom.origin, ast.Call) and calls.last_name(atom.origin.func) in _TYPE_TESTS
    )
    return not guard.always(frozenset(tests))


def _same_step(total: Operand, operation: Operation) -> Operation | None:
    """The run of the same code whose result this operand is, perhaps rescaled."""
    history = total.history
    for _ in range(3):
        for earlier in reversed(history):
            if earlier.site.node is operation.site.node and earlier.name in _ADDING:
                return earlier
            if (
                earlier.differentiable
                and (iteration := _repeated(earlier, operation))
                and _updates_itself(operation.site.statement)
                and _outlives(operation.site, iteration.loop)
            ):
                return earlier  # the first pass took the term as it was
        history = tuple(
            before
            for earlier in history
            if earlier.name in _SCALING or earlier.name in _ADDING
            for operand in earlier.operands[:2]
            for before in operand.history[-1:]
        )
    return None


def _outlives(update: Site, loop: Loop) -> bool:
    """False for the variable of a function that the loop calls, which starts anew each time."""
    statement = update.statement
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return not isinstance(target, ast.Name) or loop.site.node in update.source.ancestors(statement)


def _updates_itself(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign):
        return isinstance(statement, ast.AugAssign)
    target, parts = statement.targets[0], list(ast.walk(statement.value))
    # `xs = torch.cat(xs)` joins a list once, and is no running total.
    joined = [
        part.args[:1] for part in parts if isinstance(part, ast.Call) and calls.last_name(part.func) == "cat"
    ]
    return bool(calls.last_name(target)) and any(
        same_code(part, target) and [part] not in joined for part in parts
    )


def _repeated(earlier: Event, later: Event) -> Iteration | None:
    """The pass of `later` in a loop of which `earlier` lies in another pass."""
    passes = {iteration.loop: iteration for iteration in earlier.iterations}
    for iteration in later.iterations:
        if passes.get(iteration.loop, iteration) is not iteration:
            return iteration
    return None


def _chain(term: Operand, iteration: Iteration) -> dict[Operation, Guard]:
    """The nearest operations of this pass that the term keeps alive, and under which conditions."""
    found: dict[Operation, Guard] = {}
    pending = [(operation, operation.guard) for operation in term.history]
    for operation, guard in pending:
        guard &= operation.grad_enabled
        if len(found) >= _STEPS_BACK:
            break
        if (
            operation in found
            or operation.index < iteration.start
            or not operation.differentiable
            or not guard
        ):
            continue
        found[operation] = guard
        if not operation.opaque or (operation.module and operation.module.layer.endswith("Loss")):
            pending += [
                (before, guard & operand.guard & ~operand.lacks_grad)
                for operand in operation.operands
                if operand.slot not in ("index", "mask")
                for before in operand.history
            ]
    return found
