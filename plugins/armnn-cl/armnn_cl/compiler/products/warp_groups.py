"""float16 matrix products by multiply_warp_groups.cl, and the choice of its tiles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Array

from ...runtime.programs import SM_90A
from ..launch import Buffer, Divisor, Launch, Value
from ..traits import Traits
from .packing import Filter, by_group
from .problem import Arithmetic, Geometry, Problem, ceil_div


class Tile(NamedTuple):
    rows: int
    columns: int
    stages: int


# From the largest down. Each leaves room for a second work-group, which hides its epilogue.
TILES = [Tile(128, 128, 3), Tile(64, 64, 6), Tile(64, 32, 8)]
# A narrow or shallow product spends most of its time in the epilogue, which is much slower in a
# tile that the columns do not fill. So widths such as 96, 192 and 384 get a small tile that fits.
_NARROW_TILE, _NARROW = Tile(64, 96, 3), 384


def suits(problem: Problem, traits: Traits) -> bool:
    """For a product of matrices, not a convolution. Rows are copied in vectors of eight."""
    geometry = problem.geometry
    return traits.warp_groups and problem.input.dtype == np.float16 and geometry.channels % 8 == 0


def pack_rows(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    return {
        "weights": by_group(filter.centred, 1),
        "bias": by_group(filter.folded_bias(arithmetic, 0), 1),
    }


def launch(problems: Sequence[Problem], traits: Traits) -> Launch:
    """Products of one input. All but the first only add a bias, and have whole quads of columns."""
    main, geometry = problems[0], problems[0].geometry
    tile = _tile(problems, traits)
    column_tiles = _column_tiles(problems, tile)
    reads: dict[str, Buffer] = {"input": main.input}
    values: dict[str, Value] = {"rows": geometry.rows, "depth": geometry.channels}
    for n, problem in enumerate(problems):
        constants = problem.constants(pack_rows, Arithmetic.FLOAT)
        reads |= {f"{name}{n}": buffer for name, buffer in constants.items()}
        values[f"columns{n}"] = problem.geometry.columns
    bias, count = reads.pop("bias0"), tile.columns // 2
    registers = ", ".join(f"%{i}" for i in range(count))
    instruction = f"wgmma.mma_async.sync.aligned.m64n{tile.columns}k16.f32.f16.f16"
    product = Launch(
        kernel="multiply_warp_groups",
        files=("multiply_warp_groups",),
        size=(ceil_div(geometry.rows, tile.rows) * column_tiles * 2 * tile.rows,),
        group=(2 * tile.rows,),
        reads=reads,
        values={**values, "column_tiles": Divisor(column_tiles)},
        defines={
            "ARITHMETIC": Arithmetic.FLOAT.name,
            "TILE_ROWS": tile.rows,
            "TILE_COLUMNS": tile.columns,
            "STAGES": tile.stages,
            "SM_90A": f'"{SM_90A}"',
            "SUMS": ", ".join(f'"+f"(sums[{i}])' for i in range(count)),
            "MULTIPLY": f'"{instruction} {{{registers}}}, %{count}, %{count + 1}, 1, 1, 1, 0, 0;"',
            "CHOOSE_MATRIX": " ".join(f"CHOOSE({n})" for n in range(1, len(problems))),
        },
    )
    whole = main.epilogue.after(product, bias, geometry.out_channels)
    others = {f"output{n}": x.epilogue.output for n, x in enumerate(problems) if n}
    return replace(whole, writes={**whole.writes, **others})


def _column_tiles(problems: Sequence[Problem], tile: Tile) -> int:
    return sum(ceil_div(problem.geometry.columns, tile.columns) for problem in problems)


def _tile(problems: Sequence[Problem], traits: Traits) -> Tile:
    """The largest that gives most compute units a work-group."""
    rows = problems[0].geometry.typical().rows
    widths = [problem.geometry.columns for problem in problems]
    is_narrow = min(problems[0].geometry.channels, sum(widths)) <= _NARROW
    fits = is_narrow and all(width % _NARROW_TILE.columns == 0 for width in widths)
    for tile in [_NARROW_TILE, *TILES[1:]] if fits else TILES:
        if (
            3 * ceil_div(rows, tile.rows) * _column_tiles(problems, tile)
            >= 2 * traits.compute_units
        ):
            break
    return tile
