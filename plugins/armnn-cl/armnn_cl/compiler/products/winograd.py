"""3x3 convolutions by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

The core's `winograd` explains the two further points that find the outputs to sum again directly.
"""

from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array, winograd

from ..launch import MOST_ELEMENTS, Buffer, Divisor, Launch, Value
from ..traits import Traits
from .dense import Staged
from .packing import Filter, pack_dense
from .problem import Arithmetic, Epilogue, Geometry, Problem, ceil_div, unrolling

_POINTS = 38
_LEAST_ENERGY = 2.0**-52  # Stands for smaller squares, so that a product of two cannot underflow.


@dataclass(frozen=True)
class Winograd:
    """Two transforms, and between them a 1x1 convolution with a group for each point of a patch."""

    middle: Staged

    def fits(self, problem: Problem, traits: Traits) -> bool:
        return suits(problem) and self.middle.fits(middle_problem(problem), traits)

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        geometry, middle = problem.geometry, middle_problem(problem)
        y, x, patches = geometry.y, geometry.x, middle.geometry.rows
        plain = problem.constants(pack_dense, Arithmetic.FLOAT)
        defines = {
            "ARITHMETIC": Arithmetic.FLOAT.name,
            "EACH_SUM": unrolling(traits.specializes),
            "POINTS": str(_POINTS),
        }

        def transform(kernel: str, channels: int, /, **values: Value) -> Launch:
            values |= {
                "items": patches * channels // 4,
                "quads": Divisor(channels // 4),
                "patches_across": Divisor(ceil_div(x.outputs, 4)),
                "patches_down": Divisor(ceil_div(y.outputs, 4)),
                "height": y.size,
                "width": x.size,
                "out_height": y.outputs,
                "out_width": x.outputs,
                "pad_y": y.before,
                "pad_x": x.before,
            }
            size = (patches * channels // 4,)
            return Launch(kernel=kernel, files=(kernel,), size=size, values=values, defines=defines)

        first = replace(
            transform("winograd_input", geometry.channels, least_energy=_LEAST_ENERGY),
            files=("products", "winograd_input"),
            reads={"input": problem.input},
            writes={"output": middle.input},
        )
        last = replace(
            transform("winograd_output", geometry.out_channels, channels=geometry.channels),
            reads={
                "products": middle.epilogue.output,
                "input": problem.input,
                "weights": plain["weights"],
                **problem.constants(_pack_risks, Arithmetic.FLOAT),
            },
        )
        return [
            first,
            *self.middle.launches(middle, traits),
            problem.epilogue.after(last, plain["bias"], geometry.out_channels),
        ]


def suits(problem: Problem) -> bool:
    geometry = problem.geometry
    widest = max(geometry.channels, geometry.out_channels)
    return (
        problem.input.dtype == np.float32
        and geometry.groups == 1
        and geometry.channels % 4 == geometry.out_channels % 4 == 0
        and all((x.taps, x.stride, x.dilation) == (3, 1, 1) for x in (geometry.y, geometry.x))
        and _middle_geometry(geometry.typical()).rows * _POINTS * widest <= MOST_ELEMENTS
    )


def middle_problem(problem: Problem) -> Problem:
    geometry = _middle_geometry(problem.geometry)
    products = Buffer.empty(geometry.rows * geometry.out_channels, np.float32)
    return replace(
        problem,
        geometry=geometry,
        input=Buffer.empty(geometry.rows * geometry.channels, np.float32),
        constants=lambda _, arithmetic: problem.constants(_pack, arithmetic),
        epilogue=Epilogue(products, values={"lowest": -np.inf, "highest": np.inf}),
    )


def _middle_geometry(geometry: Geometry) -> Geometry:
    patches = geometry.batch * ceil_div(geometry.y.outputs, 4) * ceil_div(geometry.x.outputs, 4)
    channels = _POINTS * geometry.channels, _POINTS * geometry.out_channels
    return Geometry(patches, *channels, groups=_POINTS)


def _pack(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    points = winograd.points(filter.weights.reshape(-1, 9, geometry.channels), 4, _LEAST_ENERGY)
    rows = points.swapaxes(0, 1).reshape(-1, geometry.channels)
    return pack_dense(
        Filter(rows, None, filter.input_dtype), _middle_geometry(geometry), arithmetic
    )


def _pack_risks(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    """For each unit of energy, and of the products' squares."""
    repeated = winograd.repeated_share(filter.weights.reshape(-1, 9, geometry.channels))
    return {"risks": winograd.risk(geometry.channels, np.stack([0 * repeated, repeated]))}
