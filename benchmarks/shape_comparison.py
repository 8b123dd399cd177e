"""Run Pyrefly with its torch stubs, torchshapeflow and torchlint on scripts without annotations."""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import torch

from torchlint import Settings, check_source

SAMPLES = Path(__file__).with_name("shape_samples.md")
HEAD = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
_SAMPLE = re.compile(r"^## (.*?)\n\n```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
_MARK = re.compile(r"«(.*?)\|(.*?)»")


def lines_of(command: list[str], script: Path) -> set[int]:
    """Those with an error or a warning."""
    done = subprocess.run([*command, script.name], cwd=script.parent, capture_output=True, text=True)
    return set(map(int, re.findall(rf"{script.name}:(\d+)", done.stdout + done.stderr)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the `bin` of an environment with both tools and the stubs")
    peers = parser.parse_args().peers.absolute()
    packages = [*peers.parent.glob("lib/*/site-packages"), Path(torch.__file__).parent.parent]
    pyrefly = [str(peers / "pyrefly"), "check", "--preset=default", "--output-format=min-text"]
    pyrefly += [f"--site-package-path={each}" for each in packages]
    print("| Bug | Pyrefly | torchshapeflow | torchlint |\n|---|---|---|---|")
    for title, text in _SAMPLE.findall(SAMPLES.read_text("utf-8")):
        bad, good = (HEAD + _MARK.sub(side, text) for side in (r"\1", r"\2"))
        cells = []
        with tempfile.TemporaryDirectory() as folder:
            for name, program in (("bad.py", bad), ("good.py", good)):
                Path(folder, name).write_text(program, "utf-8")
            for command in (pyrefly, [str(peers / "tsf"), "check"]):
                found = lines_of(command, Path(folder, "bad.py")) - lines_of(command, Path(folder, "good.py"))
                cells.append("reports" if found else "silent")
        ours = [
            {each.code for each in check_source(side, settings=Settings(select=["TL65"]))}
            for side in (bad, good)
        ]
        print(f"| {title} | {' | '.join(cells)} | {', '.join(sorted(ours[0] - ours[1])) or 'silent'} |")


if __name__ == "__main__":
    main()
