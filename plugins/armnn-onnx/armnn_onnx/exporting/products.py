"""Convolutions and matrix products.

A quantized convolution takes the QDQ form, which engines recognise, and a matrix product is a
MatMulInteger. Weights become uint8: on x86, ONNX Runtime saturates pairs of products of uint8
inputs and int8 weights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_core import Quantization, Tensor, TensorInfo
from armnn_core.backend import Layer, product_scales

from .writer import CHANNELS_FIRST, CHANNELS_LAST, Inexpressible, Rule, Wire, Writer


class _Layout(NamedTuple):
    """How ONNX wants an operand."""

    order: Sequence[int] = ()
    shape: Sequence[int] | None = None


def convolution(w: Writer, layer: Layer) -> Wire:
    (x, weights, *_), descriptor = layer.inputs, layer.descriptor
    rank = x.info.rank
    first, last = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    layout, groups = _Layout(first), getattr(descriptor, "groups", 1)
    if layer.type == "DepthwiseConvolution":
        layout, groups = _Layout((2, 0, 1), (weights.shape[2], 1, *weights.shape[:2])), x.shape[3]
    attributes = {
        "strides": descriptor.strides,
        "dilations": descriptor.dilations,
        "pads": pads(descriptor.padding),
        "group": groups,
    }
    if x.quantization and not layer.output.quantization:
        sums = _sums(w, layer, "ConvInteger", _Layout(first), layout, attributes)
        return _with_bias(w, w.transpose(sums, last), layer)
    _require_real(x)
    # An engine's quantized convolution may take one zero point for all channels.
    is_unusual = bool(weights.quantization and len(set(weights.quantization.zero_points)) > 1)
    kernels = w.real(_unsigned(weights), *layout, spelled_out=is_unusual)
    operands = w.real(x, first, spelled_out=is_unusual), kernels, *_real_bias(w, layer)
    return w.store(layer.output, w("Conv", *operands, **attributes), last)


def transpose_convolution(w: Writer, layer: Layer) -> Wire:
    (x, weights, *_), descriptor = layer.inputs, layer.descriptor
    _require_real(x, layer.output)
    outputs, *window, depth = weights.shape
    grouped = w.reshape(w.real(weights, spelled_out=True), (descriptor.groups, -1, *window, depth))
    kernels = w.reshape(
        w.transpose(grouped, (0, 4, 1, 2, 3)), (-1, outputs // descriptor.groups, *window)
    )
    crops = np.array(pads(descriptor.crops))
    full = w(
        "ConvTranspose",
        w.real(x, CHANNELS_FIRST, spelled_out=True),
        kernels,
        strides=descriptor.strides,
        dilations=descriptor.dilations,
        pads=crops.clip(min=0).tolist(),
        group=descriptor.groups,
    )
    if crops.min() < 0:
        full = w("Pad", full, pads(((0, 0), (0, 0), *(-crops).clip(min=0).reshape(2, 2).T)))
    return _finish(w, layer, w.transpose(full, CHANNELS_LAST))


def matrix_product(w: Writer, layer: Layer) -> Wire:
    a, b, *_ = layer.inputs
    order = list(range(b.info.rank))
    if getattr(layer.descriptor, "transpose_b", True):
        order[-2:] = order[:-3:-1]
    if not a.quantization or a.dtype.itemsize > 1:
        # Given DequantizeLinear for one operand, an engine may round the other to 8 bits.
        operands = w.real(a, spelled_out=True), w.real(b, order, spelled_out=True)
        return _finish(w, layer, w("MatMul", *operands))
    sums = _with_bias(w, _sums(w, layer, "MatMulInteger", _Layout(), _Layout(order), {}), layer)
    if not (quantization := layer.output.quantization):
        return sums
    levels = w("Mul", w.cast(sums, np.float32), product_scales(layer))
    return w.quantize(levels, quantization.zero_point, layer.output.dtype)


def pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    """All that goes before, then all that goes after."""
    return [pair[side] for side in (0, 1) for pair in padding]


def _unsigned(weights: Tensor) -> Tensor:
    if not ((old := weights.quantization) and weights.is_constant and weights.dtype == np.int8):
        return weights
    new = Quantization(old.scales, np.add(old.zero_points, 128), axis=old.axis)
    values = np.asarray(weights.data).view(np.uint8) ^ 128
    return Tensor(weights.name, TensorInfo(weights.shape, np.uint8, new), values)


def _require_real(*tensors: Tensor) -> None:
    if any(x.dtype.kind != "f" and not x.quantization for x in tensors):
        raise Inexpressible("ONNX has no such convolution of plain integers")


def _finish(w: Writer, layer: Layer, sums: Wire) -> Wire:
    for bias in _real_bias(w, layer):
        sums = w("Add", sums, bias)
    return w.store(layer.output, sums)


def _with_bias(w: Writer, sums: Wire, layer: Layer) -> Wire:
    return w("Add", sums, w.stored(layer.inputs[2])) if layer.inputs[2:] else sums


def _real_bias(w: Writer, layer: Layer) -> list[Wire]:
    x, weights, *bias = layer.inputs
    if not (bias and x.quantization and weights.quantization):
        return list(map(w.real, bias))
    scales = (
        np.float32(x.quantization.scale) * np.array(weights.quantization.scales, "f4").squeeze()
    )
    if bias[0].dtype == np.int32:
        return [w("DequantizeLinear", w.stored(bias[0]), scales, dtype=np.float32, axis=0)]
    return [w("Mul", w.cast(w.stored(bias[0]), np.float32), scales)]


def _sums(
    w: Writer, layer: Layer, operator: str, first: _Layout, second: _Layout, attributes: Any
) -> Wire:
    """Exact int32 sums, of uint8 operands: the one form that engines agree on."""

    def unsigned(x: Tensor, layout: _Layout) -> tuple[Wire, np.ndarray]:
        assert x.quantization
        lowest, stored = np.iinfo(x.dtype).min, w.stored(x, *layout)
        shifted = w.cast(w("Sub", w.widened(stored), lowest), np.uint8) if lowest else stored
        return shifted, np.subtract(x.quantization.zero_points, lowest).astype(np.uint8)

    (x, zero), (weights, zeros) = map(unsigned, layer.inputs, (first, second))
    if len(set(zeros)) == 1:
        return w(operator, x, weights, zero[0], zeros[0], dtype=np.int32, **attributes)
    # Engines take one zero point for all weights, so these get a product of their own.
    info = layer.inputs[1].info
    assert info.quantization and info.quantization.axis is not None
    along = zeros.reshape(-1, *[1] * (info.rank - info.quantization.axis - 1))
    spread = Tensor("zeros", TensorInfo(info.shape, np.uint8), np.broadcast_to(along, info.shape))
    whole, excess = (
        w(operator, x, factors, zero[0], dtype=np.int32, **attributes)
        for factors in (weights, w.stored(spread, *second))
    )
    return w("Sub", whole, excess)


RULES: dict[str, Rule] = {
    "Convolution2d": convolution,
    "Convolution3d": convolution,
    "DepthwiseConvolution": convolution,
    "TransposeConvolution2d": transpose_convolution,
    "FullyConnected": matrix_product,
    "BatchMatMul": matrix_product,
}
