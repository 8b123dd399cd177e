"""A model that is switched by another way to it is not reported, even if the walk cannot follow that way."""

import pytest

import torchlint

SCRIPT = """\
import argparse, contextlib, copy, dataclasses, functools, itertools, random, weakref
import torch
from torch import nn

def load():
    made = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    made.load_state_dict(torch.load("net.pt", map_location="cpu"))
    return made

{setup}
{switch}
with torch.no_grad():
    print({model}(torch.ones(4)))
"""
HOLDER = "class Holder{}:\n    def __init__(self):\n        self.net = load()\n{}\nheld = Holder()"
WAYS = {
    "a function with a cache": (
        "@functools.lru_cache\ndef get():\n    return load()",
        "get().eval()",
        "get()",
    ),
    "a cached property": (
        "class Holder:\n    @functools.cached_property\n    def net(self):\n        return load()\n"
        "held = Holder()",
        "held.net.eval()",
        "held.net",
    ),
    "an attribute of a function": (
        "def get():\n    if not hasattr(get, 'net'):\n        get.net = load()\n    return get.net",
        "get().eval()",
        "get()",
    ),
    "the setter of a property": (
        HOLDER.format(
            "",
            "    @property\n    def learns(self):\n        return self.net.training\n"
            "    @learns.setter\n    def learns(self, on):\n        self.net.train(on)",
        ),
        "held.learns = False",
        "held.net",
    ),
    "a wrapper that hands on": (
        HOLDER.format("", "    def __getattr__(self, name):\n        return getattr(self.net, name)"),
        "held.eval()",
        "held.net",
    ),
    "all attributes": (
        HOLDER.format("", ""),
        "for each in vars(held).values():\n    if isinstance(each, nn.Module):\n        each.eval()",
        "held.net",
    ),
    "the names of all attributes but some": (
        HOLDER.format("", ""),
        "for name in [each for each in dir(held) if each not in ('policy', 'critic')]:\n"
        "    if isinstance(part := getattr(held, name), nn.Module):\n        part.eval()",
        "held.net",
    ),
    "a shallow copy": (HOLDER.format("", ""), "copy.copy(held).net.eval()", "held.net"),
    "a subclass of dict": (
        "class Nets(dict):\n    pass\nnets, net = Nets(), load()\nnets['a'] = net",
        "for each in nets.values():\n    each.eval()",
        "net",
    ),
    "a product": ("net = load()", "for each, _ in itertools.product([net], 'ab'):\n    each.eval()", "net"),
    "a union of dicts": ("net = load()", "for each in ({'a': net} | {}).values():\n    each.eval()", "net"),
    "a part by its name": ("net = load()", "net.get_submodule('1').eval()", "net"),
    "a rate of zero": (
        "net = load()",
        "for layer in net.modules():\n    if isinstance(layer, nn.Dropout):\n        layer.p = 0.0",
        "net",
    ),
    "a context on a stack": (
        "@contextlib.contextmanager\ndef asleep(net):\n    net.eval()\n    yield\nnet = load()",
        "contextlib.ExitStack().enter_context(asleep(net))",
        "net",
    ),
    "one of several patterns": (
        "net = load()",
        "match 'test':\n    case 'val' | 'test':\n        net.eval()",
        "net",
    ),
    "a pattern of a sequence": (
        "net = load()",
        "match net, 'test':\n    case m, 'fit':\n        pass\n    case m, 'test':\n        m.eval()",
        "net",
    ),
    "a weak reference": ("net = load()\nweak = weakref.ref(net)", "weak().eval()", "net"),
    "code in a string": ("net0 = load()", "exec(f'net{random.choice([0])}.eval()')", "net0"),
    "a method that is patched into the class": (
        HOLDER.format("", "    def rest(self):\n        pass")
        + "\nHolder.rest = lambda self: self.net.eval()",
        "held.rest()",
        "held.net",
    ),
    "an own __setattr__": (
        HOLDER.format(
            "",
            "    def __setattr__(self, name, value):\n        super().__setattr__(name, value)\n"
            "        if name == 'learns':\n            self.net.train(value)",
        ),
        "held.learns = False",
        "held.net",
    ),
    "a descriptor": (
        "class Switch:\n    def __set__(self, owner, on):\n        owner.net.train(on)\n"
        + HOLDER.format("", "    learns = Switch()"),
        "held.learns = False",
        "held.net",
    ),
    "a metaclass": (
        "class Meta(type):\n    def __call__(cls, net):\n        net.eval()\n"
        "class Asleep(metaclass=Meta):\n    pass\nnet = load()",
        "Asleep(net)",
        "net",
    ),
    "a function that dispatches by class": (
        "@functools.singledispatch\ndef rest(x):\n    pass\n"
        "@rest.register\ndef _(x: nn.Module):\n    x.eval()\nnet = load()",
        "rest(net)",
        "net",
    ),
    "a library's callbacks": (
        "import vendor\nnet = load()\ncallbacks = vendor.Callbacks(net)\nnet.train()\n"
        "net(torch.ones(4)).sum().backward()",
        "callbacks.on_validation_start()",
        "net",
    ),
    "a switch that is handed over": (
        "import vendor\nnet = load()",
        "vendor.subscribe(net.eval)\nnet.train()\nnet(torch.ones(4)).sum().backward()\nvendor.fire()",
        "net",
    ),
    "a hook": (
        "net = load()",
        "net.register_forward_pre_hook(lambda net, _: net.train(torch.is_grad_enabled()) and None)",
        "net",
    ),
}


def reports(setup, switch, model, tmp_path):
    script = SCRIPT.format(setup=setup, switch=switch, model=model)
    found = torchlint.check_source(script.encode(), path=str(tmp_path / "predict.py"))
    return "TL506" in {each.code for each in found}


@pytest.mark.parametrize(("setup", "switch", "model"), WAYS.values(), ids=WAYS)
def test_the_switch_counts(setup, switch, model, tmp_path):
    assert reports(setup, "", model, tmp_path)
    assert not reports(setup, switch, model, tmp_path)


@pytest.mark.parametrize(
    "switch", ["copy.deepcopy(held.net).eval()", "held.teacher.eval()", "vendor.build().eval()"]
)
def test_a_switch_of_something_else_does_not(switch, tmp_path):
    assert reports("import vendor\n" + HOLDER.format("", ""), switch, "held.net", tmp_path)
