"""BERT-base on 8 x 128 tokens in bfloat16 and int8, on CpuAcc and beside its peers.

    python benchmarks/matrix_units.py [--threads 1 8] [--rounds 5]

Needs torch, transformers, onnxruntime and armnn-onnx, and includes OpenVINO if it is installed. The
weights are seeded random ones, and the int8 file is from ONNX Runtime's dynamic quantizer. The
error is the relative L2 distance of the last hidden states from PyTorch's in float32.
"""

import argparse
import copy
import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from contenders import Arrays, onnx_runtime
from onnxruntime.quantization import quantize_dynamic

import armnn_core as armnn

Run = Callable[[], np.ndarray]

_BATCH, _TOKENS = 8, 128
_TOLERANCES = {"fp32": 1e-4, "bf16": 0.02, "int8": 0.2}
_SECONDS_TO_SETTLE = 0.25  # The threads of the last runtime stop spinning within this.


class Encoder(torch.nn.Module):
    def __init__(self, **settings: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        config = transformers.BertConfig(**settings)
        self.model = transformers.BertModel(config, add_pooling_layer=False)
        self.eval().requires_grad_(False)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden = self.model(tokens, attention_mask=mask[:, None, None, :].bool())
        return hidden.last_hidden_state.float()


def sample_inputs() -> Arrays:
    random = np.random.default_rng(0)
    lengths = random.integers(_TOKENS // 2, _TOKENS, (_BATCH, 1))
    mask = (np.arange(_TOKENS) < lengths).astype(np.int64)
    return [random.integers(0, 30000, mask.shape), mask]


def export(encoder: Encoder, inputs: Arrays, folder: Path) -> tuple[Path, Path]:
    floats, integers = folder / "float.onnx", folder / "int8.onnx"
    torch.onnx.export(encoder, tuple(map(torch.from_numpy, inputs)), floats, dynamo=False)
    quantize_dynamic(floats, integers, op_types_to_quantize=["MatMul"])
    return floats, integers


def cpuacc(path: Path, inputs: Arrays, threads: int, kernels: str, precision: str = "fp32") -> Run:
    model = armnn.load(
        path,
        backends=["CpuAcc"],
        threads=threads,
        precision=precision,
        backend_options={"CpuAcc": {"kernels": kernels}},
        cache=False,
    )
    return lambda: next(iter(model.run(*inputs).values()))


def pytorch(module: Callable[..., torch.Tensor], inputs: Arrays) -> Run:
    def run() -> np.ndarray:
        with torch.no_grad():
            return module(*map(torch.from_numpy, inputs)).numpy()

    return run


def openvino(path: Path, inputs: Arrays, threads: int) -> Run:
    """With its default precision, which is bfloat16 where the processor has AMX."""
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs)[0]


def contenders(
    halves: torch.nn.Module, files: tuple[Path, Path], inputs: Arrays, threads: int
) -> dict[tuple[str, str], Run]:
    floats, integers = files
    torch.set_num_threads(threads)
    session = onnx_runtime(integers, inputs, threads)
    inductor = torch.compile(halves, options={"freezing": True, "cpp.dynamic_threads": True})
    runs = {("fp32", "CpuAcc"): cpuacc(floats, inputs, threads, "specialised")}
    for precision, path, asked in ("bf16", floats, "bf16"), ("int8", integers, "fp32"):
        runs[precision, "CpuAcc"] = cpuacc(path, inputs, threads, "specialised", asked)
        runs[precision, "CpuAcc, general kernels"] = cpuacc(path, inputs, threads, "general", asked)
        if importlib.util.find_spec("openvino"):
            runs[precision, "OpenVINO"] = openvino(path, inputs, threads)
    runs["bf16", "PyTorch"] = pytorch(halves, inputs)
    runs["bf16", "PyTorch's Inductor"] = pytorch(inductor, inputs)
    runs["int8", "ONNX Runtime"] = lambda: next(iter(session()))
    return dict(sorted(runs.items()))


def milliseconds(run: Run, threads: int) -> float:
    """Of one call. Where there are threads to wake, an untimed one comes before it."""
    if threads > 1:
        time.sleep(_SECONDS_TO_SETTLE)
        run()
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def report(
    runs: dict[tuple[str, str], Run], expected: np.ndarray, threads: int, rounds: int
) -> None:
    errors = {x: np.linalg.norm(y() - expected) / np.linalg.norm(expected) for x, y in runs.items()}
    for (precision, name), error in errors.items():
        if name.startswith("CpuAcc") and not error <= _TOLERANCES[precision]:
            raise SystemExit(f"{name} in {precision} is wrong: the relative error is {error}")
    samples = [{x: milliseconds(run, threads) for x, run in runs.items()} for _ in range(rounds)]
    times = {x: statistics.median(sample[x] for sample in samples) for x in runs}
    for (precision, name), taken in times.items():
        ratio, error = times[precision, "CpuAcc"] / taken, errors[precision, name]
        print(f"| {threads} | {precision} | {name} | {taken:.0f} | {ratio:.2f} | {error:.1e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[8, 1])
    parser.add_argument("--rounds", type=int, default=5)
    arguments, encoder, inputs = parser.parse_args(), Encoder(), sample_inputs()
    expected, halves = pytorch(encoder, inputs)(), copy.deepcopy(encoder).to(torch.bfloat16)
    with tempfile.TemporaryDirectory() as folder:
        files = export(encoder, inputs, Path(folder))
        print("| Threads | Precision | Runtime | ms | CpuAcc over it | Error |")
        for threads in arguments.threads:
            report(contenders(halves, files, inputs, threads), expected, threads, arguments.rounds)


if __name__ == "__main__":
    main()
