"""Float32 arithmetic around quantized and float16 tensors, for the other rewrites."""

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.tensor import Tensor, TensorInfo, constant
from ...layers.elementwise import working_dtype
from ..sharing import shared


def to_real(builder: Builder, x: Tensor) -> Tensor:
    """The values of `x` in its working dtype."""
    dtype = working_dtype(x.info)
    if x.dtype == dtype:
        return x
    if (data := x.data) is not None:
        key = ("real", x.quantization)
        return constant(shared(lambda: x.info.dequantize(data).astype(dtype), data, key=key))
    return builder.add(layers.Dequantize() if x.quantization else layers.ConvertFp16ToFp32(), x)


def from_real(builder: Builder, x: Tensor, like: TensorInfo) -> Tensor:
    """`x` with the dtype and quantization of `like`."""
    if like.quantization:
        return builder.add(layers.Quantize(), x, dtype=like.dtype, quantization=like.quantization)
    return builder.add(layers.Cast(), x, dtype=np.float16) if like.dtype == np.float16 else x
