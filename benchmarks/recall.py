"""Put everyday bugs into real projects, one at a time, and count how many are found.

Whether an edit makes a bug is decided from syntax and names, without torchlint's analysis. It counts as
found if the rule reports the edited statement, or, for a slip that may show anywhere in the project, if
the edited file or one that reads it has something new to say under the rule. `recall_labels.tsv` lists
the edits that turned out to make no bug; they are left out, and counted.
"""

from __future__ import annotations

import argparse
import ast
import random
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Container, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import recall_loops
import recall_models
from corpora import add_work_option, python_files, resolve
from recall_optimizers import late_moves, unfiltered
from recall_project import Project
from recall_syntax import Mutation, says
from recall_tensors import inplace_writes, unmapped_loads, volatile_flags

import torchlint
from torchlint.engine.configuration import Configuration
from torchlint.engine.discovery import Target
from torchlint.engine.jobs import Outcome
from torchlint.engine.registry import INTERNAL_ERROR
from torchlint.engine.run import LintRun

_FIRST_RULES = ("TL101", "TL201", "TL202", "TL301", "TL302", "TL401")
RULES = tuple(sorted({*_FIRST_RULES, "TL103", "TL403", "TL410", "TL502", "TL505", "TL506", "TL509", "TL704"}))
_MOVES = r"\.(cuda|to)\("


class Mutant(NamedTuple):
    rule: str
    edit: str
    line: int
    code: bytes
    expected_lines: frozenset[int] = frozenset()
    """Empty if the finding may stand anywhere."""


class Result(NamedTuple):
    rule: str
    edit: str
    place: str
    verdict: str
    """`found`, `missed`, `admitted` (missed, and coverage says that the rule lost sight) or `no bug`."""


def mutants(source: bytes, self_moving: Container[str] = ()) -> Iterator[Mutant]:
    def mutations(tree: ast.Module) -> Iterator[Mutation]:
        yield from late_moves(tree, self_moving)
        for edits in (unmapped_loads, volatile_flags, inplace_writes, unfiltered):
            yield from edits(tree)

    for index in count():
        tree = ast.parse(source)
        mutation = next(islice(mutations(tree), index, None), None)
        if mutation is None:
            return
        targets = mutation.apply()
        code = ast.unparse(tree) + "\n"
        # Printing moves every line, but keeps the order of the statements.
        printed = dict(zip(_statements(tree), _statements(ast.parse(code)), strict=True))
        spans = (range(printed[target].lineno, (printed[target].end_lineno or 0) + 1) for target in targets)
        yield Mutant(*mutation[:3], code.encode(), frozenset(line for span in spans for line in span))


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt))


def is_found(mutant: Mutant, path: Path, root: Path) -> bool:
    settings = torchlint.Settings(root=str(root))
    return any(
        line in mutant.expected_lines
        for found in torchlint.check_source(mutant.code, path=str(path), settings=settings)
        if found.code == mutant.rule
        for line in (found.line, *(place.line for place in found.related if place.path == found.path))
    )


def _makers(source: bytes) -> dict[str, bool]:
    """For each function and class, whether it may give back a module that is on its device already."""
    makers = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            makers[node.name] = says(node, _MOVES)
        elif isinstance(node, ast.ClassDef):
            constructors = (item for item in node.body if getattr(item, "name", "") == "__init__")
            makers[node.name] = any(says(constructor, _MOVES) for constructor in constructors)
    return makers


def all_mutants(project: Project, rules: Container[str]) -> Iterator[tuple[Path, Mutant]]:
    for plant in (*recall_loops.plants(project), *recall_models.plants(project)):
        path, code = project.planted(plant)
        yield path, Mutant(plant.rule, plant.edit, min(node.lineno for node in plant.changes), code)
    if not any(rule in rules for rule in _FIRST_RULES):
        return
    scripts = {
        path: source
        for path, source in project.texts.items()
        if re.search(rb"(?m)^import torch\b(?!\S* as)", source)
    }
    makers = {path: _makers(source) for path, source in scripts.items()}
    anywhere = {name for in_file in makers.values() for name, moves in in_file.items() if moves}
    for path, source in scripts.items():
        self_moving = {name for name in anywhere if makers[path].get(name, True)}
        yield from ((path, mutant) for mutant in mutants(source, self_moving))


def _check(root: Path, paths: list[str], rules: tuple[str, ...]) -> dict[str, Outcome]:
    settings = torchlint.Settings(root=str(root), select=rules, respect_gitignore=False)
    run = LintRun(Configuration.fixed(settings))
    targets = [Target(path, False) for path in paths]
    return {job.path: outcome for job, outcome in run.over(targets).outcomes.items()}


def _verdict(mutant: Mutant, path: Path, root: Path, before: dict[str, Outcome]) -> str:
    def said(outcome: Outcome) -> Counter[str]:
        """A second cause of a finding that was there before shows as one more related place."""
        own = [found for found in outcome.diagnostics if found.code == mutant.rule]
        related = (place.message for found in own for place in found.related)
        return Counter([*(found.message for found in own), *related])

    if mutant.expected_lines and is_found(mutant, path, root):
        return "found"
    readers = [name for name, outcome in before.items() if str(path) in outcome.dependencies["files"]]
    readers.sort(key=lambda name: not before[name].loops)
    admitted, original = False, path.read_bytes()
    path.write_bytes(mutant.code)
    try:
        for name in dict.fromkeys([str(path), *readers]):
            after = _check(root, [name], (mutant.rule,))[name]
            if name in before and said(after) - said(before[name]):
                return "found"
            gaps = (gap for loop in after.loops for gap in loop.gaps)
            admitted = admitted or any(mutant.rule in gap.rules for gap in gaps)
    finally:
        path.write_bytes(original)
    return "admitted" if admitted else "missed"


def _no_bugs() -> set[tuple[str, ...]]:
    rows = Path(__file__).with_name("recall_labels.tsv").read_text(encoding="utf-8").splitlines()
    return {tuple(row.split("\t")[:2]) for row in rows}


def _lift_waivers(root: Path) -> None:
    """A comment that was meant for flake8's own checks would hide every finding in its file."""
    for path in python_files(root):
        text, waivers = re.subn(rb"(?i)# flake8(?=[:=])", b"#", path.read_bytes())
        if waivers and not path.is_symlink():
            path.write_bytes(text)


def measure(options: argparse.Namespace, folder: Path) -> list[Result]:
    warnings.simplefilter("ignore")  # of invalid escapes in old code
    results, no_bugs = [], _no_bugs()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(folder, Path(scratch, folder.name), symlinks=True)).resolve()
        _lift_waivers(root)
        project = Project(root)
        planted, files = list(all_mutants(project, options.rules)), list(map(str, project.trees))
        del project
        before = _check(root, files, RULES)
        for found in (each for outcome in before.values() for each in outcome.diagnostics):
            if found.code == INTERNAL_ERROR:  # or it would pass for a miss
                print(f"{found.path}: {found.message}", file=sys.stderr)
        for rule in options.rules:
            own = [(path, mutant) for path, mutant in planted if mutant.rule == rule]
            random.Random(f"{folder.name} {rule}").shuffle(own)
            for path, mutant in own[: options.sample]:
                place = f"{path.relative_to(root.parent)}:{mutant.line}"
                verdict = "no bug" if (rule, place) in no_bugs else _verdict(mutant, path, root, before)
                results.append(Result(rule, mutant.edit, place, verdict))
                if options.keep and verdict in ("missed", "admitted"):
                    options.keep.mkdir(parents=True, exist_ok=True)
                    (options.keep / f"{rule} {place.replace('/', '|')}").write_bytes(mutant.code)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", nargs="*", default=["examples"], help="projects: folders or pinned names")
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--sample", type=int, help="at most this many seeded edits of a rule in a project")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the edited files that were missed")
    add_work_option(parser)
    options = parser.parse_args()
    folders = [resolve(name, options.work) for name in options.corpora]
    with ProcessPoolExecutor(options.jobs) as pool:
        results = [each for found in pool.map(partial(measure, options), folders) for each in found]
    print(
        "| Rule | Found | Recall | Misses that coverage admits | Edits that made no bug |\n"
        + "|---" * 5
        + "|"
    )
    for rule in (*options.rules, "all"):
        tally = Counter(each.verdict for each in results if rule in (each.rule, "all"))
        found, bugs = tally["found"], tally.total() - tally["no bug"]
        share = f"{found / bugs:.0%}" if bugs else "no edit applies"
        print(
            f"| {rule} | {found}/{bugs} | {share} | {tally['admitted']}/{bugs - found} | {tally['no bug']} |"
        )
    for rule, edit, place, verdict in sorted(results):
        if verdict in ("missed", "admitted"):
            print(f"- {verdict} {rule} {place} ({edit})")


if __name__ == "__main__":
    main()
