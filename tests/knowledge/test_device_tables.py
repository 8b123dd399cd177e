"""The tables behind the device rules, against real torch."""

import textwrap

import pytest
from torchlint.rules.devices.pure_calls import PURE_FUNCTIONS, PURE_METHODS, WITH_IN_PLACE_TWIN

import torchlint
from torchlint.knowledge.mixing import ON_ONE_DEVICE

OPERATORS = {"Add", "Sub", "Mult", "Div", "FloorDiv", "Mod", "Pow", "MatMult", "BitAnd", "BitOr", "BitXor"}


def test_every_name_in_the_tables_is_torchs(torch_runner, tmp_path):
    script = f"""
        import torch
        from torch import Tensor, nn
        from torch.nn import functional

        def missing(names, *homes):
            return [n for n in names if not any(hasattr(home, n.removeprefix("nn.")) for home in homes)]

        assert not missing({sorted(PURE_METHODS)}, Tensor)
        assert not missing({sorted(name + "_" for name in WITH_IN_PLACE_TWIN)}, Tensor)
        assert not missing({sorted(PURE_FUNCTIONS)}, torch, functional)
        homes = Tensor, torch, functional, nn, torch.linalg
        assert not missing({sorted(ON_ONE_DEVICE - OPERATORS - {"compare"})}, *homes)
    """
    path = tmp_path / "tables.py"
    path.write_text(textwrap.dedent(script))
    outcome = torch_runner.run(path)
    assert outcome.passed, outcome


MIXED = {
    "torch.min(x, c)", "torch.max(x, c)", "x.clamp(min=c)", "x.clip(max=c)", "torch.greater(x, c)",
    "torch.less(x, c)", "torch.greater_equal(x, c)", "torch.less_equal(x, c)", "torch.not_equal(x, c)",
    "x.logical_and_(c)", "x.logical_or_(c)", "torch.isin(x, c)", "torch.normal(x, c)",
    "F.group_norm(x, 2, c[0])", "F.instance_norm(x.expand(4, 4, 4), weight=c[0])", "F.prelu(x, c[0])",
    "F.bilinear(x, x, c.expand(4, 4, 4))", "F.embedding_bag(c.long(), x)",
    "F.multi_margin_loss(x, c[0].long())", "F.multilabel_margin_loss(x, c.long())",
    "F.multilabel_soft_margin_loss(x, c)", "torch.linalg.solve(x, c)",
    "torch.linalg.solve_triangular(x, c, upper=True)", "torch.cholesky_solve(x, c)",
    "torch.take(x, c.long())", "x.addmm_(x, c)",
}  # fmt: skip


def test_torch_refuses_these_mixes(torch_runner, tmp_path):
    """Its fake tensors, which `torch.compile` traces with, have a device and no data."""
    script = f"""
        import torch
        import torch.nn.functional as F
        from torch._subclasses import FakeTensorMode

        def is_refused(code):
            with FakeTensorMode():
                x, c = torch.ones(4, 4, device="meta"), torch.ones(4, 4)
                try:
                    eval(code)
                except RuntimeError as error:
                    return "device" in str(error)

        assert not is_refused("x + 1")
        accepted = [code for code in {sorted(MIXED)} if not is_refused(code)]
        assert not accepted, accepted
    """
    path = tmp_path / "mixes.py"
    path.write_text(textwrap.dedent(script))
    outcome = torch_runner.run(path)
    assert outcome.passed, outcome


@pytest.mark.parametrize("code", sorted(MIXED))
def test_tl103_reports_them(code):
    script = f"""
        import torch
        import torch.nn.functional as F

        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = torch.nn.Linear(4, 4)

            def forward(self, x):
                x, c = self.fc(x), torch.ones(4, 4)
                return {code}
    """
    assert "TL103" in {each.code for each in torchlint.check_source(textwrap.dedent(script).encode())}
