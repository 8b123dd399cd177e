"""Which operations refuse tensors from different devices."""

from torchlint.knowledge.tables import read_groups

_GROUPS = read_groups("mixing.tsv")

TAKING_CPU_SCALARS = _GROUPS["scalars"]
ON_ONE_DEVICE = _GROUPS["scalars"] | _GROUPS["strict"]
FOLLOWING_THE_FIRST = _GROUPS["first"]
STRICT = ON_ONE_DEVICE - TAKING_CPU_SCALARS
