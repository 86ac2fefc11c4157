"""Runs applications unmodified on ONNX Runtime and through `python -m armnn_compat`.

Each time is that of a whole process, the best of some rounds. Before them each side runs once on
other inputs, which fills our cache directory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from application_models import model_folder
from application_programs import PROGRAMS

SCRIPT = Path(__file__).with_name("application_programs.py")
SIDES = {"onnxruntime": [], "armnn": ["-m", "armnn_compat"]}
WARM_UP_SEED, SEED = 0, 1
# The bounds of docs/architecture.md, for float and for quantized models.
MAX_ERROR, MAX_QUANTIZED_ERROR = 1e-4, 0.05
# Its error is the median over the sentences. In some, an activation that rounds the other way
# grows to 0.1, which is also how far ONNX Runtime's levels of optimization are from each other.
QUANTIZED = "quantize_dynamic"


def run(side, arguments, seed, cache):
    """The seconds that the process took, and its results."""
    name, *folder = arguments
    results = cache.with_name("results.npz")
    environment = os.environ | {"ARMNN_CACHE_DIR": str(cache), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, *SIDES[side], SCRIPT, name, str(seed), results, *folder]
    start = perf_counter()
    subprocess.run(command, env=environment, check=True)
    seconds = perf_counter() - start
    with np.load(results) as arrays:
        return seconds, list(arrays.values())


def error(ours, theirs, summary=np.max):
    """The largest relative L2 error of a float array; infinite if anything else differs."""
    if [(x.shape, x.dtype) for x in ours] != [(x.shape, x.dtype) for x in theirs]:
        return np.inf
    errors = [0.0] * len(ours)
    for position, (a, b) in enumerate(zip(ours, theirs)):
        if not np.array_equal(a, b):
            is_float = a.dtype.kind == "f"
            errors[position] = np.linalg.norm(a - b) / np.linalg.norm(b) if is_float else np.inf
    return summary(errors)


def measure(name, rounds, scratch):
    arguments, cache = [name, *model_folder(name)], scratch / "cache"
    for side in SIDES:
        run(side, arguments, WARM_UP_SEED, cache)
    times, results = {side: [] for side in SIDES}, {}
    for _ in range(rounds):
        for side in SIDES:
            seconds, results[side] = run(side, arguments, SEED, cache)
            times[side].append(seconds)
    best = min(times["armnn"]), min(times["onnxruntime"])
    summary = np.median if name == QUANTIZED else np.max
    return *best, error(results["armnn"], results["onnxruntime"], summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PROGRAMS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"there is no application {unknown.pop()}")
    print(
        "| Application | Arm NN, s | ONNX Runtime, s | Ratio | Largest error |",
        "|---" * 5 + "|",
        sep="\n",
    )
    wrong = []
    for name in options.names or PROGRAMS:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                ours, theirs, found = measure(name, options.rounds, Path(scratch))
        except subprocess.CalledProcessError:
            ours = theirs = found = np.nan
        print(
            f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {found:.1e} |",
            flush=True,
        )
        if not found <= (MAX_QUANTIZED_ERROR if name == QUANTIZED else MAX_ERROR):
            wrong.append(name)
    if wrong:
        sys.exit(f"failed, or gave other results: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
