"""What an expression seems to be, as far as old idioms need to know: a tensor, its rank, a mask.

That is enough for a finding. A safe fix asks `proofs/operands.py`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from torchlint.api import (
    TRUE,
    Const,
    Device,
    Loader,
    Module,
    Object,
    Source,
    Tensor,
    Trace,
    Value,
    calls,
    form_of,
    guesses,
    operands,
    rank_of_factory,
    rank_of_method,
)
from torchlint.api import legacy_ops as ops

from .definitions import Definitions

_DEPTH = 40
_OPERATORS_DEEP = 6
_MASK_DTYPES = {"torch.uint8": "uint8", "torch.bool": "bool"}
_MASK_TYPES = {"ByteTensor": "uint8", "BoolTensor": "bool"}
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)


class Appearance(NamedTuple):
    """Each field holds on every path; the defaults claim nothing."""

    tensor: bool = False
    rank: int | None = None
    """Python's numbers have rank 0."""
    mask: str = ""
    """`bool` or `uint8`."""
    maker: str = ""
    """For other objects, the dotted name of the class, or `module` for a module of the project.
    An iterator has `iter:` or `enumerate:` before the maker of what it goes through."""
    reduces: bool = False
    """A loss module whose result has no dimensions."""
    keeps_rank: bool = False
    """A layer whose result has the rank of its input."""


_UNKNOWN = Appearance()
_PENDING = Appearance(maker="pending")  # met again while it is being worked out, as in `total = total + loss`


class Appearances:
    """Reads the code around an expression, and asks the flow analysis for what that leaves open."""

    def __init__(self, source: Source, trace: Trace | None = None) -> None:
        self._trace = trace
        self._source = source
        self._as_written = Appearances(source) if trace else None
        self.definitions: Definitions = (
            self._as_written.definitions if self._as_written else Definitions(source)
        )
        self._known: dict[ast.AST, Appearance] = {}
        self._open: set[ast.AST] = set()
        self._is_circular = False

    def of(self, node: ast.AST) -> Appearance:
        if node in self._known:
            return self._known[node]
        if node in self._open:
            self._is_circular = True
            return _PENDING
        if len(self._open) > _DEPTH:
            return _UNKNOWN
        self._open.add(node)
        kind = self._with_flow(node, self._work_out(node))
        self._open.remove(node)
        if self._is_circular and not self._open:
            # What lies on the circle was worked out from half of the definitions.
            self._known.clear()
            self._is_circular = False
        self._known[node] = kind
        return kind

    def _with_flow(self, node: ast.AST, kind: Appearance) -> Appearance:
        if not self._trace or kind is _PENDING or kind.maker or not (values := self._trace.values(node)):
            return kind
        if isinstance(node, ast.Subscript) and not kind.tensor and _may_be_another_item(self._trace, node):
            return kind
        seen = _common(map(self._of_value, values))
        rank = seen.rank if kind.rank is None else kind.rank
        return Appearance(
            kind.tensor or seen.tensor, rank, kind.mask if kind.tensor else seen.mask, seen.maker
        )

    def _of_value(self, value: Value) -> Appearance:
        if isinstance(value.role, Module) and value.role.confirmed and not value.role.layer:
            return Appearance(maker="module")
        if not isinstance(value.role, Tensor):
            built = value.role.built if isinstance(value.role, Loader) else getattr(value, "call", None)
            made = built.name if built else ""
            is_instance = made.startswith("torch.") and made.rpartition(".")[2][0].isupper()
            return Appearance(maker=made) if is_instance else _UNKNOWN
        tensor = value.role
        if _may_be_of_another_type(tensor):
            return _UNKNOWN  # a value does not say on which side of the test it was seen
        # The flow analysis says where the tensor was computed, and that expression says what it is.
        kind, origin = _UNKNOWN, tensor.origin
        if origin and origin.name in ops.MAY_GIVE_A_TUPLE and len(origin.operands) < 2:
            return _UNKNOWN
        if origin and (origin.call or origin.name == "getitem" or isinstance(origin.site.node, ast.Compare)):
            home = self._as_written if origin.site.source is self._source else Appearances(origin.site.source)
            kind = home.of(origin.site.node) if home else kind
        walked = form_of(tensor).rank
        rank = kind.rank if walked is None else walked
        return Appearance(True, rank, kind.mask) if tensor.certain else _UNKNOWN

    def _work_out(self, node: ast.AST) -> Appearance:
        match node:
            case ast.Constant(int() | float()):
                return Appearance(rank=0)
            case ast.Attribute(owner, "data" | "grad") if (kind := self.of(owner)).tensor:
                return kind
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) if not isinstance(
                self._source.parent(node), ast.AugAssign
            ):
                return _UNKNOWN
            case ast.Name() | ast.Attribute():
                return _common(map(self.of, self.definitions.of(node)))
            case ast.arg(annotation=ast.expr() as annotation):
                return Appearance(tensor=self._source.qualified_name(annotation) == "torch.Tensor")
            case ast.IfExp(_, body, orelse):
                return _common([self.of(body), self.of(orelse)])
            case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
                return self.of(operand)
            case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
                return _combined(self.of(left), self.of(right), operator)
            case ast.Compare(
                left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()], [right]
            ):
                kind = _combined(self.of(left), self.of(right), ast.Add())
                return kind._replace(mask="bool") if kind.tensor else _UNKNOWN
            case ast.Subscript(owner) if (kind := self.of(owner)).tensor:
                return Appearance(tensor=True, mask=kind.mask)
            case ast.Call():
                return self._result(node)
        return _UNKNOWN

    def _result(self, call: ast.Call) -> Appearance:
        name = calls.last_name(call.func)
        if dotted := self._source.qualified_name(call.func):
            if dotted.startswith("torch."):
                return self._torch_result(call, dotted)
            if dotted in ("builtins.iter", "builtins.enumerate") and call.args:
                return Appearance(maker=f"{name}:{self.of(call.args[0]).maker}")
            return (
                Appearance(rank=0)
                if dotted in ("builtins.len", "builtins.float", "builtins.int")
                else _UNKNOWN
            )
        callee = self.of(call.func)
        if callee.reduces:
            return Appearance(tensor=True, rank=0)
        if callee.keeps_rank and call.args:
            return Appearance(tensor=True, rank=self.of(call.args[0]).rank)
        if not isinstance(call.func, ast.Attribute):
            return _UNKNOWN
        receiver = self.of(call.func.value)
        if receiver is _PENDING or (receiver.maker and name in ("to", "cuda", "cpu", "float", "half")):
            return receiver
        if name in ("item", "numel", "dim") or (name == "size" and call.args):
            return Appearance(rank=0)
        return self._operation(call, name, receiver, call.args)

    def _torch_result(self, call: ast.Call, dotted: str) -> Appearance:
        name = (
            calls.last_name(call.func) if isinstance(call.func, ast.Attribute) else dotted.rpartition(".")[2]
        )
        first = self.of(call.args[0]) if call.args else _UNKNOWN
        if name in ("Variable", "Parameter"):
            return first._replace(tensor=True, maker="")
        if name in ops.LOSS_FUNCTIONS:
            return Appearance(
                tensor=True, rank=0 if operands.is_reduced(call, ops.LOSS_FUNCTIONS[name]) else None
            )
        if name in ops.LOSS_CLASSES:
            return Appearance(maker=dotted, reduces=operands.is_reduced(call, ops.LOSS_CLASSES[name]))
        if name in ops.FACTORIES:
            mask = (
                _MASK_TYPES.get(name, "")
                if not calls.keyword(call, "dtype")
                else self._mask_named(calls.argument(call, "dtype"))
            )
            return Appearance(True, rank_of_factory(name, call, self._ranked), mask)
        if name == "Sequential":
            return Appearance(
                maker=dotted, keeps_rank=bool(call.args) and all(self.of(a).keeps_rank for a in call.args)
            )
        if name[0].isupper():
            return Appearance(maker=dotted, keeps_rank=name in ops.SAME_RANK_LAYERS)
        if dotted.rpartition(".")[0] not in ("torch", "torch.nn.functional") or not call.args:
            return _UNKNOWN
        return self._operation(call, name, first._replace(tensor=True, maker=""), call.args[1:])

    def _operation(
        self, call: ast.Call, name: str, receiver: Appearance, arguments: list[ast.expr]
    ) -> Appearance:
        """A method, or the torch function of the same name."""
        # xarray takes `dim` too, as a name.
        tensor = (
            receiver.tensor
            or name in ops.TENSOR_METHODS
            or type(calls.literal(calls.argument(call, "dim"))) is int
        )
        rank = rank_of_method(name, receiver.rank, arguments, call, self._ranked)
        if name in ops.FULL_REDUCTIONS:
            may_be_a_pair = rank is None and name in ("max", "min", "median")
            return Appearance(tensor and not may_be_a_pair, rank)
        if name == "dot" and tensor:
            return Appearance(True, 0)
        if name in ops.CASTS:
            return Appearance(tensor, receiver.rank, ops.CASTS[name])
        if name in ops.COMPARISONS:
            return Appearance(tensor, rank, "bool")
        if name in ops.SAME_TENSOR or name == "type_as":
            return Appearance(tensor, receiver.rank, receiver.mask if name != "type_as" else "")
        if name in ("to", "type") and (arguments or call.keywords):
            given = [*arguments, *(item.value for item in call.keywords)]
            mask = next(filter(None, map(self._mask_named, given)), "")
            moves = all(map(self._is_device, given))
            return Appearance(
                tensor or bool(mask), receiver.rank, mask or (receiver.mask if moves and name == "to" else "")
            )
        if name in ops.RESHAPES:
            sized = name == "view" and len(arguments) > 1  # numpy's `view` takes a dtype
            return Appearance(tensor or sized, rank if tensor or name != "repeat" else None, receiver.mask)
        if name in ops.SAME_DTYPE:
            return Appearance(tensor, rank if tensor else None, receiver.mask)
        if name in (*ops.ELEMENTWISE, "clamp", "linear"):
            return Appearance(tensor, receiver.rank)
        if name in ("div", "mul", "add", "sub", "pow") and len(arguments) == 1:
            return _combined(receiver, self.of(arguments[0]), ast.Add())
        return Appearance(
            tensor=name in ops.TENSOR_METHODS or (tensor and name in ("argmax", "argmin", "matmul", "mm"))
        )

    def _ranked(self, node: ast.expr) -> tuple[bool, int | None]:
        return self.of(node)[:2]

    def _is_device(self, node: ast.expr) -> bool:
        values = self._trace.values(node) if self._trace else []
        return (
            isinstance(node, ast.Constant)
            or self.definitions.suggests(guesses.MAY_BE_DEVICE, node)
            or any(isinstance(value.role, Device) for value in values)
        )

    def _mask_named(self, node: ast.expr | None) -> str:
        dotted = (node and self._source.qualified_name(node)) or ""
        return _MASK_DTYPES.get(dotted) or _MASK_TYPES.get(dotted.rpartition(".")[2], "")


def _may_be_another_item(trace: Trace, item: ast.Subscript) -> bool:
    """Under a key that is not known, a container that we did not see made holds things of any kind."""
    is_fixed = all(isinstance(key, Const) for key in trace.values(item.slice))
    return not is_fixed and any(
        type(holder) is Object and not (isinstance(holder.role, Tensor) and holder.role.certain)
        for holder in trace.values(item.value)
    )


def _may_be_of_another_type(tensor: Tensor, depth: int = _OPERATORS_DEEP) -> bool:
    """Whether a type test left that open, for it or for all that operators and indexing made it from."""
    if tensor.passed_type_tests is not TRUE:
        return True
    origin = tensor.origin
    if not depth or origin is None or origin.call is not None:
        return False
    grounds = [operand.tensor for operand in origin.operands if operand.tensor.certain]
    return bool(grounds) and all(_may_be_of_another_type(ground, depth - 1) for ground in grounds)


def _combined(left: Appearance, right: Appearance, operator: ast.operator) -> Appearance:
    if left is _PENDING or right is _PENDING:
        left = right = right if left is _PENDING else left
        if left is _PENDING:
            return _PENDING
    known = left.rank is not None and right.rank is not None and not isinstance(operator, ast.MatMult)
    keeps_mask = left.mask == right.mask and isinstance(operator, (*_BITWISE, ast.Mult))
    rank = max(left.rank or 0, right.rank or 0) if known else None
    return Appearance(left.tensor or right.tensor, rank, left.mask if keeps_mask else "")


def _common(kinds: Iterable[Appearance]) -> Appearance:
    given = list(kinds)
    settled = [kind for kind in given if kind is not _PENDING]
    if not settled:
        return _PENDING if given else _UNKNOWN
    if all(kind.rank == 0 for kind in settled):  # a total that starts as a plain 0
        return Appearance(any(kind.tensor for kind in settled), 0)
    fields = zip(*settled, _UNKNOWN, strict=True)
    return Appearance._make(values[0] if len(set(values)) == 1 else nothing for *values, nothing in fields)
