"""The shapes that hold under every setting, against real torch."""

import ast
import random

import torch

from tests.support.tracing import trace_of
from torchlint.model.views.forms import form_of, least_rank

SOURCES = (
    "torch.zeros(2, 3)", "torch.ones(n)", "torch.ones(n, n, 2)", "torch.tensor(1.5)", "torch.eye(n)", "given",
    "torch.arange(n).float()", "torch.tensor([1.0, 2.0])", "torch.rand((n, 1))", "given.new_zeros(n, 2)",
    "torch.full((), 2.0)", "torch.zeros_like(given)",
)  # fmt: skip
STEPS = (
    "{}.sum()", "{}.sum(0)", "{}.mean(-1, keepdim=True)", "{}.max()", "{}.max(0)[0]", "{}.unsqueeze(0)",
    "{}.squeeze()", "{}[0]", "{}[:, 0]", "{}[None]", "{}[1:]", "{}[..., 0]", "{}.T", "{}.transpose(0, 1)",
    "({} * 2)", "(1 - {})", "({} + given)", "({} > 0).float()", "{}.view(-1)", "{}.reshape(1, -1)",
    "{}.flatten()", "torch.exp({})", "torch.stack([{}, given])", "torch.cat([{}, given])", "({} @ given)",
    "{}.to('cpu')", "{}.data", "{}.expand_as(given)", "{}.repeat(2, 1, 1)", "{}.norm()",
    "torch.nn.Parameter({})", "{}.clamp(min=given)", "{}.any().float()", "{}.tile((2,))",
    "{}.clone().unsqueeze_(0)", "{}[given.long(), :]", "{}[given > 0]",
)  # fmt: skip


def expressions(count):
    draw = random.Random(15)
    for _ in range(count):
        text = draw.choice(SOURCES)
        for step in draw.choices(STEPS, k=draw.randint(0, 3)):
            text = step.format(text)
        yield text


def real_shapes(text):
    for shape in ((), (2,), (2, 2), (2, 2, 2)):
        try:
            yield tuple(eval(text, {"torch": torch, "n": 2, "given": torch.ones(shape)}).shape)
        except (RuntimeError, IndexError, TypeError):
            continue


def walked(texts, folder):
    body = "".join(f"    print({text})\n" for text in texts)
    trace = trace_of(f"import torch\ndef f(n: int, given: torch.Tensor):\n{body}", folder)
    printed = [each.value.args[0] for each in trace.source.nodes(ast.FunctionDef)[0].body]
    return [trace.values(node)[0].role for node in printed]


def test_what_is_claimed_holds_for_every_input(tmp_path, recwarn):
    texts = list(expressions(1500))
    ranked = bounded = 0
    for text, tensor in zip(texts, walked(texts, tmp_path), strict=True):
        for shape in real_shapes(text) if tensor is not None else ():
            claimed = form_of(tensor).numbers
            assert least_rank(tensor) <= len(shape), text
            if claimed is not None:
                assert len(claimed) == len(shape), text
                assert all(size in (None, real) for size, real in zip(claimed, shape, strict=True)), text
            ranked += claimed is not None
            bounded += claimed is None and least_rank(tensor) > 0
    assert ranked > 1500 and bounded > 500


def test_an_axis_that_torch_needs_is_known_to_be_there(tmp_path):
    texts = [
        "given[:, 0]",
        "given.sum(1)",
        "given.transpose(1, 2)",
        "given.sum(0)",
        "given * 2",
        "given[given.long(), :]",
    ]
    assert [least_rank(each) for each in walked(texts, tmp_path)] == [1, 1, 3, 0, 0, 1]


def test_a_chain_may_be_longer_than_the_stack_is_deep(tmp_path):
    trace = trace_of("import torch\nx = torch.zeros(2, 3)\n" + "x = x + 1\n" * 3000 + "print(x)\n", tmp_path)
    last = trace.values(trace.source.tree.body[-1].value.args[0])[0]
    assert form_of(last.role).numbers == (2, 3)
