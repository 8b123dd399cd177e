"""One file's work and its outcome, as plain data that passes between processes and into the cache."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from torchlint.engine.registry import ENGINE_LEVELS, INTERNAL_ERROR, all_rules
from torchlint.engine.selection import enabled_codes
from torchlint.knowledge.versions import (
    CURRENT_TORCH,
    SETTLED_TORCH,
    AllowedTorch,
    TorchVersion,
    parse_version,
)
from torchlint.model.report.coverage import LoopCoverage
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.project.amounts import parse_bytes, parse_shape
from torchlint.project.config import Settings
from torchlint.project.dependencies import Dependencies, no_dependencies
from torchlint.project.pinned_torch import Requirements, project_requirements, script_requirements

if TYPE_CHECKING:
    from torchlint.model.report.summaries import ModelSummary

Action = Literal["check", "fix", "add-noqa", "summary"]


class Fingerprint(NamedTuple):
    """What a baseline remembers of a finding. It holds no line number."""

    code: str
    scope: str
    text: str


@dataclass(frozen=True)
class Job:
    path: str
    """Absolute."""
    shown: str
    """The path as the output spells it."""
    codes: tuple[str, ...]
    min_level: str
    torch_version: str
    """As in the settings."""
    project: Requirements
    source_roots: tuple[str, ...]
    unsafe_fixes: bool
    script_arguments: tuple[str, ...] = ()
    gpu_bytes: int | None = None
    input_shapes: tuple[tuple[tuple[int, ...], str], ...] = ()
    world_size: int | None = None
    action: Action = "check"
    baseline: tuple[Fingerprint, ...] = ()
    with_changes: bool = False
    with_fingerprints: bool = False
    with_trace: bool = False
    script: str = ""
    """In a notebook, the written script that is meant instead of the kernel's cells."""
    header: str = ""
    """The script's own requirements. The check fills this in, from the very text that it is given."""

    @property
    def requirements(self) -> Requirements:
        return script_requirements(self.header, self.path, self.project) if self.header else self.project

    @property
    def target(self) -> TorchVersion:
        pin = self.requirements.pin
        if pin and self.torch_version == "project":
            return pin.newest or max(pin.oldest, CURRENT_TORCH)
        return parse_version(self.torch_version) or CURRENT_TORCH

    @property
    def pinned(self) -> AllowedTorch:
        """A safe fix runs on the oldest of these."""
        pin = self.requirements.pin
        assumed = parse_version(self.torch_version) or SETTLED_TORCH
        if pin is None:
            return AllowedTorch(assumed, None)
        return AllowedTorch(min(pin.oldest, assumed if pin.partial else self.target), pin.newest)


@dataclass
class Outcome:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """What is left after the action."""
    fingerprints: list[Fingerprint] = field(default_factory=list)
    loops: list[LoopCoverage] = field(default_factory=list)
    summaries: list[ModelSummary] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    digest: str = ""
    """Of the bytes that were checked."""
    dependencies: Dependencies = field(default_factory=no_dependencies)
    resolved: list[Diagnostic] = field(default_factory=list)
    """The findings that were fixed, or given a `noqa`."""
    rewrite: tuple[bytes, bytes] | None = None
    """The file before and after."""
    header: str = ""
    """As in `Job`, for notes on a file that came from the cache or from standard input."""


def job_for(path: str, settings: Settings) -> Job:
    absolute = os.path.abspath(path)
    return Job(
        path=absolute,
        shown=path,
        codes=enabled_codes(settings, absolute),
        min_level=settings.min_level,
        torch_version=settings.torch_version,
        project=project_requirements(os.path.dirname(absolute)),
        source_roots=tuple(
            os.path.normpath(os.path.join(settings.root, root)) for root in settings.source_roots
        ),
        unsafe_fixes=settings.unsafe_fixes,
        script_arguments=tuple(shlex.split(settings.with_args)),
        gpu_bytes=parse_bytes(settings.gpu_memory or ""),
        input_shapes=tuple(filter(None, map(parse_shape, settings.input_shape))),
        world_size=settings.world_size,
    )


def file_diagnostic(job: Job, code: str, message: str) -> Diagnostic:
    """One of the engine's own reports, about the file as a whole."""
    return Diagnostic(job.shown, 1, 1, 1, 1, code, all_rules()[code].name, ENGINE_LEVELS[code], message)


def crash(job: Job, part: str, error: BaseException) -> Diagnostic:
    import traceback

    if os.environ.get("TORCHLINT_TRACEBACK"):
        traceback.print_exception(error, file=sys.stderr)
    frames = list(traceback.walk_tb(error.__traceback__))
    where = f" ({os.path.basename(frames[-1][0].f_code.co_filename)}:{frames[-1][1]})" if frames else ""
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return file_diagnostic(job, INTERNAL_ERROR, f"torchlint failed in {part}: {cause}{where}")


def position(found: Diagnostic) -> tuple[str, int, int, int, str]:
    """The order of the output."""
    return found.path, found.cell or 0, found.line, found.column, found.code
