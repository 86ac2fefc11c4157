"""The long lists that these operators keep in attributes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_core.compiler.parsing import Array

from ...call import Call


def listed(call: Call, name: str, dtype: DTypeLike, *, required: bool = False) -> Array:
    """A list or a tensor, in a line; empty if it is absent. Numbers keep their own width."""
    wanted = np.dtype(dtype)
    value = call.attribute(name, object, None if required else ())
    array = value if isinstance(value, np.ndarray) else None
    if isinstance(value, tuple):  # Numbers come so from the caller of a function.
        kind: type[Any] = {"O": str, "i": int, "f": float}[wanted.kind]
        array = np.array(call.items(name, kind, ()), wanted)
    if array is None or (array.size and array.dtype.kind.replace("u", "i") != wanted.kind):
        raise call.error(f'attribute "{name}" has the wrong type')
    return array.ravel() if array.size else np.empty(0, wanted)


def floats(call: Call, name: str, *, required: bool = False) -> Array:
    return listed(call, name, np.float32, required=required)


def integers(call: Call, name: str, *, required: bool = False) -> Array:
    return listed(call, name, np.int64, required=required).astype(np.int64, copy=False)


def one_of(call: Call, **dtypes: DTypeLike) -> Array:
    """The one list among those named that is not empty."""
    given = [x for name, dtype in dtypes.items() if (x := listed(call, name, dtype)).size]
    call.require(len(given) == 1, f"it needs exactly one of {', '.join(dtypes)}")
    return given[0]
