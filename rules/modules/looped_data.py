"""What a loop goes through: a loader, and perhaps one of held-out data."""

from torchlint.api import Loader, Value, gone_through, guesses


def _loaders(iterable: Value | None) -> list[Value]:
    return [each for each in gone_through(iterable) if isinstance(each.role, Loader)]


def is_loader(iterable: Value | None) -> bool:
    return bool(_loaders(iterable))


def is_held_out(iterable: Value | None) -> bool:
    loaders = _loaders(iterable)
    return bool(loaders) and all(guesses.EVALUATION_DATA.fits(*each.clues) for each in loaders)
