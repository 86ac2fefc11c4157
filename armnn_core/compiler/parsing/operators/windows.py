"""The sliding window of a convolution or a pooling, over any number of axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....graph import sizes
from ....graph.tensor import Array, Shape
from ....layers.window import Padding, window_positions


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    padding: Padding

    @property
    def spans(self) -> Shape:
        return tuple((taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilations))

    def unpadded(self) -> Window:
        return replace(self, padding=((0, 0),) * len(self.kernel))

    def of_axes(self, *axes: int | None) -> Window:
        """The window along `axes`, where None is an axis that it leaves alone."""
        rows = list(zip(self.kernel, self.strides, self.dilations, self.padding))
        return Window(*zip(*((1, 1, 1, (0, 0)) if axis is None else rows[axis] for axis in axes)))

    def positions(self, image: Shape) -> Shape:
        return window_positions(image, self.kernel, self.strides, self.dilations, self.padding)

    def cells(self, image: Shape) -> list[Array]:
        """For each axis, the image coordinate of each [*positions, *kernel]; they broadcast."""
        positions = self.positions(image)
        grid: Sequence[Array] = np.indices((*positions, *self.kernel), sparse=True)
        axes = zip(grid, grid[len(image) :], self.strides, self.dilations, self.padding)
        return [
            place * stride + tap * gap - before for place, tap, stride, gap, (before, _) in axes
        ]

    def rounded_up(self, image: Shape) -> Window:
        """With the padding that `ceil_mode` needs for a last window that starts before the end."""
        padding = []
        axes = zip(image, self.strides, self.spans, self.padding)
        for size, stride, span, (before, after) in axes:
            last = -((span - size - before - after) // stride) * stride
            last -= sizes.select(last >= size + before, stride, 0)
            padding.append((before, sizes.maximum(last + span - size - before, after)))
        return replace(self, padding=tuple(padding))
