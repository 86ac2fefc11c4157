"""3x3 convolutions by Winograd's F(4x4, 3x3), with a quarter of the multiplications."""

from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array

from ..launch import MOST_ELEMENTS, Buffer, Divisor, Launch, Value
from ..traits import Traits
from .dense import Staged
from .packing import Filter, pack_dense
from .problem import Arithmetic, Epilogue, Geometry, Problem, ceil_div, unrolling

_POINTS = 36
_FILTER_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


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
        defines = {"ARITHMETIC": Arithmetic.FLOAT.name, "EACH_SUM": unrolling(traits.specializes)}

        def transform(kernel: str, channels: int, /, **values: Value) -> Launch:
            values |= {
                "items": patches * channels // 4,
                "quads": Divisor(channels // 4),
                "patches_across": Divisor(ceil_div(x.out_size, 4)),
                "patches_down": Divisor(ceil_div(y.out_size, 4)),
                "height": y.size,
                "width": x.size,
                "pad_y": y.pad,
                "pad_x": x.pad,
            }
            size = (patches * channels // 4,)
            return Launch(kernel=kernel, files=(kernel,), size=size, values=values, defines=defines)

        first = replace(
            transform("winograd_input", geometry.channels),
            files=("products", "winograd_input"),
            reads={"input": problem.input},
            writes={"output": middle.input},
        )
        sizes = {"channels": geometry.channels, "out_height": y.out_size, "out_width": x.out_size}
        last = replace(
            transform("winograd_output", geometry.out_channels, **sizes),
            reads={
                "products": middle.epilogue.output,
                "input": problem.input,
                "weights": plain["weights"],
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
        and _middle_geometry(geometry).rows * _POINTS * widest <= MOST_ELEMENTS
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
    patches = geometry.batch * ceil_div(geometry.y.out_size, 4) * ceil_div(geometry.x.out_size, 4)
    channels = _POINTS * geometry.channels, _POINTS * geometry.out_channels
    return Geometry(patches, *channels, groups=_POINTS)


def _pack(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    by_tap = filter.weights.transpose(1, 2, 0, 3).reshape(9, -1)
    with np.errstate(all="ignore"):
        by_point = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32) @ by_tap
    transformed = Filter(by_point.reshape(-1, geometry.channels), None, filter.input_dtype)
    return pack_dense(transformed, _middle_geometry(geometry), arithmetic)
