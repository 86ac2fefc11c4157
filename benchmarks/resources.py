"""What CpuAcc costs besides time per call: memory, batches, idling and excess threads.

    python benchmarks/resources.py [MODEL or FOLDER ...] [--main MODEL ...]

Memory is measured for every model, and the rest for the main ones. It needs Linux's /proc.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import contenders
from contenders import Subject

import armnn_core as armnn

BACKENDS = ["CpuAcc", "CpuRef"]
MEGABYTE = 1e6


def medians(*runs: Callable[[], object]) -> list[float]:
    """The median seconds of each run, over alternating rounds."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(3):
        for run, samples in zip(runs, times):
            run()
            end = time.perf_counter() + 0.15
            while (start := time.perf_counter()) < end:
                run()
                samples.append(time.perf_counter() - start)
    return [statistics.median(samples) for samples in times]


def runner(subject: Subject, threads: int | None = None) -> Callable[[], dict]:
    model = armnn.load(
        subject.path, backends=BACKENDS, threads=threads, input_shapes=shapes(subject)
    )
    return lambda: model.run(*subject.inputs)


def shapes(subject: Subject) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in zip(subject.names, subject.inputs)}


def main_figures(path: Path) -> Iterator[tuple[str, str]]:
    subject, cores = contenders.prepare(path), len(os.sched_getaffinity(0))
    usual = runner(subject)
    one, ten, crowded = medians(
        usual, runner(contenders.prepare(path, 10)), runner(subject, 4 * cores)
    )
    yield "Batch 10 over batch 1", f"{ten / one:.1f}"
    yield f"{4 * cores} threads over {cores}, on {cores} cores", f"{crowded / one:.2f}"
    tracemalloc.start()
    output_bytes = sum(x.nbytes for x in usual().values())
    yield (
        "Allocated by a run beyond its outputs",
        f"{tracemalloc.get_traced_memory()[1] - output_bytes} bytes",
    )
    tracemalloc.stop()
    time.sleep(0.1)
    before = time.process_time()
    time.sleep(1)
    yield "CPU time in an idle second", f"{1000 * (time.process_time() - before):.1f} ms"


def peak_bytes_here(subject: Subject) -> int:
    runner(subject)()
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def peak_bytes(subject: Subject) -> int:
    """The peak resident memory of a new process that loads and runs a model, with a warm cache."""
    runner(subject)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(peak_bytes_here, subject).result()


def live_bytes(subject: Subject) -> int:
    """The largest set of computed tensors that exist together, in the order of the file."""
    live, most = set(), 0
    for layer in reversed(armnn.parse(subject.path, input_shapes=shapes(subject)).layers):
        live |= {x for x in (*layer.inputs, *layer.outputs) if x.data is None}
        most = max(most, sum(x.info.nbytes for x in live))
        live -= set(layer.outputs)
    return most


def memory_rows(subjects: Sequence[Subject]) -> Iterator[list[str]]:
    """Each model's peak above that of the smallest of its format, and the budget for that."""
    baselines: dict[str, int] = {}
    for subject in sorted(subjects, key=lambda subject: subject.path.stat().st_size):
        peak, file, live = peak_bytes(subject), subject.path.stat().st_size, live_bytes(subject)
        extra = peak - baselines.setdefault(subject.path.suffix, peak)
        figures = (file, live, peak, extra, 4 * file + 2 * live + 50 * MEGABYTE)
        yield [subject.path.name, *(f"{x / MEGABYTE:.1f}" for x in figures)]


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in header, ["---", *["---:"] * (len(header) - 1)], *rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=[contenders.MODELS])
    default = contenders.MODELS / "mobilenet_v2_224_int8.tflite"
    parser.add_argument("--main", nargs="*", type=Path, default=[default])
    arguments = parser.parse_args()
    if columns := [dict(main_figures(path)) for path in arguments.main]:
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        print_table(["", *(path.name for path in arguments.main)], rows)
    subjects = list(contenders.runnable(contenders.find_models(arguments.models)))
    header = ["Megabytes", "File", "Live tensors", "Peak", "Above the smallest model", "Budget"]
    print_table(header, list(memory_rows(subjects)))


if __name__ == "__main__":
    main()
