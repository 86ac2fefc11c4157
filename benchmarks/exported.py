"""Exported libraries beside the C libraries of LiteRT and ONNX Runtime, and beside Python.

python benchmarks/exported.py [MODEL ...]

It needs Linux and a C compiler. A model has one input of four axes, and one output.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
import timeit
from importlib.util import find_spec
from pathlib import Path

import contenders
import numpy as np
from onnx import helper

import armnn_core as armnn
from armnn_tools.export import export

ROUNDS = 7
MODELS = "mobilenet_v2_224_int8.tflite", "mobilenet_v1_05_128_qdq.onnx"
PEERS = {
    ".tflite": ("LITERT", "ai_edge_litert", "libLiteRt.so"),
    ".onnx": ("ONNXRUNTIME", "onnxruntime", "capi/libonnxruntime.so*"),
}


def build(folder: Path, name: str, library: Path) -> Path:
    source, program = Path(__file__).with_suffix(".c"), folder / name
    flags = ["-std=gnu11", "-O1", f"-D{name}", f"-I{folder}", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", *flags, source, library, "-lm", "-lpthread", "-o", program], check=True)
    return program


def peer_library(path: Path, folder: Path) -> tuple[str, Path]:
    """The loader looks for it by the name with only the major version."""
    name, package, pattern = PEERS[path.suffix]
    (library,) = Path(find_spec(package).origin).parent.glob(pattern)
    (folder / ".".join(library.name.split(".")[:3])).symlink_to(library)
    return name, library


def measured(command: list[object]) -> tuple[float, float, float]:
    """The milliseconds from the start to the first result and of a run, and the peak in MB."""
    start = time.monotonic()
    said = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
    first, *times, peak = map(float, said.split())
    return first - 1e3 * start, statistics.median(times), peak * 1024 / 1e6


def compare(path: Path, folder: Path) -> None:
    exported = export(path, folder, name="model", threads=1)
    ((x,), (y,)), (name, library) = (exported.inputs, exported.outputs), peer_library(path, folder)
    described = [path, x.name, y.name, helper.np_dtype_to_tensor_dtype(x.info.dtype), *x.max_shape]
    commands = (
        [build(folder, "ARMNN", folder / "libarmnn_model.a")],
        [build(folder, name, library), *described],
    )
    settings = {"CpuAcc": {"kernels": "specialised"}}
    model = armnn.load(path, backends=["CpuAcc"], threads=1, backend_options=settings, cache=False)
    zeros, rounds, python = np.zeros(x.max_shape, x.info.dtype), [], []
    for _ in range(ROUNDS):
        rounds.append(list(map(measured, commands)))
        python.append(
            statistics.median(timeit.repeat(lambda: model.run(zeros), number=1, repeat=21))
        )
    sizes = exported.code_bytes, library.stat().st_size
    data, arena = exported.data_bytes / 1e6, exported.arena_bytes / 1e6
    print(f"{path.name}: data {data:.1f} MB, arena {arena:.1f} MB")
    for label, size, (first, run, peak) in zip(
        ("exported", name.lower()), sizes, np.median(rounds, 0)
    ):
        times = f"first result {first:.1f} ms, run {run:.2f} ms"
        print(f"  {label}: code {size / 1e3:,.0f} KB, {times}, peak {peak:.1f} MB")
    print(f"  from Python: run {1e3 * statistics.median(python):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "models", nargs="*", type=Path, default=[contenders.MODELS / x for x in MODELS]
    )
    for path in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            compare(path, Path(folder))


if __name__ == "__main__":
    main()
