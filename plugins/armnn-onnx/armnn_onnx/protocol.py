"""This parser's part of the parser protocol: what a file says of itself."""

from .header import Header
from .source import OnnxSource

__all__ = ["Header", "OnnxSource"]
