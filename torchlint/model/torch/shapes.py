"""What the walk for shapes knows of a value, and what it saw go wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchlint.model.core.events import Event
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, Iteration, Value
from torchlint.model.torch.checkpoints import StateLoaded, StateTaken
from torchlint.shapes.forms import Dims


class Shaped(NamedTuple):
    """`form` is a `Form`, or whatever else `torchlint.shapes` describes: a layer, a transform, a size."""

    form: Any
    site: Site | None = None
    iteration: Iteration | None = None
    sized_at: Site | None = None
    """The last operation that changed its shape, or where the layer that did it was built."""
    typed_at: Site | None = None
    made_by: str = ""
    """The name of the operation at `sized_at`."""
    story: str = ""
    """For a flattened tensor, the sizes that were multiplied."""
    flattened_from: Site | None = None
    """For a column that lost its axis of 1, where that was sized."""
    data_at: Site | None = None
    pictures: str = ""
    """The rows and columns of the pictures that it was computed from."""
    is_spoiled: bool = False
    """It was computed after an error."""
    is_collated: bool = False
    """A batch of samples that we do not know, or a part of one. It may be a tensor, a list or a dict."""
    is_whole_batch: bool = False
    spread: Broadcasted | None = None
    """The silent broadcast that it was computed from."""


class Step(NamedTuple):
    """One operation, or one call of a layer."""

    subject: str
    """What messages call it."""
    built: Call | None
    """The construction of the layer."""
    site: Site


@dataclass(eq=False, repr=False)
class Mismatched(Event):
    """Torch raises here. The first four fields are those of a `MismatchError`."""

    kind: str
    text: str
    culprit: Shaped | None
    cure: tuple[str, object] | None
    step: Step
    given: Value | None
    """The argument that `culprit` describes."""
    others: list[Shaped]


@dataclass(eq=False, repr=False)
class LayerFitted(Event):
    """A layer took an input of a known shape, for the first time."""

    built: Call


@dataclass(eq=False, repr=False)
class Broadcasted(Event):
    """A column met a tensor that is wider, or flat. `reaches` is the loss or backward pass that got it."""

    step: Step
    column: Shaped
    given: Value
    other: Shaped
    result: Dims
    reaches: Site | None = None


@dataclass(eq=False, repr=False)
class BatchAsSequence(Event):
    step: Step
    input: Shaped


@dataclass(eq=False, repr=False)
class BatchNormalised(Event):
    """A softmax ran across the rows of a layer's scores."""

    step: Step
    input: Shaped


class StateSizes(NamedTuple):
    shapes: Mapping[str, Dims]
    built_at: Mapping[str, Site]
    is_whole: bool
    """No other key is in the state dict."""


@dataclass(eq=False, repr=False)
class StateSized(Event):
    """The state dict of a module, as it was at `of`."""

    of: StateTaken | StateLoaded
    sizes: StateSizes
