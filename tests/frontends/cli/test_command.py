"""The command's flags, output and exit status."""

import json
import os
import re
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.workspace import Workspace, script
from torchlint import __version__
from torchlint.engine.registry import all_rules
from torchlint.frontends.cli.main import main

LEGACY = script("y = x.cuda(async=True)")


def test_a_finding_in_json(tmp_path):
    (found,) = Workspace(tmp_path, {"sub/a.py": script("é = x.cuda(async=True)")}).json()
    assert "non_blocking" in found.pop("message")
    assert found.pop("fix")["safe"] is True
    assert found == {
        "path": "sub/a.py",
        "line": 2,
        "column": 12,
        "end_line": 2,
        "end_column": 22,
        "code": "TL803",
        "rule": "legacy-syntax",
        "level": "error",
        "related": [],
    }


def test_exit_status(tmp_path):
    space = Workspace(tmp_path, {"good.py": script(), "bad.py": LEGACY})
    assert space.run("good.py").returncode == 0
    assert space.run("bad.py").returncode == 1
    assert space.run("bad.py", "--exit-zero").returncode == 0
    assert space.run("--fix", "--exit-non-zero-on-fix").returncode == 1
    assert space.run("--fix", "--exit-non-zero-on-fix").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--selct", "TL"], "--selct"),
        (["--select", "TL000"], "`TL000`"),
        (["--ignore", "legacy-sintax"], "did you mean `legacy-syntax`"),
        (["--select", "tl803"], "did you mean `TL803`"),
        (["--select", "tl2"], "did you mean `TL2`"),
        (["--explain", "nothing"], "`nothing`"),
        (["--per-file-ignores", "TL803"], "PATTERN:RULE"),
        (["--torch-version", "2"], "'2'"),
        (["--jobs", "0"], "--jobs"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--baseline", "absent.json", "a.py"], "absent.json"),
        (["--diagnose", "absent.log"], "absent.log"),
        (["--statistics", "--output-format", "sarif"], "--statistics"),
        (["--fix", "--add-noqa"], "--add-noqa"),
        (["-", "a.py"], "`-`"),
    ],
)
def test_a_wrong_call_exits_2_and_says_which(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    assert status == 2
    assert named in capsys.readouterr().err


def test_version_explain_and_list(tmp_path):
    space = Workspace(tmp_path)
    assert space.run("--version").stdout == f"torchlint {__version__}\n"
    assert space.run("--explain", "legacy-syntax").stdout == all_rules()["TL803"].read_page()
    assert "TL803  error    legacy-syntax\n" in space.run("--list-rules").stdout


def test_file_names_agree_with_the_rules_in_them():
    for info in all_rules().values():
        assert (info.level == "advice") == info.is_advice
        if not info.code.startswith("TL09"):
            assert (info.load().code, info.load().name) == (info.code, info.name)


def test_every_flag_is_documented(tmp_path):
    flags = set(re.findall(r"--[a-z][a-z-]+", Workspace(tmp_path).run("--help").stdout))
    page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    assert len(flags) > 30
    assert flags - set(re.findall(r"--[a-z][a-z-]+", page)) == set()


def test_standard_input(tmp_path):
    space = Workspace(tmp_path, {"pyproject.toml": '[tool.torchlint]\nextend-exclude = ["gen"]'})
    assert space.found("-", stdin=LEGACY) == ["stdin:2 TL803"]
    assert space.found("-", "--stdin-filename", "gen/a.py", stdin=LEGACY) == ["gen/a.py:2 TL803"]
    assert space.found("-", "--stdin-filename", "gen/a.py", "--force-exclude", stdin=LEGACY) == []
    assert "y = x.cuda(async=True)" in space.run("-", stdin=LEGACY).stdout


def test_fixing_standard_input_prints_the_program_and_leaves_the_file(tmp_path):
    space = Workspace(tmp_path, {"a.py": "on disk"})
    result = space.concise("--fix", "--stdin-filename", "a.py", "-", stdin=script("old()", "unfixable()"))
    assert (result.returncode, result.stdout) == (1, script("new()", "unfixable()"))
    assert "a.py:3:1: TL001" in result.stderr
    assert space.read("a.py") == "on disk"
    assert space.run("--fix", "-", stdin="def (").stdout == "def ("


def test_file_names_that_look_like_flags(tmp_path):
    space = Workspace(tmp_path, {"-x.py": LEGACY, "--fix": LEGACY})
    assert space.found("-x.py") == ["-x.py:2 TL803"]
    assert space.found("--", "--fix") == ["--fix:2 TL803"]


def test_statistics(tmp_path):
    space = Workspace(tmp_path, {"a.py": script("old()", "unfixable()"), "b.py": LEGACY})
    assert (
        space.run("--statistics").stdout
        == "2  TL001  probe (1 fixable)\n1  TL803  legacy-syntax (1 fixable)\n"
    )
    assert space.json("--statistics")[0] == {"code": "TL001", "rule": "probe", "count": 2, "fixable": 1}


def test_the_pin_is_passed_on_and_mentioned_once(tmp_path):
    files = {"requirements.txt": "torch==1.4.0\n", "a.py": script("versions()"), "b.py": script("versions()")}
    space = Workspace(tmp_path, files)
    result = space.concise("--torch-version", "2.1")
    assert "target (2, 1, 0) pinned (1, 4, 0)" in result.stdout
    assert result.stderr.count("requirements.txt pins torch 1.4,") == 1
    result = space.concise("--torch-version", "project")
    assert "target (1, 4, 0)" in result.stdout
    assert "note:" not in result.stderr
    space.write({"requirements.txt": "torch\n"})
    assert "the target is current torch" in space.concise("--torch-version", "project").stderr


def test_copies_of_a_finding_merge(tmp_path):
    calls = ['repeated("a", "a")', 'repeated("a", "A")', 'repeated("a", "b")', 'repeated("a", "")']
    many = "repeated(" + '"a", ' * 20 + ")"
    found = Workspace(tmp_path, {"a.py": script(*calls, many)}).json()
    assert [each["message"] for each in found] == ["copy 0"] * 5
    assert [each["fix"] and each["fix"]["safe"] for each in found] == [True, False, None, None, True]
    assert [len(each["related"]) for each in found] == [2, 2, 2, 2, 6]


def test_processes_share_the_work_and_change_no_output(tmp_path):
    space = Workspace(tmp_path, {f"d{n % 3}/f{n}.py": script("process()", "old()") for n in range(12)})
    one, three = (space.json("--no-cache", "--jobs", count) for count in "13")
    pids = [{each.pop("message") for each in found if each["line"] == 2} for found in (one, three)]
    assert [len(each) for each in pids] == [1, 3]
    assert one == three


def test_sarif_carries_the_fix(tmp_path):
    log = json.loads(Workspace(tmp_path, {"a.py": LEGACY}).run("--output-format", "sarif").stdout)
    assert "non_blocking" in json.dumps(log["runs"][0]["results"][0]["fixes"][0]["artifactChanges"])


def test_debug_trace_goes_to_stderr(tmp_path):
    result = Workspace(tmp_path, {"a.py": "x = 1\n"}).run("--debug-trace", "--output-format", "json")
    assert result.stdout == "[]\n"
    assert result.stderr.startswith("a.py:\n  not analysed")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("on_terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(tmp_path, on_terminal):
    space = Workspace(tmp_path, {"a.py": script("hang()"), "b.py": script()})
    space.environment["TERM"] = "xterm"
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    release = ["sh", "-c", "until [ -e a.started ]; do sleep 0.05; done; sleep 1; touch a.released"]
    with subprocess.Popen(release, cwd=tmp_path) as releaser:
        try:
            space.run("--jobs", "1", stderr=theirs)
        finally:
            releaser.kill()
    shown = os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert (b"] 1/2 files" in shown) == on_terminal
    assert b"No findings in 2 files." in shown


def test_the_full_format_folds_a_deprecated_api_and_the_closing_lines_count_by_level(tmp_path):
    old = "import torch\n" + "torch.nn.init.xavier_uniform(torch.ones(2, 2))\n" * 3
    work = Workspace(tmp_path, {"a.py": old + "torch.nn.init.normal(w)\ntorch.gesv(a, b)\n", "b.py": old})
    done = work.run()
    assert done.stdout.count("[TL802]") == 3
    assert done.stdout.count("and 2 more in this file: 3:1, 4:1\n") == 2
    assert "8 findings.\n1 error, 7 warnings; --min-level error" in done.stderr
    assert len(work.json()) == 8
