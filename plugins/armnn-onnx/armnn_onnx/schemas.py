"""What the `onnx` package knows of operators: their versions, and the bodies that some have.

That package is slow to import, so this module is imported only where a model needs it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx

from armnn_core import Limits, ParseException, TensorInfo, UnsupportedOperatorException
from armnn_core.backend import sizes

from .graph import Function, Graph, Node
from .reader import read_function
from .tensors import TensorReader, text

# Its body needs attributes that are graphs.
_NOT_EXPANDED = frozenset({"FlexAttention"})


def _schema(node: Node, opset: int) -> Any:
    if 0 < opset < 2**31 and onnx.defs.has(node.type, opset, node.domain):
        return onnx.defs.get_schema(node.type, opset, node.domain)
    return None


def _has_body(schema: Any) -> bool:
    defined = schema.has_function or schema.has_context_dependent_function
    return defined and schema.name not in _NOT_EXPANDED


def operators_with_bodies() -> list[str]:
    """The standard operators that can be served by expanding their definition."""
    return sorted(schema.name for schema in onnx.defs.get_all_schemas() if _has_body(schema))


def has_body(node: Node) -> bool:
    schema = _schema(node, node.opset)
    return schema is not None and _has_body(schema)


def is_unchanged_until(node: Node, opset: int) -> bool:
    """Whether the operator means in the node's own opset what it means in `opset`."""
    own, later = _schema(node, node.opset), _schema(node, opset)
    return own is not None and own.since_version == later.since_version


def body_of(node: Node, inputs: Sequence[TensorInfo | None], limits: Limits) -> Function:
    """The standard's definition of `node`, which may depend on its attributes and input types."""
    if not has_body(node):  # Another operator's body may use it.
        raise UnsupportedOperatorException(
            f'"{node.name}" needs {node.operator}, which is not supported'
        )
    schema = _schema(node, node.opset)
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise ParseException(f"{node} cannot have {len(inputs)} inputs")
    fixed, dependent = (
        schema.function_opset_versions,
        schema.context_dependent_function_opset_versions,
    )
    versions = [*fixed, *dependent]
    version = max((v for v in versions if v <= node.opset), default=min(versions))
    if version in fixed:
        serialized = schema.get_function_with_opset_version(version)
    else:
        types = [_type_proto(info).SerializeToString() for info in inputs]
        call = _node_proto(node, schema).SerializeToString()
        try:
            serialized = schema.get_context_dependent_function_with_opset_version(
                version, call, types
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ParseException(f"{node}: {error}") from None
    proto = onnx.FunctionProto.FromString(serialized)
    if not proto.node:
        raise ParseException(f"{node} has no definition for its attributes and input types")
    function = read_function(proto, limits, TensorReader(limits), {node.domain: version})
    defaults = {
        name: _plain(onnx.helper.get_attribute_value(attribute.default_value))
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }
    return replace(function, defaults=defaults)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return text(value) if isinstance(value, bytes) else value


def _type_proto(info: TensorInfo | None) -> Any:
    if info is None:
        return onnx.TypeProto()
    element_type = onnx.helper.np_dtype_to_tensor_dtype(info.dtype)
    shape = [None if sizes.is_open(size) else size for size in info.shape]
    return onnx.helper.make_tensor_type_proto(element_type, shape)


def _node_proto(node: Node, schema: Any) -> Any:
    proto = onnx.helper.make_node(node.type, node.inputs, node.outputs, domain=node.domain)
    for name, value in node.attributes.items():
        if name not in schema.attributes or isinstance(value, Graph):
            raise ParseException(f'{node} does not take the attribute "{name}"')
        kind = int(schema.attributes[name].type)
        try:
            proto.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind))
        except (TypeError, ValueError):
            raise ParseException(f'{node}: attribute "{name}" has the wrong type') from None
    return proto
