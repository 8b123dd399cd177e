"""The table of Python's own functions whose effect the walk knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.model.core.values import Call, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

Handler = Callable[["Machine", Call], Value | None]
FUNCTIONS: dict[str, Handler] = {}


def function(*names: str) -> Callable[[Handler], Handler]:
    """A name without a dot is a builtin's."""

    def register(handler: Handler) -> Handler:
        FUNCTIONS.update({name if "." in name else f"builtins.{name}": handler for name in names})
        return handler

    return register
