"""Which rule rewrites each layer type, and whether the result is affordable."""

from collections.abc import Callable

from ...graph.builder import Builder, redirect
from ...graph.sizes import typical
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor
from ...layers.descriptor import Composite
from . import (
    attention,
    block_weights,
    blocks,
    convolutions,
    interpolation,
    normalizations,
    recurrences,
)
from .budget import element_budget

# A rule adds layers and returns the tensors that stand for the outputs, or None if it cannot.
_RULES: dict[str, Callable[[Builder, Layer], Tensor | tuple[Tensor, ...] | None]] = {
    "SpaceToBatchNd": blocks.space_to_batch,
    "BatchToSpaceNd": blocks.batch_to_space,
    "Convolution3d": convolutions.convolution3d,
    "TransposeConvolution2d": convolutions.transpose_convolution,
    "BatchNormalization": normalizations.batch_normalization,
    "LayerNormalization": normalizations.layer_normalization,
    "L2Normalization": normalizations.l2_normalization,
    "Normalization": normalizations.local_response,
    "Softmax": normalizations.softmax,
    "LogSoftmax": normalizations.softmax,
    "Pooling2d": normalizations.l2_pooling,
    "Lstm": recurrences.lstm,
    "Gru": recurrences.gru,
    "Attention": attention.attention,
    "AppendToCache": attention.append_to_cache,
    "RmsNormalization": attention.rms_normalization,
    "RotaryEmbedding": attention.rotary_embedding,
    "BlockFullyConnected": block_weights.block_fully_connected,
    "ExpertFullyConnected": block_weights.expert_fully_connected,
    "BlockGather": block_weights.block_gather,
    "WeightedGather": interpolation.weighted_gather,
}


def apply_rule(layer: Layer) -> list[Layer] | None:
    builder = Builder(layer.name)
    results = _RULES[layer.type](builder, layer) if layer.type in _RULES else None
    sizes = [typical(tensor.info.size) for part in builder.layers for tensor in part.outputs]
    affordable = isinstance(layer.descriptor, Composite) or max(sizes, default=0) <= element_budget(
        layer
    )
    if results is None or not affordable:
        return None
    results = results if isinstance(results, tuple) else (results,)
    return redirect(builder.layers, dict(zip(results, layer.outputs)))
