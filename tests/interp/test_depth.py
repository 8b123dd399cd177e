"""A bug's place in a file, and the amount of code before it, do not matter."""

import pytest

from tests.interp.test_interpreter import trace_of
from tests.support import cures
from torchlint.interp import budgets
from torchlint.model.torch.tensors import Backward

BLOCK = """
class Block{0}(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
    def forward(self, x):
        y = torch.sigmoid(self.fc(x))
        y += x
        return y
"""
LOOP = """
model = nn.Linear(4, 4)
optimizer = optim.SGD(model.parameters(), 0.1)
def update(x):
    model(x).sum().backward()
    optimizer.step()
for x in loader:
    {}(x)
"""


@pytest.mark.parametrize("count", [12, 400])
def test_each_of_many_equal_blocks_is_reported(count, tmp_path):
    found = cures.findings(tmp_path, {"blocks.py": "".join(map(BLOCK.format, range(count)))})
    assert [each.code for each in found] == ["TL302"] * count


def test_a_loop_after_many_calls_of_a_helper(tmp_path):
    helper = "def helper(n):\n" + "    n = abs(n) + 1\n" * 30 + "    return n\n"
    calls = "".join(f"helper({number})\n" for number in range(1300))
    assert cures.codes(tmp_path, {"train.py": helper + calls + LOOP.format("update")}) == ["TL403"]


def test_a_call_under_many_wrappers(tmp_path):
    wrappers = "".join(f"def level{n}(x):\n    level{n + 1}(x)\n" for n in range(24))
    script = f"{wrappers}def level24(x):\n    update(x)\n{LOOP.format('level0')}"
    assert cures.codes(tmp_path, {"train.py": script}) == ["TL403"]


def test_a_name_from_the_first_of_many_star_imports(tmp_path):
    files = {f"part{n}.py": f"def unused{n}():\n    pass\n" for n in range(1, 70)}
    files["part0.py"] = (
        "def apply(model, optimizer, x):\n    model(x).sum().backward()\n    optimizer.step()\n"
    )
    files["train.py"] = "".join(f"from part{n} import *\n" for n in range(70)) + (
        "model = nn.Linear(4, 4)\n"
        "optimizer = optim.SGD(model.parameters(), 0.1)\n"
        "for x in loader:\n    apply(model, optimizer, x)\n"
    )
    assert cures.codes(tmp_path, files) == ["TL403"]


def test_a_repository_that_imports_itself_by_its_name(tmp_path):
    root = tmp_path / "seeker-main"
    root.mkdir()
    files = {
        "steps.py": "def apply(model, optimizer, x):\n    model(x).sum().backward()\n    optimizer.step()\n",
        "train.py": "from seeker.steps import apply\nmodel = nn.Linear(4, 4)\n"
        "optimizer = optim.SGD(model.parameters(), 0.1)\nfor x in loader:\n    apply(model, optimizer, x)\n",
    }
    assert cures.codes(root, files) == ["TL403"]


def test_many_tuples_of_different_lengths_are_joined_once(tmp_path):
    arms = "".join(
        f"if args.n == {n}:\n    held = ({'torch.ones(1), ' * n}1.5,)[:{n}]\n" for n in range(1, 7)
    )
    script = f"held = (args.a, args.b)\n{arms}print(held[0])\n{LOOP.format('update')}"
    assert cures.codes(tmp_path, {"train.py": script}) == ["TL403"]


def test_a_statement_whose_ways_to_raise_are_too_many_to_tell_apart(tmp_path):
    names = [f"flag{n}" for n in range(12)]
    firsts = "".join(f"if args.a_{name}:\n    print()\n" for name in names)
    seconds = "".join(f"if args.b_{name}:\n    print()\n" for name in names)
    checks = "".join(f"    assert args.a_{name} or args.b_{name}\n" for name in names)
    script = f"""
import argparse
from torch import nn
args = argparse.ArgumentParser().parse_args()
{firsts}{seconds}
if args.checked:
{checks}
nn.Linear(4, 4)(x).sum().backward()
"""
    *_, backward = trace_of(script, tmp_path).all(Backward)
    assert not backward.guard.has_overflowed


def test_the_results_of_a_replayed_model_share_no_weights(monkeypatch, tmp_path):
    monkeypatch.setattr("torchlint.interp.budgets.REUSE_AFTER", 0)
    script = """
class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.sound = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        self.picture = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    def forward(self, x):
        return self.sound(x), self.picture(x)
model = Pair()
optimizer = optim.SGD(model.parameters(), 0.1)
def update(x):
    sound, picture = model(x)
    sound.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    picture.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    assert not cures.findings(tmp_path, {"train.py": script + "update(torch.ones(4))\n" * 4})


def test_a_branch_that_only_evaluates_leaves_training_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "RUN_STEPS", budgets.COSTLY_BRANCH)
    helpers = (
        "def evaluate(n):\n" + "    n = abs(n) + 1\n" * 4 * budgets.COSTLY_BRANCH
        + "def make_loader():\n    return DataLoader(rows, sampler=DistributedSampler(rows))\n"
    )  # fmt: skip
    script = """
        import helpers
        if argparse.ArgumentParser().parse_args().eval_only:
            helpers.evaluate(n)
            exit()
        loader, model = helpers.make_loader(), nn.Linear(4, 4)
        optimizer = optim.SGD(model.parameters(), 0.1)
        for epoch in range(9):
            for x in loader:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
    """
    assert cures.codes(tmp_path, {"helpers.py": helpers, "train.py": script}) == ["TL704"]
