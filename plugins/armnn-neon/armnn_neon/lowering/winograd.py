"""When and how a convolution runs by Winograd's algorithm."""

import math
from dataclasses import dataclass

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, sizes, weight_bytes, winograd
from armnn_neon.compiler.plan import Plan, cycles_of
from armnn_neon.kernels.arguments import Known, Tiered
from armnn_neon.kernels.buffers import Buffer, Scratch, Storage
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.tiles import float_products, general_tile
from armnn_neon.kernels.winograd import (
    LEAST_ENERGY,
    RUN_CHANNELS,
    WIDEST_TILE,
    Images,
    Padding,
    Points,
    Risk,
    Tasks,
    point_count,
)
from armnn_neon.kernels.winograd import winograd as kernel
from armnn_neon.kernels.winograd_transforms import TRANSFORMS
from armnn_neon.lowering import operands
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import tiered_epilogue
from armnn_neon.lowering.gemm import lookahead
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.packing import copy_transposed
from armnn_neon.lowering.sharing import shared
from armnn_neon.lowering.threads import in_parts
from armnn_neon.lowering.tiles import choose_tile, gemm_cycles
from armnn_neon.runtime.formulas.products import block_starts, cut_patches
from armnn_neon.runtime.target import processor
from armnn_neon.simd import FLOAT_PRODUCT, instruction_set, lanes_within

_FLOAT = np.dtype(np.float32)
_TRANSFORMED_BYTES = 192 * 1024
_CYCLES_PER_POINT = 4.0  # To transform and check one register of one point, either way.
_CACHED_WEIGHT_BYTES = 1024 * 1024
# Transformed weights are a second copy, of 2 or 4.2 times the size. A model may have so many bytes
# of them, as ResNet-50 needs. Beyond that a layer must save so many cycles of each run for each
# byte, about 1 ms for 2 MB: one of 512 channels does from about 32x32 pixels on.
_FREE_BYTES = 64 * 1024 * 1024
_CYCLES_PER_BYTE = 1


@dataclass(frozen=True)
class Layout:
    """Patches of `size` by `size` outputs, at most `at_once` of them in a task."""

    size: int
    at_once: int
    usually_at_once: int
    tile: Tile
    cycles: float


def best_layout(plan: Plan, layer: Layer, geometry: Geometry) -> Layout | None:
    """The fastest way to use Winograd's algorithm, if it applies and beats the direct product."""
    usual, axes = geometry.typical, (geometry.vertical, geometry.horizontal)
    if layer.output.dtype != _FLOAT or geometry.groups > 1:
        return None
    if geometry.channels < instruction_set().lanes:
        return None
    if any((axis.taps, axis.stride, axis.dilation) != (3, 1, 1) for axis in axes):
        return None
    columns, depth = layer.output.shape[-1], 9 * geometry.channels
    pixels = _patches(usual, 1)
    tile = choose_tile(float_products(), pixels, columns, depth // 3, 3)
    direct = max(gemm_cycles(tile, pixels, columns, depth), _reading_cycles(depth * columns))

    def nbytes(layout: Layout) -> int:
        return point_count(layout.size) * geometry.channels * columns * _FLOAT.itemsize

    def repays(layout: Layout) -> bool:
        is_free = plan.transformed_bytes + nbytes(layout) <= _FREE_BYTES
        worth = is_free or direct - layout.cycles >= _CYCLES_PER_BYTE * nbytes(layout)
        return worth and layout.cycles < 0.85 * direct

    layouts = filter(repays, (_layout(usual, columns, size) for size in TRANSFORMS))
    if not (best := min(layouts, key=lambda x: x.cycles, default=None)):
        return None
    weights = layer.inputs[1]
    is_pruned = shared(lambda: np.array(_is_pruned(weights)), weights, key="CpuAcc is pruned")
    plan.kept.append(is_pruned)
    plan.transformed_bytes += 0 if is_pruned else nbytes(best)
    return None if is_pruned else best


def _is_pruned(weights: Tensor) -> bool:
    """Whether so many kernels have a tap near 0 that most patches would be computed twice.

    The least of nine normal weights is on average a sixth of their mean size. With a fifth of
    them pruned, it is a fortieth. Some 16 columns stand for all.
    """
    columns = np.asarray(weights.data)[:: -(-weights.shape[0] // 16)]
    sample = np.abs(columns, dtype=np.float64, order="C")
    return bool(sample.min(axis=(1, 2)).sum() < sample.mean(axis=(1, 2)).sum() / 40)


def _reading_cycles(weights: int) -> float:
    return max(0, 4 * weights - _CACHED_WEIGHT_BYTES) / processor().memory_bytes_per_cycle


def _layout(geometry: Geometry, columns: int, size: int) -> Layout:
    depth, points = geometry.channels, point_count(size)
    patches = _patches(geometry, size)
    tile = choose_tile([FLOAT_PRODUCT], patches, columns, depth, widest=WIDEST_TILE)
    # Weights that do not stay in the cache are worth more patches to a pass.
    room = max(_TRANSFORMED_BYTES // (4 * points * depth), min(columns // 2, 64), tile.rows)
    lanes = instruction_set().lanes
    registers = -(-depth // lanes_within(depth)) + -(-columns // lanes)
    products = points * gemm_cycles(tile, patches, columns, depth)
    transforms = points * patches * (registers * _CYCLES_PER_POINT + 1)
    cycles = max(products, _reading_cycles(points * depth * columns)) + transforms
    at_once = room // tile.rows * tile.rows
    passes = -(-patches // at_once)
    return Layout(size, at_once, -(-patches // passes), tile, cycles)


def _patches(geometry: Geometry, size: int) -> int:
    axes = geometry.vertical, geometry.horizontal
    down, across = (sizes.ceil_divide(axis.outputs, size) for axis in axes)
    return geometry.batch * down * across


def add_winograd(
    context: Context, layer: Layer, geometry: Geometry, layout: Layout, epilogue: Epilogue
) -> None:
    """Add the step."""
    weights, plan = layer.inputs[1], context.plan
    size, tile, columns, depth = layout.size, layout.tile, weights.shape[0], geometry.channels
    vertical, horizontal = geometry.vertical, geometry.horizontal
    # In this copy the channels are adjacent, which makes NumPy's work on the taps far faster.
    direct_weights = context.buffer(weights)
    taps = np.asarray(direct_weights.storage.content).view(_FLOAT).reshape(columns, 9, depth)
    points = shared(
        lambda: _pack(taps, tile, size), weights, key=("CpuAcc Winograd", size, tile.columns)
    )
    patches = _patches(geometry, size)
    cycles = cycles_of(patches, layout.cycles / _patches(geometry.typical, size))
    # Threads share large weights by columns, though each must then transform the same input.
    blocks = -(-columns // tile.columns) if points.nbytes > _TRANSFORMED_BYTES else 1
    threads = plan.threads_for(cycles)
    passes, splits = sizes.computed(
        cut_patches, patches, layout.at_once, tile.rows, blocks, threads
    )
    general = general_tile(FLOAT_PRODUCT, tile.vectors)
    room = -(-layout.at_once // general.rows) * general.rows
    plan.add(
        kernel,
        passes * splits,
        cycles,
        tasks=Tasks(patches, passes, splits, Known(tile.rows), Known(tile.columns)),
        inputs=Images(vertical.size, horizontal.size, depth, context.buffer(layer.inputs[0])),
        padding=Padding(vertical.before, horizontal.before, np.zeros((size + 2) * depth, _FLOAT)),
        outputs=Images(vertical.outputs, horizontal.outputs, columns),
        transformed=_points(size, room * depth),
        products=_points(size, room * tile.padded_columns),
        weights=Buffer(points, _FLOAT),
        direct_weights=direct_weights,
        lookahead=lookahead(tile, layout.usually_at_once, _FLOAT, points.nbytes),
        risk=_risk(weights, taps),
        bias=operands.bias_of(layer),
        epilogue=tiered_epilogue(epilogue, min(tile.columns, instruction_set().lanes)),
        run=Known(RUN_CHANNELS // tile.unroll * tile.unroll),
        tile=Tiered(general, tile),
        size=size,
        is_deep=Tiered(True, depth > RUN_CHANNELS),
    )


def _pack(taps: Array, tile: Tile, size: int) -> Storage:
    """[block][point][channel][column]. A block is transformed at a time, to need no more memory."""
    starts = block_starts(len(taps), tile.columns).tolist()
    shape = (len(starts), point_count(size), taps.shape[2], tile.padded_columns)
    content = weight_bytes(math.prod(shape) * _FLOAT.itemsize)
    blocks = content.view(_FLOAT).reshape(shape)

    def fill(part: slice) -> None:
        for block, start in zip(blocks[part], starts[part]):
            points = winograd.points(taps[start : start + tile.columns], size, LEAST_ENERGY)
            copy_transposed(block[..., : tile.columns], points.transpose(1, 2, 0))

    in_parts(fill, len(starts), content.nbytes)
    return Storage(content.nbytes, content)


def _risk(weights: Tensor, taps: Array) -> Risk:
    """The error of the sums, as a multiple of the tolerance."""
    depth = weights.shape[3]
    additions = min(depth, RUN_CHANNELS) + depth // RUN_CHANNELS

    def of_products() -> Storage:
        return Buffer.of(winograd.risk(additions, winograd.repeated_share(taps))).storage

    storage = shared(of_products, weights, key="CpuAcc Winograd's risk")
    return Risk(float(winograd.risk(additions)), Buffer(storage, _FLOAT))


def _points(size: int, elements: int) -> Points:
    """An odd number of cache lines to a point spreads the points over the sets of the cache."""
    stride = (-(-elements // 16) | 1) * 16
    return Points(Scratch(_FLOAT, point_count(size) * stride), stride)
