"""What a subcommand hands back: its findings as data, a way to show them, and an exit code."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

Document: TypeAlias = dict[str, Any]


class Exit(IntEnum):
    OK = 0
    FAULT_FOUND = 1
    """The command did its work, and the answer is no."""
    ERROR = 2
    """It could not do all of its work."""


class CommandError(Exception):
    """The command cannot go on. The message says what to do."""


@dataclass(frozen=True)
class Report:
    document: Document
    show: Callable[[Document], None]
    exit: Exit = Exit.OK

    def publish(self, as_json: bool) -> int:
        if as_json:
            print(json.dumps(_strict(self.document), allow_nan=False))
        else:
            self.show(self.document)
        return self.exit


def _strict(value: Any) -> Any:
    """`value` in JSON's types. Numbers that JSON lacks become strings, such as "nan"."""
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, complex):
        return _strict([value.real, value.imag])
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
