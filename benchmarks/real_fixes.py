"""Check real projects just before and just after their authors fixed a bug, as listed in `real_fixes.tsv`.

A bug is found if the whole project gets a finding of its rule within five lines of the row's place, or with a
related place there, and the fix leaves fewer of that rule's findings in that file. In a notebook any place
counts.
"""

from __future__ import annotations

import argparse
import csv
import io
import subprocess
import tarfile
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from corpora import add_work_option, run

import torchlint

_NEAR = 5
_READ = ("*.py", "*.ipynb", "*.yaml", "*.yml", "*.json", "*.toml", "*.sh", "*.md")
Row = dict[str, str]


def rows() -> list[Row]:
    lines = Path(__file__).with_name("real_fixes.tsv").read_text(encoding="utf-8").splitlines()
    return list(
        csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t", quoting=csv.QUOTE_NONE)
    )


def _history(row: Row, work: Path) -> Path:
    folder = work / "histories" / row["repository"].replace("/", "+")
    if not folder.exists():
        run("git", "init", "--quiet", "--bare", folder)
    if subprocess.run(
        ["git", "cat-file", "-e", row["fix"] + "^"], cwd=folder, capture_output=True
    ).returncode:
        url = f"https://github.com/{row['repository']}"
        run("git", "fetch", "--quiet", "--depth=2", url, row["fix"], cwd=folder)
    return folder


def unpack(history: Path, commit: str, folder: Path) -> None:
    names = run("git", "ls-tree", "-r", "--name-only", commit, cwd=history).splitlines()
    kinds = [kind for kind in _READ if any(name.endswith(kind[1:]) for name in names)]
    packed = subprocess.run(
        ["git", "archive", commit, "--", *kinds], cwd=history, capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, [each for each in archive if each.isfile()], filter="data")
    (folder / ".git").mkdir()


def _lines(row: Row, history: Path, commit: str) -> list[set[int]]:
    """For each finding of the rule that touches the row's file, its lines there."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, row["repository"].partition("/")[2]).resolve()
        unpack(history, commit, root)
        settings = torchlint.Settings(root=str(root), select=(row["rule"],), respect_gitignore=False)
        found = [each for each in torchlint.check_paths(root, settings=settings) if each.code == row["rule"]]
        places = ([(each.path, each.line), *((at.path, at.line) for at in each.related)] for each in found)
        lines = [
            {line for path, line in each if Path(path).resolve() == root / row["path"]} for each in places
        ]
    return [each for each in lines if each]


def verdict(work: Path, row: Row) -> str:
    warnings.simplefilter("ignore")  # of invalid escapes in old code
    history = _history(row, work)
    before = _lines(row, history, row["fix"] + "^")
    is_near = any(abs(line - int(row["line"])) <= _NEAR for lines in before for line in lines)
    if not before or not (is_near or row["path"].endswith(".ipynb")):
        return "missed"
    return "found" if len(_lines(row, history, row["fix"])) < len(before) else "still reported"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rules", nargs="+", help="only the rows of these rules")
    parser.add_argument("--jobs", type=int, default=1)
    add_work_option(parser)
    options = parser.parse_args()
    chosen = [row for row in rows() if row["rule"] in (options.rules or [row["rule"]])]
    tally: Counter[str] = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for row, outcome in zip(chosen, pool.map(partial(verdict, options.work), chosen), strict=True):
            tally[outcome] += 1
            print(f"- {outcome} {row['rule']} {row['repository']} {row['path']}:{row['line']}", flush=True)
    print(f"{tally['found']} of {tally.total()} were reported before their fix and not after it.")


if __name__ == "__main__":
    main()
