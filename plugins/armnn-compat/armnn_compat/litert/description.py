"""What a file says of its subgraphs and signatures, as plain data."""

import builtins
from copy import deepcopy
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..files import Shape

Details: TypeAlias = dict[str, Any]

_NOT_IN_NUMPY = {
    **dict.fromkeys(("INT2", "INT4"), "int8"),
    "UINT4": "uint8",
    "BFLOAT16": "float32",
    "STRING": "bytes",
}


class Tensor(NamedTuple):
    name: str
    """As in the file, where it may be empty or repeated."""
    key: str
    """The name by which the loaded model knows it."""
    type: str
    shape: Shape
    open_axes: Shape
    scales: bytes
    zero_points: bytes
    """Those of float32 and int32 arrays, which would take longer to unpickle."""
    quantized_axis: int
    sparsity: dict[str, Any]
    is_constant: bool
    is_variable: bool

    @property
    def scalar_type(self) -> "builtins.type[np.generic]":
        return np.sctypeDict.get(_NOT_IN_NUMPY.get(self.type, self.type.lower()), np.object_)

    def details(self, index: int, shape: Shape, *, compresses: bool = False) -> Details:
        """As LiteRT gives them. With `compresses`, zero points that are all equal come once."""
        scales = np.frombuffer(self.scales, np.float32).copy()
        zero_points = np.frombuffer(self.zero_points, np.int32).copy()
        if compresses and (zero_points == zero_points[:1]).all():
            zero_points = zero_points[:1]
        signature = [-1 if axis in self.open_axes else n for axis, n in enumerate(self.shape)]
        return {
            "name": self.name,
            "index": int(index),
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(signature if self.open_axes else shape, np.int32),
            "dtype": self.scalar_type,
            "quantization": (scales.item(), zero_points.item()) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": self.quantized_axis if len(scales) else 0,
                "block_size": 0,
            },
            "sparsity_parameters": deepcopy(self.sparsity) if self.sparsity else {},
        }


class Operator(NamedTuple):
    name: str
    inputs: Shape
    outputs: Shape


class Graph(NamedTuple):
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: Shape
    outputs: Shape


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Contents(NamedTuple):
    main: Graph
    subgraph_count: int
    signatures: dict[str, Signature]


class VariableUses(NamedTuple):
    """The resource variables of one subgraph, by their names."""

    reads: dict[str, Tensor]
    """The loaded model's further inputs."""
    writes: dict[str, Tensor]
    """Its further outputs."""
    initializers: dict[int, str]
    """The subgraphs that must have run before it, each with the variable that says it has."""
