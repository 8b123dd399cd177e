"""Judge `torchlint.shapes` by torch's own sample tables, `op_db` and `module_db`, on real CPU tensors.

Each sample is run as it is, and then with one tensor's dtype or one of its sizes changed. An answer is wrong
if it gives another shape or dtype than torch, or an error where torch has none. Torch also raises for
values and for combinations that no rule speaks of: those count as errors that were not found.
"""

from __future__ import annotations

import argparse
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

from torchlint.shapes import dtypes, layers, table
from torchlint.shapes.forms import DType, Form, Many, MismatchError, Opaque, UnknownError
from torchlint.shapes.indexing import Listed
from torchlint.shapes.sizes import Symbolic

RIGHT, FOUND, WRONG, UNANSWERED, NOT_FOUND = "right", "error found", "wrong", "no answer", "error not found"
_DTYPES = (torch.float32, torch.float64, torch.int64, torch.bool)
_SWAPPED = ("where", "einsum", "nn.functional.embedding")
"""Their samples have the first two arguments the other way round."""
_OTHER_FUNCTIONS = ("singular", "grad_oriented")
"""These variants test a function of their own, under the name of the one that it calls."""
_METHODS = {"__getitem__": "getitem"}


class Trial(NamedTuple):
    name: str
    real: Callable[..., Any]
    ours: Callable[[list[Any], dict[str, Any]], Any]
    args: list[Any]
    keywords: dict[str, Any]


def abstract(value: Any, in_index: bool = False) -> Any:
    if isinstance(value, torch.Tensor):
        plain = value.layout == torch.strided and not value.is_nested
        return Form(tuple(value.shape), dtypes.named(str(value.dtype)[6:])) if plain else Opaque()
    if isinstance(value, (list, tuple)):
        return (Listed if in_index and type(value) is list else tuple)(
            abstract(each, in_index) for each in value
        )
    if isinstance(value, torch.dtype):
        return DType(dtypes.named(str(value)[6:]))
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, torch.nn.Module):
        return getattr(value, "described", Opaque())
    return value if value is None or value is ... or isinstance(value, (int, float, str, slice)) else Opaque()


def agrees(ours: Any, real: Any) -> bool:
    if type(ours) is Form:
        if not isinstance(real, torch.Tensor) or dtypes.differ(ours.dtype, abstract(real).dtype):
            return False
        return ours.shape is None or agrees(ours.shape, tuple(real.shape))
    if type(ours) is Many:
        return all(agrees(ours.item, each) for each in real)
    if type(ours) is tuple:
        return isinstance(real, (tuple, list)) and len(ours) == len(real) and all(map(agrees, ours, real))
    return ours is None or isinstance(ours, (Symbolic, Opaque)) or ours == real


def is_answer(ours: Any) -> bool:
    if type(ours) is tuple:
        return not ours or is_answer(ours[0])
    return ours is not None and (type(ours) is not Form or (ours.shape is not None and bool(ours.dtype)))


def verdict(trial: Trial) -> str:
    in_index = trial.name == "getitem"
    given = [abstract(each, in_index) for each in trial.args]
    keywords = {key: abstract(each) for key, each in trial.keywords.items()}
    try:
        real, raised = trial.real(*trial.args, **trial.keywords), False
    except Exception:
        real, raised = None, True
    try:
        ours = trial.ours(given, keywords)
    except MismatchError:
        return FOUND if raised else WRONG
    if raised:
        return NOT_FOUND
    return WRONG if not agrees(ours, real) else RIGHT if is_answer(ours) else UNANSWERED


def spoiled(trial: Trial, chance: random.Random) -> Trial | None:
    """With another dtype or size for one of its tensors."""
    places = [at for at, each in enumerate(trial.args) if isinstance(each, torch.Tensor) and each.numel()]
    if not places:
        return None
    args, at = list(trial.args), chance.choice(places)
    held = args[at].detach()
    if chance.random() < 0.4:
        args[at] = held.to(chance.choice(_DTYPES))
    elif held.dim() and chance.random() < 0.8:
        axis = chance.randrange(held.dim())
        args[at] = torch.cat([held, held.narrow(axis, 0, 1)], axis)
    else:
        args[at] = held.unsqueeze(chance.choice((0, -1)))
    return trial._replace(args=args)


def function_trials(most: int | None) -> Iterator[Trial]:
    op: Any
    for op in op_db:
        name = _METHODS.get(op.name) or table.name_of_function(f"torch.{op.name}")
        if not name or op.variant_test_name in _OTHER_FUNCTIONS:
            continue
        ours = partial(table.apply, name)
        kinds = [dtype for dtype in _DTYPES[::2] if dtype in op.supported_dtypes("cpu")]
        samples = [each for dtype in kinds for each in islice(op.sample_inputs("cpu", dtype), most)]
        if op.error_inputs_func is not None:
            samples += [each.sample_input for each in islice(op.error_inputs("cpu"), most)]
        for sample in samples:
            args = [sample.input, *sample.args]
            real = op.op
            if op.name in _SWAPPED:
                args[:2], real = args[1::-1], attrgetter(op.name)(torch)
            yield Trial(name, real, ours, args, dict(sample.kwargs))


def _call_layer(built: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    return built and layers.run(built, dtypes.FLOAT, args, keywords)


def layer_trials(most: int | None, states: Counter[str]) -> Iterator[Trial]:
    for info in module_db:
        name = f"nn.{info.module_cls.__name__}"
        if name not in table.described():
            continue
        samples = info.module_inputs_func(info, "cpu", torch.float32, requires_grad=False, training=False)
        for sample in islice(samples, most):
            made, given = sample.constructor_input, sample.forward_input
            module = info.module_cls(*made.args, **made.kwargs).eval()
            keywords = {key: abstract(each) for key, each in made.kwargs.items()}
            built = table.apply(name, [*map(abstract, made.args)], keywords)
            yield Trial(name, module, partial(_call_layer, built), list(given.args), dict(given.kwargs))
            states[_state_verdict(built, module)] += 1


def _state_verdict(built: layers.Layer | None, module: torch.nn.Module) -> str:
    try:
        ours = built.state() if built else None
    except UnknownError:
        ours = None
    if ours is None:
        return UNANSWERED
    real = {key: tuple(each.shape) for key, each in module.state_dict().items()}
    return (
        RIGHT if ours.keys() == real.keys() and all(agrees(ours[key], real[key]) for key in real) else WRONG
    )


def measure(most: int | None, seed: str) -> tuple[dict[str, Counter[str]], list[tuple[str, Trial]]]:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    counts: dict[str, Counter[str]] = {
        row: Counter() for row in ("samples", "changed samples", "state dicts")
    }
    notable, chance = [], random.Random(seed)
    for trials in (function_trials(most), layer_trials(most, counts["state dicts"])):
        for trial in trials:
            for row, each in (("changed samples", spoiled(trial, chance)), ("samples", trial)):
                if each is not None:
                    counts[row][found := verdict(each)] += 1
                    notable += [(found, each)] * (found not in (RIGHT, FOUND))
    return counts, notable


def describe(trial: Trial) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return f"{str(value.dtype)[6:]}{list(value.shape)}"
        return f"({', '.join(map(shown, value))})" if isinstance(value, (list, tuple)) else repr(value)

    given = [*map(shown, trial.args), *(f"{key}={shown(each)}" for key, each in trial.keywords.items())]
    return f"{trial.real if isinstance(trial.real, torch.nn.Module) else trial.name}: {', '.join(given)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--most", type=int, help="samples of one operation")
    parser.add_argument("--seed", default="0", help="for the changes")
    parser.add_argument(
        "--show", nargs="*", default=[WRONG], help="the verdicts to list, two for an operation"
    )
    options = parser.parse_args()
    counts, notable = measure(options.most, options.seed)
    columns = (RIGHT, UNANSWERED, FOUND, NOT_FOUND, WRONG)
    print(f"| | {' | '.join(columns)} |\n{'|---' * 6}|")
    for row, tally in counts.items():
        print(f"| {row} | {' | '.join(str(tally[each]) for each in columns)} |")
    totals, listed = Counter((found, trial.name) for found, trial in notable), Counter[tuple[str, str]]()
    for found, trial in notable:
        listed[key := (found, trial.name)] += 1
        if found in options.show and listed[key] <= 2:
            print(f"- {found} ({totals[key]}) {describe(trial)}"[:200].replace("\n", " "))


if __name__ == "__main__":
    main()
