"""The values of a subgraph's tensors, while it is lowered."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armnn_core import ParseException, Tensor
from armnn_core.compiler.parsing import FoldingNetwork, constant

from .records import TensorRecord
from .variables import Variables


@dataclass
class Build:
    """What all subgraphs share while one network is built."""

    network: FoldingNetwork
    variables: Variables
    asks_for_values: bool
    """Whether a size that a small input decides makes a program for each value, not a symbol."""
    batch_changes: set[tuple[int, int]] = field(default_factory=set)
    """(the file's, this network's) first size, of each input where they differ."""
    operator_count: int = 0
    depth: int = 0
    """How deep the operator that is being lowered lies in branches and loops."""


class Tensors:
    """By their indices in the file."""

    def __init__(
        self, build: Build, records: Sequence[TensorRecord], declared: Mapping[int, Tensor]
    ) -> None:
        self.build, self.network = build, build.network
        self.records = records
        self.declared = declared
        self._values: dict[int, Tensor] = {}

    def read(self, index: int, batch: int | None = None) -> Tensor:
        """State comes into being when it is first read, with `batch` rows if that is given."""
        if index not in self._values:
            declared = self.declared[index]
            if self.records[index].is_variable:
                self._values[index] = self._new_state(declared, batch)
            elif declared.is_constant:
                self._values[index] = declared
            elif declared.info.size == 0:
                self.network.limits.check_tensor(declared.name, declared.info)
                empty = np.empty(declared.shape, declared.dtype)
                self._values[index] = constant(empty, declared.quantization, declared.name)
            else:
                raise ParseException(
                    f'tensor "{declared.name}" has no data, and no operator computes it'
                )
        return self._values[index]

    def write(self, index: int, tensor: Tensor) -> None:
        self._values[index] = tensor
        if self.records[index].is_variable and self.records[index].name in self.network.states:
            self.network.update_state(self.records[index].name, tensor)

    def forget(self, indices: Iterable[int]) -> None:
        """Nothing reads these again, so the memory of a folded value can go."""
        for index in indices:
            self._values.pop(index, None)

    def _new_state(self, declared: Tensor, batch: int | None) -> Tensor:
        info, first = declared.info, declared.data
        if batch is not None and info.rank == 2 and info.shape[0] != batch:
            info = info.with_shape((batch, info.shape[1]))
            # The file's values are for its own batch. Converters write zeros, or nothing.
            if first is not None and (
                not declared.info.dequantize(first).any() or len(first) != int(batch)
            ):
                first = None
        if first is None:
            return self.network.blank_state(declared.name, info)
        return self.network.state(declared.name, first, quantization=info.quantization)
