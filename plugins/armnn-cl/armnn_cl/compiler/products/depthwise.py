"""The depthwise kernel and its shapes."""

from dataclasses import dataclass

from armnn_core.backend import sizes

from ..launch import Divisor, Launch, Specialized, Value
from ..traits import Traits
from .packing import pack_depthwise
from .problem import Problem, ceil_div, unrolling

MOST_UNROLLED_TAPS = 49
_SHORT_ROW = (
    4  # An item with more columns takes one row of the window at a time, to save registers.
)


@dataclass(frozen=True)
class Depthwise:
    """depthwise.cl, with this many output pixels to a work item."""

    item_rows: int
    item_columns: int

    def items(self, problem: Problem) -> int:
        geometry = problem.geometry
        down = ceil_div(geometry.y.outputs, self.item_rows)
        across = ceil_div(geometry.x.outputs, self.item_columns)
        return geometry.batch * down * across * ceil_div(geometry.out_channels, 4)

    def fits(self, problem: Problem, traits: Traits) -> bool:
        return True

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        geometry = problem.geometry
        y, x, channels = geometry.y, geometry.x, geometry.channels
        constants = problem.constants(pack_depthwise, problem.arithmetic)
        unrolled = traits.specializes and y.taps * x.taps <= MOST_UNROLLED_TAPS
        whole_quads = sizes.equal(channels, geometry.out_channels) & (
            geometry.out_channels % 4 == 0
        )
        values: dict[str, Value] = {
            "items": self.items(problem),
            "quads": Divisor(ceil_div(geometry.out_channels, 4)),
            "items_across": Divisor(ceil_div(x.outputs, self.item_columns)),
            "items_down": Divisor(ceil_div(y.outputs, self.item_rows)),
            "channels": channels,
            "out_height": y.outputs,
            "out_width": x.outputs,
            "multiplier": Divisor(geometry.out_channels // channels),
            "vector_loads": Specialized(sizes.select(whole_quads, 1, 0)),
            **window_values(problem),
        }
        launch = Launch(
            kernel="depthwise",
            files=("depthwise",),
            size=(self.items(problem),),
            reads={"input": problem.input, "weights": constants["weights"]},
            values=values,
            defines={
                "ARITHMETIC": problem.arithmetic.name,
                "ITEM_ROWS": self.item_rows,
                "ITEM_COLUMNS": self.item_columns,
                "EACH_TAP": unrolling(unrolled),
                "EACH_TAP_ROW": unrolling(unrolled and self.item_columns <= _SHORT_ROW),
                "EACH_SUM": unrolling(traits.specializes),
            },
        )
        return [problem.epilogue.after(launch, constants["bias"], geometry.out_channels)]


def window_values(problem: Problem) -> dict[str, Value]:
    """How a depthwise window lies on its input."""
    y, x = problem.geometry.y, problem.geometry.x
    values: dict[str, Value] = {
        "height": y.size,
        "width": x.size,
        "padding": problem.input_zero_point,
    }
    for name, axis in ("y", y), ("x", x):
        values[f"pad_{name}"] = axis.before
        values[f"taps_{name}"] = Specialized(axis.taps)
        values[f"stride_{name}"] = Specialized(axis.stride)
        values[f"dilation_{name}"] = Specialized(axis.dilation)
    return values
