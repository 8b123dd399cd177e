"""Autograd's engine: the newest node runs first, and lets go of what it saved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from torchlint.memory.paper import Paper
from torchlint.memory.tensors import GRADIENTS, Fake, Gradients, Node, Strided, dense


class OpenLoopError(Exception):
    """The graph runs through a loop whose passes were not all seen."""

    def __init__(self, loop: Hashable) -> None:
        self.loop = loop


def backward(p: Paper, seeds: list[tuple[Fake, Fake]], keeps_graph: bool = False) -> None:
    """`seeds` has each root with its gradient. It is emptied, so that those are freed in their turn."""
    nodes, awaited = _graph(root.node for root, _ in seeds)
    if open_loops := {loop for node in nodes for loop in node.loops} - p.loops:
        raise OpenLoopError(open_loops.pop())
    flow = _Flow(p, awaited)
    while seeds:
        root, grad = seeds.pop()
        if root.node is not None:
            flow.send(root.node, root.slot, grad)
        del root, grad
    outer, p.grad_enabled = p.grad_enabled, False
    with p.unmixed():
        for node in nodes:
            flow.run(node, keeps_graph)
    p.grad_enabled = outer


def _graph(roots: Iterable[Node | None]) -> tuple[list[Node], Counter[Fake]]:
    pending = list(filter(None, roots))
    found, awaited = {node.number: node for node in pending}, Counter[Fake]()
    while pending:
        for target, _, _ in filter(None, pending.pop().inputs):
            if type(target) is Fake:
                awaited[target] += 1
            elif type(target) is Node and target.number not in found:
                found[target.number] = target
                pending.append(target)
    return [found[number] for number in sorted(found, reverse=True)], awaited


class _Flow:
    def __init__(self, p: Paper, awaited: Counter[Fake]) -> None:
        self.p, self.awaited = p, awaited
        self.taken: set[int] = set()
        """The storages that leaves have. An addition hands the same one to both its inputs."""
        self.waiting: dict[Hashable, Gradients] = {}

    def run(self, node: Node, keeps_graph: bool) -> None:
        given = self.waiting.pop(node.number, None)
        made: Gradients = list(node.derive(given)) if given else [None] * len(node.inputs)
        del given
        for at, edge in enumerate(node.inputs):
            made[at] = self._fitted(made[at], edge[2]) if edge else None
        if not keeps_graph:
            node.saved.clear()
        for edge in node.inputs:
            if edge is not None:
                self.send(edge[0], edge[1], made[0])
            del made[0]
        for target, _, _ in filter(None, node.inputs):
            if type(target) is Fake:
                self._arrive(target)

    def _fitted(self, grad: Fake | None, wanted: Strided) -> Fake | None:
        """Summed over the axes that were broadcast, and cast back."""
        if grad is None or (grad.shape, grad.dtype) == (wanted.shape, wanted.dtype):
            return grad
        order = grad.layout.order if grad.shape == wanted.shape else None
        return self.p.new(dense(wanted.shape, wanted.dtype, order))

    def send(self, target: Node | Fake, slot: int, grad: Fake | None) -> None:
        if grad is None:
            return
        key, count = (target.number, target.results) if isinstance(target, Node) else (target, 1)
        held = self.waiting.setdefault(key, [None] * count)
        old = held[slot]
        held[slot] = (
            grad
            if old is None
            else self.p.new(dense(old.shape, old.dtype, old.layout.order), old.storage.part)
        )

    def _arrive(self, leaf: Fake) -> None:
        self.awaited[leaf] -= 1
        grad = None if self.awaited[leaf] else self.waiting.pop(leaf, [None])[0]
        if grad is None or leaf.grad is not None:
            return
        if grad.storage.size != leaf.layout.bytes or id(grad.storage) in self.taken:
            grad = self.p.new(leaf.layout)
        grad.storage.become(GRADIENTS, leaf.layout.bytes // self.p.shards.get(leaf, 1))
        leaf.grad = grad
        self.taken.add(id(grad.storage))
