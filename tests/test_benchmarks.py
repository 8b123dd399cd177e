"""The benchmarks work, and their checks can fail. No figure is asserted."""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"
OLD = "import torch\nx = torch.ones(1).cuda(async=True)\n"
CORRECT = """\
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(4, 4)
        self.b = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(0.5))
        self.drop = nn.Dropout(0.2)

    def forward(self, x):
        y = F.relu(self.a(x))
        y = y + x
        y = self.drop(torch.tanh(y))
        y = self.a(y) + x
        return self.b(y)

device = "cuda"
model = Net().to(device)
for p in model.b.parameters():
    p.requires_grad = False
optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, model.parameters()))
"""
TRAINING = """\
x = torch.ones(2, 4, device=device)
model(x).sum().backward()
optimizer.step()
"""


def benchmark(name, *arguments):
    command = [sys.executable, BENCHMARKS / f"{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def test_speed_prints_the_chosen_rows(tmp_path):
    (tmp_path / "train.py").write_text(CORRECT)
    (tmp_path / "old.py").write_text(OLD)
    options = ["--large", tmp_path, "--rounds=1", "--python", sys.executable]
    result = benchmark("speed", tmp_path, *options, "--rows", "libcst", "length", "memory")
    rows = [line.split(" | ") for line in result.stdout.splitlines() if "(1 files" in line]
    assert len(rows) == 3 and all(float(row[3]) > 0 for row in rows), result.stderr


def test_speed_compares_best_times_and_shows_the_rounds(module):
    speed = module("speed")
    costs = {
        "plugin": [speed.Cost(cpu, 0, 0) for cpu in (3, 4, 2.7)],
        "flake8": [speed.Cost(cpu, 0, 0) for cpu in (2, 2.5, 1.5)],
        "torchlint": [speed.Cost(0, 0, megabytes) for megabytes in (390, 410, 380)],
    }
    cells = speed._cells(speed.ROWS["plugin"], costs)
    assert cells[1:] == ("2.70 / 1.50", "1.80", "<= 1.5", "**no**", "1.60 (1.50 to 1.80)")
    assert speed._cells(speed.ROWS["memory"], costs)[2:5] == ("410.00", "< 400", "**no**")


def test_speed_does_not_time_a_crash(module, tmp_path):
    speed = module("speed")
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        speed._measure(speed.Job([sys.executable, "-c", "1 / 0"], tmp_path))


def test_corpus_shows_how_findings_differ_from_the_record(tmp_path):
    project, record = tmp_path / "project", f"--record-file={tmp_path / 'record.json'}"
    project.mkdir()
    (project / "a.py").write_text(OLD)
    assert benchmark("corpus", project, record, "--record").returncode == 0
    assert benchmark("corpus", project, record).returncode == 0
    (project / "a.py").rename(project / "b.py")
    result = benchmark("corpus", project, record)
    assert result.returncode == 1
    assert "\n- project/a.py:2:24: TL803\n+ project/b.py:2:24: TL803 " in result.stdout


def test_corpus_fixes_a_copy(tmp_path):
    (tmp_path / "a.py").write_text(OLD)
    assert "1 files fixed, 0 problems" in benchmark("corpus", tmp_path, "--fixes").stdout
    assert (tmp_path / "a.py").read_text() == OLD


def test_corpus_notices_what_a_fix_broke(module):
    damage = module("corpus").damage
    assert damage(b"a = b\n", b"c = b\n") == []
    assert damage(b"a = b\n", b"a = torch.f(b)\n") == ["new undefined name `torch`"]
    assert "no longer compiles" in damage(b"a = b\n", b"return b\n")[0]


def test_recalls_edits_make_real_bugs(module, tmp_path, torch_runner):
    """Torch is the judge of the edits that should make it raise."""
    script = tmp_path / "train.py"
    script.write_text(CORRECT + TRAINING)
    assert torch_runner.run(script, gpu=True).passed
    mutants = list(module("recall").mutants((CORRECT + TRAINING).encode()))
    assert [(mutant.rule, mutant.line) for mutant in mutants] == [
        ("TL302", 14),
        ("TL302", 15),
        ("TL302", 9),
        ("TL401", 23),
    ]
    for mutant in mutants[:3]:
        script.write_bytes(mutant.code)
        assert "modified by an inplace operation" in torch_runner.run(script, gpu=True).error, mutant.code


RESUMING = """\
import torch
model = Net()
if args.cuda:
    model.cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
if args.resume:
    saved = torch.load(args.resume, map_location="cpu")
    optimizer.load_state_dict(saved["optimizer"])
with torch.no_grad():
    out = model(x)
"""


def test_recall_marks_the_edited_lines(module):
    marked = {
        mutant.rule: [mutant.code.decode().split("\n")[line - 1].strip() for line in mutant.expected_lines]
        for mutant in module("recall").mutants(RESUMING.encode())
    }
    build = "optimizer = torch.optim.SGD(model.parameters(), 0.1)"
    assert marked == {
        "TL101": [build],
        "TL201": ["optimizer.load_state_dict(saved['optimizer'])"],
        "TL202": ["saved = torch.load(args.resume)"],
        "TL301": ["x = torch.autograd.Variable(x, volatile=True)"],
        "TL401": [build],
    }


@pytest.mark.parametrize(
    ("old", "new", "dropped"),
    [
        ("Net()", "Net(device=device)", "TL101"),
        ("if args.cuda:", "prepare(model)\nif args.cuda:", "TL101"),
        ("if args.cuda:", "model.to(device)\nif args.cuda:", "TL201"),
        ("if args.resume:", "if args.gpu:", "TL202"),
        ('saved["optimizer"]', "other", "TL202"),
        ("with torch", "model.requires_grad_(True)\nwith torch", "TL401"),
    ],
)
def test_recall_drops_an_edit_that_may_not_be_a_bug(module, old, new, dropped):
    rules = {mutant.rule for mutant in module("recall").mutants(RESUMING.replace(old, new).encode())}
    assert dropped not in rules and "TL301" in rules


EVERYDAY = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Dropout()])
        self.register_buffer("shift", torch.ones(4))

    def forward(self, x):
        return self.layers[1](self.layers[0](x)) + self.shift + torch.arange(4, device=x.device)

model, scaler = Net().cuda(), torch.amp.GradScaler()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
sampler = torch.utils.data.DistributedSampler(data)
loader = torch.utils.data.DataLoader(data, sampler=sampler)

def evaluate():
    model.eval()
    with torch.no_grad():
        print([model(x.cuda()) for x in held_out])

for epoch in range(9):
    sampler.set_epoch(epoch)
    model.train()
    for x in loader:
        optimizer.zero_grad()
        scaler.scale(model(x.cuda()).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    evaluate()
"""


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        pytest.param(EVERYDAY, "found", id="plain"),
        pytest.param("# flake8: noqa\n" + EVERYDAY, "found", id="a waiver of the file is lifted"),
        pytest.param(EVERYDAY.replace("\n", "  # noqa\n"), "missed", id="every line is silenced"),
    ],
)
def test_recall_plants_the_everyday_bugs_and_can_miss_them(module, script, verdict, tmp_path):
    (tmp_path / "train.py").write_text(script)
    rules = ["TL103", "TL403", "TL410", "TL502", "TL505", "TL506", "TL509", "TL704"]
    results = module("recall").measure(argparse.Namespace(rules=rules, sample=1, keep=None), tmp_path)
    assert [(each.rule, each.verdict) for each in results] == [(rule, verdict) for rule in rules]
