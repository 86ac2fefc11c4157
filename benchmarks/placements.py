"""The default and the measured placement, beside the faster of CpuAcc and GpuAcc alone.

    python benchmarks/placements.py [MODEL or FOLDER ...] [--fill]

Times are median milliseconds over alternating rounds. `--fill` only fills the kernel caches.
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

import contenders
import numpy as np

import armnn_core as armnn

WAYS = {
    "CpuAcc": {"backends": ["CpuAcc", "CpuRef"]},
    "GpuAcc": {"backends": ["GpuAcc", "CpuRef"]},
    "default": {},
    "measured": {"placement": "measured"},
}


def median_time(model: armnn.Model, inputs: list[np.ndarray]) -> float:
    times, end = [], time.perf_counter() + 0.04
    while (start := time.perf_counter()) < end:
        model.run(*inputs)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def row(path: Path, rounds: int) -> str:
    models = {way: armnn.load(path, **options) for way, options in WAYS.items()}
    inputs = [contenders.sample_input(*port, 1) for port in models["default"].inputs.items()]
    for model in models.values():
        model.run(*inputs)
    times = [[median_time(model, inputs) for model in models.values()] for _ in range(rounds)]
    cpu, gpu, default, measured = map(statistics.median, zip(*times))
    ((home, _),) = Counter(x.backend for x in models["default"].placement).most_common(1)
    ratios = " | ".join(f"{x / min(cpu, gpu):.2f}" for x in (default, measured))
    return f"| {path.name} | {cpu:.3f} | {gpu:.3f} | {home} | {ratios} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=[contenders.MODELS])
    parser.add_argument("--fill", action="store_true")
    arguments = parser.parse_args()
    print("| Model | CpuAcc | GpuAcc | Default on | Default | Measured |\n|" + " --- |" * 6)
    for path in contenders.find_models(arguments.models):
        try:
            print(row(path, 1 if arguments.fill else 5), flush=True)
        except armnn.ParseException as error:
            print(f"{path.name} is left out: {error}")


if __name__ == "__main__":
    main()
