"""Conditions that hold once in so many passes, as `(i + 1) % n == 0` does in gradient accumulation."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.api import (
    Atom,
    AtomKind,
    Counter,
    Event,
    Object,
    Site,
    Stepped,
    Value,
    calls,
    constant,
    guesses,
    same_code,
)


def interval_tests(event: Event, beyond: Event | None = None) -> list[Atom]:
    """The periodic tests that an event depends on, and that `beyond` does not."""
    atoms = event.guard.atoms - beyond.guard.atoms if beyond else event.guard.atoms
    built = event.optimizer.built if isinstance(event, Stepped) else None
    if built is not None and built.iteration is not event.iteration:
        atoms -= built.guard.atoms  # they say which optimizer steps, not when
    found = [atom for atom in atoms if _is_periodic(atom) or _restarts_count(atom, event.site)]
    if not found or beyond is None:
        return found
    shared = [iteration.loop.site.node for iteration in event.iterations if iteration in beyond.iterations]
    return [atom for atom in found if not _counts_only(atom, shared[1:])]


def _counts_only(atom: Atom, loops: list[ast.AST]) -> bool:
    """Whether the test depends on the indexes of these loops alone, as one for every other epoch does."""
    counts = _counts(atom)
    return bool(counts) and all(isinstance(term, Counter) and term.node in loops for term in counts)


def takes_the_rest(event: Event) -> bool:
    """Whether its periodic tests count a loop that has ended, as where the last batches get a step."""
    running = {iteration.loop.site.node for iteration in event.iterations}
    counts = [term for atom in interval_tests(event) for term in _counts(atom)]
    return bool(counts) and all(isinstance(term, Counter) and term.node not in running for term in counts)


def _counts(atom: Atom) -> list[Value]:
    """The loop indexes and running counts that a test is computed from."""
    found = terms(atom.subject) if isinstance(atom.subject, Value) else ()
    return [term for term in found if isinstance(term, Counter) or getattr(term, "operator", "") == "count"]


def _is_periodic(atom: Atom) -> bool:
    subject = atom.subject
    if atom.kind is AtomKind.UNLIKELY or not isinstance(subject, Object):
        return False
    if subject.operator == "Mod":
        measures = getattr(subject.operands[0], "operator", "") in ("size", "item")
        return not measures and constant(subject.operands[1]) != 1 and subject.builtin != "str"
    test = atom.origin
    if not _counts(atom) or test is None:
        return False
    reaches_limit = (
        subject.operator == "count" and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
    )
    return reaches_limit or guesses.ACCUMULATION.fits(*atom.clues)


def _restarts_count(atom: Atom, site: Site) -> bool:
    """`if seen >= size:` with `seen = 0` in its body."""
    if not isinstance(atom.origin, ast.Compare):
        return False
    match site.source.parent(atom.origin):
        case ast.If(ast.Compare(count, [ast.GtE() | ast.Gt()]), body):
            return bool(_counts(atom)) and any(
                isinstance(line, ast.Assign)
                and same_code(line.targets[0], count)
                and calls.literal(line.value) == 0
                for line in body
            )
    return False


def waits_for_last_pass(event: Event, beyond: Event) -> bool:
    """As under `if i == len(batches) - 1:`, with nothing periodic beside it."""
    counted = [atom for atom in event.guard.atoms - beyond.guard.atoms if _counts(atom)]
    return bool(counted) and all("len" in atom.clues and not _is_periodic(atom) for atom in counted)


def is_under_interval_test(site: Site) -> bool:
    """By syntax, for short loops that were unrolled, where the test became a constant."""
    tests = (node.test for node in site.source.ancestors(site.node) if isinstance(node, ast.If))
    return any(isinstance(part, ast.Mod) for test in tests for part in ast.walk(test))


def skips_first_pass(event: Event, beyond: Event) -> bool:
    """Whether it waits for `count % n == 0`, where the count starts at 1 and `n` is a larger constant."""
    for atom in interval_tests(event, beyond):
        subject = atom.subject
        if not isinstance(subject, Object) or subject.operator != "Mod":
            continue
        count, size = subject.operands[0], constant(subject.operands[1])
        parts = count.operands if isinstance(count, Object) and count.operator == "Add" else (count,)
        starts = [
            part.least if isinstance(part, Counter) and part.first else constant(part) for part in parts
        ]
        divides = (subject.tests or {}).get(("Eq", 0))
        if all(isinstance(n, int) for n in (size, *starts)) and sum(n or 0 for n in starts) == 1 < size:
            return divides is not None and event.guard.implies(divides)
    return False


def terms(value: Value, depth: int = 5) -> Iterator[Value]:
    """The value, and those from which arithmetic made it."""
    yield value
    if depth and isinstance(value, Object) and value.operator in ("Add", "Sub", "Mult", "Mod"):
        for operand in value.operands[:1] if value.operator == "Mod" else value.operands:
            yield from terms(operand, depth - 1)
