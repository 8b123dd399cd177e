"""Tensors and modules. They refer to each other, and to the events in which they were made."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import final

from torchlint.knowledge import guesses
from torchlint.knowledge.operations import Saves
from torchlint.model.core.events import Event
from torchlint.model.core.facts import Fact, Options
from torchlint.model.core.grades import GUESSED, Grade
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, External, Mapping, Object, Role, Sequence, Value
from torchlint.model.torch.devices import UNKNOWN_PLACE, Place
from torchlint.shapes.forms import Form


@final
class Tensor(Role):
    """The program changes `needs_grad` and `lacks_grad`, so rules read them from events, not from here."""

    certain = True
    """False for what may as well be an array, or a container of tensors."""
    needs_grad: Guard = FALSE
    lacks_grad: Guard = FALSE
    """Where neither holds, we do not know."""
    origin: Operation | None = None
    """None for a leaf, and for a tensor with an unknown past."""
    site: Site | None = None
    is_leaf = False
    is_parameter = False
    is_data = False
    """A batch from a loader, or a part of one."""
    is_refilled = False
    """It may be a container, and got an entry under a key that we cannot read."""
    permuted = False
    """It may not be contiguous, so `reshape` may copy it."""
    places: Options[Place] = ((TRUE, UNKNOWN_PLACE),)
    placed_like: Tensor | None = None
    """The tensor whose device it took, as from `ones_like`."""
    dtype = ""
    """`float`, `int`, `bool` or `byte`, if known."""
    from_integers = False
    """It was computed from integers or booleans alone, so it may be unable to have gradients."""
    form: Form | None = None
    least_rank = 0
    """`views/forms.py` fills these in when it is asked."""
    module: Module | None = None
    """The module whose parameter or buffer it is."""
    borrowers: tuple[Module, ...] = ()
    """The other modules that registered this parameter. It moves with each of them too."""
    stands_for: Module | None = None
    """It is any one of this module's parameters, as in `for p in model.parameters()`."""
    listed_at = 0
    """With `stands_for`: conditions newer than this one select among the parameters."""
    flag_test: Guard | None = None
    """With `stands_for`: what `p.requires_grad` gives."""
    joined_graph: Guard = FALSE
    """On a leaf: where a write gave it a history, so that it is a leaf no longer."""
    detached: Guard = FALSE
    """Where `detach_()` took its history away."""
    split_by: Operation | None = None
    """The operation that returned it, or the tensor that it is a view of, as one of several views."""

    def __init__(self) -> None:
        self.storage = self
        """The tensor whose version counter it shares: its own, unless it is a view or was detached."""
        self.base = self
        """The tensor of which it is a view that autograd tracks."""
        self.writes: tuple[Operation, ...] = ()
        """On a `base`: the in-place operations that are now part of its history."""

    @property
    def is_present(self) -> bool:
        return self.certain and self.site is not None

    @property
    def passed_type_tests(self) -> Guard:
        """Use under `isinstance(x, Tensor)` makes `x` certain, but it is a tensor only on that side."""
        passed = TRUE
        for key, holds in (self.value.tests or {}).items():
            match key:
                case ("isinstance", External(name="torch.Tensor")) | "is_tensor":
                    passed &= holds
                case ("isinstance", External(name=name)) if not name.startswith("torch."):
                    passed &= ~holds
        return passed


@dataclass(eq=False, repr=False, slots=True)
class Operand:
    slot: str
    """`self`, `other`, `third`, `index`, `mask`, `params`, or `extra` for any further argument."""
    guard: Guard
    tensor: Tensor
    needs_grad: Guard
    lacks_grad: Guard
    history: tuple[Operation, ...]
    """The operations that its gradient goes to."""


@dataclass(eq=False, repr=False)
class Operation(Event):
    """A tensor was computed from others, with or without a graph."""

    name: str
    operands: list[Operand]
    result: Tensor
    grad_enabled: Guard
    records: Guard
    """Where it surely became a node of the graph."""
    differentiable: bool = True
    opaque: bool = False
    """Code that we cannot see. Gradients are taken to pass through it."""
    in_place: bool = False
    call: Call | None = None
    module: Module | None = None
    """The layer, or the unseen module, that did it."""
    slots: Collection[tuple[str, Value]] = ()
    """What it was given, numbers too."""
    saved: list[tuple[Guard, Tensor]] = field(default_factory=list)
    unknown: Collection[Object] = ()
    """Arguments of which we know nothing, and which may be tensors."""
    saves: Saves = ()
    """What it would save, by slot. `saved` has only what it surely did."""
    single_use: bool = False
    """A backward pass frees something that it keeps, so a second pass through it raises."""
    guessed: bool = False
    """With `opaque`: nothing suggests that gradients really pass through it."""

    @property
    def grade(self) -> Grade:
        return GUESSED if self.opaque else self.result.grade


class Link:
    """`child` is registered in `parent` from the event index `since`, and before `until`."""

    __slots__ = ("child", "guard", "key", "parent", "since", "until")

    def __init__(self, parent: Module, key: Hashable, child: Module, guard: Guard, since: int) -> None:
        self.parent = parent
        self.key = key
        self.child = child
        self.guard = guard
        self.since = since
        self.until: int | None = None

    def holds_at(self, index: int | None) -> bool:
        if index is None:
            return self.until is None
        return self.since <= index and (self.until is None or index < self.until)


@final
class Module(Role):
    """The program changes the facts, `trainable` and `frozen`, so rules read them from events."""

    confirmed = True
    """False while it is only something that was moved or called, and may be a tensor or a function."""
    may_lack_weights = False
    """Unseen code built it, and it was only moved and called, as a metric or a transform is."""
    layer = ""
    """The name of its `torch.nn` class, if it is one or derives from one other than `Module`."""
    opaque = False
    """We cannot see all that is in it."""
    built: Call | None = None
    inner: Module | None = None
    """For `DataParallel` and the other wrappers, which `layer` names."""
    layers: Sequence | Mapping | None = None
    """The contents of a `Sequential`, a `ModuleList` and their kin."""
    stands_for: Module | None = None
    """It is any one of that module's submodules, as in `for m in net.modules()`."""
    listed_at = 0
    """With `stands_for`: conditions newer than this one select among the submodules."""
    copy_of: Module | None = None
    """The module of which it is a deep copy, or the layer that a `TransformerEncoder` repeats."""
    built_in: ModuleCalled | None = None
    """The call of a module during which it was built."""
    network: str = ""
    """For a well-known network from a library, its kind in `knowledge/frameworks.tsv`."""
    family = ""
    """The same for one that `from_pretrained` gave in eval mode."""
    is_from_library = False
    """It comes from a source in that table, whose own code is taken to be right."""
    constructed = False
    pretrained = False
    exposed = False
    """Somewhere the program reads or sets its weights by hand."""
    is_steered = False
    """Code that we do not follow may switch its mode at any time."""
    trainable: Guard = TRUE
    frozen: Guard = FALSE

    def __init__(self, place: Place, training: bool | None) -> None:
        self.place: Fact[Place] = Fact(place)
        self.training: Fact[bool | None] = Fact(training)
        self.parents: list[Link] = []
        self.children: list[Link] = []
        self.tensors: dict[str, Tensor] = {}
        """Its own parameters and buffers, as far as they were seen."""

    @property
    def is_present(self) -> bool:
        return self.built is not None

    @property
    def is_truthy(self) -> bool:
        return self.built is not None and self.layers is None

    @property
    def name(self) -> str:
        """For messages."""
        return self.value.label or self.layer or "the model"

    @property
    def clues(self) -> tuple[str, ...]:
        return *self.value.clues, self.layer

    @property
    def is_named_as_a_loss(self) -> bool:
        return guesses.LOSS.fits(*self.clues, self.value.cls.name if self.value.cls else "")

    def lineage(self, at: int | None = None) -> list[Module]:
        """Itself and all that held it at an event index; by default, now."""
        found, seen = [self], {self}
        for module in found:
            for link in module.parents:
                if link.parent not in seen and link.holds_at(at):
                    seen.add(link.parent)
                    found.append(link.parent)
        return found

    def subtree(self, at: int | None = None) -> list[Module]:
        """Itself and all the submodules that were seen."""
        found, seen = [self], {self}
        for module in found:
            for link in module.children:
                if link.child not in seen and link.holds_at(at):
                    seen.add(link.child)
                    found.append(link.child)
        return found

    def holds(self, other: Module, at: int | None = None) -> bool:
        """Whether `other` is this module or lies within it."""
        return other is self or (bool(self.children) and self in other.lineage(at))

    def overlaps(self, other: Module, at: int | None = None) -> bool:
        return self.holds(other, at) or other.holds(self, at)

    def unwrapped(self) -> Module:
        return self.inner.unwrapped() if self.inner is not None else self


@dataclass(eq=False, repr=False)
class ModuleCalled(Event):
    """It comes before the events of the call, which end at the index `end`."""

    module: Module
    call: Call
    grad_enabled: Guard
    in_train_mode: Guard
    in_eval_mode: Guard
    places: Options[Place]
    outer: ModuleCalled | None
    """The call of a module from which this one was made."""
    result: Value | None = None
    end: int = 0
    is_replayed: bool = False
    """An equal block was walked before, so the layers of this one have no events."""
    is_smoke_test: bool = False
    """It only tries the model out, and so tells nothing of where other files run it."""
