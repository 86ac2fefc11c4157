"""The types and the constant values of a file's tensors."""

import math
from itertools import pairwise

import numpy as np

from armnn_core import (
    InvalidArgumentException,
    Limits,
    ParseException,
    Quantization,
    Tensor,
    TensorInfo,
)
from armnn_core.compiler.parsing import (
    DTYPES,
    NARROW_TYPES,
    STRING,
    Array,
    DType,
    constant,
    lazy_constant,
    widen,
    widened,
)

from .records import TensorRecord
from .sparse import densify

LEAST_SCALE = np.finfo(np.float32).tiny

_DTYPES: dict[str, DType] = {dtype.name.upper(): dtype for dtype in DTYPES} | {"STRING": STRING}
# Types that only constants may have, with the dtype that holds their values.
_WIDENED: dict[str, DType] = {"INT4": np.dtype(np.int8), "BFLOAT16": np.dtype(np.float32)}


def declared_tensor(record: TensorRecord, limits: Limits) -> Tensor:
    """The tensor as the file describes it, with its data if it is a constant."""
    try:
        info = _info(record)
        if record.buffer is None and record.sparsity is None:
            if record.blocks:
                raise ParseException("blockwise quantization is not supported outside constants")
            return Tensor(record.name, info)
        is_held = record.buffer and not record.sparsity and info.size <= 2 * record.buffer.info.size
        (limits.check_weights if is_held else limits.check_tensor)(record.name, info)
        return _dequantized(record) if record.blocks else _constant(record, info)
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


def stored_integers(record: TensorRecord) -> Tensor:
    return _constant(record, _info(record))


def block_parameters(record: TensorRecord) -> tuple[Array, Array]:
    """The scales and zero points of a blockwise constant, as [rows, blocks] or one for all."""
    assert record.blocks
    blocks, depth = record.blocks, math.prod(record.shape[-1:])
    if record.type not in ("INT4", "INT8") or blocks.size < 1 or not depth or depth % blocks.size:
        raise ParseException(f"{record.type} {record.shape} cannot have blocks of {blocks.size}")
    shape = (math.prod(record.shape[:-1]), depth // blocks.size)

    def values(part: TensorRecord, kinds: str) -> Array:
        info = _info(part)
        if part.buffer is None or info.size != math.prod(shape) or info.dtype.kind not in kinds:
            raise ParseException(f'its {shape} blocks do not fit "{part.name}", {info}')
        return np.asarray(_constant(part, info).data).reshape(shape)

    zero_points = values(blocks.zero_points, "iu") if blocks.zero_points else np.zeros((1, 1), int)
    return values(blocks.scales, "f"), zero_points


def _dequantized(record: TensorRecord) -> Tensor:
    """Rules see floats, which are never made if they take the blocks themselves."""
    integers, (scales, zero_points) = stored_integers(record), block_parameters(record)

    def make() -> Array:
        values = np.asarray(integers.data, np.float32).reshape(*scales.shape, -1)
        real = (values - zero_points[..., None]) * scales[..., None]
        return real.astype(np.float32).reshape(record.shape)

    sources = integers, constant(scales), constant(zero_points)
    return lazy_constant(
        make, *sources, key="blockwise", info=TensorInfo(record.shape), name=record.name
    )


def _constant(record: TensorRecord, info: TensorInfo) -> Tensor:
    stored = record.buffer or constant(np.empty(0, np.uint8))
    if record.type == "STRING":
        return constant(_strings(np.asarray(stored.data), info), name=record.name)
    if record.sparsity:
        data = densify(record.sparsity, info, _values(record.type, np.asarray(stored.data)))
        return constant(data, info.quantization, record.name)
    narrow = NARROW_TYPES.get(record.type.lower())
    needed = math.ceil(info.size * narrow[0] / 8) if narrow else info.nbytes
    if stored.info.size < needed:
        raise ParseException(f"{info} needs {needed} bytes, but its buffer has {stored.info.size}")
    if narrow:
        return widened(record.type.lower(), stored, info, record.name)
    data = _values(record.type, np.asarray(stored.data)[:needed]).reshape(info.shape)
    return constant(data, info.quantization, record.name)


def _strings(stored: Array, info: TensorInfo) -> Array:
    """A buffer has their number, where each starts and the last one ends, and then their bytes."""
    header, data = 4 * (info.size + 2), stored.tobytes()
    count, *bounds = np.frombuffer(data[:header], "<i4").tolist() if len(data) >= header else [-1]
    if (
        count != info.size
        or bounds != sorted(bounds)
        or bounds[0] < header
        or bounds[-1] > len(data)
    ):
        raise ParseException(f"its buffer does not hold {info}")
    strings = [data[a:b].decode(errors="surrogateescape") for a, b in pairwise(bounds)]
    return np.array(strings, STRING).reshape(info.shape)


def _values(type_name: str, stored: Array) -> Array:
    """The values in `stored` bytes: a view of them, unless the type has to be widened."""
    if type_name in _WIDENED:
        return widen(type_name.lower(), stored)
    whole = stored[: stored.size - stored.size % _DTYPES[type_name].itemsize]
    return whole != 0 if type_name == "BOOL" else whole.view(_DTYPES[type_name])
