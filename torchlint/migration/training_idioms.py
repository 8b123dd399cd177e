"""Old ways of using variables, loaders, samplers, schedulers and state dicts."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from torchlint.migration.kinds import Kinds
from torchlint.migration.matches import Match, idiom
from torchlint.model.edits import RemoveArgument, Replace
from torchlint.syntax.calls import argument, is_unpacked, keyword, last_name, literal
from torchlint.syntax.source import Source

_LOADER_NAME = re.compile(r"loader|(\b|_)dl(\b|_)", re.IGNORECASE)
_SCHEDULERS = "torch.optim.lr_scheduler."


def old_training_idioms(source: Source, kinds: Kinds) -> Iterator[Match]:
    yield from _variable_tests(source)
    for call in source.calls_to([*_MATCHERS, "Sampler"]):
        if isinstance(call.func, ast.Attribute) and call.func.attr in _MATCHERS:
            yield from _MATCHERS[call.func.attr](source, kinds, call, call.func.value)
        elif last_name(call.func) == "Sampler" and _is_sampler(source, call.func) and len(call.args) == 1:
            yield idiom(
                "sampler-data-source", call, "`data_source` of `Sampler`", RemoveArgument(call, call.args[0])
            )


def _variable_tests(source: Source) -> Iterator[Match]:
    for test in source.nodes(ast.Compare) if "Variable" in source.text else ():
        match test:
            case ast.Compare(ast.Call(ast.Name("type"), [value]), [operator], [kind]):
                if (source.qualified_name(kind) or "").endswith(("autograd.Variable", "variable.Variable")):
                    negation = "not " if isinstance(operator, (ast.NotEq, ast.IsNot)) else ""
                    edit = Replace(test, negation + "isinstance($value, ${torch.Tensor})", {"value": value})
                    yield idiom("type-is-variable", test, "comparing a tensor's type with `Variable`", edit)


def _next(source: Source, kinds: Kinds, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    # The built-in `iter` gives objects without this method unless a class defines it.
    maker = kinds.of(receiver).maker
    if (
        call.args
        or not maker.startswith("iter:")
        or any(f.name == "next" for f in source.nodes(ast.FunctionDef))
    ):
        return
    origins = kinds.definitions.origins(receiver)
    if maker.endswith(".DataLoader") or all(_LOADER_NAME.search(source.code(origin)) for origin in origins):
        edit = Replace(call, "next($iterator)", {"iterator": receiver})
        yield idiom("loader-next", call, "`.next()` of a loader's iterator", edit)


def _is_sampler(source: Source, node: ast.expr) -> bool:
    dotted = source.qualified_name(node.value if isinstance(node, ast.Subscript) else node)
    return dotted in ("torch.utils.data.Sampler", "torch.utils.data.sampler.Sampler")


def _base_init(source: Source, kinds: Kinds, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    owner = kinds.definitions.owner(call)
    if not (
        owner
        and len(owner.bases) == 1
        and isinstance(receiver, ast.Call)
        and last_name(receiver.func) == "super"
    ):
        return
    if is_unpacked(call) or (receiver.args and last_name(receiver.args[0]) != owner.name):
        return
    base = source.qualified_name(owner.bases[0]) or ""
    if _is_sampler(source, owner.bases[0]) and (given := argument(call, "data_source", 0)):
        edit = RemoveArgument(call, keyword(call, "data_source") or given)
        yield idiom("sampler-data-source", call, "`data_source` of `Sampler`", edit)
    elif base.startswith(_SCHEDULERS) and (
        given := argument(call, "verbose", 2 if base.endswith("LRScheduler") else None)
    ):
        edit = RemoveArgument(call, keyword(call, "verbose") or given)
        # The base class also kept the flag as an attribute.
        reads = any(
            node.attr == "verbose" and isinstance(node.ctx, ast.Load) for node in source.nodes(ast.Attribute)
        )
        yield idiom(
            "scheduler-base-verbose", call, "`verbose` of a scheduler's base class", edit, exact=not reads
        )


def _is_stepwise_scheduler(kinds: Kinds, node: ast.expr) -> bool:
    """These two take a metric and a fractional epoch."""
    maker = kinds.of(node).maker
    return maker.startswith(_SCHEDULERS) and not maker.endswith(
        ("ReduceLROnPlateau", "CosineAnnealingWarmRestarts")
    )


def _step(source: Source, kinds: Kinds, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    epoch = argument(call, "epoch", 0)
    if literal(epoch, None) is not None and _is_stepwise_scheduler(kinds, receiver):
        yield idiom("scheduler-epoch", call, "passing the epoch to a scheduler's `step`")


def _get_lr(source: Source, kinds: Kinds, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    if kinds.of(receiver).maker.startswith(_SCHEDULERS):
        edit = Replace(call.func, "$scheduler.get_last_lr", {"scheduler": receiver})
        yield idiom("scheduler-get-lr", call, "calling a scheduler's `get_lr` from outside it", edit)


def _state_dict(source: Source, kinds: Kinds, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    if not 0 < len(call.args) <= 3 or is_unpacked(call):
        return
    if isinstance(receiver, ast.Call) and last_name(receiver.func) == "super":
        owner = kinds.definitions.owner(call)
        makers = [source.qualified_name(base) or "" for base in owner.bases] if owner else [""]
    else:
        makers = [kinds.of(receiver).maker]
    if makers and all(maker.startswith("torch.nn.") for maker in makers):
        named = list(zip(("destination", "prefix", "keep_vars"), call.args, strict=False))
        parts = {**dict(named), **{str(given.arg): given.value for given in call.keywords}}
        code = f"$method({', '.join(f'{name}=${name}' for name in parts)})"
        edit = Replace(call, code, {**parts, "method": call.func})
        yield idiom("positional-state-dict", call, "passing positional arguments to `state_dict`", edit)


_MATCHERS: dict[str, Callable[[Source, Kinds, ast.Call, ast.expr], Iterator[Match]]] = {
    "__init__": _base_init,
    "get_lr": _get_lr,
    "next": _next,
    "state_dict": _state_dict,
    "step": _step,
}
