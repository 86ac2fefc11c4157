"""Kernels that copy, gather and sort."""

import numpy as np

from armnn_neon.catalogue.samples import (
    CHECK,
    DTYPES,
    FLAG,
    GRID,
    INDICES,
    UNSIGNED,
    Variants,
    buffer,
    buffers,
    interpreted,
    scratch,
    variant,
)
from armnn_neon.kernels import indexing, movement, selection
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.caches import append_to_cache
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.random import draw
from armnn_neon.kernels.sorting import Entries, key_dtype
from armnn_neon.kernels.transfer import copy_bytes
from armnn_neon.simd import instruction_set


def _copies() -> Variants:
    yield variant(copy_bytes, **buffers("source", "target", dtype=np.uint8))
    caches = buffers("cache", "new", "target", dtype=np.uint8)
    yield variant(append_to_cache, **caches, lengths=buffer(np.int32), counts=(0, 0, 0))
    for dtype in UNSIGNED:
        ends = {"grid": GRID, **buffers("source", "target", dtype=dtype)}
        lanes = 4 * instruction_set().lanes // dtype.itemsize
        for step in -1, 0, 1:
            yield variant(movement.copy_runs, **ends, vectors=ladder(lanes, 2), step=step)
        yield variant(movement.copy_elements, **ends, steps=(0, 0))
        for side, squares in movement.transposed_tiles(dtype.itemsize):
            tile = {"side": side, "squares": squares}
            yield variant(movement.transpose, **ends, pitches=(0, 0), tall=FLAG, **tile)
        for kernel in movement.interleave, movement.deinterleave:
            yield from (variant(kernel, **ends, vectors=ladder(lanes), ways=n) for n in (2, 3, 4))


def _indexing() -> Variants:
    offsets = buffer(np.int64)
    yield variant(indexing.locate, indices=INDICES, offsets=offsets, axes=Listed(), check=CHECK)
    for dtype in UNSIGNED:
        ends, vectors = (
            buffers("table", "picked", dtype=dtype),
            ladder(8 * instruction_set().lanes // dtype.itemsize),
        )
        yield variant(indexing.gather, grid=GRID, offsets=offsets, **ends, vectors=vectors)
    floats, vectors = buffers("weights", "source", "target"), ladder(4 * instruction_set().lanes)
    yield variant(indexing.weighted_gather, grid=GRID, offsets=offsets, **floats, vectors=vectors)
    updates = buffer(np.uint8)
    yield variant(indexing.scatter, grid=GRID, offsets=offsets, table=interpreted(), picked=updates)
    for weights in buffer(np.int8), buffer(np.int16):
        ends = {"numbers": offsets, "weights": weights, "target": buffer(np.uint8)}
        yield variant(indexing.gather_columns, **ends, zeros=buffer(np.int16))


def _selection() -> Variants:
    counts = buffers("firsts", "inverse", "counts", "total", dtype=np.int32)
    for dtype in DTYPES:
        source = buffer(dtype)
        entries = Entries(*[scratch(key_dtype(dtype)), scratch(np.int32)] * 2)
        results = {"values": source, "indices": buffer(np.int32)}
        yield variant(selection.top_k, source=source, **results, entries=entries, largest=FLAG)
        yield variant(
            selection.unique, source=source, **counts, entries=entries, in_order_of_value=FLAG
        )
        results = {"target": buffer(np.int64), "total": buffer(np.int32)}
        yield variant(
            selection.non_zero,
            source=source,
            **results,
            coordinates=scratch(np.int64),
            shape=Listed(),
        )


def _random() -> Variants:
    for normal in False, True:
        yield variant(draw, grid=GRID, key=buffer(np.int64), target=buffer(), normal=normal)


LISTS = (_copies, _indexing, _selection, _random)
