"""What a call costs beyond its kernels, and how callers that share a model scale.

python benchmarks/callers.py [--small MODEL] [--large MODEL]
"""

import argparse
import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contenders

import armnn_core as armnn

ROUNDS = 9


def call_costs(path: Path) -> None:
    subject = contenders.prepare(path)
    model = armnn.load(path, backends=["CpuAcc"], threads=1)
    arrays, feeds = subject.inputs, dict(zip(subject.names, subject.inputs))
    calls = {
        "with arrays": lambda: model.run(*arrays),
        "with a dict": lambda: model.run(feeds),
        "in its own runtime": contenders.OWN_RUNTIMES[path.suffix](path, arrays, 1),
    }
    rounds = [[timeit.timeit(call, number=2000) for call in calls.values()] for _ in range(ROUNDS)]
    for name, times in zip(calls, zip(*rounds)):
        print(f"{path.name} {name}: {statistics.median(times) / 2000 * 1e6:.1f} us")


def scaling(path: Path) -> None:
    arrays = contenders.prepare(path).inputs
    model = armnn.load(path, backends=["CpuAcc"], threads=1)

    def calls_a_second(_: int) -> float:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 0.3:
            model.run(*arrays)
            count += 1
        return count / elapsed

    with ThreadPoolExecutor(2) as pool:
        rounds = [[sum(pool.map(calls_a_second, range(n))) for n in (1, 2)] for _ in range(ROUNDS)]
    ratio = statistics.median(two / one for one, two in rounds)
    print(f"{path.name}: two callers with threads=1 do {ratio:.2f} times the work of one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", type=Path, default=contenders.MODELS / "mlperf_ad_int8.tflite")
    default = contenders.MODELS / "mobilenet_v2_224_int8.tflite"
    parser.add_argument("--large", type=Path, default=default)
    arguments = parser.parse_args()
    call_costs(arguments.small)
    scaling(arguments.large)


if __name__ == "__main__":
    main()
