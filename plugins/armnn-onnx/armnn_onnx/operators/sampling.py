"""GridSample: interpolation at coordinates that arrive as data."""

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators import sampling

from ..call import Call, Rule
from .widening import in_float32

_MODES = ("linear", "bilinear", "nearest", "cubic", "bicubic")


def grid_sample(call: Call, x: Value, grid: Value) -> Value:
    mode = call.choice("mode", _MODES).removeprefix("bi")
    padding = call.choice("padding_mode", ("zeros", "border", "reflection"))
    options = sampling.Sampling(mode, padding, call.flag("align_corners"))
    return sampling.grid_sample(call, x, grid, options)


@in_float32
def affine_grid(call: Call, theta: Value, size: Value) -> Value:
    """`theta` [N, axes, axes + 1] maps coordinates from -1 to 1, which list x before y."""
    shape, aligned = call.sizes_in("size", size), call.flag("align_corners")
    call.require(len(shape) in (4, 5), f"size {shape} is not that of images or volumes")
    image = shape[2:]
    wanted = shape[0], len(image), len(image) + 1
    call.require_shape(theta.shape, wanted, f"theta must have shape {wanted}, not {theta.shape}")
    columns = theta.reshape(shape[0], *[1] * len(image), *wanted[1:])
    grid = columns.at(-1, len(image))
    for axis, length in enumerate(image):
        span = call.numbers(sizes.maximum(length - aligned, 1)).cast(theta.dtype)
        line = (2 * call.positions(length).cast(theta.dtype) + (not aligned)) / span - 1
        grid = grid + line.along(1 + axis, grid.rank) * columns.at(-1, len(image) - 1 - axis)
    return grid


RULES: dict[str, Rule] = {"AffineGrid": affine_grid, "GridSample": grid_sample}
