import os
import shutil
import sys

import pytest

from tests.engine.test_trial import FROZEN
from tests.support.notebooks import notebook
from tests.support.workspace import PROBE, Workspace, script


@pytest.fixture
def space(tmp_path):
    """Its one finding names the process that made it, which tells a hit from a miss."""
    return Workspace(tmp_path, {"a.py": script("import helper", "helper.f()", "process()"), "helper.py": ""})


def maker(space, *arguments):
    return space.json("a.py", *arguments)[0]["message"]


def test_a_hit_gives_the_same_output_without_importing_the_analysis(space):
    space.write({"b.py": script("repeated('a', 'a')", "y = x.cuda(async=True)"), "c.py": "def ("})
    cold = space.run("--output-format", "sarif")
    warm = space.run(
        "--output-format", "sarif", command=[sys.executable, "-X", "importtime", "-m", "torchlint"]
    )
    assert cold.stdout == warm.stdout
    assert "torchlint.engine.cache" in warm.stderr
    for module in ("torchlint.semantics", "torchlint.interp", "torchlint.api", "libcst"):
        assert module not in warm.stderr


def test_content_counts_and_time_stamps_do_not(space):
    first = maker(space)
    path = space.root / "a.py"
    os.utime(path, (1, 1))
    assert maker(space) == first
    space.write({"a.py": space.read("a.py").replace("f()", "g()")})
    os.utime(path, (1, 1))
    assert maker(space) != first


def test_each_choice_of_settings_has_its_own_entry(space):
    first = maker(space)
    assert maker(space, "--torch-version", "1.4") != first
    assert maker(space, "--fix") == first
    space.write({"requirements.txt": "torch==1.4"})
    assert maker(space) != first


def test_what_a_file_imports_counts(space):
    space.write({"a.py": "import helper\nhelper.f()\nprocess()\n"})
    seen = [maker(space)]
    space.write({"unrelated.py": "x = 1"})
    assert maker(space) == seen[0]
    for change in ({"helper.py": "def f(): pass"}, {"helper/__init__.py": ""}):
        space.write(change)
        seen.append(maker(space))
    assert len(set(seen)) == 3


def test_an_edit_of_a_rule_counts(space, tmp_path_factory):
    copy = shutil.copytree(PROBE, tmp_path_factory.mktemp("rules") / "probe")
    space.environment["PYTHONPATH"] = str(copy)
    first = maker(space)
    assert maker(space) == first
    with open(copy / "probe_rules" / "tl001_probe.py", "a") as file:
        file.write("# edited\n")
    assert maker(space) != first


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:90], lambda data: data.replace(b'"line":4', b'"line":5')],
    ids=["cut", "altered"],
)
def test_a_damaged_cache_is_ignored_and_replaced(space, damage):
    first = maker(space)
    for file in (space.root / ".torchlint_cache").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert maker(space) == maker(space) != first


def test_no_cache_and_an_unwritable_one(space):
    assert maker(space, "--no-cache") != maker(space, "--no-cache")
    assert not (space.root / ".torchlint_cache").exists()
    assert maker(space) != maker(space, "--no-cache")
    assert space.found("a.py", "--cache-dir", "a.py/cache") == ["a.py:4 TL001"]


def test_a_cached_finding_is_still_fixed(space):
    space.write({"a.py": script("old()")})
    assert space.found() == ["a.py:2 TL001"]
    assert space.found("--fix") == []
    assert space.read("a.py") == script("new()")


def test_runs_at_the_same_time(space):
    space.write({f"f{number}.py": script("old()") for number in range(4)})
    runs = [space.start(f"f{number}.py", "--output-format", "concise") for number in range(4)]
    assert [run.communicate()[0] for run in runs] == [f"f{n}.py:2:1: TL001 old is called\n" for n in range(4)]
    assert len(space.found()) == 5


def test_a_new_importer_outdates_what_is_known_of_a_fix(space):
    space.write({"fit.py": FROZEN})
    assert '"safe": true' in space.run("fit.py", "--output-format", "json").stdout
    space.write({"other.py": "from fit import net\n"})
    assert '"safe": false' in space.run("fit.py", "--output-format", "json").stdout


@pytest.mark.parametrize("name", ["net.py", "net.ipynb"])
def test_a_new_default_device_nearby_outdates_a_finding(name, tmp_path):
    model = """import torch
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.ones(2, 2)
"""
    text = model if name == "net.py" else notebook(f"%%writefile model.py\n{model}")
    space = Workspace(tmp_path, {name: text})
    command = [sys.executable, "-m", "torchlint", name]
    assert "TL103" in space.run(command=command).stdout
    space.write({"run.py": "import torch\ntorch.set_default_device('cuda')\n"})
    assert "TL103" not in space.run(command=command).stdout


def test_only_what_a_script_may_read_outdates_it(tmp_path):
    options = (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--width', default=3)\n"
    )
    model = "import torch\ntorch.nn.Linear(4, 2)(torch.ones(parser.parse_args().width))\n"
    space = Workspace(tmp_path, {"a.py": options + model})

    def is_checked_anew():
        return (
            "torchlint.interp"
            in space.run(command=[sys.executable, "-X", "importtime", "-m", "torchlint"]).stderr
        )

    assert space.found() == ["a.py:5 TL651"]
    space.write({"train.log": "", "runs/last.pt": ""})
    assert not is_checked_anew()
    space.write({"run.sh": "python a.py --width 4\n"})
    assert is_checked_anew()
    assert space.found() == []
