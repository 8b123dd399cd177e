"""Write random programs from the operations of the saved-tensor table, and let real torch judge each.

The exit status is 1 if a program that torch runs is reported, or under 95% of those that it rejects are.
"""

from __future__ import annotations

import argparse
import random
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch

from torchlint import Settings, check_source
from torchlint.knowledge.tables import read_rows

HEADER = [
    "import torch",
    "import torch.nn.functional as F",
    "from torch import nn",
    "index = torch.arange(4)",
    "mask = torch.eye(4).bool()",
]
REASONS = {
    "TL302": "modified by an inplace operation",
    "TL303": "leaf Variable that requires grad",
    "TL305": "backward through the graph a second time",
}
LEAST_RECALL = 0.95
SETTINGS = Settings(select=[*REASONS, "TL311"])

# Only the expressions come from the table. What it says they save is what is being tested.
ROWS = [(row[2].split(), row[-2], row[-1]) for row in read_rows("saved_tensors.tsv")]
_LARGEST = 4096
"""Elements of one tensor. A chain of outer products would otherwise fill any memory."""
_LEAVES = ("torch.rand({}, requires_grad=True)", "nn.Parameter(torch.rand({}))", "torch.rand({})")
_VIEWS = (
    *("self[0]", "self[1:]", "self[:, 0]", "self[..., :2]", "self.view(-1)", "self.transpose(0, 1)"),
    *("self.detach()", "self.unsqueeze(0)", "self.reshape(4, -1)", "self"),
)
_WRITES = (
    *("self += other", "self -= 1", "self *= other", "self /= 2", "self[0] = 0.5", "self[0] = other[1]"),
    *("self[:, 0] *= 2", "self[0] += other[0]", "self[1] = self[0] * other[0]", "self[mask] = 0.0"),
    *("self[index] += 1", "self.add_(other)", "self[0].mul_(2)", "self.data.mul_(2)"),
    *("with torch.no_grad(): self += 1", "with torch.no_grad(): torch.neg(other, out=self)"),
)


class Writer:
    """Tries each statement as it is written, and drops those that fail for other reasons, such as shapes."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.tensors: list[str] = []
        self.names: dict[str, Any] = {}
        self.shape = self.random.choice(ROWS)[2]
        self.rows = [row for row in ROWS if row[2] in (self.shape, "4x4")]
        for line in HEADER:
            self._add(line)

    def program(self) -> str:
        size = self.shape.replace("x", ", ")
        self._bind(_LEAVES[0].format(size))
        self._bind(self.random.choice(_LEAVES).format(size))
        self._bind("t0 + t1")
        steps = (self._operation, self._view, self._write, self._backward)
        for step in self.random.choices(steps, (10, 3, 3, 1), k=self.random.randint(3, 8)):
            for _ in range(5):
                if step():
                    break
        total = " + ".join(f"{name}.sum()" for name in self.tensors)
        return "\n".join([*self.lines, f"({total}).backward()", ""])

    def _operation(self) -> bool:
        slots, expression, _ = self.random.choice(self.rows)
        if expression.startswith("nn."):
            expression += f"({', '.join(slots)})"
        return self._bind(self._filled(expression))

    def _view(self) -> bool:
        return self._bind(self._filled(self.random.choice(_VIEWS)))

    def _write(self) -> bool:
        return self._add(self._filled(self.random.choice(_WRITES)))

    def _backward(self) -> bool:
        keep = self.random.choice(("", "", "retain_graph=True"))
        return self._add(self._filled(f"self.sum().backward({keep})"))

    def _filled(self, template: str) -> str:
        """Newer tensors are likelier, which makes for longer chains."""
        weights = [(position + 1) ** 2 for position in range(len(self.tensors))]
        chosen = dict(
            zip(("self", "other", "third"), self.random.choices(self.tensors, weights, k=3), strict=True)
        )
        return re.sub(r"\b(self|other|third)\b", lambda match: chosen[match[0]], template)

    def _bind(self, expression: str) -> bool:
        name = f"t{len(self.tensors)}"
        if not self._add(f"{name} = {expression}"):
            return False
        result = self.names.get(name)
        if isinstance(result, torch.Tensor) and result.numel() > _LARGEST:
            del self.names[name], self.lines[-1]
            return False
        if isinstance(result, tuple):
            self._add(f"{name} = {name}[0]")
        if name in self.names:
            self.tensors.append(name)
        return True

    def _add(self, line: str) -> bool:
        if outcome_of(line, self.names) == "other":
            return False
        self.lines.append(line)
        return True


def outcome_of(code: str, names: dict[str, Any]) -> str:
    """`runs`, the code of the rule whose error torch raised, or `other`."""
    try:
        exec(code, names)
    except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ZeroDivisionError) as error:
        return next((rule for rule, fragment in REASONS.items() if fragment in str(error)), "other")
    return "runs"


@dataclass
class Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    reported: Counter[str] = field(default_factory=Counter)
    false_alarms: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    @property
    def recall(self) -> float:
        return 1 - len(self.misses) / max(sum(self.outcomes[rule] for rule in REASONS), 1)


def judge(count: int, seed: int) -> Tally:
    """A rejected program counts as reported only under the rule for the error that torch raised."""
    tally, number = Tally(), 0
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while tally.outcomes.total() - tally.outcomes["other"] < count:
            number += 1
            torch.manual_seed(number)
            program = Writer(f"{seed}/{number}").program()
            outcome = outcome_of(program, {})
            tally.outcomes[outcome] += 1
            if outcome == "other":
                continue
            codes = {finding.code for finding in check_source(program, settings=SETTINGS)}
            if outcome == "runs" and codes:
                tally.false_alarms.append(f"# {' '.join(sorted(codes))}\n{program}")
            elif outcome in codes:
                tally.reported[outcome] += 1
            elif outcome != "runs":
                tally.misses.append(f"# {outcome}\n{program}")
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--show", type=int, default=3, help="how many false alarms and misses to print")
    options = parser.parse_args()
    tally = judge(options.count, options.seed)
    for title, programs in (("False alarm", tally.false_alarms), ("Miss", tally.misses)):
        for program in programs[: options.show]:
            print(f"# {title}\n{program}")
    print(f"seed {options.seed}, torch {torch.__version__}")
    print(f"{tally.outcomes['other']} more programs failed for other reasons and were left out")
    print(f"torch runs {tally.outcomes['runs']}: {len(tally.false_alarms)} reported")
    for rule in REASONS:
        print(
            f"torch rejects {tally.outcomes[rule]} for the reason of {rule}: {tally.reported[rule]} reported"
        )
    print(f"recall {tally.recall:.2%}")
    return int(bool(tally.false_alarms) or tally.recall < LEAST_RECALL)


if __name__ == "__main__":
    sys.exit(main())
