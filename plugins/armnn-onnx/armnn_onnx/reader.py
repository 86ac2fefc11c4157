"""From protobuf messages to the records of `graph`."""

import importlib.machinery
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from armnn_core import FileFormatException, Limits, ParseException, Tensor
from armnn_core.compiler.parsing import Array, DataFiles, ParseOptions, constant, is_narrow

from .graph import (
    Declared,
    DeclaredContainer,
    DeclaredType,
    Function,
    Graph,
    Narrow,
    Node,
    OnnxFile,
    Reference,
    Unsupported,
)
from .tensors import TensorReader, element_type, strings, text
from .wire import Span, without_tensor_data

_GRAPH = 5
_NESTINGS = {("optional", "sequence"), ("sequence", "map")}


@cache
def _messages() -> Any:
    """The message classes alone: the whole `onnx` package takes several times as long to import."""
    package = importlib.util.find_spec("onnx")
    if package is None:
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    spec = importlib.machinery.PathFinder.find_spec(
        "onnx_ml_pb2", package.submodule_search_locations
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def read_message(file: BinaryIO) -> tuple[Any, dict[bytes, Span]]:
    """The ModelProto without the data of its large tensors, and where that lies in the file."""
    try:
        data, spans = without_tensor_data(file)
        model = _messages().ModelProto.FromString(data)
    except DecodeError:
        raise FileFormatException(
            "the ONNX file is truncated or corrupt: it is not a valid protobuf message"
        ) from None
    if not model.HasField("graph"):
        raise ParseException("the ONNX file has no graph; it may be truncated")
    if not model.opset_import:
        raise ParseException("the ONNX file imports no operator set; it may be truncated")
    return model, spans


def read_file(file: BinaryIO, options: ParseOptions) -> OnnxFile:
    model, spans = read_message(file)
    folder = options.parser_options.get("data_folder")
    path = Path(folder, "model.onnx") if folder else options.path
    data_files = DataFiles(path, options.data_files)
    tensors = TensorReader(options.limits, data_files, file, spans, _supplied(model, options))
    opsets = _opsets(model)
    functions = {
        (_domain(proto), text(proto.name), text(proto.overload)): read_function(
            proto, options.limits, tensors, opsets
        )
        for proto in model.functions
    }
    graph = _Reader(opsets, options.limits, tensors).graph(model.graph)
    metadata = {text(entry.key): text(entry.value) for entry in model.metadata_props}
    return OnnxFile(graph, functions, metadata)


def _supplied(model: Any, options: ParseOptions) -> dict[str, Array]:
    """The files that the caller holds in memory. An initializer that it replaces becomes one."""
    files = dict(options.parser_options.get("files", {}))
    if initializers := options.parser_options.get("initializers"):
        for tensor in (x for graph in graphs_of(model.graph) for x in graph.initializer):
            if tensor.name in initializers:
                location = f"\0{tensor.name}"  # No real file has such a name.
                files[location] = initializers[tensor.name]
                tensor.data_location = tensor.EXTERNAL
                tensor.ClearField("external_data")
                tensor.external_data.add(key="location", value=location)
    return files


def graphs_of(graph: Any) -> Iterator[Any]:
    """A GraphProto or FunctionProto, and the graphs inside its nodes."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def read_function(
    proto: Any, limits: Limits, tensors: TensorReader, opsets: Mapping[str, int]
) -> Function:
    reader = _Reader({**opsets, **_opsets(proto)}, limits, tensors)
    inputs, nodes = _names(proto.input), tuple(map(reader.node, proto.node))
    body = _with_constants(Graph(inputs, _names(proto.output), nodes))
    return Function(body.computing(body.outputs), reader.attributes(proto.attribute_proto))


def _with_constants(graph: Graph) -> Graph:
    """A Constant node's tensor becomes an initializer, which is held once for all programs."""
    constants, nodes = dict(graph.constants), []
    held: dict[int, Tensor | Narrow | Unsupported] = {}  # Equal attributes are one object.
    for node in graph.nodes:
        if node.operator == "Constant" and not node.inputs and len(node.outputs) == 1:
            (name,), value = (
                node.outputs,
                node.attributes.get("value", node.attributes.get("sparse_value")),
            )
            is_new = name and name not in constants and name not in graph.inputs
            if is_new and len(node.attributes) == 1 and isinstance(value, (np.ndarray, Narrow)):
                constants[name] = held[id(value)] = held.get(id(value)) or _held(name, value)
                continue
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), constants=constants)


def _held(name: str, data: Array | Narrow | Unsupported) -> Tensor | Narrow | Unsupported:
    return constant(data, name=name) if isinstance(data, np.ndarray) else data


def _names(fields: Any) -> tuple[str, ...]:
    names = tuple(fields)
    return tuple(map(text, names)) if bytes in map(type, names) else names


def _domain(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else text(proto.domain)


def _opsets(proto: Any) -> dict[str, int]:
    return {_domain(opset): opset.version for opset in proto.opset_import}


def _declared_container(kind: Any, proto: Any) -> DeclaredContainer | Unsupported:
    inner = proto.value_type if kind == "map" else proto.elem_type
    content = _declared_type(inner) if _is_typed(inner) else DeclaredType(np.dtype("f4"), None)
    key = element_type(proto.key_type) if kind == "map" else None
    if isinstance(content, Unsupported):
        return content
    if isinstance(content, DeclaredType) and is_narrow(content.dtype):
        return Unsupported(f"{kind}s of {content.dtype} tensors")
    if isinstance(key, Unsupported):
        return key
    if isinstance(content, DeclaredContainer) and (kind, content.kind) not in _NESTINGS:
        return Unsupported(f"{kind}s of {content.kind}s")
    if isinstance(content, DeclaredType) and kind == "map":  # Its values are single ones.
        content = replace(content, shape=())
    return DeclaredContainer(kind, content, key)


def _declared_type(proto: Any) -> Declared | Unsupported:
    if (field := proto.WhichOneof("value")) != "tensor_type":
        if (kind := field.removesuffix("_type")) in ("sequence", "map", "optional"):
            return _declared_container(kind, getattr(proto, field))
        return Unsupported(f"{kind.replace('_', ' ')} values")
    dtype = element_type(proto.tensor_type.elem_type)
    if isinstance(dtype, Unsupported):
        return dtype
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param)
        for dim in proto.tensor_type.shape.dim
    )
    return DeclaredType(dtype, shape if proto.tensor_type.HasField("shape") else None)


def _is_typed(proto: Any) -> bool:
    kind = proto.WhichOneof("value")
    return bool(proto.tensor_type.elem_type if kind == "tensor_type" else kind)


class _Reader:
    def __init__(self, opsets: Mapping[str, int], limits: Limits, tensors: TensorReader) -> None:
        self._opsets = opsets
        self._limits = limits
        self.tensors = tensors
        self._depth = 0
        # The blocks of a network repeat their attributes and types. These are by their encodings.
        self._attributes: dict[bytes, tuple[str, Any]] = {}
        self._types: dict[bytes, Declared | Unsupported] = {}

    def graph(self, proto: Any) -> Graph:
        constants = {text(x.name): self.tensors.weight(x) for x in proto.initializer}
        constants |= {text(x.values.name): self.tensors.sparse(x) for x in proto.sparse_initializer}
        declared = (*proto.value_info, *proto.output, *proto.input)
        inputs = _names(x.name for x in proto.input)
        graph = Graph(
            tuple(name for name in inputs if name not in constants),
            _names(x.name for x in proto.output),
            tuple(map(self.node, proto.node)),
            {name: _held(name, data) for name, data in constants.items()},
            {text(x.name): self._type(x.type) for x in declared if _is_typed(x.type)},
            tuple(name for name in inputs if name in constants),
        )
        return _with_constants(graph)

    def _type(self, proto: Any) -> Declared | Unsupported:
        if (key := proto.SerializeToString()) not in self._types:
            self._types[key] = _declared_type(proto)
        return self._types[key]

    def node(self, proto: Any) -> Node:
        domain, outputs = _domain(proto), _names(proto.output)
        return Node(
            name=text(proto.name) or next(filter(None, outputs), ""),
            domain=domain,
            type=text(proto.op_type),
            opset=self._opsets.get(domain, 0),
            inputs=_names(proto.input),
            outputs=outputs,
            attributes=self.attributes(proto.attribute, as_arrays=domain == "ai.onnx.ml"),
            overload=text(proto.overload),
        )

    def attributes(self, protos: Any, *, as_arrays: bool = False) -> dict[str, Any]:
        """`as_arrays` is for lists of numbers that are weights, and may have millions of them."""
        found = {}
        for proto in protos:
            key = None if as_arrays or proto.type == _GRAPH else proto.SerializeToString()
            if not (known := key and self._attributes.get(key)):
                known = text(proto.name), self._attribute(proto, as_arrays)
                if key:
                    self._attributes[key] = known
            found[known[0]] = known[1]
        return found

    def _attribute(self, proto: Any, as_arrays: bool) -> Any:
        if proto.ref_attr_name:
            return Reference(text(proto.ref_attr_name))
        if as_arrays and proto.type == proto.FLOATS:
            return np.array(proto.floats, np.float32)
        if as_arrays and proto.type == proto.INTS:
            return np.array(proto.ints, np.int64)
        if proto.type not in _ATTRIBUTES:
            return Unsupported(f'the type of attribute "{text(proto.name)}"')
        return _ATTRIBUTES[proto.type](self, proto)

    def subgraph(self, proto: Any) -> Graph:
        self._depth += 1
        self._limits.check("max_nesting", self._depth, "the nesting of subgraphs")
        graph = self.graph(proto)
        self._depth -= 1
        return graph.computing(graph.outputs)


# By the numbers of AttributeProto.AttributeType.
_ATTRIBUTES: dict[int, Callable[[_Reader, Any], Any]] = {
    1: lambda reader, proto: proto.f,
    2: lambda reader, proto: proto.i,
    3: lambda reader, proto: strings([proto.s])[0],
    4: lambda reader, proto: reader.tensors.weight(proto.t),
    _GRAPH: lambda reader, proto: reader.subgraph(proto.g),
    6: lambda reader, proto: tuple(proto.floats),
    7: lambda reader, proto: tuple(proto.ints),
    8: lambda reader, proto: strings(proto.strings),
    9: lambda reader, proto: tuple(map(reader.tensors.dense, proto.tensors)),
    11: lambda reader, proto: reader.tensors.sparse(proto.sparse_tensor),
    13: lambda reader, proto: _declared_type(proto.tp),
}
