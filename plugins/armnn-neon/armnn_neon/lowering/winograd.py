"""When and how a convolution runs by Winograd's algorithm."""

import itertools
from dataclasses import dataclass

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.winograd import PATCH, TASK, TRANSFORMS, Images, Points, winograd
from armnn_neon.lowering import operands, packing
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.gemm import lookahead
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.partition import ranges, tiled_ranges
from armnn_neon.lowering.tiles import choose_tile, float_products, gemm_cycles
from armnn_neon.native.memory import Buffer, Scratch, Storage
from armnn_neon.simd import FLOAT_PRODUCT, instruction_set, lanes_within
from armnn_neon.simd.target import processor

_FLOAT = np.dtype(np.float32)
_TRANSFORMED_BYTES = 192 * 1024
_CYCLES_PER_POINT = 3.0  # To transform one register of one point, either way.
_CACHED_WEIGHT_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Layout:
    """Patches of `size` by `size` outputs, `at_once` of them in a task."""

    size: int
    patches: int
    at_once: int
    tile: Tile
    cycles: float


def best_layout(layer: Layer, geometry: Geometry) -> Layout | None:
    """The fastest way to use Winograd's algorithm, if it applies and beats the direct product."""
    axes = (geometry.vertical, geometry.horizontal)
    if layer.output.dtype != _FLOAT or geometry.groups > 1:
        return None
    if any((axis.taps, axis.stride, axis.dilation) != (3, 1, 1) for axis in axes):
        return None
    columns, depth = layer.output.shape[-1], 9 * geometry.channels
    pixels = layer.output.info.size // columns
    tile = choose_tile(float_products(), pixels, columns, depth // 3, 3)
    best = min((_layout(geometry, columns, size) for size in TRANSFORMS), key=lambda x: x.cycles)
    direct = max(gemm_cycles(tile, pixels, columns, depth), _reading_cycles(depth * columns))
    return best if best.cycles < 0.85 * direct else None


def _reading_cycles(weights: int) -> float:
    return max(0, 4 * weights - _CACHED_WEIGHT_BYTES) / processor().memory_bytes_per_cycle


def _layout(geometry: Geometry, columns: int, size: int) -> Layout:
    depth, points = geometry.channels, (size + 2) ** 2
    patches = geometry.batch * -(-geometry.vertical.outputs // size)
    patches *= -(-geometry.horizontal.outputs // size)
    tile = choose_tile([FLOAT_PRODUCT], patches, columns, depth)
    # Weights that do not stay in the cache are worth more patches to a pass.
    room = max(_TRANSFORMED_BYTES // (4 * points * depth), min(columns // 2, 64), tile.rows)
    lanes = instruction_set().lanes
    registers = -(-depth // lanes_within(depth)) + -(-columns // lanes)
    products = points * gemm_cycles(tile, patches, columns, depth)
    transforms = points * patches * (registers * _CYCLES_PER_POINT + 1)
    cycles = max(products, _reading_cycles(points * depth * columns)) + transforms
    return Layout(size, patches, room // tile.rows * tile.rows, tile, cycles)


def add_winograd(
    context: Context, layer: Layer, geometry: Geometry, layout: Layout, epilogue: Epilogue
) -> None:
    """Add the steps, and after them the direct product for results that are not finite."""
    weights = operands.centred(layer.inputs[1], 0)
    size, tile, columns, depth = layout.size, layout.tile, len(weights), geometry.channels
    vertical, horizontal = geometry.vertical, geometry.horizontal
    starts = packing.block_starts(columns, tile.columns)
    storage = operands.shared_packing(
        layer, lambda: _pack(weights, starts, layout), "winograd", size, tile.columns
    )
    corners = np.mgrid[: geometry.batch, : vertical.outputs : size, : horizontal.outputs : size]
    patches = np.rec.fromarrays(corners.reshape(3, -1), PATCH).view(np.ndarray).view(PATCH)
    tasks = _tasks(layout, len(starts), context.plan.threads_for(layout.cycles), storage.nbytes)
    most = int(tasks["count"].max())
    not_finite = Buffer.empty(np.int64, 1)
    context.plan.copy(Buffer.of(np.int64(0)), not_finite, not_finite.dtype.itemsize)
    context.plan.add(
        winograd,
        len(tasks),
        layout.cycles,
        tasks=tasks,
        patches=patches,
        source=context.buffer(layer.inputs[0]),
        zeros=np.zeros(horizontal.size * depth, _FLOAT),
        inputs=Images(vertical.size, horizontal.size, depth, vertical.before, horizontal.before),
        outputs=Images(vertical.outputs, horizontal.outputs, columns),
        transformed=_points(size, most * depth),
        products=_points(size, most * tile.padded_columns),
        weights=Buffer(storage, _FLOAT),
        lookahead=lookahead(tile, most, _FLOAT, storage.nbytes),
        bias=operands.bias_of(layer),
        block_columns=starts,
        epilogue=epilogue,
        not_finite=not_finite,
        tile=tile,
        size=size,
        lanes=lanes_within(depth),
    )
    with context.plan.only_if(not_finite):
        add_constant_product(context, layer, geometry, weights, epilogue)


def _points(size: int, elements: int) -> Points:
    """An odd number of cache lines to a point spreads the points over the sets of the cache."""
    stride = (-(-elements // 16) | 1) * 16
    return Points(Scratch(_FLOAT, (size + 2) ** 2 * stride), stride)


def _pack(weights: Array, starts: Array, layout: Layout) -> Storage:
    one_way = TRANSFORMS[layout.size].weights
    both_ways = np.kron(one_way, one_way).astype(_FLOAT)
    with np.errstate(all="ignore"):
        transformed = both_ways @ weights.reshape(len(weights), 9, -1)
    return packing.pack(transformed, starts, layout.tile, _FLOAT)


def _tasks(layout: Layout, blocks: int, threads: int, weight_bytes: int) -> Array:
    """Threads share large weights by columns, though each must then transform the same input."""
    passes = -(-layout.patches // layout.at_once)
    splits = min(-(-threads // passes), blocks) if weight_bytes > _TRANSFORMED_BYTES else 1
    passes += -passes % -(-threads // splits)
    groups = tiled_ranges(layout.patches, layout.tile.rows, passes)
    pairs = itertools.product(ranges(blocks, splits), groups)
    return np.array([(first, end - first, *block) for block, (first, end) in pairs], TASK)
