"""The session and its values."""

from ..binding import IOBinding
from ..session import InferenceSession
from ..values import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
