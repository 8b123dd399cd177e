"""Entry points: the module as `__main__`, then the functions and classes that it did not reach."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator
from itertools import chain

from torchlint.interp import (
    budgets,
    calls,
    decorators,
    escapes,
    expressions,
    forgetting,
    inspection,
    instances,
    parameters,
    statements,
)
from torchlint.interp.machine import Frame, Machine
from torchlint.model.core.events import Run
from torchlint.model.core.guards import TRUE, WORK_LIMIT, WORK_LIMIT_IN_TRAINING, AtomKind
from torchlint.model.core.values import (
    Call,
    Class,
    Const,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    constant,
)
from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import has_name, telling_name
from torchlint.syntax.source import Source

_DRIVING = ("train", "fit", "evaluate", "validate", "instantiate", "Trainer", "parse_args")
_LOOPING = ("fit", "train", "run", "learn", "train_loop", "run_loop", "__call__")
_PLAIN_BASES = (["builtins.object"], ["torch.nn.Module"], ["abc.ABC"])
"""With any other, a framework calls the methods."""
_CALLERS_COUNTED = 4
_STEPS = ("training_step", "train_step", "compute_loss")


def run_file(m: Machine, wanted: Container[ast.AST] | None = None) -> None:
    """The module, and of the functions and classes that it does not reach, the `wanted` ones or all."""
    main, m.only_has_models = m.run, not (_trains(m.source) or _drives_training(m))
    m.is_library = m.only_has_models and not _evaluates(m.source)
    _refill(m)
    statements.execute(m, m.source.tree.body)
    main.end = len(m.events)
    _release_globals(m)
    _note_training(m, not m.is_library)
    entries = _Entries(m)
    if wanted is not None:
        entries.done.update(node for node in m.definitions if node not in wanted)
    entries.run_all()


def run_script(m: Machine, steps: int) -> None:
    """The module alone, with the same care for every call."""
    m.step_limit = m.run_limit = steps
    statements.execute(m, m.source.tree.body)


def _note_training(m: Machine, trains: bool) -> None:
    m.trains, m.space.limit = trains, WORK_LIMIT_IN_TRAINING if trains else WORK_LIMIT


def run_other_script(m: Machine, source: Source) -> None:
    """As `__main__`, in a process of its own."""
    unit, outer, m.trains, m.in_factory = Unit(source, None), m.frame, True, False
    unit.executed.update(source.tree.body)
    unit.scope.names["__name__"] = (TRUE, Const("__main__"), None)
    m.space.sources.append(source)
    with m.timeline("script", None):
        m.frame = Frame(source, unit.scope, None, None)
        _refill(m)
        statements.execute(m, source.tree.body)
    m.frame = outer


def _refill(m: Machine) -> None:
    held = 0 if m.run.is_program else m.space.held
    is_tangled = m.space.work + held > budgets.FILE_GUARD_WORK
    if m.is_exact:
        room = budgets.EXACT_STEPS if m.trains else budgets.EXACT_ENTRY_STEPS
        is_full = is_tangled or m.spent >= budgets.FILE_STEPS
        m.step_limit = m.run_limit = m.spent + (budgets.FACTORY_STEPS if is_full else room)
        return
    own = budgets.STEPS_PER_STATEMENT * m.source.index.statement_count
    m.is_full = is_tangled or m.spent > budgets.FILE_STEPS + own
    m.step_limit = m.run_limit = m.spent + (budgets.STEPS_ELSEWHERE if m.is_full else budgets.RUN_STEPS + own)
    m.reserve = 0 if m.is_full else budgets.FIRST_CANDIDATE_STEPS


def _release_globals(m: Machine) -> None:
    """An entry point may be called at any time, so what the module's run did to its globals is not known."""
    m.path = TRUE
    m.run = Run("hypothetical", None, len(m.events))
    table = m.unit.scope.names
    rebound = inspection.rebound_globals(m.source.tree, m.source)
    for name, entry in list(table.items()):
        value = m.read(entry)
        if value is None or type(value) is Function:
            continue
        escapes.escape(m, value, None, at_exit=True)
        if name in rebound and isinstance(value, Const):
            table[name] = (TRUE, Object(), None)


def _by_position(function: Function, call: Call) -> Call:
    """A decorator's wrapper has other names for the parameters, if any."""
    if call.spread is not None:
        return call
    spec, keywords = function.definition.args, dict(call.keywords)
    given = [keywords.pop(each.arg) for each in (*spec.posonlyargs, *spec.args) if each.arg in keywords]
    return call.with_args([*call.args, *given], keywords)


def _trains(source: Source) -> bool:
    """Whether the file trains or loads."""
    for node in source.named(("backward", "step", "zero_grad", "load", "optim", "volatile")):
        user = source.parent(node)
        match user:
            case ast.Call(ast.Attribute(holder, "load") as callee) if callee is node:
                found = last_name(holder) == "torch"
            case ast.Call(ast.Attribute(attr="step") as callee, [_, _, _, *_]) if callee is node:
                found = False  # a diffusion sampler's
            case ast.Call(ast.Attribute() as callee) if callee is node:
                found = True
            case ast.Attribute(attr=member) if telling_name(source, node) == "optim":
                found = member[0].isupper()
            case _:
                found = telling_name(source, node) in ("zero_grad", "volatile")
        if found:
            return True
    for call in source.calls_to(_DRIVING):
        if [last_name(each) for each in call.args] == ["training"]:
            continue  # `self.head.train(self.training)` gives a new layer the mode of the rest
        if getattr(source.enclosing_function(call), "name", "") != "train" or not isinstance(
            call.func, ast.Attribute
        ):
            return True
    if any(node.name in _STEPS for node in source.nodes(ast.FunctionDef)):
        return True
    return any(getattr(node, "arg", "") == "volatile" for node in source.index.unordered(ast.keyword))


def _evaluates(source: Source) -> bool:
    switches = (call for call in source.calls_to(["eval"]) if isinstance(call.func, ast.Attribute))
    return not all(_is_in_a_model(source, call) for call in switches)


def _drives_training(m: Machine) -> bool:
    """A loop outside any class has something else do the step, as in `model.optimize_parameters()`."""
    for call in m.source.calls_to(filter(m.library.names_a_step, m.source.index.by_name)):
        around = {type(outer) for outer in m.source.ancestors(call)}
        if ast.ClassDef not in around and not around.isdisjoint((ast.For, ast.While)):
            return True
    return False


def _is_in_a_model(source: Source, node: ast.AST) -> bool:
    """A model switches its own parts to freeze or fuse them."""
    classes = (outer for outer in source.ancestors(node) if isinstance(outer, ast.ClassDef))
    return any(getattr(member, "name", "") == "forward" for cls in classes for member in cls.body)


def _call_depths(source: Source, methods: list[Function]) -> dict[str, int]:
    """How many calls through `self` can lead to each method from another. Callers give real arguments."""
    depths = dict.fromkeys((method.name for method in methods), 0)
    calls_made = [
        (method.name, name)
        for method in methods
        if method.name != "__init__" and method.scope.unit.source is source
        for name in inspection.own_methods_called(method.definition, source)
        if name in depths and name != method.name
    ]
    for _ in range(_CALLERS_COUNTED):
        for caller, callee in calls_made:
            depths[callee] = min(max(depths[callee], depths[caller] + 1), _CALLERS_COUNTED)
    return depths


class _Entries:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.done: set[ast.AST] = set()

    def run_all(self) -> None:
        """Callers go first, so that helpers get real arguments. They tend to come later in a file."""
        definitions = self.m.definitions
        while pending := [item for node, item in definitions.items() if node not in self.done]:
            pending.reverse()
            for item in sorted(pending, key=self._turn):
                assert item.node is not None
                self.done.add(item.node)
                if type(item) is Class:
                    self._run_class(item)
                elif type(item) is Function and not self._was_called(item):
                    trains = self.m.trains
                    _note_training(self.m, trains and not inspection.is_registered_model(item.definition))
                    with self.m.timeline("function", None) as run:
                        if item.scope.parent is not None:  # as for globals, we do not know when it runs
                            escapes.escape(self.m, item, None, at_exit=True)
                        self._enter(run, item, None)
                    _note_training(self.m, trains)

    def _turn(self, item: Object) -> tuple[bool, bool]:
        # In a file of models the functions are factories, which would spend the budget on building alone.
        return not self.m.trains and type(item) is Function, has_name(self.m.source, item.hint)

    def _run_class(self, cls: Class) -> None:
        m = self.m
        if next(self._unreached(cls), None) is None and self._is_reached(cls.scope.names.get("__init__")):
            return
        m.in_factory = False
        with m.timeline("class", None) as built:
            instance = built.instance = instances.blank(m, cls, cls.definition)
            instance.hint, instance.is_parameter = "self", True
            constructor = cls.lookup("__init__")
            call = Call(m.site(cls.definition), [], {})
            call.open_args = call.open_keywords = True

            def initialise() -> None:
                if type(constructor) is Function:
                    self._enter(built, constructor, instance)
                else:
                    instances.initialise(m, instance, cls, call)

            _refill(m)
            m.library.construct(instance, cls, call, initialise)
            if not m.path:
                m.path = TRUE
            for method in self._setting_up(cls):
                self._enter(built, method, instance)
                built.function, m.path = constructor if type(constructor) is Function else None, TRUE
            if (loop := m.library.loop_of(instance, call)) is not None:
                with m.timeline("method", built) as run:
                    run.instance = instance
                    _refill(m)
                    loop()
            self._release(instance, cls)
            loops = self._inherited_loops(cls) if instance.role is None else ()
            for method in chain(loops, self._unreached(cls)):
                with m.timeline("method", built) as run:
                    run.instance = instance
                    self._enter(run, method, instance)

    def _was_called(self, function: Function) -> bool:
        return function.node in self.m.visited or function.node in self.m.too_deep

    def _is_reached(self, entry: tuple[object, Value, object] | None) -> bool:
        return entry is None or not isinstance(entry[1], Function) or self._was_called(entry[1])

    def _unreached(self, cls: Class) -> Iterator[Function]:
        own = [entry[1] for entry in cls.scope.names.values() if isinstance(entry[1], Function)]
        depths = _call_depths(self.m.source, own)
        own.sort(
            key=lambda method: (
                method.name != "forward",
                depths[method.name],
                has_name(self.m.source, method.name),
                method.name[0] == "_",
            )
        )
        for method in own:
            wanted = method.node not in self.m.visited or self.m.library.needs_entry(method)
            wanted = wanted and method.node not in self.m.too_deep
            if wanted and method.name != "__init__" and method.owner_class is cls:
                yield method

    def _setting_up(self, cls: Class) -> Iterator[Function]:
        """A second constructor, such as `load` or `build`, which alone makes what the other methods use."""
        m, constructor = self.m, cls.lookup("__init__")
        if not m.trains or not m.takes_settings or cls.unseen_bases[:1] not in ([], *_PLAIN_BASES):
            return
        first: set[str] = set()
        if type(constructor) is Function and (source := constructor.scope.unit.source):
            first = inspection.attributes_made(constructor.definition, source)
        for method in self._unreached(cls):
            made = set(inspection.attributes_set(method.definition, m.source))
            # Callers may do anything to the constructor's model before an optimizer takes it.
            read = m.source.nodes_beside(ast.Attribute, method.definition)
            taken = {last_name(each.value) for each in read if each.attr.endswith("parameters")}
            if made - first and taken.isdisjoint(first) and m.library.sets_up(method.name):
                m.sight.rests_on_settings = True
                yield method

    def _inherited_loops(self, cls: Class) -> Iterator[Function]:
        """A base class's `train` or `fit`, while the steps that this class gives it have not run."""
        for name in _LOOPING if self.m.trains else ():
            method = cls.lookup(name)
            if type(method) is not Function or method.owner_class is cls:
                continue
            if next(self._unreached(cls), None) is not None and not inspection.is_abstract(
                method.definition, self.m.source
            ):
                yield method

    def _release(self, instance: Object, cls: Class) -> None:
        """Between the constructor and a method, callers and the other methods may have done anything."""
        m = self.m
        changeable = forgetting.attributes_set_by_methods(cls)
        forgetting.forget_plain_attributes(m, instance, [*changeable, *self._left_to_callers(instance)])
        for name in changeable if m.is_exact else ():
            if instance.attributes and name in instance.attributes:  # a tensor or a layer of other sizes
                m.put(instance.attributes, name, forgetting.lost_value(name))
        for _, value, _ in (instance.attributes or {}).values():
            if type(value) is Sequence and value.kind != "tuple" and not value.items:
                m.change(value, "exact", False)
            elif type(value) is Mapping:
                m.change(value, "is_open", True)
        escapes.escape(m, instance, None, at_exit=True)

    def _left_to_callers(self, instance: Object) -> list[str]:
        """A trainer's `self.optimizer = None` keeps a place for what its user assigns."""
        if instance.role is not None or not self.m.trains or self.m.is_exact:
            return []
        return [
            name
            for name, (_, value, _) in (instance.attributes or {}).items()
            if constant(value, ...) is None and isinstance(name, str)
        ]

    def _enter(self, run: Run, function: Function, instance: Object | None) -> None:
        m = self.m
        run.function = function
        _refill(m)
        m.in_factory = not m.trains and instance is None
        call = Call(m.site(function.definition), [], {})
        own_file = function.scope.unit is m.unit
        if not own_file and instance is not None and instance.cls is not None:
            call = Call(m.site(instance.cls.definition), [], {})
        self._invent_arguments(function, instance, call)

        def run_body() -> Value:
            wrapper = decorators.decorated(m, function)
            if wrapper is not function:
                result = calls.invoke(m, wrapper, _by_position(function, call))
                if function.definition in m.visited:
                    return result
            return calls.run_body(m, function, call, lambda _: None, entry=own_file)

        run.result = m.library.run_entry(function, instance, call, run_body)

    def _invent_arguments(self, function: Function, instance: Object | None, call: Call) -> None:
        m = self.m
        spec = function.definition.args
        assert function.scope.unit.source is not None
        outer, m.frame = m.frame, Frame(function.scope.unit.source, function.scope, None, None)
        declared = parameters.declared(function)
        if instance is not None and function.binding != "staticmethod":
            call.args.append(instance.cls or instance if function.binding == "classmethod" else instance)
            declared = declared[1:]
        for position, (parameter, default) in enumerate(declared):
            unknown = Object(parameter)
            unknown.hint, unknown.is_option, unknown.is_parameter = parameter.arg, True, True
            annotation = inspection.spelling(parameter.annotation) if parameter.annotation else ""
            m.library.entry_parameter(function, position, unknown, annotation)
            call.keywords[parameter.arg] = self._or_default(unknown, default)
        m.frame = outer
        call.open_keywords = spec.kwarg is not None
        if spec.vararg is not None:
            rest = m.sequence(spec.vararg, "tuple", [Object(spec.vararg)], exact=False)
            call.open_args, call.spread = True, (len(call.args), rest)
            call.args.append(rest)

    def _or_default(self, unknown: Object, default: ast.expr | None) -> Value:
        """A default that names a layer or a class is one thing that a caller may really choose."""
        m = self.m
        names_something = isinstance(default, (ast.Name, ast.Attribute)) or (
            isinstance(default, ast.Constant)
            and isinstance(default.value, str)
            and default.value[:1].isupper()
        )
        if default is None or not names_something:
            return unknown
        kept = m.space.fresh(AtomKind.FREE, default)
        return m.merge([(kept, expressions.evaluate(m, default)), (~kept, unknown)])
