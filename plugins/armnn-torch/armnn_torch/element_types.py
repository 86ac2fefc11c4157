"""PyTorch's element types. Those of 16 bits are held as float32 between operators."""

import ml_dtypes
import numpy as np

from armnn_core import Tensor, TensorInfo, UnsupportedOperatorException, layers
from armnn_core.compiler.parsing import Array, DType, Value, constant, widened

_PLAIN = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = {name: np.dtype(name) for name in _PLAIN.split()}
DTYPES["bfloat16"] = np.dtype(ml_dtypes.bfloat16)
HALVES = ("float16", "bfloat16")


def stored_dtype(name: str) -> DType:
    """That of arrays which go in and out."""
    if name not in DTYPES:
        raise UnsupportedOperatorException(f"tensors of type {name} are not supported")
    return DTYPES[name]


def working_dtype(name: str) -> DType:
    return np.dtype(np.float32) if name in HALVES else stored_dtype(name)


def largest_finite(name: str) -> float:
    return float(ml_dtypes.finfo(DTYPES[name]).max)


def weight_of(array: Array, name: str) -> Tensor:
    """A constant that takes `array` over. A bfloat16 one is widened whenever it is read."""
    if array.dtype != DTYPES["bfloat16"]:
        return constant(array, name=name)
    stored = constant(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return widened("bfloat16", stored, TensorInfo(array.shape, np.float32), name)


def rounded(x: Value, name: str) -> Value:
    """`x` in the working dtype of the type `name`, with only values that this type has."""
    if name == "bfloat16":
        return x.cast(np.float32).apply(layers.RoundToBfloat16())
    return x.cast(stored_dtype(name)).cast(working_dtype(name))


def entering(x: Value) -> Value:
    """An input or a weight in its working dtype. A bfloat16 is the upper half of a float32."""
    if x.dtype != DTYPES["bfloat16"]:
        return x.cast(working_dtype(x.dtype.name))
    bits = _reinterpreted(x, np.uint16).cast(np.uint32)
    return _reinterpreted(bits.apply(layers.ShiftLeft(), bits.like(16)), np.float32)


def leaving(x: Value, name: str) -> Value:
    """An output in its stored dtype."""
    if name != "bfloat16":
        return x.cast(stored_dtype(name))
    bits = _reinterpreted(rounded(x, name), np.uint32)
    upper_half = bits.apply(layers.ShiftRight(), bits.like(16)).cast(np.uint16)
    return _reinterpreted(upper_half, DTYPES[name])


def _reinterpreted(x: Value, dtype: DType | type) -> Value:
    return x.apply(layers.Bitcast(TensorInfo(x.shape, dtype)))
