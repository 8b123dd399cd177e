"""Layers and parameters that a module holds only through a plain list, tuple or dict."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from torchlint.api import (
    FALSE,
    ContainerSet,
    Escaped,
    GradFlagSet,
    GroupAdded,
    Guard,
    Mapping,
    MemberSet,
    ModeSet,
    Module,
    ModuleCalled,
    ModuleConstructed,
    Object,
    OptimizerBuilt,
    PlainContainer,
    Role,
    Sequence,
    Site,
    Source,
    StateLoaded,
    Stored,
    Tensor,
    Trace,
    Value,
    alternatives,
    calls,
    contents,
    guesses,
    layers,
    mentions,
    presumed_role,
    same_code,
)

from ..shared import layer_kinds

_WAYS_TO_WEIGHTS = {"parameters", "named_parameters", "weight", "bias"}
_ONLY_ON_MODULES = ("parameters", "named_parameters", "modules", "named_modules", "children", "apply")
_MANAGING_METHODS = ("parameters", "named_parameters", "state_dict", "_apply", "children", "__setattr__")


@dataclass
class Holding:
    """A plain container in a module, with all that was ever put in it."""

    module: Module
    made: ModuleConstructed | ContainerSet
    plain: PlainContainer
    site: Site
    """Where it became an attribute."""
    items: list[tuple[Guard, Value]]

    @property
    def kind(self) -> str:
        return getattr(self.plain.container, "kind", "dict")


def holdings(trace: Trace) -> list[Holding]:
    """Those that the module's class goes on to use, and does not look after by hand."""
    found: dict[Value, Holding] = {}
    for construction in trace.all(ModuleConstructed):
        if not construction.containers:
            continue
        assignments = {
            (event.name, option): event.site
            for event in trace.between(construction.start, construction, MemberSet)
            if event.module is construction.module
            for _, option in alternatives(event.value)
        }
        for plain in construction.containers:
            site = assignments.get((plain.name, plain.container))
            if site is not None and plain.container not in found:
                found[plain.container] = Holding(
                    construction.module, construction, plain, site, list(plain.items)
                )
    for late in trace.all(ContainerSet):
        found.setdefault(
            late.plain.container, Holding(late.module, late, late.plain, late.site, list(late.plain.items))
        )
    for event in trace.all(Stored):
        holding = found.get(event.holder) if event.holder else None
        if holding is not None and event.index > holding.made.index:
            holding.items += contents(event.value, event.guard)
    # What a subclass or a real instance does with it says more than the class on its own.
    heirs = {
        (holding.site.node, base)
        for holding in found.values()
        if holding.module.value.cls and not _never_ran_its_unseen_layers(holding)
        for base in holding.module.value.cls.mro[holding.module.value.is_parameter :]
    }
    return [
        holding
        for holding in found.values()
        if not (holding.module.value.is_parameter and (holding.site.node, holding.module.value.cls) in heirs)
        and any(presumed_role(item) for _, item in holding.items)
        and _is_left_to_torch(trace, holding)
    ]


def _never_ran_its_unseen_layers(holding: Holding) -> bool:
    """Only a call shows that they are layers, so an instance that never runs says less than its class."""
    items = [item for _, item in holding.items]
    is_built = not holding.module.value.is_parameter
    return (
        is_built and any(map(layer_kinds.is_named_like_layer, items)) and not any(map(presumed_role, items))
    )


def _is_left_to_torch(trace: Trace, holding: Holding) -> bool:
    cls = holding.module.value.cls
    if cls is None or any(cls.lookup(name) for name in _MANAGING_METHODS):
        return False
    used = False
    for base in cls.mro:
        source = base.scope.unit.source
        for method in base.definition.body:
            if not source or not isinstance(method, ast.FunctionDef) or method.name == "__init__":
                continue
            found = mentions(source, method)
            if holding.plain.name in found.attributes:
                # A container cannot be called, so this is a candidate of a factory that does not fit here.
                is_misfit = holding.plain.name in found.methods and _is_from_elsewhere(holding)
                lists_them = guesses.LISTS_PARAMETERS.fits(method.name) and _reaches_weights(
                    holding, found.attributes
                )
                if is_misfit or (lists_them and not is_taken_for_a_module(holding)):
                    return False
                used = used or not _only_helps_to_build(source, base.definition, method)
    called = trace.shared(called_values)
    return used or any(item in called for _, item in holding.items)


def _reaches_weights(holding: Holding, read: Collection[str]) -> bool:
    are_weights = any(isinstance(item.role, Tensor) for _, item in holding.items)
    return are_weights or not _WAYS_TO_WEIGHTS.isdisjoint(read)


def is_taken_for_a_module(holding: Holding) -> bool:
    """Its class has something like `self.layers.parameters()`, which a plain container has not."""
    cls = holding.module.value.cls
    return any(
        getattr(getattr(each, "value", None), "attr", "") == holding.plain.name
        and base.definition in source.ancestors(each)
        for base in (cls.mro if cls else ())
        if (source := base.scope.unit.source)
        for each in source.named(_ONLY_ON_MODULES)
    )


def _only_helps_to_build(source: Source, cls: ast.AST, method: ast.FunctionDef) -> bool:
    """As one does that picks the backbone from a table of them."""
    uses = (each for each in source.named([method.name]) if isinstance(each, ast.Attribute))
    users = [source.enclosing_function(each) for each in uses if cls in source.ancestors(each)]
    return bool(users) and all(each is not None and each.name == "__init__" for each in users)


def _is_from_elsewhere(holding: Holding) -> bool:
    made = holding.plain.container.node
    return made is None or holding.site.body not in holding.site.source.ancestors(made)


def called_values(trace: Trace) -> set[Value]:
    return {call.module.value for call in trace.all(ModuleCalled)}


class Care:
    """What the program does about single layers and parameters, anywhere in the file."""

    def __init__(self, trace: Trace) -> None:
        managed: list[Role | None] = [
            event.module for event in trace.all(ModeSet) if not _is_optional(event.site)
        ]
        managed += [each.owner.role for each in trace.all(StateLoaded) if not _copies_a_sibling(each)]
        given = [event.held for event in trace.all(OptimizerBuilt, hypothetical=True)]
        given += [event.held for event in trace.all(GroupAdded, hypothetical=True)]
        managed += [role for group in given for held in group for role in (held.tensor, held.module)]
        for flag in trace.all(GradFlagSet):
            if flag.freezes and not _is_optional(flag.site) and not _is_amid_trained_layers(flag):
                managed += [flag.module, flag.tensor, flag.tensor.module if flag.tensor else None]
        self.managed = {_source_of(role) for role in managed if role is not None}
        self.escapes: dict[Role, list[Escaped]] = defaultdict(list)
        for escape in trace.all(Escaped):
            if not escape.own_method and not _only_resets(escape):
                self.escapes[escape.role].append(escape)
        # A plain container registers nothing in another module either, as where a DETR shares its heads.
        members = {
            event.value for event in trace.all(MemberSet) if isinstance(event.value, (Sequence, Mapping))
        }
        self.given_away = {
            item
            for event in trace.all(Stored)
            if type(event.holder) is Object and event.holder.role is None and event.value not in members
            for _, item in contents(event.value)
        }

    def handed_over(self, role: Role, holding: Holding) -> Guard:
        """Where it went to unseen code that may register it: from the class, or earlier to a constructor."""
        guard, made = FALSE, holding.made
        for escape in self.escapes.get(role, ()):
            is_taken_in = escape.call is not None and calls.names_a_class(escape.call.name)
            if isinstance(made, ContainerSet) or (
                escape.index < made.index and (is_taken_in or made.start.index < escape.index)
            ):
                guard |= escape.guard
        return guard

    def is_deliberate(self, role: Role) -> bool:
        """It is frozen, loaded, switched or optimized on its own, or kept somewhere unknown."""
        return _source_of(role) in self.managed or role.value in self.given_away


def _only_resets(escape: Escaped) -> bool:
    spelled = calls.last_name(getattr(escape.site.node, "func", escape.site.node))
    return escape.call is not None and guesses.SETS_FIRST_WEIGHTS.fits(escape.call.name, spelled)


def _copies_a_sibling(load: StateLoaded) -> bool:
    """As in `self.nets[-1].load_state_dict(self.nets[-2].state_dict())`, where a new expert starts."""
    match load.site.node:
        case ast.Call(ast.Attribute(ast.Subscript(own)), [ast.Call(ast.Attribute(ast.Subscript(other)))]):
            return same_code(own, other)
    return False


def _is_amid_trained_layers(flag: GradFlagSet) -> bool:
    """A frozen model is kept apart on purpose. A frozen layer must still move and be saved with the rest."""
    function = flag.site.function
    if flag.module is None or flag.module.layer not in layers.WITH_WEIGHTS or function is None:
        return False
    made = flag.site.source.nodes_beside(ast.Call, function)
    return sum(calls.last_name(each.func) in layers.WITH_WEIGHTS for each in made) > 1


def _is_optional(site: Site) -> bool:
    """A model that can freeze its first stages still needs them registered where it does not."""
    around = list(site.source.ancestors(site.node))
    is_method = any(isinstance(outer, ast.ClassDef) for outer in around)
    counts = (mentions(site.source, outer.iter).names for outer in around if isinstance(outer, ast.For))
    is_counted = any("range" in each and guesses.HOLDS_STILL.fits(*each) for each in counts)
    return is_method and (is_counted or any(isinstance(outer, ast.If) for outer in around))


def _source_of(role: Role) -> object:
    """What holds for one instance is taken to hold for all that the same expression makes."""
    return role.value.node if getattr(role, "site", None) or getattr(role, "built", None) else role


def loose_layers(trace: Trace, holding: Holding) -> Iterator[Module]:
    care = trace.shared(Care)
    holder = holding.module
    is_lent = holder.built is not None and holding.plain.container in holder.built.values()
    if is_lent and any(item.role and care.is_deliberate(item.role) for _, item in holding.items):
        return  # the script's own table of models, as in `Loss(models)`, which it looks after itself
    for guard, item in holding.items:
        layer = item.role if isinstance(item.role, Module) else getattr(item, "latent", None)
        if (
            not isinstance(layer, Module)
            or layer.stands_for
            or (layer.built is not None and layer.built.name == "get_submodule")
            or layer.built_in is not holder.built_in
            or layer.holds(holder)
            or care.is_deliberate(layer)
            or _is_a_snapshot(layer, holding)
        ):
            continue
        registered = care.handed_over(layer, holding)
        for link in (each for each in layer.parents if each.guard.meets(guard) and each.until is None):
            if link.parent is holder and link.key == holding.plain.name:
                continue  # the container takes its place
            if _is_passing_container(link.parent, holder) and not care.is_deliberate(link.parent):
                continue
            if link.parent.value.cls is not None and link.parent is not holder:
                registered |= link.guard
            elif link.parent.built_in is holder.built_in or link.parent is holder or link.parent.parents:
                # Which pass of a loop registers which element is more than we can tell.
                registered = guard
        if guard & holding.made.guard & ~registered:
            yield layer


def _is_a_snapshot(layer: Module, holding: Holding) -> bool:
    """A method keeps a copy of one of the module's own layers as it is then, as for an earlier task."""
    if layer.copy_of is None or layer.built is None:
        return False
    is_late = all(getattr(each.function, "name", "") != "__init__" for each in layer.built.site.stack())
    return is_late and holding.module in (link.parent for link in layer.copy_of.parents)


def _is_passing_container(container: Module, holder: Module) -> bool:
    """One that a method of the holder makes, and that nothing registers in turn."""
    if container.value.cls or container.parents or container.built is None or holder.value.cls is None:
        return False
    site = container.built.site
    around = set(site.source.ancestors(site.node))
    return any(base.definition in around for base in holder.value.cls.mro)


def loose_parameters(trace: Trace, holding: Holding) -> Iterator[Tensor]:
    care = trace.shared(Care)
    for _, item in holding.items:
        parameter = new_parameter_behind(item.role) if isinstance(item.role, Tensor) else None
        if (
            parameter
            and parameter.module is None
            and not care.is_deliberate(parameter)
            and not care.handed_over(parameter, holding)
        ):
            yield parameter


def new_parameter_behind(tensor: Tensor) -> Tensor | None:
    """The `nn.Parameter` that a tensor is or was computed from."""
    for _ in range(6):
        origin = tensor.origin
        if origin is None or origin.opaque:
            return None
        if origin.name == "Parameter":
            return tensor
        live = [operand.tensor for operand in origin.operands if operand.needs_grad]
        if not origin.differentiable or len(live) != 1:
            return None
        tensor = live[0]
    return None
