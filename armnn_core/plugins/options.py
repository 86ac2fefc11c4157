"""What a user asks of the backends, and of the compiler."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..exceptions import InvalidArgumentException
from ..graph.limits import Limits
from ..graph.tensor import Array
from .backend_id import BackendId, BackendName, backend_ids


@dataclass(frozen=True, kw_only=True)
class CreationOptions:
    """How a Runtime starts."""

    dynamic_backends_path: str | os.PathLike[str] | None = None
    """Plugin files and folders, joined by `os.pathsep`. It replaces ARMNN_DYNAMIC_BACKENDS_PATH."""
    backends: BackendName | Iterable[BackendName] | None = None
    """Start only these."""
    backend_options: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict)
    """Settings by backend id."""
    threads: int | None = None
    """The most threads that a run may use; by default, one for each core that the process has."""
    ahead_of_time: bool = False
    """Whether backends make their fastest code at once, as for `armnn compile`."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise InvalidArgumentException(f"threads must be at least 1, not {self.threads!r}")
        settings = self.backend_options
        if not (
            isinstance(settings, Mapping) and all(isinstance(x, Mapping) for x in settings.values())
        ):
            raise InvalidArgumentException(
                f'backend_options must be like {{"GpuAcc": {{...}}}}, not {settings!r}'
            )
        vars(self).update(
            backends=None if self.backends is None else backend_ids(self.backends),
            backend_options={BackendId(id): dict(entry) for id, entry in settings.items()},
        )


def check_precision(precision: str) -> None:
    if precision not in ("fp32", "fp16", "bf16"):
        raise InvalidArgumentException(
            f'precision is {precision!r}; choose "fp32", "fp16" or "bf16"'
        )


def hinted(hints: Mapping[str, BackendName] | None) -> dict[str, BackendId]:
    return {name: BackendId(id) for name, id in (hints or {}).items()}


class CompileOptions(NamedTuple):
    """The options of `load` that shape an executable."""

    input_shapes: Mapping[str, Sequence[int | None]]
    outputs: tuple[str, ...] | None
    signature: str | None
    limits: Limits | None
    precision: str
    hints: Mapping[str, BackendId]
    debug: Callable[[str, Array], object] | None
    state: Mapping[str, str] | str
    last_position: tuple[str, ...]
    placement: str
    parser_options: Mapping[str, Any]
