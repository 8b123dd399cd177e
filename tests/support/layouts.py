"""The five main bugs, each split over a script and the files that it imports, and ways to lay those out."""

from textwrap import dedent
from typing import NamedTuple

_IMPORTS = "import torch\nfrom torch import nn\n"


class Bug(NamedTuple):
    """`base` may be needed by `parts`, and `parts` by the script. One line is marked `# expect`."""

    code: str
    base: str
    parts: str
    script: str
    repair: str
    """Text that is in the script only once it is fixed."""


_NET = """
    class Base(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 4)
"""
_CHILD = """
    class Net(Base):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(4, 2)

        def forward(self, x):
            return self.head(self.body(x)).sigmoid()
"""

BUGS = {
    "optimizer from a factory": Bug(
        "TL101",
        _NET,
        _CHILD
        + """
    def make(net):
        return torch.optim.Adam(net.parameters())
        """,
        """
        net = Net()
        solver = make(net)  # expect
        net.cuda()
        """,
        "net.cuda()\nsolver = make(net)",
    ),
    "resume in a helper": Bug(
        "TL201",
        _NET,
        _CHILD
        + """
    def resume(solver, state):
        solver.load_state_dict(state)

    def advance(net, solver, x):
        solver.zero_grad()
        net(x).sum().backward()
        solver.step()
        """,
        """
        earlier = Net()
        saved = torch.optim.Adam(earlier.parameters())
        advance(earlier, saved, torch.ones(4))
        net = Net()
        solver = torch.optim.Adam(net.parameters())
        resume(solver, saved.state_dict())  # expect
        net.cuda()
        advance(net, solver, torch.ones(4).cuda())
        """,
        "net.cuda()\nsolver = torch.optim.Adam(net",
    ),
    "a read that a helper restores from": Bug(
        "TL202",
        _NET,
        _CHILD
        + """
    def restore(net, blob):
        net.load_state_dict(blob)
        """,
        """
        import shutil

        torch.save(Net().state_dict(), "made_elsewhere.bin")
        shutil.copy("made_elsewhere.bin", "x.bin")
        restore(Net(), torch.load("x.bin"))  # expect
        """,
        'map_location="cpu"',
    ),
    "a volatile input to an imported model": Bug(
        "TL301",
        _NET,
        _CHILD,
        """
        net = Net()
        x = torch.autograd.Variable(torch.ones(4), volatile=True)  # expect
        y = net(x)
        assert not y.requires_grad
        """,
        "with torch.no_grad():",
    ),
    "a write to what an imported forward saved": Bug(
        "TL302",
        _NET,
        _CHILD,
        """
        y = Net()(torch.ones(4))
        y += 1  # expect
        y.sum().backward()
        """,
        "y = y + 1",
    ),
    "layers frozen in a base class": Bug(
        "TL401",
        _NET + "            self.body.requires_grad_(False)\n",
        _CHILD,
        """
        net = Net()
        solver = torch.optim.SGD(net.parameters(), lr=0.1)  # expect
        """,
        "requires_grad",
    ),
}


class Layout(NamedTuple):
    """`{names}` in an import stands for what `parts` defines."""

    script: str
    parts: str
    base: str
    """If it is `parts` too, there are only two files."""
    imports_parts: str
    imports_base: str = ""
    others: tuple[tuple[str, str], ...] = ()
    python_path: str = "."


_PACKAGE = ("pkg/parts.py", "pkg/base.py")
_INIT = (("pkg/__init__.py", ""),)
_INSERT = "import os\nimport sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'lib'))\n"

LAYOUTS = {
    "side by side": Layout("train.py", "parts.py", "parts.py", "from parts import {names}"),
    "package": Layout(
        "train.py", *_PACKAGE, "from pkg.parts import {names}", "from pkg.base import Base", _INIT
    ),
    "src": Layout(
        "scripts/train.py",
        "src/pkg/parts.py",
        "src/pkg/base.py",
        "from pkg.parts import {names}",
        "from .base import Base",
        (("src/pkg/__init__.py", ""),),
        "src",
    ),
    "relative": Layout(
        "pkg/tools/train.py",
        *_PACKAGE,
        "from ..parts import {names}",
        "from . import base\nBase = base.Base",
        (*_INIT, ("pkg/tools/__init__.py", "")),
    ),
    "star": Layout("train.py", "parts.py", "base.py", "from parts import *", "from base import *"),
    "re-export": Layout(
        "train.py",
        *_PACKAGE,
        "from pkg import {names}",
        "from .base import Base",
        (("pkg/__init__.py", "from .parts import *\n"),),
    ),
    "sys.path": Layout(
        "tools/train.py",
        "lib/parts.py",
        "lib/base.py",
        _INSERT + "from parts import {names}",
        "from base import Base",
    ),
    "source-roots": Layout(
        "train.py",
        "vendor/py/parts.py",
        "vendor/py/base.py",
        "from parts import {names}",
        "from base import Base",
        (("pyproject.toml", '[tool.torchlint]\nsource-roots = ["vendor/py"]\n'),),
        "vendor/py",
    ),
}


def files_of(bug, layout):
    base, parts = dedent(bug.base), dedent(bug.parts)
    names = [
        line.split()[1].partition("(")[0] for line in parts.split("\n") if line.startswith(("def", "class"))
    ]
    files = {"pyproject.toml": "[tool.torchlint]\n", **dict(layout.others), layout.base: _IMPORTS + base}
    files[layout.parts] = files.get(layout.parts, _IMPORTS + layout.imports_base) + "\n" + parts
    files[layout.script] = _IMPORTS + layout.imports_parts.format(names=", ".join(names)) + dedent(bug.script)
    return files


def marked_line(text):
    return next(number for number, line in enumerate(text.split("\n"), 1) if line.endswith("# expect"))
