import ast
from collections.abc import Iterator, Sequence

from torchlint.api import (
    SEEN,
    DevicesMet,
    Finding,
    Fix,
    Operation,
    Site,
    Tensor,
    TensorMoved,
    Trace,
    calls,
    commutes,
    edits,
    finding_at,
    raising,
    rule,
)

from ..shared.attempts import is_attempt
from .pure_calls import PURE_FUNCTIONS, PURE_METHODS, WITH_IN_PLACE_TWIN
from .tensor_uses import TensorUses


@rule("TL102", "discarded-result", "error")
def check(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    for statement, call in _discarded_calls(trace):
        if (subject := _subject(trace, call)) is None:
            continue
        values, site = trace.values(subject), Site(source, call)
        known = values and all(map(trace.shared(TensorUses).is_tensor, values))
        if calls.last_name(call.func) == "sort":  # lists and arrays sort in place
            known = known and all(value.grade is SEEN for value in values)
        if not known and not _is_tested_for_tensor(trace, statement, subject):
            continue
        if is_attempt(site) or _is_probe(trace, statement) or _is_displayed(trace, statement):
            continue
        if not _matters(trace, subject) or _would_change_nothing(trace, call):
            continue
        name = calls.last_name(call.func)
        cure = f"assign the result or use `{name}_`" if name in WITH_IN_PLACE_TWIN else "assign the result"
        message = f"`{site.code}` gives a new tensor and leaves `{site.at(subject).code}` as it was; {cure}"
        yield from finding_at(trace, site, message, fix=_fix(trace, statement, call, subject))


def _discarded_calls(trace: Trace) -> Iterator[tuple[ast.Expr, ast.Call]]:
    for statement in trace.source.nodes(ast.Expr):
        value = statement.value.elt if isinstance(statement.value, ast.ListComp) else statement.value
        if isinstance(value, ast.Call):
            yield statement, value
        elif isinstance(value, ast.Tuple) and all(isinstance(part, ast.Call) for part in value.elts):
            yield from ((statement, part) for part in value.elts if isinstance(part, ast.Call))


def _subject(trace: Trace, call: ast.Call) -> ast.expr | None:
    """The tensor that a call seems to change: `x` in `x.float().to(device)` and in `F.relu(x)`."""
    name = calls.last_name(call.func)
    if name not in PURE_METHODS and name not in PURE_FUNCTIONS:
        return None
    if not calls.omits(call, "out") or not calls.omits(call, "inplace"):
        return None
    qualified = trace.source.qualified_name(call.func) or ""
    node: ast.expr
    if qualified.rpartition(".")[0] in ("torch", "torch.nn.functional"):
        flag_by_position = len(call.args) > {"relu": 1, "leaky_relu": 2, "dropout": 3}.get(name, 9)
        if name not in PURE_FUNCTIONS or not call.args or flag_by_position:
            return None
        node = call.args[0]
    else:
        node = call
        while (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in PURE_METHODS
        ):
            node = node.func.value
    return node if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) else None


def _is_tested_for_tensor(trace: Trace, statement: ast.Expr, subject: ast.expr) -> bool:
    """Whether it comes first under `if torch.is_tensor(x):` or `if isinstance(x, torch.Tensor):`."""
    match trace.source.parent(statement):
        case ast.If(ast.Call(test, [tested, *kinds]), [first, *_]) if first is statement:
            names = [trace.source.qualified_name(node) for node in (test, *kinds)]
            is_instance = calls.last_name(test) == "isinstance" and names[1:] == ["torch.Tensor"]
            return (is_instance or names == ["torch.is_tensor"]) and ast.dump(tested) == ast.dump(subject)
    return False


def _is_probe(trace: Trace, statement: ast.Expr) -> bool:
    """Whether its function answers yes or no by whether the call raises."""
    match trace.source.parent(statement):
        case ast.Try(body, [ast.ExceptHandler(body=[ast.Return(ast.Constant(bool()))]), *_]):
            return statement in body and isinstance(body[-1], ast.Return) and body[-2] is statement
    return False


def _is_displayed(trace: Trace, statement: ast.Expr) -> bool:
    """A notebook shows the value of a cell's last statement."""
    source = trace.source
    body = source.tree.body
    if not source.cell_starts or statement not in body:
        return False
    following = body[body.index(statement) + 1 :]
    return not following or not source.same_cell(statement.lineno, following[0].lineno)


def _would_change_nothing(trace: Trace, call: ast.Call) -> bool:
    """A `detach` where no graph is built, or a view in another tensor's shape, which only checks the size."""
    match call:
        case ast.Call(ast.Attribute(attr="view"), [ast.Attribute(attr="shape")]):
            return True
        case ast.Call(ast.Attribute(attr="detach")):
            runs = [each for each in trace.all(Operation) if each.site.node is call]
            return bool(runs) and not any(each.grad_enabled & each.guard for each in runs)
    return False


def _matters(trace: Trace, subject: ast.expr) -> bool:
    """A variable that is never read again was only there to make the call, as in a warm-up or a timing."""
    if not isinstance(subject, ast.Name) or _read_later(trace, subject):
        return True
    binders = trace.source.binders(subject.id, subject)
    return any(
        isinstance(binder, ast.arg) or isinstance(trace.source.statement(binder), (ast.For, ast.Expr))
        for binder in binders
    )


def _read_later(trace: Trace, name: ast.Name) -> bool:
    source = trace.source
    end = source.statement(name).end_lineno or name.lineno
    loops = [outer.lineno for outer in source.loops_around(name)]
    binders = source.binders(name.id, name)
    bound = max((getattr(binder, "lineno", 0) for binder in binders), default=0)
    since = min([end, *(line for line in loops if line > bound)])
    return any(
        node.id == name.id
        and isinstance(node.ctx, ast.Load)
        and node.lineno > since
        and source.statement(node) is not source.statement(name)
        and source.binders(name.id, node) == binders
        for node in source.nodes(ast.Name)
    )


def _fix(trace: Trace, statement: ast.Expr, call: ast.Call, subject: ast.expr) -> Fix | None:
    tensors = [value.role for value in trace.values(subject)]
    name = calls.last_name(call.func)
    direct = isinstance(call.func, ast.Attribute) and call.func.value is subject
    if (
        direct
        and name in WITH_IN_PLACE_TWIN
        and calls.last_name(subject) in ("data", "grad")
        and not isinstance(subject, ast.Name)
    ):
        return Fix(f"Use `{name}_`", [edits.Replace(call.func, f"$x.{name}_", {"x": subject})])
    if isinstance(statement.value, ast.ListComp):
        return None
    # `x.cuda(), y.cuda()` is repaired as a whole.
    results = statement.value.elts if isinstance(statement.value, ast.Tuple) else [call]
    targets = [_subject(trace, result) if isinstance(result, ast.Call) else None for result in results]
    parts = {f"x{n}": node for n, node in enumerate(targets) if node and _can_rebind(trace, node)}
    if len(parts) < len(results):
        return None
    code = ", ".join(f"${key}" for key in parts) + " = " + ", ".join(f"$value_{key}" for key in parts)
    parts |= {f"value_{key}": result for key, result in zip(list(parts), results, strict=True)}
    # Only a script that crashes for want of the move cannot be relying on its absence.
    only_moves = direct and name in ("to", "cuda")
    moves = [move for move in trace.all(TensorMoved) if move.site.node is call]
    proof = None
    if (
        only_moves
        and len(results) == 1
        and isinstance(subject, ast.Name)
        and moves
        and all(commutes.names_only_a_device(move.call) for move in moves)
    ):
        meetings = [met for met in trace.all(DevicesMet) if _comes_from(met.left, tensors)]
        proof = raising.devices_clash(trace, [statement], meetings, [move.result.places for move in moves])
    return Fix("Assign the result", [edits.Replace(statement, code, parts)], proof)


def _can_rebind(trace: Trace, subject: ast.expr) -> bool:
    source = trace.source
    if any(isinstance(value.role, Tensor) and value.role.is_parameter for value in trace.values(subject)):
        return False
    if isinstance(subject, ast.Attribute):
        return not any(isinstance(node, ast.Call) for node in ast.walk(subject))
    if isinstance(subject, ast.Subscript):
        return isinstance(calls.literal(subject.slice), str)  # a tuple or a tensor would not take it
    assert isinstance(subject, ast.Name)
    function = source.enclosing_function(subject)
    binders = source.binders(subject.id, subject)
    is_local = function is None or any(function in source.ancestors(binder) for binder in binders)
    return is_local and _read_later(trace, subject)


def _comes_from(tensor: Tensor, sources: Sequence[object]) -> bool:
    while tensor not in sources:
        if tensor.origin is None or not tensor.origin.operands:
            return False
        tensor = tensor.origin.operands[0].tensor
    return True
