import pytest

from tests.support.notebooks import notebook
from torchlint.project.disk import Disk
from torchlint.project.importers import has_importer

LOAD = "import importlib, runpy\n"
IMPORTERS = {
    "a notebook": ("n.ipynb", notebook("x = 1\nfrom fit import net")),
    "a notebook whose cells are strings": ("n.ipynb", notebook("x = 1\nimport fit", as_lines=False)),
    "%run": ("n.ipynb", notebook("%run jobs/fit.py --lr 1")),
    "a literal name": ("a.py", LOAD + "importlib.import_module('jobs.fit')"),
    "a name in its package": ("a.py", LOAD + "importlib.import_module(f'jobs.{input()}')"),
    "any name": ("jobs/a.py", "__import__(input())"),
    "any name, from outside a folder that is no package": ("a.py", "__import__(input())"),
    "a path": ("jobs/a.py", LOAD + "runpy.run_path(input() + '.py')"),
    "a spec": ("jobs/a.py", LOAD + "importlib.util.spec_from_file_location('other', input())"),
}
OTHERS = {
    "a notebook that only mentions it": ("n.ipynb", notebook("import os\nmodel.fit(x)")),
    "another literal name": ("a.py", "__import__('os')"),
    "a name in another package": ("a.py", LOAD + "importlib.import_module('nets.' + input())"),
}


@pytest.mark.parametrize("case", [*IMPORTERS, *OTHERS])
def test_who_may_import_a_script(case, tmp_path):
    name, content = {**IMPORTERS, **OTHERS}[case]
    (tmp_path / "jobs").mkdir()
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "jobs" / "fit.py").write_text("net = 1\n")
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert has_importer(Disk(), str(tmp_path / "jobs" / "fit.py")) is (case in IMPORTERS)
