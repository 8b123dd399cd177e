"""The deep stack that the analysis runs on, with the cycle collector held back."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_STACK_BYTES = 255 * 2**20  # just under what Windows allows; pages that are never touched cost nothing
_RECURSION_LIMIT = 40_000
_FRAME_WORDS = 2**17
_ALLOCATIONS_PER_COLLECTION = 5_000_000
"""A last resort. Nearly all is in use while a file is analysed, so `garbage` collects between files."""

# The limits belong to the whole process, so callers on several threads take turns.
_turn = threading.Lock()
_local = threading.local()


def with_deep_stack(work: Callable[[], T]) -> T:
    """Run on a thread that can recurse over long chains, and leave the process's settings as they were."""
    if getattr(_local, "is_deep", False):
        return work()
    outcome: Future[T] = Future()

    def run() -> None:
        _local.is_deep = True
        try:
            with _turn:
                result = _with_raised_limits(work)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    previous = threading.stack_size(_STACK_BYTES)
    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # a limit on threads or address space; only very deep files need the stack
        return work()
    finally:
        threading.stack_size(previous)
    return outcome.result()


def _with_raised_limits(work: Callable[[], T]) -> T:
    depth, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    sys.setrecursionlimit(max(depth, _RECURSION_LIMIT))
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        return _with_room_for_frames(work)
    finally:
        sys.setrecursionlimit(depth)
        gc.set_threshold(*thresholds)


def _with_room_for_frames(work: Callable[[], T]) -> T:
    """CPython keeps frames in blocks of 16 KB, and maps and unmaps one whenever a call crosses their edge.

    A frame that is too large for those gets a block of the next power of two, whose rest holds all others.
    """
    return work()


_with_room_for_frames.__code__ = _with_room_for_frames.__code__.replace(co_stacksize=_FRAME_WORDS)
