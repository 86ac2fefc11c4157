"""The types and the constant values of a file's tensors."""

import math
from typing import cast

import numpy as np

from armnn_core import (
    InvalidArgumentException,
    Limits,
    ParseException,
    Quantization,
    Tensor,
    TensorInfo,
)
from armnn_core.parsing import DTYPES, Array, DType

from .records import TensorRecord
from .sparse import densify

LEAST_SCALE = np.finfo(np.float32).tiny

_DTYPES: dict[str, DType] = {dtype.name.upper(): dtype for dtype in DTYPES}
# Types that only constants may have, with the dtype that holds their values.
_WIDENED: dict[str, DType] = {"INT4": np.dtype(np.int8), "BFLOAT16": np.dtype(np.float32)}


def declared_tensor(record: TensorRecord, limits: Limits) -> Tensor:
    """The tensor as the file describes it, with its data if it is a constant."""
    try:
        info = _info(record)
        if record.buffer is None and record.sparsity is None:
            return Tensor(record.name, info)
        limits.check_tensor(record.name, info)
        return Tensor(record.name, info, _data(record, info))
    except (InvalidArgumentException, ParseException) as error:
        raise ParseException(f'tensor "{record.name}": {error}') from None


def quantization_of(record: TensorRecord, *, is_real: bool = False) -> Quantization | None:
    """A lone scale of 0 marks plain integers, unless the tensor is known to hold real values."""
    scales = record.scales
    if not scales.size or (scales.size == 1 and scales[0] == 0 and not is_real):
        return None
    # Converters give the scale 0 to weights that are all zero, and a bias the axis of its weights.
    scales = np.where(scales == 0, LEAST_SCALE, scales)
    axis = 0 if len(record.shape) == 1 else record.quantized_axis
    return Quantization(scales, record.zero_points if record.zero_points.size else 0, axis=axis)


def _info(record: TensorRecord) -> TensorInfo:
    if record.unsupported_feature:
        raise ParseException(f"it uses {record.unsupported_feature}, which is not supported")
    dtypes = _DTYPES if record.buffer is None else _DTYPES | _WIDENED
    if record.type not in dtypes:
        where = " outside constants" if record.type in _WIDENED else ""
        raise ParseException(f"its type, {record.type}, is not supported{where}")
    dtype = dtypes[record.type]
    # Nearly all operators take wider integers as they are, whatever scale the file notes.
    is_narrow = dtype.kind in "iu" and dtype.itemsize <= 2
    return TensorInfo(record.shape, dtype, quantization_of(record) if is_narrow else None)


def _data(record: TensorRecord, info: TensorInfo) -> Array:
    stored = np.empty(0, np.uint8) if record.buffer is None else cast(Array, record.buffer.data)
    if record.sparsity:
        data = densify(record.sparsity, info, _values(record.type, stored))
    else:
        needed = math.ceil(info.size * _bytes_per_value(record.type))
        if stored.size < needed:
            raise ParseException(f"{info} needs {needed} bytes, but its buffer has {stored.size}")
        data = _values(record.type, stored[:needed])[: info.size].reshape(info.shape)
    data.flags.writeable = False
    return data


def _bytes_per_value(type_name: str) -> float:
    return {"INT4": 0.5, "BFLOAT16": 2}.get(type_name) or _DTYPES[type_name].itemsize


def _values(type_name: str, stored: Array) -> Array:
    """The values in `stored` bytes: a view of them, unless the type has to be widened."""
    if type_name == "INT4":  # The low half of each byte comes first.
        return (np.stack([stored << 4, stored], axis=1).view(np.int8) >> 4).ravel()
    whole = stored[: stored.size - stored.size % int(_bytes_per_value(type_name))]
    if type_name == "BFLOAT16":
        return (whole.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return whole != 0 if type_name == "BOOL" else whole.view(_DTYPES[type_name])
