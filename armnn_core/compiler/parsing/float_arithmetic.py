"""The float arithmetic that exporters do on sizes, such as `int(floor(height * 0.75))`.

Each step is an expression whose value is a Python float, rounded to the layer's own dtype.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...graph.expressions import bounds, operation
from ...graph.subgraph import Layer
from ...graph.tensor import Array, DType

# Each element costs a call into NumPy at each new size. Shapes and scales have few.
_MAX_ELEMENTS = 8

# These give no negative result unless an operand is negative.
_SIGN_KEEPING: dict[str, Callable[..., Any]] = {
    "Addition": np.add,
    "Multiplication": np.multiply,
    "Division": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Power": np.power,
    "Square": np.square,
    "Sqrt": np.sqrt,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Abs": np.abs,
    "Select": np.where,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_SIGN_KEEPING,
    "Subtraction": np.subtract,
    "Negate": np.negative,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}


def apply_to_floats(layer: Layer, operands: Sequence[Array]) -> Array | None:
    """The output of an elementwise layer that takes or gives floats; None if it is not known."""
    if layer.type not in (*_FUNCTIONS, "Cast") or layer.output.info.size > _MAX_ELEMENTS:
        return None
    source, target = layer.inputs[-1].dtype, layer.output.dtype

    def apply(*numbers: Any) -> Any:
        low: float = -math.inf
        if layer.type in (*_SIGN_KEEPING, "Cast") and all(bounds(x)[0] >= 0 for x in numbers):
            low = 0
        limits = (0, 1) if target.kind == "b" else (low, math.inf)
        if target.kind in "iu":
            limits = max(low, np.iinfo(target).min), np.iinfo(target).max
        return operation(_evaluate, (layer.type, source.name, target.name, *numbers), limits)

    return np.asarray(np.frompyfunc(apply, len(operands), 1)(*operands), object)


def is_ordinary(array: Array) -> bool:
    """Expressions are found by `==`, which takes -0.0 for 0.0, and no NaN for another."""
    return array.dtype.kind != "f" or not np.any(
        np.isnan(array) | (np.signbit(array) & (array == 0))
    )


def _evaluate(layer_type: str, source: str, target: str, *numbers: float) -> Any:
    dtype: DType = np.dtype(target)
    with np.errstate(all="ignore"):
        arrays = [np.array(number).astype(source) for number in numbers]
        result = arrays[0] if layer_type == "Cast" else _FUNCTIONS[layer_type](*arrays)
        if dtype.kind == "f":
            return float(result.astype(dtype))
    if dtype.kind == "b":
        return int(bool(result))
    limits = np.iinfo(dtype)
    return 0 if np.isnan(result) else int(min(max(float(result), limits.min), limits.max))
