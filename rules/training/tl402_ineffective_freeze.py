import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from torchlint.api import (
    Finding,
    Fix,
    GradFlagSet,
    MemberSet,
    Module,
    ModuleCalled,
    Object,
    Operation,
    Related,
    Site,
    StateDict,
    Tensor,
    Trace,
    Value,
    calls,
    edits,
    finding_at,
    guesses,
    is_tested_for,
    mentions,
    rule,
)

from ..shared.layer_kinds import has_own_weights

_FLAG = "requires_grad"
_METHOD_SINCE = (1, 2, 0)
_ON_MODULE = "setting `{0}` on a module changes none of its parameters; call `requires_grad_()` on it"


@rule("TL402", "ineffective-freeze", "error")
def check(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    for statement in source.nodes(ast.Assign):
        for target in statement.targets:
            if isinstance(target, ast.Attribute) and _reads_like_flag(target.attr):
                yield from _assignment(trace, target, statement)
    yield from _set_by_name(trace)
    yield from _copies(trace)
    for event in trace.all(MemberSet):
        helper = event.name == _FLAG and event.site.source is not source and event.site.within(source)
        if helper and _freezes_argument(event) and not _already_right(trace, event.module, False):
            yield from finding_at(
                trace, helper, _ON_MODULE.format(_FLAG), [Related(event.site, "it is set here")]
            )


def _set_by_name(trace: Trace) -> Iterator[Finding]:
    for call in trace.source.calls_to(["setattr"]):
        match call:
            case ast.Call(ast.Name("setattr"), [holder, ast.Constant(str(name)), flag]) if _reads_like_flag(
                name
            ):
                target = ast.Attribute(holder, name)
                if message := _mistake(trace, target, calls.literal(flag)):
                    yield Finding(Site(trace.source, call), message)


def _freezes_argument(event: MemberSet) -> bool:
    """Whether a helper in another file, written for tensors, was handed a module."""
    call, statement = event.site.caller, event.site.statement
    direct = call is not None and call.source is not event.site.source and event.module.confirmed
    holder = getattr(event.site.node, "value", None)
    plain = isinstance(holder, ast.Name) and holder.id != "self"
    return direct and plain and isinstance(statement, ast.Assign) and calls.literal(statement.value) is False


@lru_cache(maxsize=4096)
def _reads_like_flag(name: str) -> bool:
    letters = name.lower().replace("_", "")
    return letters == "trainable" or (
        letters.startswith("re")
        and SequenceMatcher(None, letters, "requiresgrad").ratio() >= 0.82
        and not letters.endswith("sync")
    )


def _mistake(trace: Trace, target: ast.Attribute, wanted: object) -> str | None:
    """The message, if setting this attribute does nothing."""
    holders = trace.values(target.value)
    if not holders or _is_read(trace, target, holders):
        return None
    if target.attr == "trainable":  # Keras's flag, and a name that scripts use for their own ends
        on_parameters = all(isinstance(h.role, Tensor) and h.role.is_parameter for h in holders)
        if (
            wanted is not False
            or not on_parameters
            or any(_FLAG in word for word in mentions(trace.source).words)
        ):
            return None
    modules = [module for holder in holders if (module := _module(trace, holder))]
    if len(modules) == len(holders):
        is_setting = getattr(target.value, "id", "") == "self" and wanted is not False
        harmless = is_setting or all(_already_right(trace, module, wanted) for module in modules)
        return None if harmless else _ON_MODULE.format(target.attr)
    if target.attr != _FLAG and any(
        _is_tensor(h) and not _needs_no_change(trace, h, wanted) for h in holders
    ):
        return f"`{target.attr}` is not torch's flag, so this changes nothing; set `{_FLAG}`"
    return None


def _assignment(trace: Trace, target: ast.Attribute, statement: ast.Assign) -> Iterator[Finding]:
    message = _mistake(trace, target, calls.literal(statement.value))
    if message is None:
        return
    parts, fix = {"it": target.value}, None
    if not all(_module(trace, holder) for holder in trace.values(target.value)):
        fix = Fix("Correct the spelling", [edits.Replace(target, "$it.requires_grad", parts)])
    elif (
        len(statement.targets) == 1
        and trace.target >= _METHOD_SINCE
        and getattr(target.value, "id", "") != "self"
    ):
        edit = edits.Replace(statement, "$it.requires_grad_($flag)", {**parts, "flag": statement.value})
        fix = Fix("Call `requires_grad_`", [edit])
    yield Finding(Site(trace.source, target), message, fix=fix)


def _needs_no_change(trace: Trace, value: Value, wanted: object) -> bool:
    tensor = value.role
    if not isinstance(tensor, Tensor):
        return False
    if wanted is False:
        given = tensor.origin.operands if tensor.origin and not tensor.is_parameter else []
        return not ~tensor.lacks_grad or (bool(given) and not any(~each.lacks_grad for each in given))
    owner = tensor.stands_for or tensor.module
    return wanted is True and owner is not None and _already_right(trace, owner, wanted)


def _module(trace: Trace, value: Value) -> Module | None:
    if is_tested_for(value, "torch.nn.Parameter", "torch.Tensor"):
        return None  # it is a module only on the other side of the test
    if isinstance(value.role, Module):
        return value.role
    if not isinstance(value, Object) or (isinstance(value.role, Tensor) and value.role.certain):
        return None
    if isinstance(value.latent, Module) and value.latent in trace.shared(_called):
        return value.latent
    whole = value.operands[0] if value.operator == "element" else value.owner
    if not isinstance(whole, Object):
        return None
    if not isinstance(value.key, str):  # an item of something like `model.features`
        return _module(trace, whole) if whole.role is None and whole.owner is not None else None
    if not guesses.LAYER.fits(value.key):
        return None
    outer = _module(trace, whole)
    return value.latent if outer and isinstance(value.latent, Module) else outer


def _called(trace: Trace) -> set[Module]:
    return {event.module for event in trace.all(ModuleCalled)}


def _is_tensor(value: Value) -> bool:
    if value.role is not None or not isinstance(value, Object):
        return isinstance(value.role, Tensor)
    is_argument = value.is_parameter and value.owner is None and value.cls is None
    if is_argument:
        return not guesses.MAY_BE_SETTINGS.fits(value.hint)
    return value.operator == "element" or value.key in ("weight", "bias")


def _is_read(trace: Trace, target: ast.Attribute, holders: list[Value]) -> bool:
    """Whether the script, or the module's class, makes its own use of the attribute."""
    if any(
        isinstance(holder, Object) and holder.cls and holder.cls.lookup(target.attr) for holder in holders
    ):
        return True
    reads = trace.shared(_flags_read)
    on_self = getattr(target.value, "id", "") == "self" and (target.attr, "self") in reads
    return on_self or any((target.attr, holder) in reads for holder in holders)


def _flags_read(trace: Trace) -> set[tuple[str, Value | str]]:
    reads: set[tuple[str, Value | str]] = set()
    for node in trace.source.nodes(ast.Attribute):
        if isinstance(node.ctx, ast.Load) and _reads_like_flag(node.attr):
            if isinstance(trace.source.parent(node), (ast.Call, ast.FormattedValue)):
                continue
            reads.update((node.attr, holder) for holder in trace.values(node.value))
            if getattr(node.value, "id", "") == "self":
                reads.add((node.attr, "self"))
    return reads


def _already_right(trace: Trace, module: Module, wanted: object) -> bool:
    """Whether the parameters are as the script wants them anyway."""
    whole = module.stands_for or module
    if not any(part.opaque or has_own_weights(part) for part in whole.subtree()):
        return True
    switches = [
        (event, owner)
        for event in trace.all(GradFlagSet)
        if (owner := event.module or (event.tensor and event.tensor.module)) and owner.overlaps(whole)
    ]
    if wanted is True:
        return not any(event.freezes for event, _ in switches) or any(
            event.unfreezes for event, _ in switches
        )
    return not any(event.unfreezes for event, _ in switches) and any(
        event.freezes
        and not event.partial
        and (event.tensor is None or owner is whole)
        and owner.holds(whole)
        for event, owner in switches
    )


def _copies(trace: Trace) -> Iterator[Finding]:
    for event in trace.all(GradFlagSet):
        tensor, statement = event.tensor, event.site.statement
        if tensor is None or event.unfreezes:
            continue
        if not (
            isinstance(event.site.node, ast.Attribute)
            or (isinstance(statement, ast.Expr) and statement.value is event.site.node)
        ):
            continue
        state, origin = tensor.value.owner, tensor.origin
        if state is not None and isinstance(state.role, StateDict) and state.call and not state.call.values():
            message = (
                "`state_dict()` gives detached tensors, so this freezes nothing; freeze `named_parameters()`"
            )
            related = [Related(state.call.site, "the detached tensors come from here")]
            yield from finding_at(
                trace, event.site, message, related, _from_parameters(trace, state.call.node)
            )
        elif origin and origin.name in ("data", "detach") and origin.site.statement is statement:
            yield from _alias(trace, event, origin)


def _alias(trace: Trace, event: GradFlagSet, origin: Operation) -> Iterator[Finding]:
    if not any(operand.tensor.is_parameter and operand.needs_grad for operand in origin.operands):
        return
    node, fix = origin.site.node, None
    alias = node.func if isinstance(node, ast.Call) else node
    if isinstance(alias, ast.Attribute) and isinstance(node, ast.expr):
        fix = Fix("Freeze the parameter itself", [edits.Replace(node, "$it", {"it": alias.value})])
    message = f"`{origin.site.code}` is a detached alias, so this freezes nothing; freeze the parameter"
    yield from finding_at(trace, event.site, message, fix=fix)


def _from_parameters(trace: Trace, call: ast.AST) -> Fix | None:
    view = trace.source.parent(call)
    loop = view and trace.source.parent(view)
    method = {"items": "named_parameters", "values": "parameters"}.get(getattr(view, "attr", ""))
    if (
        method
        and isinstance(loop, ast.Call)
        and isinstance(call, ast.Call)
        and isinstance(call.func, ast.Attribute)
    ):
        edit = edits.Replace(loop, f"$module.{method}()", {"module": call.func.value})
        return Fix("Loop over the parameters", [edit])
    return None
