"""NumPy's common constructors, with their default of float64, and what an array's methods do differently."""

from __future__ import annotations

from typing import Any

from torchlint.shapes import factories, table, views
from torchlint.shapes.dtypes import DOUBLE, FLOAT, FLOATS, LONG, is_whole
from torchlint.shapes.forms import DType, Form, MismatchError, Opaque, UnknownError, dtype_named, tensor
from torchlint.shapes.forms import size as size_of
from torchlint.shapes.table import describes

AS_FOR_TENSORS = frozenset(
    "shape ndim len T getitem reshape squeeze swapaxes mean max min argmax Add Sub Mult Div Pow USub".split()
)
"""The methods and operators of an array that the rules for tensors serve."""


def apply(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """As `table.apply`. NumPy's errors are not ours to report, and it promotes in its own way."""
    is_shared = name in AS_FOR_TENSORS
    given = [each for arg in args for each in (arg if type(arg) is tuple else (arg,)) if type(each) is Form]
    if is_shared and name != "getitem" and not all(each.is_array for each in given):
        return None
    if not is_shared and not name.startswith(("numpy.", "ndarray.")):
        return None
    try:
        result = table.apply(name, args, keywords)
    except MismatchError:
        return None
    if name in ("max", "min"):
        result = result[0] if type(result) is tuple else result if len(args) == 1 else None
    if type(result) is not Form:
        return result
    if name != "getitem" and (is_shared or name.endswith(("stack", "concatenate"))) and name != "argmax":
        held = {each.dtype for each in given}
        if held != {result.dtype} or any(type(each) is Opaque for each in args):
            result = result._replace(
                dtype=DOUBLE if result.dtype in FLOATS and held <= {LONG, DOUBLE} else ""
            )
    return result._replace(is_array=True)


def _dtype(given: Any, default: str) -> str:
    """To NumPy, `float` is 64 bits wide."""
    if type(given) is str:
        return {"float": DOUBLE, "int": LONG}.get(given, given if given in (DOUBLE, FLOAT, LONG) else "")
    return dtype_named(given, default)


def _array(shape: Any, dtype: str) -> Form:
    return Form(factories.shape_from((shape,)), dtype, is_array=True)


@describes("zeros ones empty", "numpy.")
def _sized(shape: Any, dtype: Any = None) -> Form:
    return _array(shape, _dtype(dtype, DOUBLE))


@describes("full", "numpy.")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Form:
    return _array(shape, _dtype(dtype, factories.of_data(fill_value, DOUBLE, DOUBLE).dtype))


@describes("array asarray ascontiguousarray", "numpy.")
@describes("numpy copy", "ndarray.")
@describes("numpy")
def _of_data(data: Any, dtype: Any = None, **options: Any) -> Form:
    if "ndmin" in options:
        raise UnknownError
    made = factories.of_data(data, DOUBLE, DOUBLE)
    return made._replace(dtype=_dtype(dtype, made.dtype), is_array=True)


@describes("astype", "ndarray.")
def _astype(x: Any, dtype: Any, **options: Any) -> Form:
    return _of_data(tensor(x), dtype)


@describes("zeros_like ones_like empty_like", "numpy.")
def _like(x: Any, dtype: Any = None) -> Form:
    return _of_data(x, dtype)._replace(bounds=None)


@describes("arange", "numpy.")
def _arange(*given: Any, dtype: Any = None) -> Form:
    made = factories.arange(*given[:3])
    return made._replace(dtype=_dtype(dtype, DOUBLE if made.dtype == FLOAT else made.dtype), is_array=True)


@describes("linspace logspace", "numpy.")
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None) -> Form:
    is_plain = all(isinstance(each, (int, float)) for each in (start, stop))
    return Form(
        (size_of(num),) if is_plain else None, _dtype(dtype, DOUBLE if is_plain else ""), is_array=True
    )


@describes("eye identity", "numpy.")
def _eye(n: Any, m: Any = None, *, dtype: Any = None) -> Form:
    return factories.eye(n, m, dtype=DType(_dtype(dtype, DOUBLE)))._replace(is_array=True)


@describes("rand randn", "numpy.random.")
def _random(first: Any, *others: Any) -> Form:
    return Form(tuple(map(size_of, (first, *others))), DOUBLE, is_array=True)


@describes("random random_sample standard_normal", "numpy.random.")
def _random_sized(size: Any) -> Form:
    return _array(size, DOUBLE)


@describes("normal uniform", "numpy.random.")
def _random_between(first: Any = 0, second: Any = 1, size: Any = None, **options: Any) -> Form:
    if size is None:
        raise UnknownError
    return _array(size, DOUBLE)


@describes("randint", "numpy.random.")
def _randint(low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Form:
    if size is None:
        raise UnknownError
    made = _array(size, _dtype(dtype, LONG))
    return made._replace(bounds=factories.drawn(made.shape, *((0, low) if high is None else (low, high))))


@describes("sin cos exp log sqrt tanh", "numpy.")
def _to_float(x: Any) -> Form:
    if type(x) is not Form or not x.is_array:
        raise UnknownError
    return x.typed(DOUBLE if x.dtype == LONG else "" if is_whole(x.dtype) else x.dtype)


@describes("transpose", "ndarray.")
@describes("transpose", "numpy.")
def _transpose(x: Any, *order: Any) -> Form:
    return views.permute(_of_data(x), *order) if order else views.reverse(_of_data(x))


@describes("flatten ravel", "ndarray.")
def _flatten(x: Any) -> Form:
    return views.flatten(x)
