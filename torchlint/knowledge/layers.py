"""Kinds of `torch.nn` classes."""

from torchlint.knowledge.tables import read_groups

_GROUPS = read_groups("layers.tsv")

WITH_WEIGHTS = _GROUPS["weights"]
DROPOUTS = _GROUPS["dropout"]
BATCH_NORMS = _GROUPS["batch-norm"]
SEQUENCE_CONTAINERS = _GROUPS["sequence"]
MAPPING_CONTAINERS = _GROUPS["mapping"]
PARAMETER_CONTAINERS = _GROUPS["parameters"]
RETURNING_A_PAIR = _GROUPS["pair"]
RECURRENT = _GROUPS["recurrent"]
FASTER_WITHOUT_GRADIENTS = _GROUPS["fast-path"]

AFFINE_ARGUMENT = {
    **dict.fromkeys(("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"), (3, "affine")),
    **dict.fromkeys(("InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "GroupNorm"), (3, "affine")),
    **dict.fromkeys(("LayerNorm", "RMSNorm"), (2, "elementwise_affine")),
}
"""The position and name of the argument that decides whether a layer has parameters."""

DROPOUT_ARGUMENT = {
    **dict.fromkeys(DROPOUTS, (0, "p", 0.5)),
    **dict.fromkeys(("GRU", "LSTM"), (5, "dropout", 0.0)),
    **dict.fromkeys(("TransformerEncoderLayer", "TransformerDecoderLayer"), (3, "dropout", 0.1)),
    "RNN": (6, "dropout", 0.0),
    "MultiheadAttention": (2, "dropout", 0.0),
    "Transformer": (5, "dropout", 0.1),
}
"""The position, name and default of a layer's dropout rate."""

FUNCTIONAL_DROPOUTS = {
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d", "dropout3d"), True),
    **dict.fromkeys(("alpha_dropout", "feature_alpha_dropout"), False),
}
"""Functions of `torch.nn.functional`, each with its default for `training`."""

CALLED_ON_SUBMODULES = frozenset(
    {"_apply", "to", "cuda", "train", "eval", "extra_repr", "__repr__", "__str__"}
    | {"state_dict", "load_state_dict", "_load_from_state_dict"}
)
"""Methods whose override may run where the walk sees no call of it."""
