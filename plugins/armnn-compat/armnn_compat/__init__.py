"""Programs written for ONNX Runtime or LiteRT, run by Arm NN for Python.

    python -m armnn_compat program.py

Or call `install()` before anything imports those, or import `armnn_compat.onnxruntime` or
`armnn_compat.litert` in their place.
"""

from .aliases import install

__all__ = ["install"]
