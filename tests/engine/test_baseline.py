"""Baselines: what they hide, and what writing one keeps."""

import json
import random

import pytest

from tests.support.notebooks import notebook
from tests.support.workspace import Workspace, script
from torchlint import ConfigError
from torchlint.engine.baseline import parse_baseline, read_baseline, write_baseline
from torchlint.engine.jobs import Fingerprint

CONFIG = {"pyproject.toml": '[tool.torchlint]\nbaseline = "known.json"'}


def entries(space, name="known.json"):
    return [f"{entry['path']} {entry['code']}" for entry in json.loads(space.read(name))["findings"]]


def test_a_baseline_survives_moves_and_formatting_and_shows_what_is_new(tmp_path):
    space = Workspace(tmp_path, {"src/a.py": script("def f():", "    old('a', 1)", "old(2)")})
    baseline = ("--baseline", "known.json")
    assert space.run("--write-baseline", *baseline).returncode == 0
    assert json.loads(space.read("known.json")) == {
        "version": 1,
        "findings": [
            {"path": "src/a.py", "code": "TL001", "scope": "", "text": "old(2)"},
            {"path": "src/a.py", "code": "TL001", "scope": "f", "text": "old('a', 1)"},
        ],
    }
    moved = ["old('a', 1)", "def g():", "    old(2)", "def f():", "    old(", '        "a",  # why', "1,)"]
    space.write({"src/a.py": script(*moved)})
    assert space.found(*baseline) == ["src/a.py:2 TL001"]
    assert space.found("--baseline", "../known.json", cwd="src") == ["a.py:2 TL001"]
    assert space.found("--fix", *baseline) == []
    assert space.read("src/a.py") == script("new('a', 1)", *moved[1:])


def test_writing_a_baseline_keeps_what_the_run_did_not_look_at(tmp_path):
    files = {name: script("old()", "y = x.to(async=1)") for name in ("a.py", "b.py", "gone.py")}
    space = Workspace(tmp_path, files | CONFIG)
    space.run("--write-baseline")
    (tmp_path / "gone.py").unlink()
    space.write({"a.py": script("y = x.to(async=1)")})
    space.run("--write-baseline", "a.py", "--select", "probe")
    assert entries(space) == ["a.py TL803", "b.py TL001", "b.py TL803"]
    assert space.found() == []


def test_writing_at_a_higher_level_keeps_the_milder_entries(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old()", "mild()", "y = x.to(async=1)"), **CONFIG})
    space.run("--write-baseline")
    assert entries(space) == ["a.py TL001", "a.py TL001", "a.py TL803"]
    space.write({"a.py": script("mild()")})
    space.run("--write-baseline", "--min-level", "error")
    assert entries(space) == ["a.py TL001"]
    assert space.found() == []


def test_writing_keeps_the_entries_of_a_rule_below_the_level(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("debatable"), **CONFIG})
    space.run("--write-baseline", "--select", "TL999")
    space.write({"a.py": script()})
    space.run("--write-baseline", "--select", "TL999", "--min-level", "warning")
    assert entries(space) == ["a.py TL999"]
    space.run("--write-baseline", "--select", "TL999")
    assert entries(space) == []


@pytest.mark.parametrize("flags", [[], ["--ignore", "TL090"]])
@pytest.mark.parametrize(
    ("name", "before", "broken"),
    [
        ("a.py", script("old()"), script("old(")),
        ("a.ipynb", notebook("import torch", "old()"), notebook("import torch", "old(")),
        ("a.ipynb", notebook("%%writefile b.py\n" + script("old()")), notebook("%%writefile b.py\nold(")),
    ],
    ids=["script", "cell", "written script"],
)
def test_what_does_not_parse_just_now_keeps_its_entries(tmp_path, name, before, broken, flags):
    space = Workspace(tmp_path, {name: before, **CONFIG})
    space.run("--write-baseline")
    space.write({name: broken})
    for _ in ("cold", "from the cache"):
        result = space.run("--write-baseline", *flags)
        assert (result.returncode, "TL090" in result.stderr) == ((0, False) if flags else (1, True))
        assert entries(space) == [f"{name} TL001"]
    space.write({name: before})
    assert space.found() == []


def test_a_finding_that_rests_on_a_broken_import_keeps_its_entry(tmp_path):
    model = script("def build():", "    return torch.nn.Linear(4, 2)")
    train = script("from model import build", "build()(torch.ones(4)).numpy()")
    space = Workspace(tmp_path, {"model.py": model, "train.py": train, **CONFIG})
    space.run("--write-baseline")
    (entry,) = entries(space)
    space.write({"model.py": "def ("})
    space.run("--write-baseline", "train.py")
    assert entries(space) == [entry]


def test_failures_and_mistyped_paths_are_never_recorded(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old()"), "b.py": script("old()"), **CONFIG})
    space.run("--write-baseline")
    result = space.run("--write-baseline", "a.py", "trian.py")
    assert result.returncode == 1 and "trian.py:1:1: TL090" in result.stderr
    space.write({"b.py": script("crash()", "old()")})
    result = space.run("--write-baseline")
    assert result.returncode == 2 and "TL091" in result.stderr
    assert entries(space) == ["a.py TL001", "b.py TL001"]


def test_a_recorded_tl090_holds_until_the_file_is_written_again(tmp_path):
    known = {"version": 1, "findings": [{"path": "a.py", "code": "TL090", "scope": "", "text": ""}]}
    space = Workspace(tmp_path, {"a.py": "def (", "known.json": json.dumps(known), **CONFIG})
    assert space.found() == []
    space.run("--write-baseline")
    assert space.found() == ["a.py:1 TL090"]


def test_entries_go_to_the_baseline_that_their_own_config_names(tmp_path):
    files = {"a.py": script("old()"), **CONFIG}
    space = Workspace(tmp_path, files | {f"sub/{name}": text for name, text in files.items()})
    space.run("--write-baseline")
    assert entries(space) == entries(space, "sub/known.json") == ["a.py TL001"]
    assert space.found() == []


def test_an_entry_covers_one_finding_among_all_the_programs_of_a_notebook(tmp_path):
    written = "%%writefile b.py\n" + script("old()")
    space = Workspace(tmp_path, {"a.ipynb": notebook(written), **CONFIG})
    space.run("--write-baseline")
    space.write({"a.ipynb": notebook(written, script("old()"))})
    assert space.found() == ["a.ipynb:cell 3:2 TL001"]


def test_a_mistyped_baseline_name_overwrites_nothing(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old()")})
    result = space.run("--write-baseline", "--baseline", "a.py")
    assert (result.returncode, space.read("a.py")) == (2, script("old()"))
    assert "a.py: not a baseline" in result.stderr


def test_a_baseline_survives_another_spelling_of_accents(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old('caf\u00e9')")})
    space.run("--write-baseline", "--baseline", "known.json")
    space.write({"a.py": script("old('cafe\u0301')")})
    assert space.found("--baseline", "known.json") == []


def test_a_newer_baseline_format_is_refused():
    with pytest.raises(ConfigError, match="format 2"):
        parse_baseline(b'{"version": 2}', ".")


def test_a_damaged_baseline_is_read_or_refused(tmp_path):
    path = tmp_path / "known.json"
    written = {str(tmp_path.resolve() / "é.py"): (Fingerprint("TL101", "Net.fit", 'f("\\n")'),) * 2}
    write_baseline(str(path), written)
    assert read_baseline(str(path)) == written
    for encoding in ("utf-8-sig", "utf-16"):
        assert (
            parse_baseline(path.read_text().replace("\n", "\r\n").encode(encoding), str(tmp_path)) == written
        )
    rng, outcomes = random.Random(3), set()
    pieces = [
        b"",
        b"null",
        b"[]",
        b"{}",
        b'"',
        b"\\u0000",
        b"\\ud800",
        b"\xff",
        b"9" * 5000,
        b"[" * 5000,
        b"true",
    ]
    for _ in range(3000):
        data = bytearray(path.read_bytes())
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(data))
            data[start : start + rng.choice([0, 1, 7, 30])] = rng.choice(pieces)
        try:
            baseline = parse_baseline(bytes(data), str(tmp_path))
        except ConfigError:
            outcomes.add("refused")
        else:
            assert all(
                isinstance(field, str) for known in baseline.values() for each in known for field in each
            )
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_a_baseline_takes_an_f_string_with_an_unprintable_character(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old(f\"{'a\N{NO-BREAK SPACE}b'}\")")})
    assert space.run("--write-baseline", "--baseline", "known.json").returncode == 0
    assert space.found("--baseline", "known.json") == []
    assert space.found() == ["a.py:2 TL001"]
