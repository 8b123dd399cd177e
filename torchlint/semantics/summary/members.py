"""The submodules, parameters and buffers of a module, and whether those are all that it has."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torchlint.knowledge import guesses
from torchlint.model.core.facts import visible
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Const, Mapping, Object, Sequence, Value
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.summary import reasons
from torchlint.semantics.summary.reasons import Reason
from torchlint.shapes.forms import Form

if TYPE_CHECKING:
    from torchlint.semantics.summary.recording import Recording

_GIVING_NO_MODULE = (
    "builtins.", "numpy.", "math.", "os.", "logging.", "collections.", "itertools.", "argparse.", "random.",
    "pathlib.", "time.", "json.", "yaml.", "types.", "re.", "scipy.", "functools.", "torchvision.transforms.",
    "torch.", "omegaconf.", "parse_", "torchmetrics.",
)  # fmt: skip
_WITHOUT_PARAMETERS = re.compile(
    r"^(?!Linear|Adaptive\w+Loss)\w+Loss$|[Pp]ool|Pad|Dropout|[Ss]huffle|[Ff]old|Distance"
)
_OF_TORCH_THAT_MAY = (
    "torch.nn.",
    "torch.load",
    "torch.hub.",
    "torch.jit.",
    "torch.ao.",
    "torch.quantization",
)


@dataclass
class Members:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    children: dict[str, Module] = field(default_factory=dict)
    gap: Reason | None = None
    """Why it may have others, or why their sizes are not known."""


def site_of(book: Recording, module: Module) -> Site:
    return module.built.site if module.built else book.first_seen.setdefault(module, book.here)


def outermost(module: Module) -> Module:
    """The model that holds it, without the wrappers."""
    return module.lineage()[-1].unwrapped()


def members_of(book: Recording, module: Module) -> Members:
    found, site = Members(), site_of(book, module)
    base = book.bases.get(module, module)
    found.tensors = {
        key: role for key, each in book.states.get(base, {}).items() if type(role := each.role) is Tensor
    }
    found.gap = book.doubts_about.get(module) or book.doubts_about.get(base)
    is_layer = bool(module.layer) and module.layers is None and module.inner is None
    if module in book.altered or base in book.altered:
        found.gap = found.gap or Reason(
            site, f"`{site.code}` is changed later in a way that was not followed"
        )
    elif (is_layer and base not in book.states and not has_no_parameters(module.layer)) or (
        not is_layer and not _is_plain_module(module)
    ):
        found.gap = found.gap or Reason(site, f"the layers of `{site.code}` are not in the project's source")
    for key, value, is_sure in _held(book, module):
        _add(book, module, found, key, value, is_sure)
    return found


def has_no_parameters(layer: str) -> bool:
    return bool(_WITHOUT_PARAMETERS.search(layer))


def _is_plain_module(module: Module) -> bool:
    cls = module.value.cls
    if cls is None:
        return module.layers is not None or module.inner is not None or not module.opaque
    return all(
        base.startswith(("torch.nn.", "builtins.", "abc.", "typing.")) or _is_bare(base)
        for base in cls.unseen_bases
    )


def _is_bare(base: str) -> bool:
    """Bases that bring methods and no layers."""
    return base.endswith((".LightningModule", "Mixin", ".PreTrainedModel"))


def _held(book: Recording, module: Module) -> Iterator[tuple[Hashable, Value, bool]]:
    path, layers = book.m.path, module.layers
    table = {**(layers.entries if type(layers) is Mapping else {}), **(module.value.attributes or {})}
    named = set()
    for key, entry in table.items():
        options = [each for _, value in visible(entry, path) for _, each in book.m.options(value)]
        named.update(options)
        yield from ((key, each, len(options) == 1 and path.implies(entry[0])) for each in options)
    if type(layers) is Mapping and layers.is_open:
        yield None, _unknown_module(), False
    for at, (guard, item) in enumerate(layers.items if type(layers) is Sequence else ()):
        options = [each for _, each in book.m.options(item) if each not in named and guard.meets(path)]
        is_sure = type(layers) is Sequence and layers.exact and len(options) == 1 and path.implies(guard)
        yield from ((str(at), each, is_sure) for each in options)
    if type(layers) is Sequence and not layers.exact and not layers.items:
        yield None, _unknown_module(), False


def _unknown_module() -> Object:
    value = Object()
    value.is_lost = True
    return value


def _add(book: Recording, module: Module, found: Members, key: Hashable, value: Value, is_sure: bool) -> None:
    role, site = value.role, site_of(book, module)
    is_state = type(role) is Tensor and (role.is_parameter or module.tensors.get(str(key)) is role)
    is_sure &= type(key) is str
    if type(role) is Module and role.confirmed:
        if is_sure:
            found.children[str(key)] = role
        elif any(each.tensors or each.gap for _, _, each in walk(book, role, {module})):
            found.gap = found.gap or _undecided(book, site_of(book, role))
    elif type(role) is Tensor and is_state:
        if is_sure:
            found.tensors[str(key)] = role
        elif role.is_parameter:
            found.gap = found.gap or _undecided(book, role.site or site)
    elif _may_be_module(value):
        where = value.call.site if isinstance(value, Object) and value.call else site
        found.gap = found.gap or Reason(
            where, f"`{where.code}` may give layers that are not in the project's source"
        )


def _undecided(book: Recording, site: Site) -> Reason:
    guard, loops = book.born.get(site.node, (book.m.path, ()))
    if loops:
        loop = loops[0]
        return reasons.of_sizes(loop.site, "the loop that builds layers", filter(None, [loop.iterable]))
    tested = [atom.subject for atom in guard.given(book.m.path).atoms if isinstance(atom.subject, Value)]
    reason = reasons.of_sizes(site, f"whether `{site.code}` is built", tested)
    return (
        reason
        if "depends" in reason.text
        else Reason(site, f"it is not known whether `{site.code}` is built")
    )


def _may_be_module(value: Value | None) -> bool:
    if type(value) is not Object or value.builtin or getattr(value.role, "certain", value.role is not None):
        return False
    if value.is_lost or value.operator == "any":
        return not value.operands or not all(isinstance(each, Const) for each in value.operands)
    if value.call is not None:
        name = value.call.name
        if guesses.NO_MODULE.fits(name):
            return False
        is_function = name.startswith("torch.nn.") and name.rpartition(".")[2].islower()
        is_method = "." not in name and value.call.callee is None and not value.latent and name.islower()
        return not (is_function or is_method) and (
            name.startswith(_OF_TORCH_THAT_MAY) or not name.startswith(_GIVING_NO_MODULE)
        )
    if value.operator in ("element", "getattr"):
        return _may_be_module(value.operands[0]) or type(value.operands[0].role) is Module
    owner = value.owner
    return owner is not None and (_may_be_module(owner) or (type(owner.role) is Module and owner.cls is None))


def walk(
    book: Recording, module: Module, seen: set[Module] | None = None, name: str = ""
) -> Iterator[tuple[str, Module, Members]]:
    """As `named_modules` gives them."""
    seen = set() if seen is None else seen
    seen.add(module)
    found = members_of(book, module)
    yield name, module, found
    for key, child in found.children.items():
        if child not in seen:
            yield from walk(book, child, seen, f"{name}.{key}" if name else key)


def state_of(book: Recording, module: Module) -> tuple[dict[Tensor, tuple[str, Module]], Reason | None]:
    """Each tensor under its first name, with the module that holds it there."""
    tensors: dict[Tensor, tuple[str, Module]] = {}
    gap = None
    for name, holder, found in walk(book, module):
        gap = gap or found.gap
        for key, tensor in found.tensors.items():
            tensors.setdefault(tensor, (f"{name}.{key}" if name else key, holder))
    return tensors, gap


def why_unsized(book: Recording, tensor: Tensor, holder: Module) -> Reason | None:
    known, site = book.known.get(tensor.value), tensor.site or site_of(book, holder)
    if sizes_of(known and known.form) is not None:
        return None
    if holder in book.states and holder.value.call is not None:
        return reasons.of_operation(site, holder.value.call.values())
    return reasons.of_operation(site, book.made_from.get(tensor.value, ()))


def sizes_of(form: object) -> tuple[int, ...] | None:
    """None unless all are numbers."""
    if type(form) is not Form or form.shape is None:
        return None
    sizes = tuple(int(each) for each in form.shape if isinstance(each, int))
    return sizes if len(sizes) == len(form.shape) else None
