"""Time torchlint beside its peers, in one run, and print the ratios as a Markdown table.

Every tool gets a copy of the same files: the corpus's `.py` files that both Python and libcst parse.
The checkout is installed as a user would install it, in an environment that holds nothing else.
Times are CPU seconds of one cold process, start-up included, unless a row says otherwise. A round
runs every command once. The result compares the best times of all rounds, and the last column shows
the median and the range of the single rounds' results, and so the machine's noise. Needs a Unix.
"""

from __future__ import annotations

import argparse
import ast
import operator
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from corpora import add_work_option, python_files, resolve, run

PEERS = ("TorchFix==0.7.0", "torch-preflight==0.5.0")
CHECKOUT = Path(__file__).resolve().parent.parent
EDITOR_SESSION = CHECKOUT / "benchmarks" / "editor_session.py"
TORCHLINT = ("-m", "torchlint", "--isolated", "--output-format=concise")
FLAKE8_PARTS = ("flake8", "pyflakes", "pycodestyle", "mccabe")
FLAKE8 = ("-m", "flake8", "--isolated", "--jobs=1", ".")
PARSE_ALL = """
import libcst, pathlib
for path in pathlib.Path().rglob("*.py"):
    libcst.parse_module(path.read_bytes())
"""
LIST_UNPARSABLE = """
import libcst, pathlib
for path in pathlib.Path().rglob("*.py"):
    try:
        libcst.parse_module(path.read_bytes())
    except Exception:
        print(path)
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    """Of the largest single process."""


class Row(NamedTuple):
    """The figure is `field` of the job `measured`, divided by that of `against` if there is one."""

    title: str
    measured: str
    against: str | None
    relation: str
    target: float
    field: str = "cpu"
    on_large: bool = False


ROWS = {
    "libcst": Row("torchlint / bare `libcst.parse_module`", "torchlint", "libcst", "<=", 2),
    "torchfix": Row("TorchFix / torchlint", "torchfix", "torchlint", ">=", 15),
    "preflight": Row("torch-preflight / torchlint", "preflight", "torchlint", ">=", 15),
    "flake8": Row("torchlint / flake8's default checks", "torchlint", "flake8", "<=", 0.5),
    "plugin": Row("flake8 with the plugin / without", "plugin", "flake8", "<=", 1.5),
    "warm": Row("torchlint, warm cache / pyflakes", "warm", "pyflakes", "<=", 0.3),
    "editor": Row("an edit in the editor / a cold run of that file", "edit", "script", "<=", 0.25),
    "files": Row("ten times the files / once", "ten copies", "torchlint", "<=", 12),
    "length": Row("a file ten times as long / once", "long file", "short file", "<=", 12),
    "cores": Row("one core / two, wall time", "torchlint", "two cores", ">=", 1.7, "wall", on_large=True),
    "memory": Row("peak memory of one process, MB", "torchlint", None, "<", 400, "megabytes", on_large=True),
}
RELATIONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


class Job(NamedTuple):
    command: Sequence[str | Path]
    folder: Path
    reports_its_time: bool = False
    """It prints the CPU seconds that count, which are only a part of its own."""


class Bench:
    """The jobs on one corpus. Each is prepared only if a chosen row needs it."""

    def __init__(self, corpus: Path, scratch: Path, work: Path, python: Path) -> None:
        self._python = python
        self._cold = (python, *TORCHLINT, "--no-cache")
        self._scratch = scratch
        self._work = work
        self.files = scratch / "once"
        _copy_parsable(corpus, self.files)

    def job(self, name: str) -> Job:
        jobs: dict[str, Callable[[], Job]] = {
            "torchlint": lambda: Job((*self._cold, "--jobs=1"), self.files),
            "two cores": lambda: Job((*self._cold, "--jobs=2"), self.files),
            "libcst": lambda: Job((self._python, "-c", PARSE_ALL), self.files),
            "torchfix": lambda: Job((self._peers() / "torchfix", "--jobs=1", "."), self.files),
            "preflight": lambda: Job(
                (self._peers() / "torch-preflight", "check", "--jobs=1", "--format=json", "."), self.files
            ),
            "flake8": lambda: Job((self._bare_flake8() / "python", *FLAKE8), self.files),
            "plugin": self._plugin,
            "pyflakes": lambda: Job((self._bare_flake8() / "python", "-m", "pyflakes", "."), self.files),
            "warm": self._warm,
            "edit": lambda: Job(
                (sys.executable, EDITOR_SESSION, self._python, self._script()), self.files, True
            ),
            "script": lambda: Job((*self._cold, self._script()), self.files),
            "ten copies": self._ten_copies,
            "short file": lambda: self._repeated_file(1),
            "long file": lambda: self._repeated_file(10),
        }
        return jobs[name]()

    def _peers(self) -> Path:
        return _environment(self._work / "peers", PEERS)

    def _bare_flake8(self) -> Path:
        """The same flake8 as ours, where neither our plugin nor TorchFix's is installed."""
        return _environment(self._work / "flake8", _as_here(*FLAKE8_PARTS))

    def _plugin(self) -> Job:
        if "torchlint" not in run(self._python, "-m", "flake8", "--version"):
            sys.exit("flake8 does not see the plugin: install torchlint into this environment")
        return Job((self._python, *FLAKE8), self.files)

    def _warm(self) -> Job:
        job = Job(
            (self._python, *TORCHLINT, "--jobs=1", f"--cache-dir={self._scratch / 'cache'}"), self.files
        )
        _measure(job)
        return job

    def _ten_copies(self) -> Job:
        for copy in range(10):
            shutil.copytree(self.files, self._scratch / "ten" / f"copy{copy}")
        return Job((*self._cold, "--jobs=1"), self._scratch / "ten")

    def _script(self) -> Path:
        """The longest file that trains, or else the longest that uses torch."""
        texts = {path: path.read_bytes() for path in python_files(self.files)}
        return max(texts, key=lambda it: (b".backward(" in texts[it], b"torch" in texts[it], len(texts[it])))

    def _repeated_file(self, times: int) -> Job:
        text = self._script().read_bytes()
        folder = self._scratch / f"repeated{times}"
        folder.mkdir()
        (folder / "train.py").write_bytes(re.sub(rb"(?m)^from __future__ .*", b"", text + b"\n") * times)
        # A file past a limit would be refused in no time.
        run(*self._cold, "--select=TL090", cwd=folder)
        return Job((*self._cold, "--jobs=1"), folder)


def _copy_parsable(corpus: Path, destination: Path) -> None:
    destination.mkdir()
    for path in python_files(corpus):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):
            continue
        copy = destination / path.relative_to(corpus)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
    for name in run(sys.executable, "-c", LIST_UNPARSABLE, cwd=destination).splitlines():
        (destination / name).unlink()


def _environment(folder: Path, pins: Sequence[str]) -> Path:
    stamp = folder / "pins.txt"
    wanted = "\n".join([sys.version, *pins])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {' '.join(pins)}", file=sys.stderr)
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *pins)
        stamp.write_text(wanted)
    return folder.resolve() / "bin"


def _as_here(*packages: str) -> list[str]:
    return [f"{name}=={version(name)}" for name in packages]


def _install_checkout(work: Path) -> Path:
    python = _environment(work / "torchlint", _as_here("libcst", "pygls", *FLAKE8_PARTS)) / "python"
    # Built from a copy, since setuptools leaves a build folder that keeps deleted modules alive.
    with tempfile.TemporaryDirectory() as scratch:
        leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
        copy = shutil.copytree(CHECKOUT, Path(scratch, "checkout"), ignore=leftovers)
        run(python, "-m", "pip", "install", "--quiet", copy)
    return python


def _measure(job: Job) -> Cost:
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(job.command, cwd=job.folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)  # counts the workers that it waited for, too
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        complaint = errors.read().decode(errors="replace")
        output.seek(0)
        printed = output.read() if job.reports_its_time else b""
    # A tool that crashed early would look fast.
    if process.returncode not in (0, 1) or (process.returncode and "Traceback (most recent" in complaint):
        sys.exit(f"{' '.join(map(str, job.command))} failed:\n{complaint[-3000:]}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    cpu = float(printed) if job.reports_its_time else usage.ru_utime + usage.ru_stime
    return Cost(cpu, wall, usage.ru_maxrss * bytes_per_unit / 1e6)


def _table_lines(corpus: Path, rows: Sequence[Row], rounds: int, work: Path, python: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(corpus, Path(scratch), work, python)
        sizes = [path.read_bytes().count(b"\n") for path in python_files(bench.files)]
        if not sizes:
            sys.exit(f"{corpus} holds no Python file that parses")
        names = dict.fromkeys(name for row in rows for name in (row.measured, row.against) if name)
        jobs = {name: bench.job(name) for name in names}
        costs: dict[str, list[Cost]] = {name: [] for name in jobs}
        for _ in range(rounds):
            for name, job in jobs.items():
                costs[name].append(_measure(job))
                print(f"{corpus.name}: {name}: {costs[name][-1].cpu:.2f} s", file=sys.stderr)
    where = f"{corpus.name} ({len(sizes):,} files, {sum(sizes):,} lines)"
    return [f"| {where} | {' | '.join(_cells(row, costs))} |" for row in rows]


def _cells(row: Row, costs: dict[str, list[Cost]]) -> tuple[str, ...]:
    measured = [getattr(cost, row.field) for cost in costs[row.measured]]
    if row.against:
        against = [getattr(cost, row.field) for cost in costs[row.against]]
        figure, seconds = min(measured) / min(against), f"{min(measured):.2f} / {min(against):.2f}"
        rounds = [ours / theirs for ours, theirs in zip(measured, against, strict=True)]
    else:  # a peak, where the worst round counts
        figure, seconds, rounds = max(measured), "", measured
    holds = "yes" if RELATIONS[row.relation](figure, row.target) else "**no**"
    spread = f"{statistics.median(rounds):.2f} ({min(rounds):.2f} to {max(rounds):.2f})"
    return row.title, seconds, f"{figure:.2f}", f"{row.relation} {row.target:g}", holds, spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", nargs="*", default=["examples", "timm"], help="folders or pinned names")
    parser.add_argument("--large", default="diffusers", help="the corpus for the rows `cores` and `memory`")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="measure the torchlint that this Python has installed")
    add_work_option(parser)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    python = options.python.absolute() if options.python else _install_checkout(options.work)
    rows = [ROWS[name] for name in options.rows]
    plan = [(name, [row for row in rows if not row.on_large]) for name in options.corpora]
    plan.append((options.large, [row for row in rows if row.on_large]))
    print(
        f"Python {platform.python_version()}, libcst {version('libcst')}, flake8 {version('flake8')}, ",
        end="",
    )
    print(f"{os.cpu_count()} {platform.machine()} cores; best of {options.rounds}.\n")
    print("| Corpus | Measure | Seconds | Result | Target | Holds | Rounds |\n|---|---|---|---|---|---|---|")
    for name, chosen in plan:
        if chosen:
            lines = _table_lines(resolve(name, options.work), chosen, options.rounds, options.work, python)
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
