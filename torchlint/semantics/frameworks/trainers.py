"""Lightning's and Hugging Face's `Trainer`: when their loops run, and with what."""

from __future__ import annotations

from collections.abc import Callable

from torchlint.interp import attributes, calls, conditions, loops
from torchlint.model.core.values import NO, NONE, Call, Class, Const, Object, Value, roles
from torchlint.model.torch.roles import Module
from torchlint.semantics.frameworks import framework_objects, mixed_precision, programs
from torchlint.semantics.frameworks.behaviours import effect, result_of
from torchlint.semantics.frameworks.framework_objects import Driver, is_given, kind_of_class
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import method, observer_of
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import locations

_TRAINER = "transformers-trainer"
_LOADING_OPTIONS = ("checkpoint_path", "map_location", "hparams_file", "strict", "weights_only")


def _callbacks(s: TorchState, built: Call | None, call: Call) -> Value:
    given = built.get(None, "callbacks") if built else None
    if not is_given(given) or getattr(given, "cls", None) is not None:
        return s.m.sequence(call.node, "list", [given] if is_given(given) else [])
    listed = loops.collect(s.m, given, call.node)
    listed.items = [(guard, item) for guard, item in listed.items if getattr(item, "cls", None)]
    listed.exact = True
    return listed


def _uncompiled(model: Value) -> Value:
    return model.role.unwrapped().value if isinstance(model.role, Module) else model


def _fit(s: TorchState, module: Value, trainer: Object, call: Call) -> None:
    if not isinstance(module, Object) or module.cls is None or not module.cls.lookup("training_step"):
        return
    s.memo["driven", module.cls] = True
    if not any(base.startswith("lightning.") for base in module.cls.unseen_bases):
        # Before 2.2 `fit` began with `train()`, and the old package's name leaves the release open.
        for part in (part for _, whole in roles(module, Module) for part in whole.subtree()):
            if part.training.when(s.m.path, False):
                s.m.write(part.training, None, None)
    callbacks = _callbacks(s, trainer.call, call)
    start = s.m.path
    autocasts = conditions.as_value(s.m, mixed_precision.lightning_autocasts(s, trainer.call), call.node)
    s.memo["scaling"] = mixed_precision.lightning_scales(s, trainer.call), trainer.call
    programs.run(s, "lightning", "fit", [trainer, module, callbacks, programs.option(call), autocasts], call)
    s.m.path = start


@effect
def _fits(s: TorchState, call: Call, receiver: Object | None, detail: str) -> None:
    if receiver is not None and (model := call.get(0, "model")) is not None:
        s.m.each(model, lambda one: _fit(s, _uncompiled(one), receiver, call))
    _hand_over(s, call, receiver)


@effect
def _evaluates_kept(s: TorchState, call: Call, receiver: Object | None, detail: str) -> None:
    """`trainer.test()` takes the model that `trainer.fit` was given."""

    def evaluate(given: Value) -> None:
        module = _uncompiled(given)
        if receiver is not None and kind_of_class(getattr(module, "cls", None)) == "lightning":
            arguments = [receiver, module, _callbacks(s, receiver.call, call), Const(call.name)]
            start = s.m.path
            programs.run(s, "lightning", "evaluate", arguments, call)
            s.m.path = start

    model = call.get(0, "model")
    options = s.m.options(model) if is_given(model) else framework_objects.kept_by(receiver)
    framework_objects.each_under(s, options, evaluate)
    _hand_over(s, call, receiver)


def _hand_over(s: TorchState, call: Call, trainer: Object | None) -> None:
    """Each is an unseen call too: a strategy or a callback that we cannot see may do anything."""
    kept = framework_objects.kept_by(trainer)
    framework_objects.each_under(s, kept, lambda value: framework_objects.hand_over(s, [value], call))
    framework_objects.keep(s, trainer, call.values())


@effect
def _gives_optimizer(s: TorchState, call: Call, receiver: Object | None, detail: str) -> Value:
    found: Value = s.memo.get(("optimizer of", receiver)) or result_of(call)
    return found


def _train(s: TorchState, trainer: Object, built: Call, call: Call) -> None:
    model = built.get(0, "model") or attributes.read(s.m, trainer, "model", call.node)
    s.memo["driven", trainer.cls] = True
    evaluates = programs.option(call) if is_given(built.get(4, "eval_dataset")) else NO
    arguments = [trainer, model, _callbacks(s, built, call), programs.option(call), evaluates]
    start = s.m.path
    s.memo["scaling"] = mixed_precision.trainer_scales(s, built), built
    programs.run(s, "transformers", "train", arguments, call)
    s.m.path = start


@observer_of("method", Driver, "train")
def _train_plain(s: TorchState, driver: Driver, call: Call) -> None:
    built = driver.value.call
    if built is not None and built.name.endswith("Trainer") and is_given(built.get(0, "model")):
        _train(s, driver.value, built, call)


@observer_of("method", Object, "__init__", "train", "training_step")
def _inherited(s: TorchState, trainer: Object, call: Call) -> Value | None:
    """The methods of `transformers.Trainer`, as a subclass reaches them."""
    if kind_of_class(trainer.cls) != _TRAINER or trainer.cls is None or len(trainer.cls.unseen_bases) > 1:
        return None
    if call.name == "__init__":
        s.memo["built", trainer] = call
        if is_given(model := call.get(0, "model")):
            attributes.put(s.m, trainer, "model", model, call.node)
        framework_objects.hand_over(s, [value for value in call.values() if value is not model], call)
        return NONE
    if call.name == "train":
        _train(s, trainer, s.memo.get(("built", trainer), Call(call.site, [], {})), call)
        framework_objects.hand_over(s, [trainer], call)
        return None
    model, inputs = call.get(0, "model"), call.get(1, "inputs")
    if model is None or inputs is None:
        return None
    return programs.run(s, "transformers", call.name, [trainer, model, inputs], call)


def loop_of(s: TorchState, instance: Object, call: Call) -> Callable[[], None] | None:
    """For an instance that nothing in view hands to its trainer."""
    kind = kind_of_class(instance.cls)
    if ("driven", instance.cls) in s.memo or instance.cls is None:
        return None
    if kind == "lightning" and instance.cls.lookup("training_step") is not None:
        return lambda: _fit(s, instance, Object(call.node), call)
    if kind == _TRAINER and (instance.cls.lookup("training_step") or instance.cls.lookup("compute_loss")):
        return lambda: _train(s, instance, call, call)
    return None


@method(Object, "load_from_checkpoint")
def _restored(s: TorchState, cls: Object, call: Call) -> Value | None:
    """Lightning builds the class with the arguments that it saved, and leaves it in training mode."""
    bases = cls.unseen_bases if isinstance(cls, Class) else ()
    if not s.m.takes_settings or not any(base.endswith("LightningModule") for base in bases):
        return None
    s.m.sight.rests_on_settings = True
    own = {key: value for key, value in call.keywords.items() if key not in _LOADING_OPTIONS}
    passed = call.with_args([], own)
    passed.open_keywords = True
    made = calls.invoke(s.m, cls, passed)
    for _, module in roles(made, Module):
        module.pretrained = True
        module_tree.place(s, module, locations.SOMEWHERE)
    return made
