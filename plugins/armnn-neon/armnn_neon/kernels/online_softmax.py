"""A softmax whose scores arrive one chunk of keys at a time, and the sums that it weighs.

Each query keeps its highest score so far. Its sums are of powers relative to that peak, and shrink
when the peak rises, so no score outlives its chunk.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    Variable,
    at_least,
    constant,
    fold_lanes,
    instruction_set,
    loop,
    multiply_add,
    select,
    stack_array,
)
from armnn_neon.simd.permutes import pieces
from armnn_neon.simd.threads import call
from armnn_neon.simd.transcendental import exp_of_nonpositive, tanh, twice_exp_of_nonpositive

LOWEST = float(np.finfo(np.float32).min)
"""The peak before any score. Minus infinity, less itself, would give NaN."""


def score_lanes() -> int:
    """Two registers at a time where cores may run in order, to hide the latency of each."""
    target = instruction_set()
    return target.lanes * (2 if target.family == "arm" else 1)


def floats(number: float, lanes: int = 1) -> Value:
    return constant(number, np.float32, lanes)


class Scores(NamedTuple):
    """Rows of a chunk's scores, of which the columns from `first` to `stop` are in use.

    `first` starts a vector, and a row has room for two vectors after `stop`.
    """

    data: Pointer
    pitch: int
    first: Value
    stop: Value

    def row(self, index: Operand) -> Pointer:
        return self.data + index * self.pitch

    def vectors(self, index: Operand) -> Iterator[Pointer]:
        for column in loop(self.stop, start=self.first, step=score_lanes(), nonempty=True):
            yield self.row(index) + column

    def runs(self, index: Operand) -> Iterator[tuple[Pointer, int]]:
        """As `vectors`, with their lanes, but two at once where possible, to fill the pipelines."""
        first, stop = Variable(self.first), self.stop + (-self.stop & score_lanes() - 1)
        for count in 2 * score_lanes(), score_lanes():
            for column in loop(stop - (count - 1), start=first.value, step=count):
                yield self.row(index) + column, count
                first.value = column + count

    def cap(self, index: Value, softcap: Value) -> None:
        for place in self.vectors(index):
            place.store(tanh(place.load(score_lanes()) / softcap) * softcap)

    def add(self, index: Value, mask: Stream) -> None:
        row, first = self.row(index), Variable(self.first)
        for lanes in instruction_set().lanes, 1:
            for column in loop(self.stop - (lanes - 1), start=first.value, step=lanes):
                (row + column).store((row + column).load(lanes) + mask.read(column, lanes))
                first.value = column + lanes

    def clear_unless(self, index: Value, kept: Stream) -> None:
        row, first = self.row(index), Variable(self.first)
        for lanes in instruction_set().lanes, 1:
            for column in loop(self.stop - (lanes - 1), start=first.value, step=lanes):
                place = row + column
                place.store(select(kept.read(column, lanes), place.load(lanes), floats(0, lanes)))
                first.value = column + lanes

    def keep_only(self, index: Value, first: Value, stop: Value) -> None:
        """Hide the other columns, up to the end of the last vector."""
        row, lanes = self.row(index), score_lanes()
        for column in loop(first, start=self.first):
            row[column] = -math.inf
        for column in loop(self.stop + (-self.stop & lanes - 1), start=stop, step=lanes):
            (row + column).store(floats(-math.inf, lanes))


class Running(NamedTuple):
    """For each query: its peak, a register of sums of powers, and `pitch` sums of values."""

    peaks: Any
    totals: Any
    sums: Any
    pitch: Any

    def at(self, row: Operand) -> "Running":
        totals = self.totals + row * instruction_set().lanes
        return Running(self.peaks + row, totals, self.sums + row * self.pitch, self.pitch)

    def clear(self, rows: Value) -> None:
        for row in loop(rows, nonempty=True):
            self.peaks[row] = LOWEST
        for floats_of_row, start in (instruction_set().lanes, self.totals), (self.pitch, self.sums):
            call("memset", start.address, 0, rows * floats_of_row * 4)

    def weigh(self, scores: Scores, rows: Value, most_rows: int) -> Pointer:
        """Turn scores into powers. Gives, for each row, the factor by which its sums shrink."""
        lanes, wide = instruction_set().lanes, score_lanes()
        factors = stack_array(np.float32, most_rows + lanes)
        for first in range(0, most_rows, lanes):
            (factors + first).store(floats(0, lanes))
        for row in loop(rows, nonempty=True):
            peaks = Variable(self.peaks[row].splat(wide))
            for place in scores.vectors(row):
                peaks.value = at_least(peaks.value, place.load(wide))
            peak = fold_lanes(peaks.value, at_least)
            factors[row], self.peaks[row] = self.peaks[row] - peak, peak
        for first in range(0, most_rows, lanes):
            (factors + first).store(exp_of_nonpositive((factors + first).load(lanes)))
        for row in loop(rows, nonempty=True):
            peak, totals = self.peaks[row], self.at(row).totals
            total = Variable(totals.load(lanes) * factors[row])
            for place, count in scores.runs(row):
                powers = twice_exp_of_nonpositive(place.load(count) - peak)
                place.store(powers)
                total.value += reduce(Value.__add__, pieces(powers, lanes))
            totals.store(total.value)
        return factors

    def add(self, column: Operand, factor: Value, terms: Sequence[Value]) -> None:
        """Shrink the first query's sums from `column` on, and add registers of terms to them."""
        for index, term in enumerate(terms):
            place = self.sums + column + index * term.lanes
            place.store(multiply_add(place.load(term.lanes), factor, term))

    def absorb(self, other: "Running") -> None:
        """Add to the first query what it found among other keys."""
        lanes, peak = instruction_set().lanes, at_least(self.peaks[0], other.peaks[0])
        ours, theirs = (exp_of_nonpositive(x.peaks[0] - peak) for x in (self, other))
        self.peaks[0] = peak
        self.totals.store(self.totals.load(lanes) * ours + other.totals.load(lanes) * theirs)
        for column in loop(self.pitch, step=lanes, nonempty=True):
            self.add(column, ours, [(other.sums + column).load(lanes) * theirs])

    def finish(self, target: Stream, count: Value, vectors: Vectors, guard: Value) -> None:
        """Write the first query's result. `guard` is 0, 1 or 2 for "none", "empty" or "all"."""
        total = fold_lanes(self.totals.load(instruction_set().lanes), Value.__add__)
        is_zero = (total.equals(0) & (guard > 0)) | (~total.equals(total) & (guard > 1))
        share = 1 / total
        for start, lanes in vectors.blocks(count):
            means = (self.sums + start).load(lanes) * share
            target.write(start, select(is_zero, floats(0, lanes), means))
