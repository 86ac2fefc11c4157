"""The parser protocol: all that a parser, or the `armnn` command, uses beyond the public names.

It is not public. The distributions that import it pin this one's version.
"""

from ...backend.sharing import derived_constant, lazy_constant
from ...exceptions import FAILED
from ...graph import containers
from ...graph.builder import infer_outputs
from ...graph.scope import DependsOnData, Scope, holds, settled
from ...graph.sizes import bounds, ceil_divide, equal, is_open, maximum, minimum, select
from ...graph.substitution import Substitution, symbols_in
from ...graph.tensor import (
    DTYPES,
    STRING,
    Array,
    DType,
    Shape,
    constant,
    is_narrow,
    retyped,
    with_size,
)
from ...graph.values import Emitter, Value, concatenate, stack
from ...layers.control import RandomKey
from ...layers.descriptor import (
    Requantizing,
    broadcast_shapes,
    require_equal,
    require_integers,
    resolve_axis,
)
from ...layers.elementwise import ACTIVATIONS
from ...layers.listing import LAYER_TYPES
from ...layers.products import Product
from ...layers.window import NO_PADDING, SAME, Padding, same_padding, window_positions
from ...lazy_names import RuleTable
from ..passes.wide_sums import wide_sums
from ..sources.reading import read_source
from ..sources.source import ModelSource, ParseOptions, ValuesNeeded, read_bytes
from .data_files import DataFiles
from .folding import FoldingNetwork
from .narrow import NARROW_TYPES, nibble_blocks, per_block, widen, widened
from .nesting import add_if, add_loop
from .stand_ins import add_claimable

__all__ = [
    "ACTIVATIONS",
    "DTYPES",
    "FAILED",
    "LAYER_TYPES",
    "NARROW_TYPES",
    "NO_PADDING",
    "SAME",
    "STRING",
    "Array",
    "DType",
    "DataFiles",
    "DependsOnData",
    "Emitter",
    "FoldingNetwork",
    "ModelSource",
    "Padding",
    "ParseOptions",
    "Product",
    "RandomKey",
    "Requantizing",
    "RuleTable",
    "Scope",
    "Shape",
    "Substitution",
    "Value",
    "ValuesNeeded",
    "add_claimable",
    "add_if",
    "add_loop",
    "bounds",
    "broadcast_shapes",
    "ceil_divide",
    "concatenate",
    "constant",
    "containers",
    "derived_constant",
    "equal",
    "holds",
    "infer_outputs",
    "is_narrow",
    "is_open",
    "lazy_constant",
    "maximum",
    "minimum",
    "nibble_blocks",
    "per_block",
    "read_bytes",
    "read_source",
    "require_equal",
    "require_integers",
    "resolve_axis",
    "retyped",
    "same_padding",
    "select",
    "settled",
    "stack",
    "symbols_in",
    "wide_sums",
    "widen",
    "widened",
    "window_positions",
    "with_size",
]
