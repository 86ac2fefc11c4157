"""What a rule builds with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from armnn_core import LayerValidationException, Network, Tensor, TensorInfo, layers

from ..enums import DataLayout_NCHW, DataLayout_NHWC
from ..tensors import ConstTensor, to_core

T = TypeVar("T")
_TO_CHANNELS_LAST = {DataLayout_NCHW: (0, 2, 3, 1), DataLayout_NHWC: (0, 1, 2, 3)}
_FROM_CHANNELS_LAST = {DataLayout_NCHW: (0, 3, 1, 2), DataLayout_NHWC: (0, 1, 2, 3)}


@dataclass(frozen=True)
class Site:
    """The place of one layer in the core's network."""

    network: Network
    name: str
    declared: Sequence[TensorInfo | None]
    """What the program set on each output slot."""

    @property
    def output(self) -> TensorInfo:
        """The type of the first output, for layers that cannot infer it."""
        if self.declared[0] is None:
            raise LayerValidationException("its output slot needs SetTensorInfo")
        return self.declared[0]

    def add(self, descriptor: layers.Descriptor, *inputs: Tensor | ArrayLike) -> Tensor:
        return self.network.add(descriptor, *inputs, name=self.name)

    def compute(self, descriptor: layers.Descriptor, *inputs: Tensor | ArrayLike) -> Tensor:
        """As `add`, with the quantization that the program declared for the output."""
        wanted = self.declared[0]
        if wanted is None or wanted.quantization is None:
            return self.add(descriptor, *inputs)
        return self.network.add(
            descriptor,
            *inputs,
            name=self.name,
            dtype=wanted.dtype,
            quantization=wanted.quantization,
        )

    def real(self, x: Tensor) -> Tensor:
        """`x` in floats. `convert` quantizes the layer's result again."""
        return self.add(layers.Dequantize(), x) if x.quantization else x

    def convert(self, x: Tensor, wanted: TensorInfo | None) -> Tensor:
        """`x` with the quantization or the float width of `wanted`."""
        if wanted is None or (x.dtype, x.quantization) == (wanted.dtype, wanted.quantization):
            return x
        if not wanted.quantization and x.dtype.kind != wanted.dtype.kind:
            raise LayerValidationException(f"it gives {x.info}, but its slot is set to {wanted}")
        conversion = layers.Quantize() if wanted.quantization else layers.Cast()
        return self.network.add(
            conversion, x, name=self.name, dtype=wanted.dtype, quantization=wanted.quantization
        )

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.add(layers.Reshape(tuple(shape)), x)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """A constant is permuted at once, as backends want their weights constant."""
        if x.data is not None and x.info.rank == len(order):
            return self.constant(x.data.transpose(order), x)
        return self.add(layers.Permute(tuple(order)), x)

    def constant(self, data: ArrayLike, like: Tensor) -> Tensor:
        return self.network.constant(np.array(data), quantization=like.quantization)

    def channels_last(self, x: Tensor, layout: int) -> Tensor:
        """An image, or a convolution's weights, in the core's layout."""
        return self.permute(x, choose(_TO_CHANNELS_LAST, layout, "m_DataLayout"))

    def in_layout(self, x: Tensor, layout: int) -> Tensor:
        return self.permute(x, _FROM_CHANNELS_LAST[layout])


def constant_of(tensor: ConstTensor) -> Tensor:
    """A copy of `tensor` as a constant of the core."""
    info = to_core(tensor.GetInfo())
    data = tensor.get_memory_area().reshape(info.shape).copy()
    data.flags.writeable = False
    return Tensor("constant", info, data)


def choose(table: Mapping[int, T], value: int, field: str) -> T:
    if value not in table:
        raise LayerValidationException(f"{field} is {value!r}, which is not supported")
    return table[value]
