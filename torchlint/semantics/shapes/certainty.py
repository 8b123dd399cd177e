"""Whether the default run really comes to where the walk is.

A branch that the walk could not decide is often there for other sizes than these, so only tests that have
nothing to do with sizes or settings may lie on the way.
"""

from __future__ import annotations

import ast

from torchlint.interp.loops import Adapter
from torchlint.knowledge import guesses
from torchlint.model.core.guards import Atom, AtomKind
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Const, Counter, External, Iteration, Object, Value
from torchlint.model.torch.devices import Device
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.syntax.calls import last_name

_SURROUNDINGS = ("torch.cuda.", "torch.backends.", "torch.distributed.", "os.path.", "time.", "random.")
_DEPTH = 6


def is_sure(ledger: Ledger, site: Site) -> bool:
    m = ledger.m
    if (
        ledger.doubts
        or m.run.hypothetical
        or not all(is_incidental(ledger, atom, site) for atom in m.path.atoms)
    ):
        return False
    return m.iteration is None or all(map(_surely_runs, m.iteration.nest()))


def _surely_runs(iteration: Iteration) -> bool:
    return not (iteration.loop.summarised and iteration.number) or _has_several(iteration.loop.iterable)


def _has_several(iterable: Value | None) -> bool:
    if type(iterable) is not Adapter:
        return iterable is not None and type(iterable.role) is Loader
    if iterable.operator == "range":
        return all(isinstance(bound, Const) for bound in iterable.operands)
    return iterable.operator != "zip" and _has_several(iterable.operands[0])


def is_incidental(ledger: Ledger, atom: Atom, site: Site) -> bool:
    if atom.kind is AtomKind.UNLIKELY:
        return not ledger.m.path.implies(atom.guard)
    if _only_leaves(atom, site):
        return True
    subject = atom.subject
    if atom.kind is AtomKind.LOST or atom.origin is None:
        return atom.kind is AtomKind.FREE  # one that no line tests is a fact of the machine
    if isinstance(subject, Object) and type(subject.role) is Module:
        return last_name(atom.origin) == "training"
    match atom.origin:
        case ast.Compare(_, [ast.Eq()], [ast.Constant()]) if type(getattr(subject, "role", None)) is Tensor:
            return False  # a tensor that counts stages has one value here, which we do not work out
        case ast.Call(ast.Name("hasattr")):
            return False
    if isinstance(subject, Object) and _varies(subject, _DEPTH):
        return True
    return atom.kind is AtomKind.FREE and guesses.DEVICE_TEST.fits(*atom.clues)


def _varies(value: Value, depth: int) -> bool:
    """Whether it is a count, a measured value or a fact of the machine."""
    if (
        not isinstance(value, Object)
        or not depth
        or value.operator in ("size", "len", "dim", "ndim", "numel")
    ):
        return False
    if type(value) is Counter or value.operator in ("count", "item") or type(value.role) in (Tensor, Device):
        return value.operator != "item" or type(value.operands[0].role) is Tensor
    if (value.call.name if value.call else value.name if type(value) is External else "").startswith(
        _SURROUNDINGS
    ):
        return True
    return any(_varies(each, depth - 1) for each in value.operands)


def _only_leaves(atom: Atom, site: Site) -> bool:
    """Whether it is the test of an `assert`, or of an `if` elsewhere that ends the program or the loop."""
    origin, source = atom.origin, atom.source
    if source is None or origin is None:
        return False
    match statement := source.statement(origin):
        case ast.Assert() | ast.If(body=[*_, ast.Raise() | ast.Break()], orelse=[]):
            leaves = True
        case ast.If(body=[*_, ast.Expr(ast.Call(callee))], orelse=[]):
            leaves = last_name(callee) == "exit"
        case _:
            leaves = False
    return leaves and not any(statement in each.source.ancestors(each.node) for each in site.stack())
