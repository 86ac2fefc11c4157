"""All that needs the model's file itself. A session that starts from the store never imports it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from armnn_onnx.protocol import graphs_of, read_message, text

from ..files import Array, File, opened
from . import errors
from .description import Description, FreeDimensions, ModelMetadata, NodeArg
from .element_types import element_name, type_name

_NO_VERSION = 2**63 - 1
_FIRST_IR_WITH_DEFAULTS = 4
_RANDOM = ("Bernoulli", "Multinomial", "Random")


def describe(file: File, sizes: FreeDimensions) -> Description:
    model = _read(file)
    _fix_sizes(model.graph, sizes)
    graph, constants = model.graph, _constants(model.graph)
    graphs = list(graphs_of(graph))
    bodies = [y for x in model.functions for y in graphs_of(x)]
    nodes = [node for x in graphs + bodies for node in x.node]
    read = {name for node in nodes for name in node.input}
    read |= {output.name for x in graphs for output in x.output}
    overridable = constants if model.ir_version >= _FIRST_IR_WITH_DEFAULTS else ()
    outputs, skeleton = list(map(_argument, graph.output)), b""
    if not all(_is_complete(x.type) for x in graph.output):
        skeleton = model.SerializeToString()
    if not all(x.type for x in outputs):
        outputs, skeleton = list(inferred_outputs(skeleton)), b""
    return Description(
        inputs=[_argument(x) for x in graph.input if x.name not in constants],
        overridable_initializers=[_argument(x) for x in graph.input if x.name in overridable],
        outputs=outputs,
        skeleton=skeleton,
        metadata=ModelMetadata(
            producer_name=text(model.producer_name),
            graph_name=text(graph.name),
            domain=text(model.domain),
            description=text(model.doc_string),
            graph_description=text(graph.doc_string),
            version=model.model_version if model.HasField("model_version") else _NO_VERSION,
            properties={text(x.key): text(x.value) for x in model.metadata_props},
        ),
        unread_inputs=frozenset(text(x.name) for x in graph.input if x.name not in read),
        unseeded_operators=frozenset(text(x.op_type) for x in nodes if _is_unseeded(x)),
    )


def input_shapes(file: File, sizes: FreeDimensions) -> dict[str, list[int | None]]:
    """The shapes of the inputs that `sizes` change."""
    graph = _read(file).graph
    before, constants = [_argument(x).shape for x in graph.input], _constants(graph)
    _fix_sizes(graph, sizes)
    return {
        new.name: [size if isinstance(size, int) else None for size in new.shape]
        for old, new in zip(before, map(_argument, graph.input))
        if new.shape != old and new.name not in constants
    }


def check_initializers(
    file: File, added: Mapping[str, Array], external: Mapping[str, Array]
) -> None:
    """Each must have the type and shape of the one that it replaces."""
    graph = _read(file).graph
    if unknown := external.keys() - {x.name for x in graph.initializer if x.data_location}:
        raise errors.Fail(f'the model has no initializer "{min(unknown)}" with external data')
    for tensor in (x for inner in graphs_of(graph) for x in inner.initializer):
        if (array := added.get(tensor.name, external.get(tensor.name))) is not None:
            given = type_name(array.dtype), list(array.shape)
            stated = _tensor(tensor.data_type), list(tensor.dims)
            if given != stated:
                raise errors.Fail(f'initializer "{tensor.name}" is {stated}, not {given}')


def save(
    file: File,
    target: Path,
    sizes: FreeDimensions,
    supplied: Mapping[str, Any],
    data_file: str,
    least_external_bytes: int,
) -> None:
    """Write the model as it runs, with the weights that the parser's options `supplied`."""
    import onnx
    from onnx import external_data_helper as external

    with opened(file) as source:
        model = onnx.load_model_from_string(source.read())
    _fix_sizes(model.graph, sizes)
    initializers, files = supplied.get("initializers", {}), supplied.get("files", {})
    for tensor in (x for graph in graphs_of(model.graph) for x in graph.initializer):
        data = initializers.get(tensor.name)
        if data is None and (place := external.ExternalDataInfo(tensor)).location in files:
            data = files[place.location][place.offset :][: place.length]
        if data is not None:
            kept = {"name": tensor.name, "data_type": tensor.data_type, "dims": list(tensor.dims)}
            tensor.CopyFrom(onnx.TensorProto(**kept, raw_data=data.tobytes()))
    folder = supplied.get("data_folder") or ("" if isinstance(file, bytes) else file.parent)
    external.load_external_data_for_model(model, os.fspath(folder))
    if data_file:
        (target.parent / data_file).unlink(missing_ok=True)  # ONNX would append to it.
    onnx.save_model(
        model,
        target,
        "protobuf",
        save_as_external_data=bool(data_file),
        location=data_file,
        size_threshold=least_external_bytes,
    )


def _read(file: File) -> Any:
    with opened(file) as source:
        return read_message(source)[0]


def _constants(graph: Any) -> set[str]:
    return {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}


def _is_unseeded(node: Any) -> bool:
    may_train = node.op_type == "Dropout" and any(node.input[2:])
    is_random = may_train or text(node.op_type).startswith(_RANDOM)
    return is_random and all(attribute.name != "seed" for attribute in node.attribute)


def _fix_sizes(graph: Any, sizes: FreeDimensions) -> None:
    for port in graph.input:
        for axis in port.type.tensor_type.shape.dim:
            size = sizes.by_denotation.get(axis.denotation.lower())
            size = sizes.by_name.get(axis.dim_param) if size is None else size
            if size is None:
                continue
            if isinstance(stated := _size(axis), int) and stated != size:
                raise errors.InvalidArgument(
                    f'"{axis.denotation}" is {stated} in input "{port.name}", and cannot be {size}'
                )
            axis.dim_value = size


def inferred_outputs(skeleton: bytes) -> Iterator[NodeArg]:
    """ONNX Runtime completes what the file declares with ONNX's shape inference."""
    from onnx import ModelProto, checker, shape_inference

    graph = (model := ModelProto.FromString(skeleton)).graph
    declared = list(map(_argument, graph.output))
    names = {
        n for x in (*graph.input, *graph.value_info, *graph.output) for n in _argument(x).shape
    }
    # Inference takes an output's declaration for all that is known, even if it is also an input.
    sources = _constants(graph) | {x.name for x in graph.input}
    computed = {x.name: x for x in graph.output if x.name not in sources}
    graph.ClearField("output")
    graph.output.extend(computed.values())
    with suppress(shape_inference.InferenceError, checker.ValidationError):
        graph = shape_inference.infer_shapes(model.SerializeToString()).graph
    known = {x.name: NodeArg(x.name, _tensor(x.data_type), list(x.dims)) for x in graph.initializer}
    known |= {x.name: x for x in map(_argument, (*graph.input, *graph.output))}
    for x in (known.get(output.name, output) for output in declared):
        shape = [None if isinstance(n, str) and n not in names else n for n in x.shape]
        yield NodeArg(x.name, x.type, shape)  # Inference makes up names, such as "unk__0".


def _is_complete(proto: Any) -> bool:
    tensor = proto.tensor_type
    sizes = map(_size, tensor.shape.dim)
    return tensor.elem_type and tensor.HasField("shape") and all(isinstance(n, int) for n in sizes)


def _argument(port: Any) -> NodeArg:
    proto = port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type
    return NodeArg(text(port.name), _type(port.type), list(map(_size, proto.tensor_type.shape.dim)))


def _size(axis: Any) -> int | str | None:
    is_fixed = axis.HasField("dim_value") and axis.dim_value >= 0
    return axis.dim_value if is_fixed else text(axis.dim_param) or None


def _type(proto: Any) -> str:
    match proto.WhichOneof("value"):
        case "tensor_type" if proto.tensor_type.elem_type:
            return _tensor(proto.tensor_type.elem_type)
        case "sequence_type":
            return f"seq({_type(proto.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_type(proto.optional_type.elem_type)})"
        case "map_type":
            return (
                f"map({element_name(proto.map_type.key_type)},{_type(proto.map_type.value_type)})"
            )
    return ""


def _tensor(element_type: int) -> str:
    return f"tensor({element_name(element_type)})"
