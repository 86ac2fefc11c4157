"""Float 3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3) or F(4x4, 3x3).

A patch of the output takes one product for each point of a transformed patch of the input: 16 or
36 in the place of 36 or 144. Weights are packed as for the matrix product, with the points as
segments.

The transforms spread the rounding error of a patch's largest values over all its outputs. Two
more points, which are multiplied like the others, find the outputs where that matters:

| Point | Of the input | Of the weights | Their product, summed over the channels |
|---|---|---|---|
| Magnitude | The least sum of abs(x) in a window | The least abs(w) | At most any sum of abs(w x) |
| Energy | The sum of the points' squares | The mean square | The products' likely size, squared |

An output whose error could be too large for its own window is summed again directly.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Ending
from armnn_neon.kernels.gemm import Depth, Lookahead, Tile, multiply, store_sums
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.winograd_transforms import TRANSFORMS
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    branch,
    constant,
    covering,
    elementwise,
    fold_lanes,
    instruction_set,
    lane_numbers,
    loop,
    multiply_add,
    opaque,
    prefetch,
    select,
    select_pointer,
    stack_array,
    when,
    while_,
)
from armnn_neon.simd.permutes import any_true, first_true

LEAST_ENERGY = 2.0**-52
"""Stands for smaller squares of inputs and of weights, so that their product cannot underflow."""

WIDEST_TILE = 4
"""In registers. Each width is another general kernel."""
RUN_CHANNELS = 64
"""So many channels are summed apart, so that the error does not grow with the depth."""


def point_count(size: int) -> int:
    """The points of a transformed patch, with the magnitude and the energy as the last two."""
    return (size + 2) ** 2 + 2


class Images(NamedTuple):
    """A tensor, with its sizes."""

    height: Any
    width: Any
    channels: Any
    memory: Any = None


class Padding(NamedTuple):
    """How far the windows start before the input, and as many zeros as a row of a patch has."""

    top: Any
    left: Any
    zeros: Any


class Points(NamedTuple):
    """Transformed patches, as [point][patch][channel], with `stride` elements to a point."""

    memory: Any
    stride: Any


class Tasks(NamedTuple):
    """The patches are cut into `passes` of whole tiles, and the blocks of columns into `splits`."""

    patches: Any
    passes: Any
    splits: Any
    tile_rows: Any
    block_columns: Any


class Risk(NamedTuple):
    """A factor of the energy, and for each column one of the products' squares.

    The root of their sum is the least sum of abs(w x) for which the error is tolerable.
    """

    of_energy: Any
    of_products: Any


class _Patch(NamedTuple):
    """`size` by `size` outputs, of which `height` by `width` exist."""

    size: int
    height: Value
    width: Value
    first_pixel: Value
    left: Value
    """The input's column at which its windows start."""
    rows: Sequence[Pointer]
    """The rows of the input, or of padding, from that column on."""


@exact_kernel
def winograd(
    index: Value,
    tasks: Tasks,
    inputs: Images,
    padding: Padding,
    outputs: Images,
    transformed: Points,
    products: Points,
    weights: Pointer,
    direct_weights: Pointer,
    lookahead: Lookahead,
    risk: Risk,
    bias: Pointer,
    epilogue: Ending,
    run: Value,
    *,
    tile: Tile,
    size: int,
    is_deep: bool,
) -> None:
    """Compute a task's patches of `size` by `size` pixels, for its blocks of columns.

    The channels fill a register, and are summed in parts of a `run`.
    """
    depth, points, lanes = inputs.channels, point_count(size), instruction_set().lanes
    rows, columns = tasks.tile_rows, tasks.block_columns
    tiles, blocks = (tasks.patches + rows - 1) // rows, (outputs.channels + columns - 1) // columns
    first_tile, end_tile = _share(tiles, index % tasks.passes, tasks.passes)
    first_block, end_block = _share(blocks, index // tasks.passes, tasks.splits)
    first = first_tile * rows
    count = at_most(end_tile * rows, tasks.patches) - first
    for row in loop(count):
        patch = _locate(first + row, inputs, padding, outputs, size)
        target = transformed._replace(memory=transformed.memory + row * depth)
        _transform_input(patch, inputs, target, lanes)
    for row in loop(
        (count + tile.rows - 1) // tile.rows * tile.rows, start=count
    ):  # They fill the last tile.
        for point in loop(points, nonempty=True):
            spare = transformed.memory + point * transformed.stride + row * depth
            for channel in covering(depth, lanes):
                (spare + channel).store(constant(0, np.float32, lanes))
    direct = _Direct(inputs, padding.zeros, direct_weights, lanes)
    for block in loop(end_block, start=first_block):
        for point in loop(points):
            packed = weights + (block * points + point) * depth * tile.padded_columns
            left = transformed.memory + point * transformed.stride
            result = products.memory + point * products.stride
            _multiply_point(
                tile, left, count, depth, packed, lookahead, result, run if is_deep else None
            )
        width = min(tile.columns, lanes)
        exists = lane_numbers(width) < columns.to(np.int32)
        first_column = at_most(block * columns, outputs.channels - columns)
        for row in loop(count):
            patch = _locate(first + row, inputs, padding, outputs, size)
            for start in covering(at_least(columns, width), width):
                own = products._replace(memory=products.memory + row * tile.padded_columns + start)
                column = first_column + start
                _transform_output(patch, own, direct, risk, bias, column, outputs, epilogue, exists)


def _multiply_point(
    tile: Tile,
    left: Pointer,
    count: Value,
    depth: Value,
    weights: Pointer,
    lookahead: Lookahead,
    result: Pointer,
    run: Value | None,
) -> None:
    """The products of one point for `count` patches, in whole tiles."""
    ahead = lookahead.start(weights + depth * tile.padded_columns)
    for row in loop(count, step=tile.rows, nonempty=True):
        rows = [opaque(left + (row + i) * depth) for i in range(tile.rows)]
        kept = [result + (row + i) * tile.padded_columns for i in range(tile.rows)]
        if run is None:
            store_sums(multiply(tile, rows, constant(0), Depth(depth), weights, None, ahead), kept)
            continue
        for start in loop(depth, step=run, nonempty=True):
            length, packed = at_most(depth - start, run), weights + start * tile.padded_columns
            ends = [opaque(x + (start + length)) for x in rows]  # Counting to 0 saves a register.
            sums = multiply(tile, ends, -length, Depth(length), packed, None, ahead)
            for is_first in branch(start.equals(0)):
                store_sums(sums if is_first else list(map(_added, kept, sums)), kept)


def _added(memory: Pointer, values: Sequence[Value]) -> list[Value]:
    lanes = instruction_set().lanes
    return [x + (memory + i * lanes).load(x.lanes) for i, x in enumerate(values)]


def _share(count: Value, part: Value, parts: Value) -> tuple[Value, Value]:
    return count * part // parts, count * (part + 1) // parts


def _locate(number: Value, inputs: Images, padding: Padding, outputs: Images, size: int) -> _Patch:
    down, across = ((length + size - 1) // size for length in (outputs.height, outputs.width))
    image, y, x = number // across // down, number // across % down * size, number % across * size
    left, rows = x - padding.left, []
    for row in (y - padding.top + i for i in range(size + 2)):
        offset = ((image * inputs.height + row) * inputs.width + left) * inputs.channels
        inside = (row >= 0) & (row < inputs.height)
        rows.append(select_pointer(inside, inputs.memory + offset, padding.zeros))
    height, width = at_most(outputs.height - y, size), at_most(outputs.width - x, size)
    return _Patch(size, height, width, (image * outputs.height + y) * outputs.width + x, left, rows)


def _transform_input(patch: _Patch, inputs: Images, target: Points, lanes: int) -> None:
    """Down the columns of a patch, and then along its rows."""
    size, side, transform = patch.size, patch.size + 2, TRANSFORMS[patch.size].input
    zero = constant(0, np.float32, lanes)
    halfway = stack_array(np.float32, side * side * lanes)
    magnitudes = stack_array(np.float32, size * side * lanes)
    for channel in covering(inputs.channels, lanes):
        total = Variable(zero)
        for j in range(side):
            for inside in branch((patch.left + j >= 0) & (patch.left + j < inputs.width)):
                values: Sequence[Value] = [zero] * side
                sums = [zero] * size
                if inside:
                    offset = opaque(j * inputs.channels + channel)
                    pixels = [(row + offset).load(lanes) for row in patch.rows]
                    values = transform(*pixels)
                    sums = _sums_of_three([elementwise("fabs", x) for x in pixels])
                    total.value += sums[0] + sums[-1]
                    for row in patch.rows if j >= side - size else ():  # What the next patch adds.
                        prefetch(row + opaque(offset + size * inputs.channels))
                for memory, column in (halfway, values), (magnitudes, sums):
                    for i, value in enumerate(column):
                        (memory + (i * side + j) * lanes).store(value)
        point = Variable(target.memory + channel)
        energy = Variable(select(total.value > 0, LEAST_ENERGY, zero))
        for line in loop(side):
            values = transform(*_row(halfway, line, side, lanes))
            energy.value += _sum_of_squares(values)
            for value in values:
                point.value.store(value)
                point.value = opaque(point.value + target.stride)
        point.value.store(_least_window(patch, magnitudes, lanes))
        (point.value + target.stride).store(energy.value)


def _least_window(patch: _Patch, magnitudes: Pointer, lanes: int) -> Value:
    """The least sum over the window of an output that exists, from the sums down its columns."""
    minima = [Variable(constant(np.inf, np.float32, lanes)) for _ in range(patch.size)]
    for i in loop(patch.height, nonempty=True):
        for least, total in zip(minima, _sums_of_three(_row(magnitudes, i, patch.size + 2, lanes))):
            least.value = at_most(total, least.value)
    for j, least in enumerate(minima[1:], 1):
        with when(patch.width > j):
            minima[0].value = at_most(least.value, minima[0].value)
    return minima[0].value


class _Direct(NamedTuple):
    """The plain sums, from weights [column][tap][channel], `lanes` channels at a time."""

    inputs: Images
    zeros: Pointer
    weights: Pointer
    lanes: int

    def sums(self, patch: _Patch, x: Value, column: Value) -> list[Value]:
        """One output channel at column `x` of a patch. Short partial sums keep the error small."""
        depth, lanes = self.inputs.channels, self.lanes
        zero = constant(0, np.float32, lanes)
        totals = [Variable(zero) for _ in range(patch.size)]
        for j in loop(3, nonempty=True):
            inside = (patch.left + x + j >= 0) & (patch.left + x + j < self.inputs.width)
            offset = (x + j) * depth
            pixels = [select_pointer(inside, row + offset, self.zeros) for row in patch.rows]
            parts = [Variable(zero) for _ in totals]
            for start in loop(depth, step=lanes, nonempty=True):
                channel = at_most(start, depth - lanes)
                is_new = lane_numbers(lanes) >= (start - channel).to(np.int32)
                weights = self.weights + (column * 9 + j) * depth + channel
                taps = [(weights + 3 * i * depth).load(lanes) for i in range(3)]
                values = [(pixel + channel).load(lanes) for pixel in pixels]
                for i, part in enumerate(parts):
                    terms = multiply_add(values[i + 1], taps[1], values[i] * taps[0])
                    part.value += select(is_new, multiply_add(values[i + 2], taps[2], terms), 0)
            for total, part in zip(totals, parts):
                total.value += part.value
        return [fold_lanes(total.value, operator.add) for total in totals]


def _transform_output(
    patch: _Patch,
    sums: Points,
    direct: _Direct,
    risk: Risk,
    bias: Pointer,
    column: Value,
    outputs: Images,
    epilogue: Ending,
    exists: Value,
) -> None:
    """Along the rows of a patch, and then down its columns. Not each lane's column `exists`."""
    size, side, lanes = patch.size, patch.size + 2, exists.lanes
    transform = TRANSFORMS[size].output
    halfway = stack_array(np.float32, side * size * lanes)
    point, squares = sums.memory, constant(0, np.float32, lanes)
    for i in range(side):
        values = []
        for _ in range(side):
            values.append(point.load(lanes))
            point = opaque(point + sums.stride)
        squares += _sum_of_squares(values)
        for j, value in enumerate(transform(*values)):
            (halfway + (j * side + i) * lanes).store(value)
    magnitude, energy = point.load(lanes), (point + sums.stride).load(lanes)
    offsets = (bias + column).load(lanes)
    squares *= (risk.of_products + column).load(lanes)
    needed = elementwise("sqrt", multiply_add(energy, risk.of_energy, squares))
    needed -= elementwise("fabs", offsets)
    doubtful = exists & ~(magnitude - needed >= 0)  # So also for an infinity or a NaN.
    any_doubtful = any_true(doubtful)
    for x in loop(patch.width, nonempty=True):
        pixels = [Variable(value) for value in transform(*_row(halfway, x, side, lanes))]
        with when(any_doubtful):
            # A sum's own size is a second lower bound on the sum of its terms' sizes.
            risky = [
                doubtful & ~(elementwise("fabs", pixel.value) > needed) & (patch.height > i)
                for i, pixel in enumerate(pixels)
            ]
            pending = Variable(reduce(operator.or_, risky))
            with while_(lambda: any_true(pending.value)):  # noqa: B023
                lane = first_true(pending.value)
                is_it = lane_numbers(lanes).equals(lane.to(np.int32))
                pending.value &= ~is_it
                values = direct.sums(patch, x, column + lane)
                for pixel, replaced, value in zip(pixels, risky, values):
                    pixel.value = select(replaced & is_it, value, pixel.value)
        for i, pixel in enumerate(pixels):
            with when(patch.height > i):
                first = (patch.first_pixel + i * outputs.width + x) * outputs.channels
                epilogue.store([[pixel.value + offsets]], first, 0, column)


def _row(memory: Pointer, row: Value, length: int, lanes: int) -> list[Value]:
    return [(memory + (row * length + j) * lanes).load(lanes) for j in range(length)]


def _sums_of_three(values: Sequence[Value]) -> list[Value]:
    """The sums of each three neighbours. Two sums share the pair that they have in common."""
    pairs = [values[i] + values[i + 1] for i in range(1, len(values) - 1, 2)]
    return [pair + values[2 * i + end] for i, pair in enumerate(pairs) for end in (0, 3)]


def _sum_of_squares(values: Sequence[Value]) -> Value:
    return reduce(lambda total, x: multiply_add(x, x, total), values[1:], values[0] * values[0])
