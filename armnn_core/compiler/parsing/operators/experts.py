"""Mixtures of experts, which exporters write as a gather of matrices and a batched product.

The gather would copy a matrix for each token. So `pick` only promises its result, and `mat_mul`
makes one ExpertFullyConnected layer of both. For any other reader, the matrices are gathered.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from .... import layers
from ....graph.tensor import Tensor
from ....graph.values import Value
from ....layers.descriptor import Descriptor, broadcast_shapes
from .site import Site


class Picked(Value):
    """`matrices[choices]`, for constant matrices [E, rows, columns]."""

    def __init__(self, site: Site, matrices: Value, choices: Value) -> None:
        super().__init__(
            site.emitter, matrices.info.with_shape((*choices.shape, *matrices.shape[1:]))
        )
        self.matrices, self.choices = matrices, choices
        self._site, self._name = site, site.emitter.name
        self._gathered: Tensor | None = None

    @property
    def is_constant(self) -> bool:
        return False

    @property
    def tensor(self) -> Tensor:
        network = self._site.network
        if self._gathered is None or not network.has(self._gathered):
            operands = self.matrices.tensor, self.choices.tensor
            self._gathered = network.add(layers.Gather(), *operands, name=self._name)
        return self._gathered

    def apply(
        self, descriptor: Descriptor, *others: Value | None, dtype: DTypeLike | None = None
    ) -> Value:
        match descriptor:
            case layers.Permute(order) if order == (
                *range(self.rank - 2),
                self.rank - 1,
                self.rank - 2,
            ):
                return Picked(self._site, self.matrices.permute(0, 2, 1), self.choices)
            case layers.Reshape(shape) if shape[-2:] == self.shape[-2:]:
                return Picked(self._site, self.matrices, self.choices.reshape(*shape[:-2]))
            case layers.Cast() if dtype is not None and np.dtype(dtype) in ("float16", "float32"):
                return Picked(self._site, self.matrices.cast(dtype), self.choices)
        return super().apply(descriptor, *others, dtype=dtype)


def pick(site: Site, x: Value, indices: Value) -> Value | None:
    """`x[indices]`, if that may be the weights of experts."""
    is_stack = x.rank == 3 and x.dtype in ("float16", "float32") and x.is_constant and x.size
    if is_stack and indices.dtype in ("int32", "int64") and not indices.is_constant:
        return Picked(site, x, indices)
    return None


def by_experts(x: Value, choices: Value, *weights: Value, bits: int | None = None) -> Value:
    """x [..., K] and the choices [...] give [..., N], in float32."""
    count = math.prod(x.shape[:-1])
    rows, choices = x.reshape(count, x.shape[-1]), choices.reshape(count).cast(np.int64)
    y = rows.widened().apply(layers.ExpertFullyConnected(bits), choices, *weights)
    return y.reshape(*x.shape[:-1], y.shape[1])


def times_picked(a: Value, b: Value) -> Value | None:
    """`a @ b`, if one of the two is `Picked`."""
    if (
        a.dtype != b.dtype
        or min(a.rank, b.rank) < 2
        or isinstance(a, Picked) == isinstance(b, Picked)
    ):
        return None
    if isinstance(a, Picked):
        return _each_row(b.move_axis(-1, -2), a.matrices, a.choices).move_axis(-1, -2)
    assert isinstance(b, Picked)
    return _each_row(a, b.matrices.permute(0, 2, 1), b.choices)


def _each_row(x: Value, weights: Value, choices: Value) -> Value:
    shape = (*broadcast_shapes(x.shape[:-2], choices.shape), x.shape[-2])
    rows, choices = x.broadcast_to((*shape, x.shape[-1])), choices.unsqueeze(-1).broadcast_to(shape)
    return by_experts(rows, choices, weights).cast(x.dtype)
