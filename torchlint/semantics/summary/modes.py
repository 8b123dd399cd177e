"""The contexts that change how torch computes: autocast, and the choice of a kernel for attention."""

from __future__ import annotations

from functools import partial

from torchlint.interp.library import Exit
from torchlint.model.core.values import NONE, YES, Call, Choice, Const, Value, constant, contents
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording
from torchlint.shapes import dtypes
from torchlint.shapes.forms import DType


def enter(book: Recording, manager: Value) -> Exit | None:
    for _, each in book.m.options(manager):
        call: Call | None = getattr(each, "call", None)
        if call is not None and call.name.endswith("autocast"):
            return _autocast(book, call, is_sure=type(manager) is not Choice)
        if call is not None and call.name == "torch.nn.attention.sdpa_kernel":
            allowed = {getattr(kernel, "hint", "") for _, kernel in contents(call.get(0, "backends") or NONE)}
            outer, book.fuses_attention = book.fuses_attention, allowed != {"MATH"}
            return partial(setattr, book, "fuses_attention", outer)
    return None


def _autocast(book: Recording, call: Call, is_sure: bool) -> Exit:
    outer, is_old = book.autocast, call.name.startswith(("torch.cuda.", "torch.cpu."))
    kind = call.name.split(".")[1] if is_old else constant(call.get(0, "device_type"), "cuda")
    dtype, flag = book.form_of(call.get(1, "dtype") or NONE), call.get(0 if is_old else 2, "enabled") or YES
    half = dtype.name if type(dtype) is DType else "bfloat16" if kind == "cpu" else "float16"
    if not call.name.startswith("torch."):
        half = book.framework_autocast
    if not (is_sure and isinstance(flag, Const)):
        book.doubts_of_memory.append(Reason(call.site, f"it is not known whether `{call.site.code}` is on"))
    book.autocast = kind, half if constant(flag) and half in dtypes.HALVES else ""
    return partial(setattr, book, "autocast", outer)
