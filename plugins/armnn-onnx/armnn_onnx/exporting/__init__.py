"""From layers to an ONNX model."""

import onnx
from onnx import helper

from armnn_core import Network, Tensor, UnsupportedOperatorException
from armnn_core.backend import Layer, Subgraph, rewrite, sizes

from . import elementwise, movement, products, statistics
from .writer import Inexpressible, Rule, Writer

OPSET, IR_VERSION = 21, 10

_RULES: dict[str, Rule] = elementwise.RULES | movement.RULES | products.RULES | statistics.RULES
_REASONS = {
    "Debug": "it calls Python",
    "DetectionPostProcess": "ONNX has no operator that picks the same boxes",
    "Random": "ONNX's generators take no key, and draw other numbers",
    "StandIn": "its operator is unknown",
    "Unique": "ONNX does not say where NaNs go",
}


def model_of(graph: Network | Subgraph) -> onnx.ModelProto:
    if isinstance(graph, Network):
        inputs = graph.inputs | {name: x.tensor for name, x in graph.states.items()}
        outputs = graph.outputs | {f"next {name}": x.update for name, x in graph.states.items()}
    else:
        inputs = {f"input{index}": x for index, x in enumerate(graph.inputs)}
        outputs = {f"output{index}": x for index, x in enumerate(graph.outputs)}
    if any(sizes.is_open(*x.shape) for x in (*inputs.values(), *outputs.values())):
        raise UnsupportedOperatorException("a graph with open sizes cannot be exported")
    if both := [name for name, x in outputs.items() if inputs.get(name, x) is not x]:
        raise UnsupportedOperatorException(f'ONNX cannot name an input and an output "{both[0]}"')
    writer = Writer(inputs, reserved=outputs)
    for layer in graph.layers:
        try:
            _write(writer, layer)
        except Inexpressible as error:
            raise UnsupportedOperatorException(f"{layer} cannot be exported: {error}") from None
    writer.name_outputs({name: x for name, x in outputs.items() if name not in inputs})
    ports = ([_port(*port) for port in x.items()] for x in (inputs, outputs))
    return helper.make_model(
        helper.make_graph(writer.nodes, "armnn", next(ports), next(ports), writer.initializers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="armnn",
    )


def _write(writer: Writer, layer: Layer) -> None:
    if any(sizes.is_open(*x.shape) for x in layer.outputs) or hasattr(layer.descriptor, "bodies"):
        raise Inexpressible("branches, loops and open sizes are left to the core")
    if not any(x.info.size for x in layer.outputs) and layer.type not in _REASONS:
        writer.define_empty(layer.outputs)
    elif rule := _RULES.get(layer.type):
        writer.define(layer.outputs, rule(writer, layer))
    elif (parts := rewrite(layer)) is not None:
        for part in parts:
            _write(writer, part)
    else:
        raise Inexpressible(_REASONS.get(layer.type, "it cannot be spelled out in simpler layers"))


def _port(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(name, element_type, tensor.shape)
