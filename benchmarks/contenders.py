"""The runtimes that the CPU benchmarks compare, and the models and inputs that they run."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

Arrays = list[np.ndarray]
Run = Callable[[], Iterable[np.ndarray]]

ROOT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("ARMNN_TEST_MODELS", ROOT.parent / "shared" / "models"))
PHOTO = MODELS / "inputs" / "cat.jpg"

# The sizes of open dimensions after the batch, which is 1, by the rank of the input.
OPEN_SIZES = {2: (1, 128), 4: (1, 3, 48, 320)}


def cpuacc(path: Path, inputs: Arrays, threads: int, kernels: str = "specialised") -> Run:
    """By default with the kernels that it has once it has run for a while."""
    import armnn_core

    options = {"CpuAcc": {"kernels": kernels}}
    model = armnn_core.load(
        path, backends=["CpuAcc", "CpuRef"], threads=threads, backend_options=options
    )
    return lambda: model.run(*inputs).values()


def litert(path: Path, inputs: Arrays, threads: int, *, plain: bool = False) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF if plain else OpResolverType.AUTO
    interpreter = Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    feeds = [(port["index"], x) for port, x in zip(interpreter.get_input_details(), inputs)]
    results = [port["index"] for port in interpreter.get_output_details()]

    def run() -> Arrays:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def onnx_runtime(path: Path, inputs: Arrays, threads: int, *, plain: bool = False) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if plain:  # Without VNNI, its default 8-bit products saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feeds = {port.name: x for port, x in zip(session.get_inputs(), inputs)}
    return lambda: session.run(None, feeds)


def openvino(path: Path, inputs: Arrays, threads: int) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({position: x.shape for position, x in enumerate(inputs)})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs).to_tuple()


OWN_RUNTIMES = {".tflite": litert, ".onnx": onnx_runtime}
"""With `plain`, each runs its slower and more exact kernels."""


class Subject(NamedTuple):
    """A model, and the inputs that every runtime gets."""

    path: Path
    names: list[str]
    inputs: Arrays
    quantized: bool


def find_models(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the models in the given folders."""
    files = (
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    )
    return [file for file in files if file.suffix in OWN_RUNTIMES]


def prepare(path: Path, batch: int = 1) -> Subject:
    """Raises ArmnnException for a model that cannot run."""
    import armnn_core

    with armnn_core.load(path, backends=["CpuRef"]) as model:
        inputs = [sample_input(name, info, batch) for name, info in model.inputs.items()]
        return Subject(path, list(model.inputs), inputs, _is_quantized(path))


def runnable(paths: Iterable[Path]) -> Iterator[Subject]:
    """The models that can run. The others are named on the error stream."""
    import armnn_core

    for path in paths:
        try:
            yield prepare(path)
        except armnn_core.ArmnnException as error:
            print(f"{path.name} is left out: {error}", file=sys.stderr)


def _is_quantized(path: Path) -> bool:
    if path.suffix == ".onnx":
        return b"uantizeLinear" in path.read_bytes()
    from ai_edge_litert.interpreter import Interpreter

    return any(
        tensor["quantization_parameters"]["scales"].size
        for tensor in Interpreter(str(path)).get_tensor_details()
    )


def sample_input(name: str, info, batch: int) -> np.ndarray:
    """A photo for what has the shape of one, and else seeded noise or tokens."""
    shape = [size or OPEN_SIZES[len(info.shape)][axis] for axis, size in enumerate(info.shape)]
    shape[0] *= batch
    random = np.random.default_rng(0)
    if info.dtype.kind == "i" and info.quantization is None:
        tokens = random.integers(1000, 2000, shape, info.dtype)
        return tokens if "input" in name else np.full_like(tokens, "mask" in name)
    brightness = random.random(shape)
    if len(shape) == 4 and 3 in (shape[1], shape[3]) and PHOTO.exists():
        from PIL import Image

        height, width = shape[1:3] if shape[3] == 3 else shape[2:]
        pixels = np.asarray(Image.open(PHOTO).resize((width, height))) / 255
        brightness[:] = pixels if shape[3] == 3 else pixels.transpose(2, 0, 1)
    if info.dtype.kind == "f":
        return (2 * brightness - 1).astype(info.dtype)
    limits = np.iinfo(info.dtype)
    return np.rint(limits.min + brightness * (limits.max - limits.min)).astype(info.dtype)
