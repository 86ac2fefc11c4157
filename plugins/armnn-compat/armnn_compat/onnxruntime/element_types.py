"""The types of tensors' elements: ONNX's numbers and names, and NumPy's dtypes."""

from importlib import import_module
from typing import Any

import numpy as np

# By the numbers of ONNX's TensorProto.DataType, from 1.
_NAMES = """
    float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64
    complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1
    float8e8m0 uint2 int2
""".split()  # noqa: SIM905
_FIRST_OUTSIDE_NUMPY = 16
_OTHER_DTYPE_NAMES = {
    "float": "float32",
    "double": "float64",
    "string": "object",
    **{name: name.replace("8e", "8_e") for name in _NAMES if name.startswith("float8")},
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
}
_NUMBERS = {_OTHER_DTYPE_NAMES.get(name, name): number for number, name in enumerate(_NAMES, 1)}


def element_name(number: int) -> str:
    return _NAMES[number - 1] if 0 < number <= len(_NAMES) else "undefined"


def element_number(dtype: np.dtype[Any]) -> int:
    """0 for a dtype that ONNX lacks."""
    return _NUMBERS.get("object" if dtype.kind in "SUT" else dtype.name, 0)


def type_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({element_name(element_number(dtype))})"


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 0 < element_type <= len(_NAMES):
        raise RuntimeError(f"ONNX has no element type {element_type}")
    name = _OTHER_DTYPE_NAMES.get(name := element_name(element_type), name)
    if element_type >= _FIRST_OUTSIDE_NUMPY:
        return np.dtype(getattr(import_module("ml_dtypes"), name))
    return np.dtype(name)


def tensor_dtype(type_text: str) -> np.dtype[Any] | None:
    """That of a type such as "tensor(float)"; None for a sequence, a map or an optional."""
    name = type_text.removeprefix("tensor(").removesuffix(")")
    return dtype_of(_NAMES.index(name) + 1) if name in _NAMES else None
