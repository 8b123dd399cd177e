"""The functions of einops, which pass gradients on and keep the device."""

from __future__ import annotations

from torchlint.model.core.values import Call, Value, constant, roles
from torchlint.model.torch.roles import Tensor
from torchlint.semantics.registry import function
from torchlint.semantics.state import TorchState
from torchlint.semantics.tensors import autograd, locations
from torchlint.shapes.forms import Form


@function("einops.rearrange", "einops.repeat", "einops.reduce")
def _by_pattern(s: TorchState, call: Call) -> Value | None:
    """Whether the result is a view depends on strides, so nothing may rest on that."""
    given, pattern = call.get(0, "tensor"), constant(call.get(1, "pattern"))
    sources = [tensor for _, tensor in roles(given, Tensor)]
    if given is None or not sources:
        return None  # it may be an array
    result = autograd.opaque(s, call, [given], keeps_grad=True)
    result.certain = all(each.certain for each in sources)
    if len(sources) == 1:
        result.places = locations.of_tensor(s, sources[0])
    has_axes = isinstance(pattern, str) and bool(pattern.partition("->")[2].replace("...", "").strip())
    result.form, result.least_rank = Form(), int(has_axes or call.name == "einops.repeat")
    return result.value
