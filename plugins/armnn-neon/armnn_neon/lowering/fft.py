"""Fft."""

import math

import numpy as np

from armnn_core.backend import Layer, Rule, sizes
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.fft import Chirp, Passes, fft
from armnn_neon.lowering import programs
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.scripts import streams
from armnn_neon.runtime.formulas.fft import (
    measure,
    radix_table,
    signal_factors,
    spectrum_factors,
    twiddle_table,
)
from armnn_neon.simd import instruction_set

_LONG = 2**14  # Open rows of more points are likely to be few, and lanes cost memory.
_CYCLES_PER_POINT = 8


def _lower(context: Context, layer: Layer) -> None:
    x, plan = layer.inputs[0], context.plan
    rows, length, dtype = math.prod(x.shape[:-2]), x.shape[-2], programs.real_dtype(x.info)
    size, count = sizes.computed(measure, length)
    register = 4 * instruction_set().lanes // dtype.itemsize
    is_many = sizes.is_open(rows) and sizes.typical(length) <= _LONG
    lanes = register if is_many or 2 * sizes.typical(rows) >= register else 1
    cycles = _CYCLES_PER_POINT * rows * (length + size * count // lanes)
    tasks, band = plan.split(rows, cycles, lanes)
    twiddles = plan.table(twiddle_table, dtype, dtype, size)
    factors = (
        plan.table(f, dtype, dtype, length, size) for f in (signal_factors, spectrum_factors)
    )
    source, target = programs.real_source(context, x), programs.real_target(context, layer.output)
    plan.add(
        fft,
        tasks,
        cycles,
        **streams(target, source=source, plain=(np.float32, np.float64)),
        rows=rows,
        band=band,
        length=length,
        passes=Passes(size, plan.table(radix_table, np.int64, length), count, twiddles),
        chirp=Chirp(*factors),
        buffers=[Scratch(dtype, 2 * size * lanes) for _ in range(2)],
        inverse=np.bool_(layer.descriptor.inverse),
        lanes=lanes,
    )


RULE = Rule(_lower)
