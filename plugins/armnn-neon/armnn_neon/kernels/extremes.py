"""The least and the greatest float of each part of a tensor, in one pass."""

import math

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import PRIMITIVES
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    constant,
    fold_lanes,
    instruction_set,
    loop,
    prefetch,
)

_AHEAD = 1024  # The floats of a page. The processor's own prefetcher stops at the end of each.
_LINE = 16


@exact_kernel
def find_extremes(
    task: Value, source: Pointer, count: Value, part: Value, least: Pointer, greatest: Pointer
) -> None:
    """A task has up to `part` of the `count` floats. A NaN among them is both of its results."""
    first, stop = Variable(task * part), at_most(task * part + part, count)
    combinations = PRIMITIVES["minimum"], PRIMITIVES["maximum"]
    results = [constant(x, np.float32) for x in (math.inf, -math.inf)]
    for lanes in 2 * instruction_set().lanes, 1:
        held = [Variable(x.splat(lanes)) for x in results]
        for start in loop(stop - (lanes - 1), start=first.value, step=lanes):
            for line in range(0, lanes, _LINE):
                prefetch(source + start + (line + _AHEAD))
            for extreme, combine in zip(held, combinations):
                extreme.value = combine(extreme.value, (source + start).load(lanes))
            first.value = start + lanes
        results = [fold_lanes(x.value, combine) for x, combine in zip(held, combinations)]
    least[task], greatest[task] = results
