"""CpuAcc beside LiteRT and ONNX Runtime on this machine, as one table to send us.

    python benchmarks/board.py [MODEL or FOLDER ...]

It needs no model files: it writes MobileNetV1 and a stack of 3x3 convolutions, with random weights,
as float and 8-bit TFLite models and as float ONNX models. Models of your own are added to these.
"""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from contenders import ROOT
from onnx import helper, numpy_helper

from armnn_neon.runtime.cores import thread_count

sys.path.append(str(ROOT))
from tests.support.litert import Operator, computed, constant, fed, options, write_model

SIZE = 224
RELU = 1  # In TFLite's schema.
ACTIVATION_SCALE, INPUT_SCALE = 4 / 255, 1 / 128


class Convolution(NamedTuple):
    """With SAME padding and a ReLU. It is depthwise if it has no `columns` of its own."""

    taps: int
    stride: int
    columns: int | None = None


def separable(*blocks: tuple[int, int]) -> list[Convolution]:
    pairs = ((Convolution(3, stride), Convolution(1, 1, columns)) for stride, columns in blocks)
    return [convolution for pair in pairs for convolution in pair]


NETWORKS = {
    "mobilenet_v1": [
        Convolution(3, 2, 32),
        *separable((1, 64), (2, 128), (1, 128), (2, 256), (1, 256), (2, 512)),
        *separable(*[(1, 512)] * 5, (2, 1024), (1, 1024)),
    ],
    "convolutions_3x3": [
        Convolution(3, 2, 32),
        *(Convolution(3, stride, columns) for columns in (64, 128, 256) for stride in (2, 1, 1)),
    ],
}


def with_weights(network: list[Convolution]) -> Iterator[tuple[Convolution, np.ndarray]]:
    """Weights are [column, row of taps, tap, channel], and keep the size of the activations."""
    random, channels = np.random.default_rng(0), 3
    for layer in network:
        depth, channels = (channels, layer.columns) if layer.columns else (1, channels)
        weights = random.standard_normal((channels, layer.taps, layer.taps, depth), np.float32)
        yield layer, weights * (2 / weights[0].size) ** 0.5


def tflite_model(network: list[Convolution], *, quantized: bool) -> bytes:
    shape, operators = (1, SIZE, SIZE, 3), []
    x = fed(np.zeros(shape), *((np.int8, INPUT_SCALE) if quantized else (np.float32,)))
    for layer, values in with_weights(network):
        columns, size = len(values), x.shape[1] // layer.stride
        values = values if layer.columns else values.transpose(3, 1, 2, 0)
        weights, bias = constant(values), constant(np.zeros(columns, np.float32))
        y = computed(shape=(1, size, size, columns))
        if quantized:
            scale = np.abs(values).max() / 127
            weights = constant(np.rint(values / scale), np.int8, scale)
            bias = constant(np.zeros(columns), np.int32, x.scale * scale)
            y = computed(np.int8, ACTIVATION_SCALE, -128, shape=y.shape)
        fields = {"strideH": layer.stride, "strideW": layer.stride, "fusedActivationFunction": RELU}
        name, table = "CONV_2D", options("Conv2D", **fields)
        if not layer.columns:
            name, table = (
                "DEPTHWISE_CONV_2D",
                options("DepthwiseConv2D", depthMultiplier=1, **fields),
            )
        operators.append(Operator(name, [x, weights, bias], [y], table))
        x = y
    return write_model(*operators)[0]


def onnx_model(network: list[Convolution]) -> bytes:
    nodes, constants = [], []
    for i, (layer, values) in enumerate(with_weights(network)):
        constants.append(numpy_helper.from_array(values.transpose(0, 3, 1, 2), f"w{i}"))
        window = {"strides": [layer.stride] * 2, "pads": [layer.taps // 2] * 4}
        group = 1 if layer.columns else len(values)
        nodes.append(helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"y{i}"], group=group, **window))
        nodes.append(helper.make_node("Relu", [f"y{i}"], [f"x{i + 1}"]))
    x = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, (1, 3, SIZE, SIZE))
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "board", [x], [y], constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def main() -> int:
    name = Path("/proc/device-tree/model")
    board = name.read_text().rstrip("\0") if name.exists() else platform.machine()
    with tempfile.TemporaryDirectory() as folder:
        for label, network in NETWORKS.items():
            Path(folder, f"{label}_float.onnx").write_bytes(onnx_model(network))
            for kind, quantized in ("float", False), ("int8", True):
                model = tflite_model(network, quantized=quantized)
                Path(folder, f"{label}_{kind}.tflite").write_bytes(model)
        threads = map(str, sorted({1, thread_count(None)}))
        command = [sys.executable, ROOT / "benchmarks" / "cpu.py", folder, *sys.argv[1:]]
        status = subprocess.call([*command, "--no-openvino", "--threads", *threads])
    print(f"On {board}, {platform.platform()}, Python {platform.python_version()}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
