"""A static linter for PyTorch training code.

The names below are the public API. They load on first use, so that the command and the flake8
plugin start quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from torchlint.version import VERSION as __version__

if TYPE_CHECKING:
    from torchlint.engine.registry import use_team_rules
    from torchlint.frontends.python_api import (
        FixPathsResult,
        FixResult,
        check_paths,
        check_source,
        fix_paths,
        fix_source,
        load_settings,
        summarize_paths,
    )
    from torchlint.model.report.diagnostics import Diagnostic, FixSummary, RelatedLocation, TextChange
    from torchlint.model.report.summaries import LayerSummary, ModelSummary
    from torchlint.project.config import ConfigError, Settings
    from torchlint.visitors.rule import VisitorRule

# `rules/` is installed as `torchlint.rules`. A checkout that Python imports as it lies has it one level up.
if not os.path.isdir(os.path.join(__path__[0], "rules")):
    __path__.append(os.path.dirname(__path__[0]))

__all__ = [
    "ConfigError",
    "Diagnostic",
    "FixPathsResult",
    "FixResult",
    "FixSummary",
    "LayerSummary",
    "ModelSummary",
    "RelatedLocation",
    "Settings",
    "TextChange",
    "VisitorRule",
    "__version__",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
    "load_settings",
    "summarize_paths",
    "use_team_rules",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in (
            "project.config",
            "model.report.diagnostics",
            "model.report.summaries",
            "frontends.python_api",
            "engine.registry",
            "visitors.rule",
        ):
            if name in vars(module := import_module(f"torchlint.{home}")):
                return getattr(module, name)
    raise AttributeError(f"module 'torchlint' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
