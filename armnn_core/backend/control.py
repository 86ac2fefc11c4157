"""What the block that `IBackendInternal.compile_control` is offered is made of.

An instruction's operation is a `Part`, or one of the other types here. The `run` method of each is
the core's own way to run it, and so the definition of what it means.
"""

from ..graph.limits import advice
from ..runtime.control import (
    BindSizes,
    Branch,
    CheckSizes,
    DrawKey,
    MakeSizes,
    MakeTable,
    Repeat,
    operations_in,
)
from ..runtime.executable import Block, Part

__all__ = [
    "BindSizes",
    "Block",
    "Branch",
    "CheckSizes",
    "DrawKey",
    "MakeSizes",
    "MakeTable",
    "Part",
    "Repeat",
    "advice",
    "operations_in",
]
