"""`armnn bench`: load time, latency and memory, with each backend in a fresh process."""

import multiprocessing
import signal
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil  # type: ignore[import-untyped, unused-ignore]

from armnn_core import ArmnnException, Model

from .. import terminal
from ..failures import require_working
from ..inputs.generated import Trial
from ..loading import REFERENCE, Loader, backend_list, start_runtime
from ..options import InputOptions
from ..report import CommandError, Document, Exit, Report

_SECONDS = 2.0
_FEWEST_RUNS = 5
_WARM_UP_RUNS = 2
_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}


@dataclass(frozen=True)
class Benchmark:
    loader: Loader
    files: Sequence[Path]
    inputs: InputOptions
    runs: int | None

    def measure(self, backend: str) -> Document:
        """The figures of one backend. CpuRef takes the layers that it declines."""
        process = psutil.Process()
        resident, start = process.memory_info().rss, perf_counter()
        with terminal.session(), self.loader.load([backend, REFERENCE]) as model:
            load_time = perf_counter() - start
            trial = Trial(model, self.loader, self.files, self.inputs)
            first, *_ = [_time(model, trial) for _ in range(1 + _WARM_UP_RUNS)]
            times = self._latencies(model, trial)
            require_working(model.placement)
            homes = [place.backend for place in model.placement if place.type != "MemCopy"]
            grown = process.memory_info().rss - resident
        percentiles = np.percentile(times, list(_PERCENTILES.values()))
        return {
            "backend": backend,
            "layers": len(homes),
            "own_layers": sum(home == backend for home in homes),
            "load_ms": 1e3 * load_time,
            "first_run_ms": 1e3 * first,
            "runs": len(times),
            "latency_ms": dict(zip(_PERCENTILES, 1e3 * percentiles)),
            "memory_mib": grown / 2**20,
        }

    def _latencies(self, model: Model, trial: Trial) -> list[float]:
        if self.runs:
            return [_time(model, trial) for _ in range(self.runs)]
        times: list[float] = []
        deadline = perf_counter() + _SECONDS
        while len(times) < _FEWEST_RUNS or perf_counter() < deadline:
            times.append(_time(model, trial))
        return times


def _time(model: Model, trial: Trial) -> float:
    with trial.running():
        start = perf_counter()
        model.run(trial.inputs)
        return perf_counter() - start


def bench_backends(benchmark: Benchmark, compute: Sequence[str] | None) -> Report:
    chosen = backend_list(compute)
    with start_runtime(benchmark.loader.runtime, chosen) as runtime:
        backends = chosen or list(runtime.device_spec.supported_backends)
    benchmark.loader.declared  # noqa: B018 (It is read here, so that no timed process does so.)
    results = []
    with terminal.progress("Timing", len(backends)) as advance:
        for backend in backends:
            results.append(_in_fresh_process(benchmark, backend))
            advance()
    failures = {result["backend"]: result["error"] for result in results if "error" in result}
    for error in dict.fromkeys(failures.values()):
        terminal.complain(f"{', '.join(x for x in failures if failures[x] == error)}: {error}")
    return Report({"results": results}, _show, Exit.ERROR if failures else Exit.OK)


def _in_fresh_process(benchmark: Benchmark, backend: str) -> Document:
    spawn = multiprocessing.get_context("spawn")
    # With the default handler, Ctrl-C ends the worker without a traceback.
    with ProcessPoolExecutor(1, spawn, signal.signal, (signal.SIGINT, signal.SIG_DFL)) as pool:
        try:
            return pool.submit(benchmark.measure, backend).result()
        except (ArmnnException, CommandError) as error:
            return {"backend": backend, "error": str(error)}
        except BrokenProcessPool:
            return {"backend": backend, "error": "its process died"}


def _show(document: Document) -> None:
    rows = [
        (
            x["backend"],
            f"{x['own_layers']}/{x['layers']}",
            f"{x['load_ms']:.0f}",
            *(f"{ms:.3f}" for ms in (x["first_run_ms"], *x["latency_ms"].values())),
            x["runs"],
            f"{x['memory_mib']:.0f}",
        )
        for x in document["results"]
        if "error" not in x
    ]
    if rows:
        figures = ["Layers", "Load", "First", *_PERCENTILES, "Runs", "MiB"]
        terminal.table(["Backend", *(f">{figure}" for figure in figures)], rows)
        terminal.say(f"Times are in ms. Layers that a backend declines run on {REFERENCE}.")
