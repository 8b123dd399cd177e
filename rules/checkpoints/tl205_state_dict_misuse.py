import ast
from collections.abc import Iterator

from torchlint.api import (
    SEEN,
    AtomKind,
    Checkpoint,
    CheckpointFiles,
    CheckpointUsed,
    Finding,
    Fix,
    ModeSet,
    Module,
    ModuleCalled,
    ModuleMoved,
    Object,
    Optimizer,
    Parameters,
    Part,
    Proof,
    Related,
    Saved,
    Scaler,
    Scheduler,
    StateDict,
    StateLoaded,
    Trace,
    Value,
    calls,
    constant,
    edits,
    finding_at,
    guesses,
    raising,
    rule,
    same_code,
    written_at,
)

from ..shared.wrapper_checks import is_tested


@rule("TL205", "state-dict-misuse", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for save in trace.all(Saved):
        for part in save.parts:
            if _is_uncalled(part.value):
                yield from _uncalled(trace, save, part.value)
    for load in trace.all(StateLoaded):
        if _is_stateful(load.owner) and not any(atom.kind is AtomKind.UNLIKELY for atom in load.guard.atoms):
            for part in load.parts:
                if not part.keys and not is_tested(load.guard & part.guard, part.value):
                    yield from _wrong_argument(trace, load, part)
            yield from _result_as_model(trace, load)
    for use in trace.all(CheckpointUsed):
        if use.use in ("module", "moved"):
            yield from _state_as_model(trace, use)


def _is_stateful(value: Object) -> bool:
    """Whether its `state_dict` and `load_state_dict` are torch's own."""
    if value.cls is not None:
        return isinstance(value.role, Module) and value.cls.lookup("load_state_dict") is None
    if isinstance(value.role, (Module, Optimizer, Scheduler, Scaler)) or isinstance(value.latent, Module):
        return True
    built = value.call.name.rpartition(".")[2] if value.call else ""
    return value.role is None and guesses.STATEFUL.fits(value.hint or built)


def _before_copy(value: Value) -> Value:
    call = value.call if isinstance(value, Object) else None
    return call.args[0] if call is not None and call.name == "copy.deepcopy" and call.args else value


def _is_uncalled(value: Value) -> bool:
    value = _before_copy(value)
    if not isinstance(value, Object) or value.key != "state_dict" or value.owner is None:
        return False
    return value.role is None and _is_stateful(value.owner)


def _uncalled(trace: Trace, event: Saved | StateLoaded, method: Value) -> Iterator[Finding]:
    method = _before_copy(method)
    node = getattr(method, "node", None)
    written = [
        n for n in trace.source.nodes(ast.Attribute) if n.attr == "state_dict" and method in trace.values(n)
    ]
    node = next((n for n in written if event.site.node in trace.source.ancestors(n)), node)
    site, fix = event.site, None
    if isinstance(node, ast.Attribute) and site.source.parent(node) is not None:
        site = site.at(node)
        is_seen = isinstance(event, StateLoaded) and getattr(method, "owner", method).grade is SEEN
        proof = _refused(trace, event, node) if is_seen and isinstance(event, StateLoaded) else None
        fix = Fix("Call it", [edits.Replace(node, "$method()", {"method": node})], proof)
    message = "`state_dict` is not called, so this is the method and not the state; write `state_dict()`"
    yield from finding_at(trace, site, message, [Related(event.site, "it is used here")], fix)


def _refused(trace: Trace, load: StateLoaded, changed: ast.AST) -> Proof | None:
    """Where each run of this load is given something that is no state dict."""
    loads = [each for each in trace.all(StateLoaded) if each.site.node is load.site.node]
    is_torchs = all(each.owner.grade is SEEN and _is_stateful(each.owner) for each in loads)
    return raising.already_raises(trace, [changed], loads) if is_torchs else None


def _is_path(value: Value) -> bool:
    if not isinstance(value, Object):
        return isinstance(constant(value), str)
    if value.role is not None or value.cls is not None:
        return False
    if value.builtin == "str" or value.operator == "path":
        return True
    if value.call is not None and value.call.name in ("builtins.open", "io.BytesIO"):
        return True
    if value.operator == "Div":
        return isinstance(constant(value.operands[1]), str)
    return _is_from_command_line(value) or _is_named_like_path(value)


def _is_from_command_line(value: Value) -> bool:
    parsed = value.owner.call if isinstance(value, Object) and value.owner is not None else None
    return parsed is not None and parsed.name.endswith("parse_args")


def _is_named_like_path(value: Value) -> bool:
    if not isinstance(value, Object):
        return False
    return value.is_option and not value.operator and guesses.PATH.fits(value.hint)


def _kind(value: Value) -> object:
    return _is_path(value), type(value.role)


def _wrong_argument(trace: Trace, load: StateLoaded, part: Part) -> Iterator[Finding]:
    value, node = part.value, load.site.node
    argument = calls.argument(node, "state_dict", 0) if isinstance(node, ast.Call) else None
    only = argument is not None and len({_kind(given) for given in trace.values(argument)}) == 1

    def fix(title: str, code: str, is_seen: bool) -> Fix | None:
        return (
            Fix(
                title,
                [edits.Replace(argument, code, {"given": argument})],
                _refused(trace, load, argument) if is_seen else None,
            )
            if argument and only
            else None
        )

    if not trace.proves(part.guard & load.guard):
        return
    if (
        getattr(value, "is_parameter", False)
        and load.run.function
        and load.run.function.name == "load_state_dict"
    ):
        return  # by that method's contract it is given a state, whatever it calls it
    if _is_uncalled(value):
        yield from _uncalled(trace, load, value)
    elif _is_path(value) and (only or part.guard.implies(load.guard) or not part.guard.order):
        message = "`load_state_dict` takes a state dict, not a file; read it with `torch.load` first"
        read = fix(
            "Read the file",
            '${torch.load}($given, map_location="cpu")',
            value.grade is SEEN or _is_from_command_line(value),
        )
        yield from finding_at(trace, load.site, message, fix=read)
    elif isinstance(value.role, (Module, Optimizer)) and value.role.built is not None:
        message = "`load_state_dict` takes a state dict, not the object that has one; pass its `state_dict()`"
        yield from finding_at(
            trace, load.site, message, fix=fix("Pass its state", "$given.state_dict()", value.grade is SEEN)
        )
    elif isinstance(value.role, Parameters):
        message = "`load_state_dict` takes a state dict, not an iterator of parameters; pass `state_dict()`"
        yield from finding_at(trace, load.site, message)
    elif isinstance(value.role, Checkpoint):
        files = trace.shared(CheckpointFiles)
        written = (
            [] if files.is_edited(value, load) else written_at(files.writers(value.role.load), value.role)
        )
        if not written:
            return
        save = written[0][0]
        related = [Related(save.site, "it is saved here")]
        if all(isinstance(saved.value.role, Module) for _, saved in written):
            message = (
                "this file holds a whole module, which `load_state_dict` refuses; save its `state_dict()`"
            )
            yield from finding_at(trace, load.site, message, related, _save_state(save, written[0][1]))
        elif all(saved.value.role is None and not saved.shares for _, saved in written) and (
            key := _key_of_state(save, value.role, load)
        ):
            message = f"this is the whole checkpoint, and the state is under `{key!r}`; pass that entry"
            yield from finding_at(trace, load.site, message, related)


def _save_state(save: Saved, saved: Part) -> Fix | None:
    node = save.site.node
    if saved.keys or not isinstance(node, ast.Call) or not node.args:
        return None
    edit = edits.Replace(node.args[0], "$model.state_dict()", {"model": node.args[0]})
    return Fix("Save its state", [edit])


def _key_of_state(save: Saved, checkpoint: Checkpoint, load: StateLoaded) -> object:
    inner = [part for part in save.parts if part.shares and part.keys and part.keys[:-1] == checkpoint.keys]
    kind = type(load.owner.role)
    fitting = [part for part in inner if part.shares and type(part.shares.owner.role) is kind]
    return fitting[0].keys[-1] if fitting and kind in (Module, Optimizer) else None


def _result_is_refused(trace: Trace, load: StateLoaded) -> Proof | None:
    """The record of missing keys that a load gives has none of a module's methods."""
    uses: list[ModuleCalled | ModeSet | ModuleMoved] = [
        *trace.after(load, ModuleCalled),
        *trace.after(load, ModeSet),
        *trace.after(load, ModuleMoved),
    ]
    failures = [
        (load, use.guard)
        for use in uses
        if use.iteration is load.iteration
        and use.module.value is load.result
        and raising.surely_follows(trace, load, use)
    ]
    is_torchs = load.owner.grade is SEEN and _is_stateful(load.owner)
    return raising.already_raises(trace, [load.site.node], failures) if is_torchs else None


def _result_as_model(trace: Trace, load: StateLoaded) -> Iterator[Finding]:
    node, statement = load.site.node, load.site.statement
    if (
        load.result is load.owner
        or not isinstance(node, ast.Call)
        or not isinstance(node.func, ast.Attribute)
    ):
        return
    receiver = node.func.value
    assigned = isinstance(statement, ast.Assign) and statement.value is node and len(statement.targets) == 1
    target = statement.targets[0] if isinstance(statement, ast.Assign) and assigned else None
    replaces = target is not None and same_code(target, receiver)
    used = isinstance(load.result.role or load.result.latent, (Module, Optimizer))
    chained = calls.last_name(load.site.source.parent(node) or node) in ("eval", "train", "to", "cuda", "cpu")
    if not (replaces or used or chained):
        return
    fix = None
    proof = _result_is_refused(trace, load)
    if replaces:
        fix = Fix("Drop the assignment", [edits.Replace(statement, "$load", {"load": node})], proof)
    elif isinstance(target, ast.Name) and not any(
        isinstance(n, ast.Name) and n.id == target.id for n in ast.walk(node)
    ):
        split: list[edits.Edit] = [
            edits.Insert(statement, f"{target.id} = {edits.verbatim(load.site.source.code(receiver))}"),
            edits.Replace(receiver, target.id),
            edits.Replace(statement, "$load", {"load": node}),
        ]
        fix = (
            Fix("Keep the model, then load", split, proof) if receiver.lineno == receiver.end_lineno else None
        )
    message = (
        "`load_state_dict` loads in place and does not return the object; call it as a statement of its own"
    )
    yield from finding_at(trace, load.site, message, fix=fix)


def _state_as_model(trace: Trace, use: CheckpointUsed) -> Iterator[Finding]:
    checkpoint = use.checkpoint
    written = written_at(trace.shared(CheckpointFiles).writers(checkpoint.load), checkpoint)
    if not written or is_tested(use.guard, checkpoint.value):
        return
    if any(atom.kind is not AtomKind.FREE for atom in use.guard.atoms - checkpoint.load.guard.atoms):
        return  # a helper that loads anything may know what it has
    if all(isinstance(saved.value.role, StateDict) for _, saved in written):
        message = "this file holds a state dict, not a model; build the model and call `load_state_dict`"
        yield from finding_at(
            trace, checkpoint.load.site, message, [Related(written[0][0].site, "it is saved here")]
        )
