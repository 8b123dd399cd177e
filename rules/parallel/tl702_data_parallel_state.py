import ast
from collections.abc import Iterator
from itertools import takewhile

from torchlint.api import (
    AtomKind,
    Bound,
    Event,
    Finding,
    Function,
    Iterated,
    Mapping,
    MemberSet,
    Module,
    ModuleCalled,
    Operation,
    Parameters,
    Related,
    Replicated,
    Sequence,
    Site,
    Tensor,
    Trace,
    Write,
    alternatives,
    calls,
    constant,
    finding_at,
    form_of,
    layers,
    on_gpu,
    rule,
)

from ..shared.wrapper_checks import gpu_index

_CONVERSIONS = ("to", "cuda", "cpu", "type", "type_as", "float", "half", "detach", "contiguous")

Problem = tuple[Site, str, list[Related]]
Members = dict[tuple[Module, str], MemberSet]


@rule("TL702", "data-parallel-state", "error")
def check(trace: Trace) -> Iterator[Finding]:
    seen: set[tuple[Module, ast.AST]] = set()
    reported: set[tuple[Module, ast.AST]] = set()
    for event in trace.all(Replicated):
        wrapper = event.called.module
        if wrapper.built is None or (wrapper, event.site.node) in seen or not trace.proves(event):
            continue
        seen.add((wrapper, event.site.node))
        inside = set(wrapper.subtree())
        # A repeated block's constructor is walked when it is first needed, though it ran before the wrapping.
        within = [
            each for each in trace.events[event.index : event.called.end] if not _is_construction(each, event)
        ]
        members = {(m.module, m.name): m for m in trace.before(event, MemberSet) if m.module in inside}
        for site, message, related in (
            *_lost_writes(trace, event, within, inside, members),
            *_missing_parameters(trace, within, inside),
            *_original_layers(trace, within, members),
            *_pinned_tensors(trace, event, within, members),
        ):
            if (wrapper, site.node) not in reported:
                reported.add((wrapper, site.node))
                yield from finding_at(
                    trace, site, message, [*related, Related(wrapper.built.site, "wrapped here")]
                )


def _is_construction(event: Event, call: Replicated) -> bool:
    """In a constructor other than one that makes the call."""
    frames = takewhile(lambda frame: frame.node is not call.site.node, event.site.stack())
    return any(
        getattr(frame.function, "name", "") == "__init__"
        and not any(isinstance(outer, ast.Lambda) for outer in frame.source.ancestors(frame.node))
        for frame in frames
    )


def _lost_writes(
    trace: Trace, event: Replicated, within: list[Event], inside: set[Module], members: Members
) -> Iterator[Problem]:
    """Each replica is a shallow copy that lives for one call."""
    writes: dict[tuple[Module, str], MemberSet] = {}
    for write in within:
        if isinstance(write, MemberSet) and write.module in inside and _sets_state(write):
            writes.setdefault((write.module, write.name), write)
    # A call of the bare module makes no replicas, so what it sets is kept.
    if writes and any(
        call.outer is None
        and call.module in inside
        and call.module.inner is None
        and trace.possible(call, event)
        for call in trace.all(ModuleCalled)
        if call.run is event.run
    ):
        return
    for key, write in writes.items():
        if not trace.proves(write):
            continue
        lost = f"`{write.name}` is set on a `DataParallel` replica, which is dropped after the call"
        reader = _outside_reader(trace, write, inside)
        if reader is not None:
            related = [Related(Site(trace.source, reader), "it is read here")]
            yield write.site, f"{lost}, so the model never gets it; return it from `forward`", related
            continue
        is_reset = key in members and members[key].iteration in event.iterations
        if _builds_on_itself(write) and not is_reset:
            yield write.site, f"{lost}, so each call starts from the old value; update it outside", []
        elif event.iteration and not is_reset and _marks_initialisation(write, within):
            yield write.site, f"{lost}, so every call initialises again; do that before wrapping", []


def _mentions(node: ast.AST, name: str) -> bool:
    """As a value: `self.mean = torch.mean(x)` does not read the old one."""
    called = {n.func for n in ast.walk(node) if isinstance(n, ast.Call)}
    return any(
        isinstance(n, ast.Attribute) and n.attr == name and isinstance(n.ctx, ast.Load) and n not in called
        for n in ast.walk(node)
    )


def _sets_state(write: MemberSet) -> bool:
    """Moving an attribute to the replica's device is no new state."""
    value = getattr(write.site.statement, "value", None)
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
        return value.func.attr not in _CONVERSIONS or calls.last_name(value.func.value) != write.name
    return write.name.isidentifier()


def _builds_on_itself(write: MemberSet) -> bool:
    statement = write.site.statement
    if isinstance(statement, ast.AugAssign):
        return True
    parent = write.site.source.parent(statement)
    is_cache = isinstance(parent, ast.If) and _mentions(parent.test, write.name)
    value = statement.value if isinstance(statement, ast.Assign) else None
    return (
        value is not None
        and not is_cache
        and not isinstance(value, (ast.IfExp, ast.BoolOp))
        and _mentions(value, write.name)
    )


def _marks_initialisation(write: MemberSet, within: list[Event]) -> bool:
    """`if not self.ready:` around a write to the weights and `self.ready = True`."""
    branch = write.site.source.parent(write.site.statement)
    if not isinstance(constant(write.value), bool) or not isinstance(branch, ast.If):
        return False
    return _mentions(branch.test, write.name) and any(
        isinstance(event, Write)
        and _is_weight(event.tensor.storage)
        and any(branch in frame.source.ancestors(frame.node) for frame in event.site.stack())
        for event in within
    )


def _is_weight(tensor: Tensor) -> bool:
    origin = tensor.origin
    if origin is not None and origin.name == "data":
        return any(operand.tensor.is_parameter for operand in origin.operands)
    return tensor.is_parameter


def _outside_reader(trace: Trace, write: MemberSet, inside: set[Module]) -> ast.Attribute | None:
    """A read of the attribute, or a call of a method that reads it, from outside the replicated modules."""
    cls, source = write.module.value.cls, trace.source
    methods = {
        name
        for base in (cls.mro if cls else ())
        for name, (_, member, _) in base.scope.names.items()
        if isinstance(member, Function) and name != "forward" and _only_reads(member.definition, write.name)
    }
    replicated = {base.definition for part in inside if part.value.cls for base in part.value.cls.mro}
    forwards = {frame.node for frame in write.site.stack()}
    for node in source.nodes(ast.Attribute):
        if (node.attr == write.name or node.attr in methods) and isinstance(node.ctx, ast.Load):
            in_module = not replicated.isdisjoint(source.ancestors(node))
            if (
                not in_module
                and source.parent(node) not in forwards
                and write.module.value in trace.values(node.value)
            ):
                return node
    return None


def _only_reads(function: ast.AST, name: str) -> bool:
    contexts = {type(n.ctx) for n in ast.walk(function) if isinstance(n, ast.Attribute) and n.attr == name}
    return contexts == {ast.Load}


def _missing_parameters(trace: Trace, within: list[Event], inside: set[Module]) -> Iterator[Problem]:
    for event in within if trace.target >= (1, 5, 0) else ():
        if not isinstance(event, Iterated) or not isinstance(event.role, Parameters):
            continue
        tried = any(atom.kind is AtomKind.UNLIKELY for atom in event.guard.atoms)
        if event.role.module in inside and not tried and not _has_fallback(event) and trace.proves(event):
            outcome = "this loop sees none" if event.whole else "`next` raises `StopIteration`"
            message = f"`parameters()` is empty in a `DataParallel` replica, so {outcome}; name the weight"
            yield event.site, message, []


def _has_fallback(event: Iterated) -> bool:
    """`for weight in self.parameters(): return weight.dtype`, with another `return` for no weights."""
    loop, function = event.site.statement, event.site.function
    if not isinstance(loop, ast.For) or function is None or not isinstance(loop.body[0], ast.Return):
        return False
    return isinstance(last := function.body[-1], ast.Return) and last.value is not None


def _original_layers(trace: Trace, within: list[Event], members: Members) -> Iterator[Problem]:
    """Plain attributes are shared, so a layer that is reached through one is the original."""
    shared = [member for member in members.values() if _refers_to_original(member)]
    for call in within if shared else ():
        if not isinstance(call, ModuleCalled) or call.module.layer not in layers.WITH_WEIGHTS:
            continue
        for member in shared:
            if member.module.holds(call.module) and _leads_to(member, call) and trace.proves(member, call):
                message = (
                    f"replicas share `{member.name}`, so all use the original's layers on the first GPU; "
                    "look them up on `self` in `forward`"
                )
                yield member.site, message, [Related(call.site, "it is used here")]


def _refers_to_original(member: MemberSet) -> bool:
    value = member.value
    if isinstance(value, Function) and isinstance(value.definition, ast.Lambda):
        return any(getattr(node, "id", "") == "self" for node in ast.walk(value.definition.body))
    if isinstance(value, Bound):
        return member.module.value in value.args[:1]
    return isinstance(value, (Sequence, Mapping))


def _leads_to(member: MemberSet, call: ModuleCalled) -> bool:
    callees = [getattr(frame.node, "func", frame.node) for frame in call.site.stack()]
    if isinstance(member.value, (Function, Bound)):
        return member.name in ("forward", *map(calls.last_name, callees[1:]))
    if isinstance(callees[0], ast.Subscript):
        return calls.last_name(callees[0].value) == member.name
    loop = call.iteration.loop if call.iteration else None
    target = getattr(loop.site.node, "target", None) if loop and loop.iterable is member.value else None
    return isinstance(target, ast.Name) and calls.last_name(callees[0]) == target.id


def _pinned_tensors(
    trace: Trace, event: Replicated, within: list[Event], members: Members
) -> Iterator[Problem]:
    """A tensor or a device in a plain attribute stays the same GPU's in every replica."""
    pinned = {m.value.role: m for m in members.values() if _is_plain_gpu_tensor(m)}
    devices = {m.value: m for m in members.values() if _names_one_gpu(trace, m)}
    local = {value.role for value in event.inputs}
    for operation in within if pinned or devices else ():
        if not isinstance(operation, Operation):
            continue
        tensors = [operand.tensor for operand in operation.operands if operand.slot != "index"]
        member = next((pinned[tensor] for tensor in tensors if tensor in pinned), None)
        meets = any(tensor in local or tensor.is_parameter for tensor in tensors)
        call = operation.call
        target = call.get(0 if call.name == "to" else None, "device") if call else None
        if target in devices:
            pinned[operation.result] = devices[target]
        elif member is None and meets:
            local.add(operation.result)
        elif member and meets and operation.name not in _CONVERSIONS and trace.proves(member, operation):
            advice = "use the input's device" if member.value in devices else "register it as a buffer"
            message = (
                f"replicas share `{member.name}`, which stays on one GPU while they run on all; {advice}"
            )
            yield member.site, message, [Related(operation.site, "it meets a replica's tensor here")]


def _names_one_gpu(trace: Trace, member: MemberSet) -> bool:
    options = [option for _, option in alternatives(member.value)]
    return "device" in member.name and any(gpu_index(trace, option) is not None for option in options)


def _is_plain_gpu_tensor(member: MemberSet) -> bool:
    tensor = member.value.role
    if not isinstance(tensor, Tensor) or not tensor.certain or tensor.is_parameter or tensor.module:
        return False
    was_parameter = tensor.origin is not None and any(o.tensor.is_parameter for o in tensor.origin.operands)
    return form_of(tensor).rank != 0 and not was_parameter and bool(on_gpu(tensor.places))
