"""CpuAcc's general kernels beside its specialised ones, on one thread.

python benchmarks/kernel_tiers.py MODEL or FOLDER ...

The two take turns in one process, and a time is the best of their whole Python calls.
"""

import statistics
import sys
import time
from pathlib import Path

import contenders

ROUNDS, SECONDS = 5, 0.03


def best_time(run: contenders.Run) -> float:
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    ratios = []
    print("| Model | Specialised, ms | General, as a share of that |\n|---|---:|---:|")
    for subject in contenders.runnable(contenders.find_models(map(Path, sys.argv[1:]))):
        runs = [
            contenders.cpuacc(subject.path, subject.inputs, 1, x)
            for x in ("general", "specialised")
        ]
        general, special = map(min, zip(*([best_time(x) for x in runs] for _ in range(ROUNDS))))
        ratios.append(general / special)
        print(f"| {subject.path.stem} | {1000 * special:.3f} | {ratios[-1]:.2f} |")
    print(f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
