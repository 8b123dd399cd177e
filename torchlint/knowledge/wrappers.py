"""The attributes that `DataParallel` and `DistributedDataParallel` have themselves."""

from torchlint.knowledge.tables import read_groups

_GROUPS = read_groups("wrappers.tsv")

DATA_PARALLEL, DISTRIBUTED = "DataParallel", "DistributedDataParallel"
MODULE_MEMBERS = _GROUPS["module"]
ATTRIBUTES = {wrapper: MODULE_MEMBERS | _GROUPS[wrapper] for wrapper in (DATA_PARALLEL, DISTRIBUTED)}

COMPILED = "OptimizedModule"
"""What `torch.compile` makes of a module. It passes attributes through."""

PREPARED = "prepared"
"""What Accelerate gives back: the model itself in one process, and `DistributedDataParallel` in several."""

HOLDS_AS = {DATA_PARALLEL: "module", DISTRIBUTED: "module", PREPARED: "module", COMPILED: "_orig_mod"}
"""The attribute that holds the inner module, which is also the prefix of the state dict's keys."""
