"""Evaluations of a model whose layers are out of sight, where the script shows that the mode matters."""

from torchlint.api import External, Module, ModuleCalled, Site, Trace, clues, guesses

from ..shared import layer_kinds, module_use
from . import evaluations, looped_data, train_mode_uses


def telling_switch(trace: Trace, call: ModuleCalled) -> Site | None:
    """The `train()` that the evaluation runs under. Who writes one takes the mode to matter."""
    changes = trace.shared(module_use.Uses).mode_changes(call)
    if not changes or not _hides_layers(trace, call):
        return None
    if train_mode_uses.is_switched_back(trace, call):
        is_left_on = not call.guard.meets(call.grad_enabled) or _is_plainly_an_evaluation(call)
    else:
        is_left_on = _is_plainly_an_evaluation(call) and evaluations.follows_training(trace, call)
    return changes[0].site if is_left_on and trace.proves(call.in_train_mode, call) else None


def _is_plainly_an_evaluation(call: ModuleCalled) -> bool:
    iterables = [each.loop.iterable for each in call.iterations]
    if call.guard.meets(call.grad_enabled):
        is_scoring = guesses.ONLY_SCORES.fits(getattr(call.site.function, "name", ""))
        given = (
            clue for each in getattr(call.site.node, "args", ()) for clue in clues(call.site.source, each)
        )
        return (
            is_scoring or any(map(looped_data.is_held_out, iterables)) or guesses.EVALUATION_DATA.fits(*given)
        )
    names = (getattr(frame.function, "name", "") for frame in call.site.stack())
    loops_itself = call.iteration is not None and call.iteration.loop.site.function is call.site.function
    purpose = guesses.EVALUATING_FUNCTION if loops_itself else guesses.ONLY_SCORES
    return any(map(looped_data.is_loader, iterables)) or purpose.fits(*names)


def _hides_layers(trace: Trace, call: ModuleCalled) -> bool:
    model = call.module.unwrapped()
    if _is_unseen(model):
        return _is_of_the_project(model)
    inside = trace.shared(module_use.Uses).within(call)
    return any(
        _is_unseen(each.module) and _is_a_network(each.module) and trace.possible(each.in_train_mode, each)
        for each in inside
        if isinstance(each, ModuleCalled)
    )


def _is_unseen(module: Module) -> bool:
    """A library's known model is left to the coverage report: the script may be written for another one."""
    return module.opaque and module.value.cls is None and not (module.copy_of or module.is_from_library)


def _is_of_the_project(model: Module) -> bool:
    made = model.value.call
    return made is None or not isinstance(made.callee, External) or guesses.NETWORK.fits(made.name)


def _is_a_network(part: Module) -> bool:
    """As opposed to one layer, such as a graph convolution."""
    made = part.value.call
    if layer_kinds.is_library_layer(part):
        return made is not None and guesses.NETWORK.fits(made.name)
    return not part.stands_for and guesses.NETWORK.fits(part.value.hint)
