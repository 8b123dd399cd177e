"""A loss class is given the prediction and the target, as if it were the function."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.api import (
    Call,
    Fix,
    Function,
    ModuleBuilt,
    Object,
    Related,
    Site,
    Tensor,
    Trace,
    UnseenCall,
    Value,
    VisitorRule,
    alternatives,
    edits,
    guesses,
    is_seen_tensor,
    raising,
    roles,
)


class LossMisuse(NamedTuple):
    site: Site
    calls: list[Call]
    alias: ast.expr | None
    """Where the class was taken for an instance, if not in the call itself."""


def misuses(trace: Trace) -> Iterator[LossMisuse]:
    by_cause: dict[ast.AST, dict[ast.AST, Call]] = {}
    for built in trace.all(ModuleBuilt):
        call = built.module.built
        if call is not None and _is_loss(built) and _gets_data(trace, built, call):
            by_cause.setdefault(_alias(trace, call) or call.node, {}).setdefault(call.node, call)
    for uses in by_cause.values():
        first, *_ = found = list(uses.values())
        yield LossMisuse(first.site, found, _alias(trace, first))


class LossClassCalledAsFunction(VisitorRule):
    code = "TL603"
    name = "loss-class-called-as-function"
    level = "error"
    wakes_on = (misuses,)

    def visit_Call(self, node: cst.CSTNode) -> None:
        trace = self.trace
        for site, (call, *others), alias in self.events(node, misuses):
            name = getattr(call.callee, "hint", "") or getattr(call.callee, "name", "Loss")
            on_instance = None
            if isinstance(node, cst.Call) and site.source is trace.source and _names_class(call):
                on_instance = _on_an_instance(node)
            at_alias = _instance_at(trace, alias, call) if alias else None
            self.report(
                node,
                f"`{name}` is a class, so this passes the tensors to its constructor and computes no loss; "
                f"call an instance, as in `{name}()(output, target)`",
                on_instance,
                raising.already_raises(trace, [call.node], _failures(trace, call)) if on_instance else None,
                summary="Call an instance",
                fix=at_alias,
                origin=site,
                related=[Related(Site(trace.source, alias), "the class itself is taken here")]
                if alias
                else [],
                context=[Related(other.site, "it is called here too") for other in others[:3]],
            )

    visit_implicit_call = visit_Call


def _on_an_instance(call: cst.Call) -> cst.Call | None:
    """The settings go to the constructor, and the tensors to what it gives."""
    if any(each.star == "**" for each in call.args):
        return None
    settings = [each for each in call.args if each.keyword and each.keyword.value not in ("input", "target")]
    instance = cst.Call(call.func, [cst.Arg(each.value, each.keyword, each.equal) for each in settings])
    return call.with_changes(func=instance, args=[each for each in call.args if each not in settings])


def _is_loss(built: ModuleBuilt) -> bool:
    """One of torch's, or one of the project's whose constructor takes nothing."""
    cls, call = built.module.value.cls, built.module.built
    if cls is None:
        return built.module.layer.endswith(("Loss", "Loss2d"))
    if call is None or not call.args or not guesses.LOSS_CLASS.fits(cls.name):
        return False
    constructor = cls.lookup("__init__")
    if not isinstance(constructor, Function):
        return cls.unseen_bases == ["torch.nn.Module"]
    spec = constructor.definition.args
    return not spec.vararg and len(spec.posonlyargs) + len(spec.args) == 1


def _gets_data(trace: Trace, built: ModuleBuilt, call: Call) -> bool:
    """No constructor takes a tensor second, though many take class weights first."""
    if "target" in call.keywords:
        return True
    if len(call.args) < 2 or call.open_args:
        return False
    first, second = call.args[:2]
    if not all(_may_be_tensor(value) for value in (first, second)):
        return False
    if any(tensor.certain or tensor.is_data for _, tensor in roles(second, Tensor)):
        return True
    names = [getattr(value, "hint", "") for value in (first, second)]
    if not guesses.LOSS_SETTING.fits(*names) and (
        guesses.PREDICTION.fits(names[0]) or guesses.TARGET.fits(names[1])
    ):
        return True
    if any(tensor.origin and tensor.origin.module for _, tensor in roles(first, Tensor)):
        return True
    return any(
        use.receiver is built.module.value and use.call.name in ("backward", "item")
        for use in trace.after(built, UnseenCall)
    )


def _failures(trace: Trace, call: Call) -> Iterator[raising.Failure]:
    """The constructor takes a target of one number, but what it gives is no loss."""
    for event in trace.all(ModuleBuilt):
        built = event.module.built
        if built and built.callee is call.callee and _gets_seen_data(built):
            for use in trace.after(event, UnseenCall):
                is_used = use.receiver is event.module.value and use.call.name in ("backward", "item")
                if is_used and raising.surely_follows(trace, event, use):
                    yield event, use.guard


def _gets_seen_data(call: Call) -> bool:
    given = [call.get(0, "input"), call.get(1, "target")]
    return all(value is not None and is_seen_tensor(value) for value in given)


def _may_be_tensor(value: Value) -> bool:
    return all(isinstance(option, Object) and not option.builtin for _, option in alternatives(value))


def _alias(trace: Trace, call: Call) -> ast.expr | None:
    """The one place where the class is named, if that is not the call itself."""
    source, name = trace.source, call.name.rpartition(".")[2]
    if not call.name.startswith("torch.") or _names_class(call):
        return None
    bare = [node for node in source.named([name]) if getattr(source.parent(node), "func", None) is not node]
    return bare[0] if len(bare) == 1 and call.callee in trace.values(bare[0]) else None


def _names_class(call: Call) -> bool:
    function = getattr(call.node, "func", None)
    spelled = function and call.site.source.qualified_name(function)
    name = getattr(call.callee, "hint", "")
    return bool(spelled and spelled.startswith("torch.")) or name in (
        getattr(function, "id", None),
        getattr(function, "attr", None),
    )


def _instance_at(trace: Trace, alias: ast.expr, call: Call) -> Fix | None:
    """Unless a call gives settings, or some use of the alias rightly builds an instance."""
    if any(keyword.arg not in ("input", "target") for keyword in getattr(call.node, "keywords", ())):
        return None
    built = (each.module.built for each in trace.all(ModuleBuilt))
    if any(len(use.args) < 2 for use in built if use and use.callee is call.callee and not _names_class(use)):
        return None
    proof = raising.already_raises(trace, [alias], _failures(trace, call), each_time=False)
    return Fix("Build an instance", [edits.Replace(alias, "$cls()", {"cls": alias})], proof)
