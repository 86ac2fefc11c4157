"""GpuAcc beside PyTorch and cuDNN on one NVIDIA GPU, from a host array to a host array.

    python benchmarks/gpu.py [--tune] [--only resnet50 ...] [--quantized int8.tflite]

Needs torch, torchvision and armnn-onnx. The networks are torchvision's, with seeded random weights
and batch normalization folded. Both sides start from the same float32 NumPy array. PyTorch's time
is its best among eager and CUDA graph, both memory formats, and pageable and pinned upload.
"""

import argparse
import copy
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

import armnn_core as armnn

Run = Callable[[], np.ndarray]

ROUNDS = 5
ROUND_SECONDS = 0.05
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
SECOND_LOAD = """
import sys, time
start = time.perf_counter()
import numpy, armnn_core
model = armnn_core.load(sys.argv[1], backends=["GpuAcc"])
model.run(numpy.ones((1, 3, 224, 224), "float32"))
print(time.perf_counter() - start)
"""


class Case(NamedTuple):
    network: str
    batch: int
    precision: str = "fp32"


CASES = [
    Case("mobilenet_v2", 1),
    Case("mobilenet_v2", 32),
    Case("efficientnet_b0", 1),
    Case("efficientnet_b0", 1, "fp16"),
    Case("convnext_tiny", 16),
    Case("convnext_tiny", 16, "fp16"),
    Case("resnet50", 1),
    Case("resnet50", 32),
    Case("resnet50", 32, "fp16"),
]


def make_network(name: str) -> torch.nn.Module:
    """A network whose activations have the size that they have after training."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name).cuda()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
        if isinstance(module, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(module.bn3.weight, 0.25)
    with torch.no_grad():
        network.train()(torch.randn(16, 3, 224, 224, device="cuda"))
    return fuse(network.eval()).requires_grad_(False)


def torch_runs(network: torch.nn.Module, images: np.ndarray, precision: str) -> Iterator[Run]:
    dtype = torch.float16 if precision == "fp16" else torch.float32
    host = torch.from_numpy(images)
    pinned, resident = host.pin_memory(), host.cuda()

    def upload_pageable() -> None:
        resident.copy_(host)

    def upload_pinned() -> None:
        resident.copy_(pinned.copy_(host), non_blocking=True)

    def forwards(layout: torch.memory_format) -> list[Callable[[], torch.Tensor]]:
        converted = copy.deepcopy(network).to(dtype=dtype, memory_format=layout)

        def eager() -> torch.Tensor:
            return converted(resident.to(dtype=dtype, memory_format=layout)).float()

        for _ in range(3):
            eager()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = eager()

        def replay(_weights: torch.nn.Module = converted) -> torch.Tensor:
            graph.replay()
            return result

        return [eager, replay]

    def whole(upload: Callable[[], None], forward: Callable[[], torch.Tensor]) -> Run:
        def run() -> np.ndarray:
            upload()
            return forward().cpu().numpy()

        return run

    every_forward = [*forwards(torch.contiguous_format), *forwards(torch.channels_last)]
    return itertools.starmap(
        whole, itertools.product([upload_pageable, upload_pinned], every_forward)
    )


def sample(run: Run) -> list[float]:
    """The milliseconds of each call in one round."""
    run()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1000 * ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


def medians(runs: dict[str, Run]) -> dict[str, float]:
    """The median milliseconds of each run, over alternating rounds."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _, name in itertools.product(range(ROUNDS), runs):
        times[name] += sample(runs[name])
    return {name: statistics.median(values) for name, values in times.items()}


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def best_torch_run(network: torch.nn.Module, images: np.ndarray, precision: str, tf32: bool) -> Run:
    allow_tf32(tf32)
    best = min(torch_runs(network, images, precision), key=lambda x: statistics.median(sample(x)))

    def run() -> np.ndarray:
        allow_tf32(tf32)
        return best()

    return run


def gpuacc_run(path: Path, images: np.ndarray, precision: str, tune: bool) -> Run:
    options = {"GpuAcc": {"tune": tune}}
    model = armnn.load(
        path, backends=["GpuAcc"], precision=precision, backend_options=options, cache=False
    )
    return lambda: next(iter(model.run(images).values()))


def compare(case: Case, folder: Path, tune: bool) -> str:
    """One row of the table."""
    network = make_network(case.network)
    images = np.random.default_rng(0).standard_normal((case.batch, 3, 224, 224), np.float32)
    resident = torch.from_numpy(images).cuda()
    expected = copy.deepcopy(network).double()(resident.double()).cpu().numpy()
    path = folder / f"{case.network}_{case.batch}.onnx"
    torch.onnx.export(network, (resident,), path, dynamo=False)

    runs = {
        "GpuAcc": gpuacc_run(path, images, case.precision, tune),
        "PyTorch": best_torch_run(network, images, case.precision, tf32=False),
    }
    errors = {
        name: np.linalg.norm(run() - expected) / np.linalg.norm(expected)
        for name, run in runs.items()
    }
    if not all(error <= TOLERANCES[case.precision] for error in errors.values()):
        raise SystemExit(f"{case} is wrong: the relative errors are {errors}")
    if case.precision == "fp32":
        runs["TF32"] = best_torch_run(network, images, case.precision, tf32=True)
    times = medians(runs)
    cells = [
        *map(str, case),
        f"{times['GpuAcc']:.2f}",
        f"{times['PyTorch']:.2f}",
        f"{times['GpuAcc'] / times['PyTorch']:.2f}",
        f"{times['TF32']:.2f}" if "TF32" in times else "",
        f"{errors['GpuAcc']:.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def time_quantized(path: Path, tune: bool) -> float:
    model = armnn.load(path, backends=["GpuAcc"], backend_options={"GpuAcc": {"tune": tune}})
    (info,) = model.inputs.values()
    image = np.random.default_rng(0).integers(0, 256, info.shape).astype(info.dtype)
    (expected,) = armnn.load(path, backends=["CpuRef"]).run(image).values()
    (result,) = model.run(image).values()
    if np.abs(result.astype(int) - expected).max() > 1:
        raise SystemExit(f"{path.name} differs from CpuRef")
    return medians({"GpuAcc": lambda: next(iter(model.run(image).values()))})["GpuAcc"]


def time_second_load(path: Path) -> float:
    """Seconds from the first import to the first result, in a second process."""
    command = [sys.executable, "-c", SECOND_LOAD, str(path)]
    subprocess.run(command, check=True, capture_output=True)
    return float(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tune", action="store_true", help="let GpuAcc time its kernel variants")
    parser.add_argument("--quantized", type=Path, help="an 8-bit model to time on GpuAcc alone")
    parser.add_argument("--only", nargs="+", help="time only the networks of these names")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; times in ms\n")
    print("| Network | Batch | Precision | GpuAcc | PyTorch | Ratio | PyTorch, TF32 | Error |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if case.network in (arguments.only or [case.network]):
                print(compare(case, Path(folder), arguments.tune), flush=True)
        if (path := Path(folder, "resnet50_1.onnx")).exists():
            print(f"\nSecond load of ResNet-50: {time_second_load(path):.2f} s")
    if arguments.quantized:
        milliseconds = time_quantized(arguments.quantized, arguments.tune)
        print(f"{arguments.quantized.name}: {milliseconds:.2f} ms")


if __name__ == "__main__":
    main()
