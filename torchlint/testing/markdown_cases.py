"""Reading rule cases from Markdown. docs/testing.md describes the format."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MAIN = "train.py"

USUAL_IMPORTS = {
    "copy": "import copy",
    "io": "import io",
    "itertools": "import itertools",
    "math": "import math",
    "os": "import os",
    "np": "import numpy as np",
    "torch": "import torch",
    "dist": "import torch.distributed as dist",
    "F": "import torch.nn.functional as F",
    "nn": "from torch import nn",
    "optim": "from torch import optim",
    **{name: f"from torch.autograd import {name}" for name in ("Function", "Variable")},
    **{
        name: f"from torch.utils.data import {name}"
        for name in ("DataLoader", "DistributedSampler", "TensorDataset")
    },
    "DDP": "from torch.nn.parallel import DistributedDataParallel as DDP",
}

RUN_MARKS = {"raises", "passes", "same", "prints", "gpu", "cpu", "ranks"}
"""They ask for a run on torch, which only torchlint's own suite makes."""

_FLAGS = {"fixed", "unsafe", "nofix", "bare", "passes", "same", "gpu", "cpu"}
_VALUES = {"file", "also", "raises", "prints", "ranks", "norun", "gpu-memory"}
_TOKEN = re.compile(
    r"^#+ +(?P<title>[^\n]*)$|^(?P<fence>```+)(?P<info>[^\n]*)\n(?P<code>.*?)^(?P=fence)$", re.M | re.S
)
_MARKER = re.compile(r"[ \t]*# (expect|related)\b:?(.*)$")
_MARKED_RULE = re.compile(r'([\w-]+)(?: +"([^"]*)")?')


class Marker(NamedTuple):
    kind: str
    line: int
    """In the file that is checked, usual imports included."""
    rule: str
    fragment: str


@dataclass
class Block:
    """One file of a case."""

    line: int
    options: dict[str, str]
    code: str
    """Without its markers."""
    imports: list[str]
    markers: list[Marker]
    fixed: dict[bool, str] = field(default_factory=dict)
    """By whether unsafe fixes are on."""

    @property
    def name(self) -> str:
        return self.options.get("file", MAIN)

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.imports) + self.code

    def without_imports(self, text: str) -> str:
        for line in self.imports:
            text = re.sub(f"^{re.escape(line)}\n", "", text, count=1, flags=re.M)
        return text


@dataclass
class Case:
    path: Path
    title: str
    main: Block
    extras: list[Block]

    @property
    def blocks(self) -> list[Block]:
        return [self.main, *self.extras]

    @property
    def options(self) -> dict[str, str]:
        return self.main.options

    @property
    def is_bad(self) -> bool:
        return any(marker.kind == "expect" for block in self.blocks for marker in block.markers)

    @property
    def where(self) -> str:
        return f"{self.path}:{self.main.line}"


def target_of(text: str) -> str:
    target = re.search(r"^# target-torch: *(\S+)", text, re.M)
    return target[1] if target else "current"


def read_cases(path: Path) -> list[Case]:
    """Raises `ValueError` for what would otherwise be passed over in silence."""
    text = path.read_text(encoding="utf-8-sig")
    cases: list[Case] = []
    extras: list[Block] = []
    latest: dict[str, Block] = {}
    title, section_start = "", 0

    def close_section() -> None:
        if extras and len(cases) == section_start:
            raise ValueError(f"{path}:{extras[0].line}: this section has extra files and no main block")

    for token in _TOKEN.finditer(text):
        if token["title"] is not None:
            close_section()
            title, extras, section_start = token["title"], [], len(cases)
            continue
        if token["info"].split()[:1] != ["python"]:
            continue
        line = text.count("\n", 0, token.start()) + 1
        block = _block(line, _options(token["info"], f"{path}:{line}"), token["code"])
        if "fixed" in block.options:
            unsafe, subject = "unsafe" in block.options, latest.get(block.name)
            if (
                subject is None
                or unsafe in subject.fixed
                or block.options.keys() - {"fixed", "unsafe", "file"}
            ):
                raise ValueError(
                    f"{path}:{line}: a fixed block follows its code, once, and takes no other marks"
                )
            subject.fixed[unsafe] = block.code
            continue
        if "unsafe" in block.options:
            raise ValueError(f"{path}:{line}: `unsafe` goes with `fixed`")
        latest[block.name] = block
        if block.name == MAIN:
            cases.append(Case(path, title, block, extras))
        else:
            extras.append(block)
    close_section()
    return cases


def _options(info: str, where: str) -> dict[str, str]:
    options = {}
    for word in shlex.split(info)[1:]:
        key, _, value = word.partition("=")
        if key not in (_VALUES if value else _FLAGS):
            raise ValueError(f"{where}: unknown mark `{word}`")
        options[key] = value
    return options


def _block(line: int, options: dict[str, str], marked: str) -> Block:
    rows = marked.split("\n")
    code = "\n".join(_MARKER.sub("", row) for row in rows)
    imports = [] if "bare" in options or not code.strip() else _missing_imports(code)
    markers = [
        Marker(marker[1], number, rule, fragment)
        for number, row in enumerate(rows, len(imports) + 1)
        if (marker := _MARKER.search(row))
        for rule, fragment in _MARKED_RULE.findall(marker[2])
    ]
    return Block(line, options, code, imports, markers)


def _missing_imports(code: str) -> list[str]:
    if "from __future__" in code:
        return []
    missing = []
    for name, statement in USUAL_IMPORTS.items():
        imported = rf"\bimport +(\([^)]*|[\w ,]*|[\w.]+ +as +)\b{name}\b(?! +as\b)(?!\S* +as\b)"
        bound = re.search(rf"{imported}|^{name} *=|^(class|def) {name}\b", code, re.M)
        used = re.search(rf"(?<![\w.]){name}[.(),]", re.sub(r"(?m)^\s*(from|import) .*", "", code))
        # Fixes may need torch where the code does not.
        if not bound and (used or (name == "torch" and not re.search(r"(import|from) torch\b", code))):
            missing.append(statement)
    return missing
