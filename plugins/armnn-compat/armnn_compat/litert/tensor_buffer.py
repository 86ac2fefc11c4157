"""TensorBuffer: the memory of one of a CompiledModel's inputs or outputs."""

from typing import Any, Self

import numpy as np

from ..files import Array


class TensorBuffer:
    """As in LiteRT, `read` and `write` copy bytes from its start, whatever their type."""

    def __init__(self, array: Array) -> None:
        self._array: Array | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """It shares the array's memory."""
        if not _checked(data_array).flags.c_contiguous:
            raise ValueError("a buffer's array must be C-contiguous")
        return cls(data_array.reshape(-1))

    @property
    def array(self) -> Array:
        if self._array is None:
            raise ValueError("the buffer has been destroyed")
        return self._array

    def write(self, data_array: Array) -> None:
        values = _checked(data_array).reshape(-1)
        self.view(values.size, values.dtype)[...] = values

    def read(self, num_elements: int, output_dtype: Any) -> Array:
        return _checked(self.view(num_elements, np.dtype(output_dtype))).copy()

    def view(self, count: int, dtype: np.dtype[Any]) -> Array:
        if (size := count * dtype.itemsize) > self.array.nbytes:
            raise RuntimeError(
                f"{count} values of {dtype} do not fit a buffer of {self.array.nbytes} bytes"
            )
        return self.array.reshape(-1).view(np.uint8)[:size].view(dtype)

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": self.array.dtype.name, "shape": list(self.array.shape)}

    def destroy(self) -> None:
        self._array = None


def _checked(array: Array) -> Array:
    """NumPy's default floats are refused, since their bytes would be taken for float32."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"a buffer takes a NumPy array, not a {type(array).__name__}")
    if array.dtype == np.float64 or array.dtype.kind in "cOSUT":
        raise ValueError(f"a buffer cannot hold {array.dtype}")
    return array
