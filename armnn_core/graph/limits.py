"""Bounds that turn an absurd model into a quick refusal."""

import math
from dataclasses import dataclass

from ..exceptions import GraphValidationException
from .scope import holds
from .sizes import maximum
from .tensor import TensorInfo


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that a model may ask for. Each is checked before anything is allocated."""

    max_tensor_bytes: int = 2**31 - 1
    max_rank: int = 12
    max_layers: int = 200_000
    max_nesting: int = 32
    """How deep functions and branches of a model file may contain each other."""
    max_iterations: int = 1_000_000
    """How often one loop may run its body before the run fails."""

    def check_tensor(self, name: str, info: TensorInfo) -> None:
        self.check("max_rank", info.rank, f'the rank of tensor "{name}"')
        # An empty tensor counts as if it had one index there: its other axes still size things.
        extent = math.prod(
            [size or 1 if type(size) is int else maximum(size, 1) for size in info.shape],
            start=info.dtype.itemsize,
        )
        if (extent <= self.max_tensor_bytes) is not True:
            self.check("max_tensor_bytes", extent, f'the size in bytes of tensor "{name}", {info},')

    def check(self, limit: str, amount: int, what: str) -> None:
        """Refuse an `amount` of `what` that is over the field named `limit`."""
        if (fits := amount <= getattr(self, limit)) is True:
            return
        problem = (
            f"{what} is {amount}, over the limit of {getattr(self, limit)}; "
            f"if the model is trusted, pass limits=Limits({limit}=...)"
        )
        if not holds(fits, problem):
            raise GraphValidationException(problem)
