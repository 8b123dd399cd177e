"""`Normal` and `Categorical`, as their methods spell them out. The first argument is the `Built` one."""

from __future__ import annotations

from typing import Any

from torchlint.memory.paper import Op, behaves
from torchlint.memory.tensors import Fake
from torchlint.shapes.forms import UnknownError


@behaves("sample")
def _sample(op: Op) -> Fake:
    return op.p.new(op.layout)


@behaves("rsample log_prob entropy")
def _computed(op: Op) -> Any:
    built = op.keywords.get("distribution")
    if built is None or built.name not in ("Normal", "Categorical"):
        raise UnknownError
    if built.name == "Normal":
        return _normal(op, built.get(0, "loc"), built.get(1, "scale"))
    p, logits = op.p, built.get(1, "logits")
    logits = (
        p("log", built.get(0, "probs"))
        if logits is None
        else p("Sub", logits, p("logsumexp", logits, -1, True))
    )
    if op.name == "entropy":
        return p("sum", p("Mult", p("clamp", logits, 0), p("softmax", logits, -1)), -1)
    return p.kernel(op.layout, [logits], [logits], logits.layout.bytes)


def _normal(op: Op, centre: Any, scale: Any) -> Any:
    p = op.p
    scale = scale if type(scale) is Fake else p("torch.zeros", ())
    if op.name == "rsample":
        return p("Add", p("Mult", p.new(op.layout), scale), centre)
    if op.name == "entropy":
        return p("Add", p("log", scale), p.new(op.layout))
    squares = p("neg", p("Pow", p("Sub", op.get(1, "value"), centre), 2))
    return p("Sub", p("Div", squares, p("Mult", p("Pow", scale, 2), 2)), p("log", scale))
