"""Walks the tables of decision trees, so that one kernel serves every forest.

Features are compared as keys: integers in the order of the floats, with a NaN as the least or the
greatest. A block of rows is first turned into one column of keys for each feature and side for NaN
that some node asks for. Tests for equality read columns of another kind, with one bit for each of
the feature's categories, so that one node tests for a whole set of them.

A *place* is the offset of a node's record, or `~offset` of a leaf's. Each tree's *crown*, its top
nodes, is walked by whole vectors of rows, which all visit each node. Below it most rows would be
idle at any one node, so there each row takes its own way.
"""

import operator
from typing import NamedTuple

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    fold_lanes,
    lane_numbers,
    loop,
    select,
    when,
    while_,
)

NODE_FIELDS = 5
"""A node's record is the offset of its column, a mask, a threshold, and two places. A row goes to
the second if `key & mask > threshold`."""
CATEGORIES = 32
"""The keys that one column has bits for. The last, whose bit is the sign, is never met."""
LEAF_LANES = 4
"""A leaf's record is its first output, and then one value or a multiple of this many."""
_CROWN_VECTORS = 4
# With fewer rows than this in a block, walking all trees of one row side by side is faster.
_FEW_ROWS = 16


class Forest(NamedTuple):
    """The tables. All integers have the width of the floats."""

    sources: Pointer
    """For each column of keys: its feature, and the key of a NaN."""
    source_count: Value
    categories: Pointer
    """For each of the last columns, the keys that its bits stand for."""
    category_columns: Value
    nodes: Pointer
    leaves: Pointer
    leaf_width: Value
    trees: Pointer
    """For each tree: its root, where its part of `crowns` ends, and whether that is all of it."""
    tree_count: Value
    crowns: Pointer
    """Places, with parents before their children."""


class Work(NamedTuple):
    """Scratch for one block of rows."""

    keys: Pointer
    key_pitch: Value
    sums: Pointer
    sum_pitch: Value
    places: Pointer
    """Of each walker: a row in one tree, or a tree for one row."""
    walking: Pointer
    """The walkers that have not reached a leaf."""


def crown_lanes(itemsize: int) -> int:
    """The rows in one vector of keys."""
    return max(instruction_set().lanes * 4 // itemsize, 2)


def _stage(forest: Forest, work: Work, x: Pointer, features: Value, rows: Value) -> None:
    dtype, sign_bit = work.keys.dtype, 8 * x.dtype.itemsize - 1
    infinity = int(np.array(np.inf, x.dtype).view(dtype))
    for column in loop(forest.source_count):
        source = x.view(dtype) + forest.sources[2 * column]
        missing, keys = forest.sources[2 * column + 1], work.keys + column * work.key_pitch
        for row in loop(rows, nonempty=True):
            bits = source[row * features]
            size, sign = bits & 2**sign_bit - 1, bits >> sign_bit
            keys[row] = select(size > infinity, missing, (size ^ sign) - sign)
    weights = constant(1, np.int32, CATEGORIES) << lane_numbers(CATEGORIES)
    for index in loop(forest.category_columns):
        categories = (forest.categories + index * CATEGORIES).load(CATEGORIES)
        keys = work.keys + (forest.source_count - forest.category_columns + index) * work.key_pitch
        for row in loop(rows, nonempty=True):
            found = select(categories.equals(keys[row]), weights, 0)
            keys[row] = fold_lanes(found, operator.or_).to(dtype)


def _walk_crown(forest: Forest, work: Work, root: Value, span: list[Value], rows: Value) -> None:
    lanes = crown_lanes(root.dtype.itemsize)
    for first in loop(rows, step=_CROWN_VECTORS * lanes, nonempty=True):
        places = [Variable(root.splat(lanes)) for _ in range(_CROWN_VECTORS)]
        for index in loop(span[1], start=span[0]):
            here = forest.crowns[index]
            column, mask, threshold, *children = (
                (forest.nodes + here)[i] for i in range(NODE_FIELDS)
            )
            for vector, place in enumerate(places):
                keys = (work.keys + column + first + vector * lanes).load(lanes)
                child = select(keys & mask > threshold, *children[::-1])
                place.value = select(place.value.equals(here), child, place.value)
        for vector, place in enumerate(places):
            (work.places + first + vector * lanes).store(place.value)


def _walk(forest: Forest, work: Work, count: Value, row: Value | None) -> None:
    """Take `count` walkers to their leaves. Each is a tree for `row`, or else is a row itself.

    All take one step before any takes the next, so their loads overlap. No branch depends on a key.
    """
    remaining = Variable(constant(0))

    def keep(walker: Value, place: Value) -> None:
        work.walking[remaining.value] = walker.to(work.walking.dtype)
        remaining.value += (place >= 0).to(np.int64)

    for walker in loop(count):
        keep(walker, work.places[walker])
    with while_(lambda: remaining.value > 0):
        walking, remaining.value = remaining.value, constant(0)
        for index in loop(walking, nonempty=True):
            walker = work.walking[index].to(np.int64)
            node = forest.nodes + work.places[walker]
            key = (work.keys + node[0])[walker if row is None else row]
            work.places[walker] = place = (node + 3)[key & node[1] > node[2]]
            keep(walker, place)


def _add_leaves(forest: Forest, work: Work, count: Value, sums: Pointer, pitch: Operand) -> None:
    """Add the leaf of each walker to its sums, which lie `pitch` apart."""
    for is_single in branch(forest.leaf_width.equals(1)):
        lanes = 1 if is_single else LEAF_LANES
        for walker in loop(count):
            leaf = forest.leaves + ~work.places[walker]
            target, values = sums + walker * pitch + leaf[0], (leaf + 1).view(sums.dtype)
            for at in [0] if is_single else loop(forest.leaf_width, step=lanes, nonempty=True):
                (target + at).store((target + at).load(lanes) + (values + at).load(lanes))


def _tree_by_tree(forest: Forest, work: Work, rows: Value) -> None:
    start = Variable(constant(0, forest.trees.dtype))
    for tree in loop(forest.tree_count):
        root, stop, is_whole = (forest.trees[3 * tree + i] for i in range(3))
        _walk_crown(forest, work, root, [start.value, stop], rows)
        start.value = stop
        with when(is_whole.equals(0)):
            _walk(forest, work, rows, None)
        _add_leaves(forest, work, rows, work.sums, work.sum_pitch)


def _row_by_row(forest: Forest, work: Work, rows: Value) -> None:
    for row in loop(rows, nonempty=True):
        for tree in loop(forest.tree_count):
            work.places[tree] = forest.trees[3 * tree]
        _walk(forest, work, forest.tree_count, row)
        sums = work.sums + row * work.sum_pitch
        for is_single in branch(work.sum_pitch.equals(1)):
            if is_single:  # A sum in memory would wait for each store.
                total = Variable(sums[0])
                for tree in loop(forest.tree_count):
                    total.value += (forest.leaves + ~work.places[tree]).view(sums.dtype)[1]
                sums[0] = total.value
            else:
                _add_leaves(forest, work, forest.tree_count, sums, 0)


@exact_kernel
def sum_trees(
    task: Value,
    forest: Forest,
    work: Work,
    source: Pointer,
    target: Pointer,
    rows: Value,
    band: Value,
    features: Value,
    outputs: Value,
) -> None:
    """A task is a block of `band` rows. Either way adds the leaves in the order of the trees."""
    first = task * band
    count = at_most(rows - first, band)
    _stage(forest, work, source + first * features, features, count)
    for index in loop(count * work.sum_pitch, step=LEAF_LANES, nonempty=True):
        (work.sums + index).store(constant(0, target.dtype, LEAF_LANES))
    for is_few in branch(count < _FEW_ROWS):
        (_row_by_row if is_few else _tree_by_tree)(forest, work, count)
    for row in loop(count, nonempty=True):
        for output in loop(outputs, nonempty=True):
            target[(first + row) * outputs + output] = work.sums[row * work.sum_pitch + output]
