"""Whose gradients an event is about. Each question has three answers: True, False, and None for unsure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import Role
from torchlint.model.torch.optimizers import Clipped, Held, Optimizer
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.tensors import Backward


@dataclass
class Weights:
    """Some parameters: whole modules and single tensors. Unless `complete`, there may be more."""

    modules: set[Module] = field(default_factory=set)
    tensors: set[Tensor] = field(default_factory=set)
    complete: bool = True
    partial: bool = False
    """Only some of the modules' parameters."""

    def add(self, tensor: Tensor) -> None:
        if tensor.stands_for is not None:
            self.add_module(tensor.stands_for)
        elif tensor.module is not None and tensor.module.stands_for is not None:
            self.add_module(tensor.module)  # `layer.weight`, for each layer of `modules()`
            self.partial = True
        else:
            self.tensors.add(tensor)

    def add_module(self, module: Module) -> None:
        self.modules.add((module.stands_for or module).unwrapped())

    def has(self, role: Role, at: int | None = None) -> bool:
        if role in self.tensors:
            return True
        module = role.stands_for or role.module if isinstance(role, Tensor) else role
        return isinstance(module, Module) and not self.modules.isdisjoint(module.unwrapped().lineage(at))

    def meets(self, other: Weights) -> bool | None:
        """Whether the two share a parameter."""
        if any(map(self.has, other.members())) or any(map(other.has, self.members())):
            return None if self.partial and other.partial else True
        return False if self._is_settled(other) else None

    def members(self) -> list[Role]:
        return [*self.modules, *self.tensors]

    def _is_settled(self, other: Weights) -> bool:
        """Two things that came from elsewhere may be one, or one may hold the other."""
        if not (self.complete and other.complete):
            return False
        return all(map(_made_here, self.members())) and all(map(_made_here, other.members()))


def _made_here(role: Role) -> bool:
    if isinstance(role, Tensor):
        return role.site is not None if role.module is None else _made_here(role.module)
    return isinstance(role, Module) and role.lineage()[-1].built is not None


def weights_of(subject: Role | Clipped | Backward) -> Weights:
    if isinstance(subject, Optimizer):
        return weights_held(subject.held, subject.complete)
    if isinstance(subject, Clipped):
        return weights_held(subject.held, True)
    if isinstance(subject, Backward):
        return _reached(subject)
    weights = Weights()
    if isinstance(subject, Tensor):
        weights.add(subject)
    elif isinstance(subject, Module):
        weights.add_module(subject)
    return weights


def _reached(backward: Backward) -> Weights:
    weights = Weights(complete=bool(backward.roots))
    operands = list(backward.roots)
    for operation, guard in backward.reached.items():
        if guard is not FALSE and operation.differentiable:
            operands += operation.operands
            weights.complete &= not operation.opaque
            if operation.opaque and operation.module is not None:
                weights.add_module(operation.module)
    for operand in operands:
        tensor = operand.tensor
        if operand.lacks_grad is TRUE:
            continue
        if tensor.is_leaf or tensor.is_parameter:
            weights.add(tensor)
        elif tensor.origin is None and not tensor.is_data:
            weights.complete = False
    return weights


def weights_held(held: Iterable[Held], complete: bool) -> Weights:
    weights = Weights(complete=complete)
    for one in held:
        weights.add(one.tensor)
        weights.partial |= one.partial
    weights.complete &= bool(weights.members())
    return weights
