"""Elementwise layers, alone or in chains, as straight-line programs over the primitives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.formula import Term, clamp, literal
from ..graph.subgraph import Layer
from ..graph.tensor import Array, Tensor, TensorInfo
from ..layers.elementwise import working_dtype
from .requantization import clamp_bounds
from .tabulation import all_values, evaluate, in_order


@dataclass(frozen=True, eq=False)
class Program:
    """How each element of `output` follows from `inputs`, which broadcast to its shape.

    `terms` lists each term after its operands; the last is the value to store. Constants of one
    element have become literals, and functions of one 8-bit value have become one lookup.
    """

    inputs: tuple[Tensor, ...]
    output: Tensor
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> Program:
        """The program that gives the output of the last of these elementwise layers.

        Their tensors must not be quantized per axis.
        """
        stored: dict[Tensor, Term] = {}
        inputs: list[Tensor] = []
        for layer in layers:
            for x in layer.inputs:
                if x in stored:
                    continue
                if x.is_constant and x.info.size == 1:
                    stored[x] = literal(np.asarray(x.data).item(), x.dtype)
                else:
                    stored[x] = Term("input", (), x.dtype, len(inputs))
                    inputs.append(x)
            stored[layer.output] = _result(layer, [stored[x] for x in layer.inputs])
        output = layers[-1].output
        return cls(tuple(inputs), output, tuple(in_order(stored[output])))

    @property
    def exact(self) -> bool:
        """Whether each float operation must round as IEEE says: no contraction or relaxed math."""
        return any(term.primitive in ("quantize", "dequantize") for term in self.terms)


def lookup_table(layer: Layer) -> Array | None:
    """The outputs for all values of an elementwise layer's one variable input, from the lowest.

    None unless a table is the definition of this layer, as it is for quantized unary functions.
    """
    if not all(
        x.quantization and x.quantization.axis is None for x in (*layer.inputs, layer.output)
    ):
        return None
    result = Program.of([layer]).terms[-1]
    return result.value if result.primitive == "lookup" else None


def _result(layer: Layer, operands: list[Term]) -> Term:
    """The stored value of a layer's output, from those of its inputs."""
    source = _table_source(layer, operands)
    bounds = clamp_bounds(layer) if layer.output.quantization else None
    if bounds:
        result = clamp(operands[0], *bounds)
        if operands[0].primitive != "lookup":
            return result
    else:
        real = layer.descriptor.formula(*map(_load, operands, (x.info for x in layer.inputs)))
        result = _store(real, layer.output.info)
    if source is None:
        return result
    return Term(
        "lookup", (source,), result.dtype, evaluate(result, {source: all_values(source.dtype)})
    )


def _table_source(layer: Layer, operands: list[Term]) -> Term | None:
    """The one small integer that a quantized layer's output depends on, if a table is worth it."""
    if not all(x.quantization for x in (*layer.inputs, layer.output)):
        return None
    sources = {
        term.operands[0] if term.primitive == "lookup" else term
        for term in operands
        if term.primitive != "literal"
    }
    widest = 2 if len(operands) == 1 and layer.type != "Quantize" else 1
    source = sources.pop() if len(sources) == 1 else None
    return source if source and source.dtype.itemsize <= widest else None


def _load(stored: Term, info: TensorInfo) -> Term:
    dtype = working_dtype(info)
    if stored.primitive == "literal":
        return literal(info.dequantize(stored.value).item(), dtype)
    if info.quantization is None:
        return stored.cast(dtype)
    steps = Term("dequantize", (stored,), dtype, info.quantization.zero_point)
    return steps * info.quantization.scale


def _store(real: Term, info: TensorInfo) -> Term:
    if info.quantization is None:
        return real.cast(info.dtype)
    with np.errstate(over="ignore"):
        reciprocal = float(np.float32(1) / np.float32(info.quantization.scale))
    real = real.cast(np.float32)
    scaled = real * reciprocal if np.isfinite(reciprocal) else real / info.quantization.scale
    return Term("quantize", (scaled,), info.dtype, info.quantization.zero_point)
