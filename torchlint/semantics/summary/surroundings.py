"""The machine that a summary speaks of: a current torch, a CUDA GPU, and no variables in the environment."""

from __future__ import annotations

import ast
from contextlib import suppress

from torchlint.interp import containers
from torchlint.knowledge.wrappers import MODULE_MEMBERS
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import NO, NONE, YES, Call, Const, External, Object, Value, constant
from torchlint.model.torch.roles import Module
from torchlint.semantics.summary.recording import Recording

_ANSWERS = {
    "torch.cuda.is_available": YES, "torch.cuda.is_bf16_supported": YES, "torch.xpu.is_available": NO,
    "torch.backends.mps.is_available": NO, "torch.jit.is_scripting": NO, "torch.jit.is_tracing": NO,
    "torch.compiler.is_compiling": NO, "torch.onnx.is_in_onnx_export": NO,
}  # fmt: skip
_FUSABLE = ("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD")


def answer(book: Recording, call: Call) -> Value | None:
    """For a function that asks about it."""
    first = call.get(0)
    asked = first.name if type(first) is External else ""
    match call.name:
        case "os.environ.get" | "os.getenv" if isinstance(constant(first), str):
            return _variable(book, constant(first)) or call.get(1, "default")
        case "builtins.hasattr" if asked == "torch.nn.functional":
            return YES if constant(call.get(1)) == "scaled_dot_product_attention" else None
        case "builtins.hasattr" if first is not None and type(module := first.role) is Module:
            return NO if _lacks(book, module, constant(call.get(1))) else None
        case "inspect.signature" if asked in _FUSABLE:
            signature, parameters = Object(call.node), containers.new_mapping(book.m, call.node)
            parameters.entries, parameters.is_open = (
                dict.fromkeys(("fused", "foreach"), (TRUE, NONE, None)),
                True,
            )
            signature.attributes = {"parameters": (TRUE, parameters, None)}
            return signature
        case "builtins.exec" if book.m.frame.scope.parent is None:
            _override_globals(book)
            return NONE
    return _ANSWERS.get(call.name)


def _lacks(book: Recording, module: Module, name: object) -> bool:
    cls = module.value.cls
    if (
        cls is None
        or not isinstance(name, str)
        or cls.unseen_bases != ["torch.nn.Module"]
        or module in book.altered
    ):
        return False
    return name not in (module.value.attributes or ()) and not cls.lookup(name) and name not in MODULE_MEMBERS


def _variable(book: Recording, name: str) -> Value | None:
    """As a launcher sets them for the first process."""
    count = book.scenario.processes
    given = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(count)} if count else {}
    return Const(given[name]) if name in given else None


def _override_globals(book: Recording) -> None:
    """A script that runs other code among its constants takes `--name=value` for them."""
    table = book.m.frame.scope.names
    for word in book.m.script_arguments:
        name, _, text = word.removeprefix("--").partition("=")
        if name in table and isinstance(table[name][1], Const):
            value = text
            with suppress(ValueError, SyntaxError, RecursionError):
                value = ast.literal_eval(text)
            book.m.put(table, name, Const(value) if isinstance(value, (int, float, str)) else Object())
