"""`--summary` against real torch. It runs the code that it is given, so give it only trusted code.

scripts PATH...   parameter counts and the peak of live tensors, for training scripts
t4 DIR            the estimate for CUDA against the published runs in memory_scripts/t4; it runs nothing
kernelbench DIR   parameter counts of the models in KernelBench's level folders
torchvision DIR   the same for the classifiers of the `torchvision` source folder DIR
"""

from __future__ import annotations

import argparse
import csv
import runpy
import shutil
import statistics
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from live_bytes import measure

from torchlint import ModelSummary, Settings, summarize_paths

_Case = tuple[str, Path, int]


def _why(models: list[ModelSummary]) -> str:
    unknown = [each for model in models for each in model.unknown]
    return f"{Path(unknown[0].path).name}:{unknown[0].line}: {unknown[0].reason}" if unknown else "no model"


def _peaks(paths: list[Path]) -> None:
    errors, scripts = [], [each for path in paths for each in sorted(path.glob("*.py")) or [path]]
    for script in scripts:
        models = summarize_paths(script, Settings())
        parameters, trainable, peak = measure(script)
        counts = [sum(getattr(each, key) or 0 for each in models) for key in ("parameters", "trainable")]
        remark = (
            "" if counts == [parameters, trainable] else f"  counts {counts}, not {[parameters, trainable]}"
        )
        if not models or models[0].peak_bytes is None:
            print(f"{script.stem:28} {peak:>13,}  not known: {_why(models)}{remark}")
        else:
            errors.append(models[0].peak_bytes / peak - 1)
            print(f"{script.stem:28} {peak:>13,}  {errors[-1]:+.2%}{remark}")
    sizes = [*map(abs, errors)] or [float("nan")]
    print(f"{len(errors)} of {len(scripts)} known; mean {statistics.mean(sizes):.2%}, worst {max(sizes):.2%}")


def _t4(folder: Path) -> None:
    lines = [line for line in (folder / "runs.tsv").read_text().splitlines() if not line.startswith("#")]
    errors = []
    for run in csv.DictReader(lines, delimiter="\t"):
        given = "--model {model} --batch-size {batch} --length {length}".format(**run)
        (model,) = summarize_paths(folder / "train.py", Settings(with_args=given, gpu_memory="16GB"))
        assert model.peak_bytes and model.fit and model.parameters == int(run["parameters"]), _why([model])
        on_card = model.peak_bytes + model.fit.allocator_bytes + model.fit.context_bytes
        errors.append((model.peak_bytes / int(run["allocated"]) - 1, on_card / int(run["on_card"]) - 1))
        print(f"{given:52} tensors {errors[-1][0]:+.1%}, with the allowances {errors[-1][1]:+.1%}")
    for name, column in zip(("tensors", "with the allowances"), zip(*errors, strict=True), strict=True):
        print(f"{name}: mean {statistics.mean(map(abs, column)):.1%}, worst {max(map(abs, column)):.1%}")


def _parameters(build: Callable[[], torch.nn.Module]) -> int:
    with warnings.catch_warnings(action="ignore"):
        try:
            with torch.device("meta"):
                model = build()
        except (RuntimeError, NotImplementedError):  # its constructor reads the values of a tensor
            model = build()
    return sum(each.numel() for each in model.parameters())


def _kernelbench(folders: list[Path], scratch: Path) -> Iterator[_Case]:
    for path in sorted(each for folder in folders for each in folder.glob("*.py")):
        names = runpy.run_path(str(path))
        count = _parameters(partial(names["Model"], *names["get_init_inputs"]()))
        (script := scratch / "script.py").write_text(
            f"{path.read_text()}\n\nModel(*get_init_inputs())(*get_inputs())\n"
        )
        yield f"{path.parent.name}/{path.stem}", script, count


def _torchvision(folders: list[Path], scratch: Path) -> Iterator[_Case]:
    """Beside the script, so that it is read as part of the project."""
    shutil.copytree(folders[0], scratch / "torchvision")
    # Its `__init__` wants the compiled operators, which no classifier needs.
    package = sys.modules["torchvision"] = ModuleType("torchvision")
    package.__path__ = [str(folders[0])]
    models = import_module("torchvision.models")
    for name in models.list_models(models):
        build = models.get_model_builder(name)
        side = 299 if "inception" in name else 224
        (script := scratch / "script.py").write_text(
            f"import torch\nfrom {build.__module__} import {name}\n"
            f"{name}()(torch.randn(2, 3, {side}, {side}))\n"
        )
        yield name, script, (count := _parameters(build))
        if name.startswith(("res", "wide", "vgg")):  # these are also known without the source
            (elsewhere := scratch.parent / "alone.py").write_text(script.read_text())
            yield f"{name}, without its source", elsewhere, count


def _counts(cases: Iterator[_Case]) -> None:
    totals = Counter[str]()
    for name, script, wanted in cases:
        models = summarize_paths(script, Settings())
        found = models[0].parameters if len(models) == 1 else None
        verdict = "not known" if found is None else "equal" if found == wanted else "WRONG"
        totals[verdict] += 1
        totals["with a peak"] += bool(models and models[0].peak_bytes is not None)
        if verdict != "equal":
            print(
                f"{name}: {verdict}: {_why(models) if found is None else f'{found}, not {wanted}'}",
                flush=True,
            )
    print(dict(totals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=("scripts", "t4", "kernelbench", "torchvision"))
    parser.add_argument("paths", nargs="+", type=Path)
    arguments = parser.parse_args()
    if arguments.task == "scripts":
        return _peaks(arguments.paths)
    if arguments.task == "t4":
        return _t4(arguments.paths[0])
    with tempfile.TemporaryDirectory() as scratch:
        cases = _kernelbench if arguments.task == "kernelbench" else _torchvision
        (project := Path(scratch, "project")).mkdir()
        return _counts(cases(arguments.paths, project))


if __name__ == "__main__":
    main()
