"""What a visitor is told about the value of an expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlint.model.core.grades import SEEN
from torchlint.model.core.values import Const, Value
from torchlint.shapes.dtypes import FLOATING
from torchlint.shapes.forms import Form


@dataclass(frozen=True)
class KnownValue:
    values: Sequence[Value]
    """All that it evaluated to, on any path. Empty if the walk never came to it."""
    form: Callable[[], Form | None] = lambda: None
    """Asked only on demand, since it takes another walk."""

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """Of a tensor in the default run. None for a size, or a rank, that is not known or that varies."""
        return (self.form() or Form()).numbers

    @property
    def dtype(self) -> str | None:
        """As torch names it, such as `float32`."""
        dtype = (self.form() or Form()).dtype
        return None if dtype in ("", FLOATING) else dtype

    @property
    def role(self) -> str | None:
        """`module`, `optimizer`, `tensor`, `scheduler`, `loader` and so on, if it has just one.

        It may also be `None` on some path, as a model that is built later is.
        """
        present = [value for value in self.values if not (isinstance(value, Const) and value.value is None)]
        roles = {_role_name(value) for value in present}
        return roles.pop() if len(roles) == 1 else None

    @property
    def is_seen(self) -> bool:
        """False if it is guessed from a name or from its use, or came from code out of sight."""
        return bool(self.values) and all(value.grade is SEEN for value in self.values)

    def equals(self, constant: object) -> bool:
        """Whether it is this number, string, bool or `None` on every path."""
        return bool(self.values) and all(
            isinstance(value, Const) and type(value.value) is type(constant) and value.value == constant
            for value in self.values
        )


def _role_name(value: Value) -> str | None:
    role = value.role
    if role is None or not getattr(role, "confirmed", True) or not getattr(role, "certain", True):
        return None
    return re.sub("(?<=.)(?=[A-Z])", "-", type(role).__name__).lower()
