"""Turns the spelled-out parts of a transformer into composite layers."""

from functools import partial

from ...graph.subgraph import Subgraph
from .attention import attention
from .masks import Masks
from .rewriter import only_for, pattern_rewriter
from .rms import rms_gain, rms_normalization
from .rotary import rotary_embedding


def recognise_transformers(graph: Subgraph) -> Subgraph:
    rewriter = pattern_rewriter(graph)
    attention_rule = only_for("BatchMatMul")(partial(attention, Masks(rewriter)))
    return rewriter.apply([rms_normalization, rms_gain, rotary_embedding, attention_rule])
