"""Bugs whose evidence lies in several files."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

import torchlint
from tests.support import cures
from tests.support.layouts import BUGS, LAYOUTS, files_of, marked_line
from tests.support.workspace import Workspace, places

FROZEN = BUGS["layers frozen in a base class"]


def found_in(root, *paths):
    findings = torchlint.check_paths([root / path for path in paths or ["."]])
    return [
        f"{Path(each.path).resolve().relative_to(root).as_posix()}:{each.line} {each.code}"
        for each in findings
    ]


def expected(bug, layout):
    return [f"{layout.script}:{marked_line(files_of(bug, layout)[layout.script])} {bug.code}"]


def fix(root, *paths):
    settings = torchlint.load_settings(root)
    return torchlint.fix_paths([root / path for path in paths], replace(settings, unsafe_fixes=True))


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_found_from_the_script_alone_and_fixed_in_it(bug, layout, root):
    files = files_of(bug, layout)
    space = Workspace(root, files)
    assert found_in(root) == found_in(root, layout.script) == expected(bug, layout)

    assert bug.repair not in files[layout.script]
    fix(root, ".")
    assert bug.repair in space.read(layout.script).replace("  # expect", "")
    assert [name for name, text in files.items() if space.read(name) != text] == [layout.script]
    assert found_in(root) == []


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_fixed_script_runs(bug, root, torch_runner):
    layout = LAYOUTS["sys.path"]
    Workspace(root, files_of(bug, layout))
    broken = bug.code in ("TL201", "TL301", "TL302")
    assert torch_runner.run(root / layout.script, gpu=True).passed is not broken
    fix(root, layout.script)
    outcome = torch_runner.run(root / layout.script, gpu=True)
    assert outcome.passed, outcome.stderr


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_python_accepts_the_layout(layout, root):
    stand_ins = {"stubs/torch.py": "class nn:\n    Module = object\n"}
    Workspace(root, {**files_of(FROZEN._replace(script="\nNet\n"), layout), **stand_ins})
    module = layout.script.removesuffix(".py").replace("/", ".")
    path = os.pathsep.join(["stubs", layout.python_path])
    subprocess.run(
        [sys.executable, "-m", module], cwd=root, env={**os.environ, "PYTHONPATH": path}, check=True
    )


def test_the_command_and_flake8_agree_on_one_file_and_on_all(root):
    """Every bug in every layout, as projects side by side; flake8 reads only the settings where it runs."""
    space, wanted, scripts = Workspace(root), [], []
    layouts = [layout for name, layout in LAYOUTS.items() if name != "source-roots"]
    for number, (bug, layout) in enumerate(product(BUGS.values(), layouts)):
        space.write({f"p{number:02}/{name}": text for name, text in files_of(bug, layout).items()})
        wanted += [f"p{number:02}/{place}" for place in expected(bug, layout)]
        scripts.append(f"p{number:02}/{layout.script}")
    for paths in (["."], scripts):
        assert sorted(space.found("--no-cache", *paths)) == wanted
        assert sorted(places(space.flake8("-j1", "--select", "TL", *paths).stdout)) == wanted


def test_flake8_reads_source_roots(root):
    layout = LAYOUTS["source-roots"]
    space = Workspace(root, files_of(FROZEN, layout))
    assert places(space.flake8("--select", "TL", layout.script).stdout) == expected(FROZEN, layout)


def test_a_finding_names_the_place_in_the_other_file(root):
    layout = LAYOUTS["package"]
    files = files_of(FROZEN, layout)
    Workspace(root, files)
    (finding,) = torchlint.check_paths(root / layout.script)
    named = [
        files[layout.base].split("\n")[at.line - 1] for at in finding.related if at.path.endswith("base.py")
    ]
    assert [line.strip() for line in named] == ["self.body.requires_grad_(False)"]


HELPERS_WITH_BUGS = """\
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        y = x.exp()
        y += 1
        return y

def restore(net, path):
    net.load_state_dict(torch.load(path))

def make(net):
    return torch.optim.Adam(net.parameters())
"""
CALLER = """\
import torch
from helpers import Net, make, restore

net = torch.nn.Sequential(torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.Linear(2, 2), Net())
restore(net, "last.pt")
solver = make(net)
net(torch.ones(2)).sum().backward()
"""


def test_a_fix_stays_within_the_paths_given(root):
    space = Workspace(root, {"helpers.py": HELPERS_WITH_BUGS, "train.py": CALLER})
    assert found_in(root) == ["helpers.py:7 TL302", "helpers.py:11 TL202", "train.py:6 TL401"]
    space.run("--fix", "--unsafe-fixes", "train.py")
    assert space.read("helpers.py") == HELPERS_WITH_BUGS
    space.run("--fix", "--unsafe-fixes", "helpers.py")
    assert found_in(root, "helpers.py") == []
    assert space.read("train.py") == CALLER


OWN_BUG = "\ny = torch.ones(2, requires_grad=True).exp()\ny += 1  # expect\ny.sum().backward()\n"
BAD_IMPORTS = {
    "a cycle of names": {"parts.py": "from other import Net\n", "other.py": "from parts import Net\n"},
    "a cycle of stars": {"parts.py": "from other import *\n", "other.py": "from parts import *\n"},
    "a cycle through the script": {"parts.py": "from train import Net\n"},
    "a cycle of base classes": {
        "parts.py": "import other\nclass Net(other.Base): pass\n",
        "other.py": "import parts\nclass Base(parts.Net): pass\n",
    },
    "recursion": {"parts.py": "def Net():\n    return Net()\n"},
    "mutual recursion": {
        "parts.py": "import other\ndef Net():\n    return other.build()\n",
        "other.py": "import parts\ndef build():\n    return parts.Net() or parts.Net()\n",
    },
    "a constructor that builds its own class": {
        "parts.py": "from torch import nn\nclass Net(nn.Module):\n def __init__(self): self.a = Net(), Net()"
    },
    "a missing module": {},
    "a missing name": {"parts.py": ""},
    "a syntax error": {"parts.py": "class Net(:\n"},
    "bytes that are no text": {"parts.py": b"\x00\xff\xfe\x01" * 20},
    "a folder in place of a file": {"parts.py/readme.txt": ""},
}


@pytest.mark.parametrize("others", BAD_IMPORTS.values(), ids=BAD_IMPORTS)
def test_a_bad_import_costs_only_what_it_would_have_told(others, root):
    script = files_of(FROZEN, LAYOUTS["side by side"])["train.py"].replace("  # expect", "") + OWN_BUG
    Workspace(root, {"train.py": script, **others})
    assert found_in(root, "train.py") == [f"train.py:{marked_line(script)} TL302"]


def test_a_cycle_of_imports_that_python_accepts_is_followed(root):
    layout = LAYOUTS["package"]
    files = files_of(FROZEN, layout)
    Workspace(root, {**files, layout.base: files[layout.base] + "\nimport pkg.parts\n"})
    assert found_in(root) == expected(FROZEN, layout)


def test_editing_a_file_two_imports_away_changes_a_cached_result(root):
    layout = LAYOUTS["re-export"]
    files = files_of(FROZEN, layout)
    space = Workspace(root, files)
    assert space.found("train.py") == expected(FROZEN, layout)
    assert any(path.is_file() for path in root.glob(".torchlint*/**/*")), "nothing was cached"
    space.write({layout.base: files[layout.base].replace("(False)", "(True) ")})
    assert space.found("train.py") == []
    space.write(files)
    assert space.found("train.py") == expected(FROZEN, layout)
    (root / layout.base).unlink()
    assert space.found("train.py") == []


def test_the_caller_reports_what_the_called_file_cannot_see(root):
    """Only the script knows that `plan` is a scheduler."""
    loop = "def epoch(net, solver, plan):\n    plan.step()\n    net(1).backward()\n    solver.step()\n"
    script = (
        "import torch\nfrom loop import epoch\nnet = torch.nn.Linear(1, 1)\n"
        "solver = torch.optim.SGD(net.parameters())\n"
        "epoch(net, solver, torch.optim.lr_scheduler.StepLR(solver, 1))\n"
    )
    Workspace(root, {"loop.py": loop, "train.py": script})
    assert found_in(root) == ["train.py:5 TL405"]


def test_a_bug_that_the_called_file_shows_by_itself_is_reported_once(root):
    inner = "import torch\ndef work():\n    torch.ones(1, requires_grad=True).add_(1)\n"
    files = {"inner.py": inner, "outer.py": "import torch, inner\ndef run():\n    inner.work()\n"}
    space = Workspace(root, {**files, "train.py": "import torch, outer\nouter.run()\n"})
    assert found_in(root) == ["inner.py:3 TL303"]
    space.write({"inner.py": inner.replace("add_(1)", "add_(1)  # noqa: TL303")})
    assert found_in(root) == []


@pytest.mark.parametrize(("checked", "reports"), [("train.py", False), ("accelerate/own.py", True)])
def test_a_copy_of_a_framework_is_read_only_by_its_own_files(checked, reports, root):
    copy = "import torch\ndef build():\n    return torch.ones(1, requires_grad=True)\n"
    user = "import torch\nfrom accelerate import build\nbuild().add_(1)\n"
    root = root / "accelerate"  # a clone has the name of its package
    Workspace(root, {"accelerate/__init__.py": copy, checked: user})
    assert found_in(root, checked) == [f"{checked}:3 TL303"] * reports


def test_state_that_replicas_lose_is_reported_at_the_first_call_only(root):
    net = (
        "import torch\nclass Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.calls = 0\n    def forward(self, x):\n        self.calls += 1\n        return x\n"
    )
    script = (
        "import torch\nfrom net import Net\nnet = torch.nn.DataParallel(Net().cuda())\n"
        "net(torch.ones(4).cuda())\nnet(torch.ones(8).cuda())\n"
    )
    Workspace(root, {"net.py": net, "train.py": script})
    assert found_in(root, "train.py") == ["train.py:4 TL702"]


@pytest.mark.parametrize(("name", "codes"), [("data_transforms.py", []), ("layers.py", ["TL302"])])
def test_a_file_of_data_transforms_gets_no_gradients(name, codes, tmp_path):
    transform = """
class Normalise(nn.Module):
    def forward(self, cloud):
        cloud = cloud.clone()
        cloud[:, :3] = cloud[:, :3] / cloud.norm()
        return cloud
"""
    assert cures.codes(tmp_path, {name: transform}) == codes
