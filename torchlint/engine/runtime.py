"""The deep stack that the analysis runs on."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from torchlint.engine.affinity import on_this_core
from torchlint.engine.garbage import lazy_gc, sweep

T = TypeVar("T")

_STACK_BYTES = 255 * 2**20  # just under what Windows allows; pages that are never touched cost nothing
_RECURSION_LIMIT = 40_000
_ROOMY_FRAME_SLOTS = 2**17

# The recursion limit belongs to the whole process, so callers on several threads take turns.
_turn = threading.Lock()
_local = threading.local()


def with_deep_stack(work: Callable[[], T]) -> T:
    """Run on a thread that can recurse over long chains, and leave the process's settings as they were."""
    if getattr(_local, "is_deep", False):
        return _then_sweep(work)
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run(unpin: Callable[[], None]) -> None:
        _local.is_deep = True
        try:
            unpin()
            with _turn, _raised_recursion_limit(), lazy_gc():
                results.append(_in_roomy_frame(work))
        except BaseException as error:
            errors.append(error)
        done.set()

    with on_this_core() as unpin:
        has_started = _start_deep(threading.Thread(target=run, args=(unpin,), daemon=True))
        if has_started:
            done.wait()
    if not has_started:
        return _then_sweep(work)
    if errors:
        raise errors[0]
    return results[0]


def _start_deep(thread: threading.Thread) -> bool:
    previous = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    except RuntimeError:  # a limit on threads or address space; only very deep files need the stack
        return False
    finally:
        threading.stack_size(previous)
    return True


def _then_sweep(work: Callable[[], T]) -> T:
    result = work()
    sweep()
    return result


def _in_roomy_frame(work: Callable[[], T]) -> T:
    """Since 3.11 Python keeps frames in chunks of 16 KB, and maps and unmaps one whenever a call crosses
    into it, which a recursive walk does all the time. A frame just over 1 MB gets a chunk of 2 MB.
    """
    return _then_sweep(work)


_in_roomy_frame.__code__ = _in_roomy_frame.__code__.replace(co_stacksize=_ROOMY_FRAME_SLOTS)


@contextmanager
def _raised_recursion_limit() -> Iterator[None]:
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)
