"""CpuAcc's attention, beside the same arithmetic as separate layers.

    python benchmarks/attention.py [--threads N] [--seconds S]

Each time is the best of alternating runs, with Python's few microseconds for a call. The separate
layers get no causal mask, which would only add to their time.
"""

import argparse
from time import perf_counter
from typing import NamedTuple
from unittest import mock

import numpy as np

import armnn_core as armnn
from armnn_core import layers

SWAP = layers.Permute((0, 2, 1, 3))


class Job(NamedTuple):
    queries: int
    keys: int
    heads: int
    key_heads: int
    depth: int
    masked: bool = False
    cached: bool = False
    causal: bool = False

    def shapes(self) -> list[tuple[int, ...]]:
        middle = (self.key_heads, self.keys) if self.cached else (self.keys, self.key_heads)
        keys, mask = (1, *middle, self.depth), (1, 1, 1, self.keys)
        return [(1, self.queries, self.heads, self.depth), keys, keys, *[mask] * self.masked]


JOBS = {
    **{f"MiniLM, {n} tokens": Job(n, n, 12, 12, 32, masked=True) for n in (6, 20, 48, 128)},
    "Whisper's encoder": Job(1500, 1500, 6, 6, 64),
    **{f"Whisper, {n} over 1,500": Job(n, 1500, 6, 6, 64, cached=True) for n in (1, 4)},
    **{f"SmolLM2, 1 over {n:,}": Job(1, n, 9, 3, 64, cached=True) for n in (128, 1024)},
    **{f"SmolLM2, prompt of {n:,}": Job(n, n, 9, 3, 64, causal=True) for n in (128, 1024)},
}


def separate_layers(network: armnn.Network, job: Job, inputs: list[armnn.Tensor]) -> armnn.Tensor:
    add, (queries, keys, values, *mask) = network.add, inputs
    queries = add(layers.Reshape((1, job.key_heads, -1, job.depth)), add(SWAP, queries))
    if not job.cached:
        keys, values = add(SWAP, keys), add(SWAP, values)
    scores = add(layers.BatchMatMul(transpose_b=True), queries, keys)
    scores = add(layers.Multiplication(), scores, job.depth**-0.5)
    shares = add(layers.Softmax(), add(layers.Addition(), scores, *mask) if mask else scores)
    sums = add(layers.BatchMatMul(), shares, values)
    return add(SWAP, add(layers.Reshape((1, job.heads, job.queries, job.depth)), sums))


def load(job: Job, threads: int, *, fused: bool) -> armnn.Model:
    network = armnn.Network()
    inputs = [network.input(f"input{i}", shape, "float32") for i, shape in enumerate(job.shapes())]
    layer = layers.Attention(
        job.depth**-0.5, heads_first=job.cached, masked=job.masked, causal=job.causal
    )
    network.output(
        "y", network.add(layer, *inputs) if fused else separate_layers(network, job, inputs)
    )
    # The optimizer would turn the separate layers into the one.
    with mock.patch("armnn_core.compiler.passes.transformers.attention", return_value=None):
        model = armnn.load(network, backends=["CpuAcc"], threads=threads)
    assert any(x.layer.type == "Attention" for x in model.placement) == fused
    return model


def best_times(job: Job, threads: int, seconds: float) -> list[float]:
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in job.shapes()]
    best = [np.inf, np.inf]
    with load(job, threads, fused=True) as fused, load(job, threads, fused=False) as separate:
        end = perf_counter() + seconds
        while np.inf in best or perf_counter() < end:
            for index, model in enumerate([fused, separate]):
                for _ in range(3):
                    start = perf_counter()
                    model.run(*arrays)
                    best[index] = min(best[index], perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each row")
    arguments = parser.parse_args()
    print("| Attention | Microseconds | Share of the separate layers' time |\n|---|---:|---:|")
    for label, job in JOBS.items():
        fused, separate = best_times(job, arguments.threads, arguments.seconds)
        print(f"| {label} | {fused * 1e6:,.0f} | {fused / separate:.2f} |")


if __name__ == "__main__":
    main()
