"""`Sequential`, `ModuleList` and their kin, and going through a module's submodules."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from torchlint.interp import budgets, calls, containers, items, loops, names, namespaces
from torchlint.knowledge.layers import MAPPING_CONTAINERS, PARAMETER_CONTAINERS, SEQUENCE_CONTAINERS
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import (
    Call,
    Const,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.devices import UNKNOWN_PLACE
from torchlint.model.torch.modules import MemberSet
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.modules import module_tree
from torchlint.semantics.registry import getter, method, protocol
from torchlint.semantics.state import TorchState


def fill(s: TorchState, module: Module, call: Call) -> None:
    m, node = s.m, call.node
    if module.layer in MAPPING_CONTAINERS:
        module.layers = containers.new_mapping(m, node)
        if call.args:
            containers.update(m, module.layers, call.args[0], node)
    elif module.layer in SEQUENCE_CONTAINERS:
        layers = module.layers = m.sequence(node, "list", [])
        found = []
        for position, argument in enumerate(call.args):
            if isinstance(argument, Mapping):
                module.value.attributes = {**(module.value.attributes or {}), **argument.entries}
                argument = containers.pairs_of(m, argument, node, "values")
            elif module.layer == "Sequential" and not (call.spread and call.spread[0] == position):
                found.append((TRUE, argument))
                continue
            inner = loops.collect(m, argument, node)
            found += inner.items
            layers.exact &= inner.exact
        layers.items = found
    else:
        # A layer that is given modules, such as `TransformerEncoder`, holds copies that we do not follow.
        given = [inner for value in call.values() for _, inner in roles(value, Module)]
        if given:
            module.opaque, module.copy_of = True, given[0]
        return
    register_all(s, module, module.layers, node)


def _make_parameters(s: TorchState, module: Module, node: ast.AST) -> None:
    """As `ParameterList` and `ParameterDict` do of the plain tensors that they get."""
    m, layers = s.m, module.layers

    def converted(value: Value) -> Value:
        if type(value.role) is not Tensor or value.role.is_parameter:
            return value
        return calls.call_with(m, names.external(m, "torch.nn.Parameter"), [value], node)

    if isinstance(layers, Sequence):
        m.change(layers, "items", [(guard, m.fork(item, converted)) for guard, item in layers.items])
    elif layers is not None:
        for key, entry in list(layers.entries.items()):
            if (value := m.read(entry)) is not None:
                m.put(layers.entries, key, m.fork(value, converted), layers.born)


def register_arguments(s: TorchState, module: Module, call: Call) -> None:
    for value in call.values():
        register_all(s, module, value, call.node)


def register_all(s: TorchState, module: Module, value: Value, node: ast.AST) -> None:
    if module.layer in PARAMETER_CONTAINERS and module.layers is not None:
        _make_parameters(s, module, node)
        value = module.layers
    for guard, item in contents(value):
        start = s.m.path
        s.m.path = start & guard
        module_tree.register(s, module, item, item)
        s.m.path = start
        module.opaque = module.opaque or (item.role is None and not isinstance(item, Const))


@method(Module, "append", "extend", "insert", "update", "keys", "values", "items", "pop")
def _container_method(s: TorchState, module: Module, call: Call) -> Value | None:
    if module.layers is None:
        return None
    result = containers.call_method(s.m, module.layers, call.name, call)
    if call.name in ("append", "extend", "insert", "update") and call.args:
        added = module.layers if call.name in ("extend", "update") else call.args[-1]
        register_all(s, module, added, call.node)
        return module.value
    return result


@protocol(Module, "add_in_place")
def _extend(s: TorchState, module: Module, more: Value, node: ast.AST) -> Value | None:
    if not isinstance(module.layers, Sequence):
        return None
    containers.extend(s.m, module.layers, more, node)
    register_all(s, module, module.layers, node)
    return module.value


@protocol(Module, "add")
def _join(s: TorchState, module: Module, more: Value, node: ast.AST) -> Value | None:
    if not isinstance(module.layers, Sequence):
        return None
    return _extend(s, _regrouped(s, module, loops.collect(s.m, module.layers, node), node), more, node)


@getter(Module, "*")
def _by_name(s: TorchState, module: Module, name: str, node: ast.AST) -> Value | None:
    """What a `ModuleDict` holds is among its attributes."""
    entry = module.layers.entries.get(name) if isinstance(module.layers, Mapping) else None
    return s.m.read(entry) if entry else None


@getter(Module, "_modules")
def _children_by_name(s: TorchState, module: Module, name: str, node: ast.AST) -> Value | None:
    """Only to read one, as in `self._modules["block%d" % i]`."""
    user = s.m.frame.source.parent(node)
    is_read = isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Load)
    if not is_read or module.value.cls is None or s.m.is_exact:
        return None
    return namespaces.view_of(module.value, node)


@protocol(Module, "item")
def _item(s: TorchState, module: Module, index: Value, node: ast.AST) -> Value | None:
    if module.layers is None:
        return None
    found = items.read(s.m, module.layers, index, node)
    return _regrouped(s, module, found, node).value if isinstance(found, Sequence) else found


def _regrouped(s: TorchState, module: Module, layers: Sequence, node: ast.AST) -> Module:
    """A new container of the same kind, for layers that exist already."""
    part = Module(UNKNOWN_PLACE, None).attach(Object(node))
    part.layer, part.layers = module.layer, layers
    part.place, part.training = module.place.copy(), module.training.copy()
    register_all(s, part, layers, node)
    return part


@protocol(Module, "set_item")
def _set_item(s: TorchState, module: Module, index: Value, value: Value, node: ast.AST) -> bool | None:
    s.m.emit(
        MemberSet(module, "", value, _item(s, module, index, node) if constant(index) is not None else None),
        node,
    )
    module_tree.register(s, module, value, value)
    if module.layers is None:
        return None
    items.write(s.m, module.layers, index, value, node)
    if module.layer in PARAMETER_CONTAINERS:
        register_all(s, module, value, node)
    return True


@protocol(Module, "elements")
def _elements(s: TorchState, module: Module, node: ast.AST) -> Value | None:
    if isinstance(module.layers, Mapping):
        return containers.pairs_of(s.m, module.layers, node, "keys")
    return module.layers


@protocol(Module, "element")
def _any_submodule(s: TorchState, module: Module, node: ast.AST) -> Value:
    some = Module(UNKNOWN_PLACE, None).attach(Object(node))
    some.opaque, some.stands_for, some.listed_at = True, module, s.m.space.count
    module.exposed = True
    module_tree.adopt(module, None, some)
    return some.value


@method(Module, "children", "named_children", "modules", "named_modules")
def _submodules(s: TorchState, module: Module, call: Call) -> Value:
    m = s.m
    known = [
        link
        for link in module.children
        if link.until is None and link.child.confirmed and not link.child.stands_for
    ]
    found: list[tuple[Hashable, Value]]
    if call.name.endswith("children") and not module.opaque and 0 < len(known) <= budgets.UNROLLED_ITEMS:
        exact = all(link.child.confirmed for link in module.children) and getattr(
            module.layers, "exact", True
        )
        # One that took another's place keeps that place in torch.
        exact &= not (m.is_exact and len(known) < len(module.children))
        found = [(link.key, link.child.value) for link in known]
    else:
        exact, found = False, [(None, _any_submodule(s, module, call.node))]
    if call.name.startswith("named"):
        pairs: list[list[Value]] = [
            [Const(key) if isinstance(key, str) else Object(), value] for key, value in found
        ]
        return m.sequence(
            call.node, "generator", [m.sequence(call.node, "tuple", pair) for pair in pairs], exact
        )
    return m.sequence(call.node, "generator", [value for _, value in found], exact)


@method(Module, "apply")
def _apply(s: TorchState, module: Module, call: Call) -> Value:
    if call.args:
        start = s.m.path
        calls.call_with(s.m, call.args[0], [_any_submodule(s, module, call.node)], call.node)
        s.m.path = start
    return module.value
