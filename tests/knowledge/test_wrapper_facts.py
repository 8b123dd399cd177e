"""What the rules on `DataParallel` take for granted, checked against torch's own code."""

import textwrap

import pytest

from torchlint.knowledge.wrappers import ATTRIBUTES

# Only the copies between GPUs are replaced: scattering, replicating and gathering are torch's.
TWO_DEVICES = """
import sys
from types import SimpleNamespace
import torch
from torch import nn

transfers = sys.modules["torch.nn.parallel.scatter_gather"]
transfers.Scatter = SimpleNamespace(apply=lambda devices, _, dim, x: x.chunk(len(devices), dim))
transfers.Gather = SimpleNamespace(apply=lambda device, dim, *parts: torch.cat(parts, dim))
sys.modules["torch.nn.parallel.replicate"]._broadcast_coalesced_reshape = (
    lambda tensors, devices, detach=False: [[t.clone() for t in tensors] for _ in devices]
)

class TwoDevices(nn.DataParallel):
    def __init__(self, module):
        super().__init__(module)
        self.device_ids, self.dim, self.output_device = [0, 1], 0, 0
        self.src_device_obj = torch.device("cpu")

    def parallel_apply(self, replicas, inputs, kwargs):
        return [replica(*args, **named) for replica, args, named in zip(replicas, inputs, kwargs)]

def wrap(forward):
    return TwoDevices(type("Net", (nn.Linear,), {"forward": forward})(2, 2))
"""

FACTS = {
    "a keyword reaches a replica that has no input": (
        "wrap(lambda self, x, rounds=1: x)(torch.ones(1, 2), rounds=3)",
        "missing 1 required positional argument",
    ),
    "a setting by position, or beside a tensor keyword, does not": (
        """
        model = wrap(lambda self, x, rounds=1, mask=None: x)
        model(torch.ones(1, 2), 3)
        model(torch.ones(1, 2), rounds=3, mask=torch.ones(1))
        """,
        "",
    ),
    "an empty dict is shared, and another is copied": (
        """
        model = wrap(lambda self, x, notes: notes.update(rows=x) or x)
        empty, filled = {}, {"step": 1}
        model(torch.ones(4, 2), empty)
        model(torch.ones(4, 2), filled)
        assert len(empty["rows"]) == 2 and "rows" not in filled
        """,
        "",
    ),
    "a hidden state is split by layers": (
        "TwoDevices(nn.GRU(2, 3, 2, batch_first=True))(torch.ones(4, 5, 2), torch.ones(2, 4, 3))",
        "Expected hidden size",
    ),
    "an attribute set in forward is lost": (
        """
        model = wrap(lambda self, x: setattr(self, "last", x) or x)
        model(torch.ones(4, 2))
        model.module.last
        """,
        "has no attribute 'last'",
    ),
    "a replica has no parameters": (
        "wrap(lambda self, x: next(self.parameters()))(torch.ones(4, 2))",
        "StopIteration",
    ),
    "plain attributes are the original's": (
        """
        def forward(self, x):
            assert self is not model.module and self.weight is not model.module.weight
            assert self.describe.__self__ is model.module and self.listed[0] is model.module.weight
            return x

        model = wrap(forward)
        model.module.describe, model.module.listed = model.module.extra_repr, [model.module.weight]
        model(torch.ones(4, 2))
        """,
        "",
    ),
}


@pytest.mark.parametrize("fact", FACTS)
def test_data_parallel_on_two_devices(fact, torch_runner, tmp_path):
    code, error = FACTS[fact]
    script = tmp_path / "fact.py"
    script.write_text(TWO_DEVICES + textwrap.dedent(code))
    outcome = torch_runner.run(script)
    assert outcome.passed == (not error), outcome.error
    assert error in outcome.error


def test_the_table_has_every_public_attribute_of_the_wrappers(torch_runner, tmp_path):
    script = tmp_path / "attributes.py"
    script.write_text(
        "import torch\n"
        "torch.distributed.init_process_group('gloo')\n"
        f"for name, known in {ATTRIBUTES!r}.items():\n"
        "    wrapper = getattr(torch.nn.parallel, name)(torch.nn.Linear(1, 1))\n"
        "    missing = {n for n in dir(wrapper) if n[0] != '_'} - known\n"
        "    assert not missing, missing\n"
    )
    outcome = torch_runner.run(script, ranks=1)
    assert outcome.passed, outcome.error
