"""Other people's models: silent as they are, and reported once a changed layer's size makes torch raise.

It takes the files that import only plain libraries and that run by themselves: KernelBench's, those with a
`test()`, and those with a `__main__` block. It runs them, on the meta device, so give it only trusted code.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import io
import random
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from torchlint import Settings, check_source

_ALL = Settings(select=("TL65", "TL206", "TL091"))
_LIBRARIES = {"torch", "numpy", "math", "einops", "typing", "collections", "functools", "itertools", "copy"}
_SIZED = ("Linear", "Conv", "BatchNorm", "LayerNorm", "GroupNorm", "LSTM", "GRU", "RNN", "Multihead")


def _script(path: Path) -> ast.Module | None:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:
        return None
    imported = {name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names}
    imported |= {node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    text, defined = ast.unparse(tree), {getattr(node, "name", "") for node in tree.body}
    if not _LIBRARIES.issuperset(name.partition(".")[0] for name in imported):
        return None
    if "get_init_inputs" in defined:
        return ast.parse(f"{text}\nModel(*get_init_inputs())(*get_inputs())")
    return tree if "__main__" in text else ast.parse(f"{text}\ntest()") if "test" in defined else None


def _check_channels(layer: Any, given: tuple[torch.Tensor, ...]) -> None:
    """On real tensors torch checks this itself."""
    if (
        getattr(layer, "transposed", False)
        and given[0].shape[-1 - len(layer.kernel_size)] != layer.in_channels
    ):
        raise RuntimeError("wrong channels")


def _error(text: str) -> Exception | None:
    hook = torch.nn.modules.module.register_module_forward_pre_hook(_check_channels)
    try:
        with hook, torch.device("meta"), torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
            exec(text, {"__name__": "__main__"})
    except Exception as error:
        return error
    return None


def _sizes(tree: ast.Module) -> list[tuple[ast.Call, int]]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    layers = [call for call in calls if ast.unparse(call.func).removeprefix("nn.").startswith(_SIZED)]
    return [
        (call, at)
        for call in layers
        for at in range(min(len(call.args), 1 if "Norm" in ast.unparse(call.func) else 2))
    ]


def judge(changes: int, seed: str, path: Path) -> list[tuple[str, str]]:
    warnings.simplefilter("ignore")
    tree = _script(path)
    if tree is None:
        return []
    text = ast.unparse(tree)
    found = check_source(text, settings=_ALL)
    if _error(text):
        return [("does not run on meta, reported" if found else "does not run on meta", str(path))]
    verdicts = [("reported as it is", f"{path}: {found[0].message}") if found else ("silent as it is", "")]
    sizes = _sizes(tree)
    for call, at in random.Random(f"{seed}{path.name}").sample(sizes, min(changes, len(sizes))):
        old = call.args[at]
        call.args[at] = ast.BinOp(old, ast.Add(), ast.Constant(1))
        text, where = ast.unparse(tree), f"{path}:{call.lineno} {ast.unparse(call)}"
        call.args[at] = old
        if isinstance(old, ast.Starred) or isinstance(error := _error(text), TypeError):
            continue  # it was no number
        is_reported = any(each.code == "TL651" for each in check_source(text, settings=_ALL))
        if error:
            verdicts.append(("changed: raises, found" if is_reported else "changed: raises, missed", where))
        else:
            verdicts.append(("changed: runs, reported" if is_reported else "changed: runs", where))
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--changes", type=int, default=3, help="for each file")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    paths = sorted(path for folder in options.folders for path in folder.rglob("*.py"))
    counts: Counter[str] = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for verdicts in pool.map(partial(judge, options.changes, options.seed), paths):
            for verdict, where in verdicts:
                counts[verdict] += 1
                if "reported" in verdict or "missed" in verdict:
                    print(f"{verdict}: {where}", flush=True)
    print(*(f"{count:6}  {verdict}" for verdict, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
