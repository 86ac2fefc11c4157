"""Packed weights that a model's executables share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from armnn_core.backend import Array
from armnn_core.backend import shared as shared_by_key
from armnn_neon.runtime.target import processor

T = TypeVar("T")


def shared(
    make: Callable[[], T], *sources: Any, key: Hashable, restore: Callable[[T], Array] | None = None
) -> T:
    """As the core's `shared`, for one processor. An export packs the same weights for another."""
    return shared_by_key(make, *sources, key=(processor().name, key), restore=restore)
