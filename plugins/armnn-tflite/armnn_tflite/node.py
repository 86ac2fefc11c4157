"""What a rule sees of its operator. An input or an option that no rule reads is refused."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_core import ParseException, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import (
    Array,
    DependsOnData,
    Emitter,
    FoldingNetwork,
    Shape,
    Value,
    add_loop,
    equal,
    holds,
    resolve_axis,
)

from .conversions import relabel, typed
from .records import ABSENT, OperatorRecord, TensorRecord
from .schema import ActivationFunctionType
from .scope import Tensors
from .tensors import quantization_of

Rule: TypeAlias = Callable[["Node"], Value | Sequence[Value]]
"""Adds the layers of one operator, and returns its outputs."""
Body: TypeAlias = Callable[[Sequence[Value]], list[Value]]
"""Adds the layers of a subgraph, given its inputs, and returns its outputs."""

FUSED_CLAMPS = {
    ActivationFunctionType.RELU: layers.Activation("relu"),
    ActivationFunctionType.RELU_N1_TO_1: layers.Activation("clamp", -1, 1),
    ActivationFunctionType.RELU6: layers.Activation("relu6"),
}
LOWEST = -(2**31)
# Operands that are read as Python numbers hold shapes, axes and sizes, so they are short.
_MAX_NUMBERS = 2**16
_WITHOUT_EFFECT = {
    # They repeat the types and the number of the operator's tensors, which decide.
    *("in_data_type", "out_data_type", "out_type", "output_type", "idx_out_type"),
    *("depth_multiplier", "num", "num_splits", "values_count", "quantized_bias_type"),
    # They choose among LiteRT's approximations of one real result, or among its checks.
    *("asymmetric_quantize_inputs", "pot_scale_int16", "validate_indices"),
}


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

    def __init__(self, fields: Mapping[str, Any], unread: set[str | int]) -> None:
        self._fields, self._unread = fields, unread

    def __getattr__(self, field: str) -> Any:
        self._unread.discard(field)
        return self._fields.get(field, 0)


class Node(Emitter):
    """One operator. All the layers that it adds are named after its first output."""

    network: FoldingNetwork

    def __init__(
        self, scope: Tensors, operator: OperatorRecord, name: str, bodies: Sequence[Body]
    ) -> None:
        super().__init__(scope.network, name)
        self.scope, self.operator, self.bodies = scope, operator, bodies
        given = [position for position, index in enumerate(operator.inputs) if index != ABSENT]
        self._unread: set[str | int] = {*given, *({*operator.stated} - _WITHOUT_EFFECT)}
        self.options = Options({} if operator.is_custom else operator.options, self._unread)
        self.results = [scope.declared[index].info for index in operator.outputs]
        """What the file says of the outputs. Rules use their types, and never their shapes."""

    @property
    def result(self) -> TensorInfo:
        return self.results[0]

    def ignore(self, *parts: str | int) -> None:
        """These options, and the inputs at these positions, have no effect here."""
        self._unread.difference_update(parts)

    # Operands

    def has(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] != ABSENT

    def input(self, position: int = 0) -> Value:
        x = self.wrap(self.scope.read(self._index(position)))
        is_narrow = x.dtype in ("int8", "uint8", "int16")
        if is_narrow and x.is_constant and not x.info.quantization and self._is_on_real_values():
            return self._with_scale(x, position)
        return x

    def _is_on_real_values(self) -> bool:
        indices = {*self.operator.inputs, *self.operator.outputs} - {ABSENT}
        tensors = (self.scope.declared[index] for index in indices)
        return any(x.quantization or x.dtype.kind == "f" for x in tensors)

    def _with_scale(self, x: Value, position: int) -> Value:
        return relabel(x, quantization_of(self.record(position), is_real=x.is_constant))

    def inputs(self) -> list[Value]:
        require(self.operator.inputs or self.bodies, "it has no inputs")
        return [self.input(position) for position in range(len(self.operator.inputs))]

    def optional(self, position: int) -> list[Value]:
        """The input at `position`, or nothing, to be spread into a call."""
        return [self.input(position)] if self.has(position) else []

    def ranked(self, position: int, *ranks: int) -> Value:
        x = self.input(position)
        require(
            x.rank in ranks,
            f"input {position} must have rank {' or '.join(map(str, ranks))}, not shape {x.shape}",
        )
        return x

    def scaled(self, position: int) -> Value:
        """An input with the file's quantization, even if it holds 32-bit integers."""
        x = self.input(position)
        return x if x.dtype.kind != "i" or x.info.quantization else self._with_scale(x, position)

    def record(self, position: int) -> TensorRecord:
        return self.scope.records[self._index(position)]

    def declared(self, position: int) -> TensorInfo:
        """What the file says of an input, whose shape may be another one here."""
        return self.scope.declared[self._index(position)].info

    def values(self, position: int, what: str) -> Array:
        """The values of an input that must be known before the network runs."""
        x = self.input(position)
        require(x.size <= _MAX_NUMBERS, f"its {what} cannot be {x.info}")
        return self.network.value_of(x.tensor, f'the {what} of "{self.name}"')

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
        require(count is None or equal(x.size, count), f"its {what} cannot be {x.info}")
        return self.sizes_in((x if count is None else x.reshape(count)).tensor, what, least)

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

    def state(self, position: int, batch: int) -> Value:
        return self.wrap(self.scope.read(self._index(position), batch))

    def update_state(self, position: int, value: Value) -> None:
        if self.record(position).is_variable:
            self.scope.write(self._index(position), value.tensor)

    def _index(self, position: int) -> int:
        require(self.has(position), f"input {position} is missing")
        self._unread.discard(position)
        return self.operator.inputs[position]

    # Results

    def produce(self, descriptor: layers.Descriptor, *operands: Value) -> Value:
        """Add a layer that gives its output the type of the operator's result."""
        return typed(self.result, descriptor, *operands)

    def activate(self, x: Value) -> Value:
        """Apply the operator's fused activation."""
        function = self.options.fused_activation_function
        if function == ActivationFunctionType.NONE:
            return x
        require(function in FUSED_CLAMPS, f"fused activation {function} is not supported")
        return x.apply(FUSED_CLAMPS[function])

    def check_size(self, shape: Iterable[int], dtype: DTypeLike) -> None:
        """Refuse a shape that is over the limits, before an array is made for it."""
        self.network.limits.check_tensor(self.name, TensorInfo(shape, dtype))

    def numbers(self, sizes: ArrayLike | Shape, dtype: DTypeLike) -> Value:
        """A tensor of sizes, which may be open."""
        return self.wrap(self.network.sizes(sizes, dtype, self.name))

    def table(
        self, function: Callable[..., Array], *arguments: Hashable, shape: Shape, dtype: DTypeLike
    ) -> Value:
        """`function(*arguments)`, made anew whenever an open size among them changes."""
        info = TensorInfo(shape, dtype)
        return self.wrap(self.network.table(function, *arguments, info=info, name=self.name))

    def arange(self, count: int, dtype: DTypeLike = np.int32) -> Value:
        return self.table(np.arange, count, shape=(count,), dtype=dtype)

    def loop(
        self, most: int, condition: Value, step: Callable[..., Sequence[Value]], *carried: Value
    ) -> list[Value]:
        """`step(iteration, *carried)` gives the condition and those anew, then any to collect."""
        results = add_loop(
            self.network,
            self.numbers(most, np.int64).tensor,
            condition.tensor,
            [x.tensor for x in carried],
            lambda *inputs: [x.tensor for x in step(*map(self.wrap, inputs))],
            name=self.name,
        )
        return list(map(self.wrap, results))

    def repeat(
        self, count: int, step: Callable[..., Sequence[Value]], *carried: Value
    ) -> list[Value]:
        """As `loop`, with no condition."""
        true = self.constant(np.array(True))
        return self.loop(count, true, lambda *inputs: (true, *step(*inputs)), *carried)

    def finish(self, results: Value | Sequence[Value]) -> None:
        """Make `results` the operator's outputs.

        TFLite's operators that move values copy their bytes, even if the output has another scale.
        """
        for part in sorted(self._unread, key=str):
            if isinstance(part, str):
                raise ParseException(f"its option {part} is not supported")
            require(self.declared(part).size == 0, f"its input {part} is not supported")
        values = [results] if isinstance(results, Value) else results
        indices = self.operator.outputs
        require(len(values) == len(indices), f"it has {len(indices)} outputs, not {len(values)}")
        for index, x in zip(indices, values):
            declared = self.scope.declared[index]
            require(
                x.dtype == declared.dtype,
                f'it gives {x.dtype}, but tensor "{declared.name}" is {declared.dtype}',
            )
            self.scope.write(index, relabel(self.wrap(x.tensor), declared.quantization).tensor)
