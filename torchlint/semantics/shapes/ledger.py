"""Between the walk's values and the arguments and results of `torchlint.shapes`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any

from torchlint.model.core.guards import TRUE
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Choice, Const, External, Loop, Object, Role, Sequence, Value
from torchlint.model.torch.devices import Device
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Shaped, Step
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd
from torchlint.shapes import dtypes, numbers
from torchlint.shapes.forms import DType, Form, Many, Opaque, joined
from torchlint.shapes.sizes import Size, Symbolic, symbol

_DEPTH = 12
_PYTHON_TYPES = {"builtins.float": dtypes.DOUBLE, "builtins.int": dtypes.LONG, "builtins.bool": dtypes.BOOL}


class Described(Role):
    """An array, a transform, a dataset or a distribution. The ledger has the rest."""

    is_present = True


class Ledger:
    def __init__(self, s: TorchState) -> None:
        self.s, self.m = s, s.m
        self.known: dict[Value, Shaped] = {}
        self._sharing: dict[int, list[Value]] = defaultdict(list)
        """By the id of a `sized_at` or of bounds, the values that have had it."""
        self.counted: dict[Value, Shaped] = {}
        """The tuples whose length follows from a shape."""
        self._unknown: dict[Value, Any] = {}
        self._passes: dict[Hashable, list[tuple[int, Form]]] = defaultdict(list)
        self.doubts = 0
        """The calls in progress that may not go as the walk takes them."""
        self.any_float = False
        """Something may have changed which of the floats a tensor has."""
        self.altered: set[Module] = set()
        """What these compute no longer follows from how they were built."""
        self.rekeyed: set[Module] = set()
        """The same for the keys of their state."""
        self.copied: set[Module] = set()
        """Each also stands for its deep copies."""
        self.weights: dict[Module, str] = {}
        """The dtypes of those that were cast."""

    def ran(
        self, name: str, step: Step, args: list[Value], keywords: Mapping[str, Value], made: Value | None
    ) -> None:
        """A rule was tried. A ledger that keeps a tape writes that down."""

    def full_batch(self, size: int, length: int | None) -> Size | None:
        """What every batch of such a loader is taken to hold, if only the largest matters."""
        return None

    def keep(self, value: Value, known: Shaped) -> None:
        self.known[value] = known
        if type(known.form) is Form:
            for shared in filter(None, (known.sized_at, known.form.bounds)):
                self._sharing[id(shared)].append(value)

    def note(self, value: Value, known: Shaped, site: Site) -> None:
        iteration = self.m.iteration
        self.keep(value, known._replace(site=site, iteration=iteration))
        for each in iteration.nest() if iteration and type(known.form) is Form else ():
            if each.loop.summarised:
                self._passes[_place(each.loop, site)].append((each.number, known.form))

    def value_for(self, form: Any, known: Shaped, site: Site) -> Value:
        """A new value for a rule's result. `known` has its history."""
        if isinstance(form, (int, float)):
            return Const(form)
        if type(form) is tuple:
            made = self.m.sequence(site.node, "tuple", [self.value_for(each, known, site) for each in form])
            self.counted[made] = known
            return made
        if type(form) is Many:
            return self.m.sequence(site.node, "tuple", [self.value_for(form.item, known, site)], exact=False)
        value = Object(site.node)
        if type(form) is Symbolic:
            value.builtin = "number"
        elif type(form) is Form and not form.is_array:
            autograd.new_tensor(site, value).certain = not known.is_collated
        elif form is None:
            return value
        else:
            value.builtin = "array" if type(form) is Form else ""
            Described().attach(value)
        self.note(value, known._replace(form=form), site)
        return value

    def forget(self, value: Value, only_bounds: bool = False) -> None:
        """Also for what may be the same tensor or share its values, as a view or an idle cast does."""
        known = self.known.get(value)
        if known is None or type(known.form) is not Form:
            if not only_bounds:
                self.known.pop(value, None)
            return
        bounds = known.form.bounds
        related = [value, *self._sharing.pop(id(bounds), ())]
        related += () if only_bounds else self._sharing.pop(id(known.sized_at), ())
        for other in related:
            each = self.known.get(other)
            if each is None or type(each.form) is not Form:
                continue
            if not only_bounds and (other is value or (known.sized_at and each.sized_at is known.sized_at)):
                del self.known[other]
            elif bounds and each.form.bounds is bounds:
                self.known[other] = each._replace(form=each.form._replace(bounds=None))

    def of(self, value: Value) -> Shaped | None:
        """What holds here, on every path."""
        if type(value) is Choice:
            found = [self.of(option) for _, option in self.m.options(value)]
            forms = [each for each in found if each is not None and type(each.form) is Form]
            if not forms or len(forms) < len(found):
                return next((Shaped(Form(), is_spoiled=True) for each in forms if each.is_spoiled), None)
            first = max(forms, key=lambda each: each.is_spoiled)
            return first._replace(form=reduce(joined, (each.form for each in forms)))
        known = self.known.get(value)
        if known is None or known.iteration is None or known.iteration is self.m.iteration:
            return known
        running = {each.loop for each in self.m.iteration.nest()} if self.m.iteration else ()
        for made in known.iteration.nest():
            if made.loop.summarised and made.loop not in running:
                if type(known.form) is not Form:
                    return None
                known = known._replace(form=self._after(made.loop, known))
        return known

    def _after(self, loop: Loop, known: Shaped) -> Form:
        """The loop may have run any number of times, so only what two passes agree on still holds."""
        assert known.site is not None
        passes = self._passes[_place(loop, known.site)]
        if len({number for number, _ in passes}) < 2:
            return Form(None, known.form.dtype, is_array=known.form.is_array)
        return reduce(joined, (form for _, form in passes))._replace(bounds=None)

    def form_of(self, value: Value, depth: int = _DEPTH) -> Any:
        if isinstance(value, Const):
            return value.value
        if (known := self.of(value)) is not None:
            form = known.form
            is_loose = self.any_float and type(form) is Form and form.dtype in dtypes.FLOATS
            return form._replace(dtype=dtypes.FLOATING) if is_loose else form
        if type(value.role) is Tensor and value.role.certain:
            return Form()
        if type(value.role) is Device:
            return "device"
        if not depth:
            return Opaque()
        if type(value) is Sequence:
            return self._of_sequence(value, depth - 1)
        if type(value) is Choice:
            forms = [self.form_of(option, depth - 1) for _, option in self.m.options(value)]
            return self._one_of(value, forms)
        if type(value) is External and (dtype := _dtype_named(value.name)):
            return DType(dtype)
        assert isinstance(value, Object)
        if value.operator == "slice":
            return slice(*(self.form_of(each, depth - 1) for each in value.operands))
        if value not in self._unknown:
            found = None
            if value.operator in numbers.OPERATORS and value.builtin != "str":
                found = numbers.compute(
                    value.operator, [self.form_of(each, depth - 1) for each in value.operands]
                )
            self._unknown[value] = (
                Opaque(symbol(value.label), value.builtin == "number") if found is None else found
            )
        return self._unknown[value]

    def _of_sequence(self, value: Sequence, depth: int) -> Any:
        items = [
            (guard, self.form_of(item, depth)) for guard, item in value.items if guard.meets(self.m.path)
        ]
        if value.kind == "set":
            return Opaque()
        if value.exact and all(guard is TRUE or self.m.path.implies(guard) for guard, _ in items):
            return tuple(form for _, form in items)
        forms = [form for _, form in items]
        is_alike = bool(forms) and all(type(each) is Form for each in forms)
        return Many(reduce(joined, forms)) if is_alike else Opaque()

    def _one_of(self, value: Choice, forms: list[Any]) -> Any:
        kinds = set(map(type, forms))
        if kinds == {Form}:
            return reduce(joined, forms)
        if len(kinds) == 1 and all(each == forms[0] for each in forms):
            return forms[0]
        return self._unknown.setdefault(value, Opaque(is_number=all(map(numbers.is_number, forms))))


def _place(loop: Loop, site: Site) -> Hashable:
    return loop, site.node, site.caller and site.caller.node


def _dtype_named(dotted: str) -> str:
    package, _, name = dotted.rpartition(".")
    if package == "numpy":
        return _PYTHON_TYPES.get(f"builtins.{name}") or dtypes.named(name)
    return dtypes.named(name) if package in ("torch", "torch.cuda") else _PYTHON_TYPES.get(dotted, "")
