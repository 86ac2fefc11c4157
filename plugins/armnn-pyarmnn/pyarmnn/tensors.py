"""Shapes, tensor types, and the tensors that carry data to and from a run."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

import armnn_core as armnn
from armnn_core.backend import Array

from . import enums

__all__ = [
    "ConstTensor",
    "Tensor",
    "TensorInfo",
    "TensorShape",
    "make_input_tensors",
    "make_output_tensors",
    "workload_tensors_to_ndarray",
]

_DTYPES: dict[int, np.dtype] = {
    enums.DataType_Float16: np.dtype(np.float16),
    enums.DataType_Float32: np.dtype(np.float32),
    enums.DataType_QAsymmU8: np.dtype(np.uint8),
    enums.DataType_Signed32: np.dtype(np.int32),
    enums.DataType_Boolean: np.dtype(np.bool),
    enums.DataType_QSymmS16: np.dtype(np.int16),
    enums.DataType_QAsymmS8: np.dtype(np.int8),
    enums.DataType_QSymmS8: np.dtype(np.int8),
    enums.DataType_Signed64: np.dtype(np.int64),
}


class TensorShape:
    """Sizes by axis. A number instead of them gives that many axes of size 0."""

    def __init__(self, sizes: Iterable[int] | int = ()) -> None:
        self._sizes = (
            list(map(operator.index, sizes)) if isinstance(sizes, Iterable) else [0] * sizes
        )

    def GetNumDimensions(self) -> int:
        return len(self._sizes)

    def GetNumElements(self) -> int:
        return math.prod(self._sizes) if self._sizes else 0

    def __getitem__(self, axis: int) -> int:
        return self._sizes[axis]

    def __setitem__(self, axis: int, size: int) -> None:
        self._sizes[axis] = size

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorShape) and self._sizes == other._sizes

    def __repr__(self) -> str:
        return (
            f"TensorShape{{Shape({', '.join(map(str, self))}), "
            f"NumDimensions: {self.GetNumDimensions()}, NumElements: {self.GetNumElements()}}}"
        )


class TensorInfo:
    """A shape, a data type, a scale and an offset; or a copy of another TensorInfo."""

    _shape: TensorShape
    _type: int
    _scale: float
    _offset: int

    def __init__(
        self,
        shape: TensorInfo | Iterable[int] = (),
        dataType: int = enums.DataType_Float32,
        quantizationScale: float = 0.0,
        quantizationOffset: int = 0,
    ) -> None:
        if isinstance(shape, TensorInfo):
            dataType, quantizationScale, quantizationOffset = _type_space(shape)
            shape = shape.GetShape()
        self.SetShape(shape)
        self.SetDataType(dataType)
        self.SetQuantizationScale(quantizationScale)
        self.SetQuantizationOffset(quantizationOffset)

    def GetShape(self) -> TensorShape:
        return self._shape

    def SetShape(self, newShape: Iterable[int]) -> None:
        self._shape = TensorShape(newShape)

    def GetDataType(self) -> int:
        return self._type

    def SetDataType(self, type: int) -> None:
        if type not in _DTYPES:
            raise armnn.InvalidArgumentException(f"{type!r} is none of the DataType_ values")
        self._type = type

    def GetQuantizationScale(self) -> float:
        return self._scale

    def SetQuantizationScale(self, scale: float) -> None:
        self._scale = float(np.float32(scale))

    def GetQuantizationOffset(self) -> int:
        return self._offset

    def SetQuantizationOffset(self, offset: int) -> None:
        self._offset = operator.index(offset)

    def GetNumDimensions(self) -> int:
        return self._shape.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._shape.GetNumElements()

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * _dtype(self).itemsize

    def IsQuantized(self) -> bool:
        return _dtype(self) in (np.uint8, np.int8, np.int16)

    def IsTypeSpaceMatch(self, other: TensorInfo) -> bool:
        compared = 3 if self.IsQuantized() else 1
        return _type_space(self)[:compared] == _type_space(other)[:compared]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return (
            f"TensorInfo{{DataType: {self._type}, IsQuantized: {self.IsQuantized():d}, "
            f"QuantizationScale: {self._scale:f}, QuantizationOffset: {self._offset}, "
            f"NumDimensions: {self.GetNumDimensions()}, NumElements: {self.GetNumElements()}}}"
        )


def _dtype(info: TensorInfo) -> np.dtype:
    return _DTYPES[info.GetDataType()]


def _type_space(info: TensorInfo) -> tuple[int, float, int]:
    return info.GetDataType(), info.GetQuantizationScale(), info.GetQuantizationOffset()


def to_core(info: TensorInfo) -> armnn.TensorInfo:
    """With a scale of 0, integers are plain. So is a bias, whose scale follows from others."""
    _, scale, offset = _type_space(info)
    quantization = armnn.Quantization(scale, offset) if info.IsQuantized() and scale else None
    return armnn.TensorInfo(info.GetShape(), _dtype(info), quantization)


def from_core(info: armnn.TensorInfo) -> TensorInfo:
    """Arm NN has no scalars: they have one axis of size 1."""
    types = [type for type, dtype in _DTYPES.items() if dtype == info.dtype]
    if not types:
        raise armnn.InvalidArgumentException(f"PyArmNN has no data type for {info}")
    shape, quantization = info.shape or (1,), info.quantization
    if quantization is None:
        return TensorInfo(shape, types[0])
    return TensorInfo(shape, types[0], quantization.scale, quantization.zero_point)


class _BaseTensor:
    _info: TensorInfo
    _memory: Array

    def GetInfo(self) -> TensorInfo:
        return self._info

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetDataType(self) -> int:
        return self._info.GetDataType()

    def GetNumDimensions(self) -> int:
        return self._info.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._info.GetNumElements()

    def GetNumBytes(self) -> int:
        return self._info.GetNumBytes()

    def get_memory_area(self) -> Array:
        """The values, not copied."""
        return self._memory

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}{{DataType: {self.GetDataType()}, "
            f"NumBytes: {self.GetNumBytes()}, NumDimensions: {self.GetNumDimensions()}, "
            f"NumElements: {self.GetNumElements()}}}"
        )


class Tensor(_BaseTensor):
    """Memory for an output, or another name for that of a given Tensor."""

    def __init__(self, info: TensorInfo | Tensor | None = None) -> None:
        if isinstance(info, Tensor):
            self._info, self._memory = TensorInfo(info.GetInfo()), info.get_memory_area()
        else:
            self._info = TensorInfo(info or ())
            self._memory = np.zeros(self.GetNumElements(), _dtype(self._info))


class ConstTensor(_BaseTensor):
    """A read-only view of an array, of any shape with the right count, or of another tensor."""

    def __init__(
        self, info: TensorInfo | Tensor | ConstTensor | None = None, data: Array | None = None
    ) -> None:
        if not isinstance(info, TensorInfo):
            source = info or Tensor()
            info, data = source.GetInfo(), source.get_memory_area()
        if not isinstance(data, np.ndarray):
            raise TypeError(f"the data must be a NumPy array, not {type(data).__name__}")
        if data.dtype != _dtype(info):
            raise TypeError(f"the data has dtype {data.dtype}; the tensor takes {_dtype(info)}")
        if data.size != info.GetNumElements():
            raise ValueError(f"the data has {data.size} elements; the tensor is {info.GetShape()}")
        self._info, self._memory = TensorInfo(info), data.view()
        self._memory.flags.writeable = False


def make_input_tensors(
    inputs_binding_info: Sequence[tuple[int, TensorInfo]], input_data: Sequence[Array]
) -> list[tuple[int, ConstTensor]]:
    if len(inputs_binding_info) != len(input_data):
        raise ValueError(f"{len(input_data)} arrays do not fit {len(inputs_binding_info)} bindings")
    return [(id, ConstTensor(info, x)) for (id, info), x in zip(inputs_binding_info, input_data)]


def make_output_tensors(
    outputs_binding_info: Iterable[tuple[int, TensorInfo]],
) -> list[tuple[int, Tensor]]:
    return [(id, Tensor(info)) for id, info in outputs_binding_info]


def workload_tensors_to_ndarray(
    workload_tensors: Iterable[tuple[int, Tensor | ConstTensor]],
) -> list[Array]:
    """Shaped views of the tensors' memory, which the next run overwrites."""
    return [x.get_memory_area().reshape(tuple(x.GetShape())) for _, x in workload_tensors]
