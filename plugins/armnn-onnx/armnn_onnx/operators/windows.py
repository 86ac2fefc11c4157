"""The attributes that convolutions and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import (
    Array,
    Padding,
    Shape,
    same_padding,
    window_positions,
)

from ..call import Call


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    padding: Padding

    @classmethod
    def explicit(cls, call: Call, kernel: Shape) -> Window:
        """The window that the attributes give, without regard to `auto_pad`."""
        rank = len(kernel)
        strides = call.items("strides", int, ()) or (1,) * rank
        dilations = call.items("dilations", int, ()) or (1,) * rank
        pads = call.items("pads", int, ()) or (0,) * 2 * rank
        for name, values in (
            ("kernel sizes", kernel),
            ("strides", strides),
            ("dilations", dilations),
        ):
            fits = len(values) == rank and all(sizes.is_open(x) or 0 < x < 2**31 for x in values)
            call.require(fits, f"{name} {values} are not {rank} positive numbers")
        fits = len(pads) == 2 * rank and all(0 <= pad < 2**31 for pad in pads)
        call.require(fits, f"pads {pads} are not {2 * rank} sizes")
        return cls(kernel, strides, dilations, tuple(zip(pads, pads[rank:])))

    @classmethod
    def over(cls, call: Call, image: Shape, kernel: Shape) -> Window:
        call.require(len(kernel) == len(image), f"kernel {kernel} does not fit an image of {image}")
        window, mode = cls.explicit(call, kernel), auto_pad(call)
        if mode == "NOTSET":
            return window
        if mode == "VALID":
            return window.unpadded()
        padding = same_padding(image, kernel, window.strides, window.dilations)
        if mode == "SAME_LOWER":
            padding = tuple((after, before) for before, after in padding)
        return replace(window, padding=padding)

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


def auto_pad(call: Call) -> str:
    if call.node.attributes.get("auto_pad") == "":
        return "NOTSET"
    return call.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
