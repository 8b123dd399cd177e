"""What training frameworks do on a script's behalf, and where models come from."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from torchlint.knowledge import guesses
from torchlint.knowledge.tables import read_rows


class Behaviour(NamedTuple):
    effect: str
    detail: str


def _read() -> dict[str, dict[tuple[str, str], Behaviour]]:
    forms: dict[str, dict[tuple[str, str], Behaviour]] = {}
    for form, owners, names, *rest in read_rows("frameworks.tsv"):
        behaviour = Behaviour(*[*rest, "", ""][:2])
        keys = [(owner, name) for owner in owners.split() for name in names.split()]
        forms.setdefault(form, {}).update(dict.fromkeys(keys, behaviour))
    return forms


_FORMS = _read()

TYPICAL_NETWORK = "resnet50"
"""It stands for torchvision's or timm's networks where the user may name any."""
FUNCTIONS = {f"{package}.{name}": behaviour for (package, name), behaviour in _FORMS["function"].items()}
METHODS = _FORMS["method"]
HOOKS = _FORMS["hook"]
"""Both by the kind of object and the method's name."""

MODELS = _FORMS["model"]
"""By top-level package and last name."""
MODEL_CLASS = re.compile(
    r"Model(For\w+|WithLMHead|WithProjection)?$|[a-z\d]For[A-Z]|^Autoencoder|^EfficientNet$"
)
_MODEL_ZOOS = ("timm.models.", "torchvision.models.")

KIND_BY_NAME = {name: kind for kind, name in _FORMS["name"]}
"""Variables and annotations that say what an unknown object is."""

KIND_BY_BASE = {name: kind for kind, name in _FORMS["base"]}

RUNNERS = tuple(name for _, name in _FORMS["runner"])
"""How the name of an unknown object ends if its `backward(loss)` is a framework's."""

ANY_FAMILY = "any"
FAMILIES = {start: "" if kind == "unknown" else kind for kind, start in _FORMS["family"]}
"""What a family of pretrained models has that follows the mode, by how its names begin."""

PACKAGES = frozenset(name.partition(".")[0] for name in FUNCTIONS) | {package for package, _ in MODELS}


def network_kind(package: str, name: str) -> str:
    """`batch-norm` or `dropout` for a well-known network that has such layers, else nothing."""
    for (owner, pattern), behaviour in _FORMS["network"].items():
        if owner == package and fnmatchcase(name, pattern):
            return "" if behaviour.effect == "unknown" else behaviour.effect
    return ""


@lru_cache(maxsize=4096)
def is_foreign(dotted: str) -> bool:
    """Whether it is a class, or a method of one, that a torch library offers for another framework."""
    package, *parts = dotted.split(".")
    patterns = (pattern for owner, pattern in _FORMS["foreign"] if owner == package)
    return any(fnmatchcase(part, pattern) for pattern in patterns for part in parts)


def is_model_class(dotted: str) -> bool:
    """Whether a library's class, which we cannot read, is taken to be a module."""
    has_a_head = dotted.startswith("transformers.") and MODEL_CLASS.search(dotted) and not is_foreign(dotted)
    return guesses.MODULE_CLASS.fits(dotted) or dotted.startswith(_MODEL_ZOOS) or bool(has_a_head)
