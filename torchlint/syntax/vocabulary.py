"""Words by which a text can be passed over without a closer look."""

import re

MENTIONS_SYS_PATH = ("sys.path", "from sys ", "import sys as", "addsitedir")
"""A file that holds none of these leaves `sys.path` alone."""

# Parts of names, in any case. A rule that can fire without an import needs one of its words here.
_WORDS = (
    *("torch", "tensor", "cuda", "gpu", "device", "nn.", "variable", "volatile", "async"),
    *("optim", "param", "grad", "backward", "forward", "step", "schedul", "scaler", "loss", "criterion"),
    *("model", "net", "module", "state_dict", "checkpoint", "ckpt", "loader", "sampler", "epoch", "batch"),
    *("train", "eval", "detach", "inplace", "softmax", "sigmoid", "relu", "dropout", "parallel", "dist."),
    *("lightning", "accelerat", "fabric", "deepspeed", "transformers", "timm", "apex"),
    *(".to(", ".cpu(", ".numpy(", ".item(", ".data[", "_("),
)
_OTHER_FRAMEWORKS = "chainer|jittor|megengine|mindspore|mxnet|oneflow|paddle|tinygrad"


def is_for_another_framework(text: str) -> bool:
    """These have `backward`, `step` and `numpy` too, with other rules."""
    if "import torch" in text or "from torch" in text or "torch." in text:
        return False
    return re.search(rf"(?m)^[ \t]*(?:import|from) (?:{_OTHER_FRAMEWORKS})\b", text) is not None


def speaks_of_torch(text: str) -> bool:
    """Errs towards yes, since a no skips the analysis."""
    if "torch" in text:
        return True
    lowered = text.lower().replace("__(", "")  # `add_(` is in place, but `__init__(` says nothing
    return any(word in lowered for word in _WORDS)
