"""OrtValue: a tensor in the host's memory, or a sequence or map that a run has given."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..files import Array
from .devices import OrtMemoryInfo, require_host
from .element_types import dtype_of, element_number, type_name


class OrtValue:
    """It shares the memory of the array that it was made from."""

    def __init__(self, content: Any, type_text: str = "") -> None:
        """`content` is None for an output that is yet to be made. A tensor needs no `type_text`."""
        self.content, self._type = content, type_text

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_host(device_type)
        if not isinstance(numpy_obj, np.ndarray) or numpy_obj.dtype.kind in "OSUT":
            raise RuntimeError("an OrtValue is made from a NumPy array of numbers")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        if (dtype := dtype_of(onnx_element_type)).itemsize != data.itemsize:
            raise RuntimeError(f"{data.dtype} and {type_name(dtype)} have elements of other sizes")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        require_host(memory_info.name if memory_info else device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        source: Any = data if hasattr(data, "__dlpack__") else _Capsule(data)
        array = np.from_dlpack(source)
        if not array.flags.c_contiguous:
            raise RuntimeError("an OrtValue's memory must be contiguous")
        return cls(array)

    def numpy(self) -> Array:
        return self._array.view()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError(f"a value is updated from an array, not a {type(data).__name__}")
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
        return type_name(self._array.dtype) if self.is_tensor() else self._type

    def element_type(self) -> int:
        return element_number(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data if self._array.size else 0

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self.content is not None

    def is_tensor(self) -> bool:
        return isinstance(self.content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and "seq(tensor" in self._type

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def _get_c_value(self) -> Self:
        return self

    _ortvalue = property(_get_c_value)

    @property
    def _array(self) -> Array:
        if not isinstance(self.content, np.ndarray):
            raise RuntimeError("this OrtValue holds no tensor")
        return self.content


class _Capsule:
    """NumPy takes DLPack only from an object with these methods."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    if len(src) != len(dst):
        raise RuntimeError(f"{len(src)} values cannot be copied into {len(dst)}")
    for source, target in zip(src, dst):
        target.update_inplace(source)
