"""What a value was computed from."""

from collections.abc import Iterator

from torchlint.api import Loader, Loop, Object, Value, alternatives

_DEPTH = 8


def ingredients(value: Value | None, depth: int = _DEPTH) -> Iterator[Value]:
    """Its alternatives, and theirs of the operands of plain arithmetic, formatting and `math`."""
    for _, option in alternatives(value) if value is not None and depth else ():
        yield option
        if isinstance(option, Object):
            is_math = option.call is not None and option.call.name.startswith("math.")
            for operand in option.call.args if option.call and is_math else option.operands:
                yield from ingredients(operand, depth - 1)


def range_of(loop: Loop) -> tuple[Value, ...]:
    """The start, the end and the step of a loop over a `range`, under any progress bar."""
    iterable = loop.iterable
    while isinstance(iterable, Object) and iterable.operator in ("iter", "enumerate"):
        iterable = iterable.operands[0]
    return iterable.operands if isinstance(iterable, Object) and iterable.operator == "range" else ()


def loaders_of(loop: Loop) -> list[Loader]:
    """A count that was divided by the length of a loader is one of epochs."""
    parts = list(ingredients(loop.iterable))
    divisions = (each for each in parts if isinstance(each, Object) and each.operator in ("Div", "FloorDiv"))
    divisors = {part for each in divisions for part in ingredients(each.operands[1])}
    return [each.role for each in parts if isinstance(each.role, Loader) and each not in divisors]
