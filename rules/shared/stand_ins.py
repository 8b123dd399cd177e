"""What looks like a tensor that was left on the CPU, and only stands in for one or may be none."""

from __future__ import annotations

import ast

from torchlint.api import (
    Atom,
    DevicesMet,
    Guard,
    MadeOnCpu,
    Tensor,
    calls,
    same_code,
    tensor_api,
)

from .device_checks import mentions_a_move

_TEST_DEPTH = 3


def is_stand_in(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    return any(test(made, meeting) for test in (_stands_for_none, _is_placeholder, _is_tested_default))


def may_be_no_tensor(chain: set[Tensor], guard: Guard, meeting: DevicesMet, is_batch: bool) -> bool:
    """The script tests its class, and provides for a list or for text."""
    tests = (atom for atom in (guard & meeting.guard).atoms if _tests_kind(atom, chain))
    return any(_moves_by_kind(atom, meeting) or (is_batch and _expects_text(atom)) for atom in tests)


def _stands_for_none(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """Nothing computes with `torch.empty(0)` on any device. It can only be joined to something."""
    match made.site.node, meeting.site.node:
        case _, ast.Call(joiner) if calls.last_name(joiner) in tensor_api.JOINING:
            return False
        case ast.Call(maker, [ast.Constant(0), *_] | [ast.Tuple([ast.Constant(0), *_]), *_]), _:
            return calls.last_name(maker) in ("empty", "zeros", "ones", "rand", "randn")
    return False


def _is_placeholder(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """A constructor's attribute that another method, which callers may run first, sets on the device."""
    statement, instance = made.site.statement, meeting.run.instance
    if made.run is meeting.run or instance is None or not isinstance(statement, ast.Assign):
        return False
    target, source = statement.targets[0], made.site.source
    return any(isinstance(node, ast.Attribute) for node in ast.walk(target)) and any(
        other is not statement
        and same_code(other.targets[0], target)
        and mentions_a_move(source, other.value)
        for other in source.nodes(ast.Assign)
    )


def _is_tested_default(made: MadeOnCpu, meeting: DevicesMet) -> bool:
    """A default such as `shift=torch.zeros(1)` that a test of its values tells from a real argument."""
    if not isinstance(made.site.source.parent(made.site.node), ast.arguments):
        return False
    tested = [getattr(atom.subject, "role", None) for atom in meeting.guard.atoms]
    for _ in range(_TEST_DEPTH):
        origins = (each.origin for each in tested if isinstance(each, Tensor) and each.origin)
        tested = [operand.tensor for origin in origins for operand in origin.operands]
        if made.tensor in tested:
            return True
    return False


def _tests_kind(atom: Atom, chain: set[Tensor]) -> bool:
    """Whether it is an `isinstance` of one of these tensors."""
    return (
        getattr(atom.subject, "role", None) in chain
        and isinstance(atom.origin, ast.Call)
        and calls.last_name(atom.origin.func) == "isinstance"
    )


def _moves_by_kind(atom: Atom, meeting: DevicesMet) -> bool:
    """`if isinstance(images, list):` moves what may well be a list, though we lose it among the items."""
    assert atom.origin is not None
    sources = {frame.source for frame in meeting.site.stack()}
    source = next((source for source in sources if source.parent(atom.origin)), None)
    if source is None or not isinstance(branch := source.statement(atom.origin), ast.If):
        return False
    return any(mentions_a_move(source, line) for line in branch.body)


def _expects_text(atom: Atom) -> bool:
    """The script asks whether this part of a batch is a list of strings, so it may well be no tensor."""
    assert atom.origin is not None
    if (source := atom.source) is None:
        return False
    asking = source.enclosing_function(atom.origin) or source.statement(atom.origin)
    tests = (each for each in ast.walk(asking) if isinstance(each, (ast.Compare, ast.Call)))
    return any(map(_asks_for_a_string, tests))


def _asks_for_a_string(test: ast.Compare | ast.Call) -> bool:
    match test:
        case ast.Call(ast.Name("isinstance"), [_, ast.Name("str")]) | ast.Compare(_, _, [ast.Name("str")]):
            return True
    return False
