"""Sole owner: nothing but the name that the fix rebinds could have seen an in-place write."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest
from operator import or_

from torchlint.fixing.proofs import variables
from torchlint.fixing.proofs.code import MODULE_CALL, OWN_CODE, Code, Region, running_nodes
from torchlint.fixing.proofs.coverage import Coverage, is_out_of_sight, may_be_hooked, seen_values
from torchlint.fixing.proofs.evaluation_order import is_of_own_class
from torchlint.fixing.proofs.handlers import may_go_on, may_survive, may_suspend
from torchlint.fixing.proofs.holders import Holders
from torchlint.fixing.proofs.memory import may_not_copy, memory_roots
from torchlint.fixing.proofs.unwalked import names_handed_on, runs_unwalked_code
from torchlint.knowledge.operations import only_computes
from torchlint.model.core.events import Stored, UnseenCall
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import FALSE
from torchlint.model.core.sight import Entered
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import NONE, Value, contents
from torchlint.model.report.findings import Proof
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.tensors import Backward, Write, is_seen_tensor
from torchlint.model.views.overlap import may_overlap
from torchlint.syntax import calls
from torchlint.syntax.scopes import FUNCTIONS

_KEEPING_NOTHING = (OWN_CODE, MODULE_CALL, "builtins.print", "builtins.len", "builtins.float")
_WALKED = ("backward", "to", "cpu", "Variable")
_LAZY = (*FUNCTIONS, ast.GeneratorExp, ast.Yield, ast.YieldFrom)
_PLAIN_USERS = (
    ast.expr,
    ast.Assign,
    ast.AugAssign,
    ast.AnnAssign,
    ast.Return,
    ast.Expr,
    ast.For,
    ast.comprehension,
)


def is_sole_owner(trace: Trace, writes: Iterable[Write], rebound: ast.expr | None) -> Proof | None:
    """For a fix that leaves these writes' tensors alone, and gives the new one to `rebound`, if anything.

    `writes` are all that the changed code makes.
    """
    source, coverage = trace.source, trace.shared(Coverage)
    is_watched = trace.shared(_backward_is_watched)
    if is_watched or trace.shared(Code).is_reflective or trace.shared(runs_unwalked_code):
        return None
    if rebound is not None and not (
        isinstance(rebound, ast.Name) and variables.is_own(source, rebound.id, rebound)
    ):
        return None
    writes = list(writes)
    if not _writes_each_time(trace, writes):
        return None
    # An importer can hook a layer's output, unless this file is the one that trains the model.
    trains_here = coverage.runs_alone(Backward)
    for write in writes:
        owner = _Aliases(trace, write, strict=True)
        is_seen = (
            write.tensor.grade is SEEN and coverage.is_reached(write.site.node) and not may_go_on(write.site)
        )
        if not is_seen or not owner.is_private(getattr(rebound, "id", None)):
            return None
        if (
            write.site.function is None
            and not coverage.is_script
            and not coverage.is_main_only(write.site.node)
        ):
            return None  # an importer can read any global
        if not trains_here and (owner.comes_from_a_layer or not coverage.covers(write.site.node)):
            return None
    skipped = {function.definition for function in trace.sight.skipped}
    is_followed = all(source.body_around(write.site.node) not in skipped for write in writes)
    return Proof.SOLE_OWNER if writes and is_followed else None


def _backward_is_watched(trace: Trace) -> bool:
    """By a hook, or by a handler for the error that the fix cures."""
    return trace.shared(Code).has_hooks or any(may_survive(trace, each.site) for each in trace.all(Backward))


def _writes_each_time(trace: Trace, writes: list[Write]) -> bool:
    """The same statement may also be given an array or a list, and the walk records no write of those."""
    own = (write.site for write in writes if write.layer is None and write.site.source is trace.source)
    for statement in {site.statement for site in own}:
        visits = [each for each in trace.sight.visits.get(statement, ()) if not each.run.hypothetical]
        for visit, following in zip_longest(visits, visits[1:]):
            during = range(visit.start, following.start if following else len(trace.events))
            if not visit.guard.implies(reduce(or_, (w.guard for w in writes if w.index in during), FALSE)):
                return False
    return True


def has_all_calls(trace: Trace, built: ast.Call) -> bool:
    """Whether the walk came to every call of the layers that this expression builds."""
    source, coverage = trace.source, trace.shared(Coverage)
    layers = trace.values(built)
    names = {
        link.key
        for value in layers
        for link in getattr(value.role, "parents", ())
        if isinstance(link.key, str)
    }
    return (
        not trace.sight.skipped
        and coverage.runs_alone(Backward)
        and not _is_shown(trace, layers)
        and not any(is_out_of_sight(trace, value) for value in layers)
        and all(coverage.is_reached(mention) for mention in source.named(names))
    )


def _is_shown(trace: Trace, layers: list[Value]) -> bool:
    """A printed model shows the flags of its layers."""
    source = trace.source
    shown = [
        argument
        for call in source.calls_to(["print", "str", "repr", "format", "info"])
        for argument in call.args
    ]
    shown += [field.value for field in source.nodes(ast.FormattedValue)]
    holders = {
        outer.value for value in layers if isinstance(value.role, Module) for outer in value.role.lineage()
    }
    return any(not holders.isdisjoint(trace.values(node)) for node in shown)


def is_read_only(trace: Trace, write: Write, reads: Iterable[ast.expr]) -> Proof | None:
    """For cloning what the statement of a write reads: nothing else in it writes, so a copy will do."""
    region = Region(trace, [(trace.source, write.site.statement)])
    for event in region.events:
        is_other_write = isinstance(event, Write) and event.site.node is not write.site.node
        if (
            is_other_write
            or isinstance(event, UnseenCall)
            or (isinstance(event, Stored) and event.site.node not in region.own)
        ):
            return None
    is_seen = all((values := seen_values(trace, read)) and all(map(is_seen_tensor, values)) for read in reads)
    binds = any(isinstance(node, ast.NamedExpr) for node in region.own)
    return Proof.SOLE_OWNER if is_seen and not binds and not trace.shared(_backward_is_watched) else None


def is_seen_by_others(trace: Trace, write: Write, rebound: ast.expr | None) -> bool:
    """Whether another name is seen to read the written memory later, so that a copy would lose the write."""
    aliases, name = _Aliases(trace, write, strict=False), getattr(rebound, "id", None)
    return any(
        aliases.is_read_after(frame, name if frame is write.site else None)
        for frame in write.site.stack()
        if frame.source is trace.source and not isinstance(frame.node, (*FUNCTIONS, ast.ClassDef))
    )


def _repeats_elements(view: Tensor) -> bool:
    """In such a view, one write shows in several places. In a copy it would not."""
    while view.storage is not view and view.origin is not None and view.origin.operands:
        if view.origin.name in ("expand", "expand_as", "broadcast_to", "unfold"):
            return True
        view = view.origin.operands[0].tensor
    return False


class _Aliases:
    """The ways to the memory of one write."""

    def __init__(self, trace: Trace, write: Write, strict: bool) -> None:
        self._trace, self._write, self._source = trace, write, trace.source
        self._roots, self._strict = memory_roots(write.tensor), strict

    @property
    def comes_from_a_layer(self) -> bool:
        calls = self._trace.shared(Code).modules_called
        depth = len(list(self._write.site.stack()))
        frames = (
            frame
            for root in self._roots
            if root.site
            for frame in list(root.site.stack())[: 1 - depth or None]
        )
        return any(frame.node in calls for frame in frames)

    def is_private(self, rebound: str | None) -> bool:
        if not all(map(self._is_fresh, self._roots)) or self._is_kept():
            return False
        in_try = any(isinstance(outer, ast.Try) for outer in self._source.ancestors(self._write.site.node))
        if in_try or _repeats_elements(self._write.tensor):
            return False
        unmet = [root.site for root in self._roots]
        making = (frame for made in unmet if made for frame in made.stack() if frame.caller is not None)
        if not all(map(self._took_every_branch, (self._write.site, *making))):
            return False
        for frame in self._write.site.stack():
            if frame.source is not self._source or not self._has_plain_uses(frame):
                return False
            if self.is_read_after(frame, rebound if frame is self._write.site else None):
                return False
            unmet = [
                made for made in unmet if made and all(at.caller is not frame.caller for at in made.stack())
            ]
            if not unmet:
                return True
            if not self._trace.shared(Coverage).has_all_callers(frame.node):
                return False
        return False

    def is_read_after(self, frame: Site, rebound: str | None) -> bool:
        source, point = self._source, frame.node
        statement = source.statement(point)
        # The value of an assignment is worked out before its target is written.
        point = statement if isinstance(getattr(point, "ctx", None), ast.Store) else point
        done = set(ast.walk(point))
        loops = (outer for outer in source.ancestors(point) if isinstance(outer, ast.For))
        if any(
            self._is_alias(node)
            for loop in loops
            for node in ast.walk(loop.iter)
            if not self._gives_size(node)
        ):
            return True
        # What stands before it waits for its result. What stands after it runs before any name is rebound.
        beside = (
            node
            for node in running_nodes(statement)
            if isinstance(node, ast.expr) and source.statement(node) is statement
        )
        around = set(source.ancestors(point))
        if any(
            self._is_alias(node) and _is_loaded(node)
            for node in beside
            if node not in done and node not in around
        ):
            return True
        names = {node.id for node in self._mentions(frame) if isinstance(node, ast.Name)} - {rebound}
        return any(next(variables.reads_after(source, name, point), None) for name in names)

    def _gives_size(self, node: ast.AST) -> bool:
        user = self._source.parent(node)
        return (
            getattr(user, "attr", None) in ("size", "shape")
            or calls.last_name(getattr(user, "func", node)) == "len"
        )

    def _mentions(self, frame: Site) -> list[ast.expr]:
        body = self._source.body_around(frame.node)
        return [node for node in self._source.nodes_beside(ast.Name, body) if self._is_alias(node)]

    def _has_plain_uses(self, frame: Site) -> bool:
        """No use makes an alias that the walk has no record of."""
        source, code = self._source, self._trace.shared(Code)
        body = source.body_around(frame.node)
        kinds = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
        nodes = (each for kind in kinds for each in source.nodes_beside(kind, body))
        for node in filter(self._is_alias, nodes):
            user = source.parent(node)
            while isinstance(user, (ast.keyword, ast.Starred, ast.List, ast.Tuple)):
                user = source.parent(user)
            if not isinstance(user, _PLAIN_USERS) or isinstance(user, _LAZY):
                return False
            if any(
                isinstance(outer, (ast.GeneratorExp, ast.Dict, ast.Set)) for outer in source.ancestors(node)
            ):
                return False
            if self._may_alias_unseen(node, user):
                return False
            outer = source.parent(user)
            if isinstance(user, ast.Attribute) and isinstance(outer, ast.Call) and outer.func is user:
                user = outer
            elif isinstance(user, ast.Attribute):
                is_tensor = all(map(is_seen_tensor, self._trace.values(user) or [NONE]))
                if not is_tensor and user.attr not in ("shape", "dtype", "device", "ndim"):
                    return False
            if user is self._write.site.node:
                continue
            if isinstance(user, ast.Call) and not all(map(_keeps_nothing, code.callees(source, user))):
                return False
        return True

    def _may_alias_unseen(self, node: ast.AST, user: ast.AST) -> bool:
        """`other.data = t`, `t.new(t)` and its rows share its memory, as `t[i]` does for a 0-dim `i`."""
        if isinstance(user, (ast.Compare, ast.BinOp, ast.Subscript)):
            operands = ast.iter_child_nodes(user)
            if any(is_of_own_class(self._trace, operand) for operand in operands):
                return True  # an operator of the project's own may keep it
        match user:
            case ast.Assign(targets=targets) if node not in targets:
                return any(isinstance(part, ast.Attribute) for each in targets for part in ast.walk(each))
            case ast.For(iter=rows) | ast.comprehension(iter=rows) if rows is node:
                return any(isinstance(value.role, Tensor) for value in self._trace.values(node))
            case ast.AnnAssign(target=ast.Attribute()):
                return True
            case ast.Subscript(value=value, slice=index, ctx=ast.Load()) if value is node:
                return not self._is_alias(user) and not isinstance(index, ast.Compare)
        return isinstance(user, ast.Call) and calls.last_name(user.func) == "new"

    def _took_every_branch(self, frame: Site) -> bool:
        """An importer's arguments may lead where the file's own do not, and bring another tensor."""
        body = frame.source.body_around(frame.node)
        code, coverage = self._trace.shared(Code), self._trace.shared(Coverage)
        for node in ast.walk(body) if not coverage.is_script else ():
            if (
                isinstance(node, (ast.Assign, ast.Return))
                and frame.source is self._source
                and not coverage.is_reached(node)
            ):
                return False
            arms = (
                [node.body, node.orelse]
                if isinstance(node, ast.IfExp)
                else getattr(node, "values", [])
                if isinstance(node, ast.BoolOp)
                else []
            )
            if not all(map(code.values, arms)):
                return False
        return True

    def _is_fresh(self, root: Tensor) -> bool:
        origin = root.origin
        if origin is None or root.is_parameter or root.module is not None or root.grade is not SEEN:
            return False
        if origin.module is not None and may_be_hooked(self._trace, origin.module):
            return False
        if self._trace.shared(Coverage).may_be_cached(origin.site):
            return False
        return not origin.opaque and not (may_not_copy(origin) and (origin.unknown or not origin.operands))

    def _is_kept(self) -> bool:
        """By an object, an array, a global, a suspended generator or code that we cannot see."""
        trace, write = self._trace, self._write
        is_carried = any(root.origin and root.origin.iteration is not write.iteration for root in self._roots)
        for holder, item in trace.shared(Holders).near(write.tensor):
            if not self._shares(item):
                continue
            if isinstance(holder, Entered):
                if _may_capture(holder.function.definition):
                    return True
            elif (holder.index < write.index or is_carried) and (
                not isinstance(holder, Stored) or _may_outlive_its_call(holder)
            ):
                return True
        return False

    def _is_alias(self, node: ast.AST) -> bool:
        return isinstance(node, ast.expr) and any(map(self._shares, self._trace.values(node)))

    def _shares(self, value: Value) -> bool:
        written = self._write.tensor
        for _, item in contents(value):
            tensor = item.role
            if isinstance(tensor, Tensor):
                if tensor.storage is written.storage:
                    # Slices are told apart by how they are spelt, which is no proof.
                    if may_overlap(tensor, written) or (self._strict and written.split_by is None):
                        return True
                elif any(root in self._roots for root in memory_roots(tensor)):
                    return True
        return False


def _may_outlive_its_call(stored: Stored) -> bool:
    site = stored.site
    is_local = isinstance(stored.key, str) and variables.is_own(site.source, stored.key, site.node)
    return (
        stored.holder is not None
        or not is_local
        or may_suspend(site)
        or stored.key in names_handed_on(site.body)
    )


def _may_capture(function: ast.AST) -> bool:
    """Whether it may hold on to an argument in a way that the walk has no record of."""
    inside = [node for node in ast.walk(function) if node is not function]
    parameters = {node.arg for node in inside if isinstance(node, ast.arg)}
    return any(isinstance(node, _LAZY) for node in inside) or bool(parameters & names_handed_on(function))


def _keeps_nothing(callee: str) -> bool:
    """Neither the tensor, as a dataset or a loss does, nor anything that tells it from a copy."""
    name = callee.rpartition(".")[2].removesuffix("_")
    is_torchs = callee.startswith(("Tensor.", "torch."))
    return callee in _KEEPING_NOTHING or (is_torchs and (only_computes(name) or name in _WALKED))


def _is_loaded(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
