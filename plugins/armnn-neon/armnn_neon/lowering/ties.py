"""Finds a table that an embedding shares with a product, as in many language models."""

from functools import cached_property

from armnn_core import Tensor
from armnn_core.backend import Layer, Subgraph
from armnn_neon.lowering.sharing import shared

FEWEST_WEIGHTS = 64 * 1024
"""A smaller matrix stays in the cache, and a second copy of it costs little."""


class _Identity:
    """While it lives, there is one for each constant, however many tensors show that."""


def is_large_matrix(x: Tensor) -> bool:
    return x.is_constant and x.info.rank == 2 and x.info.size >= FEWEST_WEIGHTS


def is_embedding(layer: Layer) -> bool:
    if layer.type != "Gather" or layer.descriptor.axis or layer.descriptor.batch_dims:
        return False
    return is_large_matrix(layer.inputs[0])


class Ties:
    """Those of one subgraph."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._layers = subgraph.layers

    @cached_property
    def _embeddings(self) -> list[Tensor]:
        return [x.inputs[0] for x in self._layers if is_embedding(x)]

    def has_embedding(self, table: Tensor) -> bool:
        return any(_is_same(x, table) for x in self._embeddings)

    def product_of(self, table: Tensor) -> Layer | None:
        """A FullyConnected layer whose weights it is."""
        products = (x for x in self._layers if x.type == "FullyConnected")
        return next((x for x in products if _is_same(x.inputs[1], table)), None)


def _is_same(x: Tensor, table: Tensor) -> bool:
    if not x.is_constant or x.shape != table.shape:
        return False
    first, second = (shared(_Identity, y, key="CpuAcc identity") for y in (x, table))
    return first is second
