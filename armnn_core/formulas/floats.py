"""Float arithmetic on sizes, each step of which is rounded to its layer's dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np

# These give no negative result unless an operand is negative.
SIGN_KEEPING: dict[str, Callable[..., Any]] = {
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
COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **SIGN_KEEPING,
    **COMPARISONS,
    "Subtraction": np.subtract,
    "Negate": np.negative,
}


def evaluate(layer_type: str, source: str, target: str, *numbers: float) -> Any:
    dtype = np.dtype(target)
    with np.errstate(all="ignore"):
        arrays = [np.array(number).astype(source) for number in numbers]
        result = arrays[0] if layer_type == "Cast" else FUNCTIONS[layer_type](*arrays)
        if dtype.kind == "f":
            return float(result.astype(dtype))
    if dtype.kind == "b":
        return int(bool(result))
    limits = np.iinfo(dtype)
    return 0 if np.isnan(result) else int(min(max(float(result), limits.min), limits.max))
