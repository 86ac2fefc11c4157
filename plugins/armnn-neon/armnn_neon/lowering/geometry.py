"""The sizes of a convolution. All but the channels, taps, strides and dilations may be open."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from armnn_core.backend import Layer, sizes


class Axis(NamedTuple):
    """One spatial axis."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    may_overhang: bool = True
    """False if no window passes the input's end, which open sizes alone may not show."""

    def span(self, outputs: int) -> int:
        """The padded inputs from the first that so many neighbouring outputs read to the last."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding after the input that some window reaches."""
        reach = self.span(self.outputs) - self.before - self.size
        return sizes.maximum(0, reach) if self.may_overhang else 0

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_padded(self) -> bool:
        """Whether some window may reach into padding."""
        return self.before != 0 or self.after != 0

    @property
    def typical(self) -> Self:
        """With plain sizes, for decisions about speed."""
        return self._make(map(sizes.typical, self))

    @property
    def is_pointwise(self) -> bool:
        """Whether each output always reads just the input at its own position."""
        return (self.outputs, self.taps, self.stride, self.before) == (self.size, 1, 1, 0)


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
