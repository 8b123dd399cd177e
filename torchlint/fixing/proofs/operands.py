"""What an expression is seen to be on every way in which it can run: a tensor, its rank, its dtype.

Nothing here rests on a name or on a method that tensors share with other objects.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from torchlint.fixing.proofs import tampering
from torchlint.fixing.proofs.bindings import results, sole_value, sources, stored_under
from torchlint.fixing.proofs.coverage import Coverage, is_out_of_sight, seen_values
from torchlint.fixing.proofs.torch_names import files_in_play, torch_name
from torchlint.knowledge import legacy_ops as ops
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import TRUE
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Value
from torchlint.model.torch.roles import Module, ModuleCalled, Operation, Tensor
from torchlint.model.torch.tensors import is_seen_tensor
from torchlint.model.views.written_ranks import rank_of_factory, rank_of_method
from torchlint.syntax.calls import argument, is_unpacked, keyword, literal

_DEPTH = 40
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.BitXor)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_REDUCED = ("mean", "sum", "batchmean", "elementwise_mean")
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.While, ast.Match, ast.Assert)
_MASK_DTYPES = {"uint8": "uint8", "ByteTensor": "uint8", "bool": "bool", "BoolTensor": "bool"}


class Known(NamedTuple):
    kind: str = ""
    """`tensor`, or Python's `int`, `float` or `bool`."""
    rank: int | None = None
    mask: str = ""
    """The dtype of a tensor, if it is `bool` or `uint8`."""


_UNKNOWN = Known()


def _tensor(rank: int | None = None, mask: str = "") -> Known:
    return Known("tensor", rank, mask)


class Operands:
    def __init__(self, trace: Trace, on_import: bool = False) -> None:
        """`on_import`: no importer can work, so only the file's own calls matter. See `where_it_raises`."""
        self._trace = trace
        self._source = trace.source
        self._on_import = on_import
        self._known: dict[ast.AST, Known] = {}
        self._depth = 0

    def of(self, node: ast.AST) -> Known:
        if node not in self._known and self._depth < _DEPTH:
            self._known[node] = _UNKNOWN  # for a circle
            self._depth += 1
            self._known[node] = self._work_out(node)
            self._depth -= 1
        return self._known.get(node, _UNKNOWN)

    def is_tensor(self, node: ast.AST) -> bool:
        return self.of(node).kind == "tensor"

    def values(self, node: ast.AST) -> list[Value]:
        """All that it can be, or nothing. An importer may replace any global or attribute of a library."""
        if self._on_import:
            values = self._trace.values(node)
            return values if all(value.grade is SEEN for value in values) else []
        return (self.is_in_a_script(node) and seen_values(self._trace, node)) or []

    def is_in_a_script(self, node: ast.AST) -> bool:
        """No importer gets here. Even a training script lends its helpers, if its work is under a guard."""
        return self._source.body_around(node) is self._source.tree or self._trace.shared(Coverage).is_script

    def layers(self, call: ast.Call) -> list[ast.Call]:
        """What built the callee, if it is always a layer of torch's that behaves as it was built."""
        modules = self._modules_called.get(call)
        are_plain = modules and all(
            module.grade is SEEN
            and module.value.cls is None
            and not is_out_of_sight(self._trace, module.value)
            for module in modules
        )
        if not are_plain or self._trace.shared(tampering.changes_layers):
            return []
        made = self.makers(call.func)
        return (
            made if all(torch_name(self._trace, each.func).startswith("torch.nn.") for each in made) else []
        )

    def makers(self, node: ast.AST) -> list[ast.Call]:
        """All calls whose result it can be, through variables, attributes and moves; or nothing."""
        found: list[ast.Call] = []
        met: list[ast.AST | None] = [node]
        for each in met:
            more: list[ast.expr | None] = []
            match each:
                case ast.Call(ast.Attribute(moved, "to" | "cuda" | "cpu" | "float" | "double")):
                    more = [moved]
                case ast.Call():
                    found.append(each)
                    continue
                case ast.Name():
                    more = self._sources(each)
                case ast.Attribute(owner, attribute) if self._is_set_only_here(owner, attribute):
                    more = stored_under(self._source, attribute)
            if not more:
                return []
            met += [origin for origin in more if origin not in met]
        return found

    def where_it_raises(self, node: ast.AST) -> Operands:
        """To show that an operation raises. If importing the file runs it, that rules out importers."""
        return self._trace.shared(_on_import) if node in self._run_on_import else self

    @cached_property
    def _run_on_import(self) -> set[ast.AST]:
        operations = (event for event in self._trace.all(Operation) if event.run.kind == "module")
        return {
            event.site.node
            for event in operations
            if event.guard is TRUE and event.iteration is None and event.site.source is self._source
            if event.name in ("getitem", "Sub") and all(map(_is_unconditional, event.site.stack()))
        }

    @cached_property
    def _modules_called(self) -> dict[ast.AST, list[Module]]:
        found: dict[ast.AST, list[Module]] = {}
        for event in self._trace.all(ModuleCalled):
            found.setdefault(event.site.node, []).append(event.module)
        return found

    def _is_set_only_here(self, owner: ast.AST, attribute: str) -> bool:
        """On instances of this file's classes, none of which has a member of that name."""
        classes = [getattr(value, "cls", None) for value in self.values(owner)]
        return (
            bool(classes)
            and not self._trace.shared(tampering.sets_by_name)
            and all(
                cls and self._source.parent(cls.definition) and not cls.lookup(attribute) for cls in classes
            )
            and not any(stored_under(source, attribute) for source in self._trace.shared(files_in_play)[1:])
        )

    def _sources(self, name: ast.Name) -> list[ast.expr | None]:
        is_settled = sole_value(self._source, name) or self._on_import or self.is_in_a_script(name)
        return sources(self._trace, name, self._on_import) if is_settled else []

    def _work_out(self, node: ast.AST) -> Known:
        source = self._source
        match node:
            case ast.Name(name):
                binders = source.binders(name, node)
                is_passed_in = any(isinstance(binder, ast.arg) for binder in binders)
                places = [] if is_passed_in else [_header(source.statement(binder)) for binder in binders]
                given = (
                    self.of(each) if each else self._as_walked(node, places) for each in self._sources(node)
                )
                return self._once_stored(node, _common(given))
            case _ if (known := self._as_written(node)).kind:
                return known
            case ast.Attribute(owner, attribute) if stored := stored_under(source, attribute):
                is_tensor = self._is_set_only_here(owner, attribute) and all(
                    each and self.is_tensor(each) for each in stored
                )
                return _tensor() if is_tensor and self.values(node) else _UNKNOWN
            case ast.Attribute() | ast.Call():
                return self._as_walked(node, [node])
        return _UNKNOWN

    def _as_written(self, node: ast.AST) -> Known:
        match node:
            case ast.Constant(value):
                return _of_constant(value)
            case ast.Attribute(owner, "data" | "T") if self.is_tensor(owner):
                return self.of(owner)
            case ast.Subscript(ast.Attribute(owner, "shape"), index) if self.is_tensor(owner):
                return Known("int", 0) if self.of(index).kind == "int" else _UNKNOWN
            case ast.Subscript(owner) if self.is_tensor(owner):
                return _tensor(None, self.of(owner).mask)
            case ast.UnaryOp(ast.Not()):
                return Known("bool", 0)
            case ast.UnaryOp(_, operand) if self.of(operand).kind != "bool":
                return self.of(operand)
            case ast.IfExp(_, body, orelse):
                return _common([self.of(body), self.of(orelse)])
            case ast.BinOp(left, operator, right):
                return _combined(self.of(left), self.of(right), operator)
            case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
                return Known("bool", 0)
            case ast.Compare(left, [comparison], [right]) if isinstance(comparison, _COMPARISONS):
                both = _combined(self.of(left), self.of(right), ast.Add())
                return _tensor(both.rank, "bool") if both.kind == "tensor" else Known(both.kind and "bool", 0)
            case ast.Call():
                return self._result(node)
        return _UNKNOWN

    def _as_walked(self, node: ast.AST, places: list[ast.AST]) -> Known:
        """A tensor that the walk saw made at one of these places, or a parameter.

        One that was made earlier may be swapped for something else in a pass that the walk does not make.
        """
        values = self.values(node)
        inside = {inner for place in places for inner in ast.walk(place)}
        holds = values and all(_is_one_tensor(value) and _is_made_in(value, inside) for value in values)
        return _tensor() if holds and not self._trace.shared(tampering.has_hooks) else _UNKNOWN

    def _once_stored(self, node: ast.Name, known: Known) -> Known:
        """A tensor that has a name can be given another shape or dtype in place."""
        if known.kind != "tensor":
            return known
        values = self._trace.values(node)
        is_lost = not values or any(is_out_of_sight(self._trace, value) for value in values)
        if not self._on_import and not self.is_in_a_script(node):
            is_lost = is_lost or tampering.may_reach_a_caller(self._trace, node)
        return _tensor() if is_lost or self._trace.shared(tampering.reshapes_in_place) else known

    def _result(self, call: ast.Call) -> Known:
        module, _, name = torch_name(self._trace, call.func).rpartition(".")
        if module == "builtins":
            kind = {"len": "int", "int": "int", "float": "float", "bool": "bool"}.get(name)
            return Known(kind, 0) if kind else _UNKNOWN
        if is_unpacked(call) or keyword(call, "out"):
            return _UNKNOWN
        if module:
            return self._of_function(call, module, name)
        if isinstance(call.func, ast.Attribute) and self.is_tensor(call.func.value):
            return self._of_method(call, call.func.attr, self.of(call.func.value), call.args)
        if returned := results(self._trace, call) if self._on_import or self.is_in_a_script(call) else []:
            return _common(self.of(each) if each else _UNKNOWN for each in returned)
        first = self.of(call.args[0]) if call.args else _UNKNOWN
        return _common(self._of_layer(layer, first) for layer in self.layers(call))

    def _of_layer(self, built: ast.Call, first: Known) -> Known:
        name = torch_name(self._trace, built.func).rpartition(".")[2]
        if name == "Linear" and tampering.stores_to(self._trace, "weight"):
            return _tensor()  # a vector for a weight takes a dimension away
        if name in ops.LOSS_CLASSES:
            return _tensor(0 if is_reduced(built, ops.LOSS_CLASSES[name]) else None)
        return _tensor(first.rank) if name in ops.RANK_KEEPING_LAYERS and first.kind == "tensor" else _UNKNOWN

    def _of_function(self, call: ast.Call, module: str, name: str) -> Known:
        first = self.of(call.args[0]) if call.args else _UNKNOWN
        if (module, name) == ("torch.autograd", "Variable"):
            return first if first.kind == "tensor" else _tensor()
        if module == "torch.nn.functional" and name in ops.LOSS_FUNCTIONS:
            return _tensor(0 if is_reduced(call, ops.LOSS_FUNCTIONS[name]) else None)
        if module in ("torch", "torch.cuda") and name in ops.FACTORIES - {"where"}:
            mask = self._mask_named(argument(call, "dtype")) or _MASK_DTYPES.get(name, "")
            return _tensor(rank_of_factory(name, call, self._ranked), mask)
        # These take tensors only, and those of `functional` hand some other objects back.
        if module == "torch" and call.args:
            return self._of_method(call, name, first._replace(kind="tensor"), call.args[1:])
        if module == "torch.nn.functional" and first.kind == "tensor" and name in ops.ELEMENTWISE:
            return _tensor(first.rank)
        return _UNKNOWN

    def _of_method(self, call: ast.Call, name: str, receiver: Known, arguments: list[ast.expr]) -> Known:
        given = [*arguments, *(each.value for each in call.keywords)]
        kinds = [self.of(each).kind for each in given]
        rank = rank_of_method(name, receiver.rank, arguments, call, self._ranked)
        if name in ("sum", "mean") or (name in ops.FULL_REDUCTIONS and not given):
            return _tensor(rank)
        if name in ("numel", "dim") or (name == "size" and kinds == ["int"]):
            return Known("int", 0)
        if name in ops.CASTS:
            return _tensor(receiver.rank, ops.CASTS[name])
        if name in ops.COMPARISONS:
            return _tensor(None, "bool")
        if name in ops.SAME_TENSOR:
            return receiver
        if name in ("to", "type", "type_as") and given:
            return _tensor(receiver.rank, next(filter(None, map(self._mask_named, given)), ""))
        if name in ops.RESHAPES:
            return _tensor(rank, receiver.mask if rank is not None else "")
        if name in ops.SAME_DTYPE:
            return _tensor(rank, receiver.mask)
        return _tensor(receiver.rank) if name in ops.ELEMENTWISE else _UNKNOWN

    def _ranked(self, node: ast.expr) -> tuple[bool, int | None]:
        return self.is_tensor(node), self.of(node).rank

    def _mask_named(self, node: ast.expr | None) -> str:
        module, _, name = torch_name(self._trace, node).rpartition(".") if node else ("", "", "")
        return _MASK_DTYPES.get(name, "") if module in ("torch", "torch.cuda") else ""


def _on_import(trace: Trace) -> Operands:
    return Operands(trace, on_import=True)


def _is_one_tensor(value: Value) -> bool:
    """The walk takes the result of any function of torch's for a tensor, though some give a tuple."""
    origin = value.role.origin if isinstance(value.role, Tensor) else None
    if origin is not None and origin.name in ("getitem", "unbind") and origin.operands:
        return is_seen_tensor(value) and _is_one_tensor(origin.operands[0].tensor.value)
    return is_seen_tensor(value) and (origin is None or origin.name in (*ops.ONE_TENSOR, "part"))


def _is_made_in(value: Value, nodes: set[ast.AST]) -> bool:
    """Directly, or by functions with no branch that another call of them could take."""
    tensor = value.role
    if not isinstance(tensor, Tensor) or tensor.is_parameter or tensor.origin is None:
        return getattr(tensor, "is_parameter", False)
    for site in tensor.origin.site.stack():
        if site.node in nodes:
            return True
        if any(isinstance(node, _BRANCHES) for node in ast.walk(site.source.body_around(site.node))):
            return False
    return False


def _is_unconditional(site: Site) -> bool:
    """As written, since the walk decides tests of `__name__` and of torch's version."""
    body = site.source.body_around(site.node)
    around = site.source.ancestors(site.node) if body is site.source.tree else ast.walk(body)
    return not any(isinstance(node, _BRANCHES) or len(getattr(node, "ops", ())) > 1 for node in around)


def _header(statement: ast.stmt) -> ast.AST:
    return statement.iter if isinstance(statement, ast.For) else statement


def _of_constant(value: object) -> Known:
    return Known(type(value).__name__, 0) if isinstance(value, (int, float)) else _UNKNOWN


def is_reduced(loss: ast.Call, size_average_position: int) -> bool:
    """Whether a loss surely comes out as one number."""
    return (
        not is_unpacked(loss)
        and len(loss.args) <= size_average_position + 1
        and literal(argument(loss, "reduction"), "mean") in _REDUCED
        and literal(argument(loss, "reduce"), True) is True
    )


def _combined(left: Known, right: Known, operator: ast.operator) -> Known:
    kinds = {left.kind, right.kind}
    if "" in kinds or not isinstance(operator, (*_ARITHMETIC, *_LOGIC)):
        return _UNKNOWN
    if "tensor" not in kinds:
        is_whole = kinds == {"int"} and isinstance(operator, (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv))
        return Known("int", 0) if is_whole else Known("float", 0) if "float" in kinds else _UNKNOWN
    rank = None if left.rank is None or right.rank is None else max(left.rank, right.rank)
    return _tensor(rank, left.mask if left.mask == right.mask and isinstance(operator, _LOGIC) else "")


def _common(options: Iterable[Known]) -> Known:
    """What holds for each of them."""
    found = set(options)
    if len({each.kind for each in found}) != 1:
        return _UNKNOWN
    fields = zip(*found, _UNKNOWN, strict=True)
    return Known._make(values[0] if len(set(values)) == 1 else nothing for *values, nothing in fields)
