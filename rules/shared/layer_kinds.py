"""What is in a module: weights, and layers that behave differently in eval mode."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.api import (
    Call,
    Class,
    Const,
    External,
    Function,
    Mentions,
    Module,
    Object,
    Site,
    Value,
    calls,
    constant,
    guesses,
    layers,
    mentions,
    usual,
)


def is_named_like_layer(value: Value) -> bool:
    """Whether it comes from a constructor that we cannot see, whose name is that of a layer."""
    made = value.call if isinstance(value, Object) and value.cls is None else None
    if made is None:
        return False
    if getattr(made.callee, "operator", "") == "getattr":
        return getattr(getattr(made.callee, "owner", None), "name", "") == "torch.nn"
    name = made.name if made.name != "__call__" else getattr(made.callee, "hint", "")
    is_given = getattr(made.callee, "is_parameter", False)  # as `norm_layer` is
    is_factory = is_given or guesses.LAYER_FACTORY.fits(name.rpartition(".")[2])
    is_named = guesses.LAYER_CLASS.fits(name) or guesses.LAYER_FUNCTION.fits(name)
    return is_named or (is_factory and guesses.MAKES_LAYER.fits(name))


def parts_of(module: Module) -> list[Module]:
    """Itself, its submodules and the modules of which they are copies."""
    found = dict.fromkeys(module.subtree())
    pending = list(found)
    while pending:
        original = pending.pop().copy_of
        if original is not None and original not in found:
            pending += [part for part in original.subtree() if part not in found]
            found.update(dict.fromkeys(pending))
    return list(found)


def is_weighted_layer(module: Module) -> bool:
    """Whether it is a layer of torch that has parameters."""
    argument = layers.AFFINE_ARGUMENT.get(module.layer)
    given = module.built.get(*argument) if argument and module.built and module.value.cls is None else None
    return module.layer in layers.WITH_WEIGHTS if given is None else constant(given) is True


def has_weights(module: Module) -> bool:
    return any(
        is_weighted_layer(part)
        or part.network
        or any(own.is_parameter and own.site for own in part.tensors.values())
        for part in parts_of(module)
    )


def mode_effect(module: Module) -> str:
    """`dropout` or `batch norm` if that is what the module itself does differently in eval mode."""
    if module.network == "dropout":
        return "" if "classifier" in (module.value.attributes or ()) else "dropout"
    if module.network:
        return "batch norm"
    cls = module.value.cls
    if _is_in_model_without_drop_path(module):
        return ""
    if cls is not None and guesses.DROP_LAYER.fits(cls.name) and module.built is not None:
        follows = any("training" in found.attributes for found in mentions_of(cls))
        return "dropout" if follows and usual(next(iter(module.built.values()), None), True) else ""
    if cls is not None and module.built is not None and _is_still_batch_norm(cls):
        return "batch norm" if constant(module.built.get(None, "track_running_stats"), True) else ""
    # The arguments of a subclass are not those of its layer.
    built = module.built if module.value.cls is None else None
    if built is None:
        return ""
    if is_library_layer(module):
        return _effect_of_library_layer(built)
    if module.layer in layers.BATCH_NORMS:
        return "batch norm" if constant(built.get(4, "track_running_stats"), True) else ""
    if module.layer in layers.DROPOUT_ARGUMENT:
        position, name, default = layers.DROPOUT_ARGUMENT[module.layer]
        rate = built.get(position, name)
        if module.layer in layers.RECURRENT and constant(built.get(2, "num_layers") or Const(1)) == 1:
            return ""  # it drops only between layers
        return "dropout" if (default if rate is None else usual(rate, True)) else ""
    return ""


def _is_still_batch_norm(cls: Class) -> bool:
    """It derives from torch's, as a synchronised one does, and keeps to the mode."""
    if not any(base.startswith("torch.") and "BatchNorm" in base for base in cls.unseen_bases):
        return False
    found = mentions_of(cls)
    follows = cls.lookup("forward") is None or any(
        "training" in each.attributes or {"super", "forward"} <= each.callees for each in found
    )
    is_frozen = cls.lookup("train") is not None or any(
        guesses.HOLDS_STILL.fits(*each.words) for each in found
    )
    return follows and not is_frozen


def _is_in_model_without_drop_path(module: Module) -> bool:
    """Each block's rate is a share of the model's `drop_path_rate`, which we lose in the list of them."""
    made = module.built.node if module.built else None
    if not isinstance(made, ast.Call) or not guesses.DROP_PATH.fits(calls.last_name(made.func)):
        return False
    rates = [rate for whole in module.lineage() if (rate := _given_or_default(whole, "drop_path_rate"))]
    return bool(rates) and usual(rates[-1], True) == 0


def _given_or_default(module: Module, name: str) -> Value | None:
    constructor = module.value.cls.lookup("__init__") if module.value.cls else None
    if not isinstance(constructor, Function) or module.built is None or module.value.is_parameter:
        return None
    spec = constructor.definition.args
    names = [each.arg for each in spec.args[1:]]
    if name not in names:
        return None
    default = calls.defaults(spec).get(spec.args[1 + names.index(name)])
    given = module.built.get(names.index(name), name)
    if given is None and isinstance(default, ast.Constant) and not module.built.open_keywords:
        return Const(default.value)
    return given


def is_library_layer(module: Module) -> bool:
    """A class from a package that we cannot see was called to make it."""
    built = module.built if module.opaque and not module.is_from_library else None
    return built is not None and isinstance(built.callee, External) and calls.names_a_class(built.name)


def _effect_of_library_layer(built: Call) -> str:
    """It is named like batch norm, or it is a layer that is given a rate."""
    if guesses.BATCH_NORM_CLASS.fits(built.name):
        return "batch norm" if constant(built.get(None, "track_running_stats"), True) else ""
    rates = (value for name, value in built.keywords.items() if guesses.DROP_RATE.fits(name))
    is_dropping = any(isinstance(rate := usual(each), float) and rate > 0 for each in rates)
    return "dropout" if is_dropping else ""


def is_recurrent(module: Module) -> bool:
    return module.layer in layers.RECURRENT


def follows_mode(module: Module) -> bool:
    """Whether something that we can see in it depends on the mode."""
    return any(
        mode_effect(part) or any("training" in found.attributes for found in mentions_of(part.value.cls))
        for part in parts_of(module)
    )


def is_fully_seen(module: Module) -> bool:
    return not any(
        part.opaque and part.confirmed and part.copy_of is None and part.stands_for is None
        for part in parts_of(module)
    ) and not (module.opaque and module.copy_of is None)


def mentions_of(cls: Class | None) -> list[Mentions]:
    """What the code of a class names, and that of each of its ancestors in the project."""
    bases = cls.mro if cls is not None else []
    return [mentions(source, base.definition) for base in bases if (source := base.scope.unit.source)]


def frames_within(site: Site, outer: Site) -> Iterator[Site]:
    """The frames of `site` that were entered by the call at `outer`, innermost first."""
    for frame in site.stack():
        if frame.node is outer.node:
            return
        yield frame


def is_reassigned(frame: Site, name: str) -> bool:
    """Whether the file may change an attribute of this name after a constructor has set it."""
    source = frame.source
    stores = [
        node for node in source.nodes(ast.Attribute) if node.attr == name and isinstance(node.ctx, ast.Store)
    ]
    values = [getattr(source.parent(node), "value", None) for node in stores]
    plain = all(isinstance(source.parent(node), ast.Assign) for node in stores)
    if plain and all(isinstance(value, ast.Constant) and value.value is True for value in values):
        return False
    return any(getattr(frame.at(node).function, "name", "") != "__init__" for node in stores)


def has_own_weights(module: Module) -> bool:
    return module.layer in layers.WITH_WEIGHTS or any(
        tensor.is_parameter for tensor in module.tensors.values()
    )
