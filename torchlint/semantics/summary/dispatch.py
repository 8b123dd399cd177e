"""The interpreter's `Library` for this walk."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from torchlint.interp import attributes, budgets, calls, operators
from torchlint.interp.library import Exit
from torchlint.interp.machine import Machine
from torchlint.knowledge import guesses
from torchlint.knowledge.versions import TorchVersion
from torchlint.model.core.events import Event
from torchlint.model.core.values import (
    NO,
    NONE,
    YES,
    Call,
    Class,
    Const,
    External,
    Function,
    Object,
    Sequence,
    Value,
    constant,
    roles,
)
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.optimizers import Scaler, Stepped
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Step
from torchlint.model.torch.tensors import Backward
from torchlint.semantics.shapes import modules
from torchlint.semantics.shapes import steps as rules
from torchlint.semantics.shapes.dispatch import ShapeDispatcher
from torchlint.semantics.summary import copies, layers, members, modes, parallel, steps, surroundings
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Closes, Opens, Recording, Scenario
from torchlint.shapes.forms import Opaque

_SIZING = re.compile(
    "size|shape|features|channels|dim|num_|stride|padding|dilation|groups|mode|first|scale|bias"
)
"""The attributes of torch's layers on which sizes hang."""
_LONGEST_LOOP_OUTSIDE_MODELS = 512


class SummaryDispatcher(ShapeDispatcher):
    tries_other_settings = False

    def __init__(self, m: Machine, target: TorchVersion, scenario: Scenario) -> None:
        super().__init__(m, target, keeps_forms=False)
        self.ledger = self.book = Recording(self, scenario)
        self.building = self.depth = self.blocks = 0
        """The constructors of modules, the calls of modules, and those of repeated blocks, in progress."""
        self.fitted: Value | None = None
        """The loader that a framework's `fit` was given."""

    def owns(self, package: str) -> bool:
        """A copy of a library of models in the project is better than the table."""
        return package not in ("torchvision", "timm") and super().owns(package)

    def unrolls(self, words: Iterable[str], count: int) -> bool:
        is_in_model = self.building > 0 or self.forward is not None
        return is_in_model or (count <= _LONGEST_LOOP_OUTSIDE_MODELS and super().unrolls(words, count))

    @contextmanager
    def _calling(self, call: Call) -> Iterator[None]:
        self.book.calls.append(call)
        yield
        self.book.calls.pop()

    @contextmanager
    def _within_model(self) -> Iterator[None]:
        outer, self.m.room = self.m.room, budgets.WITHIN_MODELS
        yield
        self.m.room = outer

    def may_carry_over(self, events: list[Event]) -> bool:
        """Once the optimizer has its state, only a loop that piles up gradients needs a second pass."""
        kinds = {type(each) for each in events if not getattr(each, "assumed", False)}
        if self.building or self.depth:
            return True
        return not self.book.is_hopeless and (
            not self.m.in_later_pass or (Backward in kinds and Stepped not in kinds)
        )

    def call_function(self, function: Function, call: Call, run: Callable[[], Value]) -> Value:
        entries = len(self.book.log)
        made = super().call_function(function, call, run)
        if len(self.book.log) > entries:
            self.book.glance(is_after=True)
        return made

    def settle(self, value: Value, node: ast.expr) -> Value:
        value = super().settle(value, node)
        if type(value) is Object and value.operator == "Mod" and constant(value.operands[1]) == 1:
            return Const(0) if value.builtin == "number" else value
        if type(size := constant(value)) is int and guesses.BATCH_SIZE.fits(_name_at(node)):
            self.book.batch_sizes.add(taken := self.book.batch_for(size))
            return value if taken == size else Const(taken)
        return value

    def construct(self, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]) -> None:
        def counted() -> None:
            is_module = type(instance.role) is Module
            self.building += is_module
            with self._within_model() if is_module else nullcontext():
                initialise()
            self.building -= is_module

        self._note_birth(call)
        super().construct(instance, cls, call, counted)

    def _note_birth(self, call: Call) -> None:
        nest = self.m.iteration.nest() if self.m.iteration else ()
        self.book.born[call.node] = self.m.path, [each.loop for each in nest if each.loop.summarised]

    def call_external(self, callee: External, call: Call) -> Value | None:
        book, name, first = self.book, callee.name, call.get(0, "model")
        if (made := surroundings.answer(book, call)) is not None:
            return made
        if first is not None and (twin := copies.made_by(book, name, first)) is not None:
            return twin
        if (made := parallel.checkpoint(book, call) or layers.well_known_network(book, call)) is not None:
            return made
        parallel.note_call(book, call)
        self._note_birth(call)
        with self._calling(call):
            made = super().call_external(callee, self._with_other_batch(call))
        if (
            type(made) is Object
            and made.call is None
            and made in book.known
            and type(made.role) is not Tensor
        ):
            made.call = call
        if made is not None and name == "torch.nn.Parameter":
            book.made_from[made] = book.made_from.get(call.get(0, "data") or NO) or call.values()
        if made is not None and type(module := made.role) is Module and module.built is call:
            layers.give_state(book, module, call)
        if name.startswith("torch.nn.utils.") and name.endswith(("_norm", "parametrization")):
            for _, module in roles(first, Module):
                doubt = Reason(call.site, f"what `{call.name}` adds to a layer is not described")
                book.doubts_of_memory.append(doubt)
                if "spectral" not in name:
                    book.doubts_about[module] = doubt
        return made

    def _with_other_batch(self, call: Call) -> Call:
        """For `torch.randn(64, 10)` and `torch.randint(10, (64,))`."""
        batch = self.book.scenario.batch
        if (
            batch is None
            or self.building
            or self.forward
            or not call.name.startswith("torch.")
            or call.name.count(".") > 1
        ):
            return call
        args = list(call.args)
        for at, each in enumerate(args):
            sizes = each.plain() if type(each) is Sequence else None
            if sizes and constant(sizes[0]) == batch[0]:
                args[at] = self.m.sequence(call.node, "tuple", [Const(batch[1]), *sizes[1:]])
            elif not at and constant(each) == batch[0] and call.name != "torch.randint":
                args[at] = Const(batch[1])
        return call.with_args(args)

    def call_object(self, callee: Object, call: Call) -> Value | None:
        module = callee.role
        if type(module) is not Module:
            return super().call_object(callee, call)
        if module.inner is not None and callee.cls is None:  # it only moves the inputs to the device
            self.book.uses_gpu |= module.layer.endswith("DataParallel") and steps.is_placed(self.book, module)
            return calls.invoke(self.m, module.inner.value, call)
        if module in self.book.bases and not (callee.cls and callee.cls.lookup("forward")):
            return self._call_module(module, call, partial(self._call_plainly, self.book.bases[module], call))
        return self._call_module(module, call, partial(self._call_plainly, module, call))

    def _call_plainly(self, module: Module, call: Call) -> Value | None:
        layers.settle_lazy(self.book, module, call)
        outer, self.book.running = self.book.running, module
        made = super().call_object(module.value, call)
        self.book.running = outer
        return made

    def _call_module(self, module: Module, call: Call, run: Callable[[], Value | None]) -> Value | None:
        book, is_block = self.book, not self.blocks and _is_one_of_several(module)
        outer = book.autocast
        if book.framework_autocast:
            book.autocast = "cuda" if book.uses_gpu else "cpu", book.framework_autocast
        if is_block:
            book.write(lambda _: Opens(False))
        self.blocks += is_block
        self.depth += 1
        with self._calling(call), self._within_model():
            made = run() if self.depth > 1 else steps.call_model(book, module, call, run)
        self.depth -= 1
        self.blocks -= is_block
        if is_block:
            book.write(lambda _: Closes())
        book.autocast = book.autocast if self.in_hook else outer
        if module not in book.outputs:
            book.outputs[module] = steps.first_form(book, made)
        return made

    def call_method(self, receiver: Object, name: str, call: Call) -> Value | None:
        role = receiver.role
        if name == "requires_grad_":
            layers.note_flag(self.book, receiver, call.get(0, "requires_grad") or YES, call.node)
        if name == "fit":
            self.fitted = self._loader_among(call)
        if name in ("tolist", "item") and (numbers := self.book.literals.get(receiver)):
            return (
                Const(numbers[0])
                if name == "item"
                else self.m.sequence(call.node, "list", [*map(Const, numbers)])
            )
        if type(role) is Scaler and name == "scale" and call.args:
            return call.args[0]
        with self._calling(call):
            call.name = call.name if type(receiver) is External else name
            made = self._method_of_layers(role, name, call) if type(role) is Module else None
            return made or super().call_method(receiver, name, call)

    def _method_of_layers(self, module: Module, name: str, call: Call) -> Value | None:
        book = self.book
        if name == "__init__" and module.layer and module.layers is None:
            layers.build_base(book, module, call)
        elif name == "forward" and (module in book.bases or module in book.states):
            return self._call_plainly(book.bases.get(module, module), call)
        elif name == "requires_grad_" and layers.set_trainable(book, module, call):
            return module.value
        elif name == "save_hyperparameters" and not call.args:
            kept = Object(call.node)
            kept.attributes = {key: each for key, each in self.m.frame.scope.names.items() if key != "self"}
            kept.attributes.update({(key,): each for key, each in kept.attributes.items()})
            attributes.put(self.m, module.value, "hparams", kept, call.node)
            return NONE
        elif name == "__getattr__" and isinstance(key := constant(call.get(0)), str):
            return attributes.read(self.m, module.value, key, call.node)
        elif name in ("update_parameters", "load_state_dict", "register_forward_hook"):
            return Object(call.node)
        return layers.listing(book, module, name, call)

    def _loader_among(self, call: Call) -> Value | None:
        for value in call.values():
            if type(value.role) is Loader:
                return value
        for value in reversed(call.values()):
            if isinstance(value, Object) and value.cls is not None and value.cls.lookup("train_dataloader"):
                return calls.call_method(self.m, value, "train_dataloader", call.with_args([], {}))
        return None

    def element(self, iterable: Object, node: ast.AST) -> Value | None:
        is_frameworks = (
            type(iterable.role) is Loader and iterable.role.built is None and self.m.frame.source.is_program
        )
        return super().element(
            self.fitted if is_frameworks and isinstance(self.fitted, Object) else iterable, node
        )

    def elements(self, iterable: Object, node: ast.AST) -> Value | None:
        if (numbers := self.book.literals.get(iterable)) is None:
            return super().elements(iterable, node)
        made = [self.item(iterable, Const(at), node) or Object(node) for at in range(len(numbers))]
        self.book.literals.update((each, (number,)) for each, number in zip(made, numbers, strict=True))
        return self.m.sequence(node, "list", made)

    def call_unseen(self, call: Call, receiver: Value | None, result: Object) -> bool:
        book = self.book
        weights, altered = dict(book.weights), set(book.altered)
        escapes = super().call_unseen(call, receiver, result)
        given = [module for value in call.values() for _, module in roles(value, Module)]
        name, book.weights = call.name.rpartition(".")[2], weights
        if name == "__init__" or (given and all(members.outermost(each) in book.models for each in given)):
            book.altered = altered  # what gets a model that is already in use saves or evaluates it
        elif escapes and not guesses.LEAVES_MODE.fits(name) and type(receiver) is not Function:
            doubt = Reason(call.site, f"`{call.site.code}` may change the model, and was not followed")
            book.doubts_about.update(dict.fromkeys(given, doubt))
        return escapes

    def attribute(self, holder: Object, name: str, node: ast.AST) -> Value | None:
        book, role = self.book, holder.role
        if type(role) is Module:
            base = book.bases.get(role, role)
            found = layers.attribute(book, base, name, node)
            layer = modules.layer_of(book, base.value)
            if found is None and layer is not None and name in layer.attributes:
                return super().attribute(base.value, name, node)
            return found or super().attribute(holder, name, node)
        if type(role) is Tensor and name == "data" and holder in book.known and not role.is_parameter:
            return rules.run(book, "data", Step("`data`", None, self.m.site(node)), [holder], {})
        found = super().attribute(holder, name, node)
        if type(role) is Tensor and name == "dtype" and type(found) is Object:
            found.operator, found.operands = "dtype", (holder,)
        return found

    def set_attribute(self, holder: Object, name: str, value: Value, node: ast.AST) -> bool:
        role = holder.role
        if name == "requires_grad" and type(role) is not Module:
            layers.note_flag(self.book, holder, value, node)
        if name == "data" and type(role) is Tensor and role.is_parameter:
            old, new = (members.sizes_of(self.book.form_of(each)) for each in (holder, value))
            if old is not None and old == new:
                return True
        if type(role) is Module:
            if layers.replace_state(self.book, self.book.bases.get(role, role), name, value):
                return True
            if role in self.book.states and isinstance(value, Const) and not _SIZING.search(name):
                return False
            is_new = name not in (holder.attributes or ())
            if type(role.layers) is Sequence and type(value.role) is Module and is_new:
                calls.call_method(
                    self.m, holder, "add_module", Call(self.m.site(node), [Const(name), value], {})
                )
                return True
        return super().set_attribute(holder, name, value, node)

    def item(self, holder: Object, index: Value, node: ast.AST) -> Value | None:
        return super().item(
            holder, self._from_the_start(index, node) if holder in self.book.known else index, node
        )

    def _from_the_start(self, index: Value, node: ast.AST) -> Value:
        """`data[i : i + n]` has up to `n` rows, wherever it starts."""
        if type(index) is Sequence and index.kind == "tuple" and (parts := index.plain()):
            return self.m.sequence(node, "tuple", [self._from_the_start(each, node) for each in parts])
        cut = self.book.form_of(index)
        if type(cut) is not slice or type(cut.start) is not Opaque or type(cut.stop) is not Opaque:
            return index
        length = cut.stop.size - cut.start.size
        return operators.derived("slice", [NONE, Const(length), NONE], node) if type(length) is int else index

    def operate_in_place(self, operator: str, target: Object, other: Value, node: ast.AST) -> Value | None:
        self.book.is_in_place = type(target.role) is Tensor
        made = super().operate_in_place(operator, target, other, node)
        self.book.is_in_place = False
        return made

    def enter(self, manager: Value, node: ast.AST) -> Exit | None:
        return modes.enter(self.book, manager) or super().enter(manager, node)


def _name_at(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return ""


def _is_one_of_several(module: Module) -> bool:
    """A block of a list, with others of its class."""
    cls = module.value.cls
    if cls is None and not module.layer.startswith("Transformer"):
        return False
    siblings = (each.child for link in module.parents if link.parent.layers for each in link.parent.children)
    return any(
        each is not module and each.value.cls is cls and each.layer == module.layer for each in siblings
    )
