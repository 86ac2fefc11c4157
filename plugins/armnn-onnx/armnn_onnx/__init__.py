"""The .onnx parser, and `export`."""

from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

from armnn_core.compiler.parsing import ModelSource, ParseOptions

if TYPE_CHECKING:
    import onnx

    from armnn_core import Network
    from armnn_core.backend import Subgraph

__all__ = ["export"]


def export(graph: Network | Subgraph) -> onnx.ModelProto:
    """An ONNX model of opset 21 that computes the same, with inputs and outputs in the same order.

    Quantized tensors go in and out as their stored integers. It raises
    `UnsupportedOperatorException`, with the reason, for a layer that ONNX cannot express.
    """
    from .exporting import model_of

    return model_of(graph)


def read_model(file: BinaryIO, options: ParseOptions) -> ModelSource:
    from .reader import read_file
    from .source import OnnxSource

    return OnnxSource(read_file(file, options), options)
