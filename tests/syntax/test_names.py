"""Names through imports and scopes, and the node index that they rest on."""

import ast
import dataclasses
import textwrap

import libcst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider, QualifiedNameProvider, QualifiedNameSource

from tests.support.paths import SCRIPT_FOLDER
from torchlint.syntax.parse import parse
from torchlint.syntax.source import Source

SCRIPTS = sorted(SCRIPT_FOLDER.glob("*/*.bad.py"))[::4]
SCOPES = """\
import torch as t, os.path
from torch import nn, load
from . import sibling
from ..models import Net as Model

class A(nn.Module):
    nn = 1
    def f(self, t=t.ones(1), *load):
        return nn.Linear, t.ones, load, Model.create, sibling.x, os.path.join

def g():
    from torch.nn import functional as nn
    def h():
        return nn.relu, [t.x for t in t.y], lambda load: load.z
    return load("é"), len(nn)
"""


def probed(text: str) -> tuple[Source, ast.expr]:
    """The argument of the one call of `probe`."""
    source = parse("a.py", textwrap.dedent(text))
    [call] = [call for call in source.nodes(ast.Call) if source.code(call.func) == "probe"]
    return source, call.args[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import torch.nn.functional as F\nprobe(F.relu)", "torch.nn.functional.relu"),
        ("import torch.nn\nprobe(torch.load)", "torch.load"),
        ("probe(torch.load)", "torch.load"),
        ("probe(F.relu)", None),
        ("import torch\nprobe(torch.ones(1).cuda)", None),
        ("import torch\ndef f(torch): probe(torch.load)", None),
        ("import torch\ndef f():\n probe(torch.load)\n torch = 1", None),
        ("def f():\n global t\n import torch as t\ndef g(): probe(t.load)", "torch.load"),
        ("def f():\n import torch as t\n def g():\n  nonlocal t\n  probe(t.load)", "torch.load"),
        ("import torch as t\ndef f():\n [(t := x) for x in y]\n probe(t.load)", None),
        ("from torch import load\nprobe(load)\nload = 1", "torch.load"),
        ("from torch import load\nload = wrap(probe(load))", "torch.load"),
        ("from torch import load\nload = 1\nprobe(load)", None),
        ("from torch import load\ndef load(): pass\ndef f(): probe(load)", None),
        ("from torch import load\nfor i in x:\n probe(load)\n load = 1", None),
        ("from torch import load\nif x:\n from json import load\nprobe(load)", None),
        ("if x:\n from torch import load\n probe(load)\nelse:\n from json import load", "torch.load"),
        ("from json import load\nfrom torch import load\ndef f(): probe(load)", "torch.load"),
        ("try:\n from torch import amp\nexcept ImportError:\n amp = None\nprobe(amp)", "torch.amp"),
        ("try:\n from torch import amp\nexcept ImportError:\n from apex import amp\nprobe(amp)", "torch.amp"),
        ("try:\n from a import b\nexcept ImportError:\n from c import b\n probe(b)", "c.b"),
        ("from torch import nn\nclass A:\n nn = probe(nn.Linear)", "torch.nn.Linear"),
        ("from torch.autograd import *\nprobe(Variable)", "torch.autograd.Variable"),
        ("from torch.nn import *\nfrom torch.optim import *\nprobe(Linear)", "torch.nn.Linear"),
        ("from torch.nn import *\nfrom utils import *\nprobe(Linear)", "torch.nn.Linear"),
        ("from torch.nn import *\nfrom utils import *\nprobe(Net)", None),
        ("from torch import *\nfrom numpy import *\nprobe(load)", None),
        ("from torch import *\nprobe(sum)", "torch.sum"),
        ("from torch import *\nprobe(len)", "builtins.len"),
        ("from torch import *\nprobe(gesv)", "torch.gesv"),
        ("from torch.nn import *\nclass Linear: pass\nprobe(Linear)", None),
    ],
)
def test_qualified_name(text, expected):
    source, node = probed(text)
    assert source.qualified_name(node) == expected


@pytest.mark.parametrize(
    ("text", "dotted", "expected"),
    [
        ("import torch as th\nprobe(0)", "torch.no_grad", "th.no_grad"),
        ("import torch\nfrom torch import no_grad\nprobe(0)", "torch.no_grad", "no_grad"),
        ("import torch.nn\nprobe(0)", "torch.no_grad", "torch.no_grad"),
        ("import torch.nn as nn\nprobe(0)", "torch.no_grad", None),
        ("import torch\nprobe(0)", "torchvision.io", None),
        ("probe(0)", "torch.no_grad", None),
        ("probe(0)\nimport torch", "torch.no_grad", None),
        ("import torch\ndef f(torch): probe(0)", "torch.no_grad", None),
        ("def g():\n import torch\ndef f(): probe(0)", "torch.no_grad", None),
        ("if TYPE_CHECKING:\n import torch\ndef f(): probe(0)", "torch.no_grad", None),
        ("if x:\n import torch\n probe(0)", "torch.no_grad", "torch.no_grad"),
        ("if x:\n import torch\nelse:\n probe(0)", "torch.no_grad", None),
        ("try:\n import torch\nexcept ImportError:\n torch = None\nprobe(0)", "torch.load", "torch.load"),
        ("probe(0)", "builtins.filter", "filter"),
        ("filter = 3\nprobe(0)", "builtins.filter", None),
    ],
)
def test_spell(text, dotted, expected):
    source, node = probed(text)
    assert source.spell(dotted, node) == expected


def names_by_libcst(text: str) -> dict[tuple[int, ...], str | None]:
    wrapper = MetadataWrapper(libcst.parse_module(text), unsafe_skip_copy=True)
    positions = wrapper.resolve(PositionProvider)
    result = {}
    for node, found in wrapper.resolve(QualifiedNameProvider).items():
        if isinstance(node, (libcst.Name, libcst.Attribute)):
            found = found() if callable(found) else found
            names = [name.name for name in found if name.source is not QualifiedNameSource.LOCAL]
            start, end = dataclasses.astuple(positions[node])
            result[(*start, *end)] = names[0] if names else None
    return result


@pytest.mark.parametrize(
    "text", [SCOPES, *(path.read_text() for path in SCRIPTS)], ids=lambda text: len(text)
)
def test_names_and_positions_agree_with_libcst(text):
    source, theirs = parse("a.py", text), names_by_libcst(text)
    compared = 0
    for node in [*source.nodes(ast.Name), *source.nodes(ast.Attribute)]:
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        in_f_string = any(isinstance(outer, ast.JoinedStr) for outer in source.ancestors(node))
        if isinstance(root, ast.Name) and isinstance(node.ctx, ast.Load) and not in_f_string:
            assert source.qualified_name(node) == theirs[source.span(node)], source.code(node)
            compared += 1
    assert compared


def test_index_holds_every_node_under_its_parent():
    text = SCOPES + textwrap.dedent("""
        match x:
            case {1: None, **rest} | A(b=[*c]): global z
        with a as b, c: f(**{**d, 1: f"{e!r:>{w}}"})
        async def k(*, a, b=1) -> int: del a[1:2]
    """)
    source = parse("a.py", text)
    shared = (ast.expr_context, ast.operator, ast.boolop, ast.cmpop, ast.unaryop)
    expected = {
        child: node
        for node in ast.walk(source.tree)
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, shared)
    }
    assert source.index.parents == expected


def test_nodes_come_in_source_order_and_outer_first():
    source = parse("a.py", "if x:\n    a().b(c())\nd()\nwith e as f, g: pass")
    assert [source.code(call) for call in source.nodes(ast.Call)] == ["a().b(c())", "a()", "c()", "d()"]
    assert [source.code(item.context_expr) for item in source.nodes(ast.withitem)] == ["e", "g"]
