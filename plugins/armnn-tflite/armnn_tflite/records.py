"""What a file says about one subgraph, as plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armnn_core import Tensor
from armnn_core.compiler.parsing import Array, Shape

ABSENT = -1
"""In the place of a tensor index: an optional operand that is left out."""


@dataclass(frozen=True)
class Compression:
    """One level of a sparse tensor: entry `i` of the level above owns `segments[i : i + 2]`."""

    segments: Array
    indices: Array


@dataclass(frozen=True)
class Sparsity:
    """Axes are split into blocks, put in `order`, and stored level by level."""

    order: Shape
    blocked_axes: Shape
    levels: tuple[int | Compression, ...]
    """The size of each dense level, or the indices of a compressed one."""


@dataclass(frozen=True)
class Blockwise:
    """Each `size` values along the last axis have a scale and a zero point, in other tensors."""

    size: int
    scales: TensorRecord
    zero_points: TensorRecord | None


@dataclass(frozen=True, kw_only=True)
class TensorRecord:
    name: str
    """Unique in the subgraph."""
    stored_name: str
    """The file's own, which may be empty or repeated."""
    type: str
    shape: Shape
    open_axes: Shape
    scales: Array
    zero_points: Array
    quantized_axis: int
    is_variable: bool
    buffer: Tensor | None
    """The bytes of a constant, which several tensors may share."""
    sparsity: Sparsity | None
    unsupported_feature: str | None
    blocks: Blockwise | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class OperatorRecord:
    name: str
    """Such as "CONV_2D", or the name of a custom operator."""
    is_custom: bool
    inputs: Shape
    outputs: Shape
    options: Mapping[str, Any]
    """By the schema's field names."""
    stated: tuple[str, ...] = ()
    """Those of `options` that differ from their defaults."""
    bodies: tuple[Graph, ...] = ()
    """The subgraphs that it runs. This and the following are filled in by `linking`."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """The resource variables that it or its bodies use."""


@dataclass(frozen=True)
class Signature:
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class Graph:
    """All of its indices are in range."""

    tensors: tuple[TensorRecord, ...]
    operators: tuple[OperatorRecord, ...]
    inputs: Shape
    outputs: Shape

    def name_of(self, operator: OperatorRecord) -> str:
        """That of its first output, or else of the variable that it assigns."""
        return self.tensors[operator.outputs[0]].name if operator.outputs else operator.writes[0]
