"""Unseen callees that are known to leave their arguments as they are."""

from torchlint.knowledge.tables import read_groups

_GROUPS = read_groups("harmless.tsv")
_ACTING = tuple(_GROUPS["acting"])
_CALLING = tuple(_GROUPS["calling"])

HARMLESS_PACKAGES = _GROUPS["package"]
HARMLESS_METHODS = _GROUPS["method"]
OTHER_FRAMEWORKS = _GROUPS["other"]


def is_harmless(dotted: str) -> bool:
    return dotted.partition(".")[0] in HARMLESS_PACKAGES and not dotted.startswith(_ACTING)


def runs_functions(dotted: str) -> bool:
    return dotted.startswith(_CALLING)


def only_calls_modules(dotted: str) -> bool:
    return dotted.startswith("torch.utils.checkpoint.")
