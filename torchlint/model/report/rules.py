"""A rule's identity, and the decorator that declares one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.model.report.diagnostics import Level

if TYPE_CHECKING:
    from torchlint.model.core.trace import Trace
    from torchlint.model.report.findings import Finding

    Check = Callable[[Trace], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    level: Level
    check: Check
    yields_to: str = ""
    """The code of a rule that says it better, where both report one place."""


def rule(code: str, name: str, level: Level, yields_to: str = "") -> Callable[[Check], Rule]:
    """Declare the `check` function of `rules/<code>_<name>.py`."""
    return lambda check: Rule(code, name, level, check, yields_to)
