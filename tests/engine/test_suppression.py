"""`# noqa`, `--add-noqa`, TL092 and baselines."""

import ast
import json
import random
from argparse import Namespace

import pytest
from flake8.processor import FileProcessor
from flake8.violation import Violation

from tests.support.workspace import Workspace, places, script
from torchlint import ConfigError, Settings, fix_source
from torchlint.engine.baseline import parse_baseline, read_baseline, write_baseline
from torchlint.engine.jobs import Fingerprint
from torchlint.engine.noqa import Suppressions, skips_file
from torchlint.syntax.document import read_document

WORDS = ["# noqa", "# noqa:", "# noqa: ", "#noqa", "# NOQA:", "# flake8: noqa", "TL101", "TL1", "TL", "tl101"]
WORDS += ["E501", "TL202", ",", ", ", " ", ":", "\t", "é", "#", "\f"]
SHAPES = [
    "x = 1 #{}",
    "#{}",
    "x = '{}'",
    "x = (\n  1, #{}\n) #{}",
    "x = 1 + \\\n  2 #{}",
    "",
    "if x: #{}\n\ty #{}",
]
SHAPES += ["x = '''{}\n  {}\n''' #{}", "x = '{}' \\\n  '{}'"]


def random_program(rng):
    shapes = rng.choices(SHAPES, k=rng.randint(1, 5))
    comments = lambda: ("".join(rng.choices(WORDS, k=rng.randint(0, 4))) for _ in range(3))  # noqa: E731
    return "\n".join(shape.format(*comments()).replace("##", "#") for shape in shapes) + rng.choice(
        ["\n", ""]
    )


def parse(text):
    return read_document("a.py", text.encode()).parse()


def test_noqa_means_what_it_means_to_flake8():
    rng, verdicts = random.Random(1), set()
    options = Namespace(
        hang_closing=False,
        indent_size=4,
        max_line_length=79,
        max_doc_length=None,
        verbose=0,
        disable_noqa=False,
    )
    for _ in range(1500):
        text = random_program(rng)
        *lines, last = text.split("\n")
        lines = [line + "\n" for line in lines] + ([last] if last else [])
        theirs, ours = FileProcessor("a.py", options, lines), Suppressions(parse(text))
        assert skips_file(text) == theirs.should_ignore_file(), text
        for line in range(1, len(lines) + 1):
            for code in ("TL101", "TL202"):
                violation = Violation(
                    code, "a.py", line, 1, "", theirs.noqa_line_for(line) or lines[line - 1]
                )
                verdicts.add(hidden := violation.is_inline_ignored(False))
                assert ours.hides(code, line) == hidden, (text, line, code)
    assert verdicts == {True, False}


def test_editing_a_comment_never_changes_the_program():
    rng, edits = random.Random(2), 0
    for _ in range(600):
        text = random_program(rng)
        document = read_document("a.py", text.encode())
        source = document.parse()
        comments = Suppressions(source)
        for node in source.nodes(ast.Name):
            if not comments.hides("TL301", node.lineno) and (
                added := comments.adding(node.lineno, ["TL301"])
            ):
                after = parse(document.apply([added]).decode())
                assert Suppressions(after).hides("TL301", node.lineno), text
                assert ast.dump(after.tree) == ast.dump(source.tree), text
                edits += 1
        result = fix_source(text, settings=Settings(select=["TL092"]))
        assert ast.dump(ast.parse(result.text)) == ast.dump(source.tree), text
        assert result.remaining == [], text
    assert edits > 500


def test_add_noqa(tmp_path):
    before = ["old()", "old()  # why", "old()  # noqa: E501 long", "old(x.to(async=1))", "old('''", "''')"]
    space = Workspace(tmp_path, {"a.py": script(*before, "old('# noqa: E501')")})
    assert space.found("--add-noqa") == ["a.py:8 TL001"]
    assert space.read("a.py") == script(
        "old()  # noqa: TL001",
        "old()  # why  # noqa: TL001",
        "old()  # noqa: E501, TL001 long",
        "old(x.to(async=1))  # noqa: TL001, TL803",
        "old('''",
        "''')  # noqa: TL001",
        "old('# noqa: E501')",
    )


def test_unused_suppressions(tmp_path):
    kept = [
        "old()  # noqa: TL0",
        "debatable  # noqa: TL999",
        "x  # noqa",
        "x  # noqa: E501",
        "'# noqa: TL803'",
    ]
    unused = [
        "x  # noqa: TL803",
        "old()  # noqa: TL803,TL001",
        "x  # noqa: TL000 legacy",
        "x  # noqa: TL8  # a",
    ]
    space = Workspace(tmp_path, {"a.py": script(*kept, *unused), "plain.py": "x  # noqa: TL803\n"})
    assert space.found("--select", "TL,TL09") == []
    expected = [*(f"a.py:{line} TL092" for line in range(7, 11)), "plain.py:1 TL092"]
    assert space.found("--select", "TL092") == expected
    assert places(space.flake8("--select", "TL092").stdout) == expected
    space.run("--select", "TL092", "--fix")
    assert space.read("a.py") == script(*kept, "x", "old()  # noqa: TL001", "x  # legacy", "x  # a")


def test_a_baseline_survives_moves_and_formatting_and_shows_what_is_new(tmp_path):
    space = Workspace(
        tmp_path, {"src/a.py": script("def f():", "    old('a', 1)", "old(2)"), "b.py": "def ("}
    )
    baseline = ("--baseline", "known.json")
    assert space.run("--write-baseline", *baseline).returncode == 0
    assert json.loads(space.read("known.json")) == {
        "version": 1,
        "findings": [
            {"path": "b.py", "code": "TL090", "scope": "", "text": ""},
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
    space = Workspace(tmp_path, {**files, "pyproject.toml": '[tool.torchlint]\nbaseline = "known.json"'})
    space.run("--write-baseline")
    (tmp_path / "gone.py").unlink()
    space.write({"a.py": script("y = x.to(async=1)")})
    space.run("--write-baseline", "a.py", "--select", "probe")
    entries = [(entry["path"], entry["code"]) for entry in json.loads(space.read("known.json"))["findings"]]
    assert entries == [("a.py", "TL803"), ("b.py", "TL001"), ("b.py", "TL803")]
    assert space.found() == []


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
