"""The functions of this package by name. Each takes what torch's does, with a `Form` for each tensor."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from torchlint.shapes.forms import Form, UnknownError

Rule = Callable[..., Any]
RuleT = TypeVar("RuleT", bound=Rule)

FAMILIES = (
    "pointwise", "reductions", "views", "joining", "indexing", "products", "spatial", "norms", "losses",
    "factories", "arrays", "einops_patterns", "layers", "sequence_layers", "distributions", "pictures",
    "linear_algebra", "statistics",
)  # fmt: skip
_RULES: dict[str, Rule] = {}
_KEEPING_THE_DTYPE: set[str] = set()
_PACKAGES = ("torch", "torch.nn.functional", "torch.special")
_MISFIT = re.compile(r"\(\) (missing|takes|got) ")
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


def describes(names: str, prefix: str = "", keeps_dtype: bool = False) -> Callable[[RuleT], RuleT]:
    """A bare name is a method, or a function of `torch` or `torch.nn.functional`.

    With `keeps_dtype`, that of the first argument is the result's even where its shape cannot be told.
    """

    def register(rule: RuleT) -> RuleT:
        for name in names.split():
            _RULES[prefix + name] = rule
            if keeps_dtype:
                _KEEPING_THE_DTYPE.add(prefix + name)
        return rule

    return register


@cache
def described() -> Mapping[str, Rule]:
    for family in FAMILIES:
        importlib.import_module(f"{__package__}.{family}")
    return _RULES


def name_of_function(dotted: str) -> str:
    """That of the rule for a function, or nothing."""
    package, _, name = dotted.rpartition(".")
    if dotted in described():
        return dotted
    return name if package in _PACKAGES and name in described() and name[0].islower() else ""


def apply(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """A `Form`, a size, a tuple of these, or None for unknown. Raises `MismatchError` where torch would."""
    rule = described().get(name)
    if rule is None:
        return None
    keywords = {_SPELLINGS.get(key, key): value for key, value in keywords.items()}
    if not args and "input" in keywords:
        args = [keywords.pop("input")]
    try:
        return rule(*args, **keywords)
    except UnknownError:
        first = args[0] if args and name in _KEEPING_THE_DTYPE else None
        return Form(None, first.dtype, is_array=first.is_array) if type(first) is Form else None
    except TypeError as error:
        if not _MISFIT.search(str(error)):
            raise
        return None  # arguments that the rule does not know
