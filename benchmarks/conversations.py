"""Tokens a second of one conversation and of several, beside llama.cpp's batched decoding.

    python benchmarks/conversations.py MODEL.onnx [--gguf FILE] [--sessions 8] [--threads 2]

The conversations have 64, 80, 96, ... tokens behind them, and gain one in each step. The runtimes
take turns, and the median step counts. llama.cpp is built as for `language.py`, and counts with the
better of its two ways to attend. It also times a long prompt with and without `last_position`.
"""

import argparse
import logging
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from job_list import token_feeds

import armnn_core as armnn

_ROUNDS, _STEPS, _PROMPT = 6, 6, 1000


def lengths_of(count: int) -> range:
    return range(64, 64 + 16 * count, 16)


def our_step(model: armnn.Model, count: int) -> Callable[[], object]:
    sessions = [model.session() for _ in range(count)]
    for session, length in zip(sessions, lengths_of(count)):
        session.run(token_feeds(model.inputs, np.full((1, length), 500), 0))

    def step() -> object:
        calls = {x: token_feeds(model.inputs, np.array([[500]]), x.length) for x in sessions}
        return model.run_together(calls) if count > 1 else sessions[0].run(*calls.values())

    return step


def llama_cpp_step(path: Path, count: int, threads: int, flash: int) -> Callable[[], object]:
    import llama_cpp as api

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    weights = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
    options = api.llama_context_default_params()
    options.n_ctx, options.n_seq_max, options.flash_attn_type = 512 * count, count, flash
    options.n_threads = options.n_threads_batch = threads
    context, batch = api.llama_init_from_model(weights, options), api.llama_batch_init(512, 0, 1)
    lengths = [0] * count

    def decode(sequences: list[int], logits: bool) -> None:
        batch.n_tokens = len(sequences)
        for i, sequence in enumerate(sequences):
            batch.token[i], batch.pos[i], batch.logits[i] = 500, lengths[sequence], logits
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
            lengths[sequence] += 1
        if api.llama_decode(context, batch):
            raise SystemExit("llama.cpp failed to decode")

    for sequence, length in enumerate(lengths_of(count)):
        decode([sequence] * length, logits=False)
    return lambda: decode(list(range(count)), logits=True)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--gguf", type=Path, help="the same model for llama.cpp")
    parser.add_argument("--sessions", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    count, options = arguments.sessions, {"backends": ["CpuAcc"], "threads": arguments.threads}
    model = armnn.load(arguments.model, state="auto", last_position="logits", **options)
    steps = [our_step(model, 1), our_step(model, count)]
    for flash in (0, 1) if arguments.gguf else ():
        steps.append(llama_cpp_step(arguments.gguf, count, arguments.threads, flash))
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(_ROUNDS):
        for step, taken in zip(steps, times):
            time.sleep(0.05)  # For the last runtime's threads to stop spinning.
            taken += [seconds(step) for _ in range(_STEPS)]
    one, several, *theirs = map(statistics.median, times)
    print(f"One conversation: {1 / one:.0f} tokens a second")
    print(
        f"{count} conversations: {count / several:.0f}, {count * one / several:.1f} times as many"
    )
    if theirs:
        print(f"llama.cpp with {count}: {count / min(theirs):.0f}")
    prompt = token_feeds(model.inputs, np.full((1, _PROMPT), 500), 0)
    both = model, armnn.load(arguments.model, state="auto", **options)
    last, whole = (min(seconds(lambda x=x: x.session().run(prompt)) for _ in "abc") for x in both)
    print(f"A prompt of {_PROMPT}: {last:.2f} s with last_position, {whole:.2f} s without")


if __name__ == "__main__":
    main()
