"""What a rule sees of its operator, and the steps that many rules share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_core import ParseException, Quantization, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import (
    Array,
    DependsOnData,
    Shape,
    add_loop,
    equal,
    holds,
    resolve_axis,
)

from .records import ABSENT, OperatorRecord, TensorRecord
from .schema import ActivationFunctionType
from .tensors import quantization_of
from .values import Tensors

Rule: TypeAlias = Callable[["Node"], Tensor | Sequence[Tensor]]
"""Adds the layers of one operator, and returns its outputs."""
Body: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
"""Adds the layers of a subgraph, given its inputs, and returns its outputs."""

FUSED_CLAMPS = {
    ActivationFunctionType.RELU: layers.Activation("relu"),
    ActivationFunctionType.RELU_N1_TO_1: layers.Activation("clamp", -1, 1),
    ActivationFunctionType.RELU6: layers.Activation("relu6"),
}
# Operands that are read as Python numbers hold shapes, axes and sizes, so they are short.
_MAX_NUMBERS = 2**16
LOWEST = -(2**31)


def require(condition: object, problem: str) -> None:
    """A condition on sizes that only a run can tell is checked by each run."""
    if condition is not True and not holds(condition, problem):
        raise ParseException(problem)


def require_shape(shape: Sequence[int], expected: Sequence[int], problem: str) -> None:
    require(len(shape) == len(expected), problem)
    for size, wanted in zip(shape, expected):
        require(equal(size, wanted), problem)


class Options:
    """An operator's options as attributes. Without its table, each is 0, as in TFLite."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(fields)

    def __getattr__(self, field: str) -> Any:
        return 0


class Node:
    """One operator. All the layers that it adds are named after its first output."""

    def __init__(
        self, scope: Tensors, operator: OperatorRecord, name: str, bodies: Sequence[Body]
    ) -> None:
        self.scope, self.network = scope, scope.network
        self.operator, self.name, self.bodies = operator, name, bodies
        self.options = Options({} if operator.is_custom else operator.options)
        self.results = [scope.declared[index].info for index in operator.outputs]
        """What the file says of the outputs. Rules use their types, and never their shapes."""

    @property
    def result(self) -> TensorInfo:
        return self.results[0]

    # Operands

    def has(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] != ABSENT

    def input(self, position: int = 0) -> Tensor:
        x = self.scope.read(self._index(position))
        is_narrow = x.dtype in ("int8", "uint8", "int16")
        if is_narrow and x.is_constant and not x.quantization and self._is_on_real_values():
            return self._with_scale(x, position)
        return x

    def _is_on_real_values(self) -> bool:
        indices = {*self.operator.inputs, *self.operator.outputs} - {ABSENT}
        tensors = (self.scope.declared[index] for index in indices)
        return any(x.quantization or x.dtype.kind == "f" for x in tensors)

    def _with_scale(self, x: Tensor, position: int) -> Tensor:
        return self.relabel(x, quantization_of(self.record(position), is_real=x.is_constant))

    def inputs(self) -> list[Tensor]:
        require(self.operator.inputs, "it has no inputs")
        return [self.input(position) for position in range(len(self.operator.inputs))]

    def optional(self, position: int) -> list[Tensor]:
        """The input at `position`, or nothing, to be spread into a call."""
        return [self.input(position)] if self.has(position) else []

    def ranked(self, position: int, *ranks: int) -> Tensor:
        x = self.input(position)
        require(
            x.info.rank in ranks,
            f"input {position} must have rank {' or '.join(map(str, ranks))}, not shape {x.shape}",
        )
        return x

    def scaled(self, position: int) -> Tensor:
        """An input with the file's quantization, even if it holds 32-bit integers."""
        x = self.input(position)
        if x.dtype.kind != "i" or x.quantization:
            return x
        return self._with_scale(x, position)

    def record(self, position: int) -> TensorRecord:
        return self.scope.records[self._index(position)]

    def declared(self, position: int) -> TensorInfo:
        """What the file says of an input, whose shape may be another one here."""
        return self.scope.declared[self._index(position)].info

    def values(self, position: int, what: str) -> Array:
        """The values of an input that must be known before the network runs."""
        x = self.input(position)
        require(x.info.size <= _MAX_NUMBERS, f"its {what} cannot be {x.info}")
        return self.network.value_of(x, f'the {what} of "{self.name}"')

    def integers(self, position: int, what: str, count: int | None = None) -> Shape:
        values = self.values(position, what)
        require(values.dtype.kind in "iu", f"its {what} must be integers, not {values.dtype}")
        require(count in (None, values.size), f"its {what} has {values.size} values, not {count}")
        return tuple(values.ravel().tolist())

    def sizes(self, position: int, what: str, count: int | None = None, least: int = 0) -> Shape:
        """As `integers`, but they may be open. A run fails if its data gives one below `least`."""
        x = self.input(position)
        if x.is_constant:
            return self.integers(position, what, count)
        require(x.dtype.kind in "iu", f"its {what} must be integers, not {x.dtype}")
        require(count is None or equal(x.info.size, count), f"its {what} cannot be {x.info}")
        return self.sizes_in(x if count is None else self.reshape(x, (count,)), what, least)

    def sizes_in(self, x: Tensor, what: str, least: int = 0) -> Shape:
        network, purpose = self.network, f'the {what} of "{self.name}"'
        require(x.info.size <= _MAX_NUMBERS, f"its {what} cannot be {x.info}")
        if self.scope.build.asks_for_values and network.known_sizes(x) is None:
            with suppress(DependsOnData):
                return tuple(network.value_of(x, purpose).ravel().tolist())
        # A list that is put together from constants and data keeps its constants.
        layer = network.producer(x) if network.known_sizes(x) is None else None
        if layer and (layer.type == "Reshape" or layer.descriptor == layers.Merger(axis=0)):
            return sum((self.sizes_in(part, what, least) for part in layer.inputs), ())
        return tuple(network.read_sizes(x, purpose, (least, -LOWEST - 1)).flat)

    def integer(self, position: int, what: str) -> int:
        return self.integers(position, what, 1)[0]

    def axis(self, position: int, rank: int) -> int:
        return resolve_axis(self.integer(position, "axis"), rank)

    def pairs(self, position: int, what: str, count: int) -> tuple[tuple[int, int], ...]:
        values = self.sizes(position, what, 2 * count)
        return tuple(zip(values[::2], values[1::2]))

    def state(self, position: int, batch: int) -> Tensor:
        return self.scope.read(self._index(position), batch)

    def update_state(self, position: int, tensor: Tensor) -> None:
        if self.scope.records[self._index(position)].is_variable:
            self.scope.write(self._index(position), tensor)

    def _index(self, position: int) -> int:
        require(self.has(position), f"input {position} is missing")
        return self.operator.inputs[position]

    # Layers

    def add(
        self,
        descriptor: layers.Descriptor,
        *inputs: Tensor | ArrayLike,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
    ) -> Tensor:
        return self.network.add(
            descriptor, *inputs, name=self.name, dtype=dtype, quantization=quantization
        )

    def add_many(self, descriptor: layers.Descriptor, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.network.add_many(descriptor, *inputs, name=self.name)

    def produce(self, descriptor: layers.Descriptor, *inputs: Tensor) -> Tensor:
        """Add a layer that gives its output the type of the operator's result."""
        result = self.result
        return self.add(descriptor, *inputs, dtype=result.dtype, quantization=result.quantization)

    def activate(self, x: Tensor) -> Tensor:
        """Apply the operator's fused activation."""
        function = self.options.fused_activation_function
        if function == ActivationFunctionType.NONE:
            return x
        require(function in FUSED_CLAMPS, f"fused activation {function} is not supported")
        return self.add(FUSED_CLAMPS[function], x)

    def constant(self, data: ArrayLike, quantization: Quantization | None = None) -> Tensor:
        return self.network.constant(data, name=self.name, quantization=quantization)

    def check_size(self, shape: Iterable[int], dtype: DTypeLike) -> None:
        """Refuse a shape that is over the limits, before an array is made for it."""
        self.network.limits.check_tensor(self.name, TensorInfo(shape, dtype))

    def table(
        self, function: Callable[..., Array], *arguments: Hashable, shape: Shape, dtype: DTypeLike
    ) -> Tensor:
        """`function(*arguments)`, made anew whenever an open size among them changes."""
        info = TensorInfo(shape, dtype)
        return self.network.table(function, *arguments, info=info, name=self.name)

    def arange(self, count: int, dtype: DTypeLike = np.int32) -> Tensor:
        return self.table(np.arange, count, shape=(count,), dtype=dtype)

    def reshape(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        shape = tuple(shape)
        return x if shape == x.shape else self.add(layers.Reshape(shape), x)

    def permute(self, x: Tensor, *order: int) -> Tensor:
        return self.add(layers.Permute(order), x)

    def slice(self, x: Tensor, *slices: slice) -> Tensor:
        descriptor = layers.StridedSlice.of(x.shape, *slices)
        is_whole = descriptor.shape == x.shape and set(descriptor.begin) <= {0}
        return x if is_whole else self.add(descriptor, x)

    def broadcast(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        shape = tuple(shape)
        return x if shape == x.shape else self.add(layers.BroadcastTo(shape), x)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.add(layers.Merger(axis=axis), *parts)

    def repeat(
        self, count: int, step: Callable[..., Sequence[Tensor]], *carried: Tensor
    ) -> Sequence[Tensor]:
        """A loop of `step(iteration, *carried)`, which gives those anew, then values to collect."""
        most, true = self.network.sizes(count, np.int64, self.name), self.constant(True)
        return add_loop(
            self.network, most, true, carried, lambda *x: (true, *step(*x)), name=self.name
        )

    # Types

    def relabel(self, x: Tensor, quantization: Quantization | None) -> Tensor:
        """The same stored values with another quantization, or as plain integers."""
        if x.quantization == quantization:
            return x
        return self.add(layers.Bitcast(TensorInfo(x.shape, x.dtype, quantization)), x)

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        x = self.relabel(x, None)
        return x if x.dtype == dtype else self.add(layers.Cast(), x, dtype=dtype)

    def real(self, x: Tensor) -> Tensor:
        """Quantized and float16 values as float32."""
        if x.quantization:
            return self.add(layers.Dequantize(), x)
        return self.add(layers.ConvertFp16ToFp32(), x) if x.dtype == np.float16 else x

    def real_weights(self, weights: Tensor) -> Tensor:
        return self.real(self.signed(weights))

    def signed(self, weights: Tensor) -> Tensor:
        """Early converters wrote symmetric int8 weights with the type uint8."""
        quantization = weights.quantization
        if weights.dtype == np.uint8 and quantization and not any(quantization.zero_points):
            signed = TensorInfo(weights.shape, np.int8, quantization)
            weights = self.add(layers.Bitcast(signed), weights)
        return weights

    def convert(self, x: Tensor, like: TensorInfo) -> Tensor:
        """The same real values with the dtype and quantization of `like`."""
        if (x.dtype, x.quantization) == (like.dtype, like.quantization):
            return x
        if like.quantization:
            return self.add(layers.Quantize(), x, dtype=like.dtype, quantization=like.quantization)
        return self.cast(self.real(x), like.dtype)

    def finish(self, results: Tensor | Sequence[Tensor]) -> None:
        """Make `results` the operator's outputs.

        TFLite's operators that move values copy their bytes, even if the output has another scale.
        """
        tensors = [results] if isinstance(results, Tensor) else results
        indices = self.operator.outputs
        require(len(tensors) == len(indices), f"it has {len(indices)} outputs, not {len(tensors)}")
        for index, tensor in zip(indices, tensors):
            declared = self.scope.declared[index]
            require(
                tensor.dtype == declared.dtype,
                f'it gives {tensor.dtype}, but tensor "{declared.name}" is {declared.dtype}',
            )
            self.scope.write(index, self.relabel(tensor, declared.quantization))
