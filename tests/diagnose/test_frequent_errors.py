"""What people paste most often is known, and the rows that go by a frame fit torch's real tracebacks."""

import io
import traceback

import pytest
import torch
from torch import nn

from tests.support.paths import DATA
from torchlint.diagnose.diagnosis import diagnose

LINES = (DATA / "frequent_errors.tsv").read_text(encoding="utf-8").splitlines()
ROWS = [line.split("\t") for line in LINES if line[0].isdigit()]


def explained(log):
    return diagnose(log.encode(), [], lambda _: []).explanations[0]


def logged(message, frame="train.py in main"):
    path, _, function = frame.partition(" in ")
    return (
        f'Traceback (most recent call last):\n  File "{path}", line 1, in {function}\n    run()\n{message}\n'
    )


@pytest.mark.parametrize(("message", "frame"), [row[1:3] for row in ROWS], ids=[row[1][:50] for row in ROWS])
def test_a_frequent_error_is_known(message, frame):
    assert explained(logged(message, frame or "train.py in main")).recognition


@pytest.mark.parametrize("message", [row[1] for row in ROWS if row[2]])
def test_the_same_words_from_other_code_are_not(message):
    assert explained(logged(message)).recognition is None


@pytest.mark.parametrize(
    "inner", ["ZeroDivisionError: division by zero", "RuntimeError: CUDA error: unknown error"]
)
def test_a_rank_s_own_error_goes_before_the_launcher_s(inner):
    launcher = logged("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "run.py in run")
    assert explained(logged(inner) + launcher).error.headline == inner


def train_on_what_inference_made():
    with torch.inference_mode():
        cached = torch.ones(2)
    nn.Linear(2, 2)(cached)


def resume_another_optimizer():
    layer = nn.Linear(2, 2)
    first = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)
    layer(torch.ones(2)).sum().backward()
    first.step()
    torch.optim.Adam(layer.parameters()).load_state_dict(first.state_dict())


def load_a_class_that_has_gone():
    torch.load(io.BytesIO(b"cos\nGone\n."), weights_only=False)


CAUSES = {
    "is empty": lambda: torch.stack([]),
    "The list to join": lambda: torch.cat([]),
    "another number of inputs": lambda: nn.Sequential(nn.ReLU())(1, 2),
    "has no gradient": lambda: (torch.ones(1, requires_grad=True) // 2).backward(),
    "inference_mode": train_on_what_inference_made,
    "meta device": lambda: nn.Linear(2, 2, device="meta").to("cpu"),
    "not at that path": lambda: torch.load("absent/model.pt"),
    "another kind of optimizer": resume_another_optimizer,
    "no such attribute": lambda: nn.ReLU().head,
    "first of no parameters": lambda: next(nn.ReLU().parameters()),
    "end of a loader": lambda: next(iter(torch.utils.data.DataLoader([]))),
    "no `__getitem__`": lambda: torch.utils.data.Dataset()[0],
    "whole pickled object": load_a_class_that_has_gone,
    "number of classes": lambda: nn.functional.one_hot(torch.tensor([3]), 2),
}


@pytest.mark.parametrize("meaning", CAUSES)
def test_the_usual_cause_gives_that_error(meaning):
    with pytest.raises(Exception, match=r".*") as raised:
        CAUSES[meaning]()
    log = "".join(traceback.format_exception(raised.value))
    assert meaning in explained(log).recognition.known.meaning
