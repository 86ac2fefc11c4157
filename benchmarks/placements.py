"""The default and the measured placement, beside the faster of CpuAcc and GpuAcc alone.

    python benchmarks/placements.py [MODEL or FOLDER ...] [--rounds 7]

Times are milliseconds: the best median of some alternating rounds.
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
    times, end = [], time.perf_counter() + 0.03
    while (start := time.perf_counter()) < end:
        model.run(*inputs)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def home(model: armnn.Model) -> str:
    return Counter(x.backend for x in model.placement).most_common(1)[0][0]


def row(path: Path, rounds: int) -> str:
    models = {way: armnn.load(path, **options) for way, options in WAYS.items()}
    inputs = [contenders.sample_input(*port, 1) for port in models["default"].inputs.items()]
    for model in models.values():
        model.run(*inputs)
    times = [[median_time(model, inputs) for model in models.values()] for _ in range(rounds)]
    cpu, gpu, default, measured = map(min, zip(*times))
    chosen = (models["default"], default), (models["measured"], measured)
    ratios = " | ".join(f"{x / min(cpu, gpu):.2f} on {home(model)}" for model, x in chosen)
    return f"| {path.name} | {cpu:.3f} | {gpu:.3f} | {ratios} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=[contenders.MODELS])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    print("| Model | CpuAcc | GpuAcc | Default | Measured |\n|" + " --- |" * 5)
    for path in contenders.find_models(arguments.models):
        try:
            print(row(path, arguments.rounds), flush=True)
        except armnn.ParseException as error:
            print(f"{path.name} is left out: {error}")


if __name__ == "__main__":
    main()
