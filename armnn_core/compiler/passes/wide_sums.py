"""Keeps the sums of 8-bit products from wrapping around in int32.

Quantizers give a nearly dead filter a tiny scale, and so a bias near the end of int32's range.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from ... import layers
from ...backend import product_scales, shared
from ...graph.scope import holds, settled
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Quantization, Tensor, TensorInfo, constant, with_size
from ...layers.products import Product
from .rewriter import Rewriter, apply_rules

Add = Callable[..., Tensor]
"""A builder's `add`."""


def widen_sums(graph: Subgraph) -> Subgraph:
    is_quantized = any(x.info.quantization for layer in graph.layers for x in layer.outputs)
    return apply_rules(graph, _widen) if is_quantized else graph


def _widen(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    descriptor, output, add = layer.descriptor, layer.output, rewriter.add
    if not isinstance(descriptor, Product) or not output.quantization:
        return None
    if (sums := wide_sums(add, descriptor, *layer.inputs)) is None:
        return None
    scales = constant(np.array(product_scales(layer)))
    scaled = add(layers.Multiplication(), _cast(add, sums, np.float32), scales)
    in_levels = Quantization(1, output.quantization.zero_point)
    stored = add(layers.Quantize(), scaled, dtype=output.dtype, quantization=in_levels)
    return _relabel(add, stored, output.quantization)


def wide_sums(
    add: Add, descriptor: Product, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor | None:
    """The sums of a quantized product in a wider dtype; None if int32 holds them all."""
    if x.dtype.itemsize > 1 or _sums_fit_int32(descriptor, x, weights, bias):
        return None
    if parts := list(_parts(add, descriptor, x, weights)):
        terms = [_cast(add, add(descriptor, *part, dtype=np.int32), np.int64) for part in parts]
    else:  # A window of tens of thousands of taps. float32 has the range, if not every digit.
        terms = [add(descriptor, _levels(add, x), _levels(add, weights))]
    total, *others = terms
    for term in [*others, _cast(add, bias, total.dtype)] if bias else others:
        total = add(layers.Addition(), total, term)
    return total


def _parts(
    add: Add, descriptor: Product, x: Tensor, weights: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """The operands in runs of input channels whose sums fit int32; nothing if there are none."""
    if _sums_fit_int32(descriptor, x, weights):
        yield x, weights
        return
    axes, channels = _summed_axes(descriptor, weights.info.rank), x.shape[-1]
    if isinstance(descriptor, layers.DepthwiseConvolution) or weights.shape[axes[-1]] != channels:
        return
    taps = math.prod(weights.shape[axis] for axis in axes[:-1])
    if run := (2**31 - 1) // (taps * _reach(x) * _reach(weights)):
        for start in range(0, channels, run):
            count = min(run, channels - start)
            yield _slice(add, x, -1, start, count), _slice(add, weights, axes[-1], start, count)


def _sums_fit_int32(
    descriptor: Product, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> bool:
    """Whether no values of the variable operands can take a quantized product's sum past int32."""
    if 0 in weights.shape:
        return True
    if bias and bias.data is None:
        return False
    room = 2**31 - 1 - (np.abs(np.asarray(bias.data, np.int64)) if bias else np.zeros(1, np.int64))
    summed = _summed_axes(descriptor, weights.info.rank)
    depth = math.prod(weights.shape[axis] for axis in summed)
    fits = settled(depth * _reach(x) * _reach(weights) <= int(room.min()))
    if holds(fits, "a product of 8-bit values has too many terms for int32"):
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


def _slice(add: Add, x: Tensor, axis: int, start: int, count: int) -> Tensor:
    rank = x.info.rank
    begin, shape = (
        with_size((0,) * rank, axis % rank, start),
        with_size(x.shape, axis % rank, count),
    )
    if x.data is not None:
        return constant(x.data[*map(slice, begin, np.add(begin, shape))], x.quantization)
    part = add(layers.StridedSlice(begin, shape, (1,) * rank), _relabel(add, x, None))
    return _relabel(add, part, x.quantization)


def _relabel(add: Add, x: Tensor, quantization: Quantization | None) -> Tensor:
    if x.quantization == quantization:
        return x
    return add(layers.Bitcast(TensorInfo(x.shape, x.dtype, quantization)), x)


def _cast(add: Add, x: Tensor, dtype: DTypeLike) -> Tensor:
    if x.data is not None:
        return constant(x.data.astype(dtype))
    return x if x.dtype == dtype else add(layers.Cast(), _relabel(add, x, None), dtype=dtype)


def _levels(add: Add, x: Tensor) -> Tensor:
    """`x` less its zero points, in float32."""
    assert x.quantization
    zero_points, axis = x.quantization.zero_points, x.quantization.axis
    unit = Quantization(np.ones(len(zero_points)), zero_points, axis=axis)
    if (data := x.data) is None:
        return add(layers.Dequantize(), _relabel(add, x, unit))
    info = TensorInfo(x.shape, x.dtype, unit)
    return constant(shared(lambda: info.dequantize(data), data, key=("levels", unit)))
