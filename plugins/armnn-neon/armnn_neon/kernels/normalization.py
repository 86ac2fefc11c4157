"""Layers that rescale each contiguous row of float32 values by its statistics."""

import math
from collections.abc import Callable

import numpy as np

from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.reduction import combine_row, task_rows
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    constant,
    covering,
    elementwise,
    fold_lanes,
    instruction_set,
    multiply_add,
)
from armnn_neon.simd.transcendental import exp_of_nonpositive, log

Reader = Callable[[Value], Value]
"""Gives the vector of a row that starts at a position."""


def row_vectors() -> Vectors:
    return ladder(2 * instruction_set().lanes, 2)


@exact_kernel
def softmax(
    task: Value,
    source: Stream,
    target: Stream,
    powers: Pointer | None,
    rows: Value,
    band: Value,
    count: Value,
    *,
    vectors: Vectors,
) -> None:
    """Without `powers`, the scratch for a row's exponentials, it gives their logarithms."""
    for lanes in vectors.widths(count):
        for row in task_rows(task, rows, band):
            _softmax_of_row(source.at(row * count), target.at(row * count), powers, count, lanes)


def _softmax_of_row(
    source: Stream, target: Stream, powers: Pointer | None, count: Value, lanes: int
) -> None:
    peaks = Variable(constant(-math.inf, np.float32, lanes))
    for start in covering(count, lanes):
        peaks.value = at_least(peaks.value, source.read(start, lanes))
    peak = fold_lanes(peaks.value, at_least)

    def power(start: Value) -> Value:
        result = exp_of_nonpositive(source.read(start, lanes) - peak)
        if powers is not None:
            (powers + start).store(result)
        return result

    total = combine_row("add", constant(0, np.float32), count, lanes, power)
    correction = log(total) if powers is None else 1 / total
    for start in covering(count, lanes):
        if powers is None:
            target.write(start, source.read(start, lanes) - peak - correction)
        else:
            target.write(start, (powers + start).load(lanes) * correction)


@exact_kernel
def normalize(
    task: Value,
    source: Stream,
    target: Stream,
    gamma: Stream,
    beta: Stream,
    epsilon: Value,
    rows: Value,
    band: Value,
    count: Value,
    *,
    vectors: Vectors,
) -> None:
    """Layer normalization."""
    for lanes in vectors.widths(count):
        for row in task_rows(task, rows, band):
            read = source.at(row * count).reader(lanes)
            mean, factor = moments(read, count, lanes, epsilon)
            for start in covering(count, lanes):
                scale, shift = gamma.read(start, lanes), beta.read(start, lanes)
                standard = (read(start) - mean) * factor
                target.write(row * count + start, multiply_add(standard, scale, shift))


def moments(read: Reader, count: Value, lanes: int, epsilon: Value | float) -> tuple[Value, Value]:
    """A row's mean, and the factor that gives it the variance 1."""
    mean = combine_row("add", constant(0, np.float32), count, lanes, read) / count.to(np.float32)
    return mean, _inverse_rms(lambda start: read(start) - mean, count, lanes, epsilon)


@exact_kernel
def normalize_energy(
    task: Value,
    source: Stream,
    target: Stream,
    gamma: Stream,
    epsilon: Value,
    rows: Value,
    band: Value,
    count: Value,
    *,
    vectors: Vectors,
) -> None:
    """RMS normalization."""
    for lanes in vectors.widths(count):
        for row in task_rows(task, rows, band):
            read = source.at(row * count).reader(lanes)
            scale = _inverse_rms(read, count, lanes, epsilon)
            for start in covering(count, lanes):
                target.write(row * count + start, read(start) * scale * gamma.read(start, lanes))


def _inverse_rms(read: Reader, count: Value, lanes: int, epsilon: Value | float) -> Value:
    def square(start: Value) -> Value:
        value = read(start)
        return value * value

    energy = combine_row("add", constant(0, np.float32), count, lanes, square)
    return 1 / elementwise("sqrt", energy / count.to(np.float32) + epsilon)
