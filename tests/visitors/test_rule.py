"""What a visitor sees, and what it can ask."""

import libcst
import pytest

import torchlint
from tests.support.notebooks import notebook
from torchlint.engine.registry import all_rules

CALLS = """
def visit_Call(self, node):
    self.report(node, self.qualified_name(node.func) or "?")
"""


def messages(text, settings, path=None):
    return [found.message for found in torchlint.check_source(text, path, settings)]


@pytest.mark.parametrize("number", [101, 201, 202, 301, 302, 401, 603, 901, 902, 903, 906, 907, 911])
def test_built_in_visitors(number):
    assert issubclass(all_rules()[f"TL{number}"].load().check.__self__, libcst.CSTVisitor)


def test_a_rule_with_nothing_to_wake_it_sees_every_statement_of_any_file(team_rule):
    assert messages("def f():\n    print(g())\n", team_rule(CALLS)) == ["builtins.print", "?"]


def test_a_name_wakes_it_for_its_statement_under_any_alias(team_rule):
    text = "from torch import load as read\nprint(1)\nif x:\n    a = len(read(f)); abs(2)\n"
    assert messages(text, team_rule("wakes_on = ('load',)" + CALLS)) == ["builtins.len", "torch.load"]


def test_a_statement_inside_another_that_wakes_it_is_seen_once(team_rule):
    text = "class A:\n  if a:\n    pass\n  elif abs(1):\n    abs(2)\n"
    assert messages(text, team_rule("wakes_on = ('abs',)" + CALLS)) == ["builtins.abs"] * 2


def test_a_definition_wakes_it_by_its_name(team_rule):
    body = """
    wakes_on = ("forward",)
    def visit_FunctionDef(self, node):
        self.report(node.name, str(len(node.decorators)))
    """
    text = "class A:\n    @ first\n    @second\n    def forward(self): pass\n    def other(self): pass\n"
    (found,) = torchlint.check_source(text, settings=team_rule(body))
    assert (found.message, found.line, found.column, found.end_column) == ("2", 4, 9, 16)


def test_roles(team_rule):
    body = """
    def visit_Expr(self, node):
        known = self.value(node.value)
        self.report(node, f"{known.role} {known.is_seen}")
    """
    text = (
        "import torch\nm = None\nif flag:\n    m = torch.nn.Linear(1, 1)\n"
        "o = torch.optim.SGD(m.parameters())\nm\no\ntorch.ones(1)\nunknown\nm if other else o\n"
    )
    assert messages(text, team_rule(body)) == [
        "module True",
        "optimizer True",
        "tensor True",
        "None False",
        "None True",
    ]


def test_an_event_in_another_file_belongs_to_the_call_that_leads_there(team_rule, tmp_path):
    body = """
    wakes_on = (OptimizerBuilt,)
    def visit_Call(self, node):
        for event in self.events(node, OptimizerBuilt):
            self.report(node, f"{type(node).__name__} {event.optimizer.kind}")
    visit_implicit_call = visit_Call
    """
    helper = "import torch\ndef make(m):\n    return torch.optim.SGD(m.parameters())\n"
    helper += "class Box:\n    @property\n    def fresh(self):\n        return make(torch.nn.Linear(1, 1))\n"
    (tmp_path / "helper.py").write_text(helper)
    text = "import torch, helper\nprint(helper.make(torch.nn.Linear(1, 1)))\nhelper.Box().fresh\n"
    assert messages(text, team_rule(body), tmp_path / "train.py") == ["Call SGD", "Attribute SGD"]


def test_a_comment_is_reported_where_it_stands(team_rule):
    body = "def visit_Comment(self, node):\n    self.report(node, node.value)"
    text = "try:\n    é = 1\nexcept E :  # one\n    é = 'é'  # two\n"
    found = torchlint.check_source(text, settings=team_rule(body))
    assert [(each.line, each.column, each.message) for each in found] == [(3, 13, "# one"), (4, 14, "# two")]


def test_legacy_source_and_notebooks(team_rule):
    settings = team_rule(CALLS)
    old = "if a:\n\tprint len(x)\n        abs(y.cuda(async=True))\n"
    assert messages(old, settings) == ["builtins.len", "builtins.abs", "?"]
    cells = notebook("!ls\nlen(a)", "%timeit abs(a)", "%run other.py\nmin(a)")
    assert messages(cells, settings, "a.ipynb") == ["builtins.len", "builtins.abs", "builtins.min"]


def test_a_statement_too_deep_for_libcst_is_seen_in_parts(team_rule):
    text = "len(a)\nx = " + " or ".join(["y"] * 1100 + ["abs(z)"]) + "\n"
    assert messages(text, team_rule("wakes_on = ('abs',)" + CALLS)) == ["builtins.abs"]
    found = torchlint.check_source(text, settings=team_rule(CALLS))
    assert [(each.line, each.code) for each in found] == [(1, "TLX001"), (2, "TL090"), (2, "TLX001")]
    assert "too deeply" in found[1].message and "TLX001" in found[1].message


def test_a_call_that_cannot_be_visited_is_not_passed_over_in_silence():
    text = "import torch\nnet.load_state_dict(torch.load(" + " or ".join(["y"] * 1100) + "))\n"
    assert [found.code for found in torchlint.check_source(text)] == ["TL090"]


def test_shapes_and_dtypes(team_rule):
    body = """
    def visit_Expr(self, node):
        known = self.value(node.value)
        self.report(node, f"{known.shape} {known.dtype}")
    """
    text = (
        "import torch\nx = torch.ones(2, 3)\nx.argmax(1)\ntorch.rand(count, 4)\nunknown\nx if flag else x.T\n"
    )
    assert messages(text, team_rule(body)) == [
        "(2,) int64",
        "(None, 4) float32",
        "None None",
        "(None, None) float32",
    ]
