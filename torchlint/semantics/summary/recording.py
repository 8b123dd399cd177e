"""The ledger of this walk. It also writes down what happens to tensors, each thing under its guard."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from collections.abc import Mapping as Table
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, final

from torchlint.memory import tape
from torchlint.memory.paper import Built
from torchlint.memory.tape import DTypeOf, Ref
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import NONE, Call, Choice, External, Loop, Object, Sequence, Value, contents
from torchlint.model.torch.devices import CPU
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Step
from torchlint.semantics.shapes import operations
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.semantics.state import TorchState
from torchlint.semantics.summary import literals, reach, reasons
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.tensors import devices
from torchlint.shapes.distributions import Distribution
from torchlint.shapes.forms import Form
from torchlint.shapes.layers import Layer
from torchlint.shapes.sizes import Batch, Size


class Scenario(NamedTuple):
    """How the run differs from the script's default one, beyond its arguments."""

    inputs: tuple[Form, ...] = ()
    """What a model is given, where the source does not say."""
    overrides_inputs: bool = False
    """The first model gets them even if it does."""
    batch: tuple[int, int] | None = None
    """The script's batch size, and the one to take instead."""
    processes: int | None = None
    only_memory: bool = False
    """The walk may end as soon as it is clear that there will be no estimate."""


@final
@dataclass(frozen=True)
class Either:
    options: Options[Any]


Pick = Callable[[Any], Any]
"""Gives the same data with each `Either` decided."""


class Noted(NamedTuple):
    guard: Guard
    entry: Callable[[Pick], Any]


class Opens(NamedTuple):
    is_checkpoint: bool


class Closes:
    pass


@dataclass
class ModelUse:
    """The first call of an outermost model, or of a part of it."""

    site: Site
    path: Guard
    inputs: list[Form] = field(default_factory=list)


def flag_of(guard: Guard) -> Any:
    return Either([(guard, True), (~guard, False)]) if guard.order else guard is TRUE


class Recording(Ledger):
    def __init__(self, s: TorchState, scenario: Scenario) -> None:
        super().__init__(s)
        self.scenario = scenario
        self.log: list[Noted] = []
        self.refs: dict[Value, Ref] = {}
        self.last_seen: dict[Ref, int] = {}
        """The last entry of the log during which the script can reach it."""
        self.flags: dict[Ref, Guard] = {}
        self.calls: list[Call] = []
        """Those of modules and of torch's functions that are in progress."""
        self.running: Module | None = None
        """The layer that is being called."""
        self.is_in_place = False
        self.autocast: tuple[str, str] = "", ""
        """Its device type and its dtype."""
        self.fuses_attention, self.uses_gpu = True, False

        self.states: dict[Module, dict[str, Value]] = {}
        """The parameters and buffers of torch's layers."""
        self.bases: dict[Module, Module] = {}
        """For an instance of a class that derives from a layer, that layer."""
        self.born: dict[ast.AST, tuple[Guard, list[Loop]]] = {}
        """By the node that builds a module: its path, and the loops of unknown length around it."""
        self.doubts_about: dict[Module, Reason] = {}
        self.doubts_of_flags: dict[Module, Reason] = {}
        """By outermost model."""
        self.doubts_of_memory: list[Reason] = []
        self.notes: list[str] = []
        self.models: dict[Module, ModelUse] = {}
        self.bare_models: dict[Module, ModelUse] = {}
        """Those without parameters. Beside another model, such a one is a loss or a transform."""
        self.first_seen: dict[Module, Site] = {}
        """For those that were not seen to be built."""
        self.outputs: dict[Module, Form] = {}
        self.batch_sizes: set[int] = set()
        """What the script calls so."""
        self.took_inputs = self.lost_an_output = False
        self.made_from: dict[Value, list[Value]] = {}
        """The arguments of the operation that made a tensor, or of the one that made a parameter's data."""
        self.literals: dict[Value, literals.Numbers] = {}
        self.held: dict[Module, set[Ref]] = defaultdict(set)
        self.computed: set[Value] = set()
        """The tensors that came from a model."""
        self.last_backward = FALSE

        self.replicated: list[Module] = []
        self.replicates_all = self.accumulates = False
        self.units: list[Module] = []
        """What FSDP gathers at once."""
        self.sharded_at: Site | None = None
        self.processes: int | None = None
        self.framework_autocast = ""

    def batch_for(self, size: int) -> int:
        old, new = self.scenario.batch or (None, size)
        return new if size == old else size

    def full_batch(self, size: int, length: int | None) -> Size:
        taken = self.batch_for(size) if self.scenario.batch else min(size, length or size)
        self.batch_sizes.add(taken)
        return Batch(taken)

    def write(self, entry: Callable[[Pick], Any], uses: Iterable[Ref] = (), everywhere: bool = False) -> None:
        for ref in uses:
            self.last_seen[ref] = len(self.log)
        self.log.append(Noted(TRUE if everywhere else self.m.path, entry))

    def look_around(self) -> set[Value]:
        """Notes all that is alive during the next entry."""
        return self._note_alive(reach.everything(self.m, self._held()), len(self.log))

    def glance(self, is_after: bool = False) -> None:
        """The same for the current call alone. Those around it get their turn when it returns."""
        self._note_alive(reach.nearby(self.m, self._held()), len(self.log) - is_after)

    def _held(self) -> list[Value]:
        return [each for call in self.calls for each in call.values()]

    def _note_alive(self, found: set[Value], index: int) -> set[Value]:
        for value in found:
            if (ref := self.refs.get(value)) is not None and self.last_seen.get(ref, -1) < index:
                self.last_seen[ref] = index
        return found

    @property
    def here(self) -> Site:
        return self.calls[-1].site if self.calls else Site(self.m.source, self.m.source.tree.body[0])

    @property
    def is_hopeless(self) -> bool:
        """There will be no estimate, so only the models still matter."""
        return self.lost_an_output or bool(self.doubts_of_memory)

    def mode(self) -> Callable[[Pick], tape.Mode]:
        nest = self.m.iteration.nest() if self.m.iteration else ()
        loops = frozenset(each.loop for each in nest if each.loop.summarised)
        enabled, (kind, half) = flag_of(self.s.grad_enabled), self.autocast
        fuses = self.fuses_attention
        return lambda pick: tape.Mode(pick(enabled), half * ((kind == "cpu") != self.uses_gpu), loops, fuses)

    def ref(self, value: Value, site: Site) -> Ref:
        if value not in self.refs:
            known, call = self.known.get(value), getattr(value, "call", None)
            origin = getattr(value.role, "origin", None)
            is_data = known is not None or (origin is None and call is None)
            site = call.site if call else origin.site if origin else (known and known.site) or site
            reason = partial(reasons.of_input if is_data else reasons.of_undescribed, site)
            form = known.form if known and type(known.form) is Form else Form()
            is_computed = not is_data and (self.s.forward is not None or self._is_computed(value))
            self.refs[value] = Ref(form, reason, is_computed)
        return self.refs[value]

    def _is_computed(self, value: Value) -> bool:
        """Whether it came from a model, through operations that are not described."""
        pending, seen = [value], {value}
        while pending:
            origin = getattr(pending.pop().role, "origin", None)
            found = {each.tensor.value for each in origin.operands} - seen if origin else set()
            seen |= found
            pending += found
        return not self.computed.isdisjoint(seen)

    def argument(self, value: Value, site: Site, uses: list[Ref]) -> Any:
        if type(value) is Choice:
            return Either([(guard, self.argument(each, site, uses)) for guard, each in self.m.options(value)])
        if type(value.role) is Tensor:
            uses.append(ref := self.ref(value, site))
            self._note_flag(value.role, ref)
            return ref
        if type(value) is Sequence and value.exact and value.kind != "set":
            items = [(guard, each) for guard, each in value.items if guard.meets(self.m.path)]
            if all(self.m.path.implies(guard) for guard, _ in items):
                return tuple(self.argument(each, site, uses) for _, each in items)
        if type(value) is External and value.name.startswith("torch.nn.functional."):
            return value.hint
        if type(value) is Object and value.operator == "dtype":
            return DTypeOf(self.ref(value.operands[0], site))
        form = self.form_of(value)
        if type(form) is Layer and isinstance(value, Object) and value.call is not None:
            return self.built(value)
        truth = getattr(value, "truth", None)
        return flag_of(truth) if truth is not None and getattr(value, "builtin", "") == "bool" else form

    def built(self, value: Object) -> Built:
        assert value.call is not None
        call = value.call
        args, keywords = self._arguments(call.args, call.keywords, call.site, [])
        return Built(call.name.rpartition(".")[2], args, keywords)

    def _arguments(
        self, args: list[Value], keywords: Table[str, Value], site: Site, uses: list[Ref]
    ) -> tuple[list[Any], dict[str, Any]]:
        named = {key: self.argument(each, site, uses) for key, each in keywords.items() if key != "device"}
        return [self.argument(each, site, uses) for each in args], named

    def _note_flag(self, tensor: Tensor, ref: Ref) -> None:
        if (tensor.is_parameter or tensor.is_leaf) and self.flags.get(ref) is not tensor.needs_grad:
            self.flags[ref], flag = tensor.needs_grad, flag_of(tensor.needs_grad)
            self.write(lambda pick: tape.SetTrainable(ref, pick(flag)), [ref])

    def results(self, value: Value | None, site: Site, uses: list[Ref]) -> Any:
        if type(value) is Sequence:
            return tuple(self.results(each, site, uses) for _, each in value.items)
        if value is None or type(value.role) is not Tensor:
            return None
        uses.append(self.ref(value, site))
        return uses[-1]

    def ran(
        self, name: str, step: Step, args: list[Value], keywords: Table[str, Value], made: Value | None
    ) -> None:
        site, uses, module = step.site, list[Ref](), self.running if name.startswith("nn.") else None
        results = self.results(made, site, uses)
        is_write = (name.endswith("_") or name == "setitem") and type(args[0].role) is Tensor
        self._note_values(name, args, keywords, made)
        self.made_from[made or NONE] = [*args, *keywords.values()]
        if (not uses and not is_write) or self.is_hopeless:
            return
        if getattr(made and self.known.get(made), "is_spoiled", False):
            self.doubts_of_memory.append(Reason(site, f"with these sizes torch raises at `{site.code}`"))
        given, named = self._arguments(args, keywords, site, uses)
        results = given[0] if is_write and not results else results
        if name in ("getitem", "setitem"):
            given[1] = operations.subscript(args[1], given[1])
        if device := self._destination(name, keywords):
            named["device"] = device
        if (
            type(self.form_of(args[0]) if args else None) is Distribution
            and isinstance(args[0], Object)
            and args[0].call
        ):
            call = args[0].call
            named["distribution"] = Built(
                call.name.rpartition(".")[2], *self._arguments(call.args, call.keywords, site, uses)
            )
        what: str | Built = name + "_" * self.is_in_place
        weights, training = {}, True
        if module is not None:
            what = self.built(module.value)
            weights = {
                key: self.argument(each, site, uses) for key, each in self.states.get(module, {}).items()
            }
            training = flag_of(~module.training.when(self.m.path, False))
        elif name.startswith("nn.") and step.built is not None:
            what = Built(name[3:], *self._arguments(step.built.args, step.built.keywords, site, []))
        if weights or any(each in self.computed for value in args for _, each in contents(value)):
            self.computed.update(each for _, each in contents(made or NONE))
        origin, mode = partial(reasons.of_operation, site, [*args, *keywords.values()]), self.mode()
        self.glance()
        self.write(
            lambda pick: tape.Compute(
                pick(what), pick(given), pick(named), results, mode(pick), origin, weights, pick(training)
            ),
            uses,
        )

    def _note_values(
        self, name: str, args: list[Value], keywords: Table[str, Value], made: Value | None
    ) -> None:
        if made is None or name.endswith("_") or self.is_in_place:
            if any(each in self.literals for each in args):
                self.literals.clear()  # others may be views of it
        elif type(
            form := self.known[made].form if made in self.known else None
        ) is Form and keywords.keys() <= {"device"}:
            given = [self.literals.get(each) or self._numbers(each) for each in args]
            if (found := literals.computed(name, given, form)) is not None:
                self.literals[made] = found

    def _numbers(self, value: Value) -> Any:
        form = self.form_of(value)
        return (
            form
            if all(isinstance(each, (int, float)) for each in (form if type(form) is tuple else [form]))
            else None
        )

    def _destination(self, name: str, keywords: Table[str, Value]) -> str:
        """Whatever is not seen to be the CPU is the script's device."""
        if name in ("to", "cuda", "cpu") and self.calls:
            places = devices.destination(self.s, self.calls[-1])
        else:
            given = keywords.get("device")
            places = (
                devices.places_of(self.s, given)
                if given and getattr(given, "value", ...) is not None
                else None
            )
        if places is None:
            return "cuda" * name.startswith("torch.cuda.")
        return "cpu" if all(place is CPU for _, place in places) else "cuda"
