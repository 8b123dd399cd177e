"""Attributes of wrappers, and `.module` of what is no wrapper."""

from __future__ import annotations

import ast

from torchlint.interp import attributes, calls, items, python
from torchlint.knowledge.wrappers import ATTRIBUTES, COMPILED, DISTRIBUTED, HOLDS_AS, PREPARED
from torchlint.model.core.values import NO, Call, Object, Value, constant
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.wrappers import AttributeMissed, BareUnwrapped, is_bare
from torchlint.semantics.registry import function, getter, method, protocol, setter
from torchlint.semantics.state import TorchState
from torchlint.syntax.calls import last_name


def _lacks(wrapper: Module, name: str) -> bool:
    own = ATTRIBUTES.get(wrapper.layer)
    if own is None or wrapper.inner is None or name in own:
        return False
    if not name.startswith("_"):
        return True
    # The table has no private names, so take only a helper of the model's own.
    cls = wrapper.inner.value.cls
    return cls is not None and cls.lookup(name) is not None and not name.endswith(("__", "_dict", "_apply"))


def _holder_of(s: TorchState, wrapper: Module, name: str, node: ast.AST) -> Object | None:
    """The inner module, if the wrapper lacks the attribute. The analysis goes on as the author meant."""
    if wrapper.inner is None:
        return None
    if _lacks(wrapper, name):
        s.m.emit(AttributeMissed(wrapper, name), node)
    elif wrapper.layer == PREPARED:
        # DeepSpeed's engine passes attributes through, and a frozen model is not wrapped.
        is_lacking = name not in ATTRIBUTES[DISTRIBUTED] and not name.startswith("_")
        if is_lacking and wrapper.inner.trainable and not s.memo.get("on deepspeed"):
            s.m.emit(AttributeMissed(wrapper, name), node)
    elif wrapper.layer != COMPILED:
        return None
    return wrapper.inner.value


@getter(Module, "*")
def _attribute(s: TorchState, wrapper: Module, name: str, node: ast.AST) -> Value | None:
    inner = _holder_of(s, wrapper, name, node)
    return inner and attributes.read(s.m, inner, name, node)


@method(Module, "*")
def _method(s: TorchState, wrapper: Module, call: Call) -> Value | None:
    inner = _holder_of(s, wrapper, call.name, getattr(call.node, "func", call.node))
    return inner and calls.call_method(s.m, inner, call.name, call.with_args(call.args))


@protocol(Module, "item")
def _item(s: TorchState, wrapper: Module, index: Value, node: ast.AST) -> Value | None:
    if wrapper.inner is None or wrapper.layer not in (*ATTRIBUTES, PREPARED):
        return None
    s.m.emit(AttributeMissed(wrapper, "__getitem__"), node)
    return items.read(s.m, wrapper.inner.value, index, node)


@setter(Module, "*")
def _set_on_compiled(s: TorchState, wrapper: Module, name: str, value: Value, node: ast.AST) -> bool | None:
    if wrapper.layer not in (COMPILED, PREPARED) or wrapper.inner is None:
        return None
    attributes.write(s.m, wrapper.inner.value, name, value, node)
    return True


def _module_of(value: Value) -> Module | None:
    role = value.role if isinstance(value.role, Module) else getattr(value, "latent", None)
    return role if isinstance(role, Module) else None


@getter(Module, "module")
@getter(Tensor, "module")
def _unwrap(s: TorchState, role: Module | Tensor, name: str, node: ast.AST) -> Value | None:
    module = _module_of(role.value)
    if module is None or module.layer in HOLDS_AS or any(link.key == "module" for link in module.children):
        return None
    # What the script wraps on other paths is taken to come bare.
    if not is_bare(module) and not any(link.parent.inner is module for link in module.parents):
        return None
    if isinstance(node, ast.Call) and last_name(node.func) == "getattr" and len(node.args) == 3:
        return None  # it has a default
    s.m.emit(BareUnwrapped(module), node)
    return module.value


@method(Module, "module")
def _call_inner(s: TorchState, module: Module, call: Call) -> Value | None:
    inner = _unwrap(s, module, "module", getattr(call.node, "func", call.node))
    return inner and calls.invoke(s.m, inner, call)


def _is_absent(value: Value, name: str) -> bool:
    module = _module_of(value)
    if module is None or name in (module.value.attributes or ()):
        return False
    return is_bare(module) if name in ("module", "_orig_mod") else _lacks(module, name)


@function("builtins.hasattr", "builtins.getattr")
def _probe(s: TorchState, call: Call) -> Value | None:
    name, subject = constant(call.get(1)), call.get(0)
    fallback = NO if call.name.endswith("hasattr") else call.get(2)
    if subject is None or fallback is None or not isinstance(name, str):
        return None
    if not any(_is_absent(option, name) for _, option in s.m.options(subject)):
        return None

    def one(option: Value) -> Value:
        if _is_absent(option, name):
            return fallback
        return python.call(s.m, call.name, call.with_args([option, *call.args[1:]])) or Object(call.node)

    return s.m.fork(subject, one)
