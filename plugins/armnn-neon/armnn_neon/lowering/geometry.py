"""The sizes of a convolution. All but the channels, taps, strides and dilations may be open."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from armnn_core.backend import Layer, WindowAxis, sizes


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
    vertical: WindowAxis
    horizontal: WindowAxis
    channels: int
    groups: int = 1

    @classmethod
    def of(cls, layer: Layer, taps: tuple[int, ...], groups: int) -> Self:
        """The geometry of a convolution layer."""
        batch, _, _, channels = layer.inputs[0].shape
        return cls(batch, *WindowAxis.both_of(layer, taps), channels, groups)

    @classmethod
    def of_matrices(cls, batch: int, rows: int, depth: int) -> Self:
        """Matrices as images that are one pixel wide."""
        return cls(batch, WindowAxis(rows, rows), WindowAxis(1, 1), depth)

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
            return replace(
                self, batch=1, vertical=WindowAxis(pixels, pixels), horizontal=WindowAxis(1, 1)
            )
        if self.vertical.padded == 1:
            return replace(self, vertical=self.horizontal, horizontal=WindowAxis(1, 1))
        return self
