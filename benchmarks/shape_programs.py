"""Random models and tensor programs, judged by real torch: is an error reported just where one is raised?

A program grows a line at a time, and each size or dtype in it is wrong with a small chance. It ends at the
first line that raises.
"""

from __future__ import annotations

import argparse
import random
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from torchlint import Settings, check_source

RAISING = Settings(select=("TL651", "TL652", "TL654", "TL091"))
QUIET, FOUND, MISSED, FALSE_ALARM = "runs, no finding", "raises, found", "raises, missed", "false alarm"
_HEAD = "import numpy as np\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
_SLIP = 0.12
_MOST_ELEMENTS = 20_000


class _Writer:
    """Each method gives an expression over `x`, whose shape is `self.shape`."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.shape = rng, list[int]()
        self.layers: list[str] = []

    def off(self, size: int) -> int:
        return self.rng.choice([size + 1, size * 2, max(size - 1, 1)]) if self.rng.random() < _SLIP else size

    def small(self, most: int = 6) -> int:
        return self.rng.randint(1, most)

    def axis(self) -> int:
        rank = len(self.shape)
        return rank if self.rng.random() < _SLIP / 3 else self.rng.randrange(-rank, rank)

    def like(self, shape: list[int] | None = None) -> str:
        sizes = list(self.shape if shape is None else shape)
        at = self.rng.randrange(len(sizes))
        sizes[at] = self.off(sizes[at])
        slips = [f"torch.from_numpy(np.random.rand(*{sizes}))", f"torch.ones({sizes}, dtype=torch.long)"]
        return self.rng.choice(slips) if self.rng.random() < _SLIP else f"torch.rand({sizes})"

    def layer(self, built: str, given: str = "x") -> str:
        self.layers.append(f"nn.{built}")
        return f"self.l{len(self.layers) - 1}({given})"

    def dense(self) -> str:
        width = self.off(self.shape[-1])
        built = [f"Linear({width}, {self.small(9)})", f"LayerNorm({width})", "GELU()", "Dropout(0.1)"]
        built.append(
            f"Sequential(nn.Linear({width}, 5), nn.ReLU(), nn.Linear({self.off(5)}, {self.small()}))"
        )
        return self.layer(self.rng.choice(built))

    def spatial(self) -> str:
        count = (
            len(self.shape) - 2 if 2 < len(self.shape) < 6 and self.rng.random() > _SLIP else self.small(3)
        )
        taken, made, kernel = self.off(self.shape[1 % len(self.shape)]), self.small(), self.small(4)
        steps = f"{kernel}, stride={self.small(2)}, padding={self.rng.randint(0, kernel // 2)}"
        return self.layer(self.rng.choice([
            f"Conv{count}d({taken}, {made}, {steps}, dilation={self.small(2)})",
            f"ConvTranspose{count}d({taken}, {made}, {steps})", f"BatchNorm{count}d({taken})",
            f"GroupNorm({self.rng.choice([1, 1, taken, 2])}, {taken})", f"MaxPool{count}d({steps})",
            f"AvgPool{count}d({steps}, ceil_mode=True)", f"AdaptiveAvgPool{count}d({self.small(3)})",
            "Upsample(scale_factor=2)", "Flatten()", f"ReflectionPad{count}d(1)", "PixelShuffle(2)",
        ]))  # fmt: skip

    def sequential(self) -> str:
        width, hidden, is_first = self.off(self.shape[-1]), self.small(), self.rng.random() < 0.5
        heads, first = self.rng.choice([1, 1, 2, width]), f"batch_first={is_first}"
        batch = [self.shape[int(not is_first)]] if len(self.shape) == 3 else []
        match self.small(5):
            case 1:
                return self.layer(f"LSTM({width}, {hidden}, bidirectional={heads == 1}, {first})") + "[0]"
            case 2:
                state = self.like([1, *batch, hidden])
                return (
                    self.layer(f"GRU({width}, {hidden}, {first})", f"x, {state}") + f"[{self.small(2) - 1}]"
                )
            case 3:
                return (
                    self.layer(f"MultiheadAttention({width}, {heads}, {first})", f"x, {self.like()}, x")
                    + "[0]"
                )
            case 4:
                return self.layer(f"TransformerEncoderLayer({width}, {heads}, 8, {first})")
        return self.layer(
            f"Embedding({self.shape[-1]}, {hidden})", self.rng.choice(["x.argmax(-1)"] * 5 + ["x"])
        )

    def arranged(self) -> str:
        rest = torch.Size(self.shape[1:]).numel()
        order = self.rng.sample(range(len(self.shape)), len(self.shape))[: self.off(len(self.shape))]
        return self.rng.choice([
            f"x.reshape(x.size(0), {self.off(rest)})", f"x.reshape(-1, {self.off(self.shape[-1])})",
            f"x.reshape(*x.shape[:-1], {self.small(2)}, -1)", f"x.permute({order})",
            f"x.flatten({self.axis()})", f"x.transpose({self.axis()}, {self.axis()})",
            f"x.unsqueeze({self.axis()})", f"x.squeeze({self.axis()})",
            f"x.repeat({[self.small(2) for _ in order]})", f"x.chunk(2, {self.axis()})[0]", "x[..., None]",
            f"x[:, {self.off(self.shape[1 % len(self.shape)]) - 1}]", f"x[..., ::{self.small(3)}]",
            "x[:, None, :1]", f"F.pad(x, (1, {self.small(2)}))", f"x.expand({self.small(3)}, *x.shape)",
        ])  # fmt: skip

    def combined(self) -> str:
        tail = self.shape[self.rng.randrange(len(self.shape)) :]
        matrix = self.like([self.shape[-1], self.small()])
        return self.rng.choice([
            f"x {self.rng.choice('+-*/')} {self.like(tail)}", f"torch.cat([x, {self.like()}], {self.axis()})",
            f"torch.stack([x, {self.like()}], dim={self.axis()})", f"x @ {matrix}", f"torch.mm(x, {matrix})",
            f"torch.einsum('...i,ij->...j', x, {matrix})", f"torch.where({self.like(tail)} > 0, x, 0.0)",
            f"x.masked_fill({self.like(tail)} > 0, 0)", f"x.mean({self.axis()}, keepdim=True)",
            f"x.max({self.axis()})[0]", f"x.softmax({self.axis()})", f"x.topk({self.small(3)}).values",
        ])  # fmt: skip

    def loss(self) -> str:
        classes, others = self.shape[1 % len(self.shape)], [self.off(self.shape[0]), *self.shape[2:]]
        labels = f"(torch.randint(0, {classes}, {others})){'.float()' * (self.rng.random() < _SLIP)}"
        return self.rng.choice([
            f"F.cross_entropy(x, {labels})", f"F.mse_loss(x, {self.like()})", f"F.nll_loss(x, {labels})",
            f"F.binary_cross_entropy_with_logits(x, {self.like()})",
        ])  # fmt: skip


class _Holder:
    """Stands for `self` while a program grows."""


def program(seed: str) -> str:
    rng = random.Random(seed)
    writer, is_model = _Writer(rng), rng.random() < 0.7
    writer.shape = [rng.randint(2, 8) for _ in range(rng.randint(2, 4))]
    first, lines = writer.like(), []
    names: dict[str, Any] = {"self": _Holder()}
    exec(f"{_HEAD}x = {first}", names)
    kinds: list[Callable[[], str]] = [writer.arranged, writer.combined]
    kinds += [writer.dense, writer.spatial, writer.sequential] * is_model
    for left in reversed(range(rng.randint(1, 7))):
        writer.shape, built = list(names["x"].shape), len(writer.layers)
        if not writer.shape or not 0 < names["x"].numel() < _MOST_ELEMENTS:
            break
        lines.append(f"x = {(rng.choice(kinds) if left or rng.random() < 0.6 else writer.loss)()}")
        try:
            for at, layer in list(enumerate(writer.layers))[built:]:
                exec(f"self.l{at} = {layer}", names)
            exec(lines[-1], names)
        except Exception:
            break
    if not is_model:
        return "\n".join([f"{_HEAD}x = {first}", *lines, ""])
    members = ["super().__init__()", *(f"self.l{at} = {layer}" for at, layer in enumerate(writer.layers))]
    body = "\n        ".join
    return (
        f"{_HEAD}class Net(nn.Module):\n    def __init__(self):\n        {body(members)}\n"
        f"    def forward(self, x):\n        {body([*lines, 'return x'])}\nNet()({first})\n"
    )


def judge(seed: str) -> tuple[str, str]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    text, error = program(seed), ""
    try:
        exec(text, {})
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}"
    found = check_source(text, settings=RAISING)
    if any(each.code == "TL091" for each in found) or (found and not error):
        return FALSE_ALARM, f"{text}# {found[0].message}"
    return (FOUND if found else MISSED if error else QUIET), f"{text}# {error}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--show", action="store_true", help="print each false alarm and each miss")
    options = parser.parse_args()
    verdicts: Counter[str] = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for verdict, text in pool.map(
            judge, (f"{options.seed}-{n}" for n in range(options.count)), chunksize=50
        ):
            verdicts[verdict] += 1
            if options.show and verdict in (MISSED, FALSE_ALARM):
                print(f"## {verdict}\n{text}")
    print(*(f"{verdicts[each]:6}  {each}" for each in (QUIET, FALSE_ALARM, FOUND, MISSED)), sep="\n")


if __name__ == "__main__":
    main()
