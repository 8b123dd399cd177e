"""The Python API, which the `torchlint` package exports."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import AnyStr, Generic

from torchlint.engine.configuration import Configuration
from torchlint.engine.discovery import Target, discover
from torchlint.engine.run import LintRun
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.model.report.summaries import ModelSummary
from torchlint.project.config import Settings
from torchlint.project.pinned_torch import forget_pins
from torchlint.syntax.encoding import AlreadyDecoded

StrPath = str | os.PathLike[str]

UNNAMED = "untitled.py"


@dataclass(frozen=True)
class FixResult(Generic[AnyStr]):
    text: AnyStr
    fixed: list[Diagnostic]
    """Each at the place that it had when it was fixed."""
    remaining: list[Diagnostic]


@dataclass(frozen=True)
class FixPathsResult:
    changed: list[str]
    fixed: list[Diagnostic]
    remaining: list[Diagnostic]
    unwritten: Mapping[str, str]
    """Why each of these files could not be changed. Their findings are among `remaining`."""


def load_settings(path: StrPath = ".") -> Settings:
    """What the nearest `[tool.torchlint]` says for a file or directory."""
    absolute = os.path.abspath(path)
    return Configuration().settings_in(absolute if os.path.isdir(absolute) else os.path.dirname(absolute))


def check_source(
    text: str | bytes,
    path: StrPath | None = None,
    settings: Settings | None = None,
    *,
    with_changes: bool = False,
) -> list[Diagnostic]:
    """Check a program as if it were the file at `path`."""
    run = LintRun(_configuration(settings, isolated=path is None), with_changes=with_changes)
    return run.over_bytes(os.fspath(path or UNNAMED), as_bytes(text)).diagnostics


def fix_source(
    text: AnyStr,
    path: StrPath | None = None,
    settings: Settings | None = None,
    *,
    only: Callable[[Diagnostic], bool] | None = None,
) -> FixResult[AnyStr]:
    """Fix a program as if it were the file at `path`. `only` picks among the findings that it has now."""
    run = LintRun(_configuration(settings, isolated=path is None), "fix")
    outcome = run.over_bytes(os.fspath(path or UNNAMED), as_bytes(text), only)
    if outcome.rewrite is not None:
        text = outcome.rewrite[1].decode() if isinstance(text, str) else outcome.rewrite[1]
    return FixResult(text, outcome.resolved, outcome.diagnostics)


def check_paths(
    paths: StrPath | Iterable[StrPath],
    settings: Settings | None = None,
    *,
    jobs: int = 1,
    with_changes: bool = False,
) -> list[Diagnostic]:
    """Check files and directories, as the command does."""
    run = LintRun(_configuration(settings), processes=jobs, with_changes=with_changes)
    return run.over(_targets(paths, run)).diagnostics


def fix_paths(
    paths: StrPath | Iterable[StrPath], settings: Settings | None = None, *, jobs: int = 1
) -> FixPathsResult:
    """Fix files and directories in place, as `--fix` does."""
    run = LintRun(_configuration(settings), "fix", write=True, processes=jobs)
    run.over(_targets(paths, run))
    return FixPathsResult(run.written, run.resolved, run.diagnostics, run.unwritten)


def summarize_paths(
    paths: StrPath | Iterable[StrPath], settings: Settings | None = None, *, jobs: int = 1
) -> list[ModelSummary]:
    """Describe the models of scripts, as `--summary` does. An unreadable file raises `ValueError`."""
    run = LintRun(_configuration(settings), "summary", processes=jobs)
    for failure in run.over(_targets(paths, run)).diagnostics:
        raise ValueError(f"{failure.path}: {failure.message}")
    return run.summaries


def as_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else AlreadyDecoded(text.encode(errors="surrogatepass"))


def _configuration(settings: Settings | None, *, isolated: bool = False) -> Configuration:
    forget_pins()
    return Configuration(isolated=isolated) if settings is None else Configuration.fixed(settings)


def _targets(paths: StrPath | Iterable[StrPath], run: LintRun) -> list[Target]:
    listed = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    return discover([os.fspath(path) for path in listed], run.configuration)
