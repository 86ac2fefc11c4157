"""The walk over a task's band of output rows, which runs through a batch of images."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from armnn_neon.simd import Value, Variable, at_most, loop, select


class Bands(NamedTuple):
    """`rows` in all, `height` to an image and `band` to a task."""

    rows: Any
    height: Any
    band: Any

    def walk(self, task: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the task's rows: each one's number, its image, and its number in that."""
        first = task * self.band
        image, y = Variable(first // self.height), Variable(first % self.height)
        for row in loop(at_most(first + self.band, self.rows), start=first, nonempty=True):
            yield row, image.value, y.value
            is_last = y.value.equals(self.height - 1)
            image.value += is_last.to(row.dtype)
            y.value = select(is_last, 0, y.value + 1)


class Slide(NamedTuple):
    """How windows slide along one axis of `size` inputs."""

    size: Any
    taps: Any
    stride: Any
    dilation: Any
    before: Any

    def start(self, output: Value) -> Value:
        """The input under a window's first tap. It is negative in the padding."""
        return output * self.stride - self.before
