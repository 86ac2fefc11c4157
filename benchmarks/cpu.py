"""CpuAcc beside each format's own runtime (LiteRT with XNNPACK, ONNX Runtime) and OpenVINO.

    python benchmarks/cpu.py [MODEL or FOLDER ...] [-k PART_OF_A_NAME ...] [--output FOLDER]

Each runtime has its own process. They take turns, round after round, and a time is the median of
whole Python calls, from input arrays to fresh output arrays. CpuAcc's outputs must first
agree with the own runtime's; how far OpenVINO's are from those is kept in cpu.json.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import contenders
import numpy as np
from contenders import OWN_RUNTIMES, Arrays, Run, Subject
from cpu_report import Result, describe_machine, draw_chart, markdown_table

FLOAT_TOLERANCE, QUANTIZED_TOLERANCE = 1e-4, 0.05
SETTLING_SECONDS = 0.04
"""Every runtime's threads spin for a while after a call, which must not slow the next runtime."""

_loaded: list[Run] = []


def load_here(start: Callable[..., Run], subject: Subject, threads: int, **options: bool) -> Arrays:
    """In a worker: make this the model that is timed, and return its first outputs."""
    _loaded.clear()
    _loaded.append(start(subject.path, subject.inputs, threads, **options))
    return [np.array(output) for output in _loaded[0]()]


def time_here(seconds: float) -> list[float]:
    """In a worker: the seconds of each call in one round, after a fifth as long to warm up."""
    (run,) = _loaded
    for duration, least in (seconds / 5, 1), (seconds, 2):
        times: list[float] = []
        end = time.perf_counter() + duration
        while len(times) < least or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return times


def distance(found: Arrays, expected: Arrays) -> float:
    """The greatest relative L2 error of an output. For class maps, the share that differs."""
    errors = [
        np.mean(ours != theirs)
        if theirs.dtype in (np.int32, np.int64)
        else np.linalg.norm(ours - theirs.astype(float))
        / (np.linalg.norm(theirs.astype(float)) or 1)
        for ours, theirs in zip(found, expected, strict=True)
    ]
    return float(np.max(errors))


def checked_distance(subject: Subject, ours: Arrays, theirs: Arrays) -> float:
    """A quantized model may also be as far off as three times the runtime's own kernel sets are."""
    error = distance(ours, theirs)
    limit = QUANTIZED_TOLERANCE if subject.quantized else FLOAT_TOLERANCE
    if subject.quantized and error > limit:
        plain = list(
            OWN_RUNTIMES[subject.path.suffix](subject.path, subject.inputs, 1, plain=True)()
        )
        error, limit = min(error, distance(ours, plain)), max(limit, 3 * distance(plain, theirs))
    if not error <= limit:
        raise SystemExit(
            f"{subject.path.name}: CpuAcc is off by {error:.2g}, more than {limit:.2g}"
        )
    return error


def compare(
    subject: Subject,
    threads: int,
    workers: dict[str, ProcessPoolExecutor],
    rounds: int,
    seconds: float,
) -> Result:
    own = OWN_RUNTIMES[subject.path.suffix]
    starts = {"cpuacc": contenders.cpuacc, "own": own, "openvino": contenders.openvino}
    loads = {
        name: worker.submit(load_here, starts[name], subject, threads)
        for name, worker in workers.items()
    }
    error = checked_distance(subject, loads["cpuacc"].result(), loads["own"].result())
    openvino_error = None
    if "openvino" in loads:
        try:
            openvino_error = distance(loads["openvino"].result(), loads["own"].result())
        except Exception as reason:  # It has no common base class for what it refuses.
            lines = str(reason).strip().splitlines()
            print(f"{subject.path.name}: no time for OpenVINO: {lines[-1:]}", file=sys.stderr)
            del loads["openvino"]
    times: dict[str, list[float]] = {name: [] for name in loads}
    for _ in range(rounds):
        for name, samples in times.items():
            time.sleep(SETTLING_SECONDS)
            samples += workers[name].submit(time_here, seconds).result()
    medians = {name: 1000 * statistics.median(samples) for name, samples in times.items()}
    return Result(subject.path.name, threads, error, openvino_error, **medians)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=[contenders.MODELS])
    parser.add_argument("-k", nargs="+", default=[""], help="only models with this in their name")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=0.05, help="of one runtime in a round")
    parser.add_argument("--no-openvino", action="store_true")
    parser.add_argument("--output", type=Path, help="a folder for cpu.md, cpu.json and cpu.svg")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    names = ["cpuacc", "own", *([] if arguments.no_openvino else ["openvino"])]
    workers = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in names}
    results = []
    paths = contenders.find_models(arguments.models)
    for subject in contenders.runnable(x for x in paths if any(k in x.name for k in arguments.k)):
        for threads in arguments.threads:
            results.append(compare(subject, threads, workers, arguments.rounds, arguments.seconds))
            print(results[-1], file=sys.stderr)
    if not results:
        raise SystemExit("no model was found")
    machine = describe_machine()
    report = f"{machine}\n\n{markdown_table(results)}\n"
    print(report)
    if folder := arguments.output:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cpu.md").write_text(report)
        content = {"machine": machine, "milliseconds": [result._asdict() for result in results]}
        (folder / "cpu.json").write_text(json.dumps(content, indent=1) + "\n")
        draw_chart(results, folder / "cpu.svg")


if __name__ == "__main__":
    main()
