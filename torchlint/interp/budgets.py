"""The limits of the analysis. They count steps, never seconds, and running out only loses knowledge."""

from typing import NamedTuple

RUN_STEPS = 30_000
STEPS_PER_STATEMENT = 40
"""What one entry point may execute before calls stop being followed, and more for each statement of its file.
It is a last resort: `repeats` keeps ordinary code far below it."""

FIRST_CANDIDATE_STEPS = 6_000
"""Where many candidate models have used that up, the first of them is followed for this much longer."""

COSTLY_BRANCH = 2_000
REFUNDED_STEPS = 25_000
"""A branch that returns or exits before any training gets back what it cost, from the one up to the other."""

FILE_STEPS = 50_000
"""Once a file has cost this, as a suite of tests can, its other entry points get only `STEPS_ELSEWHERE`.
All that they record is held at once."""

FILE_GUARD_WORK = 300_000
"""The same limit in nodes of the decision diagrams, some 100 MB, for both walks and a file of any size."""

REPEATS = 3
REPEATED_STEPS = 5_000
"""A call that was followed this often from one place, at this cost in all, is followed no more."""

REPEATED_UPDATES = 16
"""In place of `REPEATS` for a call with a backward pass or a step: to skip one would hide what all lack."""

REPEATED_PLAIN_STEPS = 200
"""The same cost for a call that never touched anything of torch's, and gave only numbers and strings."""

STEPS_ELSEWHERE = 300
"""One call from a file of models into another file, which is checked by itself."""

FACTORY_STEPS = 60
"""The same from a function of such a file that nothing calls, and for the repeats of all these together.
They only build what is checked class by class anyway."""

REUSE_AFTER = 300
REUSE_AFTER_IN_LIBRARY = 40
"""What a module class's constructor or `forward` has cost when the walk starts to reuse its results."""

UNLIKE_REPLAY_AFTER = 800
"""The same for a `forward` whose effect cannot be replayed, so that only its result's graph is kept."""

PATH_GROWTH = 6
"""Conditions that a call may add to the path by raising elsewhere. More would slow all that follows."""

IMPORTED_FILES = 500
IMPORT_STEPS = 600
"""Modules that are read for one checked file, and statements for working out one of their names."""

GUARD_WORK_PER_STEP = 20
"""New nodes of the decision diagrams that count as one statement."""

CALL_DEPTH = 120
CHOICE_WIDTH = 8
PLAIN_CHOICE_WIDTH = 3
CANDIDATES = 64
"""Alternatives that one value may have: any value, a number or a string, and a model or what makes one."""

CANDIDATE_PARTS = 3
"""The candidates that are followed where a setting picks a part within a model."""

EXCLUSIVE_CONSTANTS = 64
"""Constants that one value may be compared with before we stop knowing that it equals only one."""

WRITES_KEPT = 16
"""Conditional writes that one variable remembers. Of models and what makes them, it takes `CANDIDATES`."""

UNROLLED_ITEMS = 8
UNROLLED_NEST = 32
"""A literal sequence is unrolled up to this length, and nested ones up to this product. Layers always are."""

SEQUENCE_ITEMS = 64
STRING_LENGTH = 400

EXACT_STEPS = 20_000
EXACT_ENTRY_STEPS = 2_000
"""What the walk for shapes may execute for the module, and for one class of a file of models."""

SUMMARY_STEPS = 150_000
"""What the walk for a summary may execute."""


class Room(NamedTuple):
    """The limits that differ between the walks."""

    unrolled: int
    nest: int
    items: int
    import_steps: int
    recursion: int = 2
    repeated_loops: int = 0
    """How deep a loop may lie and still get two passes within a later pass of another."""
    whiles: bool = False
    """A `while` goes on for as long as its test is known to hold."""


def usual_room() -> Room:
    return Room(UNROLLED_ITEMS, UNROLLED_NEST, SEQUENCE_ITEMS, IMPORT_STEPS)


def room_for_shapes() -> Room:
    return usual_room()._replace(unrolled=64, nest=512)


FOR_SUMMARIES = Room(4096, 10**9, 4096, 20_000, repeated_loops=3)
WITHIN_MODELS = FOR_SUMMARIES._replace(recursion=8, whiles=True)
