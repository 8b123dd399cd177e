"""Questions about mixed precision, whose switch a script often spells in several ways."""

from __future__ import annotations

from torchlint.api import (
    FALSE,
    Atom,
    AtomKind,
    Backward,
    Event,
    LossScaled,
    Scaler,
    Tensor,
    Trace,
    Write,
    guesses,
)


def scalings(trace: Trace, backward: Backward) -> list[LossScaled]:
    """The calls of `scale` that a backward pass goes through."""
    by_result = trace.shared(scaled_tensors)
    return [by_result[op.result] for op in backward.reached if op.result in by_result] if by_result else []


def scaled_tensors(trace: Trace) -> dict[Tensor, LossScaled]:
    return {tensor: event for event in trace.all(LossScaled) for tensor in event.results}


def is_active(scaler: Scaler | None, event: Event) -> bool:
    return scaler is not None and bool(event.guard & scaler.enabled)


def coincide(trace: Trace, first: Event, second: Event) -> bool:
    """Whether both can happen, when all switches for mixed precision are taken to agree."""
    if trace.always(second, given=first) or trace.always(first, given=second):
        return True
    return not any(map(_is_switch, second.guard.atoms - first.guard.atoms)) and trace.proves(first, second)


def can_skip(event: Event, given: Event, cures: list[Event]) -> bool:
    """Whether the data can take both events past all the cures. Settings are taken to lead to a cure."""
    both, cured = event.guard & given.guard, FALSE
    for cure in cures:
        cured |= cure.guard
    own = both.atoms - event.iteration.guard.atoms if event.iteration else both.atoms
    if cures and any(atom.kind is not AtomKind.FREE and atom not in cured.atoms for atom in own):
        return False  # their own test may be tied to a cure's
    settings = frozenset(
        atom
        for atom in cured.atoms - own
        if atom.kind not in (AtomKind.OPAQUE, AtomKind.DOUBTFUL) or _is_switch(atom)
    )
    skipped = both & ~cured.sometimes(settings)
    return bool(skipped) and all(atom.kind is not AtomKind.LOST for atom in skipped.atoms)


def _is_switch(atom: Atom) -> bool:
    return guesses.ABOUT_PRECISION.fits(*atom.clues)


def may_rescale(write: Write) -> bool:
    """Gradients that are only held within bounds keep their scale."""
    return write.operation is None or write.operation.name not in ("clamp_", "clip_", "nan_to_num_")


def is_optional(cure: Event, user: Event) -> bool:
    """An option that is not about precision, such as a limit for clipping, leads past it."""
    own = cure.guard.atoms - user.guard.atoms
    return any(atom.kind is AtomKind.FREE for atom in own) and not any(map(_is_switch, own))
