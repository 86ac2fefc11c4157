"""Cases for attention, its companions, and weights in blocks."""

from functools import partial
from typing import Any

import numpy as np

from armnn_core import Tensor, layers

from ..sketch import Sketch
from .table import FLOAT, FULL_SIZE, cases

_FLOATS = (*FLOAT, "float16")
_BATCH = 2


def _rms(sketch: Sketch, kind: str, shape: tuple[int, ...]) -> Tensor:
    x, gamma = sketch.data(shape, kind), sketch.parameter(shape[-1:], kind)
    return sketch.add(layers.RmsNormalization(epsilon=1e-3), x, gamma)


def _rotary(sketch: Sketch, kind: str, table: tuple[int, ...], interleaved: bool = False) -> Tensor:
    x, (cos, sin) = (
        sketch.data((2, 5, 3, 24), kind),
        (sketch.data(table, kind, -1, 1) for _ in "cs"),
    )
    return sketch.add(layers.RotaryEmbedding(interleaved=interleaved), x, cos, sin)


def _attention(
    sketch: Sketch,
    kind: str,
    count: int = 7,
    length: int = 7,
    heads: tuple[int, int] = (6, 2),
    depths: tuple[int, int] = (16, 16),
    mask: tuple[int, ...] = (),
    **options: Any,
) -> Tensor:
    layer = layers.Attention(depths[0] ** -0.5, masked=bool(mask), **options)
    middle = (heads[1], length) if layer.heads_first else (length, heads[1])
    inputs = [sketch.data((_BATCH, count, heads[0], depths[0]), kind, -2, 2)]
    inputs += [sketch.data((_BATCH, *middle, depth), kind, -2, 2) for depth in depths]
    if (past := layer.past) is not None:
        inputs += [sketch.data((_BATCH, heads[1], past + 3, depth), kind) for depth in depths]
    if mask:
        shape = (*mask, length + (past or 0))
        hidden = sketch.random.random(shape) < 0.3
        hidden[0, 0, 0] = mask[2] > 1  # A query that sees nothing.
        inputs.append(sketch.given(np.where(hidden, -np.inf, sketch.random.random(shape)), kind))
    if layer.ragged:
        inputs.append(sketch.given([past or 0, 2], np.int32))
    if layer.selective:
        inputs.append(sketch.given(sketch.random.random(shape) < 0.5, bool))
    return sketch.add(layer, *inputs)


def _append(sketch: Sketch, kind: str, size: int, past: int = 9) -> Tensor:
    cache, new = sketch.data((3, 2, past, 20), kind), sketch.data((3, 2, 2, 20), kind)
    return sketch.add(layers.AppendToCache(size), cache, new, sketch.given([past, 0, 4], np.int32))


def _blocks(
    sketch: Sketch, bits: int, rows: int, depth: int, block: int, dtype: str, centred: bool
) -> list[Tensor]:
    shape, limits = (rows, -(-depth // block)), np.iinfo(dtype)
    weights = sketch.random.integers(limits.min, limits.max + 1, (*shape, block * bits // 8))
    middle = limits.min + 2 ** (bits - 1)
    zero_points = middle + sketch.random.integers(-3, 4, shape) * (not centred)
    scales = sketch.random.uniform(-1, 1, shape) / 2**bits
    typed = weights.astype(dtype), scales.astype(np.float32), zero_points.astype(dtype)
    return list(map(sketch.constant, typed))


def _block_product(
    sketch: Sketch,
    kind: str,
    shape: tuple[int, ...],
    columns: int,
    bits: int = 4,
    block: int = 32,
    dtype: str = "uint8",
    centred: bool = True,
    may_round: bool = False,
) -> Tensor:
    operands = _blocks(sketch, bits, columns, shape[-1], block, dtype, centred)
    bias = [] if centred else [sketch.bias(columns, kind)]
    layer = layers.BlockFullyConnected(bits, may_round=may_round)
    return sketch.add(layer, sketch.data(shape, kind), *operands, *bias)


def _block_gather(
    sketch: Sketch, kind: str, bits: int, depth: int, last: int = 10, rows: int = 11
) -> Tensor:
    operands = _blocks(sketch, bits, rows, depth, 32, "uint8", centred=bits == 4)
    indices = sketch.given([[3, 0, -1], [last, 3, 7]], np.int64)
    return sketch.add(layers.BlockGather(bits, depth), *operands, indices)


def _experts(sketch: Sketch, kind: str, rows: int, depth: int, weights: str | int) -> Tensor:
    """`weights` is a dtype, or the bits of blocks. Of the 5 experts, one is never chosen."""
    x, choices = sketch.data((rows, depth), kind), sketch.random.choice([0, 1, -1, 3], rows)
    if isinstance(weights, str):
        layer, operands = layers.ExpertFullyConnected(), [sketch.parameter((5, 19, depth), weights)]
    else:
        layer = layers.ExpertFullyConnected(weights)
        stacked = _blocks(sketch, weights, 5 * 19, depth, 36, "uint8", centred=False)
        operands = [
            sketch.constant(np.asarray(y.data).reshape(5, 19, *y.shape[1:])) for y in stacked
        ]
    return sketch.add(layer, x, sketch.given(choices, np.int64), *operands)


CASES = [
    *cases(
        "ExpertFullyConnected",
        _experts,
        FLOAT,
        {
            "one token": {"rows": 2, "depth": 64, "weights": "float32"},
            "prompt": {"rows": 45, "depth": 1101, "weights": "float32"},
            "float16 weights": {"rows": 23, "depth": 70, "weights": "float16"},
            "4 bits": {"rows": 23, "depth": 100, "weights": 4},
            "8 bits": {"rows": 3, "depth": 72, "weights": 8},
            f"{FULL_SIZE}, deep": {"rows": 2, "depth": 14_336, "weights": "float32"},
            f"{FULL_SIZE}, tall": {"rows": 2100, "depth": 36, "weights": 4},
        },
    ),
    *cases(
        "RmsNormalization",
        _rms,
        _FLOATS,
        {"wide": {"shape": (2, 3, 77)}, "narrow": {"shape": (5, 3)}},
    ),
    *cases(
        "RotaryEmbedding",
        _rotary,
        _FLOATS,
        {
            "halves": {"table": (1, 5, 1, 24)},
            "interleaved in part": {"table": (2, 5, 1, 10), "interleaved": True},
        },
    ),
    *cases(
        "Attention",
        _attention,
        _FLOATS,
        {
            "causal": {"causal": True},
            "padding mask": {"heads": (3, 3), "mask": (_BATCH, 1, 1), "count": 21, "length": 21},
            "one query": {"count": 1, "length": 1, "past": 70, "causal": True, "depths": (64, 64)},
        },
    ),
    *cases(
        "Attention",
        _attention,
        FLOAT,
        {
            "across": {"length": 133, "heads_first": True, "depths": (13, 5)},
            "full mask": {"past": 5, "mask": (_BATCH, 6, 7)},
            "selective": {"mask": (_BATCH, 1, 7), "length": 37, "selective": True, "guard": "all"},
            "window": {"count": 150, "length": 150, "past": 9, "causal": True, "window": 20},
            "ragged": {"count": 2, "length": 2, "past": 11, "causal": True, "ragged": True},
            "empty past": {"past": 0, "causal": True, "softcap": 1.5},
        },
    ),
    *cases("AppendToCache", _append, FLOAT, {"growing": {"size": 11}, "full": {"size": 9}}),
    *cases(
        "BlockFullyConnected",
        _block_product,
        _FLOATS,
        {
            "one row": {"shape": (1, 96), "columns": 70},
            "rows": {"shape": (2, 9, 64), "columns": 33},
        },
    ),
    *cases(
        "BlockFullyConnected",
        _block_product,
        FLOAT,
        {
            "zero points": {"shape": (5, 70), "columns": 19, "block": 16, "centred": False},
            "8 bits": {"shape": (3, 128), "columns": 24, "bits": 8, "block": 64, "centred": False},
            "per row": {"shape": (7, 45), "columns": 3, "bits": 8, "block": 45, "dtype": "int8"},
        },
    ),
    *cases(
        "BlockFullyConnected",
        partial(_block_product, may_round=True),
        FLOAT,
        {
            "rounded row": {"shape": (1, 96), "columns": 70},
            "rounded rows": {"shape": (11, 70), "columns": 33, "block": 16, "centred": False},
            "rounded per row": {
                "shape": (7, 125),
                "columns": 19,
                "bits": 8,
                "block": 125,
                "dtype": "int8",
            },
        },
    ),
    *cases(
        "BlockGather",
        _block_gather,
        FLOAT,
        {"4 bits": {"bits": 4, "depth": 64}, "8 bits": {"bits": 8, "depth": 41}},
    ),
    *cases(
        "BlockGather",
        _block_gather,
        FLOAT,
        {"out of range": {"bits": 4, "depth": 64, "last": 11}},
        invalid_inputs=True,
    ),
    *cases(
        "Attention",
        _attention,
        FLOAT,
        {
            f"{FULL_SIZE}, long past": {"count": 1, "length": 1, "past": 8200, "heads": (2, 1)},
            f"{FULL_SIZE}, many queries": {"count": 1100, "length": 40, "heads": (1, 1)},
            f"{FULL_SIZE}, heads": {"heads": (64, 8), "depths": (256, 256), "causal": True},
        },
    ),
    *cases("AppendToCache", _append, FLOAT, {FULL_SIZE: {"size": 4202, "past": 4200}}),
    *cases(
        "BlockFullyConnected",
        _block_product,
        FLOAT,
        {
            f"{FULL_SIZE}, deep": {"shape": (2, 14_336), "columns": 9},
            f"{FULL_SIZE}, wide": {"shape": (1, 32), "columns": 70_000},
            f"{FULL_SIZE}, tall": {"shape": (2100, 32), "columns": 9},
        },
    ),
    *cases(
        "BlockGather",
        _block_gather,
        FLOAT,
        {
            f"{FULL_SIZE}, wide": {"bits": 4, "depth": 8192},
            f"{FULL_SIZE}, vocabulary": {"bits": 4, "depth": 32, "last": 69_000, "rows": 70_000},
        },
    ),
]
