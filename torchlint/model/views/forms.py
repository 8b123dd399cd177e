"""The shape that a tensor of the first walk has under every setting, worked out when it is asked for."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

from torchlint.knowledge.layers import WITH_WEIGHTS
from torchlint.knowledge.tensor_api import FACTORIES, JOINING
from torchlint.model.core.values import Choice, Const, Object, Sequence, Value
from torchlint.model.torch.roles import Operation, Tensor
from torchlint.shapes import ranks, table
from torchlint.shapes.forms import Form, Many, Opaque, joined
from torchlint.shapes.ranks import AtLeast

_RULE_OF_SYNTAX = {"compare": "Eq", "to": "cuda", "data": "data", "mT": "mT", "getitem": "getitem"}
_HOLDERS = ("Variable", "Parameter")
_ARRAY_MAKERS = frozenset(
    {"array", "zeros", "ones", "full", "arange", "linspace", "eye", "stack", "concatenate", "rand", "randn"}
)
_NESTING = 4

Describe = Callable[[Tensor], Any]


def form_of(tensor: Tensor) -> Form:
    pending = [tensor]  # a chain of operations may be longer than the stack is deep
    while tensor.form is None:
        each = pending[-1]
        made = each.origin
        rule = _rule(made) if made is not None and each.form is None else ""
        inputs = [operand.tensor for operand in made.operands] if made and rule else []
        if waiting := [one for one in inputs if one.form is None]:
            pending += waiting
            continue
        if each.form is None:
            _work_out(each, rule)
        pending.pop()
    return tensor.form


def least_rank(tensor: Tensor) -> int:
    """One without axes may meet tensors of any device."""
    rank = form_of(tensor).rank
    return tensor.least_rank if rank is None else rank


def _work_out(tensor: Tensor, rule: str) -> None:
    tensor.form, made = Form(), tensor.origin
    if made is None:
        if tensor.is_parameter and tensor.module is not None and tensor.module.layer in WITH_WEIGHTS:
            tensor.least_rank = 1
        return
    if rule:
        tensor.form = ranks.result(rule, *_arguments(made, rule, form_of))
    elif _is_plain_loss(made):
        tensor.form = Form(())
    if tensor.form.shape is None:
        ruled = ranks.least_rank(rule, *_arguments(made, rule, _at_least)) if rule else 0
        tensor.least_rank = ruled or int(_is_taken_to_have_axes(made))


def _at_least(tensor: Tensor) -> Form | AtLeast:
    form = form_of(tensor)
    return AtLeast(tensor.least_rank) if form.shape is None else form


def _rule(made: Operation) -> str:
    call = made.call
    if made.module is not None or (call is not None and (call.open_args or call.open_keywords)):
        return ""
    if call is None or made.name in _HOLDERS:
        name = made.name if made.name[:1].isupper() else _RULE_OF_SYNTAX.get(made.name, "")
    elif made.name in FACTORIES:
        name = f"torch.{made.name}"
    elif "." in call.name:
        name = table.name_of_function(call.name) if call.name.startswith("torch.") else ""
    else:
        name = "" if made.opaque else call.name
    return name if name in table.described() else ""


def _arguments(made: Operation, rule: str, describe: Describe) -> tuple[list[Any], dict[str, Any]]:
    call, given = made.call, [value for _, value in made.slots]
    if call is not None and made.name not in _HOLDERS:
        is_method = "." not in call.name and made.name not in FACTORIES
        receiver = [value for slot, value in made.slots if slot == "self"][:1] or [Object()]
        given = [*receiver * is_method, *call.args]
    keywords = call.keywords if call is not None and rule not in _HOLDERS else {}
    return (
        [_argument(value, made, describe) for value in given],
        {key: _argument(value, made, describe) for key, value in keywords.items()},
    )


def _argument(value: Value, made: Operation, describe: Describe, depth: int = _NESTING) -> Any:
    if isinstance(value, Const):
        return value.value
    if type(value.role) is Tensor:
        return describe(value.role)
    if not depth:
        return Opaque()
    if type(value) is Choice:
        forms = [_argument(option, made, describe, depth - 1) for _, option in value.options]
        return _either(forms) if describe is form_of else _widest(forms)
    if type(value) is Sequence:
        return _of_sequence(value, made, describe, depth - 1)
    assert isinstance(value, Object)
    if value.operator == "slice":
        return slice(*(_argument(each, made, describe, depth - 1) for each in value.operands))
    return Opaque(is_number=value.builtin in ("number", "bool"))


def _of_sequence(value: Sequence, made: Operation, describe: Describe, depth: int) -> Any:
    """A list may have changed since, unless the operation spells it out."""
    if value.kind != "tuple" and made.name == "getitem":
        return Opaque()
    forms = [_argument(item, made, describe, depth) for _, item in value.items]
    is_spelled = value.node is not None and made.site.node in made.site.source.ancestors(value.node)
    if value.plain() is not None and (value.kind == "tuple" or is_spelled):
        return tuple(forms)
    return Many(AtLeast(0) if describe is _at_least else Form()) if made.operands else Opaque()


def _either(forms: list[Any]) -> Any:
    kinds = set(map(type, forms))
    return reduce(joined, forms) if kinds == {Form} else Opaque(is_number=kinds <= {int, float})


def _widest(forms: list[Any]) -> Any:
    """A finding needs one path on which it has axes."""
    found = [
        len(each.dims) if type(each) is Form else each for each in forms if type(each) in (Form, AtLeast)
    ]
    return AtLeast(max(found)) if found else Opaque()


def _is_plain_loss(made: Operation) -> bool:
    layer = made.module
    if layer is None or layer.built is None or made.opaque:
        return False
    return layer.layer.endswith("Loss") and not layer.built.values()


def _is_taken_to_have_axes(made: Operation) -> bool:
    """What no rule can tell, and hardly ever is a single number."""
    name, arguments = made.name.rpartition(".")[2], made.call.args if made.call is not None else []
    if name == "part":
        whole = made.operands[0].tensor.origin
        is_grid = whole is not None and whole.name.endswith("meshgrid")
        return is_grid or _is_column(made.result.value) or _keeps_an_axis(made.site.node)
    if name in ("tensor", "as_tensor"):
        return bool(arguments) and _is_array(arguments[0])
    if name == "sample":
        return bool(arguments) and bool(getattr(arguments[0], "items", True))
    if made.name.startswith("torch.fft."):
        return True
    if name == "view_as_complex":  # of a single pair it makes a single number
        return any(form_of(each.tensor).rank != 1 for each in made.operands)
    with_axes = (*FACTORIES, *JOINING, "tile", "repeat_interleave", "gather", "index_select", "view_as_real")
    return name in with_axes and bool(arguments)


def _keeps_an_axis(node: ast.AST) -> bool:
    """As `x[:, None]` does, which no list or dict would take."""
    index = getattr(node, "slice", None)
    return isinstance(index, ast.Tuple) and any(isinstance(each, ast.Slice) for each in index.elts)


def _is_array(value: Value) -> bool:
    if isinstance(value, Sequence):
        return True
    call = value.call if isinstance(value, Object) else None
    if call is None or not call.name.startswith("numpy."):
        return False
    name = call.name.rpartition(".")[2]
    if name in ("normal", "uniform", "randint"):
        return call.get(2, "size") is not None
    return name in _ARRAY_MAKERS and bool(call.args)


def _is_column(part: Object) -> bool:
    """A part of a batch has the batch's axis. A part of that may be one sample."""
    whole = part.owner.role if part.owner is not None else None
    if not isinstance(whole, Tensor) or not whole.is_data:
        return False
    return whole.origin is None or (isinstance(part.key, tuple) and isinstance(part.key[0], str))
