"""What takes the place of a backend whose toolchain or driver failed as it started."""

from typing import NoReturn

from ..backend import BackendOptions, IBackendInternal, ILayerSupport, Layer, Subgraph
from ..exceptions import BackendFault


class BrokenBackend(IBackendInternal, ILayerSupport):
    """It fails on every layer, as if the fault had come later."""

    takes_open_sizes = True

    def __init__(self, backend_id: str, reason: str) -> None:
        self._id, self._reason = backend_id, reason

    def get_id(self) -> str:
        return self._id

    def get_layer_support(self) -> ILayerSupport:
        return self

    def is_layer_supported(self, layer: Layer) -> NoReturn:
        raise BackendFault(self._reason)

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> NoReturn:
        raise BackendFault(self._reason)
