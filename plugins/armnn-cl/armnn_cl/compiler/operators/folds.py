"""Sums, products and extremes of many elements, as fold.cl takes them."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from armnn_core import Tensor

from ..launch import C_TYPES, Launch
from .operands import quantization_values


class Fold(NamedTuple):
    """The "sum", "product", "max" or "min" of elements of ``input``, stored in ``output``."""

    function: str
    input: Tensor
    output: Tensor
    scale: np.float32
    """What a sum is multiplied by to quantize it, before a mean divides that by its count."""

    @classmethod
    def of(cls, function: str, x: Tensor, output: Tensor) -> Self:
        scales = [np.float32(y.quantization.scale if y.quantization else 1) for y in (x, output)]
        with np.errstate(all="ignore"):
            return cls(function, x, output, scales[0] / scales[1])

    @property
    def total_dtype(self) -> np.dtype[Any]:
        """The dtype of the running total."""
        dtype, quantized = self.input.dtype, self.input.quantization
        if dtype.kind == "f":
            return np.dtype(np.float32)
        if self._selects:
            return dtype
        return np.dtype(np.uint64 if dtype.kind == "u" and not quantized else np.int64)

    def around(self, launch: Launch) -> Launch:
        """``launch``, whose kernel calls ``fold`` and ``folded``, with all that those need."""
        total_type = C_TYPES[self.total_dtype]
        scaled = {} if self._selects else {"input": self.input, "output": self.output}
        return replace(
            launch,
            files=("primitives", "elements", "fold", *launch.files),
            values={
                **launch.values,
                **quantization_values(**scaled),
                "identity": self._identity,
                "sum_scale": self.scale,
            },
            defines={
                **launch.defines,
                "FUNCTION": self.function.upper(),
                "DEQUANTIZES": bool(scaled and self.input.quantization),
                "QUANTIZES": bool(scaled and self.output.quantization),
                "total_t": total_type,
                "wrapping_t": "float" if total_type == "float" else "ulong",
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
