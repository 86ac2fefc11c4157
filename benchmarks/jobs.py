"""Whole jobs with changing shapes, on CpuAcc beside each format's own runtime.

    python benchmarks/jobs.py FOLDER ... [-k NAME ...] [--threads 1 2]

Each measurement is a new process. It loads the model and makes two calls with other sizes, and then
does the job, of which every call is timed with all its planning. Nothing is stored, so that each
compilation is seen. `start.py` times the same jobs as whole processes.
"""

import argparse
import itertools
import logging
import multiprocessing
import os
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

_START_SEED, _JOB_SEED = 1, 2
_KEPT_ELEMENTS = 20_000  # Of each result.


class Measurement(NamedTuple):
    job: float
    results: list[np.ndarray]
    pins: list[dict[str, str]]
    """For each executable."""


def cpuacc() -> Load:
    import armnn_core as armnn

    def load(path: Path, threads: int) -> tuple[Run, Shapes]:
        model = armnn.load(path, backends=["CpuAcc", "CpuRef"], threads=threads, cache=False)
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


def measure_here(
    runtime: Callable[..., Load], name: str, path: Path, threads: int, seeds: tuple, options: dict
) -> Measurement:
    pins, handler, load = [], logging.Handler(), runtime(**options)
    handler.emit = lambda record: pins.append(record.pins)
    logging.getLogger("armnn.programs").addHandler(handler)
    logging.getLogger("armnn.programs").setLevel(logging.INFO)

    run, inputs = load(path, threads)
    first, whole = (JOBS[name].calls(inputs, np.random.default_rng(seed)) for seed in seeds)
    list(itertools.islice(timed_calls(run, first), 2))
    first.close()
    job, results = 0.0, []
    for seconds, outputs in timed_calls(run, whole):
        job += seconds
        result = next(iter(outputs.values()))
        result = (np.sort(result, 0) if JOBS[name].ranked else result).ravel()
        results.append(result[:: 1 + len(result) // _KEPT_ELEMENTS].astype(np.float32))
    return Measurement(job, results, pins)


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
        yield f"it made {len(ours.pins)} executables"
    if pins := next(filter(None, ours.pins), None):
        yield f"it pinned {pins}"


def compare(name: str, path: Path, threads: int, arguments: argparse.Namespace) -> list[str]:
    """Prints a row of the table, and returns what is wrong."""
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
    job = [statistics.median(x.job for x in side) for side in sides]
    cells = (
        f"{name} | {threads} | {job[0]:.3f} / {job[1]:.3f} | {job[0] / job[1]:.2f}",
        f"{len(ours.pins)} | {error:.0e}",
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
    arguments, problems = parser.parse_args(), []
    print("| Job | Threads | Seconds | Ratio | Executables | Error |")
    print("| --- |" + " ---: |" * 5)
    for name in arguments.k:
        with tempfile.TemporaryDirectory() as scratch:
            if not (path := find(JOBS[name].file, [*arguments.folders, MODELS], Path(scratch))):
                print(f"{name} is left out: no folder has {JOBS[name].file}", file=sys.stderr)
                continue
            for threads in arguments.threads:
                problems += compare(name, path, threads, arguments)
    if problems:
        raise SystemExit("\n".join(dict.fromkeys(problems)))


if __name__ == "__main__":
    main()
