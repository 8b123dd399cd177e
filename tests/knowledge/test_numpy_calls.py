"""Each of NumPy's functions in the table raises for a live tensor, as TL104 says."""

import operator

import pytest

from torchlint.knowledge.tables import read_groups

numpy, torch = pytest.importorskip("numpy"), pytest.importorskip("torch")
GROUPS = read_groups("numpy_calls.tsv")
MORE = {
    "clip": (0, 1),
    "dot": ([1, 1],),
    "percentile": (50,),
    "expand_dims": (0,),
    "reshape": (-1,),
    "allclose": (0,),
}


@pytest.mark.parametrize("name", sorted(GROUPS["any"] | GROUPS["lists"]))
def test_it_raises(name):
    live = torch.ones(2, 2, requires_grad=True)
    for given in [[live, live], *([live] if name in GROUPS["any"] else [])]:
        with pytest.raises(RuntimeError, match="requires grad"):
            operator.attrgetter(name)(numpy)(given, *MORE.get(name, ()))
