"""Names by which a file can be passed over without a closer look."""

import ast
import re
from collections.abc import Iterator

from torchlint.syntax.mentions import has_name
from torchlint.syntax.source import Source

MENTIONS_SYS_PATH = ("sys.path", "from sys ", "sys as ", "addsitedir")
"""A file that holds none of these leaves `sys.path` alone."""

# Identifiers, in any case. A rule that can fire without an import needs one of its words here.
_WORDS = re.compile(
    "torch|tensor|cuda|gpu|device|nn$|variable|volatile|async"
    "|optim|param|grad|backward|forward|step|schedul|scaler|loss|criterion"
    "|model|net|module|state_dict|checkpoint|ckpt|loader|sampler|epoch|batch"
    "|train|eval|detach|inplace|softmax|sigmoid|relu|dropout|parallel|dist$"
    "|lightning|accelerat|fabric|deepspeed|transformers|timm|apex"
    "|^(to|cpu|numpy|item|data)$|[^_]_$",
    re.IGNORECASE,
)
_OTHER_FRAMEWORKS = frozenset(
    {
        "chainer",
        "jittor",
        "megengine",
        "mindspore",
        "mxnet",
        "oneflow",
        "paddle",
        "taichi",
        "tinygrad",
        "warp",
    }
)


def is_for_another_framework(source: Source) -> bool:
    """These have `backward`, `step` and `numpy` too, with other rules."""
    packages = {name.partition(".")[0] for name in _modules(source)}
    if packages.isdisjoint(_OTHER_FRAMEWORKS):
        return False
    return not any("torch" in package for package in packages) and not has_name(source, "torch")


def speaks_of_torch(source: Source) -> bool:
    """Errs towards yes, since a no skips the analysis."""
    return (
        any(map(_WORDS.search, _modules(source)))
        or any(map(_WORDS.search, _declared(source)))
        or any(_WORDS.search(name) and has_name(source, name) for name in source.identifiers)
    )


def _modules(source: Source) -> Iterator[str]:
    yield from (alias.name for node in source.nodes(ast.Import) for alias in node.names)
    yield from (node.module for node in source.nodes(ast.ImportFrom) if node.module and not node.level)


def _declared(source: Source) -> set[str]:
    """The identifiers that are neither variables nor attributes."""
    fields = {ast.alias: "name", ast.FunctionDef: "name", ast.ClassDef: "name"}
    fields |= {ast.arg: "arg", ast.keyword: "arg"}
    index = source.index
    return {getattr(node, field) or "" for kind, field in fields.items() for node in index.unordered(kind)}
