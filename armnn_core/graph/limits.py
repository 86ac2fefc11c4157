"""Bounds that turn an absurd model into a quick refusal."""

import math
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import machine
from ..exceptions import GraphValidationException, InvalidArgumentException
from .scope import holds
from .sizes import maximum
from .tensor import TensorInfo

_USUAL = {"max_rank": 12, "max_layers": 200_000, "max_nesting": 32, "max_iterations": 1_000_000}


def _usual(limit: str) -> int:
    """A tensor may take half the memory, since most layers have two of like size."""
    return machine.memory() // 2 if limit == "max_tensor_bytes" else _USUAL[limit]


def _default(limit: str) -> Any:
    def read() -> int:
        if not (text := os.environ.get(variable := f"ARMNN_{limit.upper()}", "").strip()):
            return _usual(limit)
        if not text.isdecimal():
            raise InvalidArgumentException(f'{variable} is "{text}"; give a whole number')
        return int(text)

    return field(default_factory=read)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that a model may ask for. Each is checked before anything is allocated.

    A field that is not given comes from a variable such as ARMNN_MAX_LAYERS, if that is set.
    """

    max_tensor_bytes: int = _default("max_tensor_bytes")
    """Of a tensor that is computed. Weights that a file really holds have no limit."""
    max_rank: int = _default("max_rank")
    max_layers: int = _default("max_layers")
    max_nesting: int = _default("max_nesting")
    """How deep functions and branches of a model file may contain each other."""
    max_iterations: int = _default("max_iterations")
    """How often one loop may run its body before the run fails."""

    def chosen(self) -> dict[str, int]:
        """Those that the user has changed, which unlike the others are alike on every machine."""
        return {limit: most for limit, most in asdict(self).items() if most != _usual(limit)}

    def check_weights(self, name: str, info: TensorInfo) -> None:
        """For a tensor whose values are at hand, or are yet to be found in the file."""
        self.check("max_rank", info.rank, f'the rank of tensor "{name}"')
        if 0 in info.shape:
            self.check_tensor(name, info)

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
        problem = f"{what} is {amount}, over the limit of {getattr(self, limit)}; {advice(limit)}"
        if not holds(fits, problem):
            raise GraphValidationException(problem)


def advice(limit: str) -> str:
    return f"if the model is trusted, set ARMNN_{limit.upper()} or pass limits=Limits({limit}=...)"
