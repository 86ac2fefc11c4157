"""All that a backend is written against, with the layer types in `armnn_core.layers`."""

from typing import TYPE_CHECKING

from .. import machine
from ..exceptions import BackendFault
from ..graph import sizes
from ..graph.pages import as_weight_bytes, weight_bytes
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Array
from ..lazy_names import on_first_use
from ..store.folder import DiskCache, cache_directory
from .interface import (
    BackendOptions,
    BackendVersion,
    ControlWorkload,
    IBackendInternal,
    Option,
    Rates,
    Split,
    Timing,
    Workload,
)
from .support import ILayerSupport, Support

if TYPE_CHECKING:
    from ..graph.formula import Term
    from . import control, walks, winograd
    from .copies import StridedCopy, is_view, strided_copies
    from .functions import FunctionBackend
    from .fusion import fuse
    from .layer_support import LayerSupportBase
    from .planner import MemoryPlan, plan_memory
    from .programs import Program, lookup_table
    from .requantization import clamp_bounds, product_scales, sum_scales
    from .rewrites import rewrite
    from .rule_sets import Expansion, Rule
    from .sharing import derived_constant, shared
    from .windows import WindowAxis
else:
    # A backend that only restores its workloads needs none of these, nor the layer types.
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "Expansion": ".rule_sets",
            "FunctionBackend": ".functions",
            "LayerSupportBase": ".layer_support",
            "MemoryPlan": ".planner",
            "Program": ".programs",
            "Rule": ".rule_sets",
            "StridedCopy": ".copies",
            "Term": "..graph.formula",
            "WindowAxis": ".windows",
            "clamp_bounds": ".requantization",
            "control": "",
            "derived_constant": ".sharing",
            "fuse": ".fusion",
            "is_view": ".copies",
            "lookup_table": ".programs",
            "plan_memory": ".planner",
            "product_scales": ".requantization",
            "rewrite": ".rewrites",
            "shared": ".sharing",
            "strided_copies": ".copies",
            "sum_scales": ".requantization",
            "walks": "",
            "winograd": "",
        },
    )

__all__ = [
    "Array",
    "BackendFault",
    "BackendOptions",
    "BackendVersion",
    "ControlWorkload",
    "DiskCache",
    "Expansion",
    "FunctionBackend",
    "IBackendInternal",
    "ILayerSupport",
    "Layer",
    "LayerSupportBase",
    "MemoryPlan",
    "Option",
    "Program",
    "Rates",
    "Rule",
    "Split",
    "StridedCopy",
    "Subgraph",
    "Support",
    "Term",
    "Timing",
    "WindowAxis",
    "Workload",
    "as_weight_bytes",
    "cache_directory",
    "clamp_bounds",
    "control",
    "derived_constant",
    "fuse",
    "is_view",
    "lookup_table",
    "machine",
    "plan_memory",
    "product_scales",
    "rewrite",
    "shared",
    "sizes",
    "strided_copies",
    "sum_scales",
    "walks",
    "weight_bytes",
    "winograd",
]
