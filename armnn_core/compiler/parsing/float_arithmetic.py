"""The float arithmetic that exporters do on sizes, such as `int(floor(height * 0.75))`.

Each step is an expression whose value is a Python float, rounded to the layer's own dtype.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...formulas.floats import FUNCTIONS, SIGN_KEEPING, evaluate
from ...graph.expressions import bounds, operation
from ...graph.subgraph import Layer
from ...graph.tensor import Array

# Each element costs a call into NumPy at each new size. Shapes and scales have few.
_MAX_ELEMENTS = 8


def apply_to_floats(layer: Layer, operands: Sequence[Array]) -> Array | None:
    """The output of an elementwise layer that takes or gives floats; None if it is not known."""
    if layer.type not in (*FUNCTIONS, "Cast") or layer.output.info.size > _MAX_ELEMENTS:
        return None
    source, target = layer.inputs[-1].dtype, layer.output.dtype

    def apply(*numbers: Any) -> Any:
        low: float = -math.inf
        if layer.type in (*SIGN_KEEPING, "Cast") and all(bounds(x)[0] >= 0 for x in numbers):
            low = 0
        limits = (0, 1) if target.kind == "b" else (low, math.inf)
        if target.kind in "iu":
            limits = max(low, np.iinfo(target).min), np.iinfo(target).max
        return operation(evaluate, (layer.type, source.name, target.name, *numbers), limits)

    return np.asarray(np.frompyfunc(apply, len(operands), 1)(*operands), object)


def is_ordinary(array: Array) -> bool:
    """Expressions are found by `==`, which takes -0.0 for 0.0, and no NaN for another."""
    return array.dtype.kind != "f" or not np.any(
        np.isnan(array) | (np.signbit(array) & (array == 0))
    )
