"""The session and its values."""

from ..binding import IOBinding
from ..devices import OrtDevice
from ..session import InferenceSession
from ..values import OrtValue, copy_tensors

Session = InferenceSession
SessionIOBinding = IOBinding

__all__ = [
    "IOBinding",
    "InferenceSession",
    "OrtDevice",
    "OrtValue",
    "SessionIOBinding",
    "copy_tensors",
]
