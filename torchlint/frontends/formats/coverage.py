"""What `--coverage` prints."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from torchlint.frontends.formats.safe_text import printable
from torchlint.model.report.coverage import Gap, LoopCoverage


def as_json(loops: Sequence[LoopCoverage]) -> str:
    def plain(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return {key: value for key, value in pairs if key != "lacks_caller" and value is not None}

    return json.dumps([asdict(loop, dict_factory=plain) for loop in loops], indent=2) + "\n"


def as_text(loops: Sequence[LoopCoverage]) -> str:
    lines = []
    for loop in loops:
        lines.append(
            f"{_place(loop)}: {loop.kind} loop, {'partly followed' if loop.gaps else 'followed whole'}"
        )
        for gap in loop.gaps:
            lines += [f"  {_place(gap)}: {gap.reason}", f"    not decided: {', '.join(gap.rules)}"]
    return "".join(f"{printable(line)}\n" for line in lines)


def _place(it: Gap | LoopCoverage) -> str:
    return f"{it.path}:{f'cell {it.cell}:' if it.cell else ''}{it.line}"


def tally(loops: Sequence[LoopCoverage]) -> str:
    """As "2 of 3 training loops were only partly followed"."""
    kinds = " and ".join(sorted({loop.kind for loop in loops}, reverse=True)) or "training or evaluation"
    noun, partly = f"{kinds} loop{'' if len(loops) == 1 else 's'}", sum(bool(loop.gaps) for loop in loops)
    if partly:
        return f"{partly} of {len(loops)} {noun} {'was' if partly == 1 else 'were'} only partly followed"
    return f"{len(loops)} {noun}, followed whole" if loops else f"No {noun} were found"
