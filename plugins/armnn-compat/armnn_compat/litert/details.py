"""A tensor of the file, as LiteRT describes it."""

from typing import Any, TypeAlias

import numpy as np

from armnn_core.compiler.parsing import Shape
from armnn_tflite.protocol import TensorRecord

Details: TypeAlias = dict[str, Any]

_NOT_IN_NUMPY = {
    **dict.fromkeys(("INT2", "INT4"), "int8"),
    "UINT4": "uint8",
    "BFLOAT16": "float32",
    "STRING": "bytes",
}


def scalar_type(record: TensorRecord) -> type[np.generic]:
    return np.sctypeDict.get(_NOT_IN_NUMPY.get(record.type, record.type.lower()), np.object_)


def tensor_details(record: TensorRecord, index: int, shape: Shape) -> Details:
    scales = record.scales.astype(np.float32)
    zero_points = np.resize(record.zero_points, len(scales)).astype(np.int32)
    signature = [-1 if axis in record.open_axes else n for axis, n in enumerate(record.shape)]
    return {
        "name": record.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature if record.open_axes else shape, np.int32),
        "dtype": scalar_type(record),
        "quantization": (scales.item(), zero_points.item()) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": scales,
            "zero_points": zero_points,
            "quantized_dimension": record.quantized_axis if len(scales) else 0,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }
