"""The closed set of general kernels, which building the package compiles.

Each module has generators of variants, for the instruction set that is being targeted. A variant
is named by sample arguments, of which only the types and the compiled-in values matter. The tests
fail wherever lowering asks for a general variant that is not listed here.
"""

from armnn_neon.catalogue import movement, products, programs, rows, sequences, windows
from armnn_neon.kernels.bytecode import INTERPRET
from armnn_neon.kernels.dispatch import RUNTIME
from armnn_neon.simd.tracing import Variant

_MODULES = (products, windows, sequences, rows, movement, programs)


def general_variants() -> dict[str, Variant]:
    """By their symbols."""
    listed = (x for module in _MODULES for variants in module.LISTS for x in variants())
    return {x.symbol: x for x in dict.fromkeys([*listed, *RUNTIME, INTERPRET])}


def minor_variants() -> set[Variant]:
    """Those in which models spend little of their time, or whose loops are simple."""
    return {
        x for module in (rows, movement, programs) for variants in module.LISTS for x in variants()
    }
