"""Tensors that were left on the CPU and met one that moved, traced back to where they came from."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field

from torchlint.api import (
    AS_LOADED,
    TRUE,
    Atom,
    BareUnwrapped,
    BatchDrawn,
    DevicesMet,
    Guard,
    MadeOnCpu,
    Module,
    ModuleCalled,
    ModuleMoved,
    Object,
    Operation,
    Related,
    Repacked,
    Site,
    Stored,
    Tensor,
    TensorMoved,
    Trace,
    has_main_guard,
    has_name,
    layers,
    least_rank,
    left_on_cpu,
    mixing,
    on_gpu,
)

from . import module_use
from .attempts import is_attempt
from .device_checks import is_callers_choice, is_only_traced, lacks_gpu, tested_class, tested_device
from .plain_attributes import PlainAttributes
from .stand_ins import is_stand_in, may_be_no_tensor

_CHAIN_LIMIT = 200

Origin = MadeOnCpu | BatchDrawn | Stored


@dataclass
class UnmovedTensor:
    """One root cause. `origin` is a `Stored` for a plain attribute of a module."""

    origin: Origin
    meetings: list[DevicesMet] = field(default_factory=list)
    chain: set[Tensor] = field(default_factory=set)
    """The CPU tensors that lie between the origin and the meetings."""

    @property
    def supposed(self) -> bool:
        return all(meeting.supposed for meeting in self.meetings)


def find_unmoved(trace: Trace) -> list[UnmovedTensor]:
    """Use through `trace.shared`."""
    meetings = trace.all(DevicesMet)
    if not meetings:
        return []
    search = _Search(trace)
    found: dict[ast.AST, UnmovedTensor] = {}
    for meeting in meetings:
        for origin, chain in search.origins(meeting):
            unmoved = found.setdefault(origin.site.node, UnmovedTensor(origin))
            # A helper that `forward` shares with other methods is `forward`'s all the same.
            is_in_forward, was_in_forward = (
                getattr(each, "in_forward", False) for each in (origin, unmoved.origin)
            )
            if was_in_forward and not is_in_forward:
                continue
            if (unmoved.supposed and not meeting.supposed) or is_in_forward > was_in_forward:
                unmoved = found[origin.site.node] = UnmovedTensor(origin)
            if meeting.supposed == unmoved.supposed or not unmoved.meetings:
                unmoved.chain |= chain
                if all(_route(meeting) != _route(other) for other in unmoved.meetings):
                    unmoved.meetings.append(meeting)
    return list(found.values())


def _route(meeting: DevicesMet) -> tuple[ast.AST, ast.AST]:
    return meeting.site.node, entry_of(meeting).node


def outermost(call: ModuleCalled) -> ModuleCalled:
    while call.outer is not None:
        call = call.outer
    return call


def entry_of(meeting: DevicesMet) -> Site:
    """The call of a module through which a meeting was reached, or else the meeting itself."""
    return outermost(meeting.forward).site if meeting.forward else meeting.site


def module_moves(trace: Trace, meeting: DevicesMet, module: Module | None) -> list[Related]:
    """The last move that took a module to a GPU before a meeting, if there is one."""
    for move in reversed(trace.before(meeting, ModuleMoved)):
        if module is not None and on_gpu(move.after) and move.module.holds(module, meeting.index):
            return [Related(move.site, "the module is moved here")]
    return []


def how_it_moved(trace: Trace, meeting: DevicesMet) -> list[Related]:
    """What put the other side of a meeting on a GPU: the move of its module, or else its own."""
    module = meeting.operation.module or (meeting.forward.module if meeting.forward else None)
    if moves := module_moves(trace, meeting, module):
        return moves
    moved = meeting.moved
    while moved is not None and moved.origin is not None:
        inputs = [operand.tensor for operand in moved.origin.operands if on_gpu(operand.tensor.places)]
        if not inputs:
            placed_by_hand = moved.origin.module is None and on_gpu(moved.places)
            return [Related(moved.origin.site, "the other tensor is placed here")] if placed_by_hand else []
        moved = inputs[0]
    return []


class _Search:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.sources: dict[Tensor, MadeOnCpu | BatchDrawn] = {}
        self.sources.update((event.tensor, event) for event in trace.all(MadeOnCpu))
        self.sources.update((event.tensor, event) for event in trace.all(BatchDrawn))
        self.uses = trace.shared(module_use.Uses)
        self.called = {call.module for call in trace.all(ModuleCalled)}
        self.called_classes = {
            call.module.value.cls
            for call in trace.all(ModuleCalled)
            if call.run.kind in ("module", "function") and not call.is_smoke_test and not self._is_trial(call)
        }
        self.repacked = {event.tensor for event in trace.all(Repacked)}
        self.moves: dict[Tensor, list[TensorMoved]] = defaultdict(list)
        for move in trace.all(TensorMoved, hypothetical=True):
            self.moves[move.tensor].append(move)
        self.placed = {move.result for move in trace.all(TensorMoved)}
        put_back = (event.holder for event in trace.all(Stored) if event.value.role in self.placed)
        self.refilled = {holder.role for holder in put_back if holder and holder.role in self.repacked}
        """Lists in a batch whose items were moved one by one, or the entries of those items."""
        self.refilled |= {whole for item in self.refilled for whole in _list_around(item)}
        self.attributes = PlainAttributes(trace)

    def _is_trial(self, call: ModuleCalled) -> bool:
        """The main block of a file of models runs one and drops the result, to show that the shapes fit."""
        site = outermost(call).site
        is_in_main_block = site.function is None and has_main_guard(site.source)
        return is_in_main_block and site.is_statement

    def origins(self, meeting: DevicesMet) -> list[tuple[Origin, set[Tensor]]]:
        if meeting.takes_scalars and not least_rank(meeting.left):
            return []
        if meeting.supposed and self._is_used_here(meeting):
            return []
        if (
            meeting.moved
            and not meeting.supposed
            and is_callers_choice(self.trace, meeting, meeting.moved.places)
        ):
            return []
        found: list[tuple[Origin, Guard]] = []
        chain: set[Tensor] = set()
        pending = [(meeting.left, meeting.left_when)]
        while pending and len(chain) < _CHAIN_LIMIT:
            tensor, guard = pending.pop()
            if tensor in chain or tensor.is_parameter:
                continue
            chain.add(tensor)
            if self._meant_to_move(tensor, meeting):
                return []
            origin = self._holding(tensor, meeting) or self.sources.get(tensor)
            if origin is not None:
                found.append((origin, guard))
            elif tensor.placed_like is not None:
                pending.append((tensor.placed_like, guard))
            elif tensor.origin is not None and tensor.module is None:
                pending += self._inputs(tensor.origin, guard)
        proven = [origin for origin, guard in found if self._is_proven(origin, guard, meeting, chain)]
        return [(origin, chain) for origin in proven]

    def _inputs(self, operation: Operation, guard: Guard) -> list[tuple[Tensor, Guard]]:
        if operation.result in self.placed:
            return [(tensor, guard) for tensor in self._followed(operation)]
        if operation.module is not None and (
            operation.opaque or operation.module.layer in layers.WITH_WEIGHTS
        ):
            return []  # it is that module which was left behind
        return [
            (operand.tensor, guard & operand.guard)
            for operand in operation.operands
            if operand.slot != "index"
            and left_on_cpu(operand.tensor.places)
            and (operation.name not in mixing.TAKING_CPU_SCALARS or least_rank(operand.tensor))
            and not (operation.name in ("part", "getitem") and operand.tensor in self.repacked)
        ]

    def _followed(self, move: Operation) -> list[Tensor]:
        """The script chose the place of what it moved, unless that is `other.device`."""
        match move.site.node:
            case ast.Call(args=[ast.Attribute(other, "device")]):
                made = (
                    self.sources.get(each.role)
                    for each in self.trace.values_anywhere(other)
                    if isinstance(each.role, Tensor)
                )
                return [
                    each.tensor
                    for each in made
                    if each is not None and each.run is move.run and each.precedes(move)
                ][-1:]
        return []

    def _meant_to_move(self, tensor: Tensor, meeting: DevicesMet) -> bool:
        """A conditional move may be tied to the module's. One whose result is dropped is another bug."""
        return any(
            move.index < meeting.index
            and (not meeting.guard.implies(move.guard) or move.site.is_statement or move.run.hypothetical)
            for move in self.moves.get(tensor, ())
        )

    def _holding(self, tensor: Tensor, meeting: DevicesMet) -> Stored | None:
        """The assignment that made it a plain attribute, unless that is part of a `forward`."""
        source = self.sources.get(tensor)
        if tensor.is_data or (isinstance(source, MadeOnCpu) and source.in_forward):
            return None
        for stored in self.attributes.held.get(tensor.value, ()):
            if stored.precedes(meeting) and self.uses.call_around(stored) is None:
                return stored
        return None

    def _is_used_here(self, meeting: DevicesMet) -> bool:
        """A file that builds a module and calls it has shown where the module runs."""
        cls = meeting.run.instance.cls if meeting.run.instance else None
        return cls in self.called_classes

    def _is_proven(self, origin: Origin, guard: Guard, meeting: DevicesMet, chain: set[Tensor]) -> bool:
        if not self.refilled.isdisjoint(chain):
            return False
        if isinstance(origin, MadeOnCpu) and (
            is_stand_in(origin, meeting)
            or is_only_traced(origin.guard)
            or tested_class(origin.guard)  # nothing shows that it is ever given an array
        ):
            return False
        if isinstance(origin, BatchDrawn) and origin.loader.places[0][1] is AS_LOADED:
            # Moving one part of a batch shows that the dataset did not.
            if not any(part.value.owner is origin.tensor.value and part not in chain for part in self.moves):
                return False
        elif isinstance(origin, Stored) and (
            self.attributes.may_follow(origin, meeting.supposed)
            or self.attributes.is_replaced(origin, meeting)
        ):
            return False
        path = origin.guard & meeting.guard
        if meeting.surely_gpu:
            # What counts then is a test that only chose where to make it: `cuda.FloatTensor if gpus else`.
            mover = meeting.moved.origin if meeting.moved else None
            path = origin.guard.sometimes(mover.guard.atoms) if mover else TRUE
        if tested_device(path & guard, meeting.moved_when) or is_attempt(meeting.site):
            return False
        if meeting.supposed and tested_device(origin.guard, TRUE):
            return False  # the script chose the CPU, and only we suppose a GPU
        if lacks_gpu(origin.guard & guard & meeting.guard) or self._misses_wrapper(meeting):
            return False
        is_batch = isinstance(origin, BatchDrawn)
        if may_be_no_tensor(chain, guard, meeting, is_batch):
            return False
        if meeting.forward is not None and has_name(self.trace.source, "register_forward_pre_hook"):
            return False  # a hook may move the inputs
        # A wrapper moves the batch, and a run without one has raised at `model.module` by now.
        ended = self.trace.before(meeting, BareUnwrapped) if is_batch else ()
        return self.trace.proves(origin, guard, _by_any_layer(meeting), meeting, unless=ended)

    def _misses_wrapper(self, meeting: DevicesMet) -> bool:
        """A wrapped part that `forward` never calls was meant for another model, which it feeds itself."""
        return meeting.forward is not None and any(
            link.child.inner is not None and link.child not in self.called and link.guard & meeting.guard
            for link in outermost(meeting.forward).module.children
        )


def _list_around(item: Tensor) -> list[Tensor]:
    """What it is any item of. Another loop over that gets the same items, which we take for new ones."""
    match item.value.owner, item.value.key:
        case Object(role=Tensor() as whole), (Object(),):
            return [whole]
    return []


def _by_any_layer(meeting: DevicesMet) -> Guard:
    """What `self.layers[i](x)` gives follows the module, though we cannot tell which layer it is."""
    picks = frozenset(atom for atom in meeting.moved_when.atoms if _picks_a_layer(atom))
    return meeting.moved_when.sometimes(picks) if meeting.supposed else meeting.moved_when


def _picks_a_layer(atom: Atom) -> bool:
    source = atom.source if isinstance(atom.origin, ast.Subscript) else None
    user = source.parent(atom.origin) if source and atom.origin else None
    return isinstance(user, ast.Call) and user.func is atom.origin
