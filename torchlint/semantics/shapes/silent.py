"""Uses of shapes that torch accepts, and that mix the samples of a batch."""

from __future__ import annotations

from typing import Any

from torchlint.model.core.sites import Site
from torchlint.model.core.values import Value
from torchlint.model.torch.shapes import BatchAsSequence, BatchNormalised, Broadcasted, Shaped, Step
from torchlint.semantics.shapes import certainty
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes.forms import Form
from torchlint.shapes.losses import ELEMENTWISE
from torchlint.shapes.sizes import Size, is_batch

LOADED = "loader"
"""What made a batch, in place of an operation's name."""

_LOSSES = frozenset({*ELEMENTWISE.values(), *(f"nn.{name}" for name in ELEMENTWISE)})
_ARITHMETIC = frozenset({"Add", "Sub", "Mult", "Div", "add", "sub", "mul", "div"})
_TOTALS = ("mean", "sum")
_UNASKED = ("nn.Linear", "linear", "gather", LOADED)
"""They give a column without anyone's asking for an axis of 1, as `unsqueeze` and `keepdim` do."""
_KEEPING_THE_AXES = (LOADED, "nn.Linear", "nn.Embedding", "nn.Dropout")


def _is_several(size: Size) -> bool:
    return size > 1 if isinstance(size, int) else is_batch(size)


def follow(
    ledger: Ledger, name: str, step: Step, given: list[tuple[Value, Shaped]], result: Form
) -> Broadcasted | None:
    """The silent broadcast that the result comes from, which may be this very operation."""
    source = next((known for _, known in given if known.spread), None)
    if source is not None:
        if name in _LOSSES:
            note_use(source, step.site)
        is_kept = (
            name in _LOSSES or (name in _TOTALS and result.shape == ()) or result.shape == source.form.shape
        )
        # A mask, as of the diagonal or of the pairs that count, shows that pairs were meant.
        is_masked = any(
            not known.spread and known.form.shape == source.form.shape != () for _, known in given
        )
        return source.spread if is_kept and not is_masked else None
    if len(given) != 2 or (name not in _LOSSES and name not in _ARITHMETIC):
        return None
    for (value, column), (_, other) in (given, given[::-1]):
        narrow, wide = column.form.shape, other.form.shape
        if not narrow or not wide or len(narrow) != 2 or narrow[1] != 1 or not _is_several(narrow[0]):
            continue
        is_unasked = column.made_by in _UNASKED
        if wide == narrow[:1]:
            is_wrong = name in _LOSSES or (
                is_unasked and other.data_at is not None and not _is_cut_from(other, column)
            )
        else:
            is_wider = len(wide) == 2 and wide[0] == narrow[0] and isinstance(wide[1], int) and wide[1] > 1
            is_wrong = (
                is_wider and name in _LOSSES and column is given[0][1] and column.made_by in _UNASKED[:3]
            )
        if is_wrong and certainty.is_sure(ledger, step.site):
            event = Broadcasted(step, column, value, other, (narrow[0], wide[-1]))
            event.reaches = step.site if name in _LOSSES else None
            return ledger.m.emit(event, step.site)
    return None


def _is_cut_from(flat: Shaped, column: Shaped) -> bool:
    """`scores - scores.squeeze()` compares every pair."""
    return flat.flattened_from is not None and flat.flattened_from is column.sized_at


def note_use(known: Shaped | None, site: Site) -> None:
    if known is not None and known.spread is not None and known.spread.reaches is None:
        known.spread.reaches = site


def check_sequence(ledger: Ledger, step: Step, given: Shaped | None) -> None:
    """For a layer that takes the first axis for time."""
    if given is None or type(form := given.form) is not Form or form.batch is None or given.is_spoiled:
        return
    if form.shape is None:
        is_mixed = given.made_by in _KEEPING_THE_AXES
    else:
        # With an axis of 1 in second place, the rows of the batch are meant to be one sequence.
        is_mixed = len(form.shape) == 3 and form.shape[1] != 1 and _is_several(form.batch)
    if is_mixed and certainty.is_sure(ledger, step.site):
        ledger.m.emit(BatchAsSequence(step, given), step.site)


def check_softmax(ledger: Ledger, step: Step, given: Shaped | None, dim: Any) -> None:
    if (
        given is None
        or type(form := given.form) is not Form
        or given.made_by != "nn.Linear"
        or given.is_spoiled
    ):
        return
    shape = form.shape or ()
    if not shape or not isinstance(shape[-1], int) or shape[-1] < 2 or dim not in (0, -len(shape)):
        return
    # One that also serves single samples is there for their scores, whatever made the rows.
    key = "softmax of one sample", step.built or step.site.node, given.sized_at
    if len(shape) == 1:
        ledger.s.memo[key] = True
    is_batched = len(shape) == 2 and shape[0] != 1 and (is_batch(shape[0]) or key in ledger.s.memo)
    if is_batched and certainty.is_sure(ledger, step.site):
        ledger.m.emit(BatchNormalised(step, given), step.site)
