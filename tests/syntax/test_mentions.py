"""What code is said to name."""

import ast

import pytest

from torchlint.syntax.mentions import clues, has_main_guard, has_name, mentions, same_code
from torchlint.syntax.parse import parse
from torchlint.syntax.vocabulary import is_for_another_framework, speaks_of_torch

PROGRAM = '''
import package.part as alias
"""prose"""
def function(parameter):
    """prose"""
    global shared
    shared = local = parameter.attribute  # prose
    parameter = [item for item in local]
    local(keyword="key")
    return helper(local.method())
'''


def test_mentions_leave_out_prose_and_local_variables():
    source = parse("a.py", PROGRAM)
    found = mentions(source)
    assert found.names == {
        *("package", "part", "alias", "function", "parameter", "shared"),
        *("attribute", "keyword", "helper", "method"),
    }
    assert (found.strings, found.callees, found.methods) == ({"key"}, {"helper", "method"}, {"method"})
    assert has_name(source, "shared") and not has_name(source, "local")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("it = args.amp", {"args", "amp"}),
        ("other = args.amp; it = not other", {"args", "amp"}),
        ("other, it = args.cuda, args.amp", {"args", "amp"}),
        ("it = int(os.getenv('RANK'))", {"int", "os", "getenv", "RANK"}),
        ("it = Loader(args.val, args.size)", {"Loader", "args", "val"}),
        ("it = run(args.device)", {"run"}),
        ("it = it", set()),
    ],
)
def test_a_local_variable_stands_for_what_it_was_set_to(setting, words):
    source = parse("a.py", f"def f():\n    {setting}\n    return it\n")
    assert clues(source, source.nodes(ast.Return)[0].value) == words


def test_a_target_is_the_same_code_as_a_read():
    statement = ast.parse("a.b[1] = a.b[1], a.b[2], a.c[1]").body[0]
    assert [same_code(statement.targets[0], read) for read in statement.value.elts] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "speaks"),
    [
        ("x.backward()", True),
        ("def f(model): pass", True),
        ("from pytorch_lightning import X", True),
        ("x.add_(1)", True),
        ("x.__init__()  # torch", False),
        ("def f():\n    'torch'\n    model = 1", False),
    ],
)
def test_only_identifiers_speak_of_torch(text, speaks):
    assert speaks_of_torch(parse("a.py", text)) is speaks


def test_prose_does_not_choose_the_framework():
    assert is_for_another_framework(parse("a.py", "import paddle  # unlike torch.nn"))
    assert not is_for_another_framework(parse("a.py", '"""\nimport paddle\n"""'))


@pytest.mark.parametrize(
    ("code", "is_guard"),
    [
        ("if __name__ == '__main__':\n    main()", True),
        ("if '__main__' != __name__:\n    raise ImportError", True),
        ("log = getLogger(__name__)", False),
        ("if type(layer).__name__ == 'Conv2d':\n    reset(layer)", False),
    ],
)
def test_a_main_guard_compares_the_name_of_the_module(code, is_guard):
    assert has_main_guard(parse("a.py", code)) is is_guard
