"""From the guarded log to plain tapes, one for each way in which the undecided tests may go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchlint.memory import tape
from torchlint.memory.paper import mapped
from torchlint.model.core.guards import FALSE, TRUE, Atom, AtomKind, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Value
from torchlint.semantics.shapes import certainty
from torchlint.semantics.summary import reasons
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Closes, Either, Opens, Recording


class World(NamedTuple):
    entries: list[tape.Entry]
    doubt: Reason | None
    """Set if a setting chooses between this and the first world. Without it, one run goes through both."""


class _Choices(dict[Atom, bool]):
    def allow(self, guard: Guard) -> bool:
        """Decides further tests so that the guard holds, if it can."""
        return guard is TRUE or self._find(guard, set())

    def _find(self, guard: Guard, failed: set[Guard]) -> bool:
        if not guard.order or guard in failed:
            return guard is TRUE
        atom = guard.atom
        is_open = atom not in self and atom.kind is not AtomKind.UNLIKELY
        for way in (True, False) if is_open else (self.get(atom, False),):
            if self._find(guard.high if way else guard.low, failed):
                self[atom] = way
                return True
        failed.add(guard)
        return False

    def pick(self, given: Any) -> Any:
        if type(given) is Either:
            return self.pick(next((each for guard, each in given.options if self.allow(guard)), None))
        return mapped(given, Either, self.pick)


def worlds(book: Recording) -> Iterator[World]:
    """In the first, whatever can happen does. Each of the others turns one test round."""
    needed = _Choices()
    needed.allow(
        book.last_backward if book.last_backward is not FALSE else next(iter(book.models.values())).path
    )
    first = _Choices(needed)
    entries, left_out = _played(book, first)
    yield World(entries, None)
    by_test: dict[object, list[Atom]] = defaultdict(list)
    for atom in first:
        if atom not in needed and atom.kind is not AtomKind.UNLIKELY:
            by_test[atom.origin or atom].append(atom)
    for atoms in by_test.values():
        doubt = _doubt(book, atoms[0])
        if doubt is not None or not left_out.isdisjoint(atoms):
            yield World(_played(book, _Choices(needed | {each: not first[each] for each in atoms}))[0], doubt)


def _doubt(book: Recording, atom: Atom) -> Reason | None:
    origin, source, subject = atom.origin, atom.source, atom.subject
    site = Site(source, origin) if source and origin else next(iter(book.models.values())).site
    if certainty.is_incidental(book, atom, site):
        return None
    reason = reasons.of_sizes(
        site, f"the test `{site.code}`", [subject] if isinstance(subject, Value) else []
    )
    return (
        reason if "depends" in reason.text else Reason(site, f"it is not known which way `{site.code}` goes")
    )


def _played(book: Recording, choices: _Choices) -> tuple[list[tape.Entry], set[Atom]]:
    """With the tests that kept some entry out."""
    dropped: dict[int, list[tape.Ref]] = defaultdict(list)
    for ref, last in book.last_seen.items():
        dropped[last].append(ref)
    regions: list[list[tape.Entry]] = [[]]
    left_out: set[Atom] = set()
    for at, (guard, make) in enumerate(book.log):
        happens = choices.allow(guard)
        entry = make(choices.pick) if happens else None
        left_out.update(() if happens else guard.atoms)
        if type(entry) is Opens:
            regions.append([])
            regions[-2].append(tape.Stretch(regions[-1], entry.is_checkpoint))
        elif type(entry) is Closes:
            del regions[max(len(regions) - 1, 1) :]
        elif entry is not None:
            regions[-1].append(entry)
        if at in dropped:
            regions[-1].append(tape.Drop(dropped[at]))
    return regions[0], left_out
