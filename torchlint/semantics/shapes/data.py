"""Datasets, transforms, and the batches that a loader makes of them."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from torchlint.interp import calls, containers, items
from torchlint.model.core.guards import TRUE
from torchlint.model.core.sites import Site
from torchlint.model.core.values import (
    NONE,
    Call,
    Const,
    Function,
    Mapping,
    Object,
    Sequence,
    Value,
    constant,
)
from torchlint.model.torch.shapes import Shaped, Step
from torchlint.semantics.shapes import silent, steps
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes import dtypes, table
from torchlint.shapes.forms import Form, Opaque
from torchlint.shapes.pictures import Samples, Transform
from torchlint.shapes.sizes import Batch, Size, symbol
from torchlint.syntax.mentions import mentions

_DATA = "torch.utils.data."
_TURNING = ("t", "T", "transpose", "permute")
_HARMLESS_READS = ("classes", "class_to_idx")
_NESTING = 3


class _Chain(NamedTuple):
    transforms: list[Value]


class _Rows(NamedTuple):
    tensors: list[Value]


class _Part(NamedTuple):
    """Some samples of a dataset. Unless they are drawn at random, some labels may not occur."""

    whole: Value
    is_random: bool
    length: int | None


def build(ledger: Ledger, call: Call) -> Value | None:
    name, first = call.name.replace(".v2.", "."), call.get(0, "dataset", "transforms")
    if call.open_args or call.open_keywords:
        return None
    form: Any = None
    if (
        name == "torchvision.transforms.Compose"
        and type(first) is Sequence
        and (listed := first.plain()) is not None
    ):
        form = _Chain(listed)
    elif name == f"{_DATA}TensorDataset":
        form = _Rows(call.args)
    elif name == f"{_DATA}Subset" and first is not None:
        form = _Part(first, False, None)
    elif name == f"{_DATA}random_split" and first is not None:
        lengths = ledger.form_of(call.get(1, "lengths") or NONE)
        parts = (
            [_Part(first, True, each if type(each) is int else None) for each in lengths]
            if type(lengths) is tuple
            else []
        )
        return ledger.value_for(tuple(parts), Shaped(None), call.site) if parts else None
    elif name.startswith("torchvision."):
        keywords = {key: ledger.form_of(each) for key, each in call.keywords.items()}
        form = table.apply(name, [ledger.form_of(each) for each in call.args], keywords)
    if form is None:
        return None
    made = ledger.value_for(form, Shaped(None), call.site)
    assert isinstance(made, Object)
    made.call = call
    return made


def note_access(ledger: Ledger, holder: Value, name: str) -> None:
    """What reaches into a dataset or a list of transforms may change it."""
    known = ledger.known.get(holder)
    if known is None or name in _HARMLESS_READS:
        return
    if type(known.form) is Samples and name in ("data", "targets", "labels", "samples", "imgs"):
        known = known._replace(form=known.form._replace(label=Form(), length=symbol()))
        ledger.known[holder] = known
    elif type(known.form) in (Samples, _Chain, _Rows, _Part, Transform):
        ledger.forget(holder)
        if type(known.form) is _Part:
            ledger.forget(known.form.whole)


def transform(ledger: Ledger, callee: Object, call: Call) -> Value | None:
    form = ledger.form_of(callee)
    if len(call.args) != 1 or callee.call is None:
        return None
    if type(form) is _Chain:
        value = call.args[0]
        for each in form.transforms:
            value = calls.invoke(ledger.m, each, call.with_args([value], {}))
        return value
    if type(form) is not Transform:
        return None
    built = callee.call
    step = Step(f"`{built.name.rpartition('.')[2]}`", built, built.site)
    return steps.run(ledger, "Transform.__call__", step, [callee, *call.args], {})


def _any_row(node: ast.AST) -> Object:
    index = Object(node)
    index.builtin = "number"
    return index


def sample_of(ledger: Ledger, dataset: Value, node: ast.AST) -> Value | None:
    """For any index. The bounds of a label are those of the whole dataset."""
    m, form = ledger.m, ledger.form_of(dataset)
    if type(form) is _Part:
        return sample_of(ledger, form.whole, node)
    if type(form) is _Rows:
        return m.sequence(node, "tuple", [_row(ledger, each, node) for each in form.tensors])
    if type(form) is Form:
        return _row(ledger, dataset, node)
    if type(form) is Samples and isinstance(dataset, Object) and (built := dataset.call) is not None:
        return _labelled_picture(ledger, form, built)
    cls = getattr(dataset, "cls", None)
    if cls is None or type(cls.lookup("__getitem__")) is not Function or cls.lookup("__getitems__"):
        return None
    start = m.path
    sample = items.read(m, dataset, _any_row(node), node)
    m.path = start
    return sample


def _row(ledger: Ledger, tensor: Value, node: ast.AST) -> Value:
    known = ledger.of(tensor)
    if known is None or type(form := known.form) is not Form or known.is_collated:
        return ledger.value_for(Form(), Shaped(None), ledger.m.site(node))
    row = form.shaped(form.shape[1:]) if form.shape else Form(None, form.dtype, bounds=form.bounds)
    return ledger.value_for(row, known, ledger.m.site(node))


def _labelled_picture(ledger: Ledger, samples: Samples, built: Call) -> Value:
    origin = Shaped(None, sized_at=built.site, typed_at=built.site, data_at=built.site)
    pair = [ledger.value_for(each, origin, built.site) for each in (samples.picture, samples.label)]
    first = {"FakeData": 3, "STL10": 3, "ImageFolder": 1}.get(built.name.rpartition(".")[2], 2)
    for at, name in enumerate(("transform", "target_transform")):
        change = built.get(first + at, name) or NONE
        if constant(change, ...) is not None:
            pair[at] = calls.invoke(ledger.m, change, built.with_args([pair[at]], {}))
    if constant(built.get(None, "loader") or NONE, ...) is not None:
        pair[0] = Object(built.node)
    if (known := ledger.of(pair[0])) is not None:
        ledger.known[pair[0]] = known._replace(data_at=built.site)
    return ledger.m.sequence(built.node, "tuple", pair)


def length_of(ledger: Ledger, dataset: Value) -> int | None:
    form = ledger.form_of(dataset)
    if type(form) is _Rows:
        return length_of(ledger, form.tensors[0]) if form.tensors else None
    found = (
        form.length
        if type(form) in (Samples, _Part)
        else form.shape[0]
        if type(form) is Form and form.shape
        else None
    )
    return found if isinstance(found, int) else None


def _is_set(built: Call, position: int, name: str) -> bool:
    return bool(constant(built.get(position, name) or NONE, True))


def batch(ledger: Ledger, built: Call, node: ast.AST) -> Value | None:
    """What torch's own collation gives."""
    dataset, given = built.get(0, "dataset"), built.get(1, "batch_size")
    is_hidden = any(key.startswith("**") for key in built.keywords) and given is None
    if (
        dataset is None
        or _is_set(built, 6, "collate_fn")
        or constant(given, ...) is None
        or built.open_args
        or is_hidden
    ):
        return None
    if "Batch" in getattr(getattr(built.get(3, "sampler"), "call", None), "name", ""):
        return None  # each index is a list
    size, sample = _batch_size(ledger, built, dataset, node), sample_of(ledger, dataset, node)
    if sample is None and (built.open_keywords or size == 1):
        return None
    form = ledger.form_of(dataset)
    has_all = not _is_set(built, 3, "sampler") and not _is_set(built, 4, "batch_sampler")
    while type(form) is _Part:
        has_all, form = has_all and form.is_random, ledger.form_of(form.whole)
    return _Collation(ledger, built, size, has_all, ledger.m.site(node)).of(sample or Object(), _NESTING)


def _batch_size(ledger: Ledger, built: Call, dataset: Value, node: ast.AST) -> Size:
    given = built.get(1, "batch_size")
    size = 1 if given is None and not built.open_keywords else ledger.form_of(given or Object())
    if type(size) is int and (full := ledger.full_batch(size, length_of(ledger, dataset))) is not None:
        return full
    # `DataParallel` gives each GPU a part.
    if (
        type(size) is not int
        or size < 1
        or _is_set(built, 4, "batch_sampler")
        or "splits batches" in ledger.s.memo
    ):
        return symbol("batch", is_batch=True)
    if _is_set(built, 3, "sampler"):  # it may give fewer indices than a batch takes
        return Batch(size) if size == 1 else symbol("batch", is_batch=True)
    length = length_of(ledger, dataset)
    if type(own := isinstance(dataset, Object) and dataset.cls and dataset.cls.lookup("__len__")) is Function:
        start = ledger.m.path
        counted, ledger.m.path = ledger.form_of(calls.call_with(ledger.m, own, [dataset], node)), start
        length = counted if type(counted) is int and counted > 0 else None
    if length is None or _is_set(built, 8, "drop_last") or built.open_keywords:
        return Batch(size)
    return Batch(length % size or size if _is_last_pass(ledger, node) else min(size, length))


def _is_last_pass(ledger: Ledger, node: ast.AST) -> bool:
    """The later pass of a loop stands for the last, if nothing ends the loop before."""
    iteration = ledger.m.iteration
    if (
        iteration is None
        or iteration.loop.site.node is not node
        or not iteration.number
        or not isinstance(node, ast.For)
    ):
        return False
    is_cut = not mentions(ledger.m.frame.source, node.iter).words.isdisjoint(("zip", "islice"))
    return not is_cut and not any(isinstance(each, (ast.Break, ast.Return)) for each in ast.walk(node))


class _Collation(NamedTuple):
    ledger: Ledger
    built: Call
    size: Size
    has_all: bool
    """Every sample of the dataset comes up."""
    site: Site

    def of(self, sample: Value, depth: int) -> Value:
        ledger, m = self.ledger, self.ledger.m
        if (
            type(sample) is Sequence
            and depth
            and (parts := sample.plain()) is not None
            and sample.cls is None
        ):
            return m.sequence(self.site.node, "list", [self.of(each, depth - 1) for each in parts])
        if type(sample) is Mapping and depth:
            made = containers.new_mapping(m, self.site.node)
            made.is_open = sample.is_open
            for key, entry in sample.entries.items():
                made.entries[key] = (TRUE, self.of(m.read(entry) or Object(), depth - 1), None)
            return made
        known, form = ledger.of(sample), ledger.form_of(sample)
        here = self.built.site
        origin = known if known and type(form) is Form else Shaped(None, sized_at=here, typed_at=here)
        if origin.is_spoiled:
            return sample
        size = self.size
        if origin.made_by in _TURNING and not _is_set(self.built, 2, "shuffle"):
            size = int(size) if isinstance(size, int) else symbol()  # the rows may be steps in time
        origin = origin._replace(made_by=silent.LOADED, data_at=origin.data_at or here)
        if type(form) is Form and form.shape is not None:
            rows = Form((size, *form.shape), form.dtype, bounds=form.bounds if self.has_all else None)
            return ledger.value_for(rows, origin._replace(pictures=steps.sides_of(rows)), self.site)
        if isinstance(sample, Const) and isinstance(form, (int, float)):
            dtype = {bool: dtypes.BOOL, float: dtypes.DOUBLE}.get(type(form), dtypes.LONG)
            return ledger.value_for(Form((size,), dtype), origin, self.site)
        if type(form) is Form:
            return ledger.value_for(Form(None, form.dtype, size), origin, self.site)
        if type(form) is not Opaque or size == 1:
            return Object(self.site.node)
        first = symbol("batch", is_batch=True)
        return ledger.value_for(Form(first=first), origin._replace(is_collated=True), self.site)
