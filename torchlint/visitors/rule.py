"""`VisitorRule`: a libcst visitor that can ask what the walk knows, and whose fix is a new node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

import libcst as cst

from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.report.anchoring import finding_at
from torchlint.model.report.diagnostics import Level
from torchlint.model.report.edits import Edit
from torchlint.model.report.findings import Finding, Fix, Proof, Related
from torchlint.syntax import calls
from torchlint.visitors.fragments import Fragment, Fragments
from torchlint.visitors.known import KnownValue
from torchlint.visitors.replacements import NewNode, Replacer
from torchlint.visitors.waking import Happenings, Waker, mentions_of

T = TypeVar("T")
Safety = bool | Proof | None | Callable[[Sequence[Edit]], Proof | None]

_SUMMARY_LENGTH = 60


class VisitorRule(cst.CSTVisitor):
    """One instance checks one file. docs/team-rules.md is the guide."""

    code: ClassVar[str]
    name: ClassVar[str]
    level: ClassVar[Level] = "warning"
    wakes_on: ClassVar[Sequence[Waker]] = ()
    """Identifiers, event classes or queries. It sees the statements that hold one; with none, the file."""

    trace: Trace
    __findings: list[Finding]
    __fragment: Fragment
    __replacer: Replacer

    def qualified_name(self, node: cst.CSTNode) -> str | None:
        """`torch.load`, however it was imported. For a call, the name of what is called."""
        twin = self.__fragment.pairs.get(node.func if isinstance(node, cst.Call) else node)
        return self.trace.source.qualified_name(twin) if twin else None

    def value(self, node: cst.CSTNode) -> KnownValue:
        """What the walk knows of an expression, or of an argument's value."""
        twin = self.__fragment.pairs.get(node.value if isinstance(node, cst.Arg) else node)
        user = twin and self.trace.source.parent(twin)
        if isinstance(user, ast.Assign) and twin in user.targets:
            twin = user.value
        if not twin:
            return KnownValue(())
        return KnownValue(self.trace.values(twin), lambda: self.trace.shapes(everywhere=True).forms.get(twin))

    def events(self, node: cst.CSTNode, kind: type[T] | Callable[[Trace], Iterable[T]]) -> list[T]:
        """The events, or a query's results, that happen at this node or in other files that it calls."""
        twin = self.__fragment.pairs.get(node)
        by_node = self.trace.shared(Happenings).of(kind)  # type: ignore[arg-type]
        return by_node.get(twin, []) if twin else []

    def argument(
        self, call: cst.Call, keyword: str, position: int | None = None
    ) -> cst.BaseExpression | None:
        """What a call passes for a parameter, by keyword or at that position."""
        twin = self.syntax(call)
        given = calls.argument(twin, keyword, position) if isinstance(twin, ast.Call) else None
        values = (each.value for each in call.args)
        return next((value for value in values if given and self.__fragment.pairs.get(value) is given), None)

    def omits(self, call: cst.Call, keyword: str, position: int | None = None) -> bool:
        """Whether a call surely lacks an argument. `*args` and `**kwargs` may hold it."""
        twin = self.syntax(call)
        return isinstance(twin, ast.Call) and calls.omits(twin, keyword, position)

    def syntax(self, node: cst.CSTNode) -> ast.AST:
        """The same node in the standard tree, of which the trace speaks."""
        fragment = self.__fragment
        twin = fragment.pairs.get(node)
        if twin is not None and not isinstance(twin, ast.Module):
            return twin
        # Such as a comment or an operator. Its text lets a baseline tell it from others.
        text = "" if twin else fragment.module.code_for_node(node).strip()
        span = fragment.span(*((0, 0) if twin else fragment.offsets.of(node)))
        return self.trace.source.placed(ast.Name(text, ast.Load()), span)

    def expression(self, code: str, **parts: cst.BaseExpression) -> cst.BaseExpression:
        """New code for a replacement, in the file's quotes.

        `$x` is the part of that name, in parentheses if need be. `${torch.log1p}` is that name as the file
        spells it, imported if need be.
        """
        return self.__replacer.build(code, parts)

    def with_keyword(self, call: cst.Call, keyword: str, code: str, **parts: cst.BaseExpression) -> cst.Call:
        """The call with a keyword argument added or changed. `code` is as for `expression`."""
        new = cst.Arg(self.expression(code, **parts), cst.Name(keyword))
        arguments = [new if each.keyword and each.keyword.value == keyword else each for each in call.args]
        return call.with_changes(args=arguments if new in arguments else [*arguments, new])

    def report(
        self,
        node: cst.CSTNode,
        message: str,
        replacement: NewNode | None = None,
        safe: Safety = False,
        *,
        summary: str = "",
        fix: Fix | None = None,
        origin: Site | None = None,
        related: Sequence[Related] = (),
        context: Sequence[Related] = (),
        level: Level | None = None,
    ) -> None:
        """A finding at `node`, with a fix if there is a `replacement` for it.

        `safe` is a proof, a function that finds one for the edits, or a team's own word. `summary` names
        the fix. `fix` is for one that changes other statements. `origin` is the site of the event that the
        finding is about; see `finding_at` for it, `related` and `context`.
        """
        if replacement is not None and (changes := self.__replacer.edits(node, replacement)):
            proof = safe(changes) if callable(safe) else Proof.AUTHORS_WORD if safe is True else safe or None
            fix = Fix(summary or self.__summary(replacement), changes, proof)
        site = origin or Site(self.trace.source, self.syntax(node))
        found = finding_at(self.trace, site, str(message), related, fix, context=context)
        self.__findings += [replace(finding, level=level) for finding in found]

    def visit_implicit_call(self, node: cst.CSTNode) -> None:
        """A node that wakes the rule by running code of another file: a property, say, or a subclass."""

    def on_visit(self, node: cst.CSTNode) -> bool:
        if not isinstance(node, cst.Call):
            kinds = (kind for kind in self.wakes_on if not isinstance(kind, str))
            happenings = (each for kind in kinds for each in self.events(node, kind))
            if any(each.site.source is not self.trace.source for each in happenings):
                self.visit_implicit_call(node)
        return super().on_visit(node)

    def __summary(self, new: NewNode) -> str:
        if not isinstance(new, cst.CSTNode):
            return "Remove it" if new is cst.RemoveFromParent() else "Rewrite it"
        code = " ".join(self.__fragment.module.code_for_node(new).split()).rstrip(",")
        return f"Write `{code}`" if len(code) <= _SUMMARY_LENGTH else "Rewrite it"

    @classmethod
    def check(cls, trace: Trace) -> list[Finding]:
        """Visit what wakes the rule in one file."""
        waking = set(cls.__waking(trace)) if cls.wakes_on else None
        if waking is not None and not waking:
            return []
        rule = cls()
        rule.trace, rule.__findings = trace, []
        for found in trace.shared(Fragments).holding(waking):
            if isinstance(found, Fragment):
                rule.__fragment, rule.__replacer = found, Replacer(found)
                found.root.visit(rule)
            elif _is_missed(found[0], waking):
                trace.sight.unvisited.setdefault(
                    trace.source.statement(found[0]), f"{found[1]}, so {cls.code} did not see it"
                )
        return rule.__findings

    @classmethod
    def __waking(cls, trace: Trace) -> Iterator[ast.AST]:
        wakers = [cls.wakes_on] if isinstance(cls.wakes_on, str) else cls.wakes_on
        yield from mentions_of(trace.source, (each for each in wakers if isinstance(each, str)))
        for kind in wakers:
            yield from () if isinstance(kind, str) else trace.shared(Happenings).of(kind)


def _is_missed(unparsed: ast.AST, waking: set[ast.AST] | None) -> bool:
    """Whether visiting only the parts of a node leaves out something that the rule asked for."""
    if waking is None:
        return isinstance(unparsed, ast.stmt) and not hasattr(unparsed, "body")
    return unparsed in waking or getattr(unparsed, "func", None) in waking
