"""Transformers on GpuAcc beside PyTorch and its Inductor, on one NVIDIA GPU, from host to host.

    python benchmarks/gpu_transformers.py [--language optimum/model.onnx] [--precisions fp16]

Needs torch, transformers and armnn-onnx. BERT-base and ViT-B/16 are classifiers with seeded random
weights. PyTorch uses its fused attention, has TF32 off, and its time is the best of eager and CUDA
graph, both memory formats, and pageable and pinned upload. Inductor has frozen weights.

The language model is optimum's export of a Llama, with its config.json beside it; PyTorch
decodes with the same architecture and a static cache, in a CUDA graph.
"""

import argparse
import copy
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from gpu import (
    DTYPES,
    TOLERANCES,
    Forward,
    Run,
    graphed,
    inductor,
    medians,
    set_up_torch,
    timed_cells,
    torch_peers,
)
from job_list import empty_cache, token_feeds

import armnn_core as armnn

Feeds = dict[str, np.ndarray]

_LABELS = 1000
_PROMPT, _CAPACITY = 128, 256


class Case(NamedTuple):
    network: str
    batch: int
    tokens: int = 197


CASES = [Case("BERT-base", 1, 128), Case("BERT-base", 16, 512), Case("ViT-B/16", 16)]


class Classifier(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        torch.manual_seed(0)
        if name == "BERT-base":
            config = transformers.BertConfig(num_labels=_LABELS)
            self.model = transformers.BertForSequenceClassification(config)
        else:
            config = transformers.ViTConfig(num_labels=_LABELS)
            self.model = transformers.ViTForImageClassification(config)
        self.eval().requires_grad_(False).cuda()

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if mask is None:
            return self.model(x.to(self.model.dtype)).logits.float()
        return self.model(x, attention_mask=mask[:, None, None, :].bool()).logits.float()


def feeds_of(case: Case) -> Feeds:
    random = np.random.default_rng(0)
    if case.network != "BERT-base":
        return {"images": random.standard_normal((case.batch, 3, 224, 224), np.float32)}
    lengths = random.integers(case.tokens // 2, case.tokens, (case.batch, 1))
    return {
        "tokens": random.integers(0, 30000, (case.batch, case.tokens)),
        "mask": (np.arange(case.tokens) < lengths).astype(np.int64),
    }


def exported(case: Case, network: Classifier, folder: Path) -> Path:
    path, feeds = folder / f"{case.network[:3]}_{case.batch}.onnx", feeds_of(case)
    if not path.exists():
        inputs = tuple(torch.from_numpy(x).cuda() for x in feeds.values())
        torch.onnx.export(network, inputs, path, input_names=list(feeds), dynamo=False)
    return path


def converted(network: Classifier, precision: str, layout: torch.memory_format) -> Forward:
    return copy.deepcopy(network).to(DTYPES[precision], memory_format=layout)


def row(label: str, precision: str, runs: dict[str, Run], error: float) -> str:
    if not error <= TOLERANCES[precision]:
        raise SystemExit(f"{label} in {precision} is wrong: the relative error is {error}")
    return f"| {' | '.join([label, precision, *timed_cells(medians(runs))])} | {error:.0e} |"


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def compare(case: Case, folder: Path, precisions: Iterable[str]) -> Iterator[str]:
    network, feeds = Classifier(case.network), feeds_of(case)
    path, resident = exported(case, network, folder), map(torch.from_numpy, feeds.values())
    expected = copy.deepcopy(network).double()(*(x.cuda() for x in resident)).cpu().numpy()
    for precision in precisions:
        with armnn.load(path, backends=["GpuAcc"], precision=precision, cache=False) as model:
            runs: dict[str, Run] = {
                "GpuAcc": lambda: next(iter(model.run(feeds).values())),
                **torch_peers(partial(converted, network, precision), feeds.values()),
            }
            label = f"{case.network}, {case.batch} x {case.tokens}"
            yield row(label, precision, runs, distance(runs["GpuAcc"](), expected))


def torch_decoder(folder: Path, *, is_compiled: bool) -> Run:
    config = transformers.AutoConfig.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_config(config).half().cuda().eval()
    cache = transformers.StaticCache(config=config, max_cache_len=_CAPACITY)
    host = torch.ones((1, 1), dtype=torch.int64)
    token, position = host.cuda(), torch.full((1, 1), _PROMPT).cuda()
    mask = (torch.arange(_CAPACITY) <= _PROMPT).reshape(1, 1, 1, -1).cuda()
    model.requires_grad_(False)

    def step() -> torch.Tensor:
        return model(token, mask, position, past_key_values=cache, use_cache=True).logits.float()

    step()  # The cache allocates its tensors at first use.
    replay = graphed(inductor(step) if is_compiled else step)
    steps = itertools.count()

    def run() -> np.ndarray:
        if next(steps) % _PROMPT == 0:
            cache.reset()
        token.copy_(host)
        return replay().cpu().numpy()

    return run


def decoder(path: Path, backend: str, precision: str) -> Run:
    """Each call decodes a token. One in 128 first starts again, with a prompt of as many."""
    with armnn.load(path, backends=["CpuRef"], cache=False) as model:
        cache = empty_cache({name: info.shape for name, info in model.inputs.items()})
    shapes = {name: (1, x.shape[1], None, x.shape[3]) for name, x in cache.items()}
    state = {name: name.replace("past_key_values", "present") for name in cache}
    model = armnn.load(
        path, backends=[backend], precision=precision, state=state, input_shapes=shapes, cache=False
    )
    tokens = np.random.default_rng(0).integers(0, 256, (1, _CAPACITY))
    positions = itertools.cycle(range(_PROMPT, _CAPACITY))

    def run() -> np.ndarray:
        if (past := next(positions)) == _PROMPT:
            model.reset_state()
            model.run(token_feeds(model.inputs, tokens[:, :past], 0))
        return model.run(token_feeds(model.inputs, tokens[:, past : past + 1], past))["logits"]

    return run


def compare_decoding(path: Path) -> str:
    ours, reference = decoder(path, "GpuAcc", "fp16"), decoder(path, "CpuRef", "fp32")
    error = max(distance(ours(), reference()) for _ in range(3))
    runs = {
        "GpuAcc": ours,
        "PyTorch": torch_decoder(path.parent, is_compiled=False),
        "Inductor": torch_decoder(path.parent, is_compiled=True),
    }
    return row("Language model, one token", "fp16", runs, error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--language", type=Path, help="a language model to decode with")
    parser.add_argument("--exports", type=Path, help="where to keep the exported files")
    parser.add_argument("--precisions", nargs="+", choices=DTYPES, default=DTYPES)
    arguments = parser.parse_args()
    set_up_torch()
    peers = "PyTorch | Ratio | Inductor | Ratio"
    print(f"| Network | Precision | GpuAcc | {peers} | Error |\n" + "|---" * 8 + "|")
    if arguments.language:
        print(compare_decoding(arguments.language), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            rows = compare(case, arguments.exports or Path(folder), arguments.precisions)
            print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
