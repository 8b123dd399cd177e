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
    Source,
    Stepped,
    Stored,
    UnseenCall,
    alternatives,
    calls_method,
    guesses,
    mentions,
)

from .clearing import may_clear
from .step_intervals import interval_tests
from .updates import Updates, is_unseen

_WHOLE_UPDATES = {"LightningModule": "training_step"}
_WHOLE_UPDATES |= dict.fromkeys(("TrainerBase", "SimpleTrainer", "AMPTrainer", "DefaultTrainer"), "run_step")
_WHOLE_UPDATES |= dict.fromkeys(("TrainerX", "TrainerXU"), "forward_backward")
"""By a class of Lightning, detectron2 or Dassl, the method around which its loop clears nothing."""


def class_never_clears(updates: Updates, step: Stepped, backward: Backward) -> bool:
    """The class keeps the optimizer, and nothing in it clears for this method."""
    run = step.run
    cls = run.instance.cls if run.kind == "method" and run.instance else None
    if cls is None:
        return False
    bases = {base.rpartition(".")[2] for base in cls.unseen_bases} - {"object", "Module", "ABC"}
    owns_it = not bases and _is_an_attribute(updates, step)
    is_manual = {_WHOLE_UPDATES.get(base) for base in bases} == {getattr(run.function, "name", "")}
    events = updates.timeline(run)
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
    sources = {source for base in cls.mro if (source := base.scope.unit.source)}
    others |= {each for source in sources for each in _clears_of_others(source, step)}
    if any(_may_clear_elsewhere(source, cls, step, others) for source in sources):
        return False
    if is_manual:
        events = [each for each in events if not _is_a_helper_of_the_base(each)]
    return not any(is_unseen(each) or may_clear(updates, each, step.optimizer, stepped) for each in events)


def _is_a_helper_of_the_base(event: Event) -> bool:
    """As Dassl's `self.update_lr()`. Those that touch gradients say so in their names."""
    if not isinstance(event, (UnseenCall, Escaped)) or event.call is None or event.call.inner_names:
        return False
    match event.site.node:
        case ast.Call(ast.Attribute(ast.Name("self"), name)):
            return not guesses.MAY_TOUCH_GRADIENTS.fits(name)
    return False


def _is_an_attribute(updates: Updates, step: Stepped) -> bool:
    instance, optimizer = step.run.instance, step.optimizer.value
    kept = (each.value for each in updates.trace.before(step, Stored) if each.holder is instance)
    return optimizer.owner is instance or optimizer in (it for each in kept for _, it in alternatives(each))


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
    by_hand += source.named(filter(guesses.ZEROES.fits, named.names - {"zero_grad"}))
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
