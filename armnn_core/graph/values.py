"""Tensors with NumPy's notation, so that a rule reads like the formula that it lowers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .. import layers
from ..graph.tensor import with_size
from ..layers import Descriptor
from .builder import Builder
from .tensor import STRING, Array, DType, Shape, Tensor, TensorInfo, constant, content_of

Operand: TypeAlias = "Value | float"

_MAX_COMPARED = 64
"""Constants up to this size are known by their content."""


class Emitter:
    """Adds layers to `network`, which take its `name`."""

    def __init__(self, network: Builder, name: str = "") -> None:
        self.network = network
        self.name = name

    def wrap(self, tensor: Tensor) -> Value:
        return _Plain(self, tensor)

    def constant(self, data: Array, name: str = "") -> Value:
        return self.wrap(constant(data, name=name or self.name))

    def add(
        self, descriptor: Descriptor, *operands: Value, dtype: DTypeLike | None = None
    ) -> Value:
        tensors = [operand.tensor for operand in operands]
        return self.wrap(self.network.add(descriptor, *tensors, name=self.name, dtype=dtype))

    def add_many(self, descriptor: Descriptor, *operands: Value) -> list[Value]:
        tensors = [operand.tensor for operand in operands]
        return list(map(self.wrap, self.network.add_many(descriptor, *tensors, name=self.name)))


def _operator(
    layer_type: type[Descriptor], *, swap: bool = False
) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        operands = (self, self.like(other))
        return self.emitter.add(layer_type(), *(operands[::-1] if swap else operands))

    return method


class Value:
    """A tensor, or a promise of one. Methods that would change nothing add no layer."""

    def __init__(self, emitter: Emitter, info: TensorInfo) -> None:
        self.emitter = emitter
        self.info = info

    @property
    def tensor(self) -> Tensor:
        """The network's tensor. Asking for it may add the layers that compute it."""
        raise NotImplementedError  # An abstract base class would make `isinstance` slow.

    @property
    def identity(self) -> Hashable:
        """The same for values that are known to be equal."""
        return self

    @property
    def is_constant(self) -> bool:
        return self.tensor.is_constant

    @property
    def data(self) -> Array | None:
        return self.tensor.data if self.is_constant else None

    @property
    def scalar(self) -> float | None:
        """The one number of a constant that has just one."""
        return None if self.size != 1 or self.data is None else self.data.item()

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def rank(self) -> int:
        return self.info.rank

    @property
    def size(self) -> int:
        return self.info.size

    @property
    def dtype(self) -> DType:
        return self.info.dtype

    __add__, __radd__ = _operator(layers.Addition), _operator(layers.Addition, swap=True)
    __sub__, __rsub__ = _operator(layers.Subtraction), _operator(layers.Subtraction, swap=True)
    __mul__ = _operator(layers.Multiplication)
    __rmul__ = _operator(layers.Multiplication, swap=True)
    __truediv__, __rtruediv__ = _operator(layers.Division), _operator(layers.Division, swap=True)
    __pow__, __mod__ = _operator(layers.Power), _operator(layers.FloorModulo)
    __lt__, __le__ = _operator(layers.Less), _operator(layers.LessEqual)
    __gt__, __ge__ = _operator(layers.Greater), _operator(layers.GreaterEqual)
    __and__, __or__ = _operator(layers.And), _operator(layers.Or)
    equals, differs = _operator(layers.Equal), _operator(layers.NotEqual)
    maximum, minimum = _operator(layers.Maximum), _operator(layers.Minimum)
    atan2 = _operator(layers.Atan2)

    def __neg__(self) -> Value:
        return self.apply(layers.Negate())

    def __abs__(self) -> Value:
        return self.apply(layers.Abs())

    def like(self, operand: Operand) -> Value:
        """A plain number as a constant of this dtype."""
        if isinstance(operand, Value):
            return operand
        with np.errstate(all="ignore"):
            return self.emitter.constant(np.asarray(operand).astype(self.dtype))

    def apply(
        self, descriptor: Descriptor, *others: Value | None, dtype: DTypeLike | None = None
    ) -> Value:
        """The output of a layer whose first input this is. Inputs that are None are left out."""
        return self.emitter.add(descriptor, self, *filter(None, others), dtype=dtype)

    def apply_many(self, descriptor: Descriptor, *others: Value | None) -> list[Value]:
        return self.emitter.add_many(descriptor, self, *filter(None, others))

    def activate(self, function: str, alpha: float = 0.0, beta: float = 0.0) -> Value:
        return self.apply(layers.Activation(function, alpha, beta))

    def clamp(self, low: float, high: float) -> Value:
        return self.activate("clamp", low, high)

    def exp(self) -> Value:
        return self.apply(layers.Exp())

    def log(self) -> Value:
        return self.apply(layers.Log())

    def log1p(self) -> Value:
        return self.apply(layers.Log1p())

    def sqrt(self) -> Value:
        return self.apply(layers.Sqrt())

    def square(self) -> Value:
        return self.apply(layers.Square())

    def floor(self) -> Value:
        return self.apply(layers.Floor())

    def round(self) -> Value:
        return self.apply(layers.Round())

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """With this as the condition. One of the choices may be a plain number."""
        peer = next(choice for choice in (if_true, if_false) if isinstance(choice, Value))
        return self.apply(layers.Select(), peer.like(if_true), peer.like(if_false))

    def cast(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        if STRING in (self.dtype, np.dtype(dtype)):
            return self.apply(layers.StringCast(np.dtype(dtype)))
        return self.apply(layers.Cast(), dtype=dtype)

    def widened(self) -> Value:
        """In a float type that a formula of several layers can be computed in."""
        return self.cast(np.promote_types(self.dtype, np.float32))

    def reshape(self, *shape: int) -> Value:
        return self if shape == self.shape else self.apply(layers.Reshape(shape))

    def flatten(self, start: int = 0, stop: int | None = None) -> Value:
        """With the axes from `start` up to `stop` as one."""
        after = () if stop is None else self.shape[stop:]
        return self.reshape(*self.shape[:start], math.prod(self.shape[start:stop]), *after)

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self, axis: int) -> Value:
        axis %= self.rank
        return self.reshape(*self.shape[:axis], *self.shape[axis + 1 :])

    def along(self, axis: int, rank: int) -> Value:
        """All values in a line along `axis`, to broadcast against a tensor of `rank`."""
        return self.reshape(self.size, *[1] * (rank - axis - 1))

    def permute(self, *order: int) -> Value:
        return self if order == tuple(range(self.rank)) else self.apply(layers.Permute(order))

    def move_axis(self, source: int, destination: int) -> Value:
        order = list(range(self.rank))
        order.insert(destination % self.rank, order.pop(source))
        return self.permute(*order)

    def broadcast_to(self, shape: Iterable[int]) -> Value:
        shape = tuple(shape)
        return self if shape == self.shape else self.apply(layers.BroadcastTo(shape))

    def sliced(self, *slices: slice) -> Value:
        descriptor = layers.StridedSlice.of(self.shape, *slices)
        whole = descriptor.shape == self.shape and set(descriptor.strides) <= {1}
        return self if whole else self.apply(descriptor)

    def part(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
        return self.sliced(*[slice(None)] * (axis % self.rank), slice(start, stop, step))

    def window(self, axis: int, first: int, count: int) -> Value:
        """As `part`, for `count` elements that must all exist."""
        axis %= self.rank
        if (first, count) == (0, self.shape[axis]):
            return self
        begin, shape = with_size((0,) * self.rank, axis, first), with_size(self.shape, axis, count)
        return self.apply(layers.StridedSlice(begin, shape, (1,) * self.rank))

    def at(self, axis: int, index: int) -> Value:
        return self.window(axis, index, 1).squeeze(axis)

    def flip(self, axis: int) -> Value:
        return self.part(axis, None, None, -1)

    def split(self, count: int, axis: int) -> list[Value]:
        """`count` equal parts."""
        return self.apply_many(layers.Splitter((self.shape[axis] // count,) * count, axis=axis))

    def take(self, indices: Value | Array, axis: int) -> Value:
        if not isinstance(indices, Value):
            indices = self.emitter.constant(indices.astype(np.int32))
        return self.apply(layers.Gather(axis=axis), indices)

    def pad(self, padding: Sequence[tuple[int, int]], value: Value | None = None) -> Value:
        if all(pair == (0, 0) for pair in padding):
            return self
        return self.apply(layers.Pad(tuple(padding)), value)

    def pad_axis(self, axis: int, before: int, after: int, value: Value | None = None) -> Value:
        padding = [(0, 0)] * self.rank
        padding[axis] = (before, after)
        return self.pad(padding, value)

    def reduce(self, function: str, axes: Iterable[int], *, keep_dims: bool = True) -> Value:
        """The "mean", or one of the functions of the layer Reduce."""
        if not (axes := tuple(axes)):
            return self
        if function == "mean":
            return self.apply(layers.Mean(axes, keep_dims=keep_dims))
        return self.apply(layers.Reduce(function, axes, keep_dims=keep_dims))


class _Plain(Value):
    def __init__(self, emitter: Emitter, tensor: Tensor) -> None:
        super().__init__(emitter, tensor.info)
        self._tensor = tensor

    @property
    def tensor(self) -> Tensor:
        return self._tensor

    @cached_property
    def identity(self) -> Hashable:
        tensor = self._tensor
        if tensor.is_constant and self.size <= _MAX_COMPARED and tensor.data is not None:
            return tensor.info, content_of(tensor.data)
        return tensor


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].apply(layers.Merger(axis=axis), *parts[1:]) if parts[1:] else parts[0]


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concatenate([part.unsqueeze(axis) for part in parts], axis)
