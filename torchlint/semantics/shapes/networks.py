"""torchvision's classifiers: pictures in, features to a head that the script may replace."""

from __future__ import annotations

from typing import Any, NamedTuple

from torchlint.interp import attributes, calls, names
from torchlint.model.core.values import Call, Const, Object, Value
from torchlint.model.torch.shapes import Shaped, Step
from torchlint.semantics.shapes import steps
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes import pictures
from torchlint.shapes.dtypes import FLOATING
from torchlint.shapes.forms import Form, need_rank, need_size, tensor
from torchlint.shapes.sizes import symbol

PLAIN_OPTIONS = {"pretrained", "weights", "progress", "num_classes"}
CLASSES = 1000


class Classifier(NamedTuple):
    head: str
    features: int
    classes: Value


def describe(ledger: Ledger, made: Object, call: Call) -> None:
    name = call.name.rpartition(".")[2]
    head = pictures.classifier_head(name)
    if head is None or head[1] is None or call.open_keywords or not PLAIN_OPTIONS.issuperset(call.keywords):
        return
    network = Classifier(head[0], head[1], call.keywords.get("num_classes") or Const(CLASSES))
    ledger.note(made, Shaped(network), call.site)
    if pictures.has_one_last_layer(name):
        attributes.put(ledger.m, made, network.head, _last_layer(ledger, network, call), call.node)


def _last_layer(ledger: Ledger, network: Classifier, call: Call) -> Value:
    linear = names.external(ledger.m, "torch.nn.Linear")
    return calls.invoke(ledger.m, linear, call.with_args([Const(network.features), network.classes], {}))


def note_access(ledger: Ledger, holder: Object, name: str, is_write: bool) -> None:
    """Any part that the script reaches into may be changed."""
    known = ledger.known.get(holder)
    is_network = known is not None and type(known.form) is Classifier
    if known and is_network and name != "training" and not (is_write and name == known.form.head):
        ledger.forget(holder)


def call_network(ledger: Ledger, callee: Object, call: Call) -> Value | None:
    network = ledger.form_of(callee)
    if type(network) is not Classifier or len(call.args) != 1 or callee.call is None:
        return None

    def trunk(args: list[Any], keywords: dict[str, Any]) -> Form:
        x = tensor(args[0]) if type(args[0]) is Form else Form()
        if x.shape is not None and len(x.shape) == 3:
            return Form()  # some take one picture alone, up to their head
        need_rank(x, 4)
        need_size(x, x.shape[1] if x.shape else None, 3, "channels")
        return Form((x.shape[0] if x.shape else x.first or symbol(), network.features), FLOATING)

    step = Step(f"`{callee.call.name.rpartition('.')[2]}`", callee.call, call.site)
    features = steps.run(ledger, "network", step, call.args, {}, trunk)
    head = attributes.stored(ledger.m, callee, network.head, call.node) or _last_layer(
        ledger, network, callee.call
    )
    return features and calls.invoke(ledger.m, head, call.with_args([features], {}))
