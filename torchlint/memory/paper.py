"""The state of one run, and the way into every operation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, TypeVar

from torchlint.memory import autocast
from torchlint.memory.tensors import (
    GRADIENTS,
    SAVED,
    TEMPORARY,
    WEIGHTS,
    Derivative,
    Fake,
    Gradients,
    Heap,
    Node,
    Storage,
    Strided,
    dense,
)
from torchlint.shapes import dtypes, table
from torchlint.shapes.forms import Form, MismatchError, UnknownError

BehaviourT = TypeVar("BehaviourT", bound=Callable[..., Any])

BEHAVIOURS: dict[str, Callable[[Op], Any]] = {}
_OURS = ("device", "distribution")
"""Keywords that the tape adds."""
_SPELLINGS = {
    "mul": "Mult", "multiply": "Mult", "add": "Add", "sub": "Sub", "subtract": "Sub", "div": "Div",
    "divide": "Div", "true_divide": "Div", "pow": "Pow", "MatMult": "matmul", "USub": "neg", "clip": "clamp",
}  # fmt: skip


class Built(NamedTuple):
    """The class of a layer, an optimizer or a distribution, and what it was given."""

    name: str
    args: Sequence[Any]
    keywords: Mapping[str, Any]

    def get(self, position: int | None, keyword: str, default: Any = None) -> Any:
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.keywords.get(keyword, default)


def behaves(names: str) -> Callable[[BehaviourT], BehaviourT]:
    """By the last part of the names in `torchlint.shapes`. An empty name is for all others."""

    def register(behaviour: BehaviourT) -> BehaviourT:
        BEHAVIOURS.update(dict.fromkeys(names.split() or [""], behaviour))
        return behaviour

    return register


def mapped(given: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Arguments or results, with each `kind` in them changed."""
    if type(given) is kind:
        return change(given)
    if type(given) is dict:
        return {key: mapped(each, kind, change) for key, each in given.items()}
    if type(given) is slice:
        return slice(*mapped((given.start, given.stop, given.step), kind, change))
    if type(given) is Built:
        return Built(given.name, *mapped((given.args, given.keywords), kind, change))
    if isinstance(given, (tuple, list)) and not hasattr(given, "_fields"):
        return type(given)(mapped(each, kind, change) for each in given)
    return given


def among(given: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    mapped(given, kind, found.append)
    return found


def layout_of(form: Any, order: Sequence[int] | None = None) -> Strided:
    if type(form) is not Form or not all(isinstance(size, int) for size in form.dims):
        raise UnknownError
    dtype = dtypes.FLOAT if form.dtype in ("", dtypes.FLOATING) else form.dtype
    return dense((size for size in form.dims if isinstance(size, int)), dtype, order)


def gradient_of(x: Fake, layout: Strided) -> tuple[Strided, str] | None:
    """What to make for it, and as which part."""
    is_of_weight = x.storage.part == WEIGHTS and layout.shape == x.shape
    return (layout, GRADIENTS if is_of_weight else TEMPORARY) if x.needs_grad else None


class Op(NamedTuple):
    p: Paper
    name: str
    args: Sequence[Any]
    keywords: dict[str, Any]
    result: Any
    """As `torchlint.shapes` describes it."""
    in_place: bool = False
    half: str = ""
    """The dtype of the autocast block that it is in."""

    def get(self, position: int | None, keyword: str, default: Any = None) -> Any:
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.keywords.get(keyword, default)

    @property
    def x(self) -> Fake:
        first = self.get(0, "input")
        if type(first) is not Fake:
            raise UnknownError
        return first

    @property
    def tensors(self) -> list[Fake]:
        return among([self.args, self.keywords], Fake)

    @property
    def layout(self) -> Strided:
        return layout_of(self.result[0] if type(self.result) is tuple else self.result)


class Paper:
    def __init__(self, on_gpu: bool) -> None:
        self.heap, self.on_gpu = Heap(), on_gpu
        self.grad_enabled, self.on_host, self.fuses_attention = True, False, True
        self.autocast = ""
        self.casts: dict[Fake, Fake] = {}
        """Autocast keeps its copies of the weights until its block ends."""
        self.loops: frozenset[Hashable] = frozenset()
        self.shards: dict[Fake, int] = {}
        """For a sharded weight, the number of processes that share it."""
        self.notes: list[str] = []
        self._numbers = count()

    def __call__(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Raises `UnknownError` where the result's size cannot be told."""
        in_place = name.endswith("_") and name != "requires_grad_"
        rule = name.removesuffix("_") if in_place else name
        short = _SPELLINGS.get(last := rule.rpartition(".")[2], last)
        dtype = "" if in_place else autocast.dtype_for(short, self.autocast, self.on_gpu)
        if dtype and not (self.on_gpu and autocast.takes_half_itself(short, self.autocast)):
            args, keywords = mapped((args, keywords), Fake, lambda each: self.autocasted(each, dtype))
        forms, named = mapped((args, keywords), Fake, lambda each: each.form)
        named = {key: each for key, each in named.items() if key not in _OURS}
        try:
            result = table.apply(rule, forms, named)
        except MismatchError:  # as for half floats that a kernel takes beside whole ones
            result = _in_any_dtype(rule, forms, named)
        own = dtype or next((each.dtype for each in among(forms, Form)), "")
        if (
            own
            and type(result) is Form
            and result.dtype in (*dtypes.FLOATS * bool(dtype), "", dtypes.FLOATING)
        ):
            result = result.typed(own)
        operation = Op(self, short, args, keywords, result, in_place, self.autocast)
        with self.unmixed():
            return (BEHAVIOURS.get(short) or BEHAVIOURS[""])(operation)

    def autocasted(self, x: Fake, dtype: str) -> Fake:
        if x.dtype == dtype or x.dtype not in (*dtypes.HALVES, dtypes.FLOAT):
            return x
        if x in self.casts and dtype in dtypes.HALVES:
            return self.casts[x]
        made = self.copy(x, dense(x.shape, dtype, x.layout.order))
        if x.needs_grad and x.node is None and x.dtype == dtypes.FLOAT:
            self.casts[x] = made
        return made

    @contextmanager
    def unmixed(self) -> Iterator[None]:
        outer, self.autocast = self.autocast, ""
        try:
            yield
        finally:
            self.autocast = outer

    def new(self, layout: Strided, part: str = TEMPORARY) -> Fake:
        return Fake(layout, self.scratch(layout.bytes, part))

    def scratch(self, size: float, part: str = TEMPORARY) -> Storage:
        return Storage(self.heap, int(size), part, self.on_host)

    def copy(self, x: Fake, layout: Strided) -> Fake:
        """The gradient passes through as it is, and the engine gives it the dtype of `x`."""
        return self.record(self.new(layout), [x], lambda grads: grads)

    def records(self, inputs: Iterable[Fake]) -> bool:
        return self.grad_enabled and any(each.needs_grad for each in inputs)

    def record(
        self, result: Fake, inputs: Sequence[Fake], derive: Derivative, saved: Iterable[object] = ()
    ) -> Fake:
        self.record_all([result], inputs, derive, saved)
        return result

    def record_all(
        self,
        results: Sequence[Fake],
        inputs: Sequence[Fake],
        derive: Derivative,
        saved: Iterable[object] = (),
    ) -> None:
        if not self.records(inputs) or not any(each.dtype in dtypes.FLOATS for each in results):
            return
        kept = [each.storage if type(each) is Fake else each for each in saved]
        for each in kept:
            if type(each) is Storage and each.part == TEMPORARY and not each.is_host:
                each.become(SAVED)
        edges = [(x.node or x, x.slot, x.layout) if x.needs_grad else None for x in inputs]
        node = Node(next(self._numbers), edges, len(results), derive, kept, self.loops)
        for slot, each in enumerate(results):
            if each.dtype in dtypes.FLOATS:
                each.node, each.slot, each.needs_grad = node, slot, True

    def fresh(self, inputs: Sequence[Fake], spare: float = 0, layout: Strided | None = None) -> Derivative:
        """One that makes a new gradient for each input, in that `layout` or the input's own shape.

        Beside the first of them it holds `spare` bytes.
        """
        wanted = [gradient_of(x, layout or dense(x.shape, x.dtype)) for x in inputs]

        def derive(_: Gradients) -> Gradients:
            made: Gradients = []
            for each in wanted:
                made.append(each and self.new(*each))
                if each and sum(map(bool, made)) == 1:
                    self.scratch(spare)
            return made

        return derive

    def kernel(
        self, layout: Strided, inputs: Sequence[Fake], saved: Iterable[object] = (), spare: float = 0
    ) -> Fake:
        """One new tensor, and in the backward pass one for each input."""
        return self.record(self.new(layout), inputs, self.fresh(inputs, spare), saved)


def _in_any_dtype(rule: str, forms: Sequence[Any], named: dict[str, Any]) -> Any:
    first = next((each.dtype for each in among(forms, Form) if each.dtype in dtypes.FLOATS), "")
    try:
        result = table.apply(rule, *mapped((forms, named), Form, lambda each: each.typed("")))
    except MismatchError:
        raise UnknownError from None
    return mapped(result, Form, lambda each: each.typed(each.dtype or first))
