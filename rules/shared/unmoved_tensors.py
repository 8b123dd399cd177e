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
    Class,
    DevicesMet,
    Guard,
    MadeOnCpu,
    Mapping,
    MemberSet,
    Module,
    ModuleCalled,
    ModuleMoved,
    Object,
    Operation,
    Related,
    Repacked,
    Sequence,
    Site,
    Source,
    Stored,
    Tensor,
    TensorMoved,
    Trace,
    Value,
    calls,
    clues,
    contents,
    guesses,
    has_main_guard,
    has_name,
    layers,
    least_rank,
    left_on_cpu,
    mentions,
    mixing,
    on_gpu,
    roles,
    same_code,
    tensor_api,
)

from . import module_use
from .attempts import is_attempt
from .device_checks import is_callers_choice, is_only_traced, lacks_gpu, tested_class, tested_device

_CHAIN_LIMIT = 200
_TEST_DEPTH = 3
_PRINTING = ("__repr__", "__str__", "extra_repr")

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
        self.held: dict[Value, list[Stored]] = defaultdict(list)
        self.set_on_others: set[object] = set()
        self.buffers = {
            (member.module.value, member.name): member
            for member in reversed(trace.all(MemberSet))
            if isinstance(member.site.node, ast.Call)
            and calls.last_name(member.site.node.func) == "register_buffer"
        }
        for stored in trace.all(Stored):
            module = stored.holder.role if stored.holder is not None else None
            if isinstance(module, Module) and module.stands_for is None and isinstance(stored.key, str):
                for _, item in contents(stored.value):
                    self.held[item].append(stored)
            elif stored.holder is not None and stored.holder.cls is None:
                self.set_on_others.add(stored.key)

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
        for stored in self.held.get(tensor.value, ()):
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
            _stands_for_none(origin, meeting)
            or _is_placeholder(origin, meeting)
            or _is_tested_default(origin, meeting)
            or is_only_traced(origin.guard)
            or tested_class(origin.guard)  # nothing shows that it is ever given an array
        ):
            return False
        if isinstance(origin, BatchDrawn) and origin.loader.places[0][1] is AS_LOADED:
            # Moving one part of a batch shows that the dataset did not.
            if not any(part.value.owner is origin.tensor.value and part not in chain for part in self.moves):
                return False
        elif isinstance(origin, Stored) and (
            self._may_follow(origin, meeting.supposed) or self._is_replaced(origin, meeting)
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
        kind_tests = [atom for atom in (guard & meeting.guard).atoms if _tests_kind(atom, chain)]
        if any(_moves_by_kind(atom, meeting) for atom in kind_tests):
            return False
        if meeting.forward is not None and has_name(self.trace.source, "register_forward_pre_hook"):
            return False  # a hook may move the inputs
        is_batch = isinstance(origin, BatchDrawn)
        if is_batch and any(_expects_text(atom) for atom in kind_tests):
            return False
        # A wrapper moves the batch, and a run without one has raised at `model.module` by now.
        ended = self.trace.before(meeting, BareUnwrapped) if is_batch else ()
        return self.trace.proves(origin, guard, _by_any_layer(meeting), meeting, unless=ended)

    def _misses_wrapper(self, meeting: DevicesMet) -> bool:
        """A wrapped part that `forward` never calls was meant for another model, which it feeds itself."""
        return meeting.forward is not None and any(
            link.child.inner is not None and link.child not in self.called and link.guard & meeting.guard
            for link in outermost(meeting.forward).module.children
        )

    def _is_replaced(self, stored: Stored, meeting: DevicesMet) -> bool:
        """A placeholder is replaced under some test, such as of its shape, before its first use."""
        return any(
            later.holder is stored.holder
            and later.key == stored.key
            and later.site.node is not stored.site.node
            and not _is_cast(getattr(later.site.statement, "value", None), stored.key)
            and self.trace.possible(later, stored)
            for later in self.trace.between(stored, meeting, Stored)
        )

    def _is_shared_and_filled(self, stored: Stored) -> bool:
        """A container of placeholders that another class holds under the same name, and writes to."""
        source = stored.site.source
        around = set(source.ancestors(stored.site.node))
        return any(
            isinstance(node.ctx, ast.Store)
            and stored.key in clues(source, node.value)
            and any(
                isinstance(outer, ast.ClassDef) and outer not in around for outer in source.ancestors(node)
            )
            for node in source.nodes(ast.Subscript)
        )

    def _is_a_buffer(self, stored: Stored) -> bool:
        """What a constructor leaves as a plain attribute, no other method can register."""
        assert stored.holder is not None
        first = self.buffers.get((stored.holder, str(stored.key)))
        return first is not None and not (stored.run.kind == "class" and first.run.kind == "method")

    def _may_follow(self, stored: Stored, supposed: bool) -> bool:
        """Whether code that we did not see run may bring the attribute along."""
        assert stored.holder is not None
        if stored.key in self.set_on_others or self._is_a_buffer(stored):
            return True
        if isinstance(stored.value, (Sequence, Mapping)) and self._is_shared_and_filled(stored):
            return True
        classes: list[Class] = stored.holder.cls.mro if stored.holder.cls is not None else []
        for cls in classes:
            source = cls.scope.unit.source
            for member in cls.definition.body if source is not None else ():
                assert source is not None
                found = mentions(source, member)
                name = getattr(member, "name", "")
                if name in _PRINTING or (name == "__init__" and "__dict__" not in found.names):
                    continue
                if (
                    "_apply" in found.definitions
                    or "__dict__" in found.names
                    or found.callees & {"setattr", "vars"}
                ):
                    return True
                if (
                    stored.key in found.attributes
                    and (supposed or _mentions_a_move(source, member))
                    and any(_replaces(source, node, stored) for node in ast.walk(member))
                ):
                    return True
        return False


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


def _stands_for_none(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """Nothing computes with `torch.empty(0)` on any device. It can only be joined to something."""
    match made.site.node, meeting.site.node:
        case _, ast.Call(joiner) if calls.last_name(joiner) in tensor_api.JOINING:
            return False
        case ast.Call(args=[ast.Constant(0), *_] | [ast.Tuple([ast.Constant(0), *_]), *_]), _:
            return made.name in ("empty", "zeros")
    return False


def _is_placeholder(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """A constructor's attribute that another method, which callers may run first, sets on the device."""
    statement, instance = made.site.statement, meeting.run.instance
    if made.run is meeting.run or instance is None or not isinstance(statement, ast.Assign):
        return False
    target, source = statement.targets[0], made.site.source
    return any(isinstance(node, ast.Attribute) for node in ast.walk(target)) and any(
        other is not statement
        and same_code(other.targets[0], target)
        and _mentions_a_move(source, other.value)
        for other in source.nodes(ast.Assign)
    )


def _is_tested_default(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """A default such as `shift=torch.zeros(1)` that a test of its values tells from a real argument."""
    if not isinstance(made.site.source.parent(made.site.node), ast.arguments):
        return False
    tested = [getattr(atom.subject, "role", None) for atom in meeting.guard.atoms]
    for _ in range(_TEST_DEPTH):
        origins = (each.origin for each in tested if isinstance(each, Tensor) and each.origin)
        tested = [operand.tensor for origin in origins for operand in origin.operands]
        if made.tensor in tested:
            return True
    return False


def _tests_kind(atom: Atom, chain: set[Tensor]) -> bool:
    """Whether it is an `isinstance` of one of these tensors."""
    return (
        getattr(atom.subject, "role", None) in chain
        and isinstance(atom.origin, ast.Call)
        and calls.last_name(atom.origin.func) == "isinstance"
    )


def _moves_by_kind(atom: Atom, meeting: DevicesMet) -> bool:
    """`if isinstance(images, list):` moves what may well be a list, though we lose it among the items."""
    assert atom.origin is not None
    sources = {frame.source for frame in meeting.site.stack()}
    source = next((source for source in sources if source.parent(atom.origin)), None)
    if source is None or not isinstance(branch := source.statement(atom.origin), ast.If):
        return False
    return any(_mentions_a_move(source, line) for line in branch.body)


def _expects_text(atom: Atom) -> bool:
    """The script asks whether this part of a batch is a list of strings, so it may well be no tensor."""
    assert atom.origin is not None
    if (source := atom.source) is None:
        return False
    asking = source.enclosing_function(atom.origin) or source.statement(atom.origin)
    tests = (each for each in ast.walk(asking) if isinstance(each, (ast.Compare, ast.Call)))
    return any(map(_asks_for_a_string, tests))


def _asks_for_a_string(test: ast.Compare | ast.Call) -> bool:
    match test:
        case ast.Call(ast.Name("isinstance"), [_, ast.Name("str")]) | ast.Compare(_, _, [ast.Name("str")]):
            return True
    return False


def _replaces(source: Source, node: ast.AST, stored: Stored) -> bool:
    """A running average is computed from its old value, which must be on the device already."""
    attribute = stored.key
    if not _assigns(node, attribute) or (isinstance(node, ast.Subscript) and roles(stored.value, Tensor)):
        return False
    value = getattr(source.parent(node), "value", None)
    is_update = isinstance(value, ast.BinOp) and attribute in mentions(source, value).attributes
    is_update = is_update or _is_cast(value, attribute) or _is_function_of_itself(value, attribute)
    return not is_update or _mentions_a_move(source, source.statement(node))


def _is_function_of_itself(value: ast.AST | None, attribute: object) -> bool:
    """As `F.normalize(self.centres, dim=1)`, whose other arguments are constants."""
    match value:
        case ast.Call(ast.Attribute(ast.Name("F" | "torch")), [ast.Attribute(attr=name), *rest], keywords):
            others = (*rest, *(each.value for each in keywords))
            return name == attribute and all(calls.literal(each) is not calls.NOT_LITERAL for each in others)
    return False


def _is_cast(value: ast.AST | None, attribute: object) -> bool:
    match value:
        case ast.Call(ast.Attribute(ast.Attribute(attr=name), "half" | "float" | "double" | "bfloat16")):
            return name == attribute
    return False


def _assigns(node: ast.AST, attribute: object) -> bool:
    """Whether it is a target that is this attribute, its `data` or one of its items."""
    if not isinstance(getattr(node, "ctx", None), ast.Store):
        return False
    while isinstance(node, ast.Subscript) or (
        isinstance(node, ast.Attribute) and node.attr == "data" != attribute
    ):
        node = node.value
    return isinstance(node, ast.Attribute) and node.attr == attribute


def _mentions_a_move(source: Source, node: ast.AST) -> bool:
    found = mentions(source, node)
    return guesses.MOVING_METHOD.fits(*found.callees) or guesses.PLACING.fits(*found.names)
