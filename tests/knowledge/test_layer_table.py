"""What `knowledge/layers` says of torch's layers, against torch itself."""

import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from torchlint.knowledge import layers

LAYERS = {
    name: kind
    for name, kind in vars(nn).items()
    if inspect.isclass(kind) and issubclass(kind, nn.Module) and name not in ("Container", "NLLLoss2d")
}
# A wrapper holds only what it is given.
LEFT_OUT = {"DataParallel"}
ARGUMENTS = {
    "TransformerEncoder": lambda: (nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1),
    "TransformerDecoder": lambda: (nn.TransformerDecoderLayer(4, 2, 4), 1),
    "Transformer": lambda: (4, 2, 1, 1, 4),
    "AdaptiveLogSoftmaxWithLoss": lambda: (16, 4, [2]),
    "Unflatten": lambda: (0, (2, 2)),
    "FractionalMaxPool2d": lambda: (2, 2),
    "FractionalMaxPool3d": lambda: (2, 2),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), lambda: (4, 4, 2)),
}
ABSTRACT = {"RNNBase", "RNNCellBase"}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def build(name, **keywords):
    kind = LAYERS[name]
    if name in ARGUMENTS:
        return kind(*ARGUMENTS[name](), **keywords)
    parameters = inspect.signature(kind).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    return kind(*[4] * len(required), **keywords)


def signature(name):
    """The recurrent layers take `*args`, and state their arguments in an overload."""
    if name in layers.RECURRENT:
        found = list(inspect.signature(nn.RNNBase).parameters.values())[1:]
        return [*found[:3], None, *found[3:]] if name == "RNN" else found
    return list(inspect.signature(LAYERS[name]).parameters.values())


def test_the_layers_with_weights_are_exactly_those_listed():
    weighted = {name for name in LAYERS.keys() - LEFT_OUT - ABSTRACT if list(build(name).parameters())}
    assert weighted == layers.WITH_WEIGHTS & LAYERS.keys()


def test_batch_norms_and_dropouts_are_exactly_those_listed():
    def heirs(base):
        return {name for name, kind in LAYERS.items() if issubclass(kind, base)}

    lazy = {name for name in LAYERS if name.startswith("LazyBatchNorm")}
    assert heirs(nn.modules.batchnorm._BatchNorm) | lazy == layers.BATCH_NORMS
    assert heirs(nn.modules.dropout._DropoutNd) == layers.DROPOUTS
    assert heirs(nn.RNNBase) - ABSTRACT == layers.RECURRENT


@pytest.mark.parametrize("name", sorted(layers.AFFINE_ARGUMENT))
def test_the_affine_argument_decides_about_weights(name):
    position, keyword = layers.AFFINE_ARGUMENT[name]
    assert signature(name)[position].name == keyword
    assert list(build(name, **{keyword: True}).parameters())
    assert not list(build(name, **{keyword: False}).parameters())


@pytest.mark.parametrize("name", sorted(layers.DROPOUT_ARGUMENT))
def test_the_dropout_argument(name):
    position, keyword, default = layers.DROPOUT_ARGUMENT[name]
    parameter = signature(name)[position]
    assert (parameter.name, parameter.default) == (keyword, default)


def test_the_dropout_of_a_plain_rnn_follows_its_nonlinearity():
    assert nn.RNN(4, 4, 2, "tanh", True, False, 0.25).dropout == 0.25


@pytest.mark.parametrize("name", sorted(layers.FUNCTIONAL_DROPOUTS))
def test_the_default_of_functional_dropout(name):
    ones = torch.ones([64, 2, 2, 2, 2][: {"dropout1d": 3, "dropout3d": 5}.get(name, 4)])
    assert list(inspect.signature(getattr(F, name)).parameters)[1:3] == ["p", "training"]
    assert (not torch.equal(getattr(F, name)(ones), ones)) == layers.FUNCTIONAL_DROPOUTS[name]


@pytest.mark.parametrize("name", sorted(layers.RETURNING_A_PAIR))
def test_layers_that_return_a_pair(name):
    inputs = {
        "MultiheadAttention": [torch.ones(2, 4)] * 3,
        "AdaptiveLogSoftmaxWithLoss": [torch.ones(2, 16), torch.tensor([0, 1])],
    }
    result = build(name)(*inputs.get(name, [torch.ones(2, 4)]))
    assert isinstance(result, tuple)
    assert len(result) == 2


@pytest.mark.parametrize("name", sorted(layers.SEQUENCE_CONTAINERS | layers.MAPPING_CONTAINERS))
def test_containers_register_what_they_hold(name):
    container = build(name)
    item = nn.Parameter(torch.ones(1)) if name.startswith("Parameter") else nn.PReLU()
    if name in layers.MAPPING_CONTAINERS:
        container["key"] = item
    else:
        container.append(item)
    assert len(list(container.parameters())) == 1
