"""3x3 convolutions by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

The transforms spread the rounding error of a patch's largest values over all its outputs. Two
more points, which are multiplied like the other 36, find the outputs to sum again directly:

| Point | Of the input | Of the weights | Their product, summed over the channels |
|---|---|---|---|
| Magnitude | The least sum of abs(x) in a window | The least abs(w) | At most any sum of abs(w x) |
| Energy | The sum of the points' squares | The mean square | The products' likely size, squared |
"""

from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array

from ..launch import MOST_ELEMENTS, Buffer, Divisor, Launch, Value
from ..traits import Traits
from .dense import Staged
from .packing import Filter, pack_dense
from .problem import Arithmetic, Epilogue, Geometry, Problem, ceil_div, unrolling

_POINTS = 38
_TOLERANCE = 1e-4  # Of an output, as a share of the sum of abs(weight * input) and abs(bias).
_LEAST_ENERGY = 2.0**-52  # Stands for smaller squares, so that a product of two cannot underflow.
_ROOT = 2**0.5
_FILTER_TRANSFORM = np.array(
    [
        [1, 0, 0],
        [-2 / 3, -_ROOT / 3, -1 / 3],
        [-2 / 3, _ROOT / 3, -1 / 3],
        [_ROOT / 3, 2 / 3, 2 * _ROOT / 3],
        [_ROOT / 3, -2 / 3, 2 * _ROOT / 3],
        [0, 0, 1],
    ]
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
        defines = {
            "ARITHMETIC": Arithmetic.FLOAT.name,
            "EACH_SUM": unrolling(traits.specializes),
            "POINTS": str(_POINTS),
        }

        def transform(kernel: str, channels: int, /, **values: Value) -> Launch:
            values |= {
                "items": patches * channels // 4,
                "quads": Divisor(channels // 4),
                "patches_across": Divisor(ceil_div(x.out_size, 4)),
                "patches_down": Divisor(ceil_div(y.out_size, 4)),
                "height": y.size,
                "width": x.size,
                "out_height": y.out_size,
                "out_width": x.out_size,
                "pad_y": y.pad,
                "pad_x": x.pad,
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
    patches = geometry.batch * ceil_div(geometry.y.out_size, 4) * ceil_div(geometry.x.out_size, 4)
    channels = _POINTS * geometry.channels, _POINTS * geometry.out_channels
    return Geometry(patches, *channels, groups=_POINTS)


def _pack(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    by_tap = filter.weights.transpose(1, 2, 0, 3).reshape(9, -1)
    both_ways = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32)
    by_point = np.empty((_POINTS, by_tap.shape[1]), np.float32)
    with np.errstate(all="ignore"):
        np.matmul(both_ways, by_tap, out=by_point[:36])
        by_point[36] = np.abs(by_tap).min(axis=0)
        by_point[37] = np.square(by_tap).mean(axis=0) + _LEAST_ENERGY * by_tap.any(axis=0)
    transformed = Filter(by_point.reshape(-1, geometry.channels), None, filter.input_dtype)
    return pack_dense(transformed, _middle_geometry(geometry), arithmetic)


def _pack_risks(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    """The squared error, in tolerances, for each unit of energy and of the products' squares.

    Independent roundings add up as the root of their number, and twice that is six standard
    deviations. But equal terms round alike, as in a convolution of ones, and then the errors add
    up as their number. The 16 is for the transforms' own roundings.
    """
    roundings, unit = geometry.channels + 16, 2 * 2.0**-24 / _TOLERANCE
    alike = roundings * _repeated_share(filter.weights.reshape(-1, 9, geometry.channels))
    risks = np.stack([np.full_like(alike, roundings), roundings + alike**2]) * unit**2
    return {"risks": risks.astype(np.float32)}


def _repeated_share(taps: Array) -> Array:
    """For each column, the share of channels whose 3x3 weights are a multiple of another's."""
    probe = np.cos(np.arange(9, dtype=np.float32))  # Any numbers without a pattern would do.
    with np.errstate(all="ignore"):  # Weights of 0 give NaN, which is close to nothing.
        directions = np.sort(np.abs(probe @ taps) / np.abs(taps).max(axis=1))
        return np.asarray((np.diff(directions) < 2.0**-16).sum(axis=1) / taps.shape[2])
