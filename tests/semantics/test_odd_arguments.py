"""A script may pass anything to any operation, and no rule for shapes may fail on it."""

import random
from contextlib import suppress

from torchlint.shapes import layers, table
from torchlint.shapes.forms import DType, Form, Many, MismatchError, Opaque, UnknownError
from torchlint.shapes.sizes import Batch, symbol

TENSORS = [
    Form(), Form(()), Form((0,), "float32"), Form((3,), "int64", bounds=(0, 9)),
    Form((Batch(2), 3), "float32"), Form((symbol(), 3, 4)), Form((2, 3, symbol(), 5), "float64"),
    Form(None, "bool", symbol(), 3), Opaque(),
]  # fmt: skip
OTHERS = [
    0, 1, 2, 3, -1, 10**12, 0.5, float("inf"), None, True, "", "same", "a b -> b a", b"", ..., (), (0,),
    (2, 2), (1, (2, 3)), (None, -1), symbol(), Opaque(is_number=True), DType("int64"), slice(None),
    Many(TENSORS[4]), tuple(TENSORS[3:5]),
]  # fmt: skip


def test_no_rule_fails():
    rng, failures = random.Random(0), {}

    def arguments():
        return [rng.choice(rng.choice([TENSORS, OTHERS])) for _ in range(rng.randint(1, 4))]

    methods = ("nn.__call__", "Distribution.", "Picture.", "Transform.")  # their first argument is ours
    for name in (each for each in sorted(table.described()) if not each.startswith(methods)):
        for _ in range(150):
            given = arguments()
            try:
                with suppress(MismatchError):
                    made = table.apply(name, given, {})
                    if type(made) is layers.Layer:
                        layers.run(made, "float32", arguments()[:2], {})
                        with suppress(UnknownError):
                            made.state()
            except Exception as error:
                failures[name] = error, given
    assert not failures
