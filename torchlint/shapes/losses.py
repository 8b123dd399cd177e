"""Loss functions. Their layers take the same arguments, in two calls."""

from __future__ import annotations

from functools import partial
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.forms import (
    DTYPE,
    Dims,
    Form,
    MismatchError,
    need_dtype,
    need_floats,
    need_rank,
    need_shape,
    refuse,
    show,
    tensor,
)
from torchlint.shapes.indexing import check_range
from torchlint.shapes.pointwise import broadcast, result_dtype
from torchlint.shapes.sizes import differ
from torchlint.shapes.table import describes

ELEMENTWISE = {
    "MSELoss": "mse_loss", "L1Loss": "l1_loss", "SmoothL1Loss": "smooth_l1_loss", "HuberLoss": "huber_loss",
    "KLDivLoss": "kl_div",
}  # fmt: skip
"""They broadcast what they get. By the name of the layer, as is `BY_LAYER`."""
BY_LAYER = ELEMENTWISE | {
    "CrossEntropyLoss": "cross_entropy", "NLLLoss": "nll_loss", "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
}  # fmt: skip


def _reduced(each: Form, options: dict[str, Any], others: tuple[Any, ...]) -> Form:
    reduction = options.get("reduction", "mean")
    is_old = options.get("reduce") is not None or options.get("size_average") is not None
    if others or is_old or type(reduction) is not str:
        return Form(None, each.dtype)
    return each if reduction == "none" else Form((), each.dtype)


@describes(" ".join(ELEMENTWISE.values()))
def _elementwise(input: Any, target: Any, *others: Any, **options: Any) -> Form:
    both = broadcast(result_dtype(input, target), input, target)
    is_plain = tensor(input).dtype == tensor(target).dtype
    return _reduced(
        both if is_plain else both.typed(dtypes.either(both.dtype, tensor(input).dtype)), options, others
    )


def _fit(target: Form, wanted: Dims, text: str) -> None:
    """With the one repair that is plain: an axis of 1 that only the target has."""
    held = target.shape
    if held is not None and (len(held) != len(wanted) or any(map(differ, held, wanted))):
        cures = {("squeeze", "-1"): held[-1:] == (1,) and held[:-1], ("unsqueeze", "-1"): (*held, 1)}
        cures["squeeze", "1"] = held[1:2] == (1,) and held[:1] + held[2:]
        cure = next((cure for cure, result in cures.items() if result == wanted), None)
        refuse(f"takes {text} of shape {show(wanted)} but gets {target}", target, cure)


def _binary(
    with_logits: bool, input: Any, target: Any, weight: Any = None, *others: Any, **options: Any
) -> Form:
    scores, target = tensor(input), tensor(target)
    if scores.shape is not None:
        _fit(target, scores.shape, "targets")
    need_floats(scores)
    if dtypes.is_whole(target.dtype):
        raise MismatchError(DTYPE, f"takes targets of floats but gets {target.dtype}", target, ("float", ""))
    if not with_logits:
        need_dtype(target, scores.dtype, "targets")
    return _reduced(scores.typed(dtypes.either(scores.dtype, target.dtype)), options, others)


describes("binary_cross_entropy")(partial(_binary, False))
describes("binary_cross_entropy_with_logits")(partial(_binary, True))


def _of_classes(
    takes_shares: bool, input: Any, target: Any, weight: Any = None, *others: Any, **options: Any
) -> Form:
    scores, target = tensor(input), tensor(target)
    need_floats(scores)
    need_rank(scores, *range(1, 9))
    if scores.shape is None:
        return _reduced(Form(None, scores.dtype), options, others)
    at = min(1, len(scores.shape) - 1)
    classes, wanted = scores.shape[at], scores.shape[:at] + scores.shape[at + 1 :]
    if type(weight) is Form:
        need_shape(weight, (classes,), "weights")
    if type(weight) is Form and dtypes.is_whole(target.dtype):
        need_dtype(weight, scores.dtype, "weights")
    is_whole, rank = dtypes.is_whole(target.dtype), len(scores.shape)
    is_alike = target.shape is None or (
        len(target.shape) == rank and not any(map(differ, target.shape, scores.shape))
    )
    if takes_shares and is_alike and not is_whole:
        return _reduced(
            Form(wanted, dtypes.either(scores.dtype, target.dtype or scores.dtype)), options, others
        )
    if rank > 1 or target.shape not in ((), (1,)):
        _fit(target, wanted, "class indices")
    if target.dtype != "uint8":
        need_dtype(target, dtypes.LONG, "class indices")
    if not others:
        check_range(target, classes, "classes", "", options.get("ignore_index", -100))
    return _reduced(Form(wanted, scores.dtype), options, others)


describes("cross_entropy")(partial(_of_classes, True))
describes("nll_loss")(partial(_of_classes, False))
