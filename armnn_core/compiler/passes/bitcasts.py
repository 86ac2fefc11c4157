"""Keeps a tensor quantized through layers that only move its integers.

ONNX's integer operators leave plain integers between them, so a parser drops the quantization
before such a layer and states it again after.
"""

from ... import layers
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, TensorInfo
from .rewriter import Rewriter, apply_rules, only_for

_MOVING = ("Gather", "Merger", "Permute", "Pooling2d", "Reshape", "Splitter", "StridedSlice")


def cancel_bitcasts(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _move_then_bitcast, _bitcast_of_bitcast)


@only_for(*_MOVING)
def _move_then_bitcast(rewriter: Rewriter, layer: Layer) -> tuple[Tensor, ...] | None:
    if layer.type == "Pooling2d" and layer.descriptor.function != "max":
        return None
    count = len(layer.inputs) if layer.type == "Merger" else 1
    sources = [x for y in layer.inputs[:count] if (x := _quantized_form(rewriter, y))]
    if len(sources) < count or len({x.quantization for x in sources}) > 1:
        return None
    results = rewriter.add_many(layer.descriptor, *sources, *layer.inputs[count:])
    return tuple(rewriter.add(layers.Bitcast(TensorInfo(x.shape, x.dtype)), x) for x in results)


def _quantized_form(rewriter: Rewriter, plain: Tensor) -> Tensor | None:
    if not (bitcast := rewriter.producer(plain, "Bitcast")):
        return None
    x = bitcast.inputs[0]
    is_per_tensor = x.quantization and x.quantization.axis is None
    return x if is_per_tensor and plain.info == TensorInfo(x.shape, x.dtype) else None


@only_for("Bitcast")
def _bitcast_of_bitcast(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not (first := rewriter.producer(layer.inputs[0], "Bitcast")):
        return None
    x = first.inputs[0]
    return x if x.info == layer.output.info else rewriter.add(layer.descriptor, x)
