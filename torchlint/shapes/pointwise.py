"""Operations on single elements: broadcasting, and the promotion of dtypes."""

from __future__ import annotations

from functools import partial
from itertools import zip_longest
from typing import Any

from torchlint.shapes import dtypes
from torchlint.shapes.dtypes import BOOL, FLOAT, LONG
from torchlint.shapes.forms import (
    DTYPE,
    Dims,
    DType,
    Form,
    MismatchError,
    Opaque,
    UnknownError,
    dtype_named,
    need_dtype,
    need_floats,
    refuse,
    show,
    tensor,
)
from torchlint.shapes.sizes import Size, Symbolic, better, symbol
from torchlint.shapes.table import describes

_UNCHANGED = (
    "clone contiguous detach data cpu cuda pin_memory requires_grad_ Variable Parameter Buffer flip roll"
)
_SAME_DTYPE = (
    "abs neg USub UAdd sign floor ceil round trunc relu relu6 hardtanh threshold nan_to_num tril triu "
    "dropout dropout1d dropout2d dropout3d alpha_dropout fliplr flipud frac prelu"
)
_OF_FLOATS = (
    "gelu silu mish elu selu celu leaky_relu rrelu softplus hardswish hardsigmoid logsigmoid softshrink "
    "hardshrink"
)
_TO_FLOAT = (
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh erf erfc erfinv sigmoid logit lgamma digamma sinc softsign tanhshrink"
)


def broadcast_sizes(one: Size, other: Size) -> Size | None:
    """None if they clash. A symbol may be 1, so it clashes with nothing."""
    if one == 1 or other == 1:
        return other if one == 1 else one
    if isinstance(one, int) and isinstance(other, int):
        return better(one, other) if one == other else None
    return better(one, other) if one == other or isinstance(one, int) or isinstance(other, int) else symbol()


def broadcast_dims(one: Dims, other: Dims, culprit: Form | None = None) -> Dims:
    if one == other:
        return one
    found = []
    for a, b in zip_longest(reversed(one), reversed(other), fillvalue=1):
        if (both := broadcast_sizes(a, b)) is None:
            refuse(f"cannot broadcast {show(one)} with {show(other)}: {a} meets {b}", culprit)
        found.append(both)
    return tuple(reversed(found))


def broadcast(dtype: str, *operands: Any) -> Form:
    forms = [tensor(each) for each in operands if not _is_scalar(each)]
    if not forms:
        raise UnknownError
    if len(forms) == 1:
        return forms[0].typed(dtype)
    shape: Dims = ()
    for form in forms:
        shape = broadcast_dims(shape, form.shape if form.shape is not None else (form.last or 1,), form)
    is_array = all(form.is_array for form in forms)
    if all(form.shape is not None for form in forms):
        return Form(shape, dtype, is_array=is_array)
    widths = [form.width for form in forms if form.shape != ()]
    is_sure = None not in widths or (isinstance(shape[-1], int) and shape[-1] != 1)
    batches = {form.batch for form in forms if form.shape != ()}
    return Form(None, dtype, batches.pop() if len(batches) == 1 else None, shape[-1] if is_sure else None)


def _is_scalar(given: object) -> bool:
    return (
        given is None
        or isinstance(given, (int, float, Symbolic))
        or (type(given) is Opaque and given.is_number)
    )


def result_dtype(*operands: Any) -> str:
    forms = [each for each in operands if type(each) is Form]
    numbers = [_dtype_of_number(each) for each in operands if type(each) is not Form and each is not None]
    if not forms:
        return ""
    if any(form.is_array for form in forms):
        return _of_arrays(forms, numbers)
    if "" in numbers:  # a number leaves a float as it is
        are_numbers = all(type(each) is Form or _is_scalar(each) for each in operands)
        if not are_numbers or not any(form.dtype in dtypes.FLOATS for form in forms):
            return ""
        numbers = []
    ranked = [form.dtype for form in forms if form.shape or form.first or form.last]
    bare = [form.dtype for form in forms if form.shape == ()]
    unsure = [form.dtype for form in forms if form.shape is None and not (form.first or form.last)]
    found = dtypes.promoted(ranked + unsure, bare, numbers)
    if len(set(unsure)) > 1:
        return dtypes.FLOATING if found in dtypes.FLOATS else ""
    return dtypes.either(found, dtypes.promoted(ranked, bare + unsure, numbers)) if unsure else found


def _dtype_of_number(given: object) -> str:
    if isinstance(given, (int, Symbolic)):
        return BOOL if type(given) is bool else LONG
    return FLOAT if type(given) is float else ""


def _of_arrays(forms: list[Form], numbers: list[str]) -> str:
    """Only what every release of NumPy agrees on."""
    held = {form.dtype for form in forms}
    if not all(form.is_array and form.shape != () for form in forms) or "" in held or "" in numbers:
        return ""
    if dtypes.DOUBLE in held or (FLOAT in numbers and all(map(dtypes.is_whole, held))):
        return dtypes.DOUBLE
    return held.pop() if len(held) == 1 and BOOL not in held else ""


@describes(_UNCHANGED)
def _unchanged(x: Any, *others: Any, **options: Any) -> Form:
    return tensor(x)


@describes(_SAME_DTYPE)
def same_dtype(x: Any, *others: Any, **options: Any) -> Form:
    return tensor(x).typed(tensor(x).dtype)


@describes(_OF_FLOATS)
def of_floats(x: Any, *others: Any, **options: Any) -> Form:
    need_floats(tensor(x))
    return same_dtype(x)


@describes(_TO_FLOAT)
def to_float(x: Any, eps: Any = None) -> Form:
    return tensor(x).typed(dtypes.floated(tensor(x).dtype))


@describes("isnan isinf isfinite logical_not signbit")
def _test(x: Any) -> Form:
    return tensor(x).typed(BOOL)


@describes("square")
def _square(x: Any) -> Form:
    return arithmetic(tensor(x), 2)


def _cast(dtype: str, x: Any, **options: Any) -> Form:
    return tensor(x)._replace(
        dtype=dtype, bounds=None if dtype in (BOOL, "uint8", "int8") else tensor(x).bounds
    )


for _method, _dtype in dtypes.CASTS.items():
    describes(_method)(partial(_cast, _dtype))


@describes("to type type_as astype")
def _to(x: Any, *given: Any, dtype: Any = None, **options: Any) -> Form:
    """A device is a string. What the caller takes for one, it passes as one."""
    for each in (dtype, *given[:2], options.get("other"), options.get("tensor")):
        if type(each) in (DType, Form, Opaque):
            return _cast(each.dtype if type(each) is Form else dtype_named(each, ""), x)
    if not given and not options:
        raise UnknownError  # `x.type()` gives a name
    return tensor(x)


@describes("Mult mul multiply Mod remainder fmod FloorDiv floor_divide maximum minimum fmax fmin Pow pow")
def arithmetic(x: Any, other: Any = None, *, exponent: Any = None) -> Form:
    operands = x, other if exponent is None else exponent
    return broadcast(result_dtype(*operands), *operands)


def _shifted(sign: int, x: Any, other: Any, *, alpha: Any = 1) -> Form:
    if sign < 0 and type(x) is Form and not x.is_array and BOOL in (x.dtype, getattr(other, "dtype", "")):
        raise MismatchError(DTYPE, "cannot subtract with a tensor of bool", x if x.dtype == BOOL else other)
    result = arithmetic(x, other)
    if type(x) is Form and x.bounds and type(other) is int and alpha == 1:
        return result._replace(bounds=(x.bounds[0] + sign * other, x.bounds[1] + sign * other))
    return result


describes("Add add")(partial(_shifted, 1))
describes("Sub sub subtract")(partial(_shifted, -1))


@describes("Div div divide true_divide atan2 xlogy")
def _divide(x: Any, other: Any, *, rounding_mode: Any = None) -> Form:
    result = arithmetic(x, other)
    if rounding_mode is not None:
        return result if type(rounding_mode) is str else result.typed("")
    is_numpys = result.is_array and dtypes.is_whole(result.dtype)
    return result.typed(dtypes.DOUBLE if is_numpys else dtypes.floated(result.dtype))


@describes("Eq NotEq Lt LtE Gt GtE eq ne lt le gt ge logical_and logical_or logical_xor isclose")
def _compare(x: Any, other: Any, **options: Any) -> Form:
    if other is None:
        raise UnknownError
    return broadcast(BOOL, x, other)


@describes("BitAnd BitOr BitXor Invert bitwise_and bitwise_or bitwise_xor bitwise_not")
def _bitwise(x: Any, other: Any = None) -> Form:
    for each in (x, other):
        if type(each) is Form and each.dtype in dtypes.FLOATS and not each.is_array:
            raise MismatchError(DTYPE, f"takes bool or integers but gets {each.dtype}", each)
    return arithmetic(x, other)


@describes("clamp clip clamp_min clamp_max")
def _clamp(x: Any, min: Any = None, max: Any = None) -> Form:
    return broadcast(result_dtype(x, min, max), x, min, max)


@describes("lerp addcmul addcdiv")
def _of_three(x: Any, second: Any, third: Any, *, value: Any = 1) -> Form:
    return broadcast(result_dtype(x, second, third), x, second, third)


def _need_mask(mask: Any) -> None:
    if tensor(mask).dtype != "uint8":  # which older releases take
        need_dtype(tensor(mask), BOOL, "a mask")


@describes("where", "torch.")
def _where(condition: Any, x: Any, other: Any) -> Form:
    _need_mask(condition)
    numbers = dtypes.promoted(map(_dtype_of_number, (x, other)))
    return broadcast(numbers or result_dtype(x, other), condition, x, other)


@describes("where")
def _where_method(x: Any, condition: Any, other: Any) -> Form:
    return _where(condition, x, other)


@describes("masked_fill")
def _masked_fill(x: Any, mask: Any, value: Any) -> Form:
    _need_mask(mask)
    return broadcast(tensor(x).dtype, x, mask)


def check_written(x: Form, result: Form) -> None:
    """An operation in place cannot grow its tensor, nor give it values of a higher kind."""
    if x.shape is not None and result.shape is not None:
        grown = any(
            a == 1 and isinstance(b, int) and b != 1 for a, b in zip(x.shape, result.shape, strict=False)
        )
        if len(result.shape) > len(x.shape) or grown:
            refuse(f"writes a result of shape {result} into {x}", x)
    if x.dtype and result.dtype and dtypes.kind(result.dtype) > dtypes.kind(x.dtype):
        raise MismatchError(DTYPE, f"writes a result of {result.dtype} into {x.dtype}", x)


@describes("bernoulli")
def _bernoulli(x: object, p: Any = None, **options: Any) -> Form:
    return of_floats(x) if p is None else same_dtype(x)
