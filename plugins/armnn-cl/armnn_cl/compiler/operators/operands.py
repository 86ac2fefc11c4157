"""What several rules tell their kernels about a tensor, and layers that rules make for them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Tensor, TensorInfo
from armnn_core.backend import Array, Layer, sizes

from ..formulas import zero_point_value
from ..launch import Value
from ..traits import Traits


def lanes(traits: Traits, run: int) -> int:
    """How many of ``run`` adjacent elements a work item takes: ``LANES`` of elements.cl.

    CPU drivers make their vectors out of work items instead.
    """
    return 4 if traits.specializes and sizes.known_factor(run) % 4 == 0 else 1


def quantization_values(**tensors: Tensor) -> dict[str, Value]:
    """What ``REAL`` and ``STORED`` of elements.cl need for the buffers of these names."""
    values: dict[str, Value] = {}
    for name, tensor in tensors.items():
        if quantization := tensor.quantization:
            values[f"{name}_zero_point"] = zero_point_value(quantization.zero_point, tensor.dtype)
            values[f"{name}_scale"] = quantization.scale
            values[f"{name}_reciprocal"] = float(reciprocal(quantization.scale))
    return values


def reciprocal(scales: Array | float) -> Array:
    """What real values are multiplied by to quantize them."""
    with np.errstate(over="ignore"):
        return np.asarray(np.float32(1) / np.asarray(scales, np.float32))


def wide_quantization(layer: Layer) -> str | None:
    """The refusal of layers that would round floats to 64-bit steps."""
    if any(y.quantization and y.dtype.itemsize > 4 for y in layer.outputs):
        return "GpuAcc quantizes to 32 bits at most"
    return None


def reciprocal_refusal(layer: Layer) -> str | None:
    """The refusal of kernels that quantize by multiplying with ``reciprocal``."""
    if any(
        y.quantization and np.isinf(reciprocal(min(y.quantization.scales))) for y in layer.outputs
    ):
        return "the scale of its output has no float32 reciprocal"
    return wide_quantization(layer)


def constant(data: Array) -> Tensor:
    return Tensor("constant", TensorInfo(data.shape, data.dtype), data)


def scratch(name: str, count: int, dtype: DTypeLike) -> Tensor:
    """A flat tensor between two launches of one rule."""
    # A tensor's type would otherwise record a guard that the count is not negative.
    return Tensor(name, TensorInfo((sizes.maximum(count, 0),), dtype))


def derived_layer(descriptor: Any, *inputs: Tensor, dtype: DTypeLike | None = None) -> Layer:
    """A layer that does a part of another one's work. Its output is a new tensor."""
    info = descriptor.infer(*(x.info for x in inputs))
    output = Tensor("part", info if dtype is None else TensorInfo(info.shape, dtype))
    return Layer("part", descriptor, inputs, (output,))
