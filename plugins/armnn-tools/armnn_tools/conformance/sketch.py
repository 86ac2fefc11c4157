"""Small networks with seeded random data, from which cases are made."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armnn_core import Network, Quantization, Tensor, TensorInfo, layers
from armnn_core.backend import Array

QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint16": "int16"}
"""A kind of tensor is one of these, or the name of a plain dtype."""


@dataclass(frozen=True)
class Case:
    """A small network to check. Its name starts with the layer type that it is about."""

    name: str
    _draw: Callable[[Sketch], Tensor | Sequence[Tensor]] = field(repr=False)
    invalid_inputs: bool = False
    """Whether running it must raise InvalidArgumentException."""

    def build(self) -> tuple[Network, list[Array]]:
        """The network and its inputs, the same on every call."""
        sketch = Sketch(zlib.crc32(self.name.encode()))
        results = self._draw(sketch)
        for index, tensor in enumerate([results] if isinstance(results, Tensor) else results):
            sketch.output(f"output{index}", tensor)
        return sketch, sketch.arrays

    def __str__(self) -> str:
        return self.name


class Sketch(Network):
    """A network that makes up its own inputs and weights."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.arrays: list[Array] = []

    def given(
        self, values: ArrayLike, dtype: Any, quantization: Quantization | None = None
    ) -> Tensor:
        """An input with these values."""
        self.arrays.append(array := np.array(values, dtype))
        return self.input(f"input{len(self.arrays)}", array.shape, dtype, quantization=quantization)

    def data(self, shape: Sequence[int], kind: str, low: float = -3, high: float = 3) -> Tensor:
        """An input whose real values lie between `low` and `high`."""
        info = self.type_for(shape, kind, low, high)
        return self.given(self._values(info, low, high), info.dtype, info.quantization)

    def like(self, other: Tensor, shape: Sequence[int]) -> Tensor:
        """Another input of the same dtype and quantization."""
        return self.given(
            self._values(other.info.with_shape(shape), -3, 3), other.dtype, other.quantization
        )

    def parameter(
        self, shape: Sequence[int], kind: str, low: float = -1, high: float = 1
    ) -> Tensor:
        """A constant whose real values lie between `low` and `high`."""
        info = self.type_for(shape, kind, low, high)
        return self.constant(self._values(info, low, high), quantization=info.quantization)

    def weights(self, shape: Sequence[int], kind: str, axis: int, depth: int) -> Tensor:
        """Weights for sums of `depth` products, as the converters quantize them for each kind.

        uint8 has one scale and a zero point; the others have a scale for each index of `axis`.
        """
        bound = max(depth, 1) ** -0.5
        if kind in ("qint8", "qint16"):
            scales = self.random.uniform(0.5, 1, shape[axis]) * bound / 127
            values = self.random.integers(-128, 128, shape).astype(np.int8)
            return self.constant(values, quantization=Quantization(scales, axis=axis))
        return self.parameter(shape, kind, -0.8 * bound, bound)

    def bias(self, channels: int, kind: str) -> Tensor:
        if kind not in QUANTIZED:
            return self.parameter((channels,), kind)
        bound, dtype = (2**18, np.int64) if kind == "qint16" else (2**11, np.int32)
        return self.constant(self.random.integers(-bound, bound, channels).astype(dtype))

    def rescaled(
        self, descriptor: layers.Descriptor, *inputs: Tensor, low: float = -3, high: float = 3
    ) -> Tensor:
        """Add a layer. A quantized output gets its own quantization, from `low` to `high`."""
        if inputs[-1].quantization is None and inputs[0].quantization is None:
            return self.add(descriptor, *inputs)
        dtype = next(x.dtype for x in inputs if x.quantization)
        info = self.type_for((), f"q{dtype}", low, high)
        return self.add(descriptor, *inputs, quantization=info.quantization)

    def type_for(self, shape: Sequence[int], kind: str, low: float, high: float) -> TensorInfo:
        if kind not in QUANTIZED:
            return TensorInfo(shape, kind)
        limits, stretch = np.iinfo(QUANTIZED[kind]), self.random.uniform(1, 1.2, 2)
        low, high = min(low, 0) * stretch[0], max(high, 0) * stretch[1]
        if kind == "qint16":
            return TensorInfo(shape, limits.dtype, Quantization(max(-low, high) / limits.max))
        scale = (high - low) / 255
        return TensorInfo(
            shape, limits.dtype, Quantization(scale, limits.min + round(-low / scale))
        )

    def _values(self, info: TensorInfo, low: float, high: float) -> Array:
        if info.dtype == bool:
            return np.asarray(self.random.random(info.shape) < 0.5)
        if info.dtype.kind in "iu" and info.quantization is None:
            return self.random.integers(int(10 * low), int(10 * high), info.shape).astype(
                info.dtype
            )
        return info.quantize(self.random.uniform(low, high, info.shape))
