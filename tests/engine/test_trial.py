"""What becomes of a fix between its rule and the user: refusals, the second look, and importers."""

from collections import Counter

import pytest

import torchlint
from torchlint.fixing.proofs import closed_region, same_effect
from torchlint.fixing.proofs.second_look import Survey, is_as_meant
from torchlint.syntax.boundness import doubtful_reads
from torchlint.syntax.reading import read_document

HEAD = "import torch\nfrom torch import nn\n"
FROZEN = (
    f"{HEAD}net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))\nnet[0].requires_grad_(False)\n"
    "opt = torch.optim.SGD(net.parameters(), 0.1)\nnet(torch.ones(2)).sum().backward()\nopt.step()\n"
)


def fixes(text, code):
    return [each.fix for each in torchlint.check_source(text) if each.code == code]


def test_a_fix_that_the_codemod_refuses_is_not_offered():
    plain = f"{HEAD}out = nn.Linear(2, 1)(torch.ones(2))\nprint(f'{{out.numpy()}}')\n"
    assert fixes(plain, "TL104")[0].safe
    assert fixes(plain.replace("numpy()", "numpy()="), "TL104") == [None]


def test_a_wrong_proof_is_caught_by_walking_the_fixed_source(monkeypatch):
    text = (
        f"{HEAD}net, log = nn.Linear(2, 1), []\nfor x in torch.randn(9, 2):\n"
        "    loss = net(x).sum()\n    loss.backward()\n    log.append(loss)\n"
    )
    assert fixes(text, "TL307")[0].safe
    rule = torchlint.engine.registry.all_rules()["TL307"].load().check.__globals__
    # The same proof, for an edit that cuts the backward pass off.
    monkeypatch.setitem(
        rule,
        "_carriers",
        lambda trace, *_: [node.value for node in trace.source.named(["sum"])],
    )
    monkeypatch.setattr(closed_region, "graph_is_unused", lambda *_: same_effect._if(True))
    (fix,) = fixes(text, "TL307")
    assert fix is not None and not fix.safe


@pytest.mark.parametrize(
    ("after", "is_meant"),
    [
        (Survey(Counter(), Counter({("Stepped", ""): 2}), [3]), True),
        (Survey(Counter(TL306=1), Counter({("Stepped", ""): 1}), [2]), False),
        (Survey(Counter(), Counter(), [2]), False),
        (Survey(Counter(), Counter({("Stepped", ""): 1}), [1]), False),
    ],
)
def test_what_the_second_look_allows(after, is_meant):
    assert is_as_meant(Survey(Counter(TL101=1), Counter({("Stepped", ""): 1}), [2]), after) is is_meant


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("d = 1\nf(d)", 0),
        ("f(d)\nd = 1", 1),
        ("if a:\n    d = 1\nf(d)", 1),
        ("if a:\n    d = 1\nelse:\n    d = 2\nf(d)", 0),
        ("if a:\n    d = 1\nelse:\n    raise E\nf(d)", 0),
        ("for d in a:\n    f(d)\nf(d)", 1),
        ("d = 1\ndef g():\n    f(d)", 0),
        ("d = 1\ndef g():\n    f(d)\n    d = 2", 1),
        ("def g():\n    f(d)\ng()\nd = 1", 1),
        ("d = 1\ndel d\nf(d)", 1),
        ("tuple = 1\ntuple(a)", 1),
        ("tuple(a)", 0),
    ],
)
def test_reads_that_may_find_a_name_unbound_or_shadowed(text, count):
    source = read_document("a.py", f"{text}\n".encode()).parse()
    assert doubtful_reads(source, ["d", "tuple"]).total() == count


@pytest.mark.parametrize(
    ("files", "is_safe"),
    [
        ({}, True),
        ({"lab/other.py": "from fit import net\n"}, False),
        ({"lab/other.py": "from . import (\n    fit,\n)\n"}, False),
        ({"tests/deep/test_fit.py": "import lab.fit\n"}, False),
        ({"lab/other.py": "from tools import fit\n# import fit\n"}, True),
        ({"old/other.py": "import fit\n", "old/fit.py": ""}, True),
    ],
)
def test_an_importer_makes_a_fix_unsafe_and_changes_no_finding(tmp_path, files, is_safe):
    for name, text in {"pyproject.toml": "", "lab/fit.py": FROZEN, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = torchlint.check_paths([tmp_path / "lab" / "fit.py"])
    assert [(each.code, each.fix.safe) for each in found] == [("TL401", is_safe)]


def test_a_write_in_a_special_method_defeats_a_proof_from_events():
    text = (
        f"{HEAD}class Probe:\n    def __add__(self, other):\n        total = other\n"
        "y = nn.Linear(2, 2)(torch.ones(2)).exp()\ny += 1\ny.sum().backward()\nProbe() + 1\n"
    )
    assert fixes(text, "TL302")[0].safe
    assert not fixes(text.replace("total =", "self.total ="), "TL302")[0].safe
