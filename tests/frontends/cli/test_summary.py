"""`--summary`, its settings, and what `--diagnose` takes from it."""

import json

import pytest

import torchlint
from tests.support.workspace import Workspace

SCRIPT = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(1000, 64)
        self.blocks = nn.Sequential(*[nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(12)])
        self.norm = nn.LayerNorm(64).requires_grad_(False)
        self.head = nn.Linear(64, 1000, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        return self.head(self.norm(self.blocks(self.words(ids))))


model = Net().cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(10):
    optimizer.zero_grad()
    model({}).mean().backward()
    optimizer.step()
"""
KNOWN, UNKNOWN = SCRIPT.format("torch.randint(1000, (512, 512)).cuda()"), SCRIPT.format("next(rows)")


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_tree_folds_blocks_and_marks_frozen_and_tied_weights(tmp_path):
    done = Workspace(tmp_path, {"train.py": KNOWN}).run("--summary")
    assert done.returncode == 0
    assert lines(done.stdout)[:9] == [
        "train.py:18: Net, 114,048 parameters, 113,920 trainable",
        "layer output parameters",
        "words: Embedding (512, 512, 64) 64,000",
        "blocks: Sequential (512, 512, 64) 49,920",
        "0..11: 12 x Sequential (512, 512, 64) 4,160 each",
        "0: Linear (512, 512, 64) 4,160",
        "1: Tanh (512, 512, 64)",
        "norm: LayerNorm (512, 512, 64) 128 frozen",
        "head: Linear (512, 512, 1000) tied to words.weight",
    ]
    assert "Allowances" not in done.stdout


def test_json_and_the_python_api_agree(tmp_path):
    work = Workspace(tmp_path, {"train.py": KNOWN, "helpers.py": "import torch\n"})
    (shown,) = json.loads(work.run("--summary", "--output-format", "json").stdout)
    (model,) = torchlint.summarize_paths(tmp_path)
    assert [shown[key] for key in ("path", "line", "model")] == ["train.py", 18, "Net"]
    assert (shown["parameters"], shown["peak_bytes"]) == (model.parameters, model.peak_bytes)
    assert sum(shown["parts"].values()) == shown["peak_bytes"]
    assert len(shown["layers"][1]["layers"]) == 12


def test_the_config_key_gives_the_verdict_and_the_finding(tmp_path):
    work = Workspace(
        tmp_path, {"train.py": KNOWN, "pyproject.toml": '[tool.torchlint]\ngpu-memory = "1GB"\n'}
    )
    assert "It does not fit in 1.00 GiB. The largest batch" in work.run("--summary").stdout
    assert "It fits in 24.00 GiB." in work.run("--summary", "--gpu-memory", "24GB").stdout
    assert "TL657" in work.concise().stdout
    assert "TL657" not in work.concise("--gpu-memory", "24 GiB").stdout
    assert "TL657" in work.flake8("--select", "TL").stdout


def test_an_unknown_input_is_named_and_can_be_given(tmp_path):
    work = Workspace(tmp_path, {"train.py": UNKNOWN})
    shown = work.run("--summary").stdout
    assert "114,048 parameters" in shown and "train.py:22: " in shown and "--input-shape" in shown
    assert "Peak" not in shown
    assert "with a batch of 8" in work.run("--summary", "--input-shape", "8,128").stdout


def test_with_an_input_shape_the_model_need_not_be_called(tmp_path):
    work = Workspace(tmp_path, {"net.py": KNOWN.partition("optimizer =")[0]})
    assert "No script" in work.run("--summary").stderr
    assert "(8, 128, 1000)" in work.run("--summary", "--input-shape", "8,128:int64").stdout


@pytest.mark.parametrize(
    "arguments",
    [("--gpu-memory", "24"), ("--gpu-memory", "0GB"), ("--input-shape", "8,x"), ("--input-shape", "8:wide"),
     ("--world-size", "0"), ("--fix",), ("--output-format", "sarif")],
)  # fmt: skip
def test_a_wrong_call_is_refused(tmp_path, arguments):
    done = Workspace(tmp_path, {"train.py": KNOWN}).run("--summary", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert arguments[0].lstrip("-").partition("-")[0] in done.stderr or "sarif" in done.stderr


def test_a_broken_file_is_named_and_the_others_are_summarised(tmp_path):
    done = Workspace(tmp_path, {"broken.py": "import torch\ndef (", "train.py": KNOWN}).run("--summary")
    assert "broken.py" in done.stderr and "train.py:18" in done.stdout


def test_a_layers_name_stays_text(tmp_path):
    script = KNOWN.replace(
        "model = Net()", 'model = Net()\nmodel.add_module("a\\x1b[2J", nn.Linear(1, 1))\nmodel'
    )
    assert "a\\x1b[2J: Linear" in Workspace(tmp_path, {"train.py": script}).run("--summary").stdout


@pytest.mark.parametrize(
    "size", ["GPU 0 has a total capacity of 1.50 GiB of which", "(GPU 0; 1.50 GiB total capacity;"]
)
def test_diagnose_takes_the_gpu_from_the_log(tmp_path, size):
    log = (
        'Traceback (most recent call last):\n  File "/jobs/train.py", line 22, in <module>\n'
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1000.00 MiB. {size} 9 MiB is free\n"
    )
    shown = Workspace(tmp_path, {"train.py": KNOWN, "crash.log": log}).run("--diagnose", "crash.log").stdout
    assert "It does not fit in 1.50 GiB" in shown and "warning[TL657]" in shown
