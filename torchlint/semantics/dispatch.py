"""The interpreter's `Library` for torch: it hands each question to the handlers in the registry."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from torchlint.interp import inspection
from torchlint.interp.library import Exit
from torchlint.knowledge import guesses
from torchlint.knowledge.frameworks import TYPICAL_NETWORK
from torchlint.knowledge.tensor_api import FACTORIES
from torchlint.model.core.events import Event, Stored, UnseenCall
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.values import Call, Class, External, Function, Object, Sequence, Value
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.modules import ModeSet, Parameters
from torchlint.model.torch.optimizers import Optimizer, Scheduler
from torchlint.model.torch.roles import Module, ModuleCalled, Operation, Tensor
from torchlint.model.torch.tensors import Write
from torchlint.model.views.forms import form_of
from torchlint.semantics import annotated, inference, registry, spellings, torch_version, unseen, unsettled
from torchlint.semantics.frameworks import hooks, recognition, trainers
from torchlint.semantics.registry import MEMBERS, function_handlers, member_handlers
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, grad_mode, tensor_calls, tensor_syntax
from torchlint.shapes.ranks import of_rank
from torchlint.syntax.mentions import calls_method
from torchlint.syntax.source import Source

_STEP = ("backward", "step", "zero_grad", "train", "eval")
_canonical = lru_cache(maxsize=4096)(spellings.canonical)


@inspection.kept_with_node
def _moves_something(definition: ast.AST, source: Source) -> bool:
    uses = (node for name in ("cuda", "to") for node in source.index.by_name.get(name, ()))
    called = (
        use for use in uses if type(use) is ast.Attribute and getattr(source.parent(use), "func", None) is use
    )
    return any(definition in source.ancestors(use) for use in called)


class Dispatcher(TorchState):
    def _dispatch(self, action: str, holder: Object, name: str, *arguments: object) -> Any:
        role = holder.role
        kind: type = Object if role is None else type(role)
        for handler in member_handlers(action, kind, name):
            result = handler(self, role or holder, *arguments)
            if result is not None:
                return result
        return None

    def external(self, name: str) -> Value | str:
        self.mixes_formats |= name.startswith("torch.channels_last")
        return torch_version.version_value(self.target) if name == "torch.__version__" else _canonical(name)

    def owns(self, package: str) -> bool:
        return package == "torch" or recognition.is_described(package, self.m.source.path)

    def unbound(self, name: str, star_packages: list[str]) -> str | None:
        return spellings.unbound(name, star_packages)

    def typical_members(self, package: str) -> list[str]:
        return [TYPICAL_NETWORK] if package == "torchvision.models" else []

    def settle(self, value: Value, node: ast.expr) -> Value:
        return value

    def call_external(self, callee: External, call: Call) -> Value | None:
        for handler in function_handlers(callee.name):
            result = handler(self, call)
            if result is not None:
                return result
        return None

    def call_object(self, callee: Object, call: Call) -> Value | None:
        call.name = "__call__" if type(callee) is Object else getattr(callee, "name", "__call__")
        if callee.role is None and inference.lists_parameters(call):
            return None  # more likely an optimizer's class than a module
        for handler in MEMBERS.get(("method", type(callee.role) if callee.role else Object, "__call__"), ()):
            result: Value | None = handler(self, callee.role or callee, call)
            if result is not None:
                return result
        return None

    def call_method(self, receiver: Object, name: str, call: Call) -> Value | None:
        if unsettled.is_library(receiver):
            return None
        spelled, call.name = call.name, name
        if receiver.operator == "any":
            self.rejoin(receiver)
        inference.from_method(self, receiver, name, call)
        role = receiver.role
        kind: type = Object if role is None else type(role)
        for handler in member_handlers("method", kind, name):
            result: Value | None = handler(self, role or receiver, call)
            if result is not None:
                call.name = name
                return result
        call.name = spelled
        return None

    def call_on_choice(self, receiver: Value, name: str, call: Call) -> Value | None:
        return tensor_calls.on_choice(self, receiver, name, call)

    def call_function(self, function: Function, call: Call, run: Callable[[], Value]) -> Value:
        for handler in registry.INTERCEPTORS:
            result = handler(self, function, call, run)
            if result is not None:
                return result
        return run()

    def call_unseen(self, call: Call, receiver: Value | None, result: Object) -> bool:
        for handler in registry.UNSEEN:
            escapes = handler(self, call, receiver, result)
            if escapes is not None:
                return escapes
        return unseen.shape_result(self, call, receiver, result)

    def keeps_to_itself(self, receiver: Object, method: Function) -> bool:
        source = method.scope.unit.source
        if type(receiver.role) is not Module or source is None:
            return False
        return not _moves_something(method.definition, source)

    def construct(self, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]) -> None:
        for handler in registry.CONSTRUCTORS:
            if handler(self, instance, cls, call, initialise):
                return
        initialise()

    def attribute(self, holder: Object, name: str, node: ast.AST) -> Value | None:
        inference.from_attribute(self, holder, name)
        result: Value | None = self._dispatch("get", holder, name, name, node)
        return result

    def set_attribute(self, holder: Object, name: str, value: Value, node: ast.AST) -> bool:
        return bool(self._dispatch("set", holder, name, name, value, node))

    def item(self, holder: Object, index: Value, node: ast.AST) -> Value | None:
        result: Value | None = self._dispatch("protocol", holder, "item", index, node)
        return result

    def set_item(self, holder: Object, index: Value, value: Value, node: ast.AST) -> bool:
        return bool(self._dispatch("protocol", holder, "set_item", index, value, node))

    def operate(self, operator: str, operands: list[Value], node: ast.AST) -> Value | None:
        left, joined = operands[0], None
        if operator == "Add" and isinstance(left, Object) and type(left.role) is Module:
            joined = self._dispatch("protocol", left, "add", operands[1], node)
        return joined or tensor_syntax.operate(self, operator, operands, node)

    def operate_in_place(self, operator: str, target: Object, other: Value, node: ast.AST) -> Value | None:
        grown = self._dispatch("protocol", target, "add_in_place", other, node) if operator == "Add" else None
        return grown or tensor_syntax.operate_in_place(self, operator, target, other, node)

    def another_batch(self, batch: Value) -> Value | None:
        if type(batch) is Sequence and batch.node and (parts := batch.plain()):
            others = [other for part in parts if (other := self.another_batch(part)) is not None]
            return self.m.sequence(batch.node, batch.kind, others) if len(others) == len(parts) else None
        old = batch.role
        if type(old) is not Tensor or old.lacks_grad is not TRUE or old.is_parameter or not old.site:
            return None
        new = autograd.new_leaf(old.site, old.places)
        new.dtype, new.is_data, new.certain = old.dtype, old.is_data, old.certain
        new.grade, new.form = old.grade, of_rank(form_of(old).rank)
        return new.value

    def elements(self, iterable: Object, node: ast.AST) -> Value | None:
        result: Value | None = self._dispatch("protocol", iterable, "elements", node)
        return result

    def element(self, iterable: Object, node: ast.AST) -> Value | None:
        result: Value | None = self._dispatch("protocol", iterable, "element", node)
        return result

    def generator(self, generator: Object) -> None:
        self._dispatch("protocol", generator, "generator")

    def may_carry_over(self, events: list[Event]) -> bool:
        for event in events:
            if isinstance(event, (Operation, ModuleCalled, Write)):
                if event.grad_enabled:
                    return True
            elif not isinstance(event, (Stored, UnseenCall)) and getattr(
                getattr(event, "module", None), "confirmed", True
            ):
                return True
        return False

    def concerns(self, events: list[Event]) -> bool:
        return any(type(event) not in (Stored, UnseenCall) for event in events)

    def path_widened(self, events: list[Event], returned: Guard) -> None:
        switched = dict.fromkeys(event.module for event in events if type(event) is ModeSet)
        m, path = self.m, self.m.path
        for part in (part for module in switched for part in module.subtree()):
            modes = part.training.options(returned)
            if len(modes) == 1 or not returned.has_overflowed:
                for guard, mode in modes:  # or the paths that raised would go on in the mode that they left
                    m.path = path & guard
                    m.write(part.training, mode, None)
                m.path = path
            elif len(part.training.options(path)) > 1:
                m.write(part.training, None, None)

    def imported(self, source: Source) -> None:
        grad_mode.note_import(self, source)

    def is_candidate(self, value: Value) -> bool:
        return self.is_layer(value) or isinstance(value.role, (Optimizer, Scheduler, Loader, Parameters))

    def is_layer(self, value: Value) -> bool:
        return type(value.role) is Module and value.role.confirmed

    def are_unlike_layers(self, values: list[Value]) -> bool:
        layers = [each.role for each in values if type(each.role) is Module and each.role.layers is None]
        kinds = {each.layer for each in layers if each.value.cls is None}
        return len(layers) == len(values) and len(kinds - {""}) > 1

    def names_a_model(self, setting: Value) -> bool:
        return guesses.NAMES_A_MODEL.fits(*setting.clues)

    def holds_models(self, path: str) -> bool:
        return guesses.FILE_OF_MODELS.fits(path)

    def may_be_a_model(self, name: str) -> bool:
        return not guesses.BESIDE_A_MODEL.fits(name)

    def does_training(self, function: Function) -> bool:
        source = function.scope.unit.source
        return source is not None and calls_method(source, function.definition, *_STEP)

    def names_a_step(self, callee: str) -> bool:
        return guesses.DOES_TRAINING.fits(callee)

    def is_one_tensor(self, value: Value) -> bool:
        return type(value.role) is Tensor and not (value.role.origin and value.role.origin.opaque)

    def rejoin(self, blurred: Object) -> None:
        autograd.join_blurred(self, blurred)

    def is_epoch_loop(self, words: Iterable[str]) -> bool:
        return guesses.COUNTS_TRAINING.fits(*words)

    def unrolls(self, words: Iterable[str], count: int) -> bool:
        return not self.is_epoch_loop(words)

    def sets_up(self, method: str) -> bool:
        return guesses.SETS_UP.fits(method)

    def is_registry(self, names: set[str]) -> bool:
        return guesses.REGISTRY.fits(*names)

    def annotated(self, value: Object, kind: Value, build: Callable[[], Value]) -> Value:
        return annotated.value_of(self, value, kind, build)

    def unpack(self, value: Object, count: int, node: ast.AST) -> list[Value] | None:
        result: list[Value] | None = self._dispatch("protocol", value, "unpack", count, node)
        return result

    def is_instance(self, value: Value, class_name: str) -> bool | None:
        return inference.is_instance(value, class_name)

    def enter(self, manager: Value, node: ast.AST) -> Exit | None:
        for handler in registry.CONTEXTS:
            leave = handler(self, manager, node)
            if leave is not None:
                return leave
        return None

    def escaped(self, value: Object, call: Call | None) -> None:
        for role in (value.role,) if value.latent in (None, value.role) else (value.role, value.latent):
            for handler in MEMBERS.get(("protocol", type(role), "escaped"), ()):
                handler(self, role, call)

    def entry_parameter(self, function: Function, position: int, parameter: Object, annotation: str) -> None:
        for handler in registry.ANNOTATORS:
            handler(self, function, position, parameter, annotation)

    def run_entry(
        self, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
    ) -> Value:
        self.m.change(self, "grad_enabled", TRUE)
        for handler in registry.ENTRY_WRAPPERS:
            result = handler(self, function, instance, call, run)
            if result is not None:
                return result
        return run()

    def needs_entry(self, function: Function) -> bool:
        # A `forward` that only ran without gradients has not shown what training does to it.
        if function.name == "forward":
            return function.definition not in self.forwards_with_grad or self._hides_a_tensor(function)
        return hooks.awaits_entry(self, function)

    def _hides_a_tensor(self, forward: Function) -> bool:
        """A branch that makes one was switched off by this file's arguments. Other files may pass others."""
        m = self.m
        is_script = m.trains and any(m.source.calls_to(["backward", "parse_args"]))
        blocks = () if is_script else m.source.nodes_beside(ast.If, forward.definition)
        off = [
            each for each in blocks if each.body[0] in m.run_hypothetically and each.body[0] not in m.taken
        ]
        makers = [*FACTORIES, *self._helpers_that_make_one(forward)] if off else []
        return any(calls_method(m.source, each, *makers) for each in off)

    def _helpers_that_make_one(self, forward: Function) -> list[str]:
        body = forward.owner_class.definition.body if forward.owner_class else ()
        methods = (each for each in body if isinstance(each, ast.FunctionDef))
        return [each.name for each in methods if calls_method(self.m.source, each, *FACTORIES)]

    def loop_of(self, instance: Object, call: Call) -> Callable[[], None] | None:
        return trainers.loop_of(self, instance, call)
