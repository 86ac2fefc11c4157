"""The place in a network where one operator's layers are added."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ....exceptions import ParseException, UnsupportedOperatorException
from ....graph import sizes
from ....graph.scope import holds
from ....graph.tensor import Array, TensorInfo
from ....graph.values import Emitter, Value
from ..folding import FoldingNetwork


@dataclass(frozen=True)
class Site:
    """A parser's rules get a subclass, which adds the operator's own arguments."""

    node: object
    """Error messages start with its text."""
    emitter: Emitter

    @property
    def network(self) -> FoldingNetwork:
        return cast(FoldingNetwork, self.emitter.network)

    def error(self, problem: str) -> ParseException:
        return ParseException(f"{self.node}: {problem}")

    def unsupported(self, things: str) -> UnsupportedOperatorException:
        return UnsupportedOperatorException(f"{self.node}: {things} are not supported")

    def require(self, condition: object, problem: str) -> None:
        if condition is not True and not holds(condition, f"{self.node}: {problem}"):
            raise self.error(problem)

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, f"axis {axis} does not exist at rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> tuple[int, ...]:
        resolved = tuple(self.axis(axis, rank) for axis in axes)
        self.require(len(set(resolved)) == len(axes), f"axes {tuple(axes)} name an axis twice")
        return resolved

    def require_rank(self, x: Value, least: int, most: int | None = None) -> None:
        fits = least <= x.rank <= (x.rank if most is None else most)
        self.require(fits, f"it does not take a tensor of shape {x.shape}")

    def require_shape(self, shape: Sequence[int], wanted: Sequence[int], problem: str) -> None:
        self.require(len(shape) == len(wanted), problem)
        for size, other in zip(shape, wanted):
            self.require(sizes.equal(size, other), problem)

    def require_size(self, shape: Sequence[int], dtype: DTypeLike = np.int64) -> None:
        """Apply the limits to a table that a rule is about to allocate."""
        self.require(sizes.minimum(0, *shape) >= 0, f"shape {tuple(shape)} has a negative size")
        self.network.limits.check_tensor(self.emitter.name, TensorInfo(shape, dtype))

    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        return self.emitter.constant(np.asarray(data, dtype))

    def numbers(self, elements: Any, dtype: DTypeLike = np.int64) -> Value:
        """As `constant`, for a size or a list of sizes that may be open."""
        return self.emitter.wrap(self.network.sizes(elements, dtype, self.emitter.name))

    def table(
        self,
        function: Callable[..., Array],
        *arguments: Hashable,
        shape: Sequence[int],
        dtype: DTypeLike = np.int64,
    ) -> Value:
        """`function(*arguments)`, where the arguments may be open sizes."""
        self.require_size(shape, dtype)
        info, name = TensorInfo(shape, dtype), self.emitter.name
        tensor = self.network.table(function, *arguments, info=info, name=name)
        return self.emitter.wrap(tensor)

    def full(self, shape: Sequence[int], value: float, dtype: DTypeLike) -> Value:
        return self.constant(value, dtype).broadcast_to(shape)

    def positions(self, size: int, axis: int = 0, rank: int = 1) -> Value:
        """int64 0, 1, 2 and so on along `axis`, shaped to broadcast against a tensor of `rank`."""
        return self.table(np.arange, size, shape=[size]).along(axis, rank)
