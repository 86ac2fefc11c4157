"""The table of layer types that have kernels. Views and rewritable layers need no row."""

from collections.abc import Sequence

from armnn_core import layers
from armnn_core.backend import Expansion, Layer, Rule, is_view

from .attention import attend, heads
from .launch import C_TYPES, MOST_ELEMENTS, always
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


def _takes_epilogue(layer: Layer, chain: Sequence[Layer]) -> bool:
    return not elementwise.is_per_axis(chain[0]) and epilogue.can_fuse(layer, chain)


_CONVOLUTION = Rule(convolution.lower, convolution.refusal, _takes_epilogue)
_MATMUL = Rule(matmul.lower, matmul.refusal, _takes_epilogue)
_ELEMENTWISE = Rule(elementwise.lower, elementwise.refusal, elementwise.can_join)
_VIEW = Rule(lambda plan, layer: plan.alias(layer.output, layer.inputs[0]))

_RULES: dict[str, Rule] = {
    **dict.fromkeys(("Convolution2d", "DepthwiseConvolution"), _CONVOLUTION),
    **dict.fromkeys(("FullyConnected", "BatchMatMul"), _MATMUL),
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


def rule_of(layer: Layer) -> Rule:
    if isinstance(layer.descriptor, layers.Elementwise):
        return _ELEMENTWISE
    return _VIEW if is_view(layer) else _RULES[layer.type]


def _own_refusal(layer: Layer) -> str | None:
    tensors = (*layer.inputs, *layer.outputs)
    if any(x.dtype.hasobject for x in tensors):
        return "GpuAcc has no kernels for strings"
    if is_view(layer):
        return None
    if layer.type not in _RULES and not isinstance(layer.descriptor, layers.Elementwise):
        return f"GpuAcc has no kernel for {layer.type}"
    for tensor in tensors:
        if tensor.dtype not in C_TYPES:
            return f"GpuAcc has no kernels for {tensor.dtype}"
        if always(tensor.info.size > MOST_ELEMENTS):
            return f"GpuAcc takes tensors of up to {MOST_ELEMENTS:,} elements, not {tensor.info}"
    return rule_of(layer).refusal(layer)


EXPANSION = Expansion(_own_refusal)
