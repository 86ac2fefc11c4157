"""How the windows of a convolution or a pooling move over its input."""

from typing import NamedTuple, Self

from ..graph import sizes
from ..graph.subgraph import Layer


class WindowAxis(NamedTuple):
    """One spatial axis. Its size, outputs and padding may be open."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    may_overhang: bool = True
    """False if no window passes the input's end, which open sizes alone may not show."""

    @classmethod
    def both_of(cls, layer: Layer, taps: tuple[int, ...]) -> tuple[Self, Self]:
        """The vertical and the horizontal one."""
        window, extents = layer.descriptor, (layer.inputs[0].shape[1:3], layer.output.shape[1:3])
        befores = [before for before, _ in window.padding]
        overhangs = [after != 0 for _, after in window.padding]
        vertical, horizontal = map(
            cls, *extents, taps, window.strides, window.dilations, befores, overhangs
        )
        return vertical, horizontal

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
        size, outputs, before = map(sizes.typical, (self.size, self.outputs, self.before))
        return self._replace(size=size, outputs=outputs, before=before)

    @property
    def is_pointwise(self) -> bool:
        """Whether each output always reads just the input at its own position."""
        return (self.outputs, self.taps, self.stride, self.before) == (self.size, 1, 1, 0)
