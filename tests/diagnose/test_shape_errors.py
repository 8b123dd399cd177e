"""`--diagnose` on the errors that torch really raises for sizes and dtypes."""

import pytest

import torchlint
from torchlint.diagnose.diagnosis import diagnose

HEAD = "import torch\nfrom torch import nn\nfrom torch.nn import functional as F\nx = torch.rand(4, 3)\n"
CRASHES = {
    "nn.Linear(5, 1)(x)": "TL651",
    "nn.Conv1d(5, 1, 1)(x)": "TL651",
    "x.view(5, -1)": "TL651",
    "x + x.T": "TL651",
    "nn.BatchNorm1d(5)(x)": "TL651",
    "nn.GRU(3, 2)(x, torch.zeros(1, 5))": "TL651",
    "F.binary_cross_entropy(x[:, :1], x[:, 0])": "TL651",
    "F.mse_loss(x[:, :1], x[:, 0])": "TL653",
    "nn.Linear(3, 1)(x.double())": "TL652",
    "F.nll_loss(x, x[:, 0])": "TL652",
    "F.binary_cross_entropy(x, x.double())": "TL652",
    "F.cross_entropy(x, torch.arange(4))": "TL654",
    "nn.Embedding(3, 2)(torch.arange(4))": "TL654",
    "nn.Linear(3, 1).load_state_dict(nn.Linear(4, 1).state_dict())": "TL206",
    "nn.Linear(3, 1).load_state_dict(nn.Linear(3, 1, False).state_dict())": "TL206",
}


@pytest.mark.parametrize("line", CRASHES)
def test_the_error_is_known_and_leads_to_its_finding(line, tmp_path, torch_runner):
    script = tmp_path / "train.py"
    script.write_text(f"{HEAD}{line}\n")
    log = torch_runner.run(script).stderr
    diagnosis = diagnose(log.encode(), [str(script)], lambda version: torchlint.check_paths([script]))
    assert [found.code for found in diagnosis.findings] == [CRASHES[line]], log
    assert diagnosis.findings[0].rule in diagnosis.explanations[0].recognition.known.rules, log
