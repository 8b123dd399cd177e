"""Whether an event may empty the gradients that an optimizer applies."""

import ast

from torchlint.api import (
    Escaped,
    Event,
    GradientsCleared,
    Optimizer,
    Sequence,
    Tensor,
    Write,
    calls,
    guesses,
    mentions,
    same_code,
    without_alias,
)

from .updates import Updates, is_unseen

_RESCALING = ("clamp_", "clip_", "div_", "Div", "nan_to_num_")


def may_clear(updates: Updates, event: Event, optimizer: Optimizer, stepped: set[Optimizer]) -> bool:
    if isinstance(event, Escaped):
        return event.role is optimizer or event.role not in stepped
    if isinstance(event, (Write, GradientsCleared)) and _drops_bad_numbers(event):
        return False
    if isinstance(event, Write):
        owner = without_alias(event.tensor).value.owner
        is_others = owner is not None and owner.role and updates.meet(owner.role, optimizer) is False
        return not is_others and not _rescales(event)
    if not isinstance(event, GradientsCleared):
        return is_unseen(event)
    if isinstance(event.owner, Tensor) and event.owner.stands_for and _picks_by_name(event):
        return False
    loop = event.iteration.loop if event.iteration else None
    if loop and loop.summarised and isinstance(event.owner, Tensor) and isinstance(loop.iterable, Sequence):
        # The passes that we saw stand for the whole list.
        listed = [item.role for _, item in loop.iterable.items if item.role]
        if event.owner in listed and any(updates.meet(role, optimizer) for role in listed):
            return True
    shared = updates.meet(event.owner, optimizer)
    # Two optimizers that both step, as in a GAN, train different things unless we see otherwise.
    return shared is True or (shared is None and event.owner not in stepped)


def _picks_by_name(clear: GradientsCleared) -> bool:
    """As `if "last_layer" in name: p.grad = None` does, to keep a few weights still."""
    match clear.site.source.parent(clear.site.statement):
        case ast.If(ast.Compare(ast.Constant(str()), [ast.In()]), _, []):
            return True
    return False


def _drops_bad_numbers(event: Event) -> bool:
    """As `if p.grad.isnan().any(): p.grad.zero_()` does, which leaves every sound gradient alone."""
    source, statement = event.site.source, event.site.statement
    branch = source.parent(statement)
    if not isinstance(branch, ast.If) or statement not in branch.body:
        return False
    named = mentions(source, branch.test)
    comparisons = (each for each in ast.walk(branch.test) if isinstance(each, ast.Compare))
    is_unequal = any(same_code(each.left, each.comparators[0]) for each in comparisons)
    is_negated = isinstance(branch.test, ast.UnaryOp)
    finds = ("isfinite",) if is_negated else ("isnan", "isinf")
    return "grad" in named.attributes and (is_unequal or not named.callees.isdisjoint(finds))


def _rescales(write: Write) -> bool:
    """A literal factor may be zero, or a decay that stands in for clearing."""
    match write.site.node:
        case ast.AugAssign(op=ast.Mult(), value=factor) | ast.Call(ast.Attribute(attr="mul_"), [factor]):
            is_ratio = isinstance(factor, ast.BinOp) and isinstance(factor.op, ast.Div)
            return is_ratio or guesses.CLIPPING.fits(getattr(write.site.function, "name", ""))
        case ast.Call(callee) if calls.last_name(callee) + "_" in _RESCALING:  # with `out=`
            return True
    return write.operation is not None and write.operation.name in _RESCALING
