"""Handing work to a new thread without changing cores.

Linux starts a thread on an idle core, whose caches are cold. With a thread for each file, and a caller
that only waits for it, that costs about a tenth of a run.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_CORE_FIELD = 36
"""Field 39 of proc_pid_stat(5), counted from the one after the command's name."""


@contextmanager
def on_this_core() -> Iterator[Callable[[], None]]:
    """Pin the caller, and so the threads that it starts. Each of those calls the result to be free again."""
    allowed = None
    if sys.platform == "linux":
        with suppress(OSError, ValueError, IndexError), open("/proc/thread-self/stat", "rb") as status:
            core = int(status.read().rpartition(b")")[2].split()[_CORE_FIELD])
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {core} & allowed)

    def unpin() -> None:
        if sys.platform == "linux" and allowed:
            with suppress(OSError):
                os.sched_setaffinity(0, allowed)

    try:
        yield unpin
    finally:
        unpin()
