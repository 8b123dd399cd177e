"""What is known of a tensor, and how the functions of this package read their arguments and refuse them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn, final

from torchlint.shapes import dtypes
from torchlint.shapes.sizes import Size, Symbolic, better, differ, is_batch, symbol

Dims = tuple[Size, ...]
SHAPE, DTYPE, RANGE = "shape", "dtype", "range"


class UnknownError(Exception):
    """Too little is known to go on."""


class MismatchError(Exception):
    """Torch would raise. `text` follows the name of the operation: "takes 400 features but gets 256"."""

    def __init__(
        self, kind: str, text: str, culprit: Form | None = None, cure: tuple[str, object] | None = None
    ) -> None:
        self.kind, self.text, self.culprit = kind, text, culprit
        self.cure = cure
        """A layer's argument with the value that would fit, or a method to call on `culprit` and its text."""


@final
class Form(NamedTuple):
    shape: Dims | None = None
    dtype: str = ""
    first: Size | None = None
    last: Size | None = None
    """Where the rank is not known, the sizes at its ends may be."""
    bounds: tuple[int, int] | None = None
    """The least and the greatest value, for labels and ids. Both do occur."""
    is_array: bool = False
    """NumPy's."""

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            raise UnknownError
        return self.shape

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def numbers(self) -> tuple[int | None, ...] | None:
        """The shape as plain data, with None for each size that is not known."""
        if self.shape is None:
            return None
        return tuple(int(size) if isinstance(size, int) else None for size in self.shape)

    @property
    def width(self) -> Size | None:
        return self.shape[-1] if self.shape else self.last

    @property
    def batch(self) -> Size | None:
        """The size of the first axis, if that is the batch."""
        size = self.shape[0] if self.shape else self.first
        return size if is_batch(size) else None

    def shaped(self, shape: Iterable[Size]) -> Form:
        """The same values in another arrangement."""
        return Form(tuple(shape), self.dtype, None, None, self.bounds, self.is_array)

    def part(self, shape: Iterable[Size]) -> Form:
        """Some of its values, or new ones of its dtype."""
        return Form(tuple(shape), self.dtype, is_array=self.is_array)

    def typed(self, dtype: str) -> Form:
        """New values in the same shape."""
        return Form(self.shape, dtype, self.first, self.last, None, self.is_array)

    def widened(self, width: Size, dtype: str) -> Form:
        """With another size on the last axis."""
        if self.shape is None:
            return Form(None, dtype, self.first, width)
        return Form((*self.shape[:-1], width), dtype)

    def __str__(self) -> str:
        if self.shape is not None:
            return show(self.shape)
        ends = [self.first, "...", self.last]
        return f"({', '.join(str(each) for each in ends if each is not None)})"


@final
class Opaque:
    """An argument that may be anything. Where only a whole number can stand, it is `size`."""

    __slots__ = ("is_number", "size")

    def __init__(self, size: Symbolic | None = None, is_number: bool = False) -> None:
        self.size, self.is_number = size or symbol(), is_number

    def __bool__(self) -> NoReturn:
        raise UnknownError


@final
class DType(NamedTuple):
    name: str


@final
class Many(NamedTuple):
    """A list of unknown length, all of whose items are like this one."""

    item: Any


def show(shape: Iterable[Size]) -> str:
    sizes = [*map(str, shape)]
    return f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"


def refuse(text: str, culprit: Form | None = None, cure: tuple[str, object] | None = None) -> NoReturn:
    raise MismatchError(SHAPE, text, culprit, cure)


def tensor(given: object) -> Form:
    if type(given) is Form:
        return given
    if type(given) is Opaque:
        return Form()
    raise UnknownError


def size(given: object) -> Size:
    if type(given) is Opaque:
        return given.size
    if isinstance(given, (int, Symbolic)) and type(given) is not bool:
        return given
    if type(given) is Form:
        return symbol()
    raise UnknownError


def number(given: object) -> int:
    if isinstance(given, int) and type(given) is not bool:
        return given
    raise UnknownError


def flag(given: object) -> bool:
    if given is None or isinstance(given, int):
        return bool(given)
    raise UnknownError


def sizes(given: tuple[Any, ...]) -> Dims:
    """For `f(2, 3)` and `f((2, 3))` alike."""
    if len(given) == 1 and type(given[0]) is tuple:
        given = given[0]
    elif len(given) == 1 and not (
        isinstance(given[0], (int, Symbolic)) or getattr(given[0], "is_number", False)
    ):
        raise UnknownError
    return tuple(map(size, given))


def spread(given: object, count: int) -> Dims:
    """A kernel size, a stride or a padding: one for all axes, or one for each."""
    if type(given) is tuple:
        if not given or len(given) not in (1, count):
            raise UnknownError
        return tuple(map(size, given * (count // len(given))))
    if type(given) is Opaque and not given.is_number:
        return tuple(symbol() for _ in range(count))
    return (size(given),) * count


def axis(x: Form, given: object, extra: int = 0) -> int:
    """Counted from the front. A tensor without axes answers to 0 and -1."""
    rank, wanted = max(len(x.dims) + extra, 1), number(given)
    if not -rank <= wanted < rank:
        refuse(f"names axis {wanted}, which a tensor of shape {x} lacks", x)
    return wanted % rank


def axes(x: Form, given: object) -> list[int]:
    found = [axis(x, each) for each in (given if type(given) is tuple else (given,))]
    if len(set(found)) < len(found):
        refuse(f"names an axis of {x} twice", x)
    return found


def replaced(shape: Dims, at: int, *new: Size) -> Dims:
    return (*shape[:at], *new, *shape[at + 1 :])


def need_rank(x: Form, *ranks: int) -> None:
    if x.shape is not None and len(x.shape) not in ranks:
        refuse(f"takes {' or '.join(map(str, ranks))} axes but gets {x}", x)


def need_size(x: Form, got: Size | None, wanted: Size, what: str, argument: str = "") -> None:
    if got is not None and differ(got, wanted):
        refuse(f"takes {wanted} {what} but gets {got}", x, (argument, got) if argument else None)


def need_shape(x: Form, wanted: Dims, what: str) -> Dims:
    if x.shape is None:
        return wanted
    if len(x.shape) != len(wanted) or any(map(differ, x.shape, wanted)):
        refuse(f"takes {what} of shape {show(wanted)} but gets {x}", x)
    return tuple(map(better, x.shape, wanted))


def need_dtype(x: Form, wanted: str, what: str = "") -> None:
    if dtypes.differ(x.dtype, wanted):
        cure = {dtypes.FLOAT: ("float", ""), dtypes.LONG: ("long", "")}.get(wanted)
        shown = "floats" if wanted == dtypes.FLOATING else wanted
        raise MismatchError(DTYPE, f"takes {what}{' of ' * bool(what)}{shown} but gets {x.dtype}", x, cure)


def need_floats(x: Form) -> None:
    if dtypes.is_whole(x.dtype):
        raise MismatchError(DTYPE, f"takes floats but gets {x.dtype}", x, ("float", ""))


def need_indices(x: Form, what: str = "indices") -> None:
    if x.dtype not in ("", "int32"):
        need_dtype(x, dtypes.LONG, what)


def dtype_named(given: object, default: str) -> str:
    return default if given is None else given.name if type(given) is DType else ""


def joined(one: Form, other: Form) -> Form:
    """What holds for both."""
    dtype = dtypes.either(one.dtype, other.dtype)
    if one.is_array != other.is_array:
        return Form()
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        shape = tuple(a if a == b else symbol() for a, b in zip(one.shape, other.shape, strict=True))
        return Form(
            shape, dtype, None, None, one.bounds if one.bounds == other.bounds else None, one.is_array
        )
    first, last = (
        one.batch if one.batch == other.batch else None,
        one.width if one.width == other.width else None,
    )
    return Form(None, dtype, first, last, None, one.is_array)
