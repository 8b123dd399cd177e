"""Matrix products and their kin."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.forms import (
    Dims,
    Form,
    UnknownError,
    need_dtype,
    need_floats,
    need_rank,
    need_size,
    refuse,
    tensor,
)
from torchlint.shapes.pointwise import broadcast, broadcast_dims, broadcast_sizes, result_dtype
from torchlint.shapes.reductions import reduced
from torchlint.shapes.sizes import Size, differ, symbol
from torchlint.shapes.table import describes
from torchlint.shapes.views import expand


def _shared_dtype(x: Form, other: Form) -> str:
    if x.is_array or other.is_array:
        return result_dtype(x, other)
    if other.dtype == dtypes.FLOAT:
        need_dtype(x, other.dtype, "factors")
    need_dtype(other, x.dtype, "factors")
    return x.dtype if x.dtype not in ("", dtypes.FLOATING) else other.dtype or x.dtype


@describes("MatMult matmul")
def matmul(x: object, other: Any) -> Form:
    x, other = tensor(x), tensor(other)
    if () in (x.shape, other.shape):
        refuse(f"cannot multiply {x} by {other}", x if x.shape == () else other)
    inner = other.shape and other.shape[max(len(other.shape) - 2, 0)]
    if x.width is not None and isinstance(inner, Size) and differ(x.width, inner):
        refuse(f"cannot multiply {x} by {other}: {x.width} columns meet {inner} rows", x)
    dtype = _shared_dtype(x, other)
    if x.shape is None or other.shape is None:
        is_matrix = other.shape is not None and len(other.shape) == 2
        return x.widened(other.dims[1], dtype) if is_matrix else Form(None, dtype)
    outer = broadcast_dims(x.shape[:-2], other.shape[:-2], other)
    shape = (*outer, *x.shape[-2:-1], *other.shape[1:][-1:])
    return Form(shape, dtype, is_array=x.is_array and other.is_array)


def _of_ranks(ranks: tuple[int, int], x: object, other: Any = None, *, mat2: Any = None) -> Form:
    pair = tensor(x), tensor(mat2 if other is None else other)
    for each, rank in zip(pair, ranks, strict=True):
        need_rank(each, rank)
    left, right = (with_rank(each, rank) for each, rank in zip(pair, ranks, strict=True))
    if ranks == (3, 3) and differ(left.dims[0], right.dims[0]):
        refuse(f"cannot multiply {left} by {right}: their first axes differ", pair[1])
    return matmul(left, right)


def with_rank(x: Form, rank: int) -> Form:
    """For an operation that takes no other."""
    if x.shape is not None:
        return x
    shape = [x.first or symbol(), *(symbol() for _ in range(rank - 1))]
    return x.shaped((*shape[:-1], x.last) if x.last is not None else shape)


for _name, _ranks in {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}.items():
    describes(_name)(partial(_of_ranks, _ranks))


def _added_to(
    ranks: tuple[int, int], x: object, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1
) -> Form:
    result = _of_ranks(ranks, left, right)
    expand(x, result.dims)
    return result


describes("addmm")(partial(_added_to, (2, 2)))
describes("baddbmm")(partial(_added_to, (3, 3)))


@describes("outer ger")
def _outer(x: object, vec2: Any) -> Form:
    need_rank(tensor(x), 1)
    need_rank(tensor(vec2), 1)
    return Form((*with_rank(tensor(x), 1).dims, *with_rank(tensor(vec2), 1).dims), result_dtype(x, vec2))


@describes("linear")
def linear(x: object, weight: Any, bias: Any = None) -> Form:
    x, weight = tensor(x), tensor(weight)
    need_rank(weight, 1, 2)
    if x.shape == ():
        refuse("takes features but gets a tensor that has no axes", x)
    need_size(x, x.width, weight.dims[-1], "features", "in_features")
    need_dtype(x, weight.dtype)
    return (
        x.widened(weight.dims[0], weight.dtype) if len(weight.dims) == 2 else Form(x.dims[:-1], weight.dtype)
    )


@describes("einsum")
def _einsum(equation: Any, *given: Any) -> Form:
    operands = [tensor(each) for each in (given[0] if len(given) == 1 and type(given[0]) is tuple else given)]
    if type(equation) is not str:
        raise UnknownError
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not set(right) <= {*left, "."}:
        raise UnknownError
    known: dict[str, Size] = {}
    rest: Dims | None = ()
    for term, x in zip(terms, operands, strict=True):
        before, dots, after = term.partition(".")
        if x.shape is None:
            rest = None if dots else rest
            continue
        spare = len(x.shape) - len(before + after)
        if spare < 0 or (spare and not dots):
            refuse(f"names the axes `{term.replace('.', '...')}` but gets {x}", x)
        middle = slice(len(before), len(before) + spare)
        rest = None if rest is None else broadcast_dims(rest, x.shape[middle], x)
        for letter, length in zip(
            before + after, x.shape[: middle.start] + x.shape[middle.stop :], strict=True
        ):
            if (both := broadcast_sizes(known.get(letter, length), length)) is None:
                refuse(f"gets {known[letter]} and {length} for the axis `{letter}`, the second in {x}", x)
            known[letter] = both
    _check_contracted(terms, right if arrow else "", operands, known)
    if not arrow:
        right = "." + "".join(
            sorted(each for each, count in Counter(left).items() if count == 1 and each.isalpha())
        )
    dtype = operands[0].dtype if len({each.dtype for each in operands}) == 1 else ""
    if rest is None and "." in right:
        return Form(None, dtype)
    is_sure = all(x.shape is not None for x in operands)
    found = {letter: length for letter, length in known.items() if is_sure or length != 1}
    groups = ((rest or ()) if letter == "." else (found.get(letter, symbol()),) for letter in right)
    return Form(
        tuple(length for group in groups for length in group), "" if dtypes.is_whole(dtype) else dtype
    )


def _flipped(x: Form) -> Form:
    return x.shaped((*x.dims[:-2], x.dims[-1], x.dims[-2]))


@describes("cdist")
def _cdist(x: object, other: Any, p: Any = 2, compute_mode: Any = None) -> Form:
    x, other = tensor(x), tensor(other)
    if min(len(x.dims), len(other.dims)) < 2:
        refuse(f"takes two matrices but gets {x} and {other}", x)
    other = other.typed("")  # for empty ones torch looks at neither dtype
    return matmul(x, _flipped(other))


@describes("cosine_similarity")
def cosine_similarity(x1: Any, x2: Any, dim: Any = 1, eps: Any = 0) -> Form:
    both = broadcast(result_dtype(x1, x2), x1, x2)
    need_floats(both)
    return reduced(both, dim, False, both.dtype)


@describes("pairwise_distance")
def pairwise_distance(x1: Any, x2: Any, p: Any = 2, eps: Any = 0, keepdim: Any = False) -> Form:
    both = broadcast(dtypes.floated(result_dtype(x1, x2)), x1, x2)
    return reduced(both, -1, keepdim, both.dtype)


@describes("scaled_dot_product_attention")
def _attention(
    query: object, key: object, value: object, attn_mask: Any = None, *others: Any, **options: Any
) -> Form:
    query, key, value = tensor(query), tensor(key), tensor(value)
    if options.get("enable_gqa") or min(len(query.dims), len(key.dims), len(value.dims)) < 2:
        return query.widened(value.width or symbol(), query.dtype)
    scores = matmul(query, _flipped(key))
    if type(attn_mask) is Form and attn_mask.shape is not None:
        expand(attn_mask, scores.dims)
    # The fused kernel does not check that there are as many values as keys.
    return matmul(scores.widened(symbol(), scores.dtype), value)


def _check_contracted(terms: list[str], kept: str, operands: list[Form], sizes: dict[str, Size]) -> None:
    """A sum over an axis of two operands is a matrix product, which does not promote."""
    if len(operands) != 2 or any(1 in (each.shape or (1,)) for each in operands):
        return
    own = (
        (set(terms[0]) ^ set(terms[1])) - set(kept) - {"."}
    )  # to sum one of these first may change the dtype
    shared = set(terms[0]) & set(terms[1]) - set(kept) - {"."}
    if not own and any(isinstance(sizes.get(each), int) for each in shared):
        need_dtype(operands[1], operands[0].dtype)
