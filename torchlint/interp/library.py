"""What the interpreter asks about values that Python alone does not explain."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Protocol

from torchlint.model.core.events import Event
from torchlint.model.core.guards import Guard
from torchlint.model.core.values import Call, Class, External, Function, Object, Value
from torchlint.syntax.source import Source

Exit = Callable[[], None]


class Library(Protocol):
    """An answer of None means "not mine", and the interpreter goes on as for any unknown value."""

    def external(self, name: str) -> Value | str:
        """The canonical spelling of a dotted name, or the value that it has."""

    def owns(self, package: str) -> bool:
        """Whether a top-level package is known, so that it is never read from the project."""

    def unbound(self, name: str, star_packages: list[str]) -> str | None:
        """The dotted name that a variable which the file never binds stands for."""

    def typical_members(self, package: str) -> list[str]:
        """Those that stand for all of a library's module, where the user may name any."""

    def settle(self, value: Value, node: ast.expr) -> Value:
        """In an exact walk, for each expression: the constant that its value is, or else that value."""

    def call_external(self, callee: External, call: Call) -> Value | None: ...

    def call_object(self, callee: Object, call: Call) -> Value | None: ...

    def call_method(self, receiver: Object, name: str, call: Call) -> Value | None:
        """A method whose source we do not have."""

    def call_on_choice(self, receiver: Value, name: str, call: Call) -> Value | None:
        """A chance to treat all alternatives of a receiver at once, so that they do not multiply."""

    def call_function(self, function: Function, call: Call, run: Callable[[], Value]) -> Value:
        """Run a function of the project, or stand in for it."""

    def call_unseen(self, call: Call, receiver: Value | None, result: Object) -> bool:
        """Shape the result of a call that cannot be followed. True if its arguments escape."""

    def keeps_to_itself(self, receiver: Object, method: Function) -> bool:
        """Whether skipping this method counts as an unseen method, and not as an escape of `self`."""

    def construct(self, instance: Object, cls: Class, call: Call, initialise: Callable[[], None]) -> None: ...

    def attribute(self, holder: Object, name: str, node: ast.AST) -> Value | None: ...

    def set_attribute(self, holder: Object, name: str, value: Value, node: ast.AST) -> bool:
        """True if nothing is left to store."""

    def item(self, holder: Object, index: Value, node: ast.AST) -> Value | None: ...

    def set_item(self, holder: Object, index: Value, value: Value, node: ast.AST) -> bool: ...

    def operate(self, operator: str, operands: list[Value], node: ast.AST) -> Value | None:
        """`operator` is an `ast` class name such as `Add`, `USub` or `Lt`."""

    def operate_in_place(
        self, operator: str, target: Object, other: Value, node: ast.AST
    ) -> Value | None: ...

    def another_batch(self, batch: Value) -> Value | None:
        """A fresh value like this one, if it is plain data."""

    def elements(self, iterable: Object, node: ast.AST) -> Value | None:
        """A `Sequence` of its elements, if they are known."""

    def element(self, iterable: Object, node: ast.AST) -> Value | None:
        """One more of its elements."""

    def generator(self, generator: Object) -> None:
        """A generator with no role is about to be consumed, and may be given one."""

    def may_carry_over(self, events: list[Event]) -> bool:
        """Whether what happened in a loop's first pass can make a later pass differ."""

    def concerns(self, events: list[Event]) -> bool:
        """Whether any of them is about something with a role."""

    def path_widened(self, events: list[Event], returned: Guard) -> None:
        """A call's many ways to raise are forgotten. What it left where it `returned` now holds on all."""

    def imported(self, source: Source) -> None:
        """Another file is read for the first time. Those of its statements that bind no name never run."""

    def is_candidate(self, value: Value) -> bool:
        """Whether it is worth following among many alternatives, as each of a project's models is."""

    def is_layer(self, value: Value) -> bool:
        """Whether it is a model or a part of one."""

    def are_unlike_layers(self, values: list[Value]) -> bool:
        """Whether they are torch's own layers of several kinds, as in a network written as one list."""

    def names_a_model(self, setting: Value) -> bool:
        """Whether it is called something like `arch`."""

    def holds_models(self, path: str) -> bool:
        """Whether the file or package is called something like `models`."""

    def may_be_a_model(self, name: str) -> bool:
        """Whether a class or a function of this name may make one."""

    def does_training(self, function: Function) -> bool:
        """Whether its own code has a part of a training step."""

    def names_a_step(self, callee: str) -> bool:
        """Whether a function or method of this name may do the work of a training loop."""

    def is_one_tensor(self, value: Value) -> bool:
        """As opposed to what an unseen call gave, for which a tensor only stands."""

    def rejoin(self, blurred: Object) -> None:
        """A value that stands for too many alternatives is used, and may take the role that they share."""

    def is_epoch_loop(self, words: Iterable[str]) -> bool:
        """Whether a loop that uses these words looks like one that trains."""

    def unrolls(self, words: Iterable[str], count: int) -> bool:
        """Whether an exact walk runs all the passes of a loop that mentions these."""

    def sets_up(self, method: str) -> bool:
        """Whether a method of this name is one that callers run once, before the others."""

    def is_registry(self, names: set[str]) -> bool:
        """Whether a table that goes by one of these names may be filled by other files."""

    def annotated(self, value: Object, kind: Value, build: Callable[[], Value]) -> Value:
        """What an unknown value is, given its annotation. `build` makes an instance of that class."""

    def unpack(self, value: Object, count: int, node: ast.AST) -> list[Value] | None: ...

    def is_instance(self, value: Value, class_name: str) -> bool | None: ...

    def enter(self, manager: Value, node: ast.AST) -> Exit | None:
        """Enter a context manager or a decorator."""

    def escaped(self, value: Object, call: Call | None) -> None: ...

    def entry_parameter(self, function: Function, position: int, parameter: Object, annotation: str) -> None:
        """Give an entry point's parameter the role that its annotation or its place implies."""

    def run_entry(
        self, function: Function, instance: Object | None, call: Call, run: Callable[[], Value]
    ) -> Value: ...

    def loop_of(self, instance: Object, call: Call) -> Callable[[], None] | None:
        """The loop in which a framework would call this instance's methods."""

    def needs_entry(self, function: Function) -> bool:
        """Whether a function that was already reached should be an entry point all the same."""
