"""Sums, products and extremes of many elements, as fold.cl takes them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, sum_scales

from ..launch import C_TYPES, Launch
from .operands import quantization_values


class Fold(NamedTuple):
    """The "sum", "product", "max" or "min" of elements of ``input``, stored in ``output``."""

    function: str
    input: Tensor
    output: Tensor

    @property
    def total_dtype(self) -> np.dtype[Any]:
        """The dtype of the running total."""
        dtype, quantized = self.input.dtype, self.input.quantization
        if dtype.kind == "f":
            return np.dtype(np.float32)
        if self._selects:
            return dtype
        return np.dtype(np.uint64 if dtype.kind == "u" and not quantized else np.int64)

    @property
    def factor_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.output.quantization else self.total_dtype

    def factors(self, layer: Layer, counts: ArrayLike) -> Array:
        """The ``factor`` for the totals of ``layer``, where a mean divides by ``counts``."""
        if self._selects or not self.output.quantization:
            return np.asarray(counts).astype(self.factor_dtype)
        return sum_scales(layer)

    def around(self, launch: Launch) -> Launch:
        """``launch``, whose kernel calls ``fold`` and ``folded``, with all that those need."""
        total_type = C_TYPES[self.total_dtype]
        scaled = {} if self._selects else {"input": self.input, "output": self.output}
        return replace(
            launch,
            files=("primitives", "elements", "fold", *launch.files),
            values={**launch.values, **quantization_values(**scaled), "identity": self._identity},
            defines={
                **launch.defines,
                "FUNCTION": self.function.upper(),
                "DEQUANTIZES": bool(scaled and self.input.quantization),
                "QUANTIZES": bool(scaled and self.output.quantization),
                "total_t": total_type,
                "wrapping_t": "float" if total_type == "float" else "ulong",
                "factor_t": C_TYPES[self.factor_dtype],
            },
        )

    @property
    def _selects(self) -> bool:
        return self.function in ("max", "min")

    @property
    def _identity(self) -> np.generic:
        dtype = self.total_dtype
        if dtype.kind in "iu":
            extremes: tuple[float, float] = np.iinfo(dtype).min, np.iinfo(dtype).max
        else:
            extremes = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
        identities = {"sum": 0, "product": 1, "max": extremes[0], "min": extremes[1]}
        return dtype.type(identities[self.function])
