"""Weights of fewer bits than any dtype has, and the operands of the block layers."""

from functools import partial

import numpy as np

from ...backend.sharing import derived_constant, lazy_constant
from ...graph.tensor import Array, Tensor, TensorInfo, constant
from ...graph.weights import View

NARROW_TYPES = {"int4": (4, np.int8), "uint4": (4, np.uint8), "bfloat16": (16, np.float32)}
"""The bits of each, and the dtype that holds its values."""


def widen(type_name: str, stored: Array) -> Array:
    """The values in a row of bytes. Of two in a byte, the low half comes first."""
    if type_name == "bfloat16":
        whole = stored[: stored.size // 2 * 2].view(np.uint16)
        return (whole.astype(np.uint32) << 16).view(np.float32)
    halves = np.stack([stored << 4, stored], axis=1).view(NARROW_TYPES[type_name][1])
    return (halves >> 4).ravel()


def widened(type_name: str, stored: Tensor, info: TensorInfo, name: str) -> Tensor:
    """A constant whose values take no memory until somebody reads them."""
    make = partial(_values, type_name, stored, info)
    return lazy_constant(make, stored, key=(type_name, info.shape), info=info, name=name)


def _values(type_name: str, stored: Tensor, info: TensorInfo) -> Array:
    return widen(type_name, np.asarray(stored.data))[: info.size].reshape(info.shape)


def nibble_blocks(
    type_name: str, stored: Tensor, shape: tuple[int, int], block: int, *, transposed: bool = False
) -> Tensor:
    """A 4-bit matrix as block weights, to whose values 8 has been added if they were signed.

    `shape` is rows and depth; `transposed` says that the file has them the other way round.
    """
    rows, depth = shape
    info = TensorInfo((rows, -(-depth // block), block // 2), np.uint8)
    flip = np.uint8(0x88 if type_name == "int4" else 0)
    in_order = not transposed and depth % block == 0

    def make() -> Array:
        data = np.asarray(stored.data)
        if in_order:
            data = data[: info.size].reshape(info.shape)
            return data ^ flip if flip else data
        values = widen("uint4", data ^ flip)[: rows * depth]
        values = values.reshape(depth, rows).T if transposed else values.reshape(shape)
        return _packed(np.pad(values, ((0, 0), (0, -depth % block)))).reshape(info.shape)

    restore = partial(_as_stored, shape, transposed, flip)
    key, is_whole = (type_name, shape, block, transposed), 2 * stored.info.size == rows * depth
    return derived_constant(make, stored, key=key, info=info, restore=restore if is_whole else None)


def _as_stored(shape: tuple[int, int], transposed: bool, flip: np.uint8, blocks: Array) -> Array:
    """The inverse of `nibble_blocks`."""
    if not transposed and 2 * blocks.size == shape[0] * shape[1]:
        return blocks.ravel() ^ flip
    values = widen("uint4", blocks.ravel()).reshape(shape[0], -1)[:, : shape[1]]
    return _packed(values.T if transposed else values) ^ flip


def _packed(values: Array) -> Array:
    values = values.ravel()
    return values[::2] | values[1::2] << 4


def per_block(weights: Tensor, values: Tensor | Array) -> Tensor:
    """Constant scales or zero points for `weights`. If all are the same, they are a view of one."""
    info = TensorInfo(weights.shape[:2], values.dtype)

    def make() -> Array:
        data = np.asarray(values.data) if isinstance(values, Tensor) else values
        uniform = data.size and data.min() == data.max()
        return np.broadcast_to(data.flat[0] if uniform else data, info.shape)

    if isinstance(values, Tensor):
        return derived_constant(make, weights, values, key="per block", info=info)
    if View.find(values):
        return per_block(weights, constant(values))
    key = ("per block", values.dtype, values.shape, values.tobytes())
    return derived_constant(make, weights, key=key, info=info)
