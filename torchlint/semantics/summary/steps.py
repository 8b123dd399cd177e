"""The calls of models, backward passes and optimizer steps, onto the tape."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torchlint.memory import optimizers, tape
from torchlint.memory.tape import Ref
from torchlint.model.core.events import Event
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import NONE, Call, Mapping, Object, Sequence, Value, constant, contents
from torchlint.model.torch.devices import CPU, UNKNOWN_PLACE
from torchlint.model.torch.optimizers import GradientsCleared, Optimizer, Stepped
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Shaped
from torchlint.model.torch.tensors import Backward
from torchlint.semantics.summary import layers, members, parallel
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import ModelUse, Recording, flag_of
from torchlint.semantics.tensors import autograd
from torchlint.semantics.training.optimizers import held_in
from torchlint.shapes import dtypes
from torchlint.shapes.forms import Form


class HopelessError(Exception):
    pass


def call_model(book: Recording, module: Module, call: Call, run: Callable[[], Value | None]) -> Value | None:
    """A call that no other module made."""
    model = members.outermost(module)
    tensors, gap = members.state_of(book, model)
    if not gap and not any(each.is_parameter for each in tensors):
        is_needed = not book.models and (model.value.cls is not None or model.layers is not None)
        if is_needed:
            book.bare_models.setdefault(model, _use(book, call))
        made = run()
        _need(book, made, call, lambda: model in book.models)
        return made
    is_first = model not in book.models
    if book.is_hopeless and (book.scenario.only_memory or module in book.outputs):
        return _skipped(book, call)
    if model is next(iter(book.models), model):
        _give_inputs(book, call, book.scenario.overrides_inputs)
    if is_first:
        book.models[model] = _use(book, call)
        _free_the_unreachable(book, model)
    book.uses_gpu |= is_placed(book, module)
    layers.settle_lazy(book, module, call)
    hold(book, model)
    if is_first:
        parallel.distribute(book, model)
    book.m.rounds += not book.s.grad_enabled
    made = run()
    hold(book, model)  # its lazy layers have their sizes now
    book.look_around()
    _need(book, made, call, lambda: True)
    is_sized = members.sizes_of(first_form(book, made)) is not None or type(made) not in (Object, Sequence)
    book.lost_an_output |= bool(gap) or (
        book.s.grad_enabled is TRUE and book.m.path is book.models[model].path and not is_sized
    )
    return made


def first_form(book: Recording, made: Value | None) -> Form:
    forms = (book.form_of(each) for _, each in contents(made or NONE))
    return next((each for each in forms if type(each) is Form), Form())


def _skipped(book: Recording, call: Call) -> Value:
    if book.scenario.only_memory:
        raise HopelessError
    return Object(call.node)


def _need(book: Recording, made: Value | None, call: Call, counts: Callable[[], bool]) -> None:
    given = [
        each for _, each in contents(made or Object()) if type(each.role) is Tensor or type(made) is Object
    ]
    refs, mode = [book.ref(each, call.site) for each in given[:1]], book.mode()

    def entry(pick: Callable[[Any], Any]) -> tape.Need:
        # A script that trains may also evaluate, on data of a size that does not matter here.
        return tape.Need(refs if counts() and (mode(pick).grad_enabled or not book.last_backward) else ())

    book.write(entry, refs)


def _free_the_unreachable(book: Recording, current: Module) -> None:
    """As the model of the last fold, or of the last trial."""
    alive = {each.role for each in book.look_around()} | {current}
    kept = {ref for module in alive if type(module) is Module for ref in book.held.get(module, ())}
    gone = [
        ref
        for module in list(book.held)
        if module not in alive
        for ref in book.held.pop(module)
        if ref not in kept
    ]
    if gone:
        book.write(lambda _: tape.Free(gone))


def _use(book: Recording, call: Call) -> ModelUse:
    return ModelUse(
        call.site, book.m.path, [form for form in map(book.form_of, call.values()) if type(form) is Form]
    )


def is_placed(book: Recording, module: Module) -> bool:
    return any(place not in (CPU, UNKNOWN_PLACE) for _, place in module.place.options(book.m.path))


def _give_inputs(book: Recording, call: Call, overrides: bool) -> None:
    plain = (each for each in call.values() if type(each) is Object and not each.builtin)
    candidates = [each for each in plain if each.role is None or type(each.role) is Tensor]
    unknown = [each for each in candidates if overrides or members.sizes_of(book.form_of(each)) is None]
    fresh = [each for each in unknown if each not in book.computed]
    for value, form in zip(fresh, book.scenario.inputs, strict=False):
        old = book.known.get(value)
        dtype = form.dtype or (old.form.dtype if old and type(old.form) is Form else "")
        if book.scenario.batch and form.dims[0] == book.scenario.batch[0]:
            form = form.shaped((book.scenario.batch[1], *form.dims[1:]))
        autograd.new_tensor(call.site, value).certain = True
        book.refs.pop(value, None)
        book.note(value, Shaped(form.typed(dtype)), call.site)
        book.took_inputs = True


def hold(book: Recording, model: Module) -> None:
    weights = {}
    for tensor, (_, holder) in members.state_of(book, model)[0].items():
        ref, dtype = book.ref(tensor.value, members.site_of(book, holder)), book.weights.get(holder, "")
        if ref not in book.held[holder] and members.sizes_of(ref.form) is not None:
            book.held[holder].add(ref)
            book.flags.pop(ref, None)
            weights[ref] = dtype if dtype in dtypes.FLOATS and dtype != dtypes.FLOATING else ref.form.dtype
    if weights:
        book.write(lambda _: tape.Hold(weights), weights, everywhere=True)


def note_event(book: Recording, event: Event) -> None:
    """Its handler may still narrow its guard, so that is read last."""
    if type(event) is Backward and not event.assumed:
        book.m.rounds += 1
        book.last_backward = event.guard
    if book.is_hopeless:
        return
    if type(event) is Backward and not event.assumed:
        _backward(book, event)
    elif type(event) is Stepped:
        _step(book, event)
    elif type(event) is GradientsCleared:
        _clear(book, event)


def _backward(book: Recording, event: Backward) -> None:
    for value in book.look_around():
        module = value.role
        if type(module) is not Module or not module.confirmed or module.inner is not None:
            continue
        if members.outermost(module) is not module:
            continue
        if module not in book.models and (not book.uses_gpu or is_placed(book, module)):  # as an EMA copy
            book.doubts_of_memory += filter(None, [members.state_of(book, module)[1]])
            hold(book, module)
    book.look_around()
    roots = [(each.guard, book.ref(each.tensor.value, event.site)) for each in event.roots]
    flags, keeps, mode = [flag_of(guard) for guard, _ in roots], flag_of(event.retains_graph), book.mode()
    reason = Reason(event.site, f"the graph of `{event.site.code}` was not followed")

    def entry(pick: Callable[[Any], Any]) -> tape.Derive:
        is_plain = event.accumulates and event.inputs is None
        chosen = [ref for flag, (_, ref) in zip(flags, roots, strict=True) if is_plain and pick(flag)]
        return tape.Derive(chosen, pick(keeps), mode(pick), reason)

    book.write(entry, [ref for _, ref in roots])


def _refs(book: Recording, tensors: Iterable[Tensor], event: Event) -> list[Ref]:
    return [book.ref(each.value, event.site) for each in tensors]


def _step(book: Recording, event: Stepped) -> None:
    optimizer, site = event.optimizer, event.site
    built = optimizer.built
    if built is None or optimizer.kind not in optimizers.KINDS or optimizer.value.cls is not None:
        where = built.site if built else site
        book.doubts_of_memory.append(
            Reason(where, f"what the optimizer of `{where.code}` keeps is not described")
        )
        return
    if not optimizer.complete or any(each.tensor.stands_for for each in optimizer.held):
        book.doubts_of_memory.append(Reason(built.site, "it is not known which parameters the optimizer has"))
        return
    given = built.argument
    listed = [each for _, each in given.items if type(each) is Mapping] if type(given) is Sequence else []
    groups = [[held.tensor for held in held_in(book.s, each)[0]] for each in listed]
    grouped = {tensor for group in groups for tensor in group}
    groups.append([each.tensor for each in optimizer.held if each.tensor not in grouped])
    refs, options = [_refs(book, group, event) for group in groups], book.built(optimizer.value)
    book.look_around()
    book.write(
        lambda pick: tape.Update(optimizer, pick(options), refs), (ref for group in refs for ref in group)
    )


def _clear(book: Recording, event: GradientsCleared) -> None:
    owner, call = event.owner, book.calls[-1] if book.calls else None
    if type(owner) is Tensor:
        tensors = [] if call and call.name in ("zero_", "fill_") else [owner]
    elif call and call.name == "zero_grad" and constant(call.get(0, "set_to_none"), True) is False:
        tensors = []
    elif type(owner) is Module:
        tensors = list(members.state_of(book, owner)[0])
    else:
        tensors = [each.tensor for each in owner.held] if type(owner) is Optimizer else []
    refs = _refs(book, tensors, event)
    # Where only every n-th pass clears them, the worst pass starts with the gradients of the one before.
    book.write(
        lambda _: tape.Clear(
            () if book.accumulates or _is_periodic(event.guard, book.last_backward) else refs
        )
    )


def _is_periodic(guard: Guard, backward: Guard) -> bool:
    def counts(value: object) -> bool:
        return isinstance(value, Object) and (value.operator == "Mod" or any(map(counts, value.operands)))

    return any(counts(atom.subject) for atom in guard.atoms - backward.atoms)
