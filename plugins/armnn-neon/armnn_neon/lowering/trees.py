"""TreeEnsemble: its tables as the kernel reads them."""

from typing import Any, NamedTuple

import numpy as np

from armnn_core.backend import Array, Layer, Rule, sizes
from armnn_core.layers import TreeEnsemble
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.trees import (
    CATEGORIES,
    LEAF_LANES,
    NODE_FIELDS,
    Forest,
    Work,
    crown_lanes,
    sum_trees,
)
from armnn_neon.lowering.context import Context

# Each block of rows reads all the tables, so it is as large as keeps its keys and sums in the
# second-level cache. It holds whole vectors of every width.
_BLOCK_BYTES, _LEAST_BLOCK, _MOST_BLOCK = 3 * 2**17, 64, 2048
# Columns that lie a power of two apart would share a few sets of the cache.
_SKEW = 16
# A node of the crown costs a row about 1 / lanes of a step below it. So levels of up to `lanes`
# nodes pay, and a small tree is best taken whole, which saves the look for rows that go on.
_TOP_NODES_PER_LANE, _WHOLE_NODES_PER_LANE = 2, 8
_CYCLES_PER_TREE = 12


def _keys(thresholds: Array, dtype: np.dtype[Any]) -> Array:
    """No number is at most a NaN, so its key is below theirs, but not below a missing value's."""
    bits, limits = thresholds.view(dtype), np.iinfo(dtype)
    return np.where(
        np.isnan(thresholds), limits.min, np.where(bits < 0, -(bits & limits.max), bits)
    )


class _Tests(NamedTuple):
    """The columns of keys, and how each node reads one."""

    sources: Array
    """Twice the feature, plus 1 if a NaN is the least key."""
    categories: Array
    columns: Array
    masks: Array
    thresholds: Array
    children: Array


def _tests(trees: TreeEnsemble, dtype: np.dtype[Any]) -> _Tests:
    keys, limits = _keys(trees.thresholds, dtype), np.iinfo(dtype)
    features, is_set = trees.features.astype(np.int64), trees.tests_equality
    columns, masks = np.zeros(len(keys), np.int64), np.full(len(keys), -1)
    sides = (2 * features + trees.missing_first)[~is_set]
    sources, columns[~is_set] = np.unique(sides, return_inverse=True)
    # A column's bit 0 is for a NaN, and the next ones are for categories of one feature.
    pairs = np.column_stack([features[is_set], keys[is_set]])
    known, which = np.unique(pairs, return_inverse=True, axis=0)
    bits = 1 + (np.arange(len(known)) - np.searchsorted(known[:, 0], known[:, 0])) % (
        CATEGORIES - 2
    )
    words, which = np.cumsum(bits == 1) - 1, which.ravel()
    categories = np.full((np.sum(bits == 1), CATEGORIES), limits.min)
    categories[:, 0], categories[words, bits] = limits.max, known[:, 1]
    columns[is_set], keys[is_set] = len(sources) + words[which], 0
    masks[is_set] = 1 << bits[which] | trees.missing_first[is_set]
    children = np.where(is_set[:, None], trees.children[:, ::-1], trees.children)
    # LightGBM's "x is 3, 5 or 9" is a chain of three tests with one way out. Its head does all.
    heads = np.flatnonzero(is_set)
    while len(heads):
        after = children[heads, 0].clip(0)
        is_alike = (columns[after] == columns[heads]) & (children[after, 1] == children[heads, 1])
        goes_on = is_alike & (children[heads, 0] >= 0)
        heads, after = heads[goes_on], after[goes_on]
        masks[heads], children[heads, 0] = masks[heads] | masks[after], children[after, 0]
    sources = np.concatenate([sources, 2 * known[bits == 1, 0]])
    return _Tests(sources, categories, columns, masks, keys, children)


def _crowns(roots: Array, children: Array, lanes: int) -> tuple[Array, Array, Array]:
    """The nodes of all crowns, where each tree's end, and whether they are all of its nodes."""
    count, nodes = len(roots), max(len(children), 1)
    owners, level = np.arange(count), roots.astype(np.int64)
    totals, found, is_top = np.zeros(count, np.int64), [owners[:0]], [owners[:0] > 0]
    while len(pairs := np.unique((owners * nodes + level)[level >= 0])):
        totals += np.bincount(pairs // nodes, minlength=count)
        pairs = pairs[totals[pairs // nodes] <= _WHOLE_NODES_PER_LANE * lanes]
        found.append(pairs)
        is_top.append(totals[pairs // nodes] <= _TOP_NODES_PER_LANE * lanes)
        owners, level = np.repeat(pairs // nodes, 2), children[pairs % nodes].ravel()
    is_whole, pairs = totals <= _WHOLE_NODES_PER_LANE * lanes, np.concatenate(found)
    pairs = np.unique(pairs[np.concatenate(is_top) | is_whole[pairs // nodes]])
    return pairs % nodes, np.cumsum(np.bincount(pairs // nodes, minlength=count)), is_whole


def _leaf_width(trees: TreeEnsemble) -> int:
    width = trees.leaves.shape[1]
    return width if width == 1 else width + -width % LEAF_LANES


def _lower(context: Context, layer: Layer) -> None:
    trees, (x,) = layer.descriptor, layer.inputs
    (rows, features), dtype = x.shape, np.dtype(f"i{x.dtype.itemsize}")
    width, limits = _leaf_width(trees), np.iinfo(dtype)

    def places(indices: Array) -> Array:
        indices = indices.astype(np.int64)
        return np.where(indices < 0, ~(~indices * (1 + width)), indices * NODE_FIELDS)

    def records(*fields: Any) -> Array:
        return np.column_stack(fields).astype(dtype)

    sources, categories, columns, masks, thresholds, children = _tests(trees, dtype)
    fitting = _BLOCK_BYTES // ((len(sources) + trees.outputs) * dtype.itemsize)
    block = min(max(fitting - fitting % _LEAST_BLOCK, _LEAST_BLOCK), _MOST_BLOCK)
    key_pitch, sum_pitch = block + _SKEW, trees.outputs + width - trees.leaves.shape[1]
    values = np.pad(trees.leaves, [(0, 0), (0, width - trees.leaves.shape[1])])
    crowns, ends, is_whole = _crowns(trees.roots, children, crown_lanes(dtype.itemsize))
    forest: list[Any] = [
        records(sources // 2, np.where(sources % 2, limits.min, limits.max)),
        len(sources),
        records(categories),
        len(categories),
        records(columns * key_pitch, masks, thresholds, places(children)),
        records(trees.columns, values.view(dtype)),
        width,
        records(places(trees.roots), ends, is_whole),
        len(trees.roots),
        records(places(crowns)),
    ]
    walkers = max(block, len(trees.roots))
    work: list[Any] = [
        Scratch(dtype, len(sources) * key_pitch),
        key_pitch,
        Scratch(x.dtype, sizes.minimum(rows, block) * sum_pitch + LEAF_LANES),
        sum_pitch,
        Scratch(dtype, walkers),
        Scratch(np.uint32, walkers),
    ]
    cycles = rows * (_CYCLES_PER_TREE * len(trees.roots) + 2 * len(sources))
    # The fewest blocks that give each thread the same number.
    threads = context.plan.threads_for(cycles)
    blocks = threads * sizes.ceil_divide(sizes.maximum(rows, 1), threads * block)
    band = sizes.ceil_divide(sizes.maximum(rows, 1), blocks * _LEAST_BLOCK) * _LEAST_BLOCK
    context.plan.add(
        sum_trees,
        sizes.ceil_divide(rows, band),
        cycles,
        forest=Forest(*forest),
        work=Work(*work),
        source=context.buffer(x),
        target=context.buffer(layer.output),
        rows=rows,
        band=band,
        features=features,
        outputs=trees.outputs,
    )


def _refusal(layer: Layer) -> str | None:
    trees = layer.descriptor
    last_feature = int(trees.features.max(initial=0))
    columns = min(2 * last_feature + 2 + trees.tests_equality.sum(), len(trees.features))
    extents = (
        len(trees.features) * NODE_FIELDS,
        len(trees.leaves) * (1 + _leaf_width(trees)),
        columns * (_LEAST_BLOCK + _SKEW),
        last_feature,
        trees.outputs,
    )
    return None if max(extents) < 2**31 else "its tables are too large for offsets of 32 bits"


RULE = Rule(_lower, _refusal)
