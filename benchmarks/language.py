"""A language model on CpuAcc, beside ONNX Runtime and llama.cpp.

    python benchmarks/language.py speed MODEL.onnx [--gguf Q4_0.gguf] [--threads 1 2]
    python benchmarks/language.py accuracy FLOAT.onnx OTHER.onnx ...

The files are from ONNX Runtime's model builder or, for `accuracy`, from optimum too. For `speed`,
each runtime keeps its own cache and appends to it in place; they take turns, and the medians count.
llama.cpp comes from `llama-cpp-python`, built with `CMAKE_ARGS=-DGGML_NATIVE=ON`. It computes the
logits of a prompt's last token, and the others those of every token, as the ONNX file says.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from bandwidth import Reader
from job_list import Feeds, Shapes, empty_cache, token_feeds, updated_cache
from jobs import Load, cpuacc, onnx_runtime

import armnn_core as armnn

Feed = Callable[[np.ndarray, int], object]
"""Gives a runtime some tokens after so many earlier ones. With 0, it starts afresh."""

_PROMPT, _CONTEXTS, _TOKENS_PER_TURN = 128, (128, 1024), 6
_CAPACITY = 2048
_REST_SECONDS = 0.05  # For the last runtime's threads to stop spinning.


def cache_shapes(path: Path) -> Shapes:
    with armnn.load(path, backends=["CpuRef"]) as model:
        cache = empty_cache({name: info.shape for name, info in model.inputs.items()})
    return {name: (1, x.shape[1], None, x.shape[3]) for name, x in cache.items()}


def present(past: str) -> str:
    return past.replace("past_key_values", "present")


def cpuacc_feed(path: Path, cache: Shapes, threads: int) -> Feed:
    state = {name: present(name) for name in cache}
    model = armnn.load(path, backends=["CpuAcc"], threads=threads, state=state, input_shapes=cache)

    def feed(tokens: np.ndarray, past: int) -> object:
        if not past:
            model.reset_state()
        return model.run(token_feeds(model.inputs, tokens[None], past))

    return feed


def onnx_runtime_feed(path: Path, cache: Shapes, threads: int) -> Feed:
    """Each past and its present are bound to one buffer, as in onnxruntime-genai."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    binding, inputs = session.io_binding(), [port.name for port in session.get_inputs()]
    buffers = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((1, x[1], _CAPACITY, x[3]), "f4"))
        for name, x in cache.items()
    }
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(present(name), buffer)

    def feed(tokens: np.ndarray, past: int) -> object:
        for name, array in (feeds := token_feeds(inputs, tokens[None], past)).items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return feeds, buffers

    return feed


def llama_cpp_feed(path: Path, threads: int, *, flash: bool) -> Feed:
    from llama_cpp import Llama

    counts = {"n_threads": threads, "n_threads_batch": threads, "n_ctx": _CAPACITY}
    model = Llama(str(path), flash_attn=flash, verbose=False, **counts)

    def feed(tokens: np.ndarray, past: int) -> object:
        model.n_tokens = past
        return model.eval(tokens.tolist())

    return feed


def timed(feed: Feed, tokens: np.ndarray, past: int, count: int) -> float:
    start = time.perf_counter()
    feed(tokens[past : past + count], past)
    return time.perf_counter() - start


def turns(feeds: list[Feed], rounds: int) -> Iterator[tuple[int, Feed]]:
    for number in range(rounds):
        for feed in feeds:
            time.sleep(_REST_SECONDS)
            yield number, feed


def print_row(job: str, threads: int, times: list[list[float]], floor: float | None = None) -> None:
    """llama.cpp counts with the better of its two ways to attend."""
    ours, peer, *llama = (1000 * statistics.median(x) for x in times)
    cells = [f"{ours:.1f}", f"{peer:.1f}", f"{min(llama):.1f}" if llama else ""]
    cells += [f"{ours / min([peer, *llama]):.2f}", f"{1000 * floor:.1f}" if floor else ""]
    print(f"| {job} | {threads} | {' | '.join(cells)} |", flush=True)


def compare_speed(arguments: argparse.Namespace, cache: Shapes, threads: int) -> None:
    path, rounds = arguments.model, arguments.rounds
    feeds = [cpuacc_feed(path, cache, threads), onnx_runtime_feed(path, cache, threads)]
    if arguments.gguf:
        feeds += [llama_cpp_feed(arguments.gguf, threads, flash=x) for x in (False, True)]
    tokens = np.random.default_rng(0).integers(1, 256, _CAPACITY)
    times: dict[Feed, list[float]] = {feed: [] for feed in feeds}
    for _, feed in turns(feeds, 1 + rounds):
        times[feed].append(timed(feed, tokens, 0, _PROMPT))
    print_row(f"Prompt of {_PROMPT}", threads, [x[1:] for x in times.values()])
    weight_bytes = sum(x.stat().st_size for x in path.parent.glob(f"{path.name}*"))
    bytes_per_token, known = sum(4 * x[1] * x[3] for x in cache.values()), _PROMPT
    for context in arguments.contexts:
        for feed in feeds if context > known else ():
            timed(feed, tokens, known, context - known)
        reader, floors = Reader(weight_bytes + context * bytes_per_token, threads), []
        times = {feed: [] for feed in feeds}
        for number, feed in turns(feeds, rounds):
            if feed is feeds[0]:
                floors.append(reader.seconds())
            first = max(context, known) + number * _TOKENS_PER_TURN
            positions = range(first, first + _TOKENS_PER_TURN)
            times[feed] += [timed(feed, tokens, past, 1) for past in positions]
        known = positions.stop
        job = f"A token after {context:,}"
        print_row(job, threads, list(times.values()), statistics.median(floors))


def speed(arguments: argparse.Namespace) -> None:
    print("| Milliseconds | Threads | CpuAcc | ONNX Runtime | llama.cpp | Ratio | Reading |")
    print("| --- |" + " ---: |" * 6)
    cache = cache_shapes(arguments.model)
    for threads in arguments.threads:
        compare_speed(arguments, cache, threads)


def decode(
    load: Load, path: Path, prompt: list[int], forced: list[int] | None = None
) -> np.ndarray:
    """The logits of 32 steps, each of which takes the likeliest token unless one is `forced`."""
    run, inputs = load(path, 1)
    cache, past, tokens, logits = empty_cache(inputs), 0, prompt, []
    for step in range(32):
        outputs: Feeds = run(token_feeds(inputs, np.array([tokens]), past) | cache)
        cache, past = updated_cache(cache, outputs), past + len(tokens)
        logits.append(outputs["logits"][0, -1])
        tokens = [forced[step] if forced else int(logits[-1].argmax())]
    return np.array(logits)


def accuracy(arguments: argparse.Namespace) -> None:
    """Every file follows the tokens that ONNX Runtime chooses with the float one."""
    exact = decode(onnx_runtime(), arguments.models[0], arguments.prompt)
    chosen = exact.argmax(1).tolist()
    print("| File | Distance from the float logits | Ratio | Same token, of 32 |")
    print("| --- | ---: | ---: | ---: |")
    for path in arguments.models:
        both = [decode(x(), path, arguments.prompt, chosen) for x in (cpuacc, onnx_runtime)]
        ours, theirs = (np.linalg.norm(x - exact) / np.linalg.norm(exact) for x in both)
        ratio = f"{ours / theirs:.2f}" if theirs > 1e-4 else ""
        same = " / ".join(str(np.count_nonzero(x.argmax(1) == chosen)) for x in both)
        print(f"| {path.parent.name}/{path.name} | {ours:.3g} / {theirs:.3g} | {ratio} | {same} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    timing, checking = commands.add_parser("speed"), commands.add_parser("accuracy")
    timing.add_argument("model", type=Path)
    timing.add_argument("--gguf", type=Path, help="the same model for llama.cpp")
    timing.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    timing.add_argument("--contexts", nargs="*", type=int, default=_CONTEXTS)
    timing.add_argument("--rounds", type=int, default=5)
    timing.set_defaults(command=speed)
    checking.add_argument("models", nargs="+", type=Path, help="the float one first")
    checking.add_argument("--prompt", nargs="+", type=int, default=[6403, 1980, 253, 655, 28])
    checking.set_defaults(command=accuracy)
    arguments = parser.parse_args()
    arguments.command(arguments)


if __name__ == "__main__":
    main()
