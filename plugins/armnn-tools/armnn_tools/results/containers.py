"""Outputs that are lists, dicts or strings, as arrays that can be shown, compared and saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from armnn_core.backend import Array


def as_arrays(outputs: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, list[Any]]]:
    """The arrays by name, and the keys along the last axis of those that were dicts.

    A classifier's list of dicts becomes [rows, classes]. The arrays of a list "y" are "y[0]",
    "y[1]" and so on. An optional output that is None is left out.
    """
    arrays, keys = {}, {}
    for name, value in outputs.items():
        if isinstance(value, dict):
            keys[name], arrays[name] = list(value), np.array(list(value.values()))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            keys[name] = list(value[0])
            arrays[name] = np.array([[row[key] for key in keys[name]] for row in value], np.float32)
        elif isinstance(value, list):
            arrays |= {f"{name}[{index}]": np.asarray(x) for index, x in enumerate(value)}
        elif value is not None:
            arrays[name] = np.asarray(value)
    return {name: _ordinary(x) for name, x in arrays.items()}, keys


def _ordinary(x: Array) -> Array:
    """NumPy saves neither objects nor types such as bfloat16."""
    if x.dtype.kind == "O":
        return x.astype(str)
    return x if x.dtype.isbuiltin < 2 else x.astype(np.float32)
