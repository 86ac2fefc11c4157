"""Expands sparse weights."""

import numpy as np

from armnn_core import ParseException, TensorInfo
from armnn_core.compiler.parsing import Array, Shape

from .records import Compression, Sparsity


def densify(sparsity: Sparsity, info: TensorInfo, values: Array) -> Array:
    """The tensor whose stored `values` lie where `sparsity` says, with zeros elsewhere."""
    sizes, strides = _block_layout(sparsity, info.shape)
    # Counting first keeps a corrupt description from allocating more than the values do.
    counts = [1]
    for axis, level in zip(sparsity.order, sparsity.levels):
        counts.append(_entry_count(level, counts[-1], sizes[axis]))
    _require(counts[-1] <= values.size, f"{counts[-1]} values, but holds {values.size}")
    dense = np.zeros(info.size, info.dtype)
    if counts[-1]:
        positions = np.zeros(1, np.int64)
        for axis, level in zip(sparsity.order, sparsity.levels):
            if isinstance(level, Compression):
                parents = np.repeat(positions, np.diff(level.segments))
                positions = parents + level.indices * strides[axis]
            else:
                positions = np.add.outer(positions, np.arange(level) * strides[axis]).ravel()
        dense[positions] = values[: positions.size]
    return dense.reshape(info.shape)


def _require(condition: object, description: str) -> None:
    if not condition:
        raise ParseException(f"it is sparse, and describes {description}")


def _block_layout(sparsity: Sparsity, shape: Shape) -> tuple[list[int], list[int]]:
    """The size and the stride of the axes that count blocks, then of those within a block."""
    count = len(shape) + len(sparsity.blocked_axes)
    _require(
        sorted(sparsity.order) == list(range(count)) and len(sparsity.levels) == count,
        f"an order of levels that does not fit {count} axes",
    )
    sizes = list(shape)
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    levels = dict(zip(sparsity.order, sparsity.levels))
    for inner, axis in enumerate(sparsity.blocked_axes, start=len(shape)):
        block = levels[inner]
        if isinstance(block, Compression):
            raise ParseException("it is sparse within its blocks, which is not supported")
        _require(
            0 <= axis < len(shape) and block > 0 and sizes[axis] % block == 0,
            f"blocks that do not fit shape {shape}",
        )
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    return sizes, strides


def _entry_count(level: int | Compression, parents: int, size: int) -> int:
    if not isinstance(level, Compression):
        _require(level == size, f"a level of size {level} for an axis of size {size}")
        return parents * size
    segments, indices = level.segments, level.indices
    _require(
        segments.size == parents + 1
        and (segments[0], segments[-1]) == (0, indices.size)
        and np.all(np.diff(segments) >= 0),
        "segments that do not fit its indices",
    )
    _require(np.all((indices >= 0) & (indices < size)), f"indices beyond an axis of size {size}")
    return indices.size
