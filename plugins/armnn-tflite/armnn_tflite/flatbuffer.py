"""Reads a file into records, and trusts none of its counts, offsets and indices."""

import io
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from armnn_core import Limits, ParseException, Tensor
from armnn_core.compiler.parsing import Array, Shape, constant, read_bytes

from . import schema
from .metadata import read_metadata
from .options import custom_options, option_getters
from .records import (
    ABSENT,
    Blockwise,
    Compression,
    Graph,
    OperatorRecord,
    Signature,
    Sparsity,
    TensorRecord,
)
from .tables import Table


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name[0] != "_"}


# The tflite package follows the schema of TensorFlow 2.18. What came later is known here by its
# number, only so that it can be refused by name.
_TYPES = _names(schema.TensorType) | dict(
    enumerate(["INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2"], start=19)
)
_BUILTINS = _names(schema.BuiltinOperator) | dict(
    enumerate(["STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE"], start=207)
)
_BLOCKWISE = 2
_QUANTIZATION_DETAILS = {1: "custom", _BLOCKWISE: "this form of blockwise", 3: "multi-axis"}
_QUANT_SPEC_FIELD = 14

_OPTIONS, _OPTIONS_2 = _names(schema.BuiltinOptions), _names(schema.BuiltinOptions2)
_INDEX_VECTORS = _names(schema.SparseIndexVector)
_SCHEMA_VERSION = 3
_NOTHING: Array = np.empty(0, np.int32)

# Tables may share their vectors, so a small file could describe a vast model. Real ones do not.
_MAX_READS_PER_BYTE = 8
# A larger file is mapped while its tables are read, so that its weights are never in memory twice.
_MAX_COPIED_BYTES = 2**24


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Accessors report an offset that leaves the file with these exceptions."""
    try:
        yield
    except ParseException:
        raise
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        raise ParseException(
            f"the TFLite file is truncated or corrupt: {what} lies outside it"
        ) from None


def _corrupt(problem: str) -> ParseException:
    return ParseException(f"the TFLite file is corrupt: {problem}")


def _check_index(index: int, count: int, owner: str, kind: str) -> int:
    if not 0 <= index < count:
        raise _corrupt(f"{owner} refers to {kind} {index}, but there are {count}")
    return index


def _generated(class_name: str, data: Any, position: int) -> Any:
    member = getattr(schema, class_name)()
    member.Init(data, position)
    return member


def _contents(file: BinaryIO) -> bytes | mmap.mmap:
    if file.seek(0, io.SEEK_END) > _MAX_COPIED_BYTES:
        with suppress(OSError):  # Bytes, and some file systems, cannot be mapped.
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    return file.read()


class ModelFile:
    """The flatbuffer of a model. The records that it gives do not refer to the file."""

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        data = _contents(file)
        if data[4:8] != b"TFL3":
            raise ParseException('this is not a TFLite file: it lacks the identifier "TFL3"')
        self._file, self._data = file, np.frombuffer(data, np.uint8)
        self._contents = data
        self._buffers: dict[int, Tensor | None] = {}
        self._limits = limits
        self._allowance = _MAX_READS_PER_BYTE * len(data)
        with _reading("the model's header"):
            self._model = Table.root("Model", data)
            if (version := self._model.number("version", "I")) != _SCHEMA_VERSION:
                raise ParseException(
                    f"the TFLite file has schema version {version}, not {_SCHEMA_VERSION}"
                )
            self.subgraph_count = self._model.length("subgraphs")
            self._buffer_count = self._model.length("buffers")
            codes = self._items(self._model, "operator_codes", "OperatorCode")
            self._codes = list(map(self._operator_code, codes))
        with _reading("a signature"):
            self.signatures = {
                self._text(table.string("signature_key")): Signature(
                    table.number("subgraph_index", "I"),
                    self._ports(table, "inputs"),
                    self._ports(table, "outputs"),
                )
                for table in self._items(self._model, "signature_defs", "SignatureDef")
            }

    def metadata(self) -> dict[str, str | bytes]:
        return read_metadata(self._data.data, self._file)

    def graph(self, index: int) -> Graph:
        with _reading("the list of subgraphs"):
            _check_index(index, self.subgraph_count, "the model", "subgraph")
            table = self._model.item("subgraphs", "SubGraph", index)
        with _reading("a tensor"):
            names: set[str] = set()
            tables = list(self._items(table, "tensors", "Tensor"))
            records = [self._tensor(x, names) for x in tables]
            tensors = tuple(_with_blocks(*pair, records) for pair in zip(records, tables))
        with _reading("an operator"):
            self._limits.check("max_layers", table.length("operators"), "the number of operators")
            operators = tuple(
                self._operator(x, len(tensors)) for x in self._items(table, "operators", "Operator")
            )
        with _reading("the list of inputs and outputs"):
            inputs = self._integers(table.vector("inputs", "<i4"))
            outputs = self._integers(table.vector("outputs", "<i4"))
        for tensor in inputs + outputs:
            _check_index(tensor, len(tensors), "the list of inputs and outputs", "tensor")
        return Graph(tensors, operators, inputs, outputs)

    def _spend(self, byte_count: int) -> None:
        self._allowance -= byte_count
        if self._allowance < 0:
            raise _corrupt("its tables describe far more than it holds")

    def _tables(self, owner: Any, field: str) -> Iterator[Any]:
        count = getattr(owner, f"{field}Length")()
        self._spend(8 * count)
        return map(getattr(owner, field), range(count))

    def _items(self, owner: Table, field: str, kind: str) -> Iterator[Table]:
        self._spend(8 * (count := owner.length(field)))
        return (owner.item(field, kind, index) for index in range(count))

    def _array(self, vector: Array | int) -> Array:
        """Accessors give 0 for a vector that is left out."""
        if isinstance(vector, int):
            return _NOTHING
        self._spend(vector.nbytes)
        return vector.copy()

    def _integers(self, vector: Array | int) -> Shape:
        return tuple(self._array(vector).tolist())

    def _text(self, string: bytes | None) -> str:
        self._spend(len(string or b""))
        return (string or b"").decode(errors="replace")

    def _bytes(self, vector: Array, offset: int, size: int) -> Array:
        """In a file of over 2 GiB, bytes follow the flatbuffer, at an `offset` above 1."""
        return np.frombuffer(self._data, np.uint8, size, offset) if offset > 1 else vector

    def _ports(self, signature: Table, field: str) -> dict[str, int]:
        ports = self._items(signature, field, "TensorMap")
        return {self._text(x.string("name")): x.number("tensor_index", "I") for x in ports}

    def _operator_code(self, table: Table) -> tuple[str, bool]:
        """The operator's name, and whether it is a custom one."""
        code = max(table.number("builtin_code", "i"), table.number("deprecated_builtin_code", "b"))
        if code == schema.BuiltinOperator.CUSTOM:
            return self._text(table.string("custom_code")), True
        return _BUILTINS.get(code, f"BUILTIN_{code}"), False

    def _tensor(self, table: Table, names: set[str]) -> TensorRecord:
        name = self._text(table.string("name")) or f"tensor_{len(names)}"
        while name in names:
            name = f"{name}_{len(names)}"
        names.add(name)
        shape = self._integers(table.vector("shape", "<i4"))
        self._limits.check("max_rank", len(shape), f'the rank of tensor "{name}"')
        signature = self._integers(table.vector("shape_signature", "<i4"))
        quantization, sparsity = (
            table.table("quantization", "Quantization"),
            table.target("sparsity"),
        )
        type_number = table.number("type", "b")
        return TensorRecord(
            name=name,
            type=_TYPES.get(type_number) or f"number {type_number}",
            shape=shape,
            open_axes=tuple(axis for axis, size in enumerate(signature) if size == -1),
            scales=self._array(quantization.vector("scale", "<f4") if quantization else 0),
            zero_points=self._array(
                quantization.vector("zero_point", "<i8") if quantization else 0
            ),
            quantized_axis=quantization.number("quantized_dimension", "i") if quantization else 0,
            is_variable=bool(table.number("is_variable", "B")),
            buffer=self._buffer(table.number("buffer", "I"), name),
            sparsity=self._sparsity(sparsity) if sparsity else None,
            unsupported_feature=_unsupported_feature(table, quantization),
        )

    def _buffer(self, index: int, name: str) -> Tensor | None:
        if index == 0:  # Reserved for tensors without data.
            return None
        _check_index(index, self._buffer_count, f'tensor "{name}"', "buffer")
        if index not in self._buffers:
            with _reading(f'the data of tensor "{name}"'):
                table = self._model.item("buffers", "Buffer", index)
                offset, size = table.number("offset", "Q"), table.number("size", "Q")
                data = self._bytes(table.vector("data", np.uint8), offset, size)
            self._buffers[index] = constant(self._copy(data)) if data.size else None
        return self._buffers[index]

    def _copy(self, part: Array) -> Array:
        """Reading a mapped file again leaves its pages out of this process."""
        self._spend(part.size)
        if self._data.size <= _MAX_COPIED_BYTES:
            return part.copy()
        return read_bytes(self._file, part.ctypes.data - self._data.ctypes.data, part.size)

    def _sparsity(self, position: int) -> Sparsity:
        table = _generated("SparsityParameters", self._contents, position)
        levels = (
            level.DenseSize()
            if level.Format() == schema.DimensionType.DENSE
            else Compression(
                self._index_vector(level.ArraySegmentsType(), level.ArraySegments()),
                self._index_vector(level.ArrayIndicesType(), level.ArrayIndices()),
            )
            for level in self._tables(table, "DimMetadata")
        )
        order, blocked_axes = table.TraversalOrderAsNumpy(), table.BlockMapAsNumpy()
        return Sparsity(self._integers(order), self._integers(blocked_axes), tuple(levels))

    def _index_vector(self, kind: int, table: Any) -> Array:
        if not table or not kind or kind not in _INDEX_VECTORS:
            raise _corrupt("a sparse tensor lacks its indices")
        values = _generated(_INDEX_VECTORS[kind], table.Bytes, table.Pos).ValuesAsNumpy()
        return self._array(values).astype(np.int64)

    def _operator(self, table: Table, tensor_count: int) -> OperatorRecord:
        code = table.number("opcode_index", "I")
        _check_index(code, len(self._codes), "an operator", "operator code")
        name, is_custom = self._codes[code]
        inputs = self._integers(table.vector("inputs", "<i4"))
        outputs = self._integers(table.vector("outputs", "<i4"))
        for index in *(index for index in inputs if index != ABSENT), *outputs:
            _check_index(index, tensor_count, f"operator {name}", "tensor")
        if is_custom:
            offset, size = (
                table.number(f"large_custom_options_{x}", "Q") for x in ("offset", "size")
            )
            data = self._array(self._bytes(table.vector("custom_options", np.uint8), offset, size))
            options = custom_options(data.tobytes())
        else:
            options = self._options(_OPTIONS, table, "builtin_options")
            options |= self._options(_OPTIONS_2, table, "builtin_options_2")
        return OperatorRecord(
            name=name, is_custom=is_custom, inputs=inputs, outputs=outputs, options=options
        )

    def _options(self, class_names: dict[int, str], operator: Table, union: str) -> dict[str, Any]:
        kind, position = operator.number(f"{union}_type", "B"), operator.target(union)
        if not position or not kind or kind not in class_names:
            return {}
        member = _generated(class_names[kind], self._contents, position)
        options = {}
        for field, getter in option_getters(class_names[kind]).items():
            value = getattr(member, getter)()
            if getter.endswith("AsNumpy"):
                value = self._integers(value)
            options[field] = self._text(value) if isinstance(value, bytes) else value
        if class_names[kind] == "FullyConnectedOptions":
            raw = member._tab  # noqa: SLF001 (The schema is too old to have an accessor.)
            options["quant_spec"] = bool(raw.Offset(_QUANT_SPEC_FIELD))
        return options


def _with_blocks(record: TensorRecord, table: Table, others: list[TensorRecord]) -> TensorRecord:
    """Blockwise quantization names other tensors, so it is read once all are known."""
    quantization = (
        table.table("quantization", "Quantization") if record.unsupported_feature else None
    )
    if not quantization or quantization.number("details_type", "B") != _BLOCKWISE:
        return record
    details = quantization.table("details", "Blockwise")
    if not details or details.length("block_shape") or table.number("external_buffer", "I"):
        return record

    def named(field: str) -> TensorRecord:
        index = details.number(field, "i")
        return others[_check_index(index, len(others), f'tensor "{record.name}"', "tensor")]

    zero_points = named("zero_points") if details.number("zero_points", "i") != ABSENT else None
    blocks = Blockwise(details.number("block_size", "i"), named("scales"), zero_points)
    return replace(record, blocks=blocks, unsupported_feature=None)


def _unsupported_feature(tensor: Table, quantization: Table | None) -> str | None:
    if quantization and (details := quantization.number("details_type", "B")):
        return f"{_QUANTIZATION_DETAILS.get(details, 'an unknown kind of')} quantization"
    if tensor.number("external_buffer", "I"):
        return "an external buffer"
    return None
