"""Which products sum in float16, and the formulas that follow them in the same registers."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from armnn_core.backend import Layer, Term
from armnn_neon.simd import FLOAT16_PRODUCT, FLOAT16_RUN
from armnn_neon.simd.conversions import multiplies_float16

HALF = np.dtype(np.float16)
_MOST_RUNS = 256  # Each adds a rounding to the total, which the documented bound counts.
_BOUNDS = ("maximum", "minimum")
_ARITHMETIC = ("add", "subtract", "multiply", "divide")


def is_summed(layer: Layer) -> bool:
    """Whether a product may sum in float16, fills registers of it, and keeps the error bound."""
    x, weights, *bias = layer.inputs
    if not (layer.descriptor.float16_sums and x.dtype == HALF and multiplies_float16()):
        return False
    if not all(constant.is_constant for constant in (weights, *bias)):
        return False
    columns = layer.output.shape[-1] // getattr(layer.descriptor, "groups", 1)
    if columns < FLOAT16_PRODUCT.columns:
        return False
    if layer.type == "DepthwiseConvolution":
        return bool(columns == x.shape[-1]) and math.prod(weights.shape[:2]) <= FLOAT16_RUN
    if layer.type == "Convolution2d":
        taps, depth = math.prod(weights.shape[1:3]), weights.shape[3]
    elif math.prod(weights.shape[:-2]) == 1:
        taps, depth = 1, weights.info.size // columns
    else:
        return False
    return taps * -(-depth // FLOAT16_RUN) <= _MOST_RUNS


def narrowed(result: Term) -> Term | None:
    """A formula with the same float16 results and no conversions, if there is one.

    Formulas compute in float32, and round after each layer. Rounding commutes with a bound, and
    one operation on float16 values gives the same whether or not it goes through float32.
    """

    @cache
    def rounded(term: Term) -> Term | None:
        if term.primitive == "input":
            return term if term.dtype == HALF else None
        if term.primitive == "literal":
            with np.errstate(over="ignore"):
                return replace(term, dtype=HALF, value=np.float16(term.value))
        if term.primitive == "cast":
            return rounded(term.operands[0]) if term.dtype.kind == "f" else None
        is_one_operation = term.primitive in _ARITHMETIC and all(map(_is_half, term.operands))
        if term.dtype != np.float32 or not (term.primitive in _BOUNDS or is_one_operation):
            return None
        operands = tuple(filter(None, map(rounded, term.operands)))
        return Term(term.primitive, operands, HALF) if len(operands) == 2 else None

    return rounded(result) if result.dtype == HALF else None


def _is_half(term: Term) -> bool:
    """Whether float16 holds all its values."""
    if term.primitive == "literal":
        return bool(abs(term.value) <= np.finfo(HALF).max and np.float16(term.value) == term.value)
    return term.primitive == "cast" and term.operands[0].dtype == HALF
