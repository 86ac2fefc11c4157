"""Reads a file into records, and trusts none of its counts, offsets and indices."""

import io
import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from armnn_core import ParseException, Tensor
from armnn_core.compiler.parsing import Array, DataFiles, ParseOptions, Shape, constant, read_bytes

from . import schema
from .metadata import read_metadata
from .options import builtin_options, custom_options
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
from .tables import DAMAGE, Flatbuffer, Table

# The tflite package follows the schema of TensorFlow 2.18. What came later is known here by its
# number, only so that it can be refused by name.
_TYPES = schema.names("TensorType") | dict(
    enumerate(["INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2"], start=19)
)
_BUILTINS = schema.names("BuiltinOperator") | dict(
    enumerate(["STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE"], start=207)
)
_OPTIONS = {"options": schema.names("BuiltinOptions"), "options_2": schema.names("BuiltinOptions2")}
_SCHEMA_VERSION = 3
# A larger file is mapped while its tables are read, so that its weights are never in memory twice.
_MAX_COPIED_BYTES = 2**24


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except ParseException:
        raise
    except DAMAGE:
        raise ParseException(
            f"the TFLite file is truncated or corrupt: {what} lies outside it"
        ) from None


def _corrupt(problem: str) -> ParseException:
    return ParseException(f"the TFLite file is corrupt: {problem}")


def _check_index(index: int, count: int, owner: str, kind: str) -> int:
    if not 0 <= index < count:
        raise _corrupt(f"{owner} refers to {kind} {index}, but there are {count}")
    return index


def _contents(file: BinaryIO) -> bytes | mmap.mmap:
    if file.seek(0, io.SEEK_END) > _MAX_COPIED_BYTES:
        with suppress(OSError):  # Bytes, and some file systems, cannot be mapped.
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    return file.read()


class ModelFile:
    """The flatbuffer of a model. The records that it gives do not refer to the file."""

    def __init__(self, file: BinaryIO, options: ParseOptions) -> None:
        data = _contents(file)
        if data[4:8] != b"TFL3":
            raise ParseException('this is not a TFLite file: it lacks the identifier "TFL3"')
        self._file, self._data = file, np.frombuffer(data, np.uint8)
        self._buffers: dict[int, Tensor | None] = {}
        self._limits, self._data_files = options.limits, DataFiles(options.path, options.data_files)
        self._external_data: dict[int, Tensor] = {}
        with _reading("the model's header"):
            self._model = Flatbuffer(data, schema.TABLES).read("Model")
            if (version := self._model["version"]) != _SCHEMA_VERSION:
                raise ParseException(
                    f"the TFLite file has schema version {version}, not {_SCHEMA_VERSION}"
                )
            self.subgraph_count = len(self._model["subgraphs"])
            self._buffer_tables = self._model["buffers"]
            self._external_tables = {x["id"]: x for x in self._model["external_buffers"]}
            self._codes = list(map(_operator_code, self._model["operator_codes"]))
        with _reading("a signature"):
            self.signatures = {
                x["signature_key"]: Signature(
                    x["subgraph_index"], _ports(x["inputs"]), _ports(x["outputs"])
                )
                for x in self._model["signature_defs"]
            }

    def metadata(self) -> dict[str, str | bytes]:
        return read_metadata(self._data.data, self._file)

    def graph(self, index: int) -> Graph:
        with _reading("the list of subgraphs"):
            _check_index(index, self.subgraph_count, "the model", "subgraph")
            table = self._model["subgraphs"][index]
        with _reading("a tensor"):
            names: set[str] = set()
            tables = list(table["tensors"])
            records = [self._tensor(x, names) for x in tables]
            tensors = tuple(_with_blocks(*pair, records) for pair in zip(records, tables))
        with _reading("an operator"):
            self._limits.check("max_layers", len(table["operators"]), "the number of operators")
            operators = tuple(self._operator(x, len(tensors)) for x in table["operators"])
        with _reading("the list of inputs and outputs"):
            inputs, outputs = _integers(table["inputs"]), _integers(table["outputs"])
        for tensor in inputs + outputs:
            _check_index(tensor, len(tensors), "the list of inputs and outputs", "tensor")
        return Graph(tensors, operators, inputs, outputs)

    def _tensor(self, table: Table, names: set[str]) -> TensorRecord:
        name = (stored_name := table["name"]) or f"tensor_{len(names)}"
        while name in names:
            name = f"{name}_{len(names)}"
        names.add(name)
        shape = _integers(table["shape"])
        self._limits.check("max_rank", len(shape), f'the rank of tensor "{name}"')
        signature, quantization = _integers(table["shape_signature"]), table["quantization"]
        return TensorRecord(
            name=name,
            stored_name=stored_name,
            type=_TYPES.get(table["type"]) or f"number {table['type']}",
            shape=shape,
            open_axes=tuple(axis for axis, size in enumerate(signature) if size == -1),
            scales=np.array(quantization["scale"] if quantization else (), np.float32),
            zero_points=np.array(quantization["zero_point"] if quantization else (), np.int64),
            quantized_axis=quantization["quantized_dimension"] if quantization else 0,
            is_variable=bool(table["is_variable"]),
            buffer=self._external(table["external_buffer"], name)
            or self._buffer(table["buffer"], name),
            sparsity=table["sparsity"] and _sparsity(table["sparsity"]),
            unsupported_feature=_unsupported_feature(quantization),
        )

    def _buffer(self, index: int, name: str) -> Tensor | None:
        if index == 0:  # Reserved for tensors without data.
            return None
        _check_index(index, len(self._buffer_tables), f'tensor "{name}"', "buffer")
        if index not in self._buffers:
            with _reading(f'the data of tensor "{name}"'):
                table = self._buffer_tables[index]
                data = table.source.payload(table["data"], table["offset"], table["size"])
            self._buffers[index] = constant(self._copy(data)) if data.size else None
        return self._buffers[index]

    def _external(self, id: int, name: str) -> Tensor | None:
        """The bytes of a buffer in another file, which is named by the buffer's group."""
        if id and id not in self._external_data:
            if not (table := self._external_tables.get(id)):
                raise _corrupt(f'tensor "{name}" is in external buffer {id}, which is not listed')
            if table["packing"] not in ("", "unpacked"):
                raise ParseException(
                    f'tensor "{name}" is packed as "{table["packing"]}", which is not supported'
                )
            groups = self._model["external_buffer_groups"]
            group = groups[_check_index(table["group"], len(groups), f'"{name}"', "buffer group")]
            data = self._data_files.read(name, group["name"], table["offset"], table["length"])
            self._external_data[id] = constant(data)
        return self._external_data.get(id)

    def _copy(self, part: Array) -> Array:
        """Reading a mapped file again leaves its pages out of this process."""
        if self._data.size <= _MAX_COPIED_BYTES:
            return part.copy()
        return read_bytes(self._file, part.ctypes.data - self._data.ctypes.data, part.size)

    def _operator(self, table: Table, tensor_count: int) -> OperatorRecord:
        code = _check_index(table["opcode_index"], len(self._codes), "an operator", "operator code")
        name, is_custom = self._codes[code]
        inputs, outputs = _integers(table["inputs"]), _integers(table["outputs"])
        for index in *(index for index in inputs if index != ABSENT), *outputs:
            _check_index(index, tensor_count, f"operator {name}", "tensor")
        options: dict[str, Any] = {}
        stated: tuple[str, ...] = ()
        if is_custom:
            place = table["large_custom_options_offset"], table["large_custom_options_size"]
            options = custom_options(
                table.source.payload(table["custom_options"], *place).tobytes()
            )
        for union, class_names in () if is_custom else _OPTIONS.items():
            if (
                (kind := table[f"{union}_type"])
                and kind in class_names
                and (fields := table[union])
            ):
                options, stated = builtin_options(class_names[kind], fields)
        return OperatorRecord(
            name=name,
            is_custom=is_custom,
            inputs=inputs,
            outputs=outputs,
            options=options,
            stated=stated,
        )


def _integers(vector: Array) -> Shape:
    return tuple(vector.tolist())


def _ports(tables: list[Table]) -> dict[str, int]:
    return {x["name"]: x["tensor_index"] for x in tables}


def _operator_code(table: Table) -> tuple[str, bool]:
    """The operator's name, and whether it is a custom one."""
    code = max(table["builtin_code"], table["deprecated_builtin_code"])
    name = _BUILTINS.get(code, f"BUILTIN_{code}")
    return (table["custom_code"], True) if name == "CUSTOM" else (name, False)


def _sparsity(table: Table) -> Sparsity:
    def indices(vector: Table | None) -> Array:
        if not vector or "values" not in vector.present:
            raise _corrupt("a sparse tensor lacks its indices")
        return vector["values"].astype(np.int64)

    levels = tuple(
        Compression(indices(x["segments"]), indices(x["indices"]))
        if x["is_compressed"]
        else x["dense_size"]
        for x in table["levels"]
    )
    return Sparsity(_integers(table["traversal_order"]), _integers(table["block_map"]), levels)


def _with_blocks(record: TensorRecord, table: Table, others: list[TensorRecord]) -> TensorRecord:
    """Blockwise quantization names other tensors, so it is read once all are known."""
    if record.unsupported_feature != "this form of blockwise quantization":
        return record
    details = table["quantization"]["details"]
    if not details or details["block_shape"].size:
        return record

    def named(field: str) -> TensorRecord:
        return others[_check_index(details[field], len(others), f'"{record.name}"', "tensor")]

    # A writer that has no zero points gives -1, or leaves the field at its default, which is 0.
    zero_points = named("zero_points") if details["zero_points"] not in (ABSENT, 0) else None
    blocks = Blockwise(details["block_size"], named("scales"), zero_points)
    return replace(record, blocks=blocks, unsupported_feature=None)


def _unsupported_feature(quantization: Table | None) -> str | None:
    if quantization and (kind := quantization["details_type"]) != "NONE":
        return f"this form of {kind} quantization"
    return None
