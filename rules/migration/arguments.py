"""Calls of functions that still exist, with arguments in a form that is going or gone."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from torchlint.api import (
    Const,
    Operands,
    Source,
    Trace,
    bindings,
    calls,
    edits,
    evaluation_order,
    guesses,
    legacy_ops,
    torch_names,
)

from . import receivers, surroundings
from .appearances import Appearances
from .matches import Match, idiom

_TYPE_TESTS = ("isinstance", "is_tensor", "type")
_TAKE_FLOAT_LABELS = (".BCELoss", ".binary_cross_entropy")
_SOFTMAX_FUNCTIONS = ("softmax", "log_softmax", "softmin")
_SOFTMAX_LAYERS = ("Softmax", "LogSoftmax", "Softmin")
_PRODUCTS = ("addmm", "addmv", "addr", "addbmm", "baddbmm")
# By the number of positional arguments, the tensor itself included: the keyword of each number among them.
_SCALAR_FIRST: dict[str, dict[int, dict[int, str]]] = {
    **{name: {3: {1: "alpha"}} for name in ("add", "sub")},
    **{name: {4: {1: "value"}} for name in ("addcmul", "addcdiv")},
    **{name: {4: {1: "beta"}, 5: {1: "beta", 2: "alpha"}} for name in _PRODUCTS},
}
# As functions, the products took `beta` in front of the tensor.
_SCALAR_FIRST_PRODUCT_FUNCTIONS = {4: {0: "beta"}, 5: {0: "beta", 2: "alpha"}}

Matcher = Callable[[Trace, Appearances, ast.Call, str], Iterator[Match]]


def old_arguments(trace: Trace, kinds: Appearances) -> Iterator[Match]:
    source = trace.source
    for call in source.calls_to([*_MATCHERS, *_SCALAR_FIRST, *(f"{name}_" for name in _SCALAR_FIRST)]):
        name, dotted = calls.last_name(call.func), source.qualified_name(call.func) or ""
        if name.removesuffix("_") in _SCALAR_FIRST:
            yield from _scalar_first(trace, kinds, call, name)
        elif dotted.startswith("torch.") and dotted.endswith(f".{name}"):
            yield from _MATCHERS[name](trace, kinds, call, dotted)


def _loss(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    if not dotted.startswith("torch.nn."):
        return  # the functions of these names in `torch` take the reduction as a number
    source, name = trace.source, calls.last_name(call.func)
    position = (legacy_ops.LOSS_FUNCTIONS | legacy_ops.LOSS_CLASSES)[name]
    reduction = calls.keyword(call, "reduction")
    average, reduce = calls.argument(call, "size_average", position), calls.keyword(call, "reduce")
    if (
        average
        and average in call.args
        and calls.literal(average) is calls.NOT_LITERAL
        and not kinds.definitions.suggests(guesses.AVERAGING_FLAG, average)
        and not _defaults(source, kinds, average) <= {True, False}
    ):
        return  # more likely a tensor that was meant for the loss itself
    if _is_set(source, kinds, average) or (reduce and _is_set(source, kinds, reduce.value)):
        changes = _as_reduction(trace, kinds, call, position, average, reduce)
        flags = [flag for flag in (average, reduce and reduce.value) if isinstance(flag, ast.expr)]
        seen = all(
            isinstance(flag, ast.Constant) or trace.shared(Operands).of(flag).kind == "bool" for flag in flags
        )
        yield idiom(
            "size-average", call, f"passing `size_average` or `reduce` to `{name}`", *changes, seen=seen
        )
    elif reduction and calls.literal(reduction.value) == "elementwise_mean":
        edit = edits.Replace(reduction.value, '"mean"')
        is_read = any(isinstance(node, ast.Attribute) for node in source.named(["reduction"]))
        yield idiom("elementwise-mean", reduction, '`reduction="elementwise_mean"`', edit, seen=not is_read)
    elif (
        name in ("kl_div", "KLDivLoss")
        and not calls.is_unpacked(call)
        and len(call.args) <= position
        and calls.literal(calls.argument(call, "reduction"), "mean") == "mean"
    ):
        yield idiom("kl-div-mean", call, f"`{name}` averaged over all elements")


def _as_reduction(
    trace: Trace,
    kinds: Appearances,
    call: ast.Call,
    position: int,
    average: ast.expr | None,
    reduce: ast.keyword | None,
) -> list[edits.Edit]:
    if calls.is_unpacked(call) or len(call.args) > position + 1:
        return []
    if calls.last_name(call.func) == "kl_div" and calls.literal(
        calls.argument(call, "reduction"), "mean"
    ) not in (
        "mean",
        "sum",
        "none",
    ):
        return []  # with `batchmean`, it divides by the batch size whatever the flags say
    flags = {"average": average, "reduce": reduce.value if reduce else None}
    averages, reduces = (calls.literal(flag, None) for flag in flags.values())
    if isinstance(averages, str):
        return []  # meant for `reduction`, and taken as true
    code = '"mean"' if averages is None or averages else '"sum"'
    code = '"mean" if $average else "sum"' if averages is calls.NOT_LITERAL else code
    if reduces is calls.NOT_LITERAL:
        code = (
            f'({code}) if $reduce else "none"'
            if averages is calls.NOT_LITERAL
            else f'{code} if $reduce else "none"'
        )
    elif reduces is not None and not reduces:
        code = '"none"'
    parts = {name: flag for name, flag in flags.items() if flag and f"${name}" in code}
    # None means true to torch and false to an `if`.
    if not all(_is_never_none(trace, kinds, flag) for flag in parts.values()):
        return []
    old = [given for given in call.keywords if given.arg in ("size_average", "reduce", "reduction")]
    dropped: list[ast.expr | ast.keyword] = [*call.args[position:], *old[1:]]
    changes: list[edits.Edit] = [edits.RemoveArgument(call, given) for given in dropped]
    if not old:
        return [*changes, edits.SetKeyword(call, "reduction", code, parts)]
    renamed = [edits.RenameKeyword(old[0], "reduction")] if old[0].arg != "reduction" else []
    return [*changes, *renamed, edits.Replace(old[0].value, code, parts)]


def _is_never_none(trace: Trace, kinds: Appearances, flag: ast.expr) -> bool:
    if any(isinstance(value, Const) and value.value is None for value in trace.values(flag)):
        return False
    return isinstance(flag, (ast.Compare, ast.UnaryOp)) or _defaults(trace.source, kinds, flag) <= {
        True,
        False,
    }


def _is_set(source: Source, kinds: Appearances, flag: ast.expr | None) -> bool:
    """A wrapper that passes on its own default of None gives no warning."""
    return flag is not None and None not in _defaults(source, kinds, flag)


def _defaults(source: Source, kinds: Appearances, node: ast.AST, depth: int = 3) -> set[object]:
    """The constants that a flag holds unless a caller says otherwise."""
    if isinstance(node, ast.arg) and isinstance(signature := source.parent(node), ast.arguments):
        return {calls.literal(calls.defaults(signature).get(node))}
    if origins := kinds.definitions.of(node) if depth else []:
        return {value for origin in origins for value in _defaults(source, kinds, origin, depth - 1)}
    return {calls.literal(node) if isinstance(node, ast.expr) else calls.NOT_LITERAL}


def _softmax(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    name = calls.last_name(call.func)
    is_layer = name in _SOFTMAX_LAYERS
    if not dotted.startswith("torch.nn.") or not calls.omits(call, "dim", 0 if is_layer else 1):
        return
    source = trace.source
    inputs = _inputs_of_layer(source, kinds, call) if is_layer else [calls.argument(call, "input", 0)]
    known = [trace.shared(Operands).of(given) for given in inputs if given]
    dims = {_implicit_dim(each.rank) if each.kind == "tensor" else None for each in known}
    # A layer that is kept shows its `dim` when it is printed, and others may call it.
    is_used_once = not is_layer or getattr(source.parent(call), "func", None) is call
    is_known = len(known) == len(inputs) and len(dims) == 1 and None not in dims
    if not is_known:
        dims = {_implicit_dim(kinds.of(given).rank) if given else None for given in inputs}
    dim = next(iter(dims)) if len(dims) == 1 and None not in dims else 1
    ranks = "0, 1 or 3" if dim == 0 else "2 or 4"
    message = f"Pass `dim={dim}`" + ("" if is_known else f", which is right for inputs of {ranks} dimensions")
    edit = edits.SetKeyword(call, "dim", str(dim))
    subject = f"`{name}` without `dim`"
    yield idiom("implicit-softmax-dim", call, subject, edit, seen=is_known and is_used_once, message=message)


def _implicit_dim(rank: int | None) -> int | None:
    return None if rank is None else 0 if rank in (0, 1, 3) else 1


def _inputs_of_layer(source: Source, kinds: Appearances, layer: ast.Call) -> list[ast.expr | None]:
    """What the layer is called on. None stands for a use that is out of sight."""
    match parent := source.parent(layer):
        case ast.Call(function, [given]) if function is layer:
            return [given]
        case ast.Assign([ast.Name() | ast.Attribute() as target]):
            uses = [
                source.parent(node)
                for node in source.nodes(type(target))
                if calls.last_name(node) == calls.last_name(target)
                and parent.value in kinds.definitions.of(node)
                and node is not target
            ]
            return [use.args[0] if isinstance(use, ast.Call) and use.args else None for use in uses] or [None]
    return [None]


def _dropout2d(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    if call.args and kinds.of(call.args[0]).rank == 2:
        edit = edits.Replace(call.func, "${torch.nn.functional.dropout}")
        yield idiom("dropout2d-on-matrix", call, "`dropout2d` on 2 dimensions", edit)


def _is_only_annotated(source: Source, name: ast.Name) -> bool:
    """A parameter that is annotated as a tensor and then turned into one is mostly a list."""
    binders = source.binders(name.id, name)
    earlier = [binder for binder in binders if getattr(binder, "lineno", 0) < source.statement(name).lineno]
    return bool(earlier) and all(isinstance(binder, ast.arg) and binder.annotation for binder in earlier)


def _tensor(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    if dotted != "torch.tensor" or len(call.args) != 1 or not kinds.of(call.args[0]).tensor:
        return
    source, given = trace.source, call.args[0]
    if isinstance(given, ast.Name) and _is_only_annotated(source, given):
        return
    if _is_behind_a_type_test(source, given):
        return
    options = {str(option.arg): option.value for option in call.keywords}
    code = "$value.detach().clone()"
    if moves := ", ".join(f"{name}=${name}" for name in options if name in ("dtype", "device")):
        code += f".to({moves})"
    if "requires_grad" in options:
        code += ".requires_grad_($requires_grad)"
    fixable = options.keys() <= {"dtype", "device", "requires_grad"}
    changes = [edits.Replace(call, code, {"value": call.args[0], **options})] if fixable else []
    seen = (
        trace.shared(Operands).is_tensor(given)
        and surroundings.has_plain_defaults(trace, call)
        # The copy is now made before the options are evaluated.
        and all(evaluation_order.is_pure(trace, option) for option in options.values())
    )
    yield idiom("tensor-of-tensor", call, "`torch.tensor` of a tensor", *changes, seen=seen)


def _is_behind_a_type_test(source: Source, value: ast.expr) -> bool:
    """In a branch of any such test, or after one of this value that leaves the block if it fails."""
    for outer in source.ancestors(value):
        if (test := getattr(outer, "test", None)) and _tested(test):
            return True
        block = source.block(outer) if isinstance(outer, ast.stmt) else []
        for earlier in block[: block.index(outer)] if isinstance(outer, ast.stmt) else ():
            match earlier:
                case ast.Assert(test) | ast.If(
                    test, [*_, ast.Raise() | ast.Return() | ast.Continue() | ast.Break()]
                ):
                    if ast.dump(value) in map(ast.dump, _tested(test)):
                        return True
    return False


def _tested(test: ast.expr) -> list[ast.expr]:
    made = (node for node in ast.walk(test) if isinstance(node, ast.Call) and node.args)
    return [call.args[0] for call in made if calls.last_name(call.func) in _TYPE_TESTS]


def _full(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    """A label of ones or zeros, which was a float tensor and is now a long one."""
    source, operands = trace.source, trace.shared(Operands)
    fill, assignment = calls.argument(call, "fill_value", 1), source.parent(call)
    if not (
        fill
        and calls.omits(call, "dtype")
        and calls.omits(call, "out")
        and isinstance(assignment, ast.Assign)
    ):
        return
    origins = kinds.definitions.origins(fill)
    if not all(isinstance(origin, ast.Constant) and type(origin.value) is int for origin in origins):
        return
    for loss in source.nodes(ast.Call):
        if len(loss.args) == 2 and call in kinds.definitions.of(loss.args[1]):
            function = source.qualified_name(loss.func) or kinds.of(loss.func).maker
            if function.endswith(_TAKE_FLOAT_LABELS):
                edit = edits.SetKeyword(call, "dtype", "${torch.get_default_dtype}()")
                criteria = [made.func for made in operands.layers(loss)] or [loss.func]
                seen = (
                    all(
                        torch_names.torch_name(trace, criterion).endswith(_TAKE_FLOAT_LABELS)
                        for criterion in criteria
                    )
                    and operands.of(fill).kind == "int"
                    and bindings.runs_with(source, call, loss.args[1])
                )
                yield idiom(
                    "integer-label", call, "`torch.full` of an integer as a float label", edit, seen=seen
                )
                return


def _betas(trace: Trace, kinds: Appearances, call: ast.Call, dotted: str) -> Iterator[Match]:
    betas = calls.argument(call, "betas", 2)
    if dotted.startswith("torch.optim.") and isinstance(betas, (ast.Tuple, ast.List)):
        changes = [
            edits.Replace(beta, "0.0")
            for beta in betas.elts
            if type(calls.literal(beta)) is int and calls.literal(beta) == 0
        ]
        if changes:
            yield idiom("mixed-betas", betas, "an integer in `betas`", *changes, seen=True)


def _scalar_first(trace: Trace, kinds: Appearances, call: ast.Call, name: str) -> Iterator[Match]:
    if len(call.args) < 2 or calls.is_unpacked(call) or any(given.arg != "out" for given in call.keywords):
        return
    source, operation = trace.source, name.removesuffix("_")
    forms = _SCALAR_FIRST[operation]
    if dotted := source.qualified_name(call.func):
        if dotted != f"torch.{operation}":
            return
        forms, skipped = _SCALAR_FIRST_PRODUCT_FUNCTIONS if operation in _PRODUCTS else forms, 0
    elif isinstance(call.func, ast.Attribute):
        # Sets, patterns and graphs have an `add` or a `sub` of two arguments too.
        if name in ("add", "sub", "addr") and not _is_tensor(kinds, call.func.value):
            return
        if any(function.name == name for function in source.nodes(ast.FunctionDef)):
            return
        skipped = 1
    else:
        return
    if numbers := forms.get(len(call.args) + skipped):
        parts = {f"a{index}": value for index, value in enumerate(call.args, skipped)}
        listed = [f"${part}" for part in parts if int(part[1:]) not in numbers]
        listed += [f"{word}=$a{index}" for index, word in numbers.items()] + ["out=$out"] * len(call.keywords)
        parts |= {"function": call.func, **{str(given.arg): given.value for given in call.keywords}}
        edit = edits.Replace(call, f"$function({', '.join(listed)})", parts)
        seen = not skipped or receivers.is_torchs_member(trace, call.func)
        yield idiom(
            "scalar-first-overload", call, f"`{name}` with a number before its tensors", edit, seen=seen
        )


def _is_tensor(kinds: Appearances, node: ast.expr) -> bool:
    in_place = isinstance(node, ast.Call) and calls.last_name(node.func) in ("mul", "mul_", "div_")
    return in_place or kinds.of(node).tensor or _is_gradient(kinds, node)


def _is_gradient(kinds: Appearances, node: ast.expr) -> bool:
    origins = kinds.definitions.origins(node)
    return any(
        isinstance(part, ast.Attribute) and part.attr == "grad"
        for origin in origins
        for part in (origin, getattr(origin, "value", None))
    )


_MATCHERS: dict[str, Matcher] = {
    **dict.fromkeys((*legacy_ops.LOSS_FUNCTIONS, *legacy_ops.LOSS_CLASSES), _loss),
    **dict.fromkeys((*_SOFTMAX_FUNCTIONS, *_SOFTMAX_LAYERS), _softmax),
    **dict.fromkeys(("Adam", "AdamW"), _betas),
    "dropout2d": _dropout2d,
    "full": _full,
    "tensor": _tensor,
}
