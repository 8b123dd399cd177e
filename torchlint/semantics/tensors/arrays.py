"""Tensors that are handed to NumPy."""

from __future__ import annotations

from torchlint.interp import conditions
from torchlint.knowledge.tables import read_groups
from torchlint.model.core.values import NO, Call, Object, Sequence, Value, contents
from torchlint.model.torch.placement import ArrayTaken
from torchlint.model.torch.roles import Tensor
from torchlint.semantics.registry import function, method
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import locations

_GROUPS = read_groups("numpy_calls.tsv")
_CONVERTING, _CONVERTING_LISTS = _GROUPS["any"], _GROUPS["lists"]


def _take(s: TorchState, tensor: Tensor, call: Call) -> None:
    s.m.emit(
        ArrayTaken(tensor, call, tensor.needs_grad, s.grad_enabled, locations.of_tensor(s, tensor)), call.site
    )


@method(Tensor, "numpy")
def _numpy(s: TorchState, tensor: Tensor, call: Call) -> Value:
    if not conditions.truth(s.m, call.get(None, "force") or NO, call.node) and not call.open_keywords:
        _take(s, tensor, call)
    array = Object(call.node)
    array.operator, array.operands = "numpy", (tensor.value,)
    return array


@function("numpy.*", "numpy.linalg.*")
def _array(s: TorchState, call: Call) -> None:
    name, given = call.name.removeprefix("numpy."), call.get(0)
    is_list = type(given) is Sequence and given.kind in ("list", "tuple")
    if given is None or not (name in _CONVERTING or (is_list and name in _CONVERTING_LISTS)):
        return
    start = s.m.path
    for guard, item in contents(given, depth=2) if is_list else s.m.options(given):
        if type(tensor := item.role) is Tensor:
            s.m.path = start & guard & tensor.passed_type_tests
            if tensor.certain and s.m.path:
                _take(s, tensor, call)
    s.m.path = start
