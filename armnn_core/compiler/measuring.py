"""`placement="measured"`: times a few whole placements, and says which is the fastest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from time import perf_counter

import numpy as np

from ..exceptions import ArmnnException
from ..plugins.backend_id import BackendId
from ..runtime.compiled_model import BackendOrder

Trial = Callable[[BackendOrder], AbstractContextManager[Callable[[], object]]]
"""Loads the model with an order, and gives a function that runs it once."""

_ROUNDS = 8
_SECONDS_A_ROUND = 0.02


def fastest(backends: Sequence[BackendId], trial: Trial) -> BackendOrder:
    """The candidates take turns, so that a busy moment does not fall on one of them alone."""
    runs = {}
    with ExitStack() as stack:
        for order in (candidates := list(_candidates(backends))):
            try:
                (run := stack.enter_context(trial(order)))()
                runs[order] = run
            except ArmnnException:
                continue  # If all fail, the real call says why.
        rounds: dict[BackendOrder, list[float]] = {order: [] for order in runs}
        for _ in range(_ROUNDS if len(runs) > 1 else 0):
            for order, run in runs.items():
                rounds[order].append(float(np.median(list(_times(run)))))
    return min(rounds, key=lambda x: min(rounds[x], default=0), default=candidates[0])


def _candidates(backends: Sequence[BackendId]) -> Iterator[BackendOrder]:
    """The estimate's choice, and each backend in front. CpuRef only catches what is left."""
    yield BackendOrder(tuple(backends), by_cost=True)
    for id in backends[:-1] if backends[-1] == "CpuRef" else backends:
        yield BackendOrder(tuple(dict.fromkeys([id, *backends])), by_cost=False)


def _times(run: Callable[[], object]) -> Iterator[float]:
    end = perf_counter() + _SECONDS_A_ROUND
    while (start := perf_counter()) < end:
        run()
        yield perf_counter() - start
