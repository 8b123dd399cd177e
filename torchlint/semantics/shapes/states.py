"""The keys and sizes of a module's state dict."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from torchlint.model.core.sites import Site
from torchlint.model.core.values import Mapping, Object, Sequence, Value
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import StateSizes
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.semantics.shapes.modules import layer_of
from torchlint.shapes.forms import Dims, Form, UnknownError

_OWN_WAYS = ("state_dict", "load_state_dict", "_load_from_state_dict", "_save_to_state_dict", "__setattr__")
_DEPTH = 24
_Entry = tuple[str, Dims, Site | None] | None
"""None stands for keys that are not known."""


def sizes_of(ledger: Ledger, module: Module) -> StateSizes:
    entries = list(_of_module(ledger, module, "", _DEPTH))
    known = [each for each in entries if each is not None]
    built_at = {key: site for key, _, site in known if site is not None}
    return StateSizes({key: shape for key, shape, _ in known}, built_at, len(known) == len(entries))


def _of_module(ledger: Ledger, module: Module, prefix: str, depth: int) -> Iterator[_Entry]:
    value, cls = module.value, module.value.cls
    has_own_way = cls is not None and any(map(cls.lookup, _OWN_WAYS))
    if not depth or has_own_way or module in ledger.altered or module in ledger.rekeyed:
        yield None
    elif (layer := layer_of(ledger, value)) is not None:
        try:
            state = layer.state()
        except UnknownError:
            yield None
            return
        yield from (
            (prefix + key, shape, module.built.site if module.built else None) for key, shape in state.items()
        )
    else:
        if module.opaque or (module.layer and module.layers is None):
            yield None
        for key, member in _members(ledger, module):
            if type(key) is not str or member is None:
                yield None
            else:
                yield from _of_member(ledger, module, key, member, prefix + key, depth)


def _members(ledger: Ledger, module: Module) -> Iterator[tuple[Hashable, Value | None]]:
    m, layers = ledger.m, module.layers
    table = {**(layers.entries if type(layers) is Mapping else {}), **(module.value.attributes or {})}
    named = {key: m.read(entry) if m.path.implies(entry[0]) else None for key, entry in table.items()}
    yield from named.items()
    if type(layers) is Mapping and layers.is_open:
        yield None, None
    if type(layers) is Sequence:
        listed = layers.plain()
        # A slice keeps the numbers that its layers had.
        if listed is None or module.built is None:
            yield None, None
        else:
            yield from ((str(at), each) for at, each in enumerate(listed) if each not in named.values())


def _of_member(
    ledger: Ledger, module: Module, name: str, member: Value, key: str, depth: int
) -> Iterator[_Entry]:
    role, form = member.role, ledger.form_of(member)
    if type(role) is Module:
        yield from _of_module(ledger, role, f"{key}.", depth - 1)
    elif type(role) is Tensor and (role.is_parameter or module.tensors.get(name) is role):
        if ("not saved", module, name) not in ledger.s.memo:
            is_known = type(form) is Form and form.shape is not None
            yield (key, form.dims, role.site) if is_known else None
    elif not all(map(_holds_no_state, [each for _, each in ledger.m.options(member)])):
        yield None


def _holds_no_state(value: Value) -> bool:
    if type(value) is Object and value.cls is None and not value.builtin:
        role = value.role
        return (
            role is not None
            and type(role) is not Module
            and not getattr(role, "module", None)
            and (getattr(role, "certain", True))
        )
    return type(value.role) is not Module
