"""What torch's operations do to rank and dtype, as far as old idioms depend on it."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


FULL_REDUCTIONS = _names("sum mean prod max min std var norm median any all trace")
"""With no `dim`, the result has no dimensions."""

COMPARISONS = _names(
    "eq ne lt le gt ge isnan isinf isfinite isclose logical_and logical_or logical_not logical_xor bool"
)

CASTS = {"byte": "uint8", "bool": "bool"} | dict.fromkeys(_names("float double half long int short char"), "")

SAME_TENSOR = _names(
    "cpu cuda detach clone contiguous requires_grad_ pin_memory fill_ zero_ mul_ div_ triu tril t transpose"
)
"""Same rank and dtype."""

RESHAPES = _names("view reshape expand repeat permute")
"""Same dtype, unless `view` is given another."""

SAME_DTYPE = _names("squeeze unsqueeze flatten view_as expand_as reshape_as narrow index_select flip")

RESHAPING_IN_PLACE = _names("squeeze_ unsqueeze_ resize_ resize_as_ set_ as_strided_ swap_tensors")

ELEMENTWISE = _names(
    "abs neg exp log sqrt sigmoid tanh relu relu6 leaky_relu elu selu gelu silu softplus softmax "
    "log_softmax dropout dropout2d normalize"
)
"""Same shape, whatever the other arguments are."""

RANK_KEEPING_LAYERS = _names(
    "Linear ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Sigmoid Tanh Softmax LogSoftmax Dropout "
    "Dropout2d BatchNorm1d BatchNorm2d LayerNorm Identity Conv1d Conv2d Conv3d AvgPool2d AdaptiveAvgPool2d"
)

SAME_RANK_LAYERS = RANK_KEEPING_LAYERS | {"MaxPool2d"}
"""That one, unless it also returns its indices."""

FACTORIES = _names(
    "zeros ones empty rand randn "
    "tensor as_tensor from_numpy arange linspace eye full randint randperm cat stack where matmul mm bmm "
    "zeros_like ones_like rand_like randn_like empty_like full_like argmax argmin einsum bernoulli "
    "Tensor FloatTensor DoubleTensor HalfTensor LongTensor IntTensor ByteTensor BoolTensor"
)

ONE_TENSOR = (
    (FACTORIES - {"where"})
    | ELEMENTWISE | SAME_TENSOR | SAME_DTYPE | RESHAPES | COMPARISONS | frozenset(CASTS)
    | {f"nn.{name}" for name in RANK_KEEPING_LAYERS - {"Identity"}}
    | _names("Add Sub Mult Div Pow MatMult USub compare Variable data to sum mean clamp linear topk sort")
)  # fmt: skip
"""Operations whose result the walk never mistakes: it is one tensor, or a pair that the walk takes apart."""

MAY_GIVE_A_TUPLE = _names(
    "where nonzero unique meshgrid frexp slogdet std_mean var_mean broadcast_tensors max_pool1d max_pool2d"
)

TENSOR_METHODS = _names(
    "unsqueeze expand_as view_as type_as contiguous cuda cpu detach permute masked_fill float long byte half"
    " double new_zeros new_ones new_full index_select"
)
"""Methods whose result is a tensor whatever the receiver is: numpy and pandas have none of these."""

# The position of `size_average`; `reduce` and `reduction` follow it, after `ignore_index` where there is one.
LOSS_FUNCTIONS = {
    **dict.fromkeys(
        _names("mse_loss l1_loss smooth_l1_loss kl_div soft_margin_loss multilabel_margin_loss"), 2
    ),
    **dict.fromkeys(
        _names("nll_loss cross_entropy binary_cross_entropy binary_cross_entropy_with_logits"), 3
    ),
    **dict.fromkeys(_names("hinge_embedding_loss multilabel_soft_margin_loss"), 3),
    **dict.fromkeys(_names("margin_ranking_loss cosine_embedding_loss poisson_nll_loss"), 4),
    "multi_margin_loss": 5,
    "triplet_margin_loss": 7,
}
LOSS_CLASSES = {
    **dict.fromkeys(_names("MSELoss L1Loss SmoothL1Loss KLDivLoss SoftMarginLoss MultiLabelMarginLoss"), 0),
    **dict.fromkeys(_names("NLLLoss NLLLoss2d CrossEntropyLoss BCELoss BCEWithLogitsLoss"), 1),
    **dict.fromkeys(
        _names("HingeEmbeddingLoss MultiLabelSoftMarginLoss MarginRankingLoss CosineEmbeddingLoss"), 1
    ),
    "PoissonNLLLoss": 2,
    "MultiMarginLoss": 3,
    "TripletMarginLoss": 4,
}
