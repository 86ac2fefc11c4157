"""Turns "dequantize, compute in floats, quantize" into layers on quantized tensors.

Rules know nothing of this. DequantizeLinear gives a `Dequantized` value, and a layer on such values
a `Deferred` one; neither adds a layer yet. If QuantizeLinear comes next, the layers are added on
the integers. If anything else reads the value, they are added with a float result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import LayerValidationException, Quantization, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import (
    Array,
    DType,
    Product,
    Requantizing,
    Value,
    constant,
    derived_constant,
    infer_outputs,
    retyped,
    wide_sums,
)
from armnn_core.layers import Descriptor

from .emitter import GraphEmitter

# Layers that only pick values, and so do not care how those are stored.
_PICKING = frozenset(
    [
        *("BroadcastTo", "Gather", "GatherElements", "GatherNd", "Merger", "Permute", "Reshape"),
        *("Splitter", "StridedSlice"),
    ]
)
# Adding a deferred layer recurses into its operands, so a longer run of them ends in floats.
_MAX_DEFERRED_RUN = 12
_SCALE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Storage:
    dtype: DType
    quantization: Quantization | None

    @classmethod
    def of(cls, tensor: Tensor) -> Storage:
        return cls(tensor.dtype, tensor.quantization)


SUMS = Storage(np.dtype(np.int32), None)
"""The accumulators of a product, before any scale is applied."""


def reinterpret(emitter: GraphEmitter, tensor: Tensor, quantization: Quantization | None) -> Tensor:
    """The same integers with another quantization, or none."""
    info = TensorInfo(tensor.shape, tensor.dtype, quantization)
    if tensor.is_constant:
        return retyped(tensor, info)
    producer = emitter.network.producer(tensor)
    if producer and isinstance(producer.descriptor, layers.Bitcast):
        tensor = producer.inputs[0]
    if tensor.info == info:
        return tensor
    return emitter.network.add(layers.Bitcast(info), tensor, name=emitter.name)


def stored_as(value: Value, storage: Storage) -> Tensor:
    """The float32 `value`, quantized."""
    if isinstance(value, Deferred) and (tensor := value.on_integers(storage)):
        return tensor
    source = value.stored if _is_per_tensor(value) and isinstance(value, Dequantized) else None
    if source and Storage.of(source) == storage:
        return source
    return value.emitter.network.add(
        layers.Quantize(),
        source or value.tensor,
        name=value.emitter.name,
        dtype=storage.dtype,
        quantization=storage.quantization,
    )


class Dequantized(Value):
    """The real values of the quantized tensor `stored`."""

    emitter: GraphEmitter

    def __init__(self, emitter: GraphEmitter, stored: Tensor) -> None:
        super().__init__(emitter, TensorInfo(stored.shape))
        assert stored.quantization
        self.stored = stored
        self.quantization = stored.quantization
        self._name = emitter.name
        self._real: Tensor | None = None

    @property
    def is_constant(self) -> bool:
        return self.stored.is_constant

    @property
    def tensor(self) -> Tensor:
        if not self._real or not self.emitter.network.has(self._real):
            self._real = self.emitter.network.add(layers.Dequantize(), self.stored, name=self._name)
        return self._real


class Deferred(Value):
    """The result of a layer that could run on integers, given its output's quantization."""

    emitter: GraphEmitter

    def __init__(
        self, emitter: GraphEmitter, descriptor: Descriptor, operands: Sequence[Value]
    ) -> None:
        try:
            descriptor, (info,) = infer_outputs(descriptor, [x.info for x in operands])
        except LayerValidationException as error:
            where = f'{type(descriptor).__name__} "{emitter.name}"'
            raise LayerValidationException(f"{where}: {error}") from None
        emitter.network.limits.check_tensor(emitter.name, info)
        super().__init__(emitter, info)
        self.run: int = 1 + max((x.run for x in operands if isinstance(x, Deferred)), default=0)
        self._descriptor = descriptor
        self._operands = operands
        self._name = emitter.name
        self._is_constant = all(x.is_constant for x in operands)
        self._versions: dict[Storage, Tensor | None] = {}
        self._real: Tensor | None = None

    @property
    def is_constant(self) -> bool:
        return self._is_constant

    def on_integers(self, storage: Storage) -> Tensor | None:
        """The result in `storage`, if the layer can produce that without floats in between."""
        known = self._versions.get(storage)
        if storage not in self._versions or (known and not self.emitter.network.has(known)):
            self._versions[storage] = self._add_on_integers(storage)
        return self._versions[storage]

    def _add_on_integers(self, storage: Storage) -> Tensor | None:
        descriptor, operands = self._descriptor, self._operands
        if _commutes(descriptor, operands):
            return self._add_after_quantizing(storage)
        stored = [x.stored for x in operands if isinstance(x, Dequantized)]
        if isinstance(descriptor, Product):
            stored = _product_operands(operands, storage)
        if not stored:
            return None
        try:
            return self._add(*stored, storage=storage)
        except LayerValidationException:  # The layer has no form for these integer types.
            return None

    def _add_after_quantizing(self, storage: Storage) -> Tensor | None:
        count = _value_count(self._descriptor, self._operands)
        values, others = self._operands[:count], [x.tensor for x in self._operands[count:]]
        if storage == SUMS:
            sums = [x.on_integers(SUMS) if isinstance(x, Deferred) else None for x in values]
            return self._add(*filter(None, sums), *others) if all(sums) else None
        stored = [stored_as(x, storage) for x in values]
        if isinstance(self._descriptor, layers.Activation):
            limits = np.iinfo(storage.dtype)
            bounds = stored[0].info.quantize(self._descriptor.bounds or ()).tolist()
            if bounds == [limits.min, limits.max]:
                return stored[0]
        return self._add(*stored, *others)

    @property
    def tensor(self) -> Tensor:
        if not self._real or not self.emitter.network.has(self._real):
            self._real = self._add_in_floats()
        return self._real

    def _add_in_floats(self) -> Tensor:
        descriptor, add = self._descriptor, partial(self.emitter.network.add, name=self._name)
        if not isinstance(descriptor, Product) or not (sums := self.on_integers(SUMS)):
            return self._add(*(x.tensor for x in self._operands))
        sums = wide_sums(add, descriptor, *_product_operands(self._operands, SUMS)) or sums
        real = add(layers.Cast(), sums, dtype=np.float32)
        return add(layers.Multiplication(), real, constant(_accumulator_scales(self._operands)))

    def _add(self, *inputs: Tensor, storage: Storage | None = None) -> Tensor:
        dtype, quantization = (storage.dtype, storage.quantization) if storage else (None, None)
        return self.emitter.network.add(
            self._descriptor, *inputs, name=self._name, dtype=dtype, quantization=quantization
        )


class QuantizingEmitter(GraphEmitter):
    def add(
        self, descriptor: Descriptor, *operands: Value, dtype: DTypeLike | None = None
    ) -> Value:
        if dtype is None and not {Dequantized, Deferred}.isdisjoint(map(type, operands)):
            if moved := self._pick(descriptor, operands) or self._move_axis(
                descriptor, operands[0]
            ):
                return moved[0]
            if _can_defer(descriptor, operands):
                deferred = Deferred(self, descriptor, operands)
                if deferred.dtype == np.float32 and deferred.run <= _MAX_DEFERRED_RUN:
                    return deferred
        return super().add(descriptor, *operands, dtype=dtype)

    def add_many(self, descriptor: Descriptor, *operands: Value) -> list[Value]:
        return self._pick(descriptor, operands) or super().add_many(descriptor, *operands)

    def _pick(self, descriptor: Descriptor, operands: Sequence[Value]) -> list[Value]:
        """The outputs of a layer that keeps its inputs' one quantization; none if it does not."""
        count = _value_count(descriptor, operands)
        stored = [x.stored for x in operands[:count] if isinstance(x, Dequantized)]
        if (
            not _picks(descriptor, operands)
            or not all(map(_is_per_tensor, operands[:count]))
            or len(set(map(Storage.of, stored))) != 1
        ):
            return []
        others = [x.tensor for x in operands[count:]]
        outputs = self.network.add_many(descriptor, *stored, *others, name=self.name)
        return [Dequantized(self, tensor) for tensor in outputs]

    def _move_axis(self, descriptor: Descriptor, x: Value) -> list[Value]:
        """Weights with a scale for each channel, rearranged; none if that axis does not survive."""
        if not isinstance(x, Dequantized) or (axis := x.quantization.axis) is None:
            return []
        if not isinstance(descriptor, layers.Permute | layers.Reshape):
            return []
        moved = self.network.add(descriptor, reinterpret(self, x.stored, None), name=self.name)
        if isinstance(descriptor, layers.Permute):
            places = [descriptor.order.index(axis)]
        else:
            place = (math.prod(x.shape[:axis]), x.shape[axis])
            places = [
                i for i, n in enumerate(moved.shape) if (math.prod(moved.shape[:i]), n) == place
            ]
        scales, zero_points = x.quantization.scales, x.quantization.zero_points
        return [
            Dequantized(self, reinterpret(self, moved, Quantization(scales, zero_points, axis=i)))
            for i in places
        ]


def _is_per_tensor(value: Value) -> bool:
    return isinstance(value, Dequantized) and value.quantization.axis is None


def _value_count(descriptor: Descriptor, operands: Sequence[Value]) -> int:
    """How many inputs of a picking layer hold values. The rest are indices."""
    return len(operands) if isinstance(descriptor, layers.Merger) else 1


def _picks(descriptor: Descriptor, operands: Sequence[Value]) -> bool:
    if (layer_type := type(descriptor).__name__) in ("Pooling2d", "Reduce"):
        return vars(descriptor)["function"] in ("max", "min")
    if isinstance(descriptor, layers.Pad):
        return len(operands) == 1
    return layer_type in _PICKING


def _commutes(descriptor: Descriptor, operands: Sequence[Value]) -> bool:
    """Whether it makes no difference if the layer comes before quantization or after."""
    if isinstance(descriptor, layers.Activation):
        return descriptor.bounds is not None and isinstance(operands[0], Deferred)
    return _picks(descriptor, operands)


def _can_defer(descriptor: Descriptor, operands: Sequence[Value]) -> bool:
    if _commutes(descriptor, operands):
        return True
    needed = operands[:2] if isinstance(descriptor, Product) else operands
    return isinstance(descriptor, Requantizing | layers.ResizeBilinear) and all(
        isinstance(x, Dequantized) for x in needed
    )


def _accumulator_scales(operands: Sequence[Value]) -> Array:
    x, weights = (x.quantization.scales for x in operands[:2] if isinstance(x, Dequantized))
    return np.array(x[0], np.float32) * np.array(weights, np.float32)


def _product_operands(operands: Sequence[Value], storage: Storage) -> list[Tensor]:
    """The input, weights and bias of a product on integers; none if the bias has no such form."""
    stored = [x.stored for x in operands[:2] if isinstance(x, Dequantized)]
    if len(operands) == 2:
        return stored
    bias, scales = operands[2], _accumulator_scales(operands)
    if scales.size not in (1, bias.size):
        return []
    if isinstance(bias, Dequantized) and _counts_in(bias, scales):
        return [*stored, reinterpret(bias.emitter, bias.stored, None)]
    # Rounding the bias to the accumulator's unit must not show in the output.
    if (real := bias.data) is None or not storage.quantization:
        return []
    if scales.max() > storage.quantization.scale / 4 or not np.all(np.abs(real) < scales * 2**30):
        return []
    info = TensorInfo(bias.shape, np.int32)
    rounded = derived_constant(
        lambda: np.rint(real / scales).astype(np.int32),
        bias.tensor,
        key=("rounded", scales.tobytes()),
        info=info,
    )
    return [*stored, rounded]


def _counts_in(bias: Dequantized, scales: Array) -> bool:
    quantization = bias.quantization
    return (
        bias.stored.dtype == np.int32
        and not any(quantization.zero_points)
        and np.allclose(quantization.scales, scales, rtol=_SCALE_TOLERANCE, atol=0)
    )
