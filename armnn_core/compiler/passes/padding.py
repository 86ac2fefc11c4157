"""Moves zero padding into the convolution or average that follows, and splits costly padding."""

from dataclasses import replace

from ...exceptions import LayerValidationException
from ...graph.sizes import is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from ...layers.window import NO_PADDING, Padding
from .rewriter import Rewriter, apply_rules, only_for

# Borders that repeat the input take 3 ** axes copies: 27 for a volume, 59,049 for ten axes.
_MOST_AXES_AT_ONCE = 3


def fold_padding(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _absorb_pad)


def split_padding(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _pad_axis_by_axis)


@only_for("Pad")
def _pad_axis_by_axis(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if layer.descriptor.mode == "constant":
        return None
    x, padding = layer.inputs[0], layer.descriptor.padding
    axes = [axis for axis, pair in enumerate(padding) if pair != (0, 0)]
    if len(axes) <= _MOST_AXES_AT_ONCE:
        return None
    for axis in reversed(axes):  # Inner axes have the shortest runs, so they go while x is small.
        only = tuple(pair if other == axis else (0, 0) for other, pair in enumerate(padding))
        x = rewriter.add(replace(layer.descriptor, padding=only), x)
    return x


@only_for("Convolution2d", "DepthwiseConvolution", "Pooling2d")
def _absorb_pad(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    descriptor = layer.descriptor
    averages = layer.type == "Pooling2d" and descriptor.function == "average"
    if layer.type == "Pooling2d" and not averages:
        return None
    pad = rewriter.producer(layer.inputs[0], "Pad")
    if pad is None or not _adds_spatial_zeros(pad):
        return None
    fields = ("padding", "counted_padding") if averages else ("padding",)
    added = pad.descriptor.padding[1:3]
    widened = replace(
        descriptor, **{field: _sum(getattr(descriptor, field), added) for field in fields}
    )
    try:
        return rewriter.add_like(layer, widened, pad.inputs[0], *layer.inputs[1:])
    except LayerValidationException:  # A window takes less padding than a Pad layer does.
        return None


def _adds_spatial_zeros(pad: Layer) -> bool:
    x, *values = pad.inputs
    return (
        pad.descriptor.mode == "constant"
        and pad.descriptor.padding[::3] == NO_PADDING
        and not is_open(*sum(pad.descriptor.padding, ()))
        and 0 not in x.shape
        and all(v.data is not None and not v.info.dequantize(v.data).any() for v in values)
    )


def _sum(first: Padding, second: Padding) -> Padding:
    return tuple((a + c, b + d) for (a, b), (c, d) in zip(first, second))
