"""Kinds of tensor methods and functions."""

from torchlint.knowledge.tables import read_groups

_GROUPS = read_groups("tensor_api.tsv")

FACTORIES = _GROUPS["factory"]
LIKE_FACTORIES = _GROUPS["like"]
ONLY_ON_TENSORS = _GROUPS["only-tensor"]
GIVING_PYTHON_VALUES = _GROUPS["python"]
GIVING_NO_TENSOR = _GROUPS["no-tensor"]
PERMUTING = _GROUPS["permuting"]
RESHAPING = _GROUPS["reshaping"]
RESULT_DTYPES = {name: dtype for dtype in ("int", "bool", "byte", "float") for name in _GROUPS[dtype]}
FOLDING = _GROUPS["folding"]
COMPACTING = _GROUPS["compacting"]
PACKING = _GROUPS["packing"]
JOINING = _GROUPS["joining"]
RELAYING = _GROUPS["relaying"]
GIVING_A_PAIR = _GROUPS["pair"]
GIVING_A_PAIR_WITH_DIM = _GROUPS["pair-with-dim"]
ASKING_FOR_A_TUPLE = _GROUPS["asks-for-tuple"]
NOT_WRITING = _GROUPS["not-writing"]
MAY_NOT_COPY = _GROUPS["may-not-copy"]
TELLING_NOTHING_OF_GRAPHS = _GROUPS["blind"]
GRAPH_SENSITIVE = _GROUPS["graph-sensitive"]
