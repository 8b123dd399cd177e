import gc
import sys
import threading

import pytest

from torchlint.engine.runtime import with_deep_stack


def depth(levels):
    return levels and 1 + depth(levels - 1)


def limits():
    return sys.getrecursionlimit(), gc.get_threshold(), threading.stack_size()


def test_the_work_may_recurse_deeply_and_the_limits_come_back():
    before = limits()
    assert with_deep_stack(lambda: depth(20_000)) == 20_000
    with pytest.raises(ZeroDivisionError):
        with_deep_stack(lambda: 1 / 0)
    assert limits() == before


def test_without_threads_the_work_is_still_done(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert with_deep_stack(lambda: depth(5)) == 5


def test_a_call_maps_no_memory_at_any_depth():
    resource = pytest.importorskip("resource")

    def descend(levels):
        for _ in range(2_000):
            depth(1)
        if levels:
            descend(levels - 1)

    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        descend(400)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert with_deep_stack(page_faults) < 1_000
