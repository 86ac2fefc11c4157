"""Keeps the sums of 8-bit products from wrapping around in int32.

Quantizers give a nearly dead filter a tiny scale, and so a bias near the end of int32's range.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from .. import layers
from ..backend import product_scales, shared
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Quantization, Tensor, TensorInfo, constant
from ..layers.products import Product
from .rewriter import Rewriter, apply_rules


def widen_sums(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _widen)


def sums_fit_int32(
    descriptor: Product, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> bool:
    """Whether no values of the variable operands can take a quantized product's sum past int32."""
    if not weights.info.size:
        return True
    if bias and bias.data is None:
        return False
    room = 2**31 - 1 - (np.abs(np.asarray(bias.data, np.int64)) if bias else np.zeros(1, np.int64))
    summed = _summed_axes(descriptor, weights.info.rank)
    depth = math.prod(weights.shape[axis] for axis in summed)
    if depth * _reach(x) * _reach(weights) <= room.min():
        return True
    if weights.data is None or weights.quantization is None:
        return False
    zero_points, axis = weights.quantization.zero_points, weights.quantization.axis
    shape = () if axis is None else (-1, *[1] * (weights.info.rank - axis - 1))
    centred = weights.data - np.array(zero_points, np.int32).reshape(shape)
    return bool(np.all(np.abs(centred).sum(summed, np.int64) * _reach(x) <= room))


def _summed_axes(descriptor: Product, rank: int) -> tuple[int, ...]:
    """The axes of the weights that one output sums over."""
    if isinstance(descriptor, layers.BatchMatMul):
        return (-1,) if descriptor.transpose_b else (-2,)
    return (0, 1) if isinstance(descriptor, layers.DepthwiseConvolution) else (*range(1, rank),)


def _reach(x: Tensor) -> int:
    """The greatest distance of a stored value from its zero point."""
    limits, zero_points = np.iinfo(x.dtype), x.quantization.zero_points if x.quantization else (0,)
    return max(limits.max - min(zero_points), max(zero_points) - limits.min)


def _widen(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    descriptor = layer.descriptor
    if not isinstance(descriptor, Product) or not layer.output.quantization:
        return None
    x, weights, *bias = layer.inputs
    if x.dtype.itemsize > 1 or sums_fit_int32(descriptor, *layer.inputs):
        return None
    if sums_fit_int32(descriptor, x, weights):
        sums = rewriter.add(descriptor, x, weights, dtype=np.int32)
        exact = np.dtype(np.int64)
    else:  # Tens of thousands of large terms. float32 has the range, if not every digit.
        sums = rewriter.add(descriptor, _levels(rewriter, x), _levels(rewriter, weights))
        exact = sums.dtype
    for term in bias:
        sums = rewriter.add(layers.Addition(), *(_cast(rewriter, y, exact) for y in (sums, term)))
    scales = constant(np.array(product_scales(layer)))
    scaled = rewriter.add(layers.Multiplication(), _cast(rewriter, sums, np.float32), scales)
    in_levels = Quantization(1, layer.output.quantization.zero_point)
    stored = rewriter.add(
        layers.Quantize(), scaled, dtype=layer.output.dtype, quantization=in_levels
    )
    return rewriter.add(layers.Bitcast(layer.output.info), stored)


def _cast(rewriter: Rewriter, x: Tensor, dtype: DTypeLike) -> Tensor:
    if x.data is not None:
        return constant(x.data.astype(dtype))
    if x.quantization:
        x = rewriter.add(layers.Bitcast(TensorInfo(x.shape, x.dtype)), x)
    return x if x.dtype == dtype else rewriter.add(layers.Cast(), x, dtype=dtype)


def _levels(rewriter: Rewriter, x: Tensor) -> Tensor:
    """`x` less its zero points, in float32."""
    assert x.quantization
    zero_points, axis = x.quantization.zero_points, x.quantization.axis
    unit = Quantization(np.ones(len(zero_points)), zero_points, axis=axis)
    info = TensorInfo(x.shape, x.dtype, unit)
    if (data := x.data) is not None:
        return constant(shared(lambda: info.dequantize(data), data, key=("levels", unit)))
    return rewriter.add(layers.Dequantize(), rewriter.add(layers.Bitcast(info), x))
