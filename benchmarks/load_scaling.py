"""How load time grows from 1,000 layers to 10,000, for an ONNX chain of residual blocks."""

import gc
import statistics
import timeit

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import armnn_core as armnn

SIZES = 1000, 10_000


def residual_blocks(layer_count):
    nodes, weights = [], []
    random = np.random.default_rng(0)
    for i in range(layer_count // 4):
        weights.append(numpy_helper.from_array(random.random((8, 8), np.float32), f"w{i}"))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
            helper.make_node("Relu", [f"product{i}"], [f"active{i}"]),
            helper.make_node("Add", [f"active{i}", f"x{i}"], [f"sum{i}"]),
            helper.make_node("Softmax", [f"sum{i}"], [f"x{i + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, (4, 8)) for i in (0, len(weights))
    )
    graph = helper.make_graph(nodes, "blocks", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def seconds_to_load(data, runtime, backend):
    def load():
        armnn.load(data, runtime=runtime, backends=backend).close()

    return statistics.median(timeit.repeat(load, gc.enable, number=1, repeat=3))


def main():
    models = [residual_blocks(size) for size in SIZES]
    with armnn.Runtime() as runtime:
        for backend in runtime.device_spec.supported_backends:
            small, large = (seconds_to_load(data, runtime, backend) for data in models)
            print(f"{backend}: {small:.2f} s and {large:.2f} s, {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
