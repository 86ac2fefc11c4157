"""GpuAcc beside PyTorch and its Inductor on one NVIDIA GPU, from a host array to a host array.

    python benchmarks/gpu.py [--tune] [--only resnet50 fp16 ...] [--quantized int8.tflite]

Needs torch, torchvision and armnn-onnx. The networks are torchvision's, with seeded random weights
and batch normalization folded. Both sides start from the same float32 NumPy array. PyTorch's time
is its best among eager and CUDA graph, both memory formats, and pageable and pinned upload.
Inductor compiles the channels-last network with frozen weights, and has the other choices too.
"""

import argparse
import copy
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch._inductor.config
import torchvision
from torch.fx.experimental.optimization import fuse

import armnn_core as armnn

Run = Callable[[], np.ndarray]
Forward = Callable[..., torch.Tensor]

ROUNDS = 5
ROUND_SECONDS = 0.05
DTYPES = {"fp32": torch.float32, "fp16": torch.float16}
LAYOUTS = torch.contiguous_format, torch.channels_last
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


def inductor(forward: Forward) -> Forward:
    """It compiles at its first call. CUDA graphs are left to `graphed`, which replays sooner."""
    torch.compiler.reset()
    return torch.compile(forward, dynamic=False)


def graphed(forward: Forward) -> Forward:
    for _ in range(3):
        forward()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = forward()

    def replay(_weights: object = forward) -> torch.Tensor:
        graph.replay()
        return result

    return replay


def torch_runs(network: Forward, inputs: Iterable[np.ndarray]) -> Iterator[Run]:
    """Each way to get the inputs to the device, and to launch the network's kernels."""
    host = list(map(torch.from_numpy, inputs))
    pinned, resident = [x.pin_memory() for x in host], [x.cuda() for x in host]

    def eager() -> torch.Tensor:
        return network(*resident)

    def whole(forward: Forward, is_pinned: bool) -> Run:
        def run() -> np.ndarray:
            for source, staging, target in zip(host, pinned, resident):
                target.copy_(staging.copy_(source) if is_pinned else source, non_blocking=is_pinned)
            return forward().cpu().numpy()

        return run

    return itertools.starmap(whole, itertools.product([eager, graphed(eager)], [False, True]))


def torch_peers(
    convert: Callable[[torch.memory_format], Forward], inputs: Iterable[np.ndarray]
) -> dict[str, Run]:
    """The fastest run of PyTorch's own kernels, and of Inductor's."""
    networks = [convert(layout) for layout in LAYOUTS]
    runs = {
        "PyTorch": [run for network in networks for run in torch_runs(network, inputs)],
        "Inductor": torch_runs(inductor(networks[-1]), inputs),
    }
    return {name: fastest(own) for name, own in runs.items()}


def fastest(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda run: statistics.median(sample(run)))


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


def set_up_torch() -> None:
    allow_tf32(False)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; times in ms\n")


def converted(network: torch.nn.Module, precision: str, layout: torch.memory_format) -> Forward:
    own = copy.deepcopy(network).to(dtype=DTYPES[precision], memory_format=layout)
    return lambda images: own(images.to(dtype=DTYPES[precision], memory_format=layout)).float()


def tf32_run(network: torch.nn.Module, images: np.ndarray) -> Run:
    """TF32 is allowed only while it runs."""

    def allowing(forward: Forward) -> Forward:
        def call(images: torch.Tensor) -> torch.Tensor:
            allow_tf32(True)
            result = forward(images)
            allow_tf32(False)
            return result

        return call

    forwards = (allowing(converted(network, "fp32", layout)) for layout in LAYOUTS)
    return fastest(run for forward in forwards for run in torch_runs(forward, [images]))


def timed_cells(times: dict[str, float]) -> list[str]:
    """GpuAcc's time, then each peer's with the ratio."""
    ours = times["GpuAcc"]
    peers = (x for name in ("PyTorch", "Inductor") for x in (times[name], ours / times[name]))
    return [f"{x:.2f}" for x in (ours, *peers)]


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
        **torch_peers(partial(converted, network, case.precision), [images]),
    }
    errors = {
        name: np.linalg.norm(run() - expected) / np.linalg.norm(expected)
        for name, run in runs.items()
    }
    if not all(error <= TOLERANCES[case.precision] for error in errors.values()):
        raise SystemExit(f"{case} is wrong: the relative errors are {errors}")
    if case.precision == "fp32":
        runs["TF32"] = tf32_run(network, images)
    times = medians(runs)
    cells = [
        *map(str, case),
        *timed_cells(times),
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
    parser.add_argument("--only", nargs="+", default=[], help="networks and precisions to time")
    arguments = parser.parse_args()
    precisions = DTYPES.keys() & arguments.only or DTYPES
    networks = set(arguments.only) - set(DTYPES) or {case.network for case in CASES}
    set_up_torch()
    peers = "PyTorch | Ratio | Inductor | Ratio | PyTorch, TF32"
    print(f"| Network | Batch | Precision | GpuAcc | {peers} | Error |\n" + "|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if case.network in networks and case.precision in precisions:
                print(compare(case, Path(folder), arguments.tune), flush=True)
        if (path := Path(folder, "resnet50_1.onnx")).exists():
            print(f"\nSecond load of ResNet-50: {time_second_load(path):.2f} s")
    if arguments.quantized:
        milliseconds = time_quantized(arguments.quantized, arguments.tune)
        print(f"{arguments.quantized.name}: {milliseconds:.2f} ms")


if __name__ == "__main__":
    main()
