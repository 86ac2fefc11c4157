"""Pooling and resizing of [N, H, W, C] images."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..graph.tensor import Array, Shape, TensorInfo
from .descriptor import (
    Descriptor,
    Requantizing,
    require,
    require_choice,
    require_integers,
    require_pairs,
    require_rank,
    require_real,
    require_same_type,
    require_shape,
)
from .window import NO_PADDING, SAME, Padding, same_padding, window_positions


@dataclass(frozen=True)
class Pooling2d(Requantizing):
    """The "max", "average" or "l2" (root mean square) of each window.

    Padding holds no values. An average divides by the number of cells that lie in the image or in
    `counted_padding`, which is a part of `padding`. A window with no cell in the image gives the
    dtype's lowest value for "max", and 0 otherwise.
    """

    function: str
    size: Shape
    _: KW_ONLY
    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Padding = NO_PADDING
    counted_padding: Padding = NO_PADDING

    def resolve(self, inputs: Sequence[TensorInfo]) -> Self:
        if self.padding != SAME:
            return self
        sizes = inputs[0].shape[1:3]
        return replace(self, padding=same_padding(sizes, self.size, self.strides, self.dilations))

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_choice("function", self.function, ("max", "average", "l2"))
        require_rank("input", x, 4)
        require(x.dtype.kind in "fiu", f"it cannot pool {x}")
        if self.function != "max":
            require_real(x)
        sizes = x.shape[1:3]
        positions = window_positions(sizes, self.size, self.strides, self.dilations, self.padding)
        require_pairs("counted_padding", self.counted_padding, 2)
        for counted, whole in zip(sum(self.counted_padding, ()), sum(self.padding, ())):
            problem = f"counted_padding {self.counted_padding} exceeds padding {self.padding}"
            require(counted <= whole, problem)
        return x.with_shape((x.shape[0], *positions, x.shape[3]))

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return self.function != "max" and super().can_produce(inferred, wanted)

    def divisors(self, x: TensorInfo) -> Array:
        """[OH, OW]: what the sum of each window is divided by; never 0."""
        counts = []
        for axis, positions in enumerate(self.infer(x).shape[1:3]):
            starts = np.arange(positions) * self.strides[axis] - self.padding[axis][0]
            before, after = self.counted_padding[axis]
            edges = np.array([[-before], [x.shape[1 + axis] + after]])
            first, stop = np.clip(-((starts - edges) // self.dilations[axis]), 0, self.size[axis])
            counts.append(stop - first)
        return np.maximum(np.outer(*counts), 1)


@dataclass(frozen=True)
class ResizeBilinear(Descriptor):
    """Bilinear interpolation to `size`, with TensorFlow's two conventions for pixel centres."""

    size: Shape
    _: KW_ONLY
    align_corners: bool = False
    half_pixel_centers: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_rank("input", x, 4)
        require_real(x)
        require_integers("size", self.size, 2, 1)
        require_integers("the input's size", x.shape[1:3], 2, 1)
        require(
            not (self.align_corners and self.half_pixel_centers),
            "align_corners and half_pixel_centers exclude each other",
        )
        return x.with_shape((x.shape[0], *self.size, x.shape[3]))

    def taps(self, x: TensorInfo, axis: int) -> tuple[Array, Array, Array]:
        """Per output index along `axis` (1 or 2): two input indices, and the second's weight."""
        source, target = x.shape[axis], self.size[axis - 1]
        trim = int(self.align_corners and target > 1)
        step = np.float32(source - trim) / np.float32(target - trim)
        half = np.float32(0.5 if self.half_pixel_centers else 0)
        centres = np.clip((np.arange(target, dtype=np.float32) + half) * step - half, 0, source - 1)
        low = np.minimum(centres.astype(np.int32), source - 1)
        return low, np.minimum(low + 1, source - 1), (centres - low).astype(np.float32)


@dataclass(frozen=True)
class RoiAlign(Descriptor):
    """x [N, H, W, C], regions [R, 4] and their images' indices [R] give [R, *size, C], as in ONNX.

    A region is (left, top, right, bottom). Times `scale`, it is in pixels: less a half with
    `half_pixel`, and else at least one pixel wide and high. Each output cell takes `samples`
    bilinear samples along each axis, or with 0 as many as it spans pixels, rounded up. A sample
    more than a pixel outside the image is 0. The cell is their "average", or the "max" of their
    four weighted terms, or 0 if it has none. An index out of range, or a region that is not finite
    or needs more than `MAX_SAMPLES` along an axis of a cell, raises `InvalidArgumentException`.
    """

    MAX_SAMPLES: ClassVar[int] = 1024

    size: Shape
    _: KW_ONLY
    function: str = "average"
    scale: float = 1.0
    samples: int = 0
    half_pixel: bool = True

    def infer(self, x: TensorInfo, regions: TensorInfo, images: TensorInfo) -> TensorInfo:
        require_choice("function", self.function, ("average", "max"))
        require_rank("input", x, 4)
        require_rank("indices", images, 1)
        require(x.dtype.kind == "f", f"it takes floats, not {x}")
        require_same_type(x, regions)
        require_shape("regions", regions, (*images.shape, 4))
        is_index = images.dtype in ("int32", "int64") and not images.quantization
        require(is_index, f"indices must be int32 or int64, not {images}")
        require_integers("size", self.size, 2, 1)
        require_integers("the input's size", x.shape[1:3], 2, 1)
        require(0 <= self.samples <= self.MAX_SAMPLES, f"it cannot take {self.samples} samples")
        return x.with_shape((*images.shape, *self.size, x.shape[3]))

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 1)
