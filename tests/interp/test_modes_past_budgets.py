"""What the rules about modes say where the walk ran out of a budget."""

from tests.support import cures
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
