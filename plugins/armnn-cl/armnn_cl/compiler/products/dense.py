"""The three kernels for a convolution as a matrix product, and their tile shapes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..launch import Buffer, Divisor, Launch, Specialized, Value
from ..traits import WARP, Traits
from .packing import DEPTH_MULTIPLE, pack_dense
from .problem import Arithmetic, Problem, ceil_div, round_up, unrolling

_WORD = 4


@dataclass(frozen=True)
class Direct:
    """convolve_direct.cl: no staging. ``slices`` work items share each reduction."""

    item_rows: int
    item_quads: int
    row_items: int
    column_items: int
    slices: int = 1
    vectors_in_flight: int = 1

    @property
    def tile(self) -> tuple[int, int]:
        return self.row_items * self.item_rows, 4 * self.column_items * self.item_quads

    @property
    def group_size(self) -> int:
        return self.row_items * self.column_items * self.slices

    def fits(self, problem: Problem, traits: Traits) -> bool:
        quad_size = 4 * problem.arithmetic.sum_dtype.itemsize
        exchange = self.item_rows * self.item_quads * (self.group_size + 1) * quad_size
        return self.group_size <= traits.max_work_group_size and (
            self.slices == 1 or exchange <= traits.local_memory
        )

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        defines: dict[str, int | str] = {
            "ITEM_ROWS": self.item_rows,
            "ITEM_QUADS": self.item_quads,
            "GROUP_SIZE": self.group_size,
            "SLICED": self.slices > 1,
            "VECTORS_IN_FLIGHT": self.vectors_in_flight,
            "EACH_SUM": unrolling(traits.specializes),
        }
        values: dict[str, Value] = {
            "row_items": self.row_items,
            "column_items": Divisor(self.column_items),
            "slices": Divisor(self.slices),
        }
        return _launches(problem, traits, "convolve_direct", self, defines, values)


@dataclass(frozen=True)
class Staged:
    """convolve_staged.cl. ``splits`` work-groups share each reduction."""

    tile: tuple[int, int]
    item: tuple[int, int]
    depth: int = 16
    splits: int = 1

    @property
    def group_size(self) -> int:
        return math.prod(self.tile) // math.prod(self.item)

    def fits(self, problem: Problem, traits: Traits) -> bool:
        return (
            problem.arithmetic
            is not Arithmetic.WIDE  # A tile of 64-bit sums outgrows the registers.
            and self.group_size <= traits.max_work_group_size
            and 2 * sum(self.tile) * self.depth * _WORD <= traits.local_memory
        )

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        defines = {"ITEM_ROWS": self.item[0], "ITEM_COLUMNS": self.item[1]}
        return _tiled_launches(problem, traits, "convolve_staged", self, defines)


@dataclass(frozen=True)
class TensorCores:
    """convolve_tensor_cores.cl. ``splits`` work-groups share each reduction."""

    tile: tuple[int, int]
    warp: tuple[int, int]
    depth: int = 16
    stages: int = 3
    splits: int = 1

    @property
    def group_size(self) -> int:
        return WARP * math.prod(self.tile) // math.prod(self.warp)

    def fits(self, problem: Problem, traits: Traits) -> bool:
        return (
            traits.tensor_cores
            and (problem.arithmetic is Arithmetic.BYTES or problem.input.dtype == np.float16)
            and self.group_size <= traits.max_work_group_size
            and self.stages * sum(self.tile) * self.depth * _WORD <= traits.local_memory
        )

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        if problem.arithmetic is Arithmetic.FLOAT:
            problem = replace(problem, arithmetic=Arithmetic.HALF_PAIRS)
        defines = {"WARP_ROWS": self.warp[0], "WARP_COLUMNS": self.warp[1], "STAGES": self.stages}
        return _tiled_launches(problem, traits, "convolve_tensor_cores", self, defines)


def _tiled_launches(
    problem: Problem,
    traits: Traits,
    kernel: str,
    variant: Staged | TensorCores,
    defines: Mapping[str, int],
) -> list[Launch]:
    words = 4 * problem.geometry.vectors(problem.arithmetic)
    split_depth = round_up(ceil_div(words, variant.splits), variant.depth)
    rows, columns = variant.tile
    tile = {"TILE_ROWS": rows, "TILE_COLUMNS": columns, "TILE_DEPTH": variant.depth}
    geometry, step = problem.geometry, variant.depth * problem.arithmetic.lanes
    values: dict[str, Value] = {
        "split_depth": split_depth,
        "fills_tiles": Specialized(geometry.has_one_tap and geometry.run % step == 0),
    }
    splits = ceil_div(words, split_depth)
    return _launches(problem, traits, kernel, variant, {**defines, **tile}, values, splits)


def _launches(
    problem: Problem,
    traits: Traits,
    kernel: str,
    variant: Direct | Staged | TensorCores,
    defines: Mapping[str, int | str],
    values: Mapping[str, Value],
    splits: int = 1,
) -> list[Launch]:
    geometry, arithmetic = problem.geometry, problem.arithmetic
    reads = dict(problem.constants(pack_dense, arithmetic))
    bias = reads.pop("bias")
    # Packed words are only moved, so that signed and unsigned inputs share a program.
    reads["input"] = problem.input.view(
        f"u{problem.input.dtype.itemsize}" if arithmetic.lanes > 1 else problem.input.dtype
    )
    row_tiles = ceil_div(geometry.rows, variant.tile[0])
    column_tiles = ceil_div(geometry.columns, variant.tile[1])
    tiles = {"row_tiles": Divisor(row_tiles), "column_tiles": Divisor(column_tiles)}
    product = Launch(
        kernel=kernel,
        files=("windows", kernel),
        size=(row_tiles * column_tiles * geometry.groups * splits * variant.group_size,),
        group=(variant.group_size,),
        reads=reads,
        values={**window_values(problem), **tiles, **values},
        defines={**defines, "ARITHMETIC": arithmetic.name, traits.dot_product.value: 1},
    )
    if splits == 1:
        return [problem.epilogue.after(product, bias, geometry.out_channels, geometry.groups)]

    quads = geometry.sums // 4
    partials = {"partials": Buffer.empty(4 * quads * splits, arithmetic.sum_dtype)}
    add_partials = Launch(
        kernel="add_partials",
        files=("add_partials",),
        size=(quads,),
        reads=partials,
        values={
            "quads": quads,
            "splits": splits,
            "group_quads": Divisor(geometry.columns // 4),
            "groups": Divisor(geometry.groups),
        },
        defines={"ARITHMETIC": arithmetic.name},
    )
    return [
        replace(product, files=("products", *product.files), writes=partials),
        problem.epilogue.after(add_partials, bias, geometry.out_channels, geometry.groups),
    ]


def window_values(problem: Problem) -> dict[str, Value]:
    """The arguments of windows.cl."""
    geometry, arithmetic = problem.geometry, problem.arithmetic
    y, x, channels, lanes = geometry.y, geometry.x, geometry.channels, arithmetic.lanes
    aligned = [size for size in (4 * lanes, lanes, 1) if channels // geometry.groups % size == 0]
    values: dict[str, Value] = {
        "rows": geometry.rows,
        "columns": geometry.columns,
        "groups": Divisor(geometry.groups),
        "vectors": geometry.vectors(arithmetic),
        "depth": round_up(4 * geometry.vectors(arithmetic), DEPTH_MULTIPLE),
        "height": y.size,
        "row_length": x.size * channels,
        "out_height": Divisor(y.outputs),
        "out_width": Divisor(x.outputs),
        "step_y": y.stride,
        "step_x": x.stride * channels,
        "pad_y": y.before,
        "pad_x": x.before * channels,
        "taps_y": y.taps,
        "taps_x": Divisor(geometry.runs_per_row),
        "tap_step_y": y.dilation,
        "tap_step_x": x.dilation * channels,
        "run": geometry.run,
        "run_vectors": Divisor(geometry.run_vectors(arithmetic)),
        "alignment": Specialized(aligned[0]),
        "pointwise": Specialized(geometry.has_one_tap),
        "fills_tiles": Specialized(False),
        "padding": Specialized(0) if arithmetic.sum_dtype.kind == "f" else problem.input_zero_point,
    }
    if arithmetic is Arithmetic.BYTES:
        values["padding"] = _in_each_byte(problem.input_zero_point)
        values["sign_flip"] = Specialized(_in_each_byte(128 * (problem.input.dtype == np.uint8)))
    return values


def _in_each_byte(value: int) -> int:
    return int.from_bytes(bytes([value & 0xFF] * 4), "little", signed=True)
