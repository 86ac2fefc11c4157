"""How what a caller gives is checked, and made to fit an input."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..exceptions import InvalidArgumentException
from .containers import ContainerInfo, tensors_in
from .tensor import STRING, Array, DType, TensorInfo, is_narrow


def as_tensors(name: str, info: TensorInfo, value: Any, *, any_shape: bool) -> list[Array]:
    """The arrays for `tensors_in({name: info})`."""
    if not isinstance(info, ContainerInfo):
        return [as_array(name, info, value, any_shape=any_shape)]
    if info.kind == "optional":
        if value is not None:
            return [*as_tensors(name, info.content, value, any_shape=any_shape), np.ones(1, bool)]
        infos = tensors_in({name: info}).values()
        return [np.zeros([size or 0 for size in x.shape], x.dtype) for x in infos]
    if not isinstance(value, Mapping if info.kind == "map" else list | tuple):
        wanted = "dict" if info.kind == "map" else "list"
        raise InvalidArgumentException(
            f'input "{name}" is a {type(value).__name__}; the model takes a {wanted}: {info}'
        )
    if isinstance(value, Mapping):
        parts = tensors_in({name: info}).items()
        keys, values = (as_array(*part, list(x)) for part, x in zip(parts, (value, value.values())))
        return [keys[order := keys.argsort()], values[order]]
    # As in ONNX Runtime, the elements may have any shapes, whatever the file says.
    items = [as_array(f"{name}[{i}]", info.content, x, any_shape=True) for i, x in enumerate(value)]
    ranks = sorted({x.ndim for x in items})
    shapes = np.full((len(items), max(ranks, default=0)), -1, np.int64)
    for row, x in zip(shapes, items):
        row[: x.ndim] = x.shape
    values = np.concatenate([np.empty(0, info.content.dtype), *items], axis=None)
    return [values, shapes, np.array(ranks, np.int64)]


def as_array(name: str, info: TensorInfo, value: Any, *, any_shape: bool = False) -> Array:
    """A contiguous, aligned array of the type `info`."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentException(f'input "{name}" is not an array: {error}') from None
    if info.dtype == STRING:
        array = _as_strings(name, array, value)
    elif array.dtype != info.dtype:
        _check_convertible(name, info, array, typed=hasattr(value, "dtype"))
    if not (any_shape or _has_shape(array, info)):
        raise InvalidArgumentException(
            f'input "{name}" has shape {array.shape}; the model takes {info.shape}'
        )
    if array.dtype == info.dtype and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    with np.errstate(over="ignore"):
        return np.require(array, info.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _as_strings(name: str, array: Array, value: Any) -> Array:
    """Among objects, None and numbers become their text: a table's missing value is "nan"."""
    if array.dtype.kind not in "OSTU" and array.size:
        raise InvalidArgumentException(
            f'input "{name}" has dtype {array.dtype}; the model takes strings'
        )
    strings = np.asarray(value, STRING)
    if set(map(type, strings.flat)) <= {str}:
        return strings
    texts = (
        x.decode(errors="surrogateescape") if isinstance(x, bytes) else str(x) for x in strings.flat
    )
    return np.fromiter(texts, STRING, strings.size).reshape(strings.shape)


def _has_shape(array: Array, info: TensorInfo) -> bool:
    for wanted, size in zip(info.shape, array.shape):
        if wanted != size and wanted is not None:
            return False
    return array.ndim == len(info.shape)


def _kind(dtype: DType) -> str:
    """NumPy's letter, which the narrow dtypes lack."""
    if not is_narrow(dtype):
        return dtype.kind
    return "f" if "float" in dtype.name else dtype.name[0]


def _check_convertible(name: str, info: TensorInfo, array: Array, *, typed: bool) -> None:
    """Only the width may differ. Python integers, which have no dtype, also serve as floats."""
    kind = _kind(info.dtype)
    kinds = {"f": "f" if typed else "fiu", "i": "iu", "u": "iu"}.get(kind, kind)
    if _kind(array.dtype) not in kinds and (typed or array.size):
        advice = f"; model.inputs[{name!r}].quantize() converts real values" * bool(
            info.quantization
        )
        raise InvalidArgumentException(
            f'input "{name}" has dtype {array.dtype}; the model takes {info.dtype}{advice}'
        )
    if kind in "iu" and array.size:
        low, high = int(array.min()), int(array.max())
        if np.array([low, high], array.dtype).astype(info.dtype).tolist() != [low, high]:
            raise InvalidArgumentException(
                f'input "{name}" has {array.dtype} values from {low} to {high}; '
                f"the model takes {info.dtype}"
            )
