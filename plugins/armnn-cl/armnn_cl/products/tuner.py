"""Timing a problem's variants on the device, and remembering the winner."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

from armnn_core.backend import DiskCache

from ..binding import TooLarge, bind, place
from ..enqueue import enqueue_timed
from ..launch import Launch
from ..plan import Plan
from .problem import Problem, Variant

_MOST_VARIANTS = 12
_ROUNDS = 5
# Another variant costs a program and must win by more than the noise.
_MARGIN = 0.97


def fastest(plan: Plan, problem: Problem, variants: Iterable[Variant]) -> Variant:
    """The winner among the first few variants, from the cache if it is there."""
    by_name = {repr(variant).encode(): variant for variant in islice(variants, _MOST_VARIANTS)}
    kind = problem.arithmetic, problem.input.dtype, problem.epilogue.code
    key = repr((problem.geometry, kind, list(by_name)))
    winners = DiskCache("gpuacc/tuning", plan.device.identity)
    winner = winners.get(key)
    if winner not in by_name:
        times = nanoseconds(plan, [x.launches(problem, plan.traits) for x in by_name.values()])
        times[0] *= _MARGIN
        winner = list(by_name)[times.index(min(times))]
        winners.put(key, winner)
    return by_name[winner]


def nanoseconds(plan: Plan, trials: Sequence[Sequence[Launch]]) -> list[float]:
    """The best time of each trial. Kernels take as long on zeros as on real inputs."""
    device = plan.device
    placed = place(device, [[x for launch in trial for x in launch.storages] for trial in trials])
    queue = device.profiling_queue()

    def best_time(trial: Sequence[Launch]) -> float:
        try:
            kernels = bind(device, plan.traits, trial, placed)
        except TooLarge:
            return math.inf
        rounds = [[enqueue_timed(queue, bound) for bound in kernels] for _ in range(_ROUNDS)]
        queue.finish()
        return min(events[-1].profile.end - events[0].profile.start for events in rounds)

    return [best_time(trial) for trial in trials]
