"""Checking and fixing notebooks with broken cells, magics, and scripts that their cells write."""

import pytest

from tests.support.notebooks import notebook
from tests.support.paths import DATA
from tests.support.workspace import Workspace
from torchlint import Settings, check_paths, check_source, fix_source

IMPORTS = "import torch\nimport torch.nn.functional as F"
OLD, NEW = "y = F.upsample(x)", "y = F.interpolate(x)"
TRACKED = "y = torch.nn.Linear(4, 2)(torch.ones(4))"


def found(*cells):
    return [f"{each.cell}:{each.line} {each.code}" for each in check_source(notebook(*cells), "a.ipynb")]


def fixed(*cells, **settings):
    return fix_source(notebook(*cells), "a.ipynb", Settings(**settings)).text


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("time_with", []),
        ("timeit_scope", []),
        ("capture_then_bash", ["TL802"]),
        ("cd_variable", ["TL802"]),
        ("writefile", ["TL802"]),
    ],
)
def test_saved_notebooks(name, codes):
    assert [each.code for each in check_paths(DATA / "notebooks" / f"{name}.ipynb")] == codes


def test_each_broken_cell_is_reported_and_the_others_are_checked():
    assert found(IMPORTS, "a = 1\nb = (", OLD, "what now") == ["3:2 TL090", "4:1 TL802", "5:1 TL090"]


@pytest.mark.parametrize("cell", ["y = y.detach(", "%run other.py", "%%vendor\ny = y.detach()"])
def test_code_that_was_not_read_may_have_changed_what_it_can_reach(cell):
    assert found(IMPORTS, TRACKED, cell, "y.numpy()") == (["4:1 TL090"] if cell.endswith("(") else [])


@pytest.mark.parametrize("cell", ["z = (", "%%bash\necho y", "%%timeit\ny = y.detach()"])
def test_other_variables_are_still_known(cell):
    assert found(IMPORTS, TRACKED, cell, "y.numpy()")[-1].startswith("5:1 TL")


def test_no_fix_is_safe_beside_a_cell_that_was_not_read():
    assert fixed(IMPORTS, "z = 1", OLD) == notebook(IMPORTS, "z = 1", NEW)
    assert fixed(IMPORTS, "z = (", OLD) == notebook(IMPORTS, "z = (", OLD)
    assert fixed(IMPORTS, "z = (", OLD, unsafe_fixes=True) == notebook(IMPORTS, "z = (", NEW)


@pytest.mark.parametrize("magic", ["%time ", "%timeit -n 3 ", "%%timeit\n", "%time with a: "])
def test_timed_code_is_fixed(magic):
    assert fixed(IMPORTS, magic + OLD) == notebook(IMPORTS, magic + NEW)


def test_a_written_script_shares_no_variable_with_the_kernel():
    assert found(f"{IMPORTS}\n{TRACKED}", f"%%writefile a.py\n{IMPORTS}\ny.numpy()") == []
    assert found(f"%%writefile a.py\n{IMPORTS}\n{TRACKED}", f"{IMPORTS}\ny.numpy()") == []


def test_an_appended_cell_continues_its_script_and_a_rewritten_one_does_not():
    assert found(f"%%writefile a.py\n{IMPORTS}", f"%%writefile -a a.py\n{OLD}") == ["3:2 TL802"]
    assert found(f"%%writefile a.py\n{IMPORTS}", f"%%writefile a.py\n{OLD}") == []


def test_a_written_script_that_does_not_parse_leaves_the_kernel_alone():
    broken = "%%writefile a.py\nx = 1\n!ls"
    assert found(broken, IMPORTS, OLD) == ["2:3 TL090", "4:1 TL802"]
    assert fixed(broken, IMPORTS, OLD) == notebook(broken, IMPORTS, NEW)


def test_the_command_shows_and_fixes_every_program(tmp_path):
    def saved(line):
        code = f"{IMPORTS}\n{line}"
        return notebook(f"%%writefile a.py\n{code}", code, f"%%python\n{code}")

    space = Workspace(tmp_path, {"a.ipynb": saved(OLD)})
    shown = space.run().stdout
    assert f"| {OLD}" in shown
    assert "and 2 more in this file: cell 3:3:5, cell 4:4:5" in shown
    assert space.run("--diff").stdout.count(f"+{NEW}") == 3
    assert space.found("--add-noqa") == []
    assert space.read("a.ipynb").encode() == saved(f"{OLD}  # noqa: TL802")
    space.write({"a.ipynb": saved(OLD)})
    assert space.found("--fix") == []
    assert space.read("a.ipynb").encode() == saved(NEW)


def test_a_whole_file_comment_in_a_written_script_speaks_for_that_script_only():
    assert found(f"%%writefile a.py\n# flake8: noqa\n{IMPORTS}\n{OLD}", IMPORTS, OLD) == ["4:1 TL802"]
