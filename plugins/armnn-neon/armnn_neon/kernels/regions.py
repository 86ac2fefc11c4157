"""RoiAlign. A task is a band of the rows of cells of all regions."""

from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.bands import Bands
from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import PRIMITIVES, Stream
from armnn_neon.kernels.stored import Indices
from armnn_neon.simd import (
    Value,
    Variable,
    at_least,
    at_most,
    clamp,
    constant,
    elementwise,
    instruction_set,
    loop,
    multiply_add,
    select,
)

TAP = np.dtype([("offset", np.int64), ("weight", np.float32)], align=True)
"""Along one axis, one of the two pixels of a sample."""


class Side(NamedTuple):
    """One axis: its pixels, which lie `pitch` apart, a region's cells, and room for one's taps."""

    pixels: Any
    pitch: Any
    cells: Any
    taps: Any


class Sampling(NamedTuple):
    """How a region's corners become pixels, and the samples of a cell: 0 to adapt, up to `most`."""

    scale: Any
    shift: Any
    least_extent: Any
    samples: Any
    most: Any


class _Span(NamedTuple):
    """A region along one side."""

    side: Side
    first: Value
    step: Value
    samples: Value

    def locate(self, cell: Value) -> None:
        """Write the taps of a cell."""
        side, real = self.side, self.first.dtype
        for sample in loop(self.samples):
            within = (sample.to(real) + 0.5) * self.step / self.samples.to(real)
            place = self.first + cell.to(real) * self.step + within
            inside = (place >= -1) & (place <= side.pixels.to(real))
            place = select(inside, clamp(place, 0, (side.pixels - 1).to(real)), 0)
            low, weight = place.to(np.int64), place - elementwise("floor", place)
            for second, share in enumerate((1 - weight, weight)):
                tap = side.taps + 2 * sample + second
                tap.field("offset").store(at_most(low + second, side.pixels - 1) * side.pitch)
                tap.field("weight").store(select(inside, share, 0))


@exact_kernel
def roi_align(
    task: Value,
    bands: Bands,
    source: Stream,
    batch: Value,
    regions: Stream,
    images: Indices,
    target: Stream,
    down: Side,
    across: Side,
    sampling: Sampling,
    index_check: Check,
    region_check: Check,
    *,
    is_max: bool,
) -> None:
    """A region that is reported as a fault has no samples."""
    channels = across.pitch

    def span(side: Side, region: Value, corner: int, is_known: Value) -> _Span:
        first, last = (
            regions.read(4 * region + at, 1) * sampling.scale - sampling.shift
            for at in (corner, corner + 2)
        )
        step = at_least(last - first, sampling.least_extent) / side.cells.to(first.dtype)
        count = select(sampling.samples > 0, sampling.samples, -elementwise("floor", -step))
        is_sound = (elementwise("fabs", step) < np.inf) & (count <= sampling.most)
        region_check.report(~is_sound, region, sampling.most.to(np.int64))
        count = select(is_sound & is_known, at_least(count, 0), 0)
        return _Span(side, first, step, count.to(np.int64))

    for row, region, y in bands.walk(task):
        image = images.read(region)
        is_known = (image >= 0) & (image < batch)
        index_check.report(~is_known, image, batch)
        pixels = source.at(image * down.pixels * down.pitch)
        vertical, horizontal = span(down, region, 1, is_known), span(across, region, 0, is_known)
        count = vertical.samples * horizontal.samples
        vertical.locate(y)
        for x in loop(across.cells, nonempty=True):
            horizontal.locate(x)
            for channel, lanes in ladder(8 * instruction_set().lanes).blocks(channels):
                initial = constant(-np.inf if is_max else 0, np.float32)
                total = Variable(select(count > 0, initial, 0).splat(lanes))
                for i in loop(2 * vertical.samples):
                    line = (down.taps + i).record()
                    for j in loop(2 * horizontal.samples):
                        tap = (across.taps + j).record()
                        value = pixels.read(line.offset + tap.offset + channel, lanes)
                        weight = line.weight * tap.weight
                        if is_max:
                            total.value = PRIMITIVES["maximum"](total.value, value * weight)
                        else:
                            total.value = multiply_add(value, weight, total.value)
                result = total.value if is_max else total.value / at_least(count, 1).to(np.float32)
                target.write((row * across.cells + x) * channels + channel, result)
