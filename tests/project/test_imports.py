"""Import names resolve to the files that Python would load, and never to installed ones."""

import json
import os
from pathlib import Path

import pytest

from tests.support.paths import SCRIPT_FOLDER
from torchlint.knowledge.versions import CURRENT_TORCH, AllowedTorch
from torchlint.project import disk
from torchlint.project.imports import ImportResolver, Project
from torchlint.semantics.analysis import analyze
from torchlint.syntax.parse import parse
from torchlint.syntax.reading import read_document
from torchlint.syntax.source import Source

MAIN = "if __name__ == '__main__': pass\n"


@pytest.fixture
def root(tmp_path: Path) -> Path:
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    return tmp_path.resolve() / "repo"


def write(root: Path, *empty: str, **texts: str) -> None:
    for name, text in {**dict.fromkeys(empty, ""), **texts}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def check(path: Path | str, project: Project | None = None, roots=()) -> tuple[Source, ImportResolver]:
    project = project or Project()
    source = project.parse(read_document(str(path), Path(path).read_bytes()))
    return source, project.imports_for(source, roots)


def resolved(root: Path, checked: str, name: str, roots=()) -> str | None:
    source, imports = check(root / checked, roots=roots)
    module = imports.absolute(name, source)
    return module and Path(module.file or module.directory).relative_to(root).as_posix()


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ("train.py model.py", "model", "model.py"),
        ("train.py model.py model/__init__.py", "model", "model/__init__.py"),
        ("train.py model.py model/weights.pt", "model", "model.py"),
        ("train.py models/net.py", "models.net", "models/net.py"),
        ("train.py", "model", None),
        ("tools/train.py models/net.py", "models.net", "models/net.py"),
        ("tools/train.py tools/utils.py utils.py", "utils", "tools/utils.py"),
        ("tools/train.py tools/data/a.csv data.py", "data", "data.py"),
        ("tools/train.py tools/ns/a.py ns/b.py", "ns.b", "ns/b.py"),
        ("tests/test_a.py src/pkg/__init__.py src/pkg/net.py", "pkg.net", "src/pkg/net.py"),
        ("src/pkg/a/b.py src/pkg/a/__init__.py src/pkg/__init__.py", "pkg", "src/pkg/__init__.py"),
        ("pkg/a.py pkg/__init__.py pkg/utils.py utils.py", "utils", "utils.py"),
        ("pkg/a.py pkg/__init__.py pkg/utils.py", "utils", "pkg/utils.py"),
        ("train.py __init__.py model.py", "repo.model", "model.py"),
        ("models/utils.py utils.py", "utils", "utils.py"),
        ("utils/a.py utils/utils.py", "utils.utils", "utils/utils.py"),
        ("train.py torch/__init__.py", "torch", None),
        ("utils/a.py utils/logging.py", "logging", None),
        ("train.py test.py", "test", "test.py"),
        ("train.py wandb/run/config.yaml", "wandb", None),
        ("utils/a.py utils/timm.py", "timm", None),
        ("train.py timm/__init__.py", "timm", "timm/__init__.py"),
        ("train.py env/pyvenv.cfg", "env", None),
        ("train.py ../outside.py", "outside", None),
        ("site-packages/a/x.py site-packages/a/__init__.py site-packages/b.py", "b", None),
        ("site-packages/a/x.py site-packages/a/__init__.py", "a", "site-packages/a/__init__.py"),
    ],
)
def test_layouts(root, files, name, expected):
    write(root, *files.split())
    assert resolved(root, files.split()[0], name) == expected


def test_a_script_inside_a_package_sees_its_own_folder_first(root):
    write(root, "pkg/__init__.py", "pkg/utils.py", "utils.py", **{"pkg/train.py": MAIN})
    assert resolved(root, "pkg/train.py", "utils") == "pkg/utils.py"


def test_project_without_a_repository(tmp_path):
    root = tmp_path.resolve()
    write(root, "a/tools/train.py", "a/model.py", "b/tools/train.py", "b/setup.py", "outside.py")
    assert resolved(root, "a/tools/train.py", "model") == "a/model.py"
    assert resolved(root, "b/tools/train.py", "outside") is None


def test_source_roots(root):
    write(root, "train.py", "python/lib/net.py")
    assert resolved(root, "train.py", "net") is None
    assert resolved(root, "train.py", "net", [str(root / "python/lib")]) == "python/lib/net.py"


@pytest.mark.parametrize(
    "code",
    [
        "sys.path.append('../lib')",
        "sys.path.append('./lib')",
        "sys.path.append('..\\\\lib')",
        "sys.path.insert(0, os.path.join(os.path.dirname(__file__), os.pardir, 'lib'))",
        "ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))\nsys.path.append(ROOT + '/lib')",
        "d = os.path.split(__file__)[0]\nd = os.path.dirname(d)\nsys.path += [f'{d}/lib']",
        "sys.path.append(str(Path(__file__).resolve().parents[1] / 'lib'))",
        "sys.path.append(Path(__file__).parent.parent.joinpath('lib').as_posix())",
        "sys.path = [os.path.join(os.getcwd(), 'lib')] + sys.path",
        "sys.path[:0] = ['%s/../lib' % sys.path[0]]",
        "for name in ('a', 'lib'):\n    sys.path.append('../{}'.format(name))",
        "from sys import path\npath.extend(['x', '../lib'])",
        "import site\nsite.addsitedir('../lib')",
        "class Cfg:\n    up = '..'\n    root = up + '/'\ncfg = Cfg()\nsys.path.append(cfg.root + 'lib')",
    ],
)
def test_sys_path(root, code):
    write(root, "lib/net.py", **{"tools/train.py": f"import os, sys\nfrom pathlib import Path\n{code}\n"})
    assert resolved(root, "tools/train.py", "net") == "lib/net.py"


@pytest.mark.parametrize(
    "code",
    [
        "sys.path.append(args.lib)",
        "def f(a): f(a + a); sys.path.append(a)",
        "sys.path.append('a\\0b')",
        "sys.path.append('env/site-packages')",
        "sys.path.append('env/site-packages/egg')",
    ],
)
def test_sys_path_that_leads_nowhere(root, code):
    write(root, "env/site-packages/net.py", "env/site-packages/egg/net.py", **{"a.py": f"import sys\n{code}"})
    assert resolved(root, "a.py", "net") is None


def test_insert_goes_before_the_scripts_folder_and_append_after(root):
    write(root, "net.py", "lib/net.py")
    write(
        root,
        **{"a.py": "import sys\nsys.path.insert(0, 'lib')", "b.py": "import sys\nsys.path.append('lib')"},
    )
    assert (resolved(root, "a.py", "net"), resolved(root, "b.py", "net")) == ("lib/net.py", "net.py")


def test_init_paths_serves_the_script_and_what_it_imports(root):
    helper = (
        "import os.path as osp, sys\n"
        "def add_path(path):\n    if path not in sys.path:\n        sys.path.insert(0, path)\n"
        "here = osp.dirname(__file__)\n"
        "add_path(osp.join(here, 'lib'))\nadd_path(path=osp.join(here, 'ops'))\n"
    )
    write(root, "lib/net.py", "ops/nms.py", **{"train.py": "import _init_paths", "_init_paths.py": helper})
    source, imports = check(root / "train.py")
    net = imports.source(imports.absolute("net", source))
    assert imports.absolute("nms", net).file == str(root / "ops/nms.py")


def test_relative_imports_and_sources(root):
    write(root, "pkg/__init__.py", "pkg/sub/a.py", **{"pkg/broken.py": "def (", "pkg/old.py": "print 1"})
    source, imports = check(root / "pkg/sub/a.py")
    package = imports.relative(2, source)
    assert package.file == str(root / "pkg/__init__.py")
    assert imports.source(imports.child(imports.relative(1, source), "a")) is source
    assert imports.source(imports.child(package, "broken")) is None
    assert imports.source(imports.child(package, "old")).text == "print 1"
    assert imports.child(package, "missing") is None


def test_working_directory_does_not_matter(root, monkeypatch):
    write(root, "tools/train.py", "model.py", "other/helper.py")
    for folder, path in (("tools", "train.py"), ("other", "../tools/train.py")):
        monkeypatch.chdir(root / folder)
        source, imports = check(path)
        assert imports.absolute("model", source).file == str(root / "model.py")
        assert imports.absolute("helper", source) is None


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_link_loops_and_pipes_are_absent(root):
    write(root, "train.py")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe.py")
    assert (resolved(root, "train.py", "loop"), resolved(root, "train.py", "pipe")) == (None, None)


@pytest.mark.parametrize(
    ("change", "still_current"),
    [
        ({"model.py": "x = 2"}, False),
        ({"model.py": "x = 1"}, True),
        ({"tools/model.py": ""}, False),
        ({"missing.py": ""}, False),
        ({"unrelated.py": ""}, True),
    ],
)
def test_dependencies_tell_whether_a_result_stands(root, change, still_current):
    write(root, "tools/train.py", **{"model.py": "x = 1"})
    project = Project()
    source, imports = check(root / "tools/train.py", project)
    imports.source(imports.absolute("model", source))
    imports.absolute("missing", source)
    stored = json.loads(json.dumps(imports.dependencies))
    write(root, **change)
    assert (project.is_current(stored), Project().is_current(stored)) == (still_current, still_current)


def test_a_long_lived_project_parses_once_notices_edits_and_forgets(root, monkeypatch):
    def model() -> Source:
        source, imports = check(root / "train.py", project)
        return imports.source(imports.absolute("model", source))

    project = Project()
    write(root, "train.py", **{"model.py": "x = 1", "large.py": "#" * 900})
    first = model()
    assert check(root / "model.py", project)[0].tree is first.tree
    write(root, **{"model.py": "x = 2"})
    second = model()
    assert (second.text, model()) == ("x = 2", second)
    monkeypatch.setattr(disk, "_KEPT_CHARACTERS", 1000)
    check(root / "large.py", project)
    assert model().tree is not second.tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import json\nclass A:\n    def __init__(self): print(json.dumps(1))", False),
        ("import requests", False),
        ("from helper import build\nbuild().go()", True),
        ("from . import helper", True),
        ("o = Adam(m.parameters())", True),
        ("Variable(x, volatile=True)", True),
        ("y = x.exp()\ny.mul_(2)", True),
    ],
)
def test_may_concern_torch(root, text, expected):
    write(root, "helper.py", **{"a.py": text})
    assert check(root / "a.py")[1].may_concern_torch() is expected


def test_every_script_with_a_bug_concerns_torch_without_its_imports(root):
    scripts = list(SCRIPT_FOLDER.glob("*/*.bad.py"))
    assert scripts
    for script in scripts:
        lines = [line.partition("  # ")[0] for line in script.read_text().split("\n")]
        kept = [line for line in lines if not line.startswith(("import ", "from ", "#"))]
        write(root, **{"a.py": "\n".join(kept)})
        assert check(root / "a.py")[1].may_concern_torch(), script


def test_an_import_under_a_condition_is_read_only_when_it_is_used(tmp_path):
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo/__init__.py").write_text(
        "if TYPE_CHECKING:\n    from .a import A\n    from .b import B\n"
    )
    (tmp_path / "zoo/a.py").write_text("class A: pass\n")
    (tmp_path / "zoo/b.py").write_text("class B: pass\n")
    source = parse(str(tmp_path / "train.py"), "from zoo import A\nA()\n")
    imports = Project().imports_for(source)
    analyze(source, imports, CURRENT_TORCH, AllowedTorch(CURRENT_TORCH, None))
    read = {Path(path).name for path in imports.dependencies["files"]}
    assert "a.py" in read and "b.py" not in read
