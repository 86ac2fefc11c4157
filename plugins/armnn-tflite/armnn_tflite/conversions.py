"""Between stored integers, quantized values and floats."""

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Quantization, TensorInfo, layers
from armnn_core.compiler.parsing import Value


def relabel(x: Value, quantization: Quantization | None) -> Value:
    """The same stored values with another quantization."""
    if x.info.quantization == quantization:
        return x
    return x.apply(layers.Bitcast(TensorInfo(x.shape, x.dtype, quantization)))


def stored(x: Value, dtype: DTypeLike | None = None) -> Value:
    """The stored values as plain numbers, whatever their scale."""
    return relabel(x, None).cast(x.dtype if dtype is None else dtype)


def real(x: Value) -> Value:
    """Quantized and float16 values as float32."""
    if x.info.quantization:
        return x.apply(layers.Dequantize())
    return x.apply(layers.ConvertFp16ToFp32()) if x.dtype == np.float16 else x


def signed(weights: Value) -> Value:
    """Early converters wrote symmetric int8 weights with the type uint8."""
    quantization = weights.info.quantization
    if weights.dtype == np.uint8 and quantization and not any(quantization.zero_points):
        return weights.apply(layers.Bitcast(TensorInfo(weights.shape, np.int8, quantization)))
    return weights


def convert(x: Value, like: TensorInfo) -> Value:
    """The same real values with the dtype and quantization of `like`."""
    if (x.dtype, x.info.quantization) == (like.dtype, like.quantization):
        return x
    return typed(like, layers.Quantize(), x) if like.quantization else real(x).cast(like.dtype)


def typed(like: TensorInfo, descriptor: layers.Descriptor, *operands: Value) -> Value:
    """The output of a layer that is given the dtype and quantization of `like`."""
    emitter, tensors = operands[0].emitter, (x.tensor for x in operands)
    output = emitter.network.add(
        descriptor, *tensors, name=emitter.name, dtype=like.dtype, quantization=like.quantization
    )
    return emitter.wrap(output)
