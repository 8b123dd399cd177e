"""A process that lints many files keeps its memory bounded. Each case claims a process of its own."""

import subprocess
import sys

import pytest

PROGRAM = """
import weakref
from torchlint.engine import garbage

class Cycle:
    def __init__(self, size):
        self.parts = [[self] for _ in range(size)]

def leave_garbage(size, hidden=False):
    cycle = Cycle(size)
    if hidden:
        garbage.keep_out_of_sweeps()
    remains = weakref.ref(cycle)
    del cycle
    garbage.sweep()
    return remains

garbage._SPARED_OBJECTS, garbage._GROWTH_BLOCKS, garbage._blocks_in_use = 5_000, 100_000, 0
garbage.claim_process()
with garbage.lazy_gc():
    left = [leave_garbage(4_000, {hidden}) for _ in range(200)]
print(sum(remains() is not None for remains in left))
"""


@pytest.mark.parametrize(("hidden", "most"), [(False, 2), (True, 20)])
def test_garbage_does_not_pile_up(hidden, most):
    program = PROGRAM.format(hidden=hidden)
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert int(result.stdout) <= most
