"""The table of layer types that have kernels. Views and rewritable layers need no row."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn_core import layers
from armnn_core.backend import Layer

from .attention import attend, heads
from .operators import (
    copies,
    elementwise,
    indexing,
    normalizations,
    recurrences,
    reductions,
    spatial,
)
from .operators.operands import reciprocal_refusal
from .products import blocks, convolution, epilogue, matmul, rows


class Rule(NamedTuple):
    """How one layer type becomes launches."""

    lower: Callable[..., None]
    """``lower(plan, layer, *joined)`` adds the launches. Some output can have elements."""
    refusal: Callable[[Layer], str | None] = lambda layer: None
    """Why the kernels cannot run this layer, which is then rewritten or declined."""
    can_join: Callable[[Layer, Sequence[Layer]], bool] = lambda layer, chain: False
    """Whether the layer can take this elementwise chain, which follows it, into its launch."""


def _takes_epilogue(layer: Layer, chain: Sequence[Layer]) -> bool:
    return not elementwise.is_per_axis(chain[0]) and epilogue.can_fuse(layer, chain)


_CONVOLUTION = Rule(convolution.lower, convolution.refusal, _takes_epilogue)
_MATMUL = Rule(matmul.lower, matmul.refusal, _takes_epilogue)
_ELEMENTWISE = Rule(elementwise.lower, elementwise.refusal, elementwise.can_join)
_ELEMENTWISE_TYPES = [
    name
    for name, member in vars(layers).items()
    if isinstance(member, type) and layers.Elementwise in member.__mro__[1:]
]

RULES: dict[str, Rule] = {
    **dict.fromkeys(("Convolution2d", "DepthwiseConvolution"), _CONVOLUTION),
    **dict.fromkeys(("FullyConnected", "BatchMatMul"), _MATMUL),
    **dict.fromkeys(_ELEMENTWISE_TYPES, _ELEMENTWISE),
    **dict.fromkeys(("Permute", "StridedSlice", "BroadcastTo"), Rule(copies.lower)),
    **dict.fromkeys(("Merger", "Splitter", "Pad"), Rule(copies.lower)),
    "Pooling2d": Rule(spatial.pooling, spatial.pooling_refusal),
    "ResizeBilinear": Rule(spatial.resize_bilinear, reciprocal_refusal),
    **dict.fromkeys(("Mean", "Reduce"), Rule(reductions.lower, reductions.refusal)),
    "ArgMinMax": Rule(reductions.arg_min_max),
    "CumulativeSum": Rule(reductions.cumulative_sum),
    **dict.fromkeys(("Softmax", "LogSoftmax"), Rule(normalizations.softmax, reciprocal_refusal)),
    "LayerNormalization": Rule(normalizations.layer_normalization, reciprocal_refusal),
    "L2Normalization": Rule(normalizations.l2_normalization, reciprocal_refusal),
    **dict.fromkeys(("Gather", "GatherNd", "GatherElements"), Rule(indexing.gather)),
    "ScatterNd": Rule(indexing.scatter, indexing.scatter_refusal),
    "ScatterElements": Rule(indexing.scatter, indexing.scatter_refusal),
    "RmsNormalization": Rule(normalizations.rms_normalization),
    "RotaryEmbedding": Rule(heads.rotary_embedding, heads.rotary_refusal),
    "AppendToCache": Rule(heads.append_to_cache),
    "Attention": Rule(attend.lower, attend.refusal),
    "BlockFullyConnected": Rule(rows.lower_blocks, blocks.refusal, _takes_epilogue),
    "BlockGather": Rule(blocks.gather, blocks.refusal),
    "Lstm": Rule(recurrences.lstm, recurrences.refusal),
    "Gru": Rule(recurrences.gru, recurrences.refusal),
}
