"""Parameter counts and peaks against real torch."""

import inspect
import re
from pathlib import Path

import pytest
import torch

import torchlint
from benchmarks.live_bytes import measure
from torchlint.semantics.summary.members import has_no_parameters

HEADER = """\
import copy
import math

import torch
import torch.nn.functional as F
from torch import nn


def train(model, *shape, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.01)
    for step in range(3):
        optimizer.zero_grad()
        model(torch.randn(shape)).mean().backward()
        optimizer.step()


"""
_, *_PARTS = re.split(r"^## (.*)\n", (Path(__file__).parent / "data" / "steps.txt").read_text(), flags=re.M)
STEPS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
OPTIMIZERS = [
    "SGD(given, 0.1, 0.9", "SGD(given, 0.1, 0.9, weight_decay=0.1, nesterov=True", "Adam(given",
    "AdamW(given", "Adam(given, weight_decay=0.1, amsgrad=True", "RMSprop(given",
    "RMSprop(given, momentum=0.9, centered=True",
    "Adagrad(given", "Adadelta(given", "Adamax(given", "NAdam(given", "RAdam(given",
]  # fmt: skip


def assert_as_on_torch(tmp_path, code, tolerance=0.03):
    (script := tmp_path / "train.py").write_text(HEADER + code)
    models = torchlint.summarize_paths(script, torchlint.Settings())
    parameters, trainable, peak = measure(script)
    assert [each.unknown for each in models] == [()] * len(models)
    assert sum(each.parameters for each in models) == parameters
    assert sum(each.trainable for each in models) == trainable
    assert models[0].peak_bytes == pytest.approx(peak, rel=tolerance)


@pytest.mark.parametrize("name", STEPS)
def test_a_step(name, tmp_path):
    assert_as_on_torch(tmp_path, STEPS[name])


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_optimizer(optimizer, foreach, tmp_path):
    code = (
        "model = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 512, bias=False), nn.Linear(512, "
        f"128))\ngiven = model.parameters()\ntrain(model, 2, 256, optimizer=torch.optim.{optimizer}, "
        f"foreach={foreach}))\n"
    )
    assert_as_on_torch(tmp_path, code)


@pytest.mark.parametrize("name", ["llama", "mixer", "seq2seq"])
def test_a_script_of_the_benchmark(name, tmp_path):
    assert_as_on_torch(
        tmp_path, (Path(__file__).parents[2] / f"benchmarks/memory_scripts/{name}.py").read_text()
    )


def test_the_layers_that_are_taken_to_have_no_parameters_make_none():
    names = [name for name in dir(torch.nn) if has_no_parameters(name) and name[0].isupper()]
    sources = {name: inspect.getsource(getattr(torch.nn, name).__init__) for name in names}
    assert len(names) > 50
    assert [name for name, text in sources.items() if re.search(r"Parameter\(|Linear\(", text)] == []
