"""The size of an axis: a number, or a sum of products of symbols. An unknown size is a symbol of its own."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import final

_MOST_TERMS = 6
_numbers = count()


@final
class Batch(int):
    """The number of samples in a batch. It stays one for as long as no arithmetic touches it."""


_Product = tuple[int, ...]


@final
class Symbolic:
    """`terms` gives the factor of each product of symbols, which are numbered."""

    __slots__ = ("is_batch", "name", "terms")

    def __init__(self, terms: dict[_Product, int], name: str = "", is_batch: bool = False) -> None:
        self.terms, self.name, self.is_batch = terms, name, is_batch

    def __eq__(self, other: object) -> bool:
        return type(other) is Symbolic and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms))

    def __add__(self, other: Size) -> Size:
        if other == 0:
            return self
        terms = dict(self.terms)
        for product, factor in _terms(other).items():
            terms[product] = terms.get(product, 0) + factor
        return _normal(terms)

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        terms: dict[_Product, int] = {}
        for one, factor in self.terms.items():
            for two, times in _terms(other).items():
                product = tuple(sorted(one + two))
                terms[product] = terms.get(product, 0) + factor * times
        result = _normal(terms)
        if self.name and type(other) is int and type(result) is Symbolic:
            result.name = f"{other}*{self.name}"
        return result

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: Size) -> Size:
        return self * -1 + other

    def __floordiv__(self, other: Size) -> Size:
        exact = quotient(self, other)
        return symbol() if exact is None else exact

    def __rfloordiv__(self, other: Size) -> Size:
        return symbol()

    def __repr__(self) -> str:
        return self.name or "?"


Size = int | Symbolic


def symbol(name: str = "", is_batch: bool = False) -> Symbolic:
    return Symbolic({(next(_numbers),): 1}, name, is_batch)


def _terms(size: Size) -> dict[_Product, int]:
    return size.terms if isinstance(size, Symbolic) else {(): size}


def _normal(terms: dict[_Product, int]) -> Size:
    kept = {product: factor for product, factor in terms.items() if factor}
    if not any(kept):
        return kept.get((), 0)
    return Symbolic(kept) if len(kept) <= _MOST_TERMS and max(map(len, kept)) <= _MOST_TERMS else symbol()


def quotient(whole: Size, part: Size) -> Size | None:
    """None unless it surely divides."""
    if part == 1:
        return whole
    if whole == part and part != 0:
        return 1
    (divisor, by), *others = _terms(part).items()
    terms = {}
    for product, factor in _terms(whole).items():
        rest = list(product)
        for each in divisor:
            if each not in rest:
                return None
            rest.remove(each)
        if others or not by or factor % by:
            return None
        terms[tuple(rest)] = factor // by
    return _normal(terms)


def differ(one: Size, other: Size) -> bool:
    """Whether they surely do: by a number, or as multiples of one product."""
    if isinstance(one, int) and isinstance(other, int):
        return one != other
    if isinstance(one, int) or isinstance(other, int) or one == other:
        return False
    return isinstance(one - other, int) or (len(one.terms) == 1 and one.terms.keys() == other.terms.keys())


def is_batch(size: object) -> bool:
    return type(size) is Batch or (type(size) is Symbolic and size.is_batch)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = size if result == 1 else result if size == 1 else result * size
    return result


def better(one: Size, other: Size) -> Size:
    """Of two sizes that must be equal, the one that tells more."""
    if isinstance(one, int) != isinstance(other, int):
        return one if isinstance(one, int) else other
    return other if is_batch(other) else one
