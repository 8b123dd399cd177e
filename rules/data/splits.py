"""Datasets that are parts of another, and what their loaders are for."""

import ast

from torchlint.api import Call, Loader, LoaderBuilt, ModuleCalled, Object, Stepped, Trace, Value, guesses

from ..shared.ingredients import loaders_of


def split_of(part: Value | None) -> Call | None:
    """The call of `Subset` or `random_split` that made it. The whole is its first argument."""
    if not isinstance(part, Object):
        return None
    several = part.owner if isinstance(part.key, tuple) else None
    if part.operator == "element" and isinstance(part.operands[0], Object):
        several = part.operands[0]
    made = (several or part).call
    return made if made is not None and made.name.endswith(("data.Subset", "data.random_split")) else None


def whole_of(part: Value | None) -> Value | None:
    split = split_of(part)
    return split.get(0, "dataset") if split else None


class LoaderUses:
    """Get it with `trace.shared`. A loader that no loop in view reads goes by its name."""

    def __init__(self, trace: Trace) -> None:
        self.trained = self._around(trace.all(Stepped))
        self._read = self._around(trace.all(ModuleCalled))

    @staticmethod
    def _around(events: list[Stepped] | list[ModuleCalled]) -> set[Loader]:
        loops = {each.loop for event in events for each in event.iterations}
        return {loader for loop in loops for loader in loaders_of(loop)}

    def trains(self, built: LoaderBuilt) -> bool:
        return built.loader in self.trained or (
            built.loader not in self._read and guesses.TRAINING_DATA.fits(*_names(built))
        )

    def validates(self, built: LoaderBuilt) -> bool:
        is_used = built.loader in self._read and bool(self.trained)
        return built.loader not in self.trained and (is_used or guesses.VALIDATION.fits(*_names(built)))


def _names(built: LoaderBuilt) -> tuple[str, ...]:
    is_returned = isinstance(built.site.source.parent(built.site.node), ast.Return)
    return built.loader.value.hint, getattr(built.site.function, "name", "") if is_returned else ""
