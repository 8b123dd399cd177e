"""The `torch.load` calls that read a checkpoint and do not say where to."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import CheckpointUsed, Loaded, Site, Trace, assigned_values, calls, guesses, telling_name

from .load_branches import has_mapped_twin
from .own_files import reads_a_harmless_file


class UnmappedLoad(NamedTuple):
    site: Site
    uses: list[CheckpointUsed]
    """Those that show it to be a checkpoint."""
    all_runs: list[Loaded]
    """Each time that this call runs without a `map_location`."""


def unmapped_loads(trace: Trace) -> Iterator[UnmappedLoad]:
    loads = trace.all(Loaded, hypothetical=True)
    uses: dict[Loaded, list[CheckpointUsed]] = defaultdict(list)
    for use in trace.all(CheckpointUsed, hypothetical=True):
        uses[use.checkpoint.load].append(use)
    by_place: dict[ast.AST, list[Loaded]] = defaultdict(list)
    for load in loads:
        by_place[load.site.node].append(load)

    for same in by_place.values():
        unmapped = [load for load in same if not load.mapped]
        if (
            not unmapped
            or all(has_mapped_twin(trace, load) or reads_a_harmless_file(trace, load) for load in unmapped)
            or trace.is_dead(unmapped[0].site.node)
        ):
            continue
        for load in unmapped:
            telling = [
                use
                for use in uses[load]
                if use.use in ("state", "assigned", "module") or _is_indexed_like_one(use)
            ]
            named = _is_named_like_one(load)
            if load.site.source is not trace.source and (
                named or any(any(frame is load.site.caller for frame in use.site.stack()) for use in telling)
            ):
                continue  # its own file sees enough
            if telling or named:
                yield UnmappedLoad(load.site, telling, unmapped)
                if load.site.source is trace.source:
                    break


def _is_indexed_like_one(use: CheckpointUsed) -> bool:
    key = use.checkpoint.keys[0] if use.checkpoint.keys else None
    return isinstance(key, str) and (key == "epoch" or guesses.CHECKPOINT.fits(key))


def _is_named_like_one(load: Loaded) -> bool:
    """By the global or the attribute that takes it, or else by the last part of the file's name."""
    source, node = load.site.source, load.site.node
    parent = source.parent(node)
    variable = telling_name(source, parent.targets[0]) if isinstance(parent, ast.Assign) else ""
    if guesses.CHECKPOINT.fits(variable) or guesses.PLAIN_DATA.fits(variable):
        return guesses.CHECKPOINT.fits(variable)
    file = calls.argument(node, "f", 0) if isinstance(node, ast.Call) else None
    followed = set()
    while isinstance(file, (ast.BinOp, ast.Call, ast.JoinedStr, ast.Subscript, ast.Name)):
        if isinstance(file, ast.Name):
            if not source.is_local(file) or file.id in followed:
                break
            followed.add(file.id)
            file = next(assigned_values(source, file), None)
        elif isinstance(file, ast.BinOp):
            file = file.left if isinstance(file.op, ast.Mod) else file.right
        elif isinstance(file, ast.JoinedStr):
            file = ast.Constant(
                "".join(str(part.value) for part in file.values if isinstance(part, ast.Constant))
            )
        elif isinstance(file, ast.Subscript):
            file = file.slice
        elif isinstance(file.func, ast.Attribute) and file.func.attr == "format":
            file = file.func.value
        else:
            file = file.args[-1 if calls.last_name(file.func) == "join" else 0] if file.args else None
    name = str(file.value) if isinstance(file, ast.Constant) else telling_name(source, file) if file else ""
    return guesses.CHECKPOINT.fits(
        name.rpartition("/")[2].rpartition(".")[0] or name.rpartition("/")[2]
    ) or name.endswith(".ckpt")
