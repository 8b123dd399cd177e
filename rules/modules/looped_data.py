"""What a loop goes through: a loader, and perhaps one of held-out data."""

from collections.abc import Iterator

from torchlint.api import Loader, Object, Value, alternatives, guesses


def _loaders(iterable: Value | None) -> Iterator[Value]:
    for _, each in alternatives(iterable) if iterable is not None else ():
        if isinstance(each.role, Loader):
            yield each
        elif isinstance(each, Object) and each.operator in ("enumerate", "zip", "iter"):
            for operand in each.operands:
                yield from _loaders(operand)


def is_loader(iterable: Value | None) -> bool:
    return any(_loaders(iterable))


def is_held_out(iterable: Value | None) -> bool:
    loaders = list(_loaders(iterable))
    return bool(loaders) and all(guesses.EVALUATION_DATA.fits(*each.clues) for each in loaders)
