"""What a lowering rule works with. Its steps run only if some output has elements."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Subgraph, as_weight_bytes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.lowering.sharing import shared
from armnn_neon.lowering.ties import Ties
from armnn_neon.options import Options


class Context:
    """The plan that is being written for a subgraph, and where its tensors lie."""

    def __init__(self, subgraph: Subgraph, plan: Plan, options: Options) -> None:
        self.subgraph = subgraph
        self.plan = plan
        self.options = options
        self.prepared: dict[Hashable, Buffer] = {}
        """Forms of tensors that earlier steps have made, for other layers that need the same."""
        self.ties = Ties(subgraph)
        self._buffers = {x: self.plan.input(x.dtype, x.info.size) for x in subgraph.inputs}

    @cached_property
    def constant_bytes(self) -> int:
        inputs = {x for layer in self.subgraph.layers for x in layer.inputs}
        return sum(x.info.nbytes for x in inputs if x.is_constant)

    def buffer(self, tensor: Tensor) -> Buffer:
        """Where a tensor is read or written. A new one gets a place in the arena."""
        if tensor not in self._buffers:
            make = _constant if tensor.is_constant else _variable
            self._buffers[tensor] = make(tensor)
        return self._buffers[tensor]

    def placed(self, tensor: Tensor) -> Buffer | None:
        """Its buffer, if it has been given one."""
        return self._buffers.get(tensor)

    def alias(self, tensor: Tensor, buffer: Buffer) -> None:
        """Say that a tensor's bytes are already in `buffer`."""
        self._buffers[tensor] = buffer.view(tensor.dtype)


def _variable(x: Tensor) -> Buffer:
    return Buffer.empty(x.dtype, x.info.size)


def _constant(x: Tensor) -> Buffer:
    """Its aligned bytes, which then are the only copy."""
    dtype, shape = x.dtype, x.shape
    storage = shared(
        lambda: Storage(x.info.nbytes, as_weight_bytes(np.asarray(x.data))),
        x,
        key="CpuAcc constant",
        restore=partial(_values, dtype, shape),
    )
    return Buffer(storage, dtype)


def _values(dtype: np.dtype[Any], shape: Sequence[int], storage: Storage) -> Array:
    return np.asarray(storage.content).view(dtype).reshape(shape)
