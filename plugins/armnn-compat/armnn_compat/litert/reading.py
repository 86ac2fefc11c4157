"""All that needs the model's file itself. A program that starts from the store never imports it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core import Limits
from armnn_core.compiler.parsing import ParseOptions
from armnn_tflite.protocol import ModelFile, TensorRecord, declared_tensor, entry_of

from ..files import Array, File, opened
from .description import Contents, Graph, Operator, Signature, Tensor, VariableUses

_DENSE, _COMPRESSED = 0, 1


def contents(file: File) -> Contents:
    with _read(file) as model:
        signatures = {
            key: Signature(x.subgraph, x.inputs, x.outputs) for key, x in model.signatures.items()
        }
        return Contents(_graph(model, 0), model.subgraph_count, signatures)


def graph(file: File, subgraph: int) -> Graph:
    with _read(file) as model:
        return _graph(model, subgraph)


def variable_uses(file: File, subgraph: int) -> VariableUses:
    with _read(file) as model:
        entry = entry_of(model, subgraph, Limits())
    return VariableUses(
        {name: _tensor(record) for name, record in entry.reads.items()},
        {name: _tensor(record) for name, record in entry.writes.items()},
        entry.initializers,
    )


def constants(file: File, subgraph: int) -> Callable[[int], Array]:
    """A function from a constant's index to its values."""
    with _read(file) as model:
        records = model.graph(subgraph).tensors
    return lambda index: np.asarray(declared_tensor(records[index], Limits()).data)


@contextmanager
def _read(file: File) -> Iterator[ModelFile]:
    with opened(file) as source:
        yield ModelFile(source, ParseOptions(path=file if isinstance(file, Path) else None))


def _graph(model: ModelFile, subgraph: int) -> Graph:
    read = model.graph(subgraph)
    operators = tuple(Operator(x.name, x.inputs, x.outputs) for x in read.operators)
    return Graph(tuple(map(_tensor, read.tensors)), operators, read.inputs, read.outputs)


def _tensor(record: TensorRecord) -> Tensor:
    return Tensor(
        name=record.stored_name,
        key=record.name,
        type=record.type,
        shape=record.shape,
        open_axes=record.open_axes,
        scales=record.scales.astype(np.float32).tobytes(),
        zero_points=np.resize(record.zero_points, record.scales.size).astype(np.int32).tobytes(),
        quantized_axis=record.quantized_axis,
        sparsity=_sparsity(record),
        is_constant=record.buffer is not None,
        is_variable=record.is_variable,
    )


def _sparsity(record: TensorRecord) -> dict[str, Any]:
    if not record.sparsity:
        return {}
    return {
        "traversal_order": np.array(record.sparsity.order, np.int32),
        "block_map": np.array(record.sparsity.blocked_axes, np.int32),
        "dim_metadata": [
            {"format": _DENSE, "dense_size": level}
            if isinstance(level, int)
            else {
                "format": _COMPRESSED,
                "array_segments": level.segments.astype(np.int32),
                "array_indices": level.indices.astype(np.int32),
            }
            for level in record.sparsity.levels
        ],
    }
