"""Gathers the nodes and initializers of a graph."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from armnn_core import Tensor
from armnn_core.backend import Array, Layer
from armnn_core.compiler.parsing import DType

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class Inexpressible(Exception):
    """Why ONNX cannot express a layer."""


@dataclass(frozen=True)
class Wire:
    """A value of the ONNX graph."""

    name: str
    dtype: DType


Rule: TypeAlias = Callable[["Writer", Layer], Wire | Sequence[Wire]]
"""Writes a layer, and gives the stored values of its outputs."""


class Writer:
    def __init__(self, inputs: Mapping[str, Tensor], reserved: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._wires = {x: Wire(name, x.dtype) for name, x in inputs.items()}
        taken = {*inputs, *reserved}
        self._names = (name for i in itertools.count() if (name := f"t{i}") not in taken)

    def __call__(
        self, operator: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Wire:
        """Add a node. Its output has the dtype of the first input, unless `dtype` is another."""
        [output] = self.many(operator, inputs, [dtype or inputs[0].dtype], **attributes)
        return output

    def many(
        self, operator: str, inputs: Sequence[Any], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[Wire]:
        """An input is a wire, None, an array, a list of int64, or a number of the wires' dtype."""
        peer = [x.dtype for x in inputs if isinstance(x, Wire)][-1:]

        def name_of(x: Any) -> str:
            if x is None or isinstance(x, Wire):
                return x.name if x else ""
            if isinstance(x, list | tuple):
                return self.constant(x, np.int64).name
            return self.constant(x, getattr(x, "dtype", None) or peer[0]).name

        outputs = [Wire(next(self._names), np.dtype(dtype)) for dtype in dtypes]
        names = list(map(name_of, inputs)), [x.name for x in outputs]
        self.nodes.append(helper.make_node(operator, *names, **attributes))
        return outputs

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Wire:
        array, name = np.asarray(values, dtype), next(self._names)
        self.initializers.append(numpy_helper.from_array(array, name))
        return Wire(name, array.dtype)

    def cast(self, x: Wire, dtype: DTypeLike) -> Wire:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self("Cast", x, dtype=dtype, to=to)

    def widened(self, x: Wire) -> Wire:
        """In a dtype that every engine computes in, and that holds the same values."""
        if x.dtype.kind == "f":
            return self.cast(x, np.promote_types(x.dtype, np.float32))
        return x if x.dtype == np.uint64 else self.cast(x, np.promote_types(x.dtype, np.int32))

    def where(self, condition: Wire, a: Any, b: Any) -> Wire:
        dtype = next(x.dtype for x in (a, b) if isinstance(x, Wire))
        a, b = (x if isinstance(x, Wire) else self.constant(x, dtype) for x in (a, b))
        return self("Where", condition, a, b, dtype=dtype)

    def reshape(self, x: Wire, shape: Sequence[int]) -> Wire:
        return self("Reshape", x, list(shape), allowzero=1)

    def transpose(self, x: Wire, order: Sequence[int]) -> Wire:
        return x if list(order) == sorted(order) else self("Transpose", x, perm=order)

    def define(self, tensors: Sequence[Tensor], wires: Wire | Sequence[Wire]) -> None:
        for tensor, wire in zip(tensors, [wires] if isinstance(wires, Wire) else wires):
            self._wires[tensor] = self.cast(wire, tensor.dtype)

    def define_empty(self, tensors: Sequence[Tensor]) -> None:
        self.define(tensors, [self.constant(np.empty(x.shape, x.dtype)) for x in tensors])

    def name_outputs(self, outputs: Mapping[str, Tensor]) -> None:
        """Last of all. Only an input, a constant or a second name for a value needs an Identity."""
        computed, renamed = {name for node in self.nodes for name in node.output}, {}
        for name, tensor in outputs.items():
            if (old := self.stored(tensor).name) in computed and old not in renamed:
                renamed[old] = name
            else:
                self.nodes.append(helper.make_node("Identity", [old], [name]))
        for node in self.nodes:
            for names in node.input, node.output:
                names[:] = [renamed.get(name, name) for name in names]

    def stored(
        self, x: Tensor, order: Sequence[int] = (), shape: Sequence[int] | None = None
    ) -> Wire:
        """A tensor's own values, transposed by `order` and then reshaped."""
        if x.is_constant and order:
            values = np.transpose(np.asarray(x.data), order)
            return self.constant(values if shape is None else values.reshape(shape))
        if x not in self._wires:
            self._wires[x] = self.constant(np.asarray(x.data))
        moved = self.transpose(self._wires[x], order)
        return moved if shape is None else self.reshape(moved, shape)

    def real(
        self,
        x: Tensor,
        order: Sequence[int] = (),
        shape: Sequence[int] | None = None,
        *,
        spelled_out: bool = False,
    ) -> Wire:
        """The same for its real values. `shape` must leave an axis of quantization in its place.

        `spelled_out` keeps an engine from seeing that they were quantized.
        """
        stored = self.stored(x, order, shape)
        if not x.quantization:
            return self.widened(stored)
        axis = x.quantization.axis
        axis = order.index(axis) if order and axis is not None else axis
        scales, zero_points = _parameters(x)
        if x.dtype.itemsize <= 2 and not spelled_out:
            return self("DequantizeLinear", stored, scales, zero_points, dtype="f4", axis=axis)
        along = () if axis is None else (-1,) + (1,) * (len(shape or x.shape) - axis - 1)
        centred = self("Sub", self.cast(stored, "i8"), zero_points.astype("i8").reshape(along))
        return self("Mul", self.cast(centred, "f4"), scales.reshape(along))

    def store(self, x: Tensor, real: Wire, order: Sequence[int] = ()) -> Wire:
        """Real values as `x` stores them, and then transposed by `order`."""
        if not x.quantization:
            return self.transpose(self.cast(real, x.dtype), order)
        scales, zero_points = _parameters(x)
        if x.dtype.itemsize <= 2:
            axis = x.quantization.axis
            stored = self("QuantizeLinear", real, scales, zero_points, dtype=x.dtype, axis=axis)
        elif x.quantization.axis is None:
            stored = self.quantize(self("Div", real, scales), int(zero_points), x.dtype)
        else:
            raise Inexpressible(f"ONNX does not quantize to {x.dtype} per axis")
        return self.transpose(stored, order)

    def quantize(self, levels: Wire, zero_point: int, dtype: DType) -> Wire:
        rounded = self("Round", self.without_nan(levels))
        rounded = self.cast(rounded, np.float64) if dtype.itemsize > 2 else rounded
        return self.saturate(self("Add", rounded, zero_point), dtype)

    def without_nan(self, x: Wire) -> Wire:
        return self.where(self("IsNaN", x, dtype=bool), 0, x)

    def saturate(self, x: Wire, dtype: DType) -> Wire:
        """Floats as integers. ONNX leaves a Cast of those that do not fit undefined."""
        limits = np.iinfo(dtype)
        if dtype.itemsize <= 2:
            return self.cast(self("Clip", x, limits.min, limits.max), dtype)
        is_over = self("GreaterOrEqual", x, float(limits.max + 1), dtype=bool)
        fitting = self.cast(self.where(is_over, 0, self("Max", x, float(limits.min))), dtype)
        highest = self.cast(self.constant(limits.max, dtype), np.int64)
        return self.cast(self.where(is_over, highest, self.cast(fitting, np.int64)), dtype)


def _parameters(x: Tensor) -> tuple[Array, Array]:
    assert x.quantization
    scales, zero_points = x.quantization.scales, x.quantization.zero_points
    return np.array(scales, np.float32).squeeze(), np.array(zero_points, x.dtype).squeeze()
