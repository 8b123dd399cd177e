import pytest

from tests.support.workspace import Workspace

NEVER_CLEARS = """\
import torch
from accelerate import Accelerator

accelerator, net = Accelerator(), torch.nn.Linear(2, 1)
optimizer = torch.optim.Adam(net.parameters())
net, optimizer, loader = accelerator.prepare(net, optimizer, torch.utils.data.DataLoader(data))
for rows in loader:
    accelerator.backward(net(rows).sum())
    optimizer.step()
"""
DEEPSPEED, PLAIN = "distributed_type: DEEPSPEED\n", "distributed_type: MULTI_GPU\n"


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({}, True),
        ({"configs/accelerate/stage2.yaml": DEEPSPEED}, False),
        ({"run.sh": "accelerate launch --use_deepspeed train.py\n"}, False),
        ({"zero3.yaml": DEEPSPEED, "multi_gpu.yaml": PLAIN}, True),
        ({"zero3.yaml": "distributed_type: ["}, True),
    ],
)
def test_deepspeed_clears_the_gradients_if_every_launcher_uses_it(files, is_reported, tmp_path):
    space = Workspace(tmp_path, {"pyproject.toml": "", "train.py": NEVER_CLEARS, **files})
    assert space.found("--select", "TL403") == ["train.py:8 TL403"] * is_reported


NEVER_SWITCHES = """\
import argparse
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--dropout", type=float, default=0.0)
net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout(parser.parse_args().dropout))
net.load_state_dict(torch.load("best.pt"))
with torch.no_grad():
    print(net(torch.ones(2)))
"""


@pytest.mark.parametrize(("command", "is_reported"), [("--dropout 0.2", True), ("--seed 1", False)])
def test_a_rate_that_is_zero_by_default_counts_if_a_launcher_gives_it(command, is_reported, tmp_path):
    files = {"pyproject.toml": "", "train.py": NEVER_SWITCHES, "run.sh": f"python train.py {command}\n"}
    assert Workspace(tmp_path, files).found("--select", "TL506") == ["train.py:9 TL506"] * is_reported
