"""The table of layer functions, and the backend made from it."""

from collections.abc import Callable

import numpy as np

from armnn_core.backend import Array, BackendOptions, FunctionBackend, Layer, Subgraph

from . import (
    attention,
    blocks,
    detection,
    elementwise,
    indexing,
    movement,
    normalization,
    products,
    random,
    recurrent,
    reduction,
    regions,
    selection,
    spatial,
    strings,
    trees,
)

FUNCTIONS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    **attention.FUNCTIONS,
    **blocks.FUNCTIONS,
    **detection.FUNCTIONS,
    **elementwise.FUNCTIONS,
    **indexing.FUNCTIONS,
    **movement.FUNCTIONS,
    **normalization.FUNCTIONS,
    **products.FUNCTIONS,
    **random.FUNCTIONS,
    **recurrent.FUNCTIONS,
    **reduction.FUNCTIONS,
    **regions.FUNCTIONS,
    **selection.FUNCTIONS,
    **spatial.FUNCTIONS,
    **strings.FUNCTIONS,
    **trees.FUNCTIONS,
}


def evaluate(layer: Layer, *inputs: Array) -> tuple[Array, ...]:
    """The outputs of one layer. They may be views of its inputs."""
    if not any(tensor.info.size for tensor in layer.outputs):
        return tuple(np.empty(tensor.shape, tensor.dtype) for tensor in layer.outputs)
    with np.errstate(all="ignore"):
        result = FUNCTIONS[layer.type](layer, *inputs)
    results = result if isinstance(result, tuple) else (result,)
    # NumPy gives one string as a `str`, of which `asarray` would make another dtype.
    return tuple(np.asarray(x, object if isinstance(x, str) else None) for x in results)


class RefBackend(FunctionBackend):
    takes_open_sizes = True

    def __init__(self) -> None:
        super().__init__("CpuRef", dict.fromkeys(FUNCTIONS, evaluate), priority=0)

    def restore(self, subgraph: Subgraph, saved: object, options: BackendOptions) -> None:
        """It has nothing to save. But its answers are always the same, so they can be kept."""

    def get_device_name(self) -> str:
        return f"NumPy {np.__version__}"
