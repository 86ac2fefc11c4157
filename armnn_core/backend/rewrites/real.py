"""Float32 arithmetic around quantized and float16 tensors, for the other rewrites."""

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.tensor import Tensor, TensorInfo
from ...layers.elementwise import working_dtype
from ..sharing import derived_constant


def to_real(builder: Builder, x: Tensor) -> Tensor:
    """The values of `x` in its working dtype."""
    dtype = working_dtype(x.info)
    if x.dtype == dtype:
        return x
    if x.is_constant:
        return derived_constant(
            lambda: x.info.dequantize(np.asarray(x.data)).astype(dtype),
            x,
            key=("real", x.quantization),
            info=TensorInfo(x.shape, dtype),
        )
    return builder.add(layers.Dequantize() if x.quantization else layers.ConvertFp16ToFp32(), x)


def from_real(builder: Builder, x: Tensor, like: TensorInfo) -> Tensor:
    """`x` with the dtype and quantization of `like`."""
    if like.quantization:
        return builder.add(layers.Quantize(), x, dtype=like.dtype, quantization=like.quantization)
    return builder.add(layers.Cast(), x, dtype=np.float16) if like.dtype == np.float16 else x
