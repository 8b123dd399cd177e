"""What the rules about modes say where the walk ran out of a budget."""

from tests.interp.test_interpreter import trace_of
from tests.support import cures
from torchlint.coverage.gaps import causes_in
from torchlint.coverage.loops import find_loops
from torchlint.interp import budgets, entries
from torchlint.model.core import guards

MODEL = """
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
optimizer = optim.SGD(model.parameters(), 0.1)
def fit():
    for x in loader:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
def score():
    with torch.no_grad():
        return [model(x).mean().item() for x in DataLoader(held_out)]
"""


def test_an_eval_is_left_for_the_next_epoch_though_that_is_not_walked(tmp_path, monkeypatch):
    for name, value in (("REPEATS", 1), ("REPEATED_UPDATES", 1), ("REPEATED_STEPS", 0)):
        monkeypatch.setattr(budgets, name, value)
    script = MODEL + "for epoch in range(9):\n    fit()\n    model.eval()\n    score()\n"
    assert cures.codes(tmp_path, {"train.py": script}) == ["TL505"]


def test_an_eval_counts_whatever_conditions_were_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "WORK_LIMIT_IN_TRAINING", 1)
    monkeypatch.setattr(guards, "WORK_LIMIT_IN_TRAINING", 1)
    script = """
def main():
    if options.d or options.f: return
    fit()
    model.eval()
    if options.b or options.f: return
    if options.f and options.a: print(score())
main()
"""
    assert cures.codes(tmp_path, {"train.py": MODEL + script}) == []


def test_a_costly_closure_with_the_backward_pass_is_followed_into_the_next_epoch(tmp_path, monkeypatch):
    for name, value in (("REPEATS", 1), ("REPEATED_STEPS", 0)):
        monkeypatch.setattr(budgets, name, value)
    script = """
def run_batch(x, split):
    def closure():
        if split != "train":
            model.eval()
        with torch.set_grad_enabled(split == "train"):
            loss = model(x).sum()
        if split == "train":
            optimizer.zero_grad()
            loss.backward()
        return loss
    loss = closure()
    if split == "train":
        optimizer.step()
    return loss.item()
for epoch in range(9):
    for split in ("train", "val"):
        print(run_batch(torch.randn(2, 4), split))
"""
    assert cures.codes(tmp_path, {"train.py": MODEL.split("def fit")[0] + script}) == ["TL505"]


ZOO = (
    """
class First(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout()
    def predict(self, x):
        return self.drop(x)
class Second(First):
    pass
def busy():
"""
    + "    print(0)\n" * 300
)


def test_the_first_candidate_is_followed_when_the_run_has_spent_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "RUN_STEPS", 100)
    monkeypatch.setattr(budgets, "STEPS_PER_STATEMENT", 0)
    script = """
from zoo import *
model = First() if options.first else Second()
model.load_state_dict(torch.load("model.pt"))
busy()
with torch.no_grad():
    for x in DataLoader(held_out):
        print(model.predict(x).mean().item())
"""
    files = {"zoo.py": ZOO, "train.py": script}
    assert cures.codes(tmp_path, files) == ["TL506"]
    monkeypatch.setattr(budgets, "FIRST_CANDIDATE_STEPS", 0)
    assert cures.codes(tmp_path, files) == []


def test_a_helper_that_only_switches_is_followed_when_the_run_has_spent_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "RUN_STEPS", 100)
    monkeypatch.setattr(budgets, "STEPS_PER_STATEMENT", 0)
    helpers = "def rest(net):\n    (net.module if hasattr(net, 'module') else net).eval()\n"
    script = "from zoo import *\nbusy()\nfor epoch in range(9):\n    fit()\n    rest(model)\n    score()\n"
    assert cures.codes(tmp_path, {"zoo.py": ZOO + helpers, "train.py": MODEL + script}) == ["TL505"]


def test_a_skipped_function_may_write_to_a_global_that_is_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "RUN_STEPS", 100)
    monkeypatch.setattr(budgets, "STEPS_PER_STATEMENT", 0)
    script = """
from flags import FLAGS
from zoo import busy
def reset():
    global FLAGS
    print(0)
reset()
busy()
if options.a:
    reset()
print(FLAGS["stop"])
"""
    files = {"flags.py": "FLAGS = {'stop': False}", "zoo.py": ZOO, "train.py": MODEL + script}
    assert cures.codes(tmp_path, files) == []


def test_a_skipped_constructor_is_a_gap_though_it_was_followed_before(tmp_path, monkeypatch):
    for name, value in (("REPEATS", 1), ("REPEATED_STEPS", 0)):
        monkeypatch.setattr(budgets, name, value)
    script = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
    def forward(self, x):
        return x
def build():
    return Net()
first, second = build(), build()
with torch.no_grad():
    for x in DataLoader(held_out):
        print(second(x))
"""
    trace = trace_of(cures.IMPORTS + script, tmp_path)
    (loop,) = find_loops(trace)
    assert [(each.kind, each.subject) for each in causes_in(trace, loop)] == [("budget", "__init__")]


def test_a_trainer_gets_no_more_than_a_model_once_the_file_has_spent_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "STEPS_PER_STATEMENT", 0)
    monkeypatch.setattr(budgets, "STEPS_ELSEWHERE", 20)
    (tmp_path / "trainer.py").write_text(
        "class Trainer:\n    def prepare(self):\n" + "        print(0)\n" * 50 + "    def fit(self): pass\n"
    )
    script = "from trainer import Trainer\ndef check():\n    t = Trainer()\n    t.prepare()\n    t.fit()\n"

    def skipped():
        return [function.name for function in trace_of(script, tmp_path).sight.skipped]

    assert skipped() == []
    monkeypatch.setattr(budgets, "FILE_STEPS", 0)
    assert skipped() == ["fit"]
