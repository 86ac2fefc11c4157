"""Checks the nodes of ONNX's trees, and turns their seven comparisons into the layer's two."""

from typing import NamedTuple

import numpy as np

from armnn_core.compiler.parsing import Array

from ...call import Call

# By their numbers in opset 5.
MODES = tuple(f"BRANCH_{x}" for x in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"))
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(len(MODES))


class Splits(NamedTuple):
    """The nodes that are no leaves, as the layer TreeEnsemble has them."""

    roots: Array
    features: Array
    thresholds: Array
    tests_equality: Array
    missing_first: Array
    children: Array

    @classmethod
    def of(
        cls,
        roots: Array,
        features: Array,
        modes: Array,
        thresholds: Array,
        missing_is_true: Array,
        children: Array,
    ) -> "Splits":
        """From a file's nodes, whose first child is the one for which the comparison is true."""
        with np.errstate(all="ignore"):
            just_below = np.where(thresholds == -np.inf, np.nan, np.nextafter(thresholds, -np.inf))
        # With a NaN as its threshold, a node is false for any number, as "at most" is.
        is_negated = (modes == NEQ) | (np.isin(modes, (GTE, GT)) & ~np.isnan(thresholds))
        return cls(
            roots,
            features,
            np.where(np.isin(modes, (LT, GTE)), just_below, thresholds),
            modes >= EQ,
            (missing_is_true | (modes == NEQ)) ^ is_negated,
            np.where(is_negated[:, None], children[:, ::-1], children),
        )

    def with_sets(self, testers: Array, members: Array) -> "Splits":
        """Each of the nodes `testers` as a chain of tests for its members, which a NaN ends."""
        ends = np.flatnonzero(np.isnan(members))[: len(testers)]
        lengths, count = np.diff(ends, prepend=-1), len(self.features)
        owners = np.concatenate([np.arange(count), testers.repeat(lengths)])
        grown = Splits(self.roots, *(table[owners] for table in self[1:]))
        grown.thresholds[testers], grown.thresholds[count:] = np.nan, members[: lengths.sum()]
        grown.children[testers, 1] = count + ends + 1 - lengths
        links = count + np.setdiff1d(np.arange(lengths.sum()), ends)
        grown.children[links, 1] = links + 1
        return grown

    def parents_first(self, call: Call) -> "Splits":
        nodes, children = np.arange(len(self.features)), self.children
        if np.all((children < 0) | (children > nodes[:, None])):
            return self
        parents = np.bincount(children[children >= 0], minlength=len(nodes))
        levels = [nodes[parents == 0]]
        while len(levels[-1]):
            below = children[levels[-1]]
            np.subtract.at(parents, below := below[below >= 0], 1)
            levels.append(np.unique(below[parents[below] == 0]))
        call.require(not parents.any(), "one of its trees has a cycle")
        return self._reordered(np.concatenate(levels))

    def _reordered(self, order: Array) -> "Splits":
        places = np.zeros(len(self.features) + 1, np.int64)
        places[order] = np.arange(len(order))
        roots, children = (
            np.where(x < 0, x, places[np.maximum(x, 0)]) for x in (self.roots, self.children[order])
        )
        return Splits._make([roots, *(x[order] for x in self[1:-1]), children])

    def trees_of_leaves(self, leaf_count: int) -> Array | None:
        """The number of each one's tree, or -1 if none leads there. None if trees share any."""
        owners = np.full(len(self.features) + leaf_count, -1)  # Leaves count from the end.
        level, trees = self.roots, np.arange(len(self.roots))
        while len(level):
            is_new = owners[level] < 0
            owners[level[is_new]] = trees[is_new]
            if np.any(owners[level] != trees):
                return None
            nodes = np.unique(level[is_new & (level >= 0)])
            level, trees = self.children[nodes].ravel(), owners[nodes].repeat(2)
        return owners[::-1][:leaf_count]
