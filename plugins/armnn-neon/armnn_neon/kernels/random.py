"""Random numbers from SplitMix64, whose every output follows from its position alone."""

import math

import numpy as np

from armnn_neon.kernels.grid import Grid, ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import Pointer, Value, elementwise, instruction_set, lane_numbers
from armnn_neon.simd.transcendental import cos, log


@exact_kernel
def draw(task: Value, grid: Grid, key: Pointer, target: Pointer, *, normal: bool) -> None:
    """The grid has one row."""
    vectors = ladder(instruction_set().lanes, 16)
    first, count = grid.span(task, vectors.lanes)
    for start, lanes in vectors.blocks(count):
        steps = lane_numbers(lanes).to(np.uint64) + (first + start + 1).to(np.uint64)
        bits = steps * 0x9E3779B97F4A7C15 + key.view(np.uint64).load()
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
        bits ^= bits >> 31
        values, turns = (
            x.to(np.int32).to(np.float32) / 2**24 for x in (bits >> 40, bits & 0xFFFFFF)
        )
        if normal:
            values = elementwise("sqrt", -2 * log(1 - values)) * cos(2 * math.pi * turns)
        (target + first + start).store(values)
