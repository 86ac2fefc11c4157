"""Whole processes through the drop-in, beside the same program on the format's own runtime.

    python benchmarks/start.py FOLDER ... [-k NAME ...] [--rounds 5] [--first] [--workers 8]

A name is a job of `job_list.py`, or a model's file for one call. No option is set, and Python's
bytecode is cached. The figures are medians over rounds in which the two take turns. They are for a
model's second and later starts, or with `--first` for an empty cache directory. It needs Linux.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from contenders import MODELS
from job_list import JOBS
from jobs import find

PROGRAM = Path(__file__).with_name("start_program.py")
SINGLE_CALLS = ("mobilenet_v2_224_int8.tflite", "ultraface_rfb320_float.onnx", "resnet50.onnx")
DROP_IN = ("-m", "armnn_compat")


class Process(NamedTuple):
    first: float
    """Seconds from its start to its first result."""
    whole: float
    peak: float


def start(arguments: list[object], **environment: str) -> subprocess.Popen[str]:
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "ORT_DISABLE_TELEMETRY": "1"}
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    return subprocess.Popen(
        command, env=os.environ | environment, stdin=pipe, stdout=pipe, text=True
    )


def measure(arguments: list[object], **environment: str) -> Process:
    begun = time.time()
    printed, _ = (process := start(arguments, **environment)).communicate()
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    first, peak = map(float, printed.split())
    return Process(first - begun, time.time() - begun, peak / 1e6)


def compare(program: list[object], rounds: int, *, first: bool) -> list[Process]:
    def ours() -> Process:
        with tempfile.TemporaryDirectory() as empty:
            return measure([*DROP_IN, *program], **({"ARMNN_CACHE_DIR": empty} if first else {}))

    _, *timed = ((ours(), measure(program)) for _ in range(1 + rounds))
    return [Process(*map(statistics.median, zip(*side))) for side in zip(*timed)]


def shared_memory(arguments: list[object], count: int) -> list[float]:
    """The workers' proportional set size in all, and that of their stored model, in megabytes."""
    measure(arguments)
    workers = [start(arguments, WAIT="1") for _ in range(count)]
    whole = stored = 0
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        regions = Path(f"/proc/{worker.pid}/smaps").read_text()
        for name, size in re.findall(r"(?ms)^\w+-\w+ ([^\n]*)$.*?^Pss: +(\d+)", regions):
            whole, stored = whole + int(size), stored + int(size) * (".armnn" in name)
    for worker in workers:
        worker.communicate()
    return [whole * 1024e-6, stored * 1024e-6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path, help="where the models are")
    parser.add_argument("-k", nargs="+", default=[*SINGLE_CALLS, *JOBS], metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--first", action="store_true", help="always start with an empty cache")
    parser.add_argument("--workers", type=int, help="the memory of so many processes instead")
    arguments, ratios = parser.parse_args(), []
    header = ["Program", "First result, s", "Whole process, s", "Ratio", "Peak, MB"]
    header = ["Program", "Ours, MB", "Of it mapped", "Theirs, MB"] if arguments.workers else header
    print(f"| {' | '.join(header)} |\n| --- |{' ---: |' * (len(header) - 1)}")
    # The drop-in stores a model by its content, so a generated one may lie anywhere.
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.k:
            file = JOBS[name].file if name in JOBS else name
            if not (path := find(file, [*arguments.folders, MODELS], Path(scratch))):
                print(f"{name} is left out: no folder has {file}", file=sys.stderr)
                continue
            program = [PROGRAM, path, *[name] * (name in JOBS)]
            if arguments.workers:
                ours = shared_memory([*DROP_IN, *program], arguments.workers)
                theirs, _ = shared_memory(program, arguments.workers)
                cells = [f"{x:.0f}" for x in (*ours, theirs)]
            else:
                a, b = compare(program, arguments.rounds, first=arguments.first)
                ratios += [a.whole / b.whole] * (name in JOBS)
                cells = [f"{a.first:.2f} / {b.first:.2f}", f"{a.whole:.2f} / {b.whole:.2f}"]
                cells += [f"{a.whole / b.whole:.2f}", f"{a.peak:.0f} / {b.peak:.0f}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if ratios:
        print(f"\nThe geometric mean of the jobs is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
