"""What expressions evaluate to, with no rule involved. `reveal(x)  # a | b` lists the possible values."""

import ast
import textwrap

import pytest

from torchlint.engine.runtime import with_deep_stack
from torchlint.knowledge.versions import CURRENT_TORCH, AllowedTorch
from torchlint.model.core.values import Const
from torchlint.project.imports import Project
from torchlint.semantics.analysis import analyze
from torchlint.syntax.parse import parse

CASES = {
    "one condition through an alias": """
        use = args.cuda
        x = 1 if use else 2
        reveal(x)  # 1 | 2
        if args.cuda:
            reveal(x)  # 1
    """,
    "equality with different constants excludes": """
        x = 0
        if args.mode == "a":
            x = 1
        if args.mode in ("b", "c"):
            reveal(x)  # 0
    """,
    "settings read through vars": """
        x = 1 if args.cuda else 2
        if vars(args)["cuda"]:
            reveal(x)  # 1
    """,
    "early return": """
        def pick(flag):
            if flag:
                return "a"
            return "b"
        reveal(pick(True))  # 'a'
        reveal(pick(args.x))  # 'a' | 'b'
    """,
    "a branch that raises is gone": """
        x = 0
        if args.a:
            x = 1
        else:
            raise ValueError
        reveal(x)  # 1
    """,
    "closures, nonlocal and global": """
        total = 0
        def outer():
            n = 1
            def inner():
                nonlocal n
                global total
                n = total = 5
            inner()
            return n
        reveal(outer())  # 5
        reveal(total)  # 5
    """,
    "inheritance, super and properties": """
        class A:
            kind = "a"
            def __init__(self, size=1):
                self.size = size
            @property
            def double(self):
                return self.size * 2
        class B(A):
            def __init__(self, **options):
                super().__init__(**options)
        reveal(B(size=4).double)  # 8
        reveal(B().kind)  # 'a'
    """,
    "dataclasses": """
        from dataclasses import dataclass
        @dataclass
        class Pair:
            left: int
            right: int = 3
        reveal(Pair(1).left + Pair(1).right)  # 4
    """,
    "containers and unpacking": """
        first, *rest = [1, 2, 3]
        table = {"a": first, **{"b": rest[-1]}}
        table["c"] = table.pop("a")
        reveal(table["b"] + table["c"])  # 4
        reveal(table.get("a"))  # None
    """,
    "a short sequence is unrolled": """
        for position, phase in enumerate(("train", "val")):
            if phase == "val":
                reveal(position)  # 1
    """,
    "a loop has a first and a later pass": """
        state = None
        for i, batch in enumerate(loader):
            reveal(state)  # None | 'set'
            if i == 0:
                reveal(state)  # None
            state = "set"
    """,
    "a count kept by hand can be anything": """
        step = 0
        while True:
            step += 1
            if step % 100 == 0:
                reveal("reached")  # 'reached'
    """,
    "generators and context managers interleave with their users": """
        from contextlib import contextmanager
        class Box:
            value = "outside"
        box = Box()
        @contextmanager
        def inside():
            box.value = "inside"
            try:
                yield 7
            finally:
                box.value = "after"
        with inside() as n:
            reveal(box.value)  # 'inside'
            reveal(n)  # 7
        reveal(box.value)  # 'after'
    """,
    "no order of methods is invented": """
        class Thing:
            def __init__(self):
                self.fixed, self.changing = 1, None
            def one(self):
                self.changing = 2
            def other(self):
                reveal(self.fixed)  # 1
                reveal(self.changing)  # unknown
    """,
    "recursion ends": """
        def forever(n):
            return forever(n + 1)
        reveal(forever(0))  # unknown
    """,
    "roles from use": """
        import torch
        from vendor import build
        thing = build().to("cuda")
        solver = torch.optim.SGD(thing.parameters(), lr=1)
        reveal(thing)  # Module
        reveal(solver)  # Optimizer
        reveal(thing(torch.ones(1)).relu())  # Tensor
    """,
    "the project's classes overload operators": """
        class Total:
            def __init__(self, last):
                self.last = last
            def __add__(self, other):
                return Total(other)
            def __rmul__(self, other):
                return other
            def __iadd__(self, other):
                self.last = other
                return self
        total = alias = Total(0)
        reveal((total + 1).last)  # 1
        reveal(2 * total)  # 2
        total += 3
        reveal(alias.last)  # 3
    """,
    "the torch version is known": """
        import torch
        from packaging import version
        major, minor = torch.__version__.split(".")[:2]
        reveal(int(major) >= 1)  # True
        reveal(version.parse(torch.__version__) < version.parse("2.9"))  # False
        reveal(torch.__version__ >= (1, 9))  # True
        reveal(torch.__version__ < ("1", "9", "0a0"))  # False
    """,
}


def trace_of(text, tmp_path):
    source = parse(str(tmp_path / "case.py"), text)
    return with_deep_stack(
        lambda: analyze(
            source, Project().imports_for(source), CURRENT_TORCH, AllowedTorch(CURRENT_TORCH, None)
        )
    )


def shown(value):
    if isinstance(value, Const):
        return repr(value.value)
    return type(value.role).__name__ if value.role else "unknown"


@pytest.mark.parametrize("text", CASES.values(), ids=CASES)
def test_values(text, tmp_path):
    trace = trace_of("import logging\nreveal = logging.info\n" + textwrap.dedent(text), tmp_path)
    source = trace.source
    reveals = [call for call in source.nodes(ast.Call) if source.code(call.func) == "reveal"]
    assert reveals
    for call in reveals:
        expected = source.lines[call.lineno - 1].partition("  # ")[2].split(" | ")
        assert {shown(value) for value in trace.values(call.args[0])} == set(expected), call.lineno


@pytest.mark.parametrize(
    "line",
    ["if args.a{i}:\n        return\n", "if check({i}):\n        x = x.relu()\n", "x = f(x, x)\n"],
    ids=["early returns", "conditional writes", "doubling calls"],
)
def test_events_grow_linearly_with_the_file(line, tmp_path):
    def events(count):
        body = "".join(f"    {line.format(i=i)}    x = x + 1\n" for i in range(count))
        text = f"import torch\ndef f(a, b):\n    return a * b\ndef main(args):\n    x = torch.ones(1)\n{body}"
        return len(trace_of(text, tmp_path).events)

    assert 0 < events(400) <= 12 * events(40)
