"""What the handlers share during one walk."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Set
from typing import Any

from torchlint.interp.machine import Machine
from torchlint.knowledge.versions import TorchVersion
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.torch.roles import ModuleCalled


class TorchState:
    tries_other_settings = True
    """What the project holds beside the defaults may be chosen too."""

    def __init__(self, m: Machine, target: TorchVersion) -> None:
        self.m = m
        self.target = target
        self.grad_enabled: Guard = TRUE
        self.forward: ModuleCalled | None = None
        """The innermost call of a module that is in progress."""
        self.forwards_with_grad: set[ast.AST] = set()
        self.hooks_entered: set[ast.AST] = set()
        self.in_hook = False
        """A framework is running one of a module's steps."""
        self.mixes_formats = False
        """The program has named `channels_last`."""
        self.memo: dict[Hashable, Any] = {}
        """For what a handler wants to keep during one analysis."""

    def flags_in_use(self) -> Set[str]:
        """An option that has one of these is not taken to keep its default."""
        return self.m.imports.flags_in_use() if self.tries_other_settings else frozenset()
