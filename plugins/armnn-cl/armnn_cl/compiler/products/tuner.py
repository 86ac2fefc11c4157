"""Timing a problem's variants on the device, and remembering the winner."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

from armnn_core.backend import DiskCache, sizes

from ...runtime.launcher import Launcher
from ..binding import TooLarge
from ..builder import PlanBuilder, Step
from ..launch import Launch
from ..linking import link
from .problem import Problem, Variant

_MOST_VARIANTS = 12
_ROUNDS = 5
# Another variant costs a program and must win by more than the noise.
_MARGIN = 0.97


def fastest(plan: PlanBuilder, problem: Problem, variants: Iterable[Variant]) -> Variant:
    """The winner among the first few variants, from the cache if it is there."""
    by_name = {repr(variant).encode(): variant for variant in islice(variants, _MOST_VARIANTS)}
    kind = problem.arithmetic, problem.input.dtype, problem.epilogue.code
    key = repr((problem.geometry.typical(), kind, list(by_name)))
    winners = DiskCache("gpuacc/tuning", plan.device.identity)
    winner = winners.get(key)
    if winner not in by_name:
        times = nanoseconds(plan, [x.launches(problem, plan.traits) for x in by_name.values()])
        times[0] *= _MARGIN
        winner = list(by_name)[times.index(min(times))]
        winners.put(key, winner)
    return by_name[winner]


def nanoseconds(plan: PlanBuilder, trials: Sequence[Sequence[Launch]]) -> list[float]:
    """The best time of each trial, at typical sizes. Kernels take as long on zeros as on data."""
    queue = plan.device.profiling_queue()

    def best_time(trial: Sequence[Launch]) -> float:
        builder = PlanBuilder(plan.device, plan.traits)
        builder.steps.append(Step((), list(trial)))
        # As inputs and outputs, the storages keep their own bytes, and so the inputs their zeros.
        storages = [storage for launch in trial for storage in launch.storages]
        try:
            loaded = link(builder, storages, storages)
        except TooLarge:
            return math.inf
        symbols = loaded.plan.evaluate.symbols
        sized = loaded.plan.at({symbol: sizes.typical(symbol) for symbol in symbols})
        arena, launcher = plan.device.allocate(sized.arena_size, "tuning"), Launcher(loaded, queue)
        launcher.bind([arena, *loaded.weights])
        launcher.update(sized.changes)
        rounds = [list(filter(None, launcher.enqueue_timed(queue))) for _ in range(_ROUNDS)]
        queue.finish()
        return min(x[-1].profile.end - x[0].profile.start if x else 0 for x in rounds)

    return [best_time(trial) for trial in trials]
