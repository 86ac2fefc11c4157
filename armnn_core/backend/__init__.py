"""All that a backend is written against, with the layer types in `armnn_core.layers`."""

from ..exceptions import BackendFault
from ..graph import sizes
from ..graph.formula import Term
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Array
from .copies import StridedCopy, is_view, strided_copies
from .disk_cache import DiskCache, cache_directory
from .functions import FunctionBackend
from .fusion import fuse
from .interface import (
    BackendOptions,
    BackendVersion,
    IBackendInternal,
    Option,
    Rates,
    Split,
    Timing,
    Workload,
)
from .planner import MemoryPlan, plan_memory
from .programs import Program, lookup_table
from .requantization import clamp_bounds, product_scales, sum_scales
from .rewrites import rewrite
from .sharing import derived_constant, shared
from .support import ILayerSupport, LayerSupportBase, Support

__all__ = [
    "Array",
    "BackendFault",
    "BackendOptions",
    "BackendVersion",
    "DiskCache",
    "FunctionBackend",
    "IBackendInternal",
    "ILayerSupport",
    "Layer",
    "LayerSupportBase",
    "MemoryPlan",
    "Option",
    "Program",
    "Rates",
    "Split",
    "StridedCopy",
    "Subgraph",
    "Support",
    "Term",
    "Timing",
    "Workload",
    "cache_directory",
    "clamp_bounds",
    "derived_constant",
    "fuse",
    "is_view",
    "lookup_table",
    "plan_memory",
    "product_scales",
    "rewrite",
    "shared",
    "sizes",
    "strided_copies",
    "sum_scales",
]
