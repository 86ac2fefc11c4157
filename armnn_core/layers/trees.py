"""Decision trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..graph.tensor import Array, TensorInfo
from .descriptor import Descriptor, require, require_integers, require_rank


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeEnsemble(Descriptor):
    """For each row of x [N, features]: the sum [N, outputs] of the leaves that it reaches.

    A row goes from a node to its first child if the node's feature is at most its threshold, or for
    a node that `tests_equality`, is equal to it. A feature that is NaN goes there if
    `missing_first` says so. A root or a child is the index of a node, or `~i` for leaf i. A child
    comes after its parent, and may have several. The leaves are added in the order of the trees, in
    the dtype of x: float32 or float64.

    The tables are fields, not inputs, so that no backend is given an index that is out of range.
    """

    outputs: int
    roots: Array = field(repr=False)
    features: Array = field(repr=False)
    thresholds: Array = field(repr=False)
    tests_equality: Array = field(repr=False)
    missing_first: Array = field(repr=False)
    children: Array = field(repr=False)
    """[nodes, 2]."""
    leaves: Array = field(repr=False)
    """[leaves, width]."""
    columns: Array = field(repr=False)
    """For each leaf, the first of the `width` outputs that it adds to."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "outputs":
                vars(self)[name] = table = np.array(value, order="C")
                table.flags.writeable = False

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_rank("input", x, 2)
        require_integers("outputs", (self.outputs,), 1, 1)
        require(
            x.dtype in ("float32", "float64")
            and x.dtype == self.thresholds.dtype == self.leaves.dtype,
            f"it takes float32 or float64, with thresholds and leaves of the same, not {x}",
        )
        indices = self.roots, self.features, self.children, self.columns
        flags = self.tests_equality, self.missing_first
        require(
            all(x.dtype.kind == "i" for x in indices) and all(x.dtype == bool for x in flags),
            "its indices must be signed integers, and its flags bool",
        )
        nodes, leaves = self.features.size, self.columns.size
        require(
            all(table.shape == (nodes,) for table in (self.features, self.thresholds, *flags))
            and self.children.shape == (nodes, 2)
            and (self.roots.ndim, self.columns.ndim, self.leaves.shape[:-1]) == (1, 1, (leaves,))
            and self.leaves.size,
            "its tables differ in length, or it has no leaves",
        )
        require(
            _are_within(self.roots, -leaves, nodes) and _are_within(self.children, -leaves, nodes),
            "a root or a child does not exist",
        )
        is_later = self.children > np.arange(nodes)[:, None]
        require(np.all(is_later | (self.children < 0)), "a child comes before its parent")
        last_column = self.outputs - self.leaves.shape[1]
        require(_are_within(self.columns, 0, last_column + 1), "a leaf adds to no output")
        require(self.features.min(initial=0) >= 0, "a feature is negative")
        last = int(self.features.max(initial=-1))
        require(x.shape[1] > last, f"it reads feature {last}, but its input is {x}")
        return x.with_shape((x.shape[0], self.outputs))


def _are_within(indices: Array, first: int, stop: int) -> bool:
    return not indices.size or bool(first <= indices.min() and indices.max() < stop)
