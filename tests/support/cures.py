"""Small projects that are right as they stand, and wrong without the lines marked `# cure: CODE`."""

import re
import textwrap

import torchlint

IMPORTS = (
    "import argparse, importlib, json\n"
    "import torch\n"
    "import torch.nn.functional as F\n"
    "from torch import nn, optim\n"
    "from torch.utils.data import DataLoader, DistributedSampler\n"
)
_CURE = re.compile(r"(?m)^( *).*# cure: (TL\d+)$")


def write(root, files):
    (root / ".git").mkdir(exist_ok=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(IMPORTS * name.endswith(".py") + textwrap.dedent(text), encoding="utf-8")


def findings(root, files, **settings):
    write(root, files)
    chosen = torchlint.Settings(root=str(root), ignore=("TL202", "TL507", "TL8"), **settings)
    return torchlint.check_paths([root], settings=chosen)


def codes(root, files, **settings):
    return sorted({found.code for found in findings(root, files, **settings)})


def cures_in(files):
    return sorted({code for text in files.values() for _, code in _CURE.findall(text)})


def without(code, files):
    def cut(match):
        return f"{match[1]}pass" if match[2] == code else match[0]

    return {name: _CURE.sub(cut, text) for name, text in files.items()}
