"""The helpers with which projects turn a dotted name, such as `"nets.unet.UNet"`, into what it names."""

from __future__ import annotations

from collections.abc import Callable

from torchlint.interp import forgetting, namespaces
from torchlint.model.core.settings import has_settings
from torchlint.model.core.values import Call, Class, Function, Value, alternatives, constant
from torchlint.semantics.registry import interceptor
from torchlint.semantics.state import TorchState


@interceptor
def _resolved(s: TorchState, function: Function, call: Call, run: Callable[[], Value]) -> Value | None:
    """They try each way to split the name, or go through its parts, which the walk cannot keep up with."""
    m, given = s.m, call.values()
    if len(given) != 1 or not m.trains or not m.takes_settings:
        return None
    if "." not in str(constant(given[0], "")) and not has_settings(given[0]):
        return None
    named = forgetting.names_within(function, None)
    if "getattr" not in named or named.isdisjoint(("import_module", "__import__")):
        return None
    result = run()
    if not any(getattr(each, "operator", "") == "getattr" for _, each in alternatives(result)):
        return result
    found = namespaces.locate(m, given[0], call.node)
    if found is None or not any(isinstance(each, (Class, Function)) for _, each in alternatives(found)):
        return result
    m.sight.rests_on_settings = True
    return found
