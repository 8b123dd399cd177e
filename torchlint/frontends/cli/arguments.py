"""The command's flags."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from torchlint.project.config import LEVELS, OUTPUT_FORMATS, ConfigError, Settings, validate
from torchlint.version import VERSION


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """A setting that was not given is None. Exits on a wrong call."""
    parser = _parser()
    # pre-commit passes file names with no `--` before them.
    argv = [os.path.join(os.curdir, word) if _is_dashed_file(word) else word for word in argv]
    if "--with-args" in argv[:-1]:  # its value may look like a flag
        at = argv.index("--with-args")
        argv[at : at + 2] = [f"--with-args={argv[at + 1]}"]
    split = argv.index("--") if "--" in argv else len(argv)
    arguments = parser.parse_intermixed_args(argv[:split])
    arguments.paths += argv[split + 1 :]
    if arguments.stdin_filename and not arguments.paths:
        arguments.paths = ["-"]
    if "-" in arguments.paths and len(arguments.paths) > 1:
        parser.error("`-` cannot be combined with other paths")
    if arguments.stdin_filename and arguments.paths != ["-"]:
        parser.error("--stdin-filename names standard input, so the only path must be `-`")
    if arguments.paths == ["-"] and (arguments.diagnose or arguments.write_baseline):
        parser.error("--diagnose and --write-baseline work on files, not on `-`")
    if "" in arguments.paths:
        parser.error("a path is empty")
    for flag in ("add_noqa", "write_baseline", "diagnose", "coverage", "summary"):
        if arguments.fix and getattr(arguments, flag):
            parser.error(f"--fix cannot be combined with --{flag.replace('_', '-')}")
    if arguments.diff and (
        arguments.write_baseline or arguments.diagnose or arguments.coverage or arguments.summary
    ):
        parser.error("--diff shows what --fix or --add-noqa would change, and goes with nothing else")
    arguments.paths = arguments.paths or [os.curdir]
    return arguments


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the command line gives."""
    given = {each.name: getattr(arguments, each.name, None) for each in fields(Settings)}
    if arguments.per_file_ignores is not None:
        ignores: dict[str, list[str]] = {}
        for pattern, selector in arguments.per_file_ignores:
            ignores.setdefault(pattern, []).append(selector)
        given["per_file_ignores"] = ignores
    return {name: value for name, value in given.items() if value is not None}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchlint",
        usage="%(prog)s [OPTIONS] [PATH ...]",
        description="Find and fix bugs in PyTorch training code, without running it.",
        epilog="Exit status: 0 if no finding is left, 1 if some are, 2 for a wrong call or a failure.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files or directories (default: .); - is stdin"
    )
    parser.add_argument("--version", action="version", version=f"torchlint {VERSION}")
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    rules: dict[str, Any] = {"action": "extend", "type": _words, "metavar": "RULES"}
    patterns: dict[str, Any] = {"action": "extend", "type": _items, "metavar": "PATTERNS"}

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", **switch, help="apply the safe fixes")
    add("--unsafe-fixes", **switch, help="include fixes that may change a script's results")
    add("--diff", **flag, help="print the fixes as a diff, and write nothing")

    add = parser.add_argument_group("rules").add_argument
    add("--select", **rules, help="codes, prefixes or names, separated by commas")
    add("--extend-select", **rules, help="add to the selected rules")
    add("--ignore", "--extend-ignore", **rules, help="leave these rules out")
    add(
        "--per-file-ignores",
        action="extend",
        type=_pairs,
        metavar="PATTERN:RULE,...",
        help="the same, by file",
    )
    add("--rules", action="extend", type=_items, metavar="PATHS", help="files or folders of your own rules")
    add("--min-level", choices=LEVELS, help="leave out findings below this level")
    add(
        "--torch-version",
        type=_checked("torch-version"),
        metavar="VERSION",
        help="X.Y, X.Y.Z, current or project",
    )
    add("--baseline", type=_checked("baseline"), metavar="FILE", help="leave out the findings in this file")

    add(
        "--with-args",
        type=_checked("with-args"),
        metavar="ARGS",
        help='what the scripts are run with, as in "model=vit optim.lr=0.1"',
    )

    add = parser.add_argument_group("memory").add_argument
    add(
        "--gpu-memory",
        type=_checked("gpu-memory"),
        metavar="SIZE",
        help="what a step must fit in, as in 24GB",
    )
    add(
        "--input-shape",
        action="extend",
        type=_checked("input-shape"),
        metavar="SIZES",
        help="of the model's input, as in 8,3,224,224; once for each input",
    )
    add("--world-size", type=_whole("world-size"), metavar="N", help="the processes that FSDP shards over")

    add = parser.add_argument_group("files").add_argument
    add("--exclude", **patterns, help="skip these instead of the usual ones")
    add("--extend-exclude", **patterns, help="skip these as well")
    add("--force-exclude", **switch, help="apply the excludes to named paths too")
    add("--respect-gitignore", **switch, help="skip what git ignores (default)")
    add("--source-roots", action="extend", type=_items, metavar="DIRS", help="where else imports start from")
    add("--stdin-filename", metavar="PATH", help="the file that standard input stands for")

    add = parser.add_argument_group("output").add_argument
    add("--output-format", choices=OUTPUT_FORMATS, metavar="FORMAT", help=", ".join(OUTPUT_FORMATS))
    add("--statistics", **flag, help="count the findings of each rule instead of listing them")
    add("-q", "--quiet", **flag, help="print no summary, note or progress bar")
    add("--exit-zero", **flag, help="exit with 0 even if findings are left")
    add("--exit-non-zero-on-fix", **flag, help="exit with 1 if a file was changed")
    add("--debug-trace", **flag, help="print what the analysis saw, to stderr")

    group = parser.add_argument_group("running")
    add = group.add_mutually_exclusive_group().add_argument
    add("--config", metavar="FILE", help="use this config file for every path")
    add("--isolated", action="store_true", help="ignore config files")
    add = group.add_argument
    add("-j", "--jobs", type=_whole("jobs"), metavar="N", help="number of processes (default: all cores)")
    add("--no-cache", **flag, help="read and write no cache")
    add("--cache-dir", type=_checked("cache-dir"), metavar="DIR", help="default: .torchlint_cache")

    add = parser.add_argument_group("other tasks").add_mutually_exclusive_group().add_argument
    add("--explain", metavar="RULE", help="print a rule's page")
    add("--list-rules", **flag, help="list the rules")
    add("--add-noqa", **flag, help="put a `# noqa` comment on every finding")
    add("--write-baseline", **flag, help="record the findings in the --baseline file")
    add("--diagnose", metavar="FILE", help="show the findings that explain a traceback (- is stdin)")
    add("--coverage", **flag, help="list the training and evaluation loops, and what was lost in each")
    add("--summary", **flag, help="describe each script's models, and the peak memory of a step")
    add("--lsp", **flag, help="run the language server")
    return parser


def _is_dashed_file(word: str) -> bool:
    return word.startswith("-") and word.endswith((".py", ".ipynb")) and os.path.isfile(word)


def _words(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pairs(text: str) -> list[tuple[str, str]]:
    """`a.py:TL101,b.py:TL2` as in Ruff, or `a.py:TL101,TL2` as in flake8."""
    pairs, pattern = [], ""
    for item in _items(text):
        head, _, selector = item.rpartition(":")
        if not (pattern := head.strip() or pattern):
            raise argparse.ArgumentTypeError(f"expected PATTERN:RULE, not {item!r}")
        pairs.append((pattern, selector))
    return pairs


def _whole(key: str) -> Callable[[str], object]:
    return lambda text: _checked(key)(int(text) if text.isdecimal() else text)


def _checked(key: str) -> Callable[[object], object]:
    def check(value: object) -> object:
        try:
            return validate(key, value)
        except ConfigError as error:
            raise argparse.ArgumentTypeError(
                str(error).removeprefix(f"`{key}` ").replace("a string: ", "")
            ) from None

    return check
