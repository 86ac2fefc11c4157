"""Outputs' shapes beyond what a file declares, worked out only if a program asks for one.

ONNX's shape inference has to be imported, which takes longer than loading most models does.
"""

import hashlib
import marshal
from functools import cached_property

from armnn_core.backend import DiskCache
from armnn_core.store.digests import distribution_digest, package_digest
from armnn_core.store.folder import capacity

from .description import Sizes


class ShapeInference:
    """Gives the shape of an output by its name. Later processes find it in the cache directory."""

    def __init__(self, skeleton: bytes) -> None:
        self._skeleton = skeleton

    def __call__(self, name: str) -> Sizes:
        return self._shapes[name]

    @cached_property
    def _shapes(self) -> dict[str, Sizes]:
        cache = DiskCache("shapes", package_digest(__name__) + distribution_digest("onnx"))
        if known := cache.get(key := hashlib.sha256(self._skeleton).hexdigest()):
            return marshal.loads(known)
        from .reading import inferred_outputs

        shapes: dict[str, Sizes] = {x.name: x.shape for x in inferred_outputs(self._skeleton)}
        if capacity():
            cache.put(key, marshal.dumps(shapes))
        return shapes
