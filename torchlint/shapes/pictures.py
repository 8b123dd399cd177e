"""torchvision's datasets, transforms and classifiers."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from torchlint.knowledge.tables import read_rows
from torchlint.shapes.dtypes import FLOAT, LONG
from torchlint.shapes.forms import (
    Form,
    Opaque,
    UnknownError,
    dtype_named,
    number,
    refuse,
    sizes,
    spread,
    tensor,
)
from torchlint.shapes.sizes import Size, differ, symbol
from torchlint.shapes.table import describes

_ROWS = list(read_rows("torchvision.tsv"))
_TRANSFORMS = "torchvision.transforms."
_KEEPING_THE_SIZE = (
    "RandomHorizontalFlip RandomVerticalFlip ColorJitter RandomAffine RandomPerspective GaussianBlur "
    "RandomErasing RandomGrayscale AutoAugment RandAugment TrivialAugmentWide AugMix RandomInvert "
    "RandomPosterize RandomSolarize RandomAdjustSharpness RandomAutocontrast RandomEqualize"
)


class Picture(NamedTuple):
    """One of PIL's."""

    channels: Size
    rows: Size
    columns: Size


class Transform(NamedTuple):
    run: Callable[[Any], Any]


class Samples(NamedTuple):
    """A dataset of pictures with labels, before its transforms."""

    picture: Picture
    label: Form
    length: Size


def _labels(classes: Any) -> Form:
    return Form((), LONG, bounds=(0, classes - 1) if isinstance(classes, int) else None)


def _standard(facts: list[str], root: Any = "", train: Any = True, *others: Any, **options: Any) -> Samples:
    channels, side, classes, training, held_out = (
        int(each) if each.isdigit() else symbol() for each in facts
    )
    count = training if train is True and "split" not in options else held_out if train is False else symbol()
    return Samples(
        Picture(channels, side, side if isinstance(side, int) else symbol()), _labels(classes), count
    )


for _kind, _names, *_facts in _ROWS:
    if _kind == "dataset":
        describes(_names, "torchvision.datasets.")(partial(_standard, _facts))


@describes("FakeData", "torchvision.datasets.")
def _fake(
    size: Any = 1000, image_size: Any = (3, 224, 224), num_classes: Any = 10, *others: Any, **options: Any
) -> Samples:
    if len(shape := sizes((image_size,))) != 3:
        raise UnknownError
    return Samples(Picture(*shape), _labels(num_classes), size if isinstance(size, int) else symbol())


def classifier_head(name: str) -> tuple[str, int | None] | None:
    """The attribute that holds a classifier's last layers, and the features that they take."""
    for kind, patterns, head, *rest in _ROWS:
        if kind == "classifier" and any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return head, int(rest[0]) if rest else None
    return None


def has_one_last_layer(name: str) -> bool:
    """The head of the other classifiers is a `Sequential`."""
    return "res" in name or name.startswith("densenet")


def _resized(x: Any, change: Callable[[Size, Size], tuple[Size, ...]]) -> Any:
    if type(x) is Picture:
        return Picture(x.channels, *change(x.rows, x.columns))
    shape = tensor(x).dims
    if len(shape) < 2:
        raise UnknownError
    return x.part((*shape[:-2], *change(*shape[-2:])))


@describes(_KEEPING_THE_SIZE, _TRANSFORMS)
def _keeping(*args: Any, **options: Any) -> Transform:
    return Transform(lambda x: x)


@describes("RandomRotation", _TRANSFORMS)
def _rotation(degrees: Any, interpolation: Any = None, expand: Any = False, **options: Any) -> Transform:
    return _cropping(Opaque()) if expand else _keeping()


@describes("CenterCrop RandomCrop RandomResizedCrop", _TRANSFORMS)
def _cropping(size: Any, *others: Any, **options: Any) -> Transform:
    return Transform(lambda x: _resized(x, lambda rows, columns: spread(size, 2)))


@describes("Resize", _TRANSFORMS)
def _resize(size: Any, interpolation: Any = None, max_size: Any = None, antialias: Any = True) -> Transform:
    def shorter_side(rows: Size, columns: Size) -> tuple[Size, ...]:
        if isinstance(size, int) and isinstance(rows, int) and isinstance(columns, int) and max_size is None:
            return tuple(size * side // max(min(rows, columns), 1) for side in (rows, columns))
        return symbol(), symbol()

    return (
        _cropping(size)
        if type(size) is tuple and len(size) == 2
        else Transform(partial(_resized, change=shorter_side))
    )


@describes("Pad", _TRANSFORMS)
def _pad(padding: Any, *others: Any, **options: Any) -> Transform:
    return Transform(
        partial(_resized, change=lambda *sides: tuple(each + 2 * number(padding) for each in sides))
    )


@describes("Grayscale", _TRANSFORMS)
def _grey(num_output_channels: Any = 1) -> Transform:
    return Transform(
        lambda x: x._replace(channels=number(num_output_channels)) if type(x) is Picture else None
    )


def _to_tensor(dtype: str) -> Transform:
    return Transform(
        lambda x: Form(tuple(x), dtype) if type(x) is Picture else Form((symbol(), symbol(), symbol()))
    )


describes("ToTensor", _TRANSFORMS)(partial(_to_tensor, FLOAT))
describes("PILToTensor", _TRANSFORMS)(partial(_to_tensor, "uint8"))


@describes("ToImage", _TRANSFORMS)
def _to_image() -> Transform:
    """A tensor keeps its leading axes, as the frames of a clip."""
    return Transform(lambda x: Form(tuple(x), "uint8") if type(x) is Picture else Form())


@describes("ToDtype ConvertImageDtype", _TRANSFORMS)
def _to_dtype(dtype: Any, scale: Any = False) -> Transform:
    return Transform(lambda x: tensor(x).typed(dtype_named(dtype, "")))


@describes("Normalize", _TRANSFORMS)
def _normalize(mean: Any, std: Any, inplace: Any = False) -> Transform:
    def run(x: Any) -> Any:
        for channels in (tensor(x).shape or ())[-3:-2]:
            for count in (len(each) for each in (mean, std) if type(each) is tuple):
                if count > 1 and differ(channels, count):
                    refuse(f"has values for {count} channels but gets pictures with {channels}", x)
        return x

    return Transform(run)


@describes("__call__", "Transform.")
def _call(transform: Transform, x: Any) -> Any:
    return transform.run(x)


@describes("open fromarray", "PIL.Image.")
def _opened(*args: Any, **options: Any) -> Picture:
    return Picture(symbol(), symbol(), symbol())


@describes("convert", "Picture.")
def _converted(picture: Picture, mode: Any) -> Picture:
    return picture._replace(channels={"L": 1, "RGB": 3, "RGBA": 4}.get(mode) or symbol())
