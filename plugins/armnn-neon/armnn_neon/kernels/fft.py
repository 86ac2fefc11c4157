"""The discrete Fourier transform of any length, of as many rows at once as a vector has lanes.

Stockham's algorithm takes one pass for each factor of the length, between two buffers, and needs
no reordering. A length with a large prime factor becomes a circular convolution of a longer one
(Bluestein's algorithm). The buffers are [point][real, imaginary][lane].
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    loop,
    multiply_add,
    select,
    when,
)


class Passes(NamedTuple):
    """A transform of `size` points, which is the product of `count` radices."""

    size: Any
    radices: Any
    count: Any
    twiddles: Any
    """exp(-2 pi i k / size)."""


class Chirp(NamedTuple):
    """Bluestein's factors for the signal, and for its spectrum. Both are unused at its own size."""

    signal: Any
    spectrum: Any


class _Complex(NamedTuple):
    real: Value
    imaginary: Value

    @classmethod
    def at(cls, memory: Pointer, index: Value, lanes: int = 1) -> _Complex:
        return cls(*((memory + (2 * index + part) * lanes).load(lanes) for part in (0, 1)))

    def store(self, memory: Pointer, index: Value) -> None:
        for part, value in enumerate(self):
            (memory + (2 * index + part) * value.lanes).store(value)

    def plus(self, other: _Complex) -> _Complex:
        return _Complex(self.real + other.real, self.imaginary + other.imaginary)

    def minus(self, other: _Complex) -> _Complex:
        return _Complex(self.real - other.real, self.imaginary - other.imaginary)

    def times(self, other: _Complex) -> _Complex:
        (a, b), (c, d) = self, other
        return _Complex(multiply_add(a, c, -(b * d)), multiply_add(a, d, b * c))

    def conjugate(self) -> _Complex:
        return _Complex(self.real, -self.imaginary)


@exact_kernel
def fft(
    task: Value,
    source: Stream,
    target: Stream,
    rows: Value,
    band: Value,
    length: Value,
    passes: Passes,
    chirp: Chirp,
    buffers: tuple[Pointer, Pointer],
    inverse: Value,
    *,
    lanes: int,
) -> None:
    """Transform a task's `band` of rows. The inverse is the same with the two parts swapped."""
    parts, is_convolved = [x.to(np.int64) for x in (inverse, ~inverse)], passes.size > length
    divisor = select(inverse, length, 1).to(source.dtype)
    zero, end = constant(0, source.dtype, lanes), at_most(task * band + band, rows)
    for first in loop(end, start=task * band, step=lanes, nonempty=True):
        current, other = map(Variable, buffers)
        for lane in loop(lanes, nonempty=True):
            row = source.at(2 * length * at_most(first + lane, end - 1))
            for point in loop(2 * length, step=2, nonempty=True):
                for ours, theirs in enumerate(parts):
                    current.value[(point + ours) * lanes + lane] = row.read(point + theirs, 1)
        with when(is_convolved):
            _multiply(current.value, chirp.signal, length, lanes)
            for point in loop(passes.size, start=length):
                _Complex(zero, zero).store(current.value, point)
        for repeat in loop(select(is_convolved, 2, 1), nonempty=True):
            _transform(passes, current, other, lanes)
            with when(is_convolved):
                # Between two conjugations, the second transform is an inverse one.
                for is_first in branch(repeat.equals(0)):
                    factors = chirp.spectrum if is_first else chirp.signal
                    count = passes.size if is_first else length
                    _multiply(current.value, factors, count, lanes, conjugated=True)
        for lane in loop(at_most(end - first, lanes), nonempty=True):
            row = target.at(2 * length * (first + lane))
            for point in loop(2 * length, step=2, nonempty=True):
                for ours, theirs in enumerate(parts):
                    value = current.value[(point + ours) * lanes + lane]
                    row.write(point + theirs, value / divisor)


def _multiply(
    memory: Pointer, factors: Pointer, count: Value, lanes: int, *, conjugated: bool = False
) -> None:
    for point in loop(count, nonempty=True):
        value = _Complex.at(memory, point, lanes)
        value = value.conjugate() if conjugated else value
        value.times(_Complex.at(factors, point)).store(memory, point)


def _transform(
    passes: Passes, current: Variable[Pointer], other: Variable[Pointer], lanes: int
) -> None:
    """After a pass, point `j * rest + k` is frequency `j` of every `rest`-th input from `k` on."""
    done = Variable(constant(1))
    for index in loop(passes.count):
        radix = passes.radices[index]
        step = _Pass(current.value, other.value, passes, done.value, radix, lanes)
        for is_four in branch(radix.equals(4)):
            step.by_fours() if is_four else step.by_sums()
        done.value *= radix
        current.value, other.value = other.value, current.value


class _Pass(NamedTuple):
    """Joins `radix` transforms of `done` points into one."""

    source: Pointer
    target: Pointer
    passes: Passes
    done: Value
    radix: Value
    lanes: int

    def by_fours(self) -> None:
        rest = self.passes.size // (self.done * 4)
        for j in loop(self.done, nonempty=True):
            twiddles = [_Complex.at(self.passes.twiddles, j * rest * p) for p in (1, 2, 3)]
            for k in loop(rest, nonempty=True):
                a, *later = (
                    _Complex.at(self.source, (4 * j + p) * rest + k, self.lanes) for p in range(4)
                )
                b, c, d = map(_Complex.times, later, twiddles)
                even, odd, near, far = a.plus(c), b.plus(d), a.minus(c), b.minus(d)
                turned = _Complex(far.imaginary, -far.real)
                results = even.plus(odd), near.plus(turned), even.minus(odd), near.minus(turned)
                for q, result in enumerate(results):
                    result.store(self.target, (j + q * self.done) * rest + k)

    def by_sums(self) -> None:
        size = self.passes.size
        rest = size // (self.done * self.radix)
        for frequency in loop(self.done * self.radix, nonempty=True):
            first = frequency % self.done * self.radix * rest
            for k in loop(rest, nonempty=True):
                real, imaginary = map(Variable, _Complex.at(self.source, first + k, self.lanes))
                angle = Variable(constant(0))
                for p in loop(self.radix, start=1, nonempty=True):
                    angle.value += frequency * rest
                    angle.value -= select(angle.value >= size, size, 0)
                    value = _Complex.at(self.source, first + p * rest + k, self.lanes)
                    term = value.times(_Complex.at(self.passes.twiddles, angle.value))
                    real.value += term.real
                    imaginary.value += term.imaginary
                _Complex(real.value, imaginary.value).store(self.target, frequency * rest + k)
