"""OrtValue: a tensor in the host's memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from armnn_core.backend import Array

# By the numbers of ONNX's TensorProto.DataType.
_DTYPES = {
    number: np.dtype(name)
    for number, name in enumerate(
        [
            "float32",
            "uint8",
            "int8",
            "uint16",
            "int16",
            "int32",
            "int64",
            "object",
            "bool",
            "float16",
            "float64",
            "uint32",
            "uint64",
            "complex64",
            "complex128",
        ],
        start=1,
    )
}
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def type_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _DTYPES:
        raise RuntimeError(f"NumPy has no type for ONNX's element type {element_type}")
    return _DTYPES[element_type]


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(
            f'values cannot live on "{device_type}"; use "cpu", from which every backend reads'
        )


class OrtValue:
    """It shares the memory of the array that it was made from."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        return cls(data.view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_host(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array.view()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array = np.asarray(data)
        if (array.size, array.dtype) != (self._array.size, self._array.dtype):
            raise RuntimeError(
                f"{array.dtype} values of shape {array.shape} do not fit a value of "
                f"{self.data_type()} and shape {self.shape()}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return next(number for number, dtype in _DTYPES.items() if dtype == self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()
