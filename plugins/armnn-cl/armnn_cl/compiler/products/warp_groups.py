"""float16 convolutions and products by multiply_warp_groups.cl, and the choice of its tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.programs import SM_90A
from ..launch import Buffer, Divisor, Launch, Specialized, Value
from ..traits import Traits
from .dense import window_values
from .packing import pack_rows
from .problem import Arithmetic, Problem, ceil_div

_STEP = 64  # The halves of the reduction that a stage holds.
_UNIT_BYTES, _RESERVED_BYTES = 227 * 1024, 1024  # Of local memory, and a work-group's overhead.
# Fitted to eight networks on an H200. The unit of time is the copy of one row of a stage.
_EPILOGUE, _LOAD_LATENCY, _START = 0.08, 400, 800


@dataclass(frozen=True)
class WarpGroups:
    """A work-group's tile, and for how many steps local memory holds its operands."""

    rows: int
    columns: int
    stages: int

    def fits(self, problem: Problem, traits: Traits) -> bool:
        return suits(problem, traits)

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        return [self.launch([problem])]

    def launch(self, problems: Sequence[Problem]) -> Launch:
        """Products of one input. All but the first only add a bias, to whole quads of columns."""
        main = replace(problems[0], arithmetic=Arithmetic.HALF_PAIRS)
        geometry = main.geometry
        row_tiles, column_tiles = ceil_div(geometry.rows, self.rows), self._column_tiles(problems)
        reads: dict[str, Buffer] = {"input": main.input.view(np.uint16)}
        values: dict[str, Value] = {
            **window_values(main),
            "row_tiles": Divisor(row_tiles),
            "column_tiles": Divisor(column_tiles),
            "fills_tiles": Specialized(geometry.has_one_tap and geometry.run % _STEP == 0),
        }
        for n, problem in enumerate(problems):
            constants = problem.constants(pack_rows, main.arithmetic)
            reads |= {f"{name}{n or ''}": buffer for name, buffer in constants.items()}
            values[f"columns{n or ''}"] = problem.geometry.columns
        in_eights = all(
            x.epilogue.output.dtype == np.float16 and x.geometry.out_channels % 8 == 0
            for x in problems
        )
        bias, count = reads.pop("bias"), self.columns // 2
        registers = ", ".join(f"%{i}" for i in range(count))
        operands = f"{{{registers}}}, %{count}, %{count + 1}"
        instruction = f"wgmma.mma_async.sync.aligned.m64n{self.columns}k16.f32.f16.f16"
        product = Launch(
            kernel="multiply_warp_groups",
            files=("windows", "warp_group_instructions", "multiply_warp_groups"),
            size=(row_tiles * column_tiles * 2 * self.rows,),
            group=(2 * self.rows,),
            reads=reads,
            values=values,
            defines={
                "ARITHMETIC": main.arithmetic.name,
                "TILE_ROWS": self.rows,
                "TILE_COLUMNS": self.columns,
                "STAGES": self.stages,
                "LANE_COLUMNS": 8 if in_eights else 4,
                "SM_90A": f'"{SM_90A}"',
                "SUMS": ", ".join(f'"+f"(sums[{i}])' for i in range(count)),
                "MULTIPLY": f'"{instruction} {operands}, 1, 1, 1, 0, 0;"',
                "CHOOSE_MATRIX": " ".join(f"CHOOSE({n})" for n in range(1, len(problems))),
            },
        )
        whole = main.epilogue.after(product, bias, geometry.out_channels)
        others = {f"output{n}": x.epilogue.output for n, x in enumerate(problems) if n}
        return replace(whole, writes={**whole.writes, **others})

    def _column_tiles(self, problems: Sequence[Problem]) -> int:
        return sum(ceil_div(problem.geometry.columns, self.columns) for problem in problems)

    def cost(self, problems: Sequence[Problem], traits: Traits) -> float:
        """The busiest compute unit's time. Work-groups that fit there together wait together."""
        geometry = problems[0].geometry.typical()
        tiles = ceil_div(geometry.rows, self.rows) * self._column_tiles(problems)
        own = ceil_div(tiles, traits.compute_units)
        steps = ceil_div(8 * geometry.vectors(Arithmetic.HALF_PAIRS), _STEP)
        copied = self.rows + self.columns
        together = _UNIT_BYTES // (self.stages * copied * 2 * _STEP + _RESERVED_BYTES)
        work = steps * copied + _EPILOGUE * self.rows * self.columns
        waiting = _START + steps * _LOAD_LATENCY / (self.stages - 1)
        return own * work + ceil_div(own, together) * waiting


# Each leaves room for a second work-group, which hides its epilogue. Larger tiles were slower.
TILES = [
    WarpGroups(128, 128, 3),
    WarpGroups(128, 96, 3),
    WarpGroups(128, 64, 3),
    WarpGroups(64, 96, 3),
    WarpGroups(64, 64, 6),
    WarpGroups(64, 32, 8),
]


def suits(problem: Problem, traits: Traits) -> bool:
    return traits.warp_groups and problem.input.dtype == np.float16 and problem.geometry.groups == 1


def ranked(problems: Sequence[Problem], traits: Traits) -> list[WarpGroups]:
    """The tiles for products that share a launch, the most promising first."""
    return sorted(TILES, key=lambda tile: tile.cost(problems, traits))
