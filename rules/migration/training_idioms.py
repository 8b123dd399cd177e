"""Old ways of using variables, loaders, samplers, schedulers and state dicts."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from torchlint.api import Source, Trace, calls, edits, guesses, torch_names

from . import receivers, surroundings
from .appearances import Appearances
from .matches import Match, idiom

_VERBOSE_IDLE_SINCE = (2, 2, 0)
_SCHEDULERS = "torch.optim.lr_scheduler."


def old_training_idioms(trace: Trace, kinds: Appearances) -> Iterator[Match]:
    source = trace.source
    yield from _variable_tests(source)
    for call in source.calls_to([*_MATCHERS, "Sampler"]):
        if isinstance(call.func, ast.Attribute) and call.func.attr in _MATCHERS:
            yield from _MATCHERS[call.func.attr](trace, kinds, call, call.func.value)
        elif (
            calls.last_name(call.func) == "Sampler" and _is_sampler(source, call.func) and len(call.args) == 1
        ):
            yield idiom(
                "sampler-data-source",
                call,
                "`data_source` of `Sampler`",
                edits.RemoveArgument(call, call.args[0]),
                seen=not calls.is_unpacked(call),
            )


def _variable_tests(source: Source) -> Iterator[Match]:
    for test in source.nodes(ast.Compare):
        match test:
            case ast.Compare(ast.Call(ast.Name("type"), [value]), [operator], [kind]):
                if (source.qualified_name(kind) or "").endswith(("autograd.Variable", "variable.Variable")):
                    negation = "not " if isinstance(operator, (ast.NotEq, ast.IsNot)) else ""
                    edit = edits.Replace(
                        test, negation + "isinstance($value, ${torch.Tensor})", {"value": value}
                    )
                    yield idiom("type-is-variable", test, "comparing a tensor's type with `Variable`", edit)


def _next(trace: Trace, kinds: Appearances, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    # The built-in `iter` gives objects without this method unless a class defines it.
    maker = kinds.of(receiver).maker
    defines_it = any(function.name == "next" for function in trace.source.nodes(ast.FunctionDef))
    if call.args or not maker.startswith("iter:") or defines_it:
        return
    origins = kinds.definitions.origins(receiver)
    iterables = [origin.args[0] for origin in origins if isinstance(origin, ast.Call) and origin.args]
    if maker.endswith(".DataLoader") or any(
        kinds.definitions.suggests(guesses.GIVES_BATCHES, each) for each in iterables
    ):
        edit = edits.Replace(call, "next($iterator)", {"iterator": receiver})
        seen = receivers.is_loaders_iterator(trace, receiver)
        yield idiom("loader-next", call, "`.next()` of a loader's iterator", edit, seen=seen)


def _is_sampler(source: Source, node: ast.expr) -> bool:
    dotted = source.qualified_name(node.value if isinstance(node, ast.Subscript) else node)
    return dotted in ("torch.utils.data.Sampler", "torch.utils.data.sampler.Sampler")


def _base_init(trace: Trace, kinds: Appearances, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    source, owner = trace.source, kinds.definitions.owner(call)
    if not (
        owner
        and len(owner.bases) == 1
        and isinstance(receiver, ast.Call)
        and calls.last_name(receiver.func) == "super"
    ):
        return
    if calls.is_unpacked(call) or (receiver.args and calls.last_name(receiver.args[0]) != owner.name):
        return
    base = source.qualified_name(owner.bases[0]) or ""
    if _is_sampler(source, owner.bases[0]) and (given := calls.argument(call, "data_source", 0)):
        edit = edits.RemoveArgument(call, calls.keyword(call, "data_source") or given)
        seen = _leads_to_torch(trace, owner, receiver)
        yield idiom("sampler-data-source", call, "`data_source` of `Sampler`", edit, seen=seen)
    elif base.startswith(_SCHEDULERS) and (
        given := calls.argument(call, "verbose", 2 if base.endswith("LRScheduler") else None)
    ):
        edit = edits.RemoveArgument(call, calls.keyword(call, "verbose") or given)
        seen = _leads_to_torch(trace, owner, receiver)
        seen = seen and surroundings.is_flag_idle(trace, given, "verbose", _VERBOSE_IDLE_SINCE)
        yield idiom("scheduler-base-verbose", call, "`verbose` of a scheduler's base class", edit, seen=seen)


def _leads_to_torch(trace: Trace, owner: ast.ClassDef, parent: ast.Call) -> bool:
    """Whether `super()` is seen to be a class of torch's."""
    bases = [base.value if isinstance(base, ast.Subscript) else base for base in owner.bases]
    return (
        torch_names.torch_name(trace, parent.func) == "builtins.super"
        and (not parent.args or calls.last_name(parent.args[0]) == owner.name)
        and all(torch_names.torch_name(trace, base).startswith("torch.") for base in bases)
        and not surroundings.has_other_bases_below(trace.source, owner)
    )


def _is_stepwise_scheduler(kinds: Appearances, node: ast.expr) -> bool:
    """These two take a metric and a fractional epoch."""
    maker = kinds.of(node).maker
    return maker.startswith(_SCHEDULERS) and not maker.endswith(
        ("ReduceLROnPlateau", "CosineAnnealingWarmRestarts")
    )


def _step(trace: Trace, kinds: Appearances, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    epoch = calls.argument(call, "epoch", 0)
    if calls.literal(epoch, None) is not None and _is_stepwise_scheduler(kinds, receiver):
        yield idiom("scheduler-epoch", call, "passing the epoch to a scheduler's `step`")


def _get_lr(trace: Trace, kinds: Appearances, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    if kinds.of(receiver).maker.startswith(_SCHEDULERS):
        edit = edits.Replace(call.func, "$scheduler.get_last_lr", {"scheduler": receiver})
        yield idiom("scheduler-get-lr", call, "calling a scheduler's `get_lr` from outside it", edit)


def _state_dict(trace: Trace, kinds: Appearances, call: ast.Call, receiver: ast.expr) -> Iterator[Match]:
    if not 0 < len(call.args) <= 3 or calls.is_unpacked(call):
        return
    if isinstance(receiver, ast.Call) and calls.last_name(receiver.func) == "super":
        owner = kinds.definitions.owner(call)
        makers = [trace.source.qualified_name(base) or "" for base in owner.bases] if owner else [""]
        seen = owner is not None and _leads_to_torch(trace, owner, receiver)
    else:
        makers = [kinds.of(receiver).maker]
        seen = isinstance(call.func, ast.Attribute) and receivers.inherits(trace, call.func)
    if makers and all(maker.startswith("torch.nn.") for maker in makers):
        named = list(zip(("destination", "prefix", "keep_vars"), call.args, strict=False))
        parts = {**dict(named), **{str(given.arg): given.value for given in call.keywords}}
        code = f"$method({', '.join(f'{name}=${name}' for name in parts)})"
        edit = edits.Replace(call, code, {**parts, "method": call.func})
        yield idiom(
            "positional-state-dict",
            call,
            "passing positional arguments to `state_dict`",
            edit,
            seen=seen and len(parts) == len(named) + len(call.keywords),
        )


_MATCHERS: dict[str, Callable[[Trace, Appearances, ast.Call, ast.expr], Iterator[Match]]] = {
    "__init__": _base_init,
    "get_lr": _get_lr,
    "next": _next,
    "state_dict": _state_dict,
    "step": _step,
}
