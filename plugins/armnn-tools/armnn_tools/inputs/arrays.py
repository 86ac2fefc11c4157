"""NumPy files, and fitting an array to an input."""

import logging
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..report import CommandError

_NOTABLE_CLIPPING = 0.01


def read_npy(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except ValueError as error:
        raise CommandError(f"{path} is not a .npy file of numbers: {error}") from None


def read_npz(path: Path, expected: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """Arrays by input name, or in input order if `numpy.savez` was given no names."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.asarray(array) for name, array in archive.items()}
    except (ValueError, zipfile.BadZipFile) as error:
        raise CommandError(f"{path} is not a .npz file of numbers: {error}") from None
    unnamed = list(arrays) == [f"arr_{position}" for position in range(len(expected))]
    if unnamed or len(arrays) == len(expected) == 1:
        arrays = dict(zip(expected, arrays.values()))
    if arrays.keys() != expected.keys():
        raise CommandError(f"{path} holds {list(arrays)}, but the model takes {list(expected)}")
    return {name: fit_array(arrays[name], info, path) for name, info in expected.items()}


def fit_array(array: Array, info: TensorInfo, path: Path) -> Array:
    """`array` in the input's shape. Floats are real values, so a quantized input quantizes them."""
    shaped = array.reshape(_fitting_shape(array.shape, info, path))
    if info.quantization and array.dtype.kind == "f":
        return quantize(shaped, info, path)
    return (
        shaped.astype(info.dtype, copy=False)
        if info.dtype.kind == array.dtype.kind == "f"
        else shaped
    )


def quantize(real: Array, info: TensorInfo, path: Path) -> Array:
    """Real values as `info` stores them, with a warning if many do not fit."""
    if info.quantization and np.isnan(real).any():
        raise CommandError(f"{path} has NaN values, which the quantized input cannot hold")
    stored = info.quantize(real)
    if info.quantization:
        clipped = np.abs(info.dequantize(stored) - real) > 2 * max(info.quantization.scales)
        if clipped.sum() > _NOTABLE_CLIPPING * clipped.size:
            logging.getLogger("armnn").warning(
                "%s: %.0f%% of the values are outside the range of the quantized input",
                path,
                100 * clipped.mean(),
            )
    return stored


def _fitting_shape(shape: tuple[int, ...], info: TensorInfo, path: Path) -> tuple[int, ...]:
    """Axes of size 1 may be missing, and a flat list may fill any shape. Nothing is transposed."""
    wanted = info.shape
    batched = (1,) * (info.rank - len(shape)) + shape
    if len(batched) == info.rank and all(w in (None, size) for w, size in zip(wanted, batched)):
        return batched
    count, known = math.prod(shape), math.prod(size for size in wanted if size is not None)
    open_axes = [axis for axis, size in enumerate(wanted) if size is None]
    filled = [1 if size is None else size for size in wanted]
    if len(open_axes) == 1 and known:
        filled[open_axes[0]] = count // known
    same_axes = [x for x in filled if x != 1] == [x for x in shape if x != 1]
    if count and math.prod(filled) == count and (same_axes or len(shape) == 1):
        return tuple(filled)
    found = f"{count} numbers" if len(shape) == 1 else f"shape {shape}"
    advice = "; --input-shape fixes an open shape" if open_axes else f", {known} numbers"
    raise CommandError(f"{path} has {found}, but the input is {info}{advice}")
