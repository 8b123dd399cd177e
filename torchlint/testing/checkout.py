"""What every rule case is held to: both front ends agree, and fixes behave."""

from __future__ import annotations

import ast
import contextlib
import io
import json
import os
import re
import tokenize
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from flake8.main.application import Application  # type: ignore[import-untyped]

from torchlint.engine.registry import INTERNAL_ERROR, team_rules
from torchlint.frontends.python_api import check_source, fix_source
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.project.config import Settings


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


class CaseFolder:
    """A directory of files, with some rules selected."""

    def __init__(
        self,
        root: Path,
        files: Mapping[str, str],
        codes: Sequence[str],
        target: str,
        gpu_memory: str | None = None,
    ) -> None:
        self.root, self.files, self.codes = root.resolve(), files, codes
        self.settings = Settings(
            select=codes, torch_version=target, gpu_memory=gpu_memory, root=str(self.root)
        )
        config = f"[tool.torchlint]\nselect = {json.dumps(codes)}\ntorch-version = {json.dumps(target)}\n"
        config += f"gpu-memory = {json.dumps(gpu_memory)}\n" if gpu_memory else ""
        self.write({**files, "pyproject.toml": config})

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            path = (self.root / name).resolve()
            require(path.is_relative_to(self.root), f"the file {name} lies outside the case's folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def name(self, path: str) -> str:
        return (self.root / path).relative_to(self.root).as_posix()

    def findings(self) -> dict[str, list[Diagnostic]]:
        """By file name."""
        found = {
            name: check_source(text, self.root / name, self.settings) for name, text in self.files.items()
        }
        failures = [each for group in found.values() for each in group if each.code not in self.codes]
        require(not failures, "\n".join(f"{each.line}: {each.code} {each.message}" for each in failures))
        return found

    def assert_flake8_agrees(self, found: Mapping[str, Sequence[Diagnostic]]) -> None:
        names = [name for name, text in self.files.items() if _parses(text)]
        if not names:
            return
        report, previous = self.root / "flake8.txt", os.getcwd()
        options = [f"--select={','.join(self.codes)},{INTERNAL_ERROR}", f"--output-file={report}"]
        options += [f"--torchlint-rules={path}" for path in team_rules().paths]
        os.chdir(self.root)
        try:
            Application().run(["-j1", *options, *names])
        finally:
            os.chdir(previous)
        printed = report.read_text(encoding="utf-8").splitlines() if report.exists() else []
        expected = [
            f"{name}:{each.line}:{each.column}: {each.code}" for name in names for each in found[name]
        ]
        places = [" ".join(line.split()[:2]) for line in printed]
        require(sorted(places) == sorted(expected), f"flake8 gives {printed}, and not {expected}")

    def fixed(self, *, unsafe: bool) -> dict[str, str]:
        """The files after fixing, which must compile, keep their comments and need no second run."""
        once = {name: self._fix(name, text, unsafe) for name, text in self.files.items()}
        changed = {name: text for name, text in once.items() if text != self.files[name]}
        self.write(changed)
        try:
            for name, text in changed.items():
                if _parses(self.files[name]):
                    compile(text, name, "exec", dont_inherit=True)
                require(not _comments(self.files[name]) - _comments(text), f"a comment is lost:\n{text}")
                require(self._fix(name, text, unsafe) == text, "fixing again changes it again")
        finally:
            self.write({name: self.files[name] for name in changed})
        return once

    def _fix(self, name: str, text: str, unsafe: bool) -> str:
        result = fix_source(text, self.root / name, replace(self.settings, unsafe_fixes=unsafe))
        failures = [each.message for each in result.remaining if each.code == INTERNAL_ERROR]
        require(not failures, "\n".join(failures))
        return result.text


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def _comments(text: str) -> Counter[str]:
    """But for those with a `noqa`, which a fix may edit."""
    comments = Counter[str]()
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT and not re.search("noqa", token.string, re.I):
                comments[token.string] += 1
    return comments
