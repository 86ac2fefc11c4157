"""A model runs on without a backend that has failed. A test or a benchmark of it must not."""

from collections.abc import Iterable

import armnn_core as armnn
from armnn_core.compiler.parsing import FAILED


def require_working(placement: Iterable[armnn.Placement]) -> None:
    """Raise if a layer has gone past a backend because that one is broken."""
    for place in placement:
        for backend, reason in place.declined.items():
            if FAILED in reason:
                raise armnn.BackendUnavailableException(f"{backend}: {reason}")
