"""The sizes of a convolution."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from armnn_core.backend import Layer


class Axis(NamedTuple):
    """One spatial axis."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def span(self, outputs: int) -> int:
        """The padded inputs from the first that so many neighbouring outputs read to the last."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding after the input that some window reaches."""
        return max(0, self.span(self.outputs) - self.before - self.size)

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads just the input at its own position."""
        return self == Axis(self.size, self.size, dilation=self.dilation)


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
        sizes = x.shape[1:3], layer.output.shape[1:3]
        vertical, horizontal = map(Axis, *sizes, taps, window.strides, window.dilations, befores)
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
        return any(axis.padded > axis.size for axis in (self.vertical, self.horizontal))

    def folded(self, fold: int) -> Self:
        """The geometry in which one output pixel stands for `fold` neighbours in a row."""
        axis = self.horizontal
        wider = {"taps": axis.span(fold), "stride": axis.stride * fold, "dilation": 1}
        return replace(self, horizontal=axis._replace(outputs=axis.outputs // fold, **wider))

    def upright(self) -> Self:
        """The same memory with the long axis vertical, which is the one that tasks divide."""
        if self.is_pointwise:
            pixels = self.batch * self.vertical.size * self.horizontal.size
            return replace(self, batch=1, vertical=Axis(pixels, pixels), horizontal=Axis(1, 1))
        if self.vertical.padded == 1:
            return replace(self, vertical=self.horizontal, horizontal=Axis(1, 1))
        return self
