"""The dtype in which autocast runs each operation. CUDA's lists are those of `ATen/autocast_mode.h`."""

from torchlint.shapes.dtypes import FLOAT

_IN_HALF = frozenset(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d prelu addmm matmul einsum mm "
    "linear baddbmm bmm scaled_dot_product_attention".split()
)
_LOSSES = "nll_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss binary_cross_entropy_with_logits "
_WHOLE_ON_GPU = frozenset(
    f"{_LOSSES} acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan Pow softplus "
    "layer_norm rms_norm group_norm norm vector_norm cosine_similarity dist cdist logsumexp interpolate "
    "upsample prod softmax log_softmax cumprod cumsum sum".split()
)
_WHOLE_ON_CPU = frozenset(
    f"{_LOSSES} cross_entropy binary_cross_entropy avg_pool3d max_pool3d adaptive_avg_pool3d grid_sample "
    "prod cdist".split()
)


def dtype_for(name: str, half: str, on_gpu: bool) -> str:
    """Nothing for an operation that it leaves alone."""
    if not half or name in _IN_HALF:
        return half
    return FLOAT if name in (_WHOLE_ON_GPU if on_gpu else _WHOLE_ON_CPU) else ""


def takes_half_itself(name: str, half: str) -> bool:
    """Its CUDA kernel reads half floats and writes whole ones, with no copy of the input."""
    return name == "sum" or (name.endswith("softmax") and half == "float16")
