"""The projects of wiring.md: silent as they stand, and reported without each of their cures."""

import re

import pytest

from tests.support import cures
from tests.support.paths import ROOT

_BLOCK = re.compile(r"(?ms)^```\w+(?: file=(\S+))?\n(.*?)^```")


def _projects():
    _, *sections = re.split(r"(?m)^## ", (ROOT / "tests/interp/wiring.md").read_text(encoding="utf-8"))
    common, *cases = (
        (section.partition("\n")[0], {name or "train.py": text for name, text in _BLOCK.findall(section)})
        for section in sections
    )
    return {title: common[1] | files for title, files in cases}


PROJECTS = _projects()


@pytest.mark.parametrize("files", PROJECTS.values(), ids=[re.sub(r"\W+", "_", title) for title in PROJECTS])
def test_project(files, tmp_path):
    assert cures.codes(tmp_path, files) == []
    assert cures.cures_in(files)
    for code in cures.cures_in(files):
        assert code in cures.codes(tmp_path, cures.without(code, files))


HELPER = """\
from torch.utils.data import DataLoader, DistributedSampler
def make_loader(rows, dist=False):
    return DataLoader(rows, sampler=DistributedSampler(rows) if dist else None)
"""
SCRIPT = """\
import torch, data, vendor
{}
loader = data.make_loader(rows, **vendor.read_config().loader)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(9):
    for x in loader:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize(("start", "codes"), [("", []), ("vendor.init_dist()", ["TL704"])])
def test_an_optional_sampler_counts_where_the_script_knows_of_several_processes(start, codes, tmp_path):
    (tmp_path / "data.py").write_text(HELPER)
    (tmp_path / "train.py").write_text(SCRIPT.format(start))
    assert cures.codes(tmp_path, {}) == codes
