"""Kernels that take a row at a time: reductions, normalizations, transforms and forests."""

import numpy as np

from armnn_neon.catalogue.samples import (
    FLAG,
    GRID,
    INDICES,
    Variants,
    buffer,
    buffers,
    interpreted,
    is_among,
    plain,
    record,
    scratch,
    streams,
    summed_streams,
    variant,
)
from armnn_neon.kernels import normalization, reduction, trees
from armnn_neon.kernels.extremes import find_extremes
from armnn_neon.kernels.fft import Chirp, Passes, fft
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.reduction import BYTES_OR_FLOATS, partial_vectors, search_vectors
from armnn_neon.kernels.rotary import rotate
from armnn_neon.simd import instruction_set

COMPARED = ("f4", "f8", "u1", "i1", "i4", "i8", "u8")
_MULTIPLIED = ("f4", "f8", "i8")
_HELD = {
    "add": (*_MULTIPLIED, "i4", "u8"),
    "multiply": _MULTIPLIED,
    "maximum": COMPARED,
    "minimum": COMPARED,
}


def _reductions() -> Variants:
    yield variant(find_extremes, source=buffer(), least=buffer(), greatest=buffer())
    for primitive, dtypes in _HELD.items():
        for dtype in map(np.dtype, dtypes):
            given = {
                "identity": dtype.type(0),
                "primitive": primitive,
                "vectors": partial_vectors(dtype),
            }
            for ends in summed_streams(dtype, primitive):
                yield variant(reduction.reduce_rows, **ends, **given)
                yield variant(reduction.reduce_columns, grid=GRID, **ends, **given)
    for dtype in map(np.dtype, _MULTIPLIED):
        for ends in streams("source", dtype=dtype):
            yield variant(
                reduction.accumulate,
                grid=GRID,
                **ends,
                exclusive=FLAG,
                vectors=partial_vectors(dtype),
            )


def _searches() -> Variants:
    for primitive in "maximum", "minimum":
        for dtype in map(np.dtype, COMPARED):
            given = {"target": INDICES, "primitive": primitive, "vectors": search_vectors(dtype)}
            for source in interpreted(dtype), *[plain(dtype)] * is_among(dtype, BYTES_OR_FLOATS):
                yield variant(reduction.find_in_rows, source=source, **given)
                yield variant(reduction.find_in_columns, grid=GRID, source=source, **given)
            if dtype.itemsize == 1:
                given["vectors"] = ladder(32, 2)
                yield variant(reduction.find_in_short_byte_rows, source=plain(dtype), **given)


def _normalizations() -> Variants:
    vectors = normalization.row_vectors()
    for ends in streams("source"):
        for powers in scratch(), None:
            yield variant(normalization.softmax, **ends, powers=powers, vectors=vectors)
    for ends in streams("source", "gamma", "beta"):
        yield variant(normalization.normalize, **ends, epsilon=0.0, vectors=vectors)
    for ends in streams("source", "gamma"):
        yield variant(normalization.normalize_energy, **ends, epsilon=0.0, vectors=vectors)
    for ends in streams("source", "cos", "sin"):
        yield from (variant(rotate, grid=GRID, **ends, interleaved=x) for x in (False, True))


def _transforms() -> Variants:
    for dtype in map(np.dtype, ("f4", "f8")):
        given = {
            "passes": record(Passes, radices=buffer(np.int64), twiddles=buffer(dtype)),
            "chirp": Chirp(**buffers("signal", "spectrum", dtype=dtype)),
            "buffers": [scratch(dtype)] * 2,
            "inverse": FLAG,
        }
        for ends in streams("source", dtype=dtype, is_plain=True):
            for lanes in 1, 4 * instruction_set().lanes // dtype.itemsize:
                yield variant(fft, **ends, **given, lanes=lanes)


def _trees() -> Variants:
    for real, whole in ("f4", "i4"), ("f8", "i8"):
        tables = buffers("sources", "categories", "nodes", "leaves", "trees", "crowns", dtype=whole)
        held = {"keys": whole, "sums": real, "places": whole, "walking": "u4"}
        work = record(trees.Work, **{name: scratch(dtype) for name, dtype in held.items()})
        ends = buffers("source", "target", dtype=real)
        yield variant(trees.sum_trees, forest=record(trees.Forest, **tables), work=work, **ends)


LISTS = (_reductions, _searches, _normalizations, _transforms, _trees)
