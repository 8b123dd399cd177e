import gc
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import torchlint
from tests.support.paths import ROOT
from torchlint import ConfigError, Settings, TextChange
from torchlint.model.core.events import Event
from torchlint.model.core.trace import Trace

BAD = "import torch\ny = x.cuda(async=True)\n"
GOOD = "import torch\ny = x.cuda(non_blocking=True)\n"


def test_check_source():
    (found,) = torchlint.check_source(BAD, "train.py", Settings(), with_changes=True)
    assert (found.path, found.line, found.column, found.code) == ("train.py", 2, 12, "TL803")
    (change,) = found.fix.changes
    assert isinstance(change, TextChange)
    line = BAD.split("\n")[change.line - 1]
    assert line[: change.column - 1] + change.text + line[change.end_column - 1 :] == GOOD.split("\n")[1]
    assert torchlint.check_source(BAD, settings=Settings(ignore=["legacy-syntax"])) == []
    assert [found.code for found in torchlint.check_source("def (")] == ["TL090"]


@pytest.mark.parametrize("head", ["", "\ufeff", "# coding: latin-1\r\n# 训练\r\n"])
def test_fix_source_gives_back_the_form_that_it_got(head):
    result = torchlint.fix_source(head + BAD)
    assert (result.text, len(result.fixed), result.remaining) == (head + GOOD, 1, [])
    assert torchlint.fix_source(BAD.encode("utf-8-sig")).text == GOOD.encode("utf-8-sig")


def test_fix_source_can_fix_one_finding():
    result = torchlint.fix_source(BAD + BAD, only=lambda found: found.line == 4)
    assert result.text == BAD + GOOD
    assert result.remaining[0].fix.safe


def test_paths(tmp_path):
    for name in ("a.py", "b.py", "c.py"):
        (tmp_path / name).write_text(BAD)
    (tmp_path / "pyproject.toml").write_text('[tool.torchlint]\nextend-exclude = ["c.py"]')
    expected = [str(tmp_path / "a.py"), str(tmp_path / "b.py")]
    assert [found.path for found in torchlint.check_paths(tmp_path, jobs=2)] == expected
    assert len(torchlint.check_paths([tmp_path], Settings())) == 3
    result = torchlint.fix_paths([tmp_path])
    assert (result.changed, len(result.fixed), result.remaining, result.unwritten) == (expected, 2, [], {})
    assert (tmp_path / "a.py").read_text() == GOOD


def test_wrong_settings_raise():
    with pytest.raises(ConfigError, match="list of strings"):
        Settings(select="TL803")
    with pytest.raises(ConfigError, match="unknown rule `TL000`"):
        torchlint.check_source(BAD, settings=Settings(select=["TL000"]))


def test_calls_from_threads_leave_the_process_as_it_was():
    def settings():
        return sys.getrecursionlimit(), gc.get_threshold(), gc.get_freeze_count()

    before = settings()
    with ThreadPoolExecutor(4) as pool:
        assert [len(found) for found in pool.map(torchlint.check_source, [BAD, GOOD] * 8)] == [1, 0] * 8
    assert settings() == before


def test_no_trace_outlives_its_file():
    """One that a rule's cache keeps alive gets old, and then only a slow, full collection frees it."""

    def traces():
        gc.collect()
        return {id(each) for each in gc.get_objects() if type(each) is Trace}

    before = traces()
    assert torchlint.check_source(BAD, settings=Settings(extend_select=["TL9"]))
    assert traces() <= before


def test_a_traces_events_are_freed_without_the_cycle_collector():
    def events():
        return sum(isinstance(each, Event) for each in gc.get_objects())

    script = "import torch\nx = torch.ones(2, requires_grad=True)\n" + "x = x * 2\n" * 200
    gc.collect()
    gc.disable()
    try:
        before = events()
        torchlint.check_source(script)
        assert events() - before < 10
    finally:
        gc.enable()


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in torchlint.__all__:
        assert getattr(torchlint, name)
        assert re.search(rf"`(torchlint\.)?{name}\b", page), name
