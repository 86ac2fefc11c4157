"""Reads the tables that a file has thousands of, several times as fast as generated accessors.

A table starts with the distance back to its index, which lists where each field lies within it, or
0 for one that is left out. Vectors, strings and other tables are reached through a further offset.
"""

from __future__ import annotations

import mmap
import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_core.compiler.parsing import Array

# The schema's fields in order, as far as they are read.
_FIELDS = {
    "Model": "version operator_codes subgraphs description buffers metadata_buffer metadata "
    "signature_defs",
    "OperatorCode": "deprecated_builtin_code custom_code version builtin_code",
    "Metadata": "name buffer",
    "SignatureDef": "inputs outputs signature_key deprecated_tag subgraph_index",
    "TensorMap": "name tensor_index",
    "SubGraph": "tensors inputs outputs operators",
    "Tensor": "shape type buffer name quantization is_variable sparsity shape_signature has_rank "
    "variant_tensors external_buffer",
    "Quantization": "min max scale zero_point details_type details quantized_dimension",
    "Blockwise": "scales zero_points block_size block_shape",
    "Buffer": "data offset size",
    "Operator": "opcode_index inputs outputs builtin_options_type builtin_options custom_options "
    "custom_options_format mutating_variable_inputs intermediates large_custom_options_offset "
    "large_custom_options_size builtin_options_2_type builtin_options_2",
}
_NAMES = {kind: names.split() for kind, names in _FIELDS.items()}
_OFFSET, _DISTANCE, _INDEX_BYTES = (struct.Struct(f"<{code}").unpack_from for code in "IiH")


class Table:
    """A field that is left out reads as 0, or as empty. Reading outside `data` raises."""

    def __init__(self, kind: str, data: bytes | mmap.mmap | memoryview, position: int) -> None:
        if (index := position - _DISTANCE(data, position)[0]) < 0:
            raise ValueError("a table's index lies before the file")
        count = min(max(_INDEX_BYTES(data, index)[0] // 2 - 2, 0), len(_NAMES[kind]))
        offsets = zip(_NAMES[kind], struct.unpack_from(f"<{count}H", data, index + 4))
        self._data, self._fields = data, {name: position + x for name, x in offsets if x}

    @classmethod
    def root(cls, kind: str, data: bytes | mmap.mmap | memoryview) -> Table:
        return cls(kind, data, _OFFSET(data, 0)[0])

    def number(self, field: str, code: str) -> Any:
        """`code` is that of `struct`."""
        position = self._fields.get(field)
        return struct.unpack_from(f"<{code}", self._data, position)[0] if position else 0

    def target(self, field: str) -> int:
        """The position of a vector or a table."""
        position = self._fields.get(field, 0)
        return position and position + _OFFSET(self._data, position)[0]

    def length(self, field: str) -> int:
        start = self.target(field)
        return start and _OFFSET(self._data, start)[0]

    def vector(self, field: str, dtype: DTypeLike) -> Array:
        """As a view of the file."""
        return np.frombuffer(self._data, dtype, self.length(field), self.target(field) + 4)

    def string(self, field: str) -> bytes:
        return self.vector(field, np.uint8).tobytes()

    def table(self, field: str, kind: str) -> Table | None:
        return Table(kind, self._data, start) if (start := self.target(field)) else None

    def item(self, field: str, kind: str, index: int) -> Table:
        """Of a vector of tables."""
        position = self.target(field) + 4 + 4 * index
        return Table(kind, self._data, position + _OFFSET(self._data, position)[0])
