"""`torch.compile(backend="armnn")` beside eager PyTorch, and beside Inductor with freezing.

    python benchmarks/pytorch.py [--threads N] [MODEL ...]

The models have their full size and random weights. Each first call is timed in a process of its
own, with empty caches. Then one process takes turns between the three. Inductor needs g++.
Install armnn-neon as users do, not editably: only then does it come with its kernels.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import timm
import torch
import torchvision
import transformers

ROUNDS = 7
BACKENDS = {"armnn": None, "inductor": {"freezing": True}}


def picture() -> torch.Tensor:
    return torch.randn(1, 3, 224, 224)


def tokens() -> torch.Tensor:
    return torch.randint(1000, (1, 128))


# torchvision imports any module called "pytorch" as it starts, so nothing of it is used yet here.
MODELS: dict[str, tuple[Callable[[], torch.nn.Module], Callable[[], torch.Tensor]]] = {
    "resnet50": (lambda: torchvision.models.resnet50(), picture),
    "mobilenet_v2": (lambda: torchvision.models.mobilenet_v2(), picture),
    "convnext_tiny": (lambda: torchvision.models.convnext_tiny(), picture),
    "vit_small": (lambda: timm.create_model("vit_small_patch16_224"), picture),
    "minilm": (
        lambda: transformers.BertModel(
            transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
        ),
        tokens,
    ),
    "distilgpt2": (
        lambda: transformers.GPT2Model(transformers.GPT2Config(n_layer=6, use_cache=False)),
        tokens,
    ),
}


def prepared(name: str, threads: int) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    build, make_input = MODELS[name]
    return build().eval(), make_input()


def first_call(name: str, threads: int, backend: str) -> float:
    model, x = prepared(name, threads)
    start = time.perf_counter()
    torch.compile(model, backend=backend, options=BACKENDS[backend])(x)
    return time.perf_counter() - start


def contenders(name: str, threads: int) -> dict[str, Callable[[], object]]:
    """Each has run once, and given eager's result."""
    model, x = prepared(name, threads)
    calls = {"eager": lambda: model(x)[0]}
    for backend, options in BACKENDS.items():
        compiled = torch.compile(model, backend=backend, options=options)
        calls[backend] = lambda compiled=compiled: compiled(x)[0]
        expected = calls["eager"]()
        assert (calls[backend]() - expected).double().norm() <= 1e-4 * expected.double().norm()
    return calls


def timed(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The median seconds of each. A turn's first call waits out the last one's spinning threads."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            for _ in range(2):
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def later_calls(name: str, threads: int) -> dict[str, float]:
    return timed(contenders(name, threads))


def in_new_process(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments, ratios = parser.parse_args(), []
    print("| Model | Ours, ms | Eager | Inductor | Our first call, s | Inductor's |")
    print("|---|---:|---:|---:|---:|---:|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            for variable in "ARMNN_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR":
                os.environ[variable] = str(Path(folder, variable))
            first = [in_new_process(first_call, name, arguments.threads, x) for x in BACKENDS]
            later = in_new_process(later_calls, name, arguments.threads)
        ours, eager, inductor = (later[x] * 1000 for x in ("armnn", "eager", "inductor"))
        print(f"| {name} |", " | ".join(f"{x:.1f}" for x in (ours, eager, inductor, *first)), "|")
        ratios.append((ours / eager, ours / inductor, first[0] / first[1]))
    means = map(statistics.geometric_mean, zip(*ratios))
    print("\nOur time over eager's: {:.2f}, Inductor's: {:.2f}; first calls: {:.2f}".format(*means))


if __name__ == "__main__":
    main()
