"""The sizes of a convolution. All but the channels, taps, strides and dilations may be open."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from armnn_core.backend import Layer, sizes
from armnn_neon.runtime.formulas.windows import Axis


@dataclass(frozen=True)
class Segments:
    """A window as runs of `length` consecutive elements."""

    length: int
    down: tuple[int, int]
    """How many there are from top to bottom, and how far apart."""
    across: tuple[int, int]

    @property
    def count(self) -> int:
        return self.down[0] * self.across[0]


@dataclass(frozen=True)
class Geometry:
    """Images [batch, vertical, horizontal, channels] and their windows."""

    batch: int
    vertical: Axis
    horizontal: Axis
    channels: int
    groups: int = 1

    @classmethod
    def of(cls, layer: Layer, taps: tuple[int, ...], groups: int) -> Self:
        """The geometry of a convolution layer."""
        window, x = layer.descriptor, layer.inputs[0]
        befores = [before for before, _ in window.padding]
        extents = x.shape[1:3], layer.output.shape[1:3]
        overhangs = [after != 0 for _, after in window.padding]
        vertical, horizontal = map(
            Axis, *extents, taps, window.strides, window.dilations, befores, overhangs
        )
        return cls(x.shape[0], vertical, horizontal, x.shape[3], groups)

    @classmethod
    def of_matrices(cls, batch: int, rows: int, depth: int) -> Self:
        """Matrices as images that are one pixel wide."""
        return cls(batch, Axis(rows, rows), Axis(1, 1), depth)

    @property
    def is_pointwise(self) -> bool:
        return self.vertical.is_pointwise and self.horizontal.is_pointwise

    @property
    def is_padded(self) -> bool:
        return self.vertical.is_padded or self.horizontal.is_padded

    @property
    def typical(self) -> Self:
        """With plain sizes, for decisions about speed."""
        vertical, horizontal = self.vertical.typical, self.horizontal.typical
        return replace(
            self, batch=sizes.typical(self.batch), vertical=vertical, horizontal=horizontal
        )

    @cached_property
    def pixels(self) -> int:
        """The outputs of one image."""
        return self.vertical.outputs * self.horizontal.outputs

    @cached_property
    def pitch(self) -> int:
        """The elements in a row with its padding."""
        return self.horizontal.padded * self.channels

    @cached_property
    def segments(self) -> Segments:
        """One group's window in padded rows. Taps that always adjoin in memory are one segment."""
        length = self.channels // self.groups
        down = self.vertical.taps, self.vertical.dilation * self.pitch
        across = self.horizontal.taps, self.horizontal.dilation * self.channels
        if across[0] == 1 or across[1] == length:
            length, across = length * across[0], (1, 0)
            if down[1] == length:
                length, down = length * down[0], (1, 0)
        return Segments(length, down, across)

    def folded(self, fold: int) -> Self:
        """The geometry in which one output pixel stands for `fold` neighbours in a row."""
        if fold == 1:
            return self
        axis = self.horizontal
        wider = axis._replace(taps=axis.span(fold), stride=axis.stride * fold, dilation=1)
        return replace(self, horizontal=wider._replace(outputs=axis.outputs // fold))

    def upright(self) -> Self:
        """The same memory with the long axis vertical, which is the one that tasks divide."""
        if self.is_pointwise:
            pixels = self.batch * self.pixels
            return replace(self, batch=1, vertical=Axis(pixels, pixels), horizontal=Axis(1, 1))
        if self.vertical.padded == 1:
            return replace(self, vertical=self.horizontal, horizontal=Axis(1, 1))
        return self
