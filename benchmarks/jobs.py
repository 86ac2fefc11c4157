"""Whole jobs with changing shapes, on CpuAcc beside each format's own runtime.

    python benchmarks/jobs.py FOLDER ... [-k NAME ...] [--threads 1 2] [--cold]

Each measurement is a new process. It loads the model and makes two calls, which together are its
start, and then does the job, of which every call is timed with all its planning. CpuAcc's kernel
cache has been filled by a process that had other sizes. The peak of memory needs Linux's /proc.
"""

import argparse
import itertools
import logging
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contenders import MODELS
from job_list import GENERATED, JOBS, Calls, Feeds, Shapes

Run = Callable[[Feeds], Feeds]
Load = Callable[[Path, int], tuple[Run, Shapes]]

_FILLING_SEED, _START_SEED, _JOB_SEED = range(3)
_KEPT_ELEMENTS = 20_000  # Of each result, so that keeping them adds nothing to the peak.


class Measurement(NamedTuple):
    start: float
    job: float
    peak: int
    results: list[np.ndarray]
    pins: list[dict[str, str]]
    """For each program."""
    late_kernels: int
    """Those that were compiled or loaded after the start."""


def cpuacc() -> Load:
    import armnn_core as armnn

    def load(path: Path, threads: int) -> tuple[Run, Shapes]:
        model = armnn.load(path, backends=["CpuAcc", "CpuRef"], threads=threads)
        return model.run, {name: info.shape for name, info in model.inputs.items()}

    return load


def onnx_runtime(*, exact: bool = False) -> Load:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def load(path: Path, threads: int) -> tuple[Run, Shapes]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        if exact:  # Without VNNI, its default 8-bit products saturate.
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [port.name for port in session.get_outputs()]
        shapes = {
            port.name: tuple(size if isinstance(size, int) else None for size in port.shape)
            for port in session.get_inputs()
        }
        return lambda feeds: dict(zip(names, session.run(None, feeds))), shapes

    return load


def litert() -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, threads: int) -> tuple[Run, Shapes]:
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
        (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

        def run(feeds: Feeds) -> Feeds:
            interpreter.set_tensor(given["index"], feeds["input"])
            interpreter.invoke()
            return {"output": interpreter.get_tensor(result["index"])}

        return run, {"input": tuple(given["shape"])}

    return load


def timed_calls(run: Run, calls: Calls) -> Iterator[tuple[float, Feeds]]:
    outputs = None
    while True:
        try:
            feeds = calls.send(outputs)
        except StopIteration:
            return
        start = time.perf_counter()
        outputs = run(feeds)
        yield time.perf_counter() - start, outputs


def kernel_count() -> int:
    images = sys.modules.get("armnn_neon.runtime.images")
    return images.loaded_count() if images else 0


def measure_here(
    runtime: Callable[..., Load], name: str, path: Path, threads: int, seeds: tuple, options: dict
) -> Measurement:
    """The runtime's own import is not counted. What it imports during `load` is."""
    pins, handler, load = [], logging.Handler(), runtime(**options)
    handler.emit = lambda record: pins.append(record.pins)
    logging.getLogger("armnn.programs").addHandler(handler)
    logging.getLogger("armnn.programs").setLevel(logging.INFO)

    begun = time.perf_counter()
    run, inputs = load(path, threads)
    start = time.perf_counter() - begun
    first, *whole = (JOBS[name].calls(inputs, np.random.default_rng(seed)) for seed in seeds)
    start += sum(seconds for seconds, _ in itertools.islice(timed_calls(run, first), 2))
    first.close()
    kernels, job, results = kernel_count(), 0.0, []
    for seconds, outputs in timed_calls(run, whole[0]) if whole else ():
        job += seconds
        result = next(iter(outputs.values()))
        result = (np.sort(result, 0) if JOBS[name].ranked else result).ravel()
        results.append(result[:: 1 + len(result) // _KEPT_ELEMENTS].astype(np.float32))
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Measurement(start, job, 1024 * int(kibibytes), results, pins, kernel_count() - kernels)


def measure(
    runtime: Callable[..., Load], name: str, path: Path, threads: int, *seeds: int, **options: bool
) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(measure_here, runtime, name, path, threads, seeds, options).result()


def distance(ours: Measurement, theirs: Measurement) -> float:
    return max(
        np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) if a.shape == b.shape else np.inf
        for a, b in zip(ours.results, theirs.results, strict=True)
    )


def faults(name: str, ours: Measurement, error: float) -> Iterator[str]:
    if not error <= JOBS[name].tolerance:
        yield f"its results are off by {error:.2g}"
    if len(ours.pins) > 2:
        yield f"it made {len(ours.pins)} programs"
    if pins := next(filter(None, ours.pins), None):
        yield f"it pinned {pins}"
    if ours.late_kernels:
        yield f"it needed {ours.late_kernels} more kernels after its start"


def compare(name: str, path: Path, threads: int, arguments: argparse.Namespace) -> list[str]:
    """Prints a row of the table, and returns what is wrong."""
    cold = measure(cpuacc, name, path, threads, _FILLING_SEED).start
    own = litert if path.suffix == ".tflite" else onnx_runtime
    rounds = [
        [measure(x, name, path, threads, _START_SEED, _JOB_SEED) for x in (cpuacc, own)]
        for _ in range(arguments.rounds)
    ]
    (ours, theirs), sides = rounds[0], list(zip(*rounds))
    error = distance(ours, theirs)
    if own is onnx_runtime and min(error, JOBS[name].tolerance) > 1e-4:
        exact = measure(onnx_runtime, name, path, threads, _START_SEED, _JOB_SEED, exact=True)
        error = min(error, distance(ours, exact))
    job, start, peak = (
        [statistics.median(getattr(x, field) for x in side) for side in sides]
        for field in ("job", "start", "peak")
    )
    cells = (
        f"{name} | {threads} | {job[0]:.3f} / {job[1]:.3f} | {job[0] / job[1]:.2f}",
        f"{start[0]:.2f} / {start[1]:.2f}",
        f"{cold:.1f}" if arguments.cold and threads == arguments.threads[0] else "",
        f"{peak[0] / 1e6:.0f} / {peak[1] / 1e6:.0f} | {len(ours.pins)} | {error:.0e}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return [f"{name}: {fault}" for fault in faults(name, ours, error)]


def find(file: str, folders: list[Path], scratch: Path) -> Path | None:
    if file in GENERATED:
        GENERATED[file](scratch / file)
    return next((x / file for x in (scratch, *folders) if (x / file).exists()), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path, help="where the jobs' models are")
    parser.add_argument("-k", nargs="+", default=list(JOBS), choices=list(JOBS), metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="begin with an empty kernel cache")
    arguments, problems = parser.parse_args(), []
    print("| Job | Threads | Seconds | Ratio | Start | Cold | Peak MB | Programs | Error |")
    print("| --- |" + " ---: |" * 8)
    for name in arguments.k:
        with tempfile.TemporaryDirectory() as scratch:
            if not (path := find(JOBS[name].file, [*arguments.folders, MODELS], Path(scratch))):
                print(f"{name} is left out: no folder has {JOBS[name].file}", file=sys.stderr)
                continue
            if arguments.cold:
                os.environ["ARMNN_CACHE_DIR"] = scratch
            for threads in arguments.threads:
                problems += compare(name, path, threads, arguments)
    if problems:
        raise SystemExit("\n".join(dict.fromkeys(problems)))


if __name__ == "__main__":
    main()
