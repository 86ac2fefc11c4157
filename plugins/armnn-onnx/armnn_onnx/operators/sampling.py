"""GridSample: interpolation at coordinates that arrive as data."""

from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators import sampling

from ..call import Call, Rule

_MODES = ("linear", "bilinear", "nearest", "cubic", "bicubic")


def grid_sample(call: Call, x: Value, grid: Value) -> Value:
    mode = call.choice("mode", _MODES).removeprefix("bi")
    padding = call.choice("padding_mode", ("zeros", "border", "reflection"))
    options = sampling.Sampling(mode, padding, call.flag("align_corners"))
    return sampling.grid_sample(call, x, grid, options)


RULES: dict[str, Rule] = {"GridSample": grid_sample}
