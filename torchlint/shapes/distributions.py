"""`torch.distributions`."""

from __future__ import annotations

from typing import Any, NamedTuple

from torchlint.shapes.dtypes import FLOAT, LONG
from torchlint.shapes.forms import Dims, Form, UnknownError, need_size, number, sizes, tensor
from torchlint.shapes.pointwise import broadcast, broadcast_dims, result_dtype
from torchlint.shapes.table import describes

_PACKAGE = "torch.distributions."


class Distribution(NamedTuple):
    batch: Dims
    event: Dims
    drawn: str
    """The dtype of a sample."""
    dtype: str


def _of_parameters(*args: Any, validate_args: Any = None, **keywords: Any) -> Form:
    given = [each for each in (*args, *keywords.values()) if each is not None]
    if all(isinstance(each, (int, float)) for each in given):
        return Form((), FLOAT)
    return broadcast(result_dtype(*given), *given)


@describes("Normal Bernoulli Beta Uniform Laplace LogNormal Gamma Exponential Cauchy Poisson", _PACKAGE)
def _of_numbers(*args: Any, **keywords: Any) -> Distribution:
    parameters = _of_parameters(*args[:2], **keywords)
    return Distribution(parameters.dims, (), parameters.dtype, parameters.dtype)


@describes("Categorical", _PACKAGE)
def _categorical(*args: Any, **keywords: Any) -> Distribution:
    scores = _of_parameters(*args[:2], **keywords)
    return Distribution(scores.dims[:-1], (), LONG, scores.dtype)


@describes("MultivariateNormal", _PACKAGE)
def _multivariate(loc: Any, *args: Any, validate_args: Any = None, **keywords: Any) -> Distribution:
    mean, matrix = tensor(loc), _of_parameters(*args[:3], **keywords)
    batch = broadcast_dims(mean.dims[:-1], matrix.dims[:-2], matrix)
    return Distribution(batch, mean.dims[-1:], mean.dtype, mean.dtype)


@describes("Independent", _PACKAGE)
def _independent(base_distribution: Any, reinterpreted_batch_ndims: Any) -> Distribution:
    if type(base := base_distribution) is not Distribution:
        raise UnknownError
    kept = len(base.batch) - number(reinterpreted_batch_ndims)
    return base._replace(batch=base.batch[:kept], event=base.batch[kept:] + base.event)


@describes("sample rsample", "Distribution.")
def _sample(built: Distribution, sample_shape: Any = ()) -> Form:
    return Form((*sizes((sample_shape,)), *built.batch, *built.event), built.drawn)


@describes("log_prob", "Distribution.")
def _log_prob(built: Distribution, value: Any) -> Form:
    x = tensor(value)
    if built.event and 1 not in (x.width, built.event[-1]):
        need_size(x, x.width, built.event[-1], "features")
    shape = broadcast_dims(x.dims[: max(len(x.dims) - len(built.event), 0)], built.batch, x)
    return Form(shape, built.dtype if x.dtype in (built.dtype, LONG) else "")


@describes("entropy", "Distribution.")
def _entropy(built: Distribution) -> Form:
    return Form(built.batch, built.dtype)
