"""The interpreter's `Library` for this walk. What it has no shape for goes to the usual one."""

from __future__ import annotations

import ast
from functools import partial, reduce

from torchlint.interp import containers, operators
from torchlint.interp.machine import Machine
from torchlint.knowledge import guesses
from torchlint.knowledge.versions import TorchVersion
from torchlint.model.core.events import Event
from torchlint.model.core.values import (
    NO,
    Call,
    Const,
    External,
    Function,
    Object,
    Sequence,
    Value,
    constant,
    contents,
    roles,
)
from torchlint.model.torch.checkpoints import StateLoaded, StateTaken
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Shaped, StateSized
from torchlint.model.torch.tensors import Shape
from torchlint.semantics import inference
from torchlint.semantics.dispatch import Dispatcher
from torchlint.semantics.shapes import certainty, data, defaults, modules, networks, operations, states, steps
from torchlint.semantics.shapes.ledger import Described, Ledger
from torchlint.shapes import dtypes, numbers
from torchlint.shapes.forms import Form, joined

_HOLDERS = ("torch.nn.Parameter", "torch.nn.Buffer")


class ShapeDispatcher(Dispatcher):
    def __init__(self, m: Machine, target: TorchVersion, keeps_forms: bool) -> None:
        super().__init__(m, target)
        self.forms: dict[ast.AST, Form] | None = {} if keeps_forms else None
        self.ledger = Ledger(self)

    def _tensor(self, value: Value) -> Shaped | None:
        known = self.ledger.of(value)
        return known if known is not None and type(known.form) is Form else None

    def settle(self, value: Value, node: ast.expr) -> Value:
        if self.forms is not None and self.m.frame.source is self.m.source:
            is_tensor = all(type(each.role) is Tensor for _, each in self.m.options(value))
            form = self.ledger.form_of(value) if is_tensor and self._tensor(value) else Form()
            self.forms[node] = joined(self.forms[node], form) if node in self.forms else form
        if type(value) is External and value.name in numbers.CONSTANTS:
            return Const(numbers.CONSTANTS[value.name])
        if type(value) is not Object or value.role is not None:
            return value
        if value.operator in ("len", "size"):
            length = data.length_of(self.ledger, value.operands[0]) if value.operator == "len" else None
            return operations.measured(self.ledger, value) or (value if length is None else Const(length))
        if value.operator in numbers.OPERATORS:
            form = self.ledger.form_of(value)
            return Const(form) if isinstance(form, (int, float)) else value
        return defaults.read(self.m, value) or value

    def call_external(self, callee: External, call: Call) -> Value | None:
        ledger, name, first = self.ledger, callee.name, call.get(0)
        ledger.any_float |= guesses.CHANGES_PRECISION.fits(name)
        if (
            name == "copy.deepcopy"
            and first is not None
            and (first in ledger.known or type(first.role) is Module)
        ):
            ledger.copied.update(module for _, module in roles(first, Module))
            return first
        if name.endswith("DataParallel") and "Distributed" not in name:
            self.memo["splits batches"] = True
        if name.startswith("torch.nn.utils.") and first is not None:
            ledger.rekeyed.update(part for _, module in roles(first, Module) for part in module.subtree())
        if guesses.MERGES_SETTINGS.fits(name.rpartition(".")[2]) and first is not None:
            defaults.forget(self.m, first)
        if type(first) is Sequence and guesses.REORDERS.fits(name):
            containers.shuffle(self.m, first)
        if (made := data.build(ledger, call) or operations.function(ledger, call)) is not None:
            return made
        if name.startswith("einops.layers.torch."):
            modules.describe(ledger, made := Described().attach(Object(call.node)).value, call)
            return made if made in ledger.known else None
        made = super().call_external(callee, call)
        if (
            name in _HOLDERS
            and made is not None
            and (held := call.get(0, "data"))
            and (known := self._tensor(held))
        ):
            ledger.note(made, known._replace(form=known.form._replace(bounds=None), data_at=None), call.site)
        elif isinstance(made, Object) and type(made.role) is Module and made.role.built is call:
            (networks if name.startswith("torchvision.") else modules).describe(ledger, made, call)
        return self._following(made, call.values())

    def _following(self, made: Value | None, given: list[Value]) -> Value | None:
        """What is computed from a spoiled tensor is spoiled."""
        is_new = made is not None and type(made.role) is Tensor and made not in self.ledger.known
        if made and is_new and any(known.is_spoiled for _, known in steps.tensors_among(self.ledger, given)):
            self.ledger.known[made] = Shaped(Form(), is_spoiled=True, is_collated=True)
        return made

    def call_object(self, callee: Object, call: Call) -> Value | None:
        ledger, usual = self.ledger, partial(super().call_object, callee, call)
        if callee in ledger.known:
            for attempt in (modules.call_layer, data.transform, networks.call_network):
                if (made := attempt(ledger, callee, call)) is not None:
                    return made
        made = (
            modules.call_whole(ledger, callee.role, call, usual) if type(callee.role) is Module else usual()
        )
        return self._following(made, call.values())

    def call_method(self, receiver: Object, name: str, call: Call) -> Value | None:
        ledger, module = self.ledger, receiver.role
        if type(module) is Module:
            return self._method_of_module(module, name, call)
        if type(receiver) is not External:
            ledger.any_float |= guesses.CHANGES_PRECISION.fits(name)
            inference.from_method(self, receiver, name, call)
        if (made := operations.method(ledger, receiver, name, call)) is not None:
            return made
        if receiver.role is None and guesses.MERGES_SETTINGS.fits(name):
            defaults.forget(self.m, receiver)
        return self._following(super().call_method(receiver, name, call), [receiver, *call.values()])

    def _method_of_module(self, module: Module, name: str, call: Call) -> Value | None:
        ledger, value, first = self.ledger, module.value, len(self.m.events)
        if name == "forward" and (made := modules.call_layer(ledger, value, call)) is not None:
            return made
        modules.note_method(ledger, module, name, call)
        if name == "register_buffer" and constant(call.get(2, "persistent") or Const(True)) is not True:
            self.memo["not saved", module, constant(call.get(0, "name"))] = True
        made = super().call_method(value, name, call)
        for event in self.m.events[first:] if name.endswith("state_dict") else ():
            is_sure = type(event) is StateTaken or certainty.is_sure(ledger, call.site)
            if (
                isinstance(event, (StateTaken, StateLoaded))
                and is_sure
                and not event.managed
                and (name != "state_dict" or not call.values())
            ):
                self.m.emit(StateSized(event, states.sizes_of(ledger, module)), call.site)
        return made

    def call_on_choice(self, receiver: Value, name: str, call: Call) -> Value | None:
        if name.endswith("_") or name == "backward" or not operations.is_tensor(self.ledger, receiver):
            return None
        return operations.method(self.ledger, receiver, name, call) or super().call_on_choice(
            receiver, name, call
        )

    def call_unseen(self, call: Call, receiver: Value | None, result: Object) -> bool:
        escapes = super().call_unseen(call, receiver, result)
        # Code of the project that was skipped may rebuild a model. Any other may at most cast it.
        is_own = type(receiver) is Function or type(call.callee) is Function
        for value in (*call.values(), *filter(None, [receiver])) if escapes else ():
            for _, each in contents(value):
                self.ledger.forget(each, only_bounds=True)
                if type(each.role) is Module and (is_own or guesses.REBUILDS.fits(call.name)):
                    modules.alter(self.ledger, each.role)
                elif type(each.role) is Module:
                    modules.cast(self.ledger, each.role, dtypes.FLOATING)
                elif each is not receiver and (is_own or guesses.MERGES_SETTINGS.fits(call.name)):
                    defaults.forget(self.m, each)
        self._following(result, call.values())
        return escapes

    def attribute(self, holder: Object, name: str, node: ast.AST) -> Value | None:
        ledger, usual = self.ledger, partial(super().attribute, holder, name, node)
        if type(holder.role) is Module:
            networks.note_access(ledger, holder, name, is_write=False)
            return modules.attribute(ledger, holder, name, node, usual)
        if (known := self._tensor(holder)) is not None:
            return (
                (known.is_spoiled and name != "device" and holder)
                or operations.attribute(ledger, holder, name, node)
                or usual()
            )
        data.note_access(ledger, holder, name)
        return usual()

    def set_attribute(self, holder: Object, name: str, value: Value, node: ast.AST) -> bool:
        ledger, role = self.ledger, holder.role
        if type(role) is Module:
            networks.note_access(ledger, holder, name, is_write=True)
            modules.note_change(ledger, role, name, value)
        elif type(role) is Tensor and name == "data":
            modules.note_new_data(ledger, role, value)
            ledger.forget(holder)
        elif type(role) is Loader:
            self.memo["changed", role] = True
        elif type(role) is Described:
            data.note_access(ledger, holder, name)
            ledger.forget(holder)
        elif (owner := modules.holder_of(holder)) is not None:
            modules.alter(ledger, owner)
        elif name.startswith("<"):
            defaults.forget(self.m, holder)
        return super().set_attribute(holder, name, value, node)

    def item(self, holder: Object, index: Value, node: ast.AST) -> Value | None:
        if type(holder.role) is Shape and getattr(index, "operator", "") == "slice":
            return Object(node)
        known = self._tensor(holder)
        if known is not None and known.is_collated:
            is_part = isinstance(constant(index), str) or (
                known.is_whole_batch and type(constant(index)) is int
            )
            if is_part or known.is_spoiled:
                return self._part_of(known, node)
        if known is not None:
            return operations.item(self.ledger, holder, index, node) or self._unknown_item(
                holder, index, node
            )
        if type(holder.role) is Described and getattr(index, "builtin", type(constant(index)).__name__) in (
            "number",
            "int",
        ):
            return data.sample_of(self.ledger, holder, node)
        return super().item(holder, index, node)

    def _unknown_item(self, holder: Object, index: Value, node: ast.AST) -> Value | None:
        if type(holder.role) is Described:
            return self.ledger.value_for(Form(is_array=True), Shaped(None), self.m.site(node))
        return super().item(holder, index, node)

    def _part_of(self, known: Shaped, node: ast.AST) -> Value:
        return self.ledger.value_for(known.form, known._replace(is_whole_batch=False), self.m.site(node))

    def set_item(self, holder: Object, index: Value, value: Value, node: ast.AST) -> bool:
        known = self._tensor(holder)
        if known is not None and not known.is_collated:
            operations.item(self.ledger, holder, index, node, value)
            self.ledger.forget(holder, only_bounds=True)
            return True
        if type(holder.role) is Module:
            modules.note_change(self.ledger, holder.role, "", value)
        elif holder.role is None and not isinstance(index, Const) and type(holder) is Object:
            defaults.forget(self.m, holder)
        self.ledger.forget(holder, only_bounds=known is None)
        return super().set_item(holder, index, value, node)

    def operate(self, operator: str, operands: list[Value], node: ast.AST) -> Value | None:
        terms = operands[0].plain() if operator == "sum" and type(operands[0]) is Sequence else None
        if terms and all(map(self._tensor, terms)):
            start = operands[1] if len(operands) > 1 else Const(0)
            return reduce(
                lambda total, term: operators.binary(self.m, "Add", total, term, node), terms, start
            )
        made = operations.operate(self.ledger, operator, operands, node)
        return made or self._following(super().operate(operator, operands, node), operands)

    def operate_in_place(self, operator: str, target: Object, other: Value, node: ast.AST) -> Value | None:
        if self._tensor(target) is None:
            return super().operate_in_place(operator, target, other, node)
        is_array = type(target.role) is Described
        made = operations.operate(self.ledger, operator, [target, other], node, in_place=not is_array)
        if is_array:  # it keeps its shape and its dtype
            known, shifted = self.ledger.known[target], self._tensor(made or NO)
            made = None
            if shifted is not None:
                form = known.form._replace(bounds=shifted.form.bounds)
                made = self.ledger.value_for(form, known, self.m.site(node))
        self.ledger.forget(target, only_bounds=True)
        return made or target

    def element(self, iterable: Object, node: ast.AST) -> Value | None:
        loader, made = iterable.role, None
        if (
            type(loader) is Loader
            and loader.built
            and iterable.cls is None
            and ("changed", loader) not in self.memo
        ):
            made = data.batch(self.ledger, loader.built, node)
            if made is not None and (known := self._tensor(made)) is not None:
                self.ledger.keep(made, known._replace(is_whole_batch=True))
        elif iterable in self.ledger.known and not self.ledger.known[iterable].is_collated:
            made = data.sample_of(self.ledger, iterable, node)
            self.ledger.forget(made or NO, only_bounds=True)
        return made or super().element(iterable, node)

    def unpack(self, value: Object, count: int, node: ast.AST) -> list[Value] | None:
        if type(value) is Sequence and value in self.ledger.counted:
            return operations.miscounted(self.ledger, value, count, node)
        known = self._tensor(value)
        if known is None or any(isinstance(each, ast.Starred) for each in getattr(node, "elts", ())):
            return super().unpack(value, count, node)
        if known.is_collated:
            return [self._part_of(known, node) for _ in range(count)]
        if known.form.rank == 0:
            return operations.unpacked_scalar(self.ledger, value, known, count, node)
        return [self.item(value, Const(0), node) or Object(node) for _ in range(count)]

    def is_instance(self, value: Value, class_name: str) -> bool | None:
        known = self._tensor(value)
        if known is not None and known.form.is_array and known.form.shape:
            return class_name == "numpy.ndarray"
        return super().is_instance(value, class_name)

    def another_batch(self, batch: Value) -> Value | None:
        known = self._tensor(batch)
        if known is not None and known.site is not None:
            return self.ledger.value_for(known.form, known, known.site)
        return super().another_batch(batch)

    def may_carry_over(self, events: list[Event]) -> bool:
        return True

    def needs_entry(self, function: Function) -> bool:
        return False
