"""A backend for an operator that the parsers do not know.

Such an operator becomes a StandIn layer, which carries its name and attributes. This script writes
an ONNX model with the Snake activation, `x + sin(alpha * x) ** 2 / alpha`, and runs it.
"""

import numpy as np
from onnx import TensorProto, helper

import armnn_core as armnn
from armnn_core.backend import Array, FunctionBackend, Layer, LayerSupportBase, Support

OPERATOR = "com.example.Snake"


class SnakeSupport(LayerSupportBase):
    def is_stand_in_supported(self, layer: Layer) -> Support:
        if layer.descriptor.operator != OPERATOR:
            return Support.no(f"it only knows {OPERATOR}")
        # The core cannot validate an operator that it does not know, so the backend does.
        types = [tensor.info for tensor in layer.inputs + layer.outputs]
        if types != [armnn.TensorInfo(layer.output.shape, np.float32)] * 2:
            return Support.no("Snake maps one float32 tensor to another of the same shape")
        return Support.yes()


def snake(layer: Layer, x: Array) -> Array:
    alpha = float(layer.descriptor.attributes.get("alpha", 1))
    return x + np.sin(alpha * x) ** 2 / alpha


def make_backend() -> FunctionBackend:
    return FunctionBackend("Snake", {"StandIn": snake}, layer_support=SnakeSupport())


def make_model() -> bytes:
    """Snake and then Relu. The file must declare the type of an unknown operator's output."""
    x, wavy, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [5]) for name in "xwy")
    nodes = [
        helper.make_node("Snake", ["x"], ["w"], "snake", domain="com.example", alpha=2.0),
        helper.make_node("Relu", ["w"], ["y"], "relu"),
    ]
    graph = helper.make_graph(nodes, "example", [x], [y], value_info=[wavy])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    return helper.make_model(graph, opset_imports=opsets).SerializeToString()


def main() -> None:
    armnn.BackendRegistry.instance().register("Snake", make_backend)
    with armnn.load(make_model(), backends=["Snake", "CpuRef"]) as model:
        for place in model.placement:
            print(place.name, "runs on", place.backend)
        print(*model.run(np.linspace(-1, 1, 5))["y"])


if __name__ == "__main__":
    main()
