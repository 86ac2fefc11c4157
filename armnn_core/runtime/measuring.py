"""`placement="measured"`: times a few whole placements, and says which is the fastest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from time import perf_counter

import numpy as np

from ..compiler.planning.library import Preference
from ..exceptions import ArmnnException
from ..plugins.backend_id import BackendId

Trial = Callable[[Preference], AbstractContextManager[Callable[[], object]]]
"""Loads the model with a preference, and gives a function that runs it once."""

_ROUNDS = 8
_SECONDS_A_ROUND = 0.02


def fastest(backends: Sequence[BackendId], trial: Trial) -> Preference:
    """The candidates take turns, so that a busy moment does not fall on one of them alone."""
    runs = {}
    with ExitStack() as stack:
        for preference in (candidates := list(_candidates(backends))):
            try:
                (run := stack.enter_context(trial(preference)))()
                runs[preference] = run
            except ArmnnException:
                continue  # If all fail, the real call says why.
        rounds: dict[Preference, list[float]] = {preference: [] for preference in runs}
        for _ in range(_ROUNDS if len(runs) > 1 else 0):
            for preference, run in runs.items():
                rounds[preference].append(float(np.median(list(_times(run)))))
    return min(rounds, key=lambda x: min(rounds[x], default=0), default=candidates[0])


def _candidates(backends: Sequence[BackendId]) -> Iterator[Preference]:
    """The estimate's choice, and each backend in front. CpuRef only catches what is left."""
    yield Preference(tuple(backends), by_cost=True)
    for id in backends[:-1] if backends[-1] == "CpuRef" else backends:
        yield Preference(tuple(dict.fromkeys([id, *backends])), by_cost=False)


def _times(run: Callable[[], object]) -> Iterator[float]:
    end = perf_counter() + _SECONDS_A_ROUND
    while (start := perf_counter()) < end:
        run()
        yield perf_counter() - start
