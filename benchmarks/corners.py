"""Small models of the kinds that are hardest for CpuAcc, beside each peer that runs them.

    python benchmarks/corners.py [--only PATTERN] [--threads 1] [--kernels general]

Times are those of a whole Python call: the medians of rounds in which the runtimes take turns.
"""

import argparse
import importlib.util
import itertools
import re
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from contenders import MODELS, OWN_RUNTIMES, ROOT, Arrays, Run, openvino, sample_input

import armnn_core as armnn

sys.path.append(str(ROOT))
from tests.support import litert

_ROUNDS, _ROUND_SECONDS = 15, 0.004
_RANDOM = np.random.default_rng(0)

Case = tuple[Path | bytes, Arrays]


def noise(*shape: int) -> np.ndarray:
    return _RANDOM.standard_normal(shape, np.float32)


class Graph:
    """An ONNX model. Its inputs have fixed shapes, but for the axes that are `open_axes`."""

    def __init__(self) -> None:
        self.graph, self.inputs = onnx.GraphProto(name="case"), []

    def input(self, *shape: int, open_axes: tuple[int, ...] = ()) -> str:
        name = f"x{len(self.inputs)}"
        declared = [f"size{i}" if i in open_axes else size for i, size in enumerate(shape)]
        self.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, declared))
        self.inputs.append(noise(*shape))
        return name

    def add(self, operator: str, *inputs: str | np.ndarray, results: int = 1, **attributes) -> str:
        """Gives the name of the last result."""
        number = len(self.graph.node)
        names = [x if isinstance(x, str) else f"w{number}_{i}" for i, x in enumerate(inputs)]
        constants = (pair for pair in zip(inputs, names) if not isinstance(pair[0], str))
        self.graph.initializer.extend(onnx.numpy_helper.from_array(*pair) for pair in constants)
        outputs = [f"y{number}_{i}" for i in range(results)]
        self.graph.node.append(onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs[-1]

    def conv(self, x: str, inputs: int, outputs: int, *taps: int, **attributes) -> str:
        weights = noise(outputs, inputs, *taps) / np.float32(np.sqrt(inputs * np.prod(taps) / 2))
        pads = [size // 2 for size in taps] * 2
        return self.add(
            "Relu", self.add("Conv", x, weights, noise(outputs), pads=pads, **attributes)
        )

    def case(self, *outputs: str) -> Case:
        self.graph.output.extend(onnx.helper.make_tensor_value_info(x, 1, None) for x in outputs)
        opsets = [onnx.helper.make_opsetid("", 19)]
        model = onnx.helper.make_model(self.graph, opset_imports=opsets, ir_version=9)
        return model.SerializeToString(), self.inputs


def from_file(name: str) -> Case:
    with armnn.load(path := MODELS / name, backends=["CpuRef"], cache=False) as model:
        return path, [sample_input(name, info, 1) for name, info in model.inputs.items()]


def dynamic_range(rows: int, depth: int, columns: int) -> Case:
    levels = _RANDOM.integers(-127, 128, (columns, depth), np.int8)
    weights = litert.constant(levels, None, abs(noise(columns)) / 999 + 1e-4)
    inputs = [litert.fed(noise(rows, depth)), weights, litert.constant(noise(columns))]
    settings = litert.options("FullyConnected", asymmetricQuantizeInputs=True)
    result = litert.computed(shape=(rows, columns))
    return litert.write_model(litert.Operator("FULLY_CONNECTED", inputs, [result], settings))


def recurrent_step(operator: str, size: int) -> Case:
    graph, gates = Graph(), 4 if operator == "LSTM" else 3
    x, *state = (graph.input(1, 1, size) for _ in range(gates - 1))
    weights = [noise(1, gates * size, size) / 8 for _ in "wr"] + [noise(1, 2 * gates * size)]
    graph.add(operator, x, *weights, "", *state, results=gates - 1, hidden_size=size)
    return graph.case(*graph.graph.node[0].output[1:])


def small_cnn(side: int) -> Case:
    graph = Graph()
    x = graph.input(1, 3, side, side, open_axes=(0, 2, 3))
    for inputs, outputs in (3, 8), (8, 16), (16, 32):
        x = graph.conv(x, inputs, outputs, 3, 3)
        x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    return graph.case(graph.add("Softmax", graph.add("Gemm", x, noise(32, 10), noise(10))))


def inception(channels: int, side: int) -> Case:
    graph, each = Graph(), channels // 4
    x = graph.input(1, channels, side, side)
    maxima = graph.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    branches = [
        graph.conv(x, channels, each, 1, 1),
        graph.conv(graph.conv(x, channels, each, 1, 1), each, each, 3, 3),
        graph.conv(graph.conv(x, channels, each // 2, 1, 1), each // 2, each, 5, 5),
        graph.conv(maxima, channels, each, 1, 1),
    ]
    return graph.case(graph.add("Concat", *branches, axis=1))


def antialiased(mode: str, *shape: int) -> Case:
    graph, target = Graph(), np.array([*shape[:2], 224, 224])
    x = graph.input(*shape)
    return graph.case(graph.add("Resize", x, "", "", target, mode=mode, antialias=1))


def volumes(side: int, *channels: int) -> Case:
    graph = Graph()
    x = graph.input(1, channels[0], 16, side, side)
    for inputs, outputs in itertools.pairwise(channels):
        x = graph.conv(x, inputs, outputs, 3, 3, 3)
    return graph.case(x)


def factored_volumes() -> Case:
    """An X3D block, and then a convolution along time."""
    graph = Graph()
    x = graph.conv(graph.input(1, 24, 8, 28, 28), 24, 48, 1, 1, 1)
    x = graph.conv(graph.conv(x, 1, 48, 3, 3, 3, group=48), 48, 24, 1, 1, 1)
    return graph.case(graph.conv(x, 24, 24, 3, 1, 1))


def volume_u_net() -> Case:
    graph, halving = Graph(), {"kernel_shape": [2] * 3, "strides": [2] * 3}
    skip = graph.conv(graph.input(1, 1, 32, 32, 32), 1, 16, 3, 3, 3)
    x = graph.conv(graph.add("MaxPool", skip, **halving), 16, 32, 3, 3, 3)
    x = graph.add("ConvTranspose", x, noise(32, 16, 2, 2, 2), **halving)
    return graph.case(graph.conv(graph.add("Concat", skip, x, axis=1), 32, 2, 1, 1, 1))


def cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    for shape in (1, 128, 128), (1, 512, 512), (4, 256, 256), (8, 512, 512), (32, 128, 512):
        yield "dynamic range, {} x {} x {}".format(*shape), partial(dynamic_range, *shape)
    files = "qwen_projection_blockwise_int4", "keras3_transformer_dynamic_range"
    for name in *(f"today/{x}" for x in (*files, "wake_word_streaming_int8")), "mnist_lstm_float":
        yield name.removeprefix("today/"), partial(from_file, f"{name}.tflite")
    for operator, size in ("LSTM", 32), ("GRU", 64):
        yield f"{operator} of {size}, one step", partial(recurrent_step, operator, size)
    for side in 32, 96:
        yield f"open CNN, {side} x {side}", partial(small_cnn, side)
        yield f"changing sizes, about {side} x {side}", partial(small_cnn, side)
    for channels, side in (64, 56), (192, 28):
        yield f"Inception, {channels} channels", partial(inception, channels, side)
    yield "antialiased linear, 480 x 640", partial(antialiased, "linear", 1, 3, 480, 640)
    yield "antialiased cubic, 1080 x 1920", partial(antialiased, "cubic", 1, 3, 1080, 1920)
    yield "3D, 1 to 8 to 8 channels", partial(volumes, 48, 1, 8, 8)
    yield "3D, 32 to 64 to 64 channels", partial(volumes, 14, 32, 64, 64)
    yield "3D, factored", factored_volumes
    yield "3D, U-Net", volume_u_net


def with_changing_sizes(run: Callable[..., object], x: np.ndarray) -> Run:
    """Each call takes the next of 20 sizes."""
    images = [noise(1, 3, x.shape[2] + i % 7 * 2 - 6, x.shape[3] + i - 10) for i in range(20)]
    feeds = itertools.cycle({"x0": image} for image in images)
    return lambda: run(next(feeds))


def medians(runs: list[Run]) -> list[float]:
    counts = [1 + int(_ROUND_SECONDS / min(timeit.repeat(x, number=1))) for x in runs]
    rounds = []
    for _ in range(_ROUNDS):
        for run, count in zip(runs, counts):
            time.sleep(0.005)  # For the last runtime's threads to stop spinning.
            run()
            rounds.append(timeit.timeit(run, number=count) / count)
    return [statistics.median(rounds[i :: len(runs)]) for i in range(len(runs))]


def compare(label: str, case: Case, folder: Path, threads: int, kernels: str) -> None:
    path, inputs = case
    if isinstance(path, bytes):
        suffix = ".tflite" if path[4:8] == b"TFL3" else ".onnx"
        (path := folder / f"model{suffix}").write_bytes(case[0])
    options = {"backends": ["CpuAcc"], "backend_options": {"CpuAcc": {"kernels": kernels}}}
    model = armnn.load(path, threads=threads, cache=False, **options)
    peers = [OWN_RUNTIMES[path.suffix]]
    if label.startswith(("open", "Inception", "3D")) and importlib.util.find_spec("openvino"):
        peers.append(openvino)
    runs = [partial(model.run, *inputs), *(peer(path, inputs, threads) for peer in peers)]
    for found, expected in zip(runs[0]().values(), runs[1](), strict=True):
        error = np.linalg.norm(np.subtract(found, expected, dtype=np.float64))
        if error > (0.05 if path.suffix == ".tflite" else 1e-4) * np.linalg.norm(expected):
            sys.exit(f"{label}: the results differ")
    if label.startswith("changing"):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, settings)
        runs = [with_changing_sizes(x, *inputs) for x in (model.run, partial(session.run, None))]
    ours, *theirs = medians(runs)
    times = ", ".join(f"{peer.__name__} {1e6 * x:.1f}" for peer, x in zip(peers, theirs))
    print(f"{label}: {1e6 * ours:.1f} µs, {times}; ratio {ours / min(theirs):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a pattern that the cases' names must contain")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--kernels", default="specialised")
    arguments = parser.parse_args()
    for label, make in cases():
        if re.search(arguments.only, label):
            with tempfile.TemporaryDirectory() as folder:
                compare(label, make(), Path(folder), arguments.threads, arguments.kernels)


if __name__ == "__main__":
    main()
