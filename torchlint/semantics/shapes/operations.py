"""Functions, methods, operators and subscripts of tensors and arrays. None leaves one to the usual walk."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from torchlint.knowledge import guesses
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, Choice, Const, Object, Sequence, Value, constant
from torchlint.model.torch.devices import Device
from torchlint.model.torch.roles import Tensor
from torchlint.model.torch.shapes import Shaped, Step
from torchlint.semantics.shapes import silent, steps
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes import arrays, numbers, pointwise, table
from torchlint.shapes.distributions import Distribution
from torchlint.shapes.forms import SHAPE, DType, Form, MismatchError, Opaque
from torchlint.shapes.indexing import Listed
from torchlint.shapes.pictures import Picture

_SIGNS = {
    "Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**",
    "MatMult": "@", "Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "BitAnd": "&",
    "BitOr": "|", "BitXor": "^", "Invert": "~", "USub": "-", "UAdd": "+",
}  # fmt: skip
_RESHAPING = (
    "resize_",
    "resize_as_",
    "squeeze_",
    "unsqueeze_",
    "t_",
    "transpose_",
    "set_",
    "as_strided_",
    "resize",
)
_TUPLES = {"_single": 1, "_pair": 2, "_triple": 3, "to_2tuple": 2, "to_3tuple": 3, "to_4tuple": 4}
_MAKING_TUPLES = ("torch.nn.modules.", "timm.")
_SOFTMAXES = ("softmax", "log_softmax")
_ATTRIBUTES = ("shape", "ndim", "T", "mT")
_PAIRS = ("max", "min", "median", "sort", "topk")


def _step(name: str, site: Site) -> Step:
    return Step(f"`{_SIGNS.get(name, name.rpartition('.')[2])}`", None, site)


def _is_array(form: Any) -> bool:
    return type(form) is Form and form.is_array


def _run(ledger: Ledger, name: str, args: list[Value], call: Call) -> Value | None:
    if call.open_args or call.open_keywords:
        return None
    step = _step(name, call.site)
    if name in _SOFTMAXES and args:
        dim = args[1] if len(args) > 1 else call.get(None, "dim")
        silent.check_softmax(ledger, step, ledger.of(args[0]), constant(dim))
    result = steps.run(ledger, name, step, args, call.keywords, partial(_of_tensors, name))
    if name in _PAIRS and type(result) is Sequence and (pair := result.plain()):
        result.attributes = {
            key: (ledger.m.path, each, None) for key, each in zip(("values", "indices"), pair, strict=True)
        }
    return result


def _of_tensors(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    result = table.apply(name, args, keywords)
    return result._replace(is_array=False) if _is_array(result) and name != "numpy" else result


def function(ledger: Ledger, call: Call) -> Value | None:
    dotted = call.name
    if dotted in numbers.OPERATORS and "." in dotted and not call.keywords and not call.open_args:
        result = numbers.compute(dotted, [ledger.form_of(each) for each in call.args])
        if result is not None:
            return number(ledger, result, call.site)
    if (count := _TUPLES.get(dotted.rpartition(".")[2])) and dotted.startswith(_MAKING_TUPLES) and call.args:
        given = call.args[0]
        is_one = type(constant(given)) in (int, float, bool)
        return (
            ledger.m.sequence(call.node, "tuple", [given] * count)
            if is_one
            else given
            if type(given) is Sequence
            else None
        )
    if dotted.startswith("torch.") and dotted.endswith("_") and call.args:
        ledger.forget(call.args[0], only_bounds=True)
    if (out := call.keywords.get("out")) is not None:
        ledger.forget(out)
        return None
    name = "Variable" if dotted == "torch.autograd.Variable" else table.name_of_function(dotted)
    if dotted.startswith("numpy."):
        return _of_arrays(ledger, name, call.args, call) if name else None
    if not name or (name.startswith("einops.") and not steps.tensors_among(ledger, call.args)):
        return None
    if name.startswith("einops.") and _is_array(ledger.form_of(call.args[0])):
        return None
    return _run(ledger, name, call.args, call)


def number(ledger: Ledger, form: Any, site: Site) -> Value:
    if type(form) is not Opaque:
        return ledger.value_for(form, Shaped(None), site)
    value = Object(site.node)
    value.builtin = "number"
    return value


def _of_arrays(ledger: Ledger, name: str, args: list[Value], call: Call) -> Value | None:
    if call.open_args or call.open_keywords:
        return None
    return steps.run(ledger, name, _step(name, call.site), args, call.keywords, partial(arrays.apply, name))


def is_tensor(ledger: Ledger, value: Value) -> bool:
    """Within a `forward`, what is used like one is not an array."""
    if type(value) is Choice:
        return all(is_tensor(ledger, option) for _, option in ledger.m.options(value))
    role = value.role
    if type(role) is not Tensor:
        return False
    return (
        role.certain or value in ledger.known or (ledger.s.forward is not None and role.value.latent is None)
    )


def method(ledger: Ledger, receiver: Value, name: str, call: Call) -> Value | None:
    form, args = ledger.form_of(receiver), [receiver, *call.args]
    if type(form) in (Distribution, Picture):
        return _run(ledger, f"{type(form).__name__}.{name}", args, call)
    if name in _RESHAPING:
        made = None if name.startswith("resize") else method(ledger, receiver, name[:-1], call)
        ledger.forget(receiver)
        if made is not None and (known := ledger.of(made)) is not None and not ledger.m.path.order:
            ledger.note(receiver, known, call.site)
        return made
    if _is_array(form):
        if name in ("fill", "put", "clip"):
            ledger.forget(receiver, only_bounds=True)
        return _of_arrays(ledger, name if name in arrays.AS_FOR_TENSORS else f"ndarray.{name}", args, call)
    if not is_tensor(ledger, receiver):
        return None
    if name == "backward":
        silent.note_use(ledger.of(receiver), call.site)
    if name.endswith("_"):
        ledger.forget(receiver, only_bounds=True)
        compute = partial(_written, name[:-1])
        if not call.open_args and not call.open_keywords:
            steps.run(ledger, name, _step(name, call.site), args, call.keywords, compute)
        return receiver if receiver in ledger.known else None
    if name == "to":
        args = [receiver, *(_as_device(each) for each in call.args)]
        given = {key: each for key, each in call.keywords.items() if key not in ("device", "non_blocking")}
        call = call.with_args(call.args, given)
    if name not in table.described() or (type(form) is Opaque and name in ("to", "cuda", "cpu", "split")):
        return None
    return _run(ledger, name, args, call)


def _as_device(value: Value) -> Value:
    is_device = type(constant(value)) is int or (
        not isinstance(value, Const) and guesses.DEVICE.fits(*value.clues) and value.role is None
    )
    is_device |= type(value) is Choice and all(
        isinstance(each, Const) or type(each.role) is Device for _, each in value.options
    )
    return Const("device") if is_device else value


def _written(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    result = table.apply(name, args, keywords)
    if type(result) is not Form or type(args[0]) is not Form:
        return None
    pointwise.check_written(args[0], result)
    return args[0]._replace(bounds=result.bounds)


def operate(
    ledger: Ledger, operator: str, operands: list[Value], node: ast.AST, in_place: bool = False
) -> Value | None:
    if operator not in _SIGNS or not any(each in ledger.known or type(each) is Choice for each in operands):
        return None
    forms = [ledger.form_of(each) for each in operands]
    if Form not in map(type, forms) or not all(
        type(each) in (Form, Opaque) or numbers.is_number(each) for each in forms
    ):
        return None
    step = _step(operator, ledger.m.site(node))
    if any(map(_is_array, forms)):
        return (
            None
            if in_place
            else steps.run(ledger, operator, step, operands, {}, partial(arrays.apply, operator))
        )
    if not any(is_tensor(ledger, each) for each in operands):
        return None
    is_written = in_place and not getattr(ledger.of(operands[0]), "is_collated", True)
    return steps.run(
        ledger, operator, step, operands, {}, partial(_written, operator) if is_written else None
    )


def subscript(index: Value, form: Any) -> Any:
    """A list picks rows, where a tuple has an index for each axis."""
    if type(index) is not Sequence or type(form) is not tuple:
        return form
    if index.kind != "tuple":
        return Listed(form)
    return tuple(Listed(part) if type(part) is tuple else part for part in form)


def item(
    ledger: Ledger, holder: Value, index: Value, node: ast.AST, value: Value | None = None
) -> Value | None:
    """With a `value`, it is written."""
    name, is_array = "getitem" if value is None else "setitem", _is_array(ledger.form_of(holder))

    def compute(args: list[Any], keywords: dict[str, Any]) -> Any:
        args[1] = subscript(index, args[1])
        return (arrays.apply if is_array else table.apply)(name, args, keywords)

    step = Step("the subscript", None, ledger.m.site(node))
    return steps.run(ledger, name, step, [holder, index, *filter(None, [value])], {}, compute)


def attribute(ledger: Ledger, holder: Value, name: str, node: ast.AST) -> Value | None:
    form, site = ledger.form_of(holder), ledger.m.site(node)
    if name == "data" and not form.is_array:
        return holder  # `x.data.resize_()` changes `x`
    if name == "dtype":
        return ledger.value_for(DType(form.dtype), Shaped(None), site)
    if name not in _ATTRIBUTES:
        return None
    return steps.run(
        ledger, name, _step(name, site), [holder], {}, partial(arrays.apply, name) if form.is_array else None
    )


def measured(ledger: Ledger, value: Object) -> Value | None:
    """For `len(x)`, and for `x.shape[i]` where the rank is not known."""
    known = ledger.of(value.operands[0])
    if known is None or type(known.form) is not Form or known.is_spoiled or value.node is None:
        return None
    if known.is_collated and value.operator == "len":
        return None
    site = ledger.m.site(value.node)
    return steps.run(ledger, value.operator, _step(value.operator, site), list(value.operands), {})


def miscounted(ledger: Ledger, parts: Sequence, count: int, node: ast.AST) -> list[Value]:
    """As in `b, c, h, w = x.shape` for a tensor of three axes."""
    step, known = Step("the assignment", None, ledger.m.site(node)), ledger.counted[parts]
    is_shape = type(known.form) is Form
    text = f"takes {count} values but gets {len(parts.items)}" + f", the sizes of {known.form}" * is_shape
    if not (is_shape and known.form.is_array):
        given: list[tuple[Value, Shaped]] = [(parts, known)] * is_shape
        steps.report(ledger, MismatchError(SHAPE, text, known.form), step, given)
    return [steps.spoiled(ledger, step) for _ in range(count)]


def unpacked_scalar(ledger: Ledger, value: Value, known: Shaped, count: int, node: ast.AST) -> list[Value]:
    step = Step("the assignment", None, ledger.m.site(node))
    error = MismatchError(SHAPE, f"takes {count} values but gets a single number", known.form)
    steps.report(ledger, error, step, [(value, known)])
    return [steps.spoiled(ledger, step) for _ in range(count)]
