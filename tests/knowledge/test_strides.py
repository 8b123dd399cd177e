"""Where strides make torch copy, a write that would spoil a contiguous tensor is harmless."""

import re
import warnings

import pytest

from benchmarks import random_programs
from torchlint import check_source

PLAIN = "torch.rand({size}, requires_grad=True) * 2"
LAYOUTS = (
    f"({PLAIN}).transpose(0, 1)",
    f"({PLAIN}).transpose(-1, -2).clone()",
    f"({PLAIN}).movedim(0, -1) + 1",
    f"({PLAIN}).transpose(0, 1).flip(0)",
    f"({PLAIN}).transpose(0, 1).unsqueeze(0)[0]",
    f"({PLAIN}).contiguous(memory_format=torch.channels_last)",
    f"({PLAIN}).to(memory_format=torch.channels_last)",
    f'torch.einsum("ab...->ba...", {PLAIN})',
    "(torch.rand({size}, 2, requires_grad=True) * 2)[..., 0]",
    "(torch.rand({size}, 2, requires_grad=True) * 2).select(-1, 0)",
    "(torch.rand(2, {size}, requires_grad=True) * 2).transpose(0, 1).contiguous()[:, 1]",
    f"nn.GRU(4, 4, batch_first=True)({PLAIN})[0] * 2",
)
ENDINGS = (
    "{slot}.add_(1)\nresult.sum().backward()",
    "square = {slot} * {slot}\nresult.add_(1)\nsquare.sum().backward()",
)


def program(expression, shape, slot, layout, ending):
    made = (f"{name} = {layout if name == slot else PLAIN}" for name in ("self", "other", "third"))
    text = "\n".join([*random_programs.HEADER, *made, f"result = {expression}", ending, ""])
    return re.sub(
        r"\bself\b", "first", text.replace("{size}", shape.replace("x", ", ")).replace("{slot}", slot)
    )


def outcome(code):
    try:
        return random_programs.outcome_of(code, {})
    except AttributeError:  # the result is a tuple
        return "other"


def harmless_for_their_strides():
    for slots, expression, shape in random_programs.ROWS:
        called = f"{expression}({', '.join(slots)})" if expression.startswith("nn.") else expression
        for slot in dict.fromkeys(re.findall(r"\b(self|other|third)\b", called)):
            for ending in ENDINGS:
                if outcome(program(called, shape, slot, PLAIN, ending)) == "TL302":
                    programs = (program(called, shape, slot, layout, ending) for layout in LAYOUTS)
                    yield from (each for each in programs if outcome(each) == "runs")


@pytest.mark.long
def test_no_operation_is_reported_for_a_tensor_that_torch_copied():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        harmless = list(harmless_for_their_strides())
    assert len(harmless) > 100
    assert [each for each in harmless if check_source(each, settings=random_programs.SETTINGS)] == []
