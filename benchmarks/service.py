"""What a long-running service sees: two models at once, Ctrl-C, and memory after a large batch.

python benchmarks/service.py EMBEDDER.onnx

The embedder is a BERT with open sizes, such as the MiniLM of export_models.py.
"""

import argparse
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contenders
import numpy as np
import psutil

import armnn_core as armnn

ROUNDS = 5


def sentences(model: armnn.Model, batch: int, length: int) -> list[np.ndarray]:
    return [np.ones((batch, length), info.dtype) for info in model.inputs.values()]


def calls_a_second(job: tuple[armnn.Model, list[np.ndarray]]) -> float:
    (model, arrays), start, count = job, time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.3:
        model.run(*arrays)
        count += 1
    return count / elapsed


def sharing(embedder: armnn.Model) -> None:
    path = contenders.MODELS / "mobilenet_v2_224_int8.tflite"
    classifier = armnn.load(path, backends=["CpuAcc"]), contenders.prepare(path).inputs
    jobs, rounds = [(embedder, sentences(embedder, 1, 128)), classifier], []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(ROUNDS):
            alone = list(map(calls_a_second, jobs))
            rounds.append(np.divide(list(pool.map(calls_a_second, jobs)), alone))
    for name, kept in zip(("the embedder", path.name), np.median(rounds, axis=0)):
        print(f"beside the other, {name} keeps {kept:.2f} of its rate")


def ctrl_c(embedder: armnn.Model) -> None:
    arrays, sent, delays = sentences(embedder, 64, 256), [], []

    def press() -> None:
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for round in range(ROUNDS):
        threading.Timer(0.1 + 0.013 * round, press).start()
        try:
            while True:
                embedder.run(*arrays)
        except KeyboardInterrupt:
            delays.append(1e3 * (time.perf_counter() - sent[-1]))
    print(f"Ctrl-C takes {statistics.median(delays):.0f} ms, and at most {max(delays):.0f} ms")


def memory(embedder: armnn.Model) -> None:
    def megabytes_after(batch: int, length: int, seconds: float) -> str:
        embedder.run(*sentences(embedder, batch, length))
        time.sleep(seconds)
        return f"{psutil.Process().memory_info().rss / 1e6:.0f}"

    figures = [megabytes_after(*x) for x in ((1, 16, 0), (64, 256, 0), (1, 16, 1))]
    print("MB after one sentence, a batch of 64, and one sentence and a second:", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("embedder", type=Path)
    with armnn.load(parser.parse_args().embedder, backends=["CpuAcc"]) as embedder:
        for measure in memory, sharing, ctrl_c:
            measure(embedder)


if __name__ == "__main__":
    main()
