"""A method that makes one update, where the loop that calls it is not in view."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Class,
    Escaped,
    Event,
    Function,
    GradientsCleared,
    Object,
    Run,
    ScalerUpdated,
    Source,
    Stepped,
    Stored,
    UnseenCall,
    alternatives,
    calls_method,
    clues,
    guesses,
    mentions,
)

from .clearing import may_clear
from .step_intervals import interval_tests
from .updates import Updates, is_unseen, may_use_scaler

_WHOLE_UPDATES = {
    "training_step": {"LightningModule"},
    "run_step": {"TrainerBase", "SimpleTrainer", "AMPTrainer", "DefaultTrainer"},
    "forward_backward": {"TrainerBase", "SimpleTrainer", "TrainerX", "TrainerXU"},
}
"""The method around which the loop of these classes does nothing: Lightning's, detectron2's and Dassl's."""


def _class_of(run: Run) -> Class | None:
    return run.instance.cls if run.kind == "method" and run.instance else None


def _sources_of(cls: Class) -> set[Source]:
    return {source for base in cls.mro if (source := base.scope.unit.source)}


def _library_bases(cls: Class) -> set[str]:
    return {base.rpartition(".")[2] for base in cls.unseen_bases} - {"object", "Module", "ABC"}


def _is_whole_update(run: Run, cls: Class) -> bool:
    bases = _library_bases(cls)
    return bool(bases) and bases <= _WHOLE_UPDATES.get(getattr(run.function, "name", ""), set())


def class_never_updates(updates: Updates, step: Stepped) -> bool:
    """The class keeps the scaler, and nothing in it calls `update` on one."""
    run, scaler, cls = step.run, step.scaler, _class_of(step.run)
    if cls is None or scaler is None or (_library_bases(cls) and not _is_whole_update(run, cls)):
        return False
    if step.iteration is not None or not _is_an_attribute(updates, step, scaler.value):
        return False
    for source in _sources_of(cls):
        receivers = (each.value for each in source.named(["update"]) if isinstance(each, ast.Attribute))
        if any(guesses.SCALER.fits(*clues(source, each)) for each in receivers):
            return False
    later = (each for each in updates.later(step) if not is_a_helper_of_the_base(each))
    return not any(isinstance(each, ScalerUpdated) or may_use_scaler(each, scaler) for each in later)


def is_private(updates: Updates, step: Stepped) -> bool:
    """The class has built its scaler and keeps it to itself, so no caller has scaled a loss with it."""
    scaler, instance = step.scaler, step.run.instance
    if scaler is None or scaler.built is None or step.site.source.named(["scale"]):
        return False
    kept = (each for each in updates.trace.before(step, Stored) if each.value is scaler.value)
    return {(each.holder, str(each.key)[0]) for each in kept} == {(instance, "_")}


def class_never_clears(updates: Updates, step: Stepped, backward: Backward) -> bool:
    """The class keeps the optimizer, and nothing in it clears for this method."""
    run, cls = step.run, _class_of(step.run)
    if cls is None:
        return False
    owns_it = not _library_bases(cls) and _is_an_attribute(updates, step, step.optimizer.value)
    is_manual = _is_whole_update(run, cls)
    events = [each for each in updates.timeline(run) if not is_a_helper_of_the_base(each)]
    stepped = {event.optimizer for event in events if isinstance(event, Stepped)}
    clears = [event for event in events if isinstance(event, GradientsCleared)]
    # A base class that we cannot see leaves the clearing to a method that does it for its other optimizer.
    clears_another = any(each.run is run and each.owner in stepped for each in clears)
    # So it does for one that steps every few calls: the base cannot know when.
    accumulates = bool(interval_tests(step, beyond=backward))
    if not (owns_it or is_manual or clears_another or accumulates):
        return False
    others = {
        getattr(each.site.node, "func", None) for each in clears if each.owner in stepped - {step.optimizer}
    }
    sources = _sources_of(cls)
    others |= {each for source in sources for each in _clears_of_others(source, step)}
    if any(_may_clear_elsewhere(source, cls, step, others) for source in sources):
        return False
    events = [each for each in events if not is_unseen(each) or updates.trace.possible(each, step)]
    return not any(is_unseen(each) or may_clear(updates, each, step.optimizer, stepped) for each in events)


def is_a_helper_of_the_base(event: Event) -> bool:
    """As Dassl's `self.update_lr()`. Those that touch gradients say so in their names."""
    if not isinstance(event, (UnseenCall, Escaped)) or event.call is None or event.call.inner_names:
        return False
    match event.site.node, event.run.instance:
        case ast.Call(ast.Attribute(ast.Name("self"), name)), Object(cls=Class() as cls):
            return _is_whole_update(event.run, cls) and not guesses.MAY_TOUCH_GRADIENTS.fits(name)
    return False


def _is_an_attribute(updates: Updates, step: Stepped, value: Object) -> bool:
    instance = step.run.instance
    kept = (each.value for each in updates.trace.before(step, Stored) if each.holder is instance)
    return value.owner is instance or value in (it for each in kept for _, it in alternatives(each))


def _clears_of_others(source: Source, step: Stepped) -> Iterator[ast.AST]:
    """Each `self.other.zero_grad` where the file has `self.other.step`, if this step is spelled so."""
    own = _attribute_of_self(_spelled_step(step))
    stepping = set(map(_attribute_of_self, source.named(["step"]))) - {own, ""} if own else set()
    return (each for each in source.named(["zero_grad"]) if _attribute_of_self(each) in stepping)


def _attribute_of_self(method: ast.AST | None) -> str:
    match method:
        case ast.Attribute(ast.Attribute(ast.Name("self"), name)):
            return name
    return ""


def _spelled_step(step: Stepped) -> ast.AST | None:
    """`self.optimizer.step`, also where a scaler makes the call."""
    node = step.site.node
    if not isinstance(node, ast.Call):
        return None
    return ast.Attribute(node.args[0], "step") if step.scaler and node.args else node.func


def _may_clear_elsewhere(source: Source, cls: Class, step: Stepped, known: set[ast.AST | None]) -> bool:
    """Anywhere in a file of the class or of a base, but for the base's methods that it replaces."""
    named = mentions(source)
    if guesses.ZEROES.fits(*named.strings, *named.definitions):
        return True
    by_hand = [node for node in source.named(["grad"]) if isinstance(node.ctx, ast.Store)]
    zeroing = source.named(filter(guesses.ZEROES.fits, named.names - {"zero_grad"}))
    by_hand += [node for node in zeroing if _may_be_about_gradients(source, node)]
    if not all(_is_of_another_class(source, node, cls) for node in by_hand):
        return True
    replaced = {
        method
        for base in cls.mro[1:]
        for method in base.definition.body
        if isinstance(method, ast.FunctionDef) and not _is_inherited(cls, method)
    }
    spelled = (
        node
        for node in source.named(["zero_grad"])
        if node not in known and not _is_of_another_class(source, node, cls)
    )
    return any(
        replaced.isdisjoint(source.ancestors(node)) and not _serves_another_update(source, node, step)
        for node in spelled
    )


def _may_be_about_gradients(source: Source, zeroing: ast.AST) -> bool:
    """As opposed to the `zero_()` of a table of metrics."""
    around = source.enclosing_function(zeroing) or source.tree
    return any(guesses.GRADIENT.fits(each) and each != "no_grad" for each in mentions(source, around).words)


def _is_of_another_class(source: Source, clear: ast.AST, cls: Class) -> bool:
    """One that is no base and never names this class, as in a file of algorithms, clears for itself."""
    other = next((each for each in source.ancestors(clear) if isinstance(each, ast.ClassDef)), None)
    if other is None or any(base.definition is other for base in cls.mro):
        return False
    found = mentions(source, other)
    return cls.name not in found.names and "backward" in found.methods


def _serves_another_update(source: Source, clear: ast.AST, step: Stepped) -> bool:
    """It stands in a method with a backward pass and a step of its own, which this one does not call."""
    method = source.enclosing_function(clear)
    if method is None or method in {frame.function for frame in step.site.stack()}:
        return False
    found = mentions(source, method).methods
    is_called = calls_method(step.site.source, step.site.function, method.name)
    return {"backward", "step"} <= found and not is_called


def _is_inherited(cls: Class, method: ast.FunctionDef) -> bool:
    """As it is, or by way of `super()`."""
    own = cls.lookup(method.name)
    if not isinstance(own, Function) or own.definition is method or own.scope.unit.source is None:
        return True
    return calls_method(own.scope.unit.source, own.definition, method.name)
