"""What a new input width costs on GpuAcc, beside one that the previous call had.

    python benchmarks/gpu_widths.py ppocr_v4_rec_float.onnx

The model takes lines of text, [1, 3, 48, width]. After two untimed calls, each of 40 new widths
runs once and then five times more. Results are checked against ONNX Runtime's. No width may make
a program of the model or of OpenCL.
"""

import argparse
import logging
import statistics
import time
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime

import armnn_core as armnn
from armnn_cl.runtime.programs import Programs

WARMING_WIDTHS = (96, 99)
REPEATS = 5
TOLERANCE = 1e-4


def timed(model: armnn.Model, line: np.ndarray) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    (result,) = model.run(line).values()
    return 1000 * (time.perf_counter() - start), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    path = parser.parse_args().model
    random = np.random.default_rng(0)
    widths = (*WARMING_WIDTHS, *random.choice(range(100, 701), 40, replace=False))
    lines = [random.uniform(-1, 1, (1, 3, 48, width)).astype(np.float32) for width in widths]

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = [session.run(None, {session.get_inputs()[0].name: line})[0] for line in lines]
    del session, expected[: len(WARMING_WIDTHS)]

    start = time.perf_counter()
    model = armnn.load(path, backends=["GpuAcc"])
    for _ in WARMING_WIDTHS:
        model.run(lines.pop(0))
    print(f"Load and two calls: {time.perf_counter() - start:.1f} s")

    known, extra, errors = [], [], []
    with (
        mock.patch.object(
            Programs, "get", side_effect=SystemExit("a width needs an OpenCL program")
        ),
        mock.patch.object(logging.getLogger("armnn.programs"), "info") as made,
    ):
        for line, wanted in zip(lines, expected):
            first, result = timed(model, line)
            known.append(statistics.median(timed(model, line)[0] for _ in range(REPEATS)))
            extra.append(first - known[-1])
            errors.append(np.linalg.norm(result - wanted) / np.linalg.norm(wanted))
    if made.called:
        raise SystemExit("a width made another program of the model")

    error = np.max(errors)
    print(f"A known width: median {statistics.median(known):.2f} ms")
    quantiles = np.quantile(extra, [0.5, 0.9, 1])
    print(
        "A new width adds: median {:.2f}, 90th percentile {:.2f}, most {:.2f} ms".format(*quantiles)
    )
    print(f"Greatest relative L2 distance from ONNX Runtime: {error:.0e}")
    if not error <= TOLERANCE:
        raise SystemExit("the results are wrong")


if __name__ == "__main__":
    main()
