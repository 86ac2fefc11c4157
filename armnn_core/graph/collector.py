"""Pauses Python's cycle collector while a model is built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """A graph is many objects that stay alive, which the cycle collector would scan many times."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            young, middle, _ = gc.get_threshold()
            if young and gc.get_count()[0] > young * middle:
                gc.collect(1)  # Else they are scanned now, and again as the middle generation.
            gc.enable()
