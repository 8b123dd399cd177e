"""The judge of memory estimates: it runs a script on real torch, and counts the storages that are alive."""

import contextlib
import gc
import io
import runpy
import sys
import weakref
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class LiveBytes(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """From the operator that first returns a storage until it is freed. A kernel's scratch is not seen."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.now = self.peak = 0

    def release(self, size: int) -> None:
        self.now -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor) and (storage := leaf.untyped_storage()) not in self.seen:
                self.seen.add(storage)
                weakref.finalize(storage, self.release, storage.nbytes())
                self.now += storage.nbytes()
        self.peak = max(self.peak, self.now)
        return result


def measure(script: Path) -> tuple[int, int, int]:
    """The parameters of the modules that it calls, those of them that train, and the peak."""
    parameters, arguments = set[torch.nn.Parameter](), sys.argv
    sys.argv = [str(script)]
    gc.collect()
    try:
        with (
            register_module_forward_pre_hook(lambda module, _: parameters.update(module.parameters())),
            contextlib.redirect_stdout(io.StringIO()),
            LiveBytes() as live,
        ):
            runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.argv = arguments
    sizes = [(each.numel(), each.requires_grad) for each in parameters]
    return sum(size for size, _ in sizes), sum(size for size, trains in sizes if trains), live.peak
